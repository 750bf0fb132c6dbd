"""The base of every configuration object, and TOML files that fill them."""

import copy
import csv
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from pex_gym.errors import PexError, brief, unknown


class Settings(BaseModel):
    """Frozen and validated. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def like(cls, name: str) -> Any:
        """Return the default, limits and help of a field, for another class's field of the same meaning."""
        return copy.copy(cls.model_fields[name])

    @classmethod
    def create(cls, **options: Any) -> Self:
        """Validate `options`. Raises a one-line `PexError` that names the first bad one."""
        for key in options.keys() - cls.model_fields.keys():
            raise unknown("option", key, cls.model_fields)
        try:
            return cls(**options)
        except ValidationError as error:
            problems = error.errors()
            first = problems[0]
            where = ".".join(map(str, first["loc"][: 2 if first["loc"][:1] == ("factors",) else 1]))
            if isinstance(cause := first.get("ctx", {}).get("error"), PexError):
                raise PexError(f"{where}: {cause}" if where else str(cause)) from None
            if first["type"] == "missing":
                raise PexError(f"the option {where!r} is required.") from None
            wanted = [p["msg"].removeprefix("Input should be ") for p in problems if p["loc"][:1] == first["loc"][:1]]
            raise PexError(
                f"{where} cannot be {first['input']!r}. Expected: {', or '.join(dict.fromkeys(wanted))}."
            ) from None


def read_toml(path: str | Path) -> dict[str, Any]:
    """Read a TOML file of options. Keys may be spelled with hyphens, as on the command line."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PexError(f"cannot read {path} as TOML: {error}.") from error
    return {key.replace("-", "_"): value for key, value in table.items()}


def read_csv(path: Path, needed: str) -> list[dict[str, str]]:
    """Return the rows of a CSV file, as a spreadsheet saves it, by heading in lower case. One must be `needed`."""
    try:
        data = path.read_bytes()
        lines = (
            data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip().splitlines(True)
        )
        if not lines:
            raise ValueError("it is empty")
        table = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        headings = [heading.strip().lower() for heading in next(table)]
        if headings.count(needed) != 1:
            raise ValueError(f"its headings are {', '.join(headings)}")
        rows = [dict(zip(headings, map(str.strip, row), strict=True)) for row in table if any(map(str.strip, row))]
        if not (rows and all(row[needed] for row in rows)):
            raise ValueError("a row has nothing in that column" if rows else "it has no rows")
        return rows
    except (OSError, csv.Error, ValueError) as error:
        raise PexError(f'cannot read {path} as a UTF-8 CSV file with a column "{needed}" ({brief(error)}).') from error
