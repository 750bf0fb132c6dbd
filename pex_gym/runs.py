"""A run's folder: JSON, plain arrays and pictures. docs/runs.md gives the format."""

import datetime
import importlib.metadata
import io
import json
import platform
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pex_gym.cache import write_atomically
from pex_gym.errors import PexError

FORMAT_VERSION = 1
_CLAIM = ".pex-run"


def versions() -> dict[str, str]:
    """Return the versions of what the results most depend on."""
    packages = ("pex-gym", "numpy", "numba", "openvino", "gymnasium", "pettingzoo")
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in packages}
    return {"python": platform.python_version()} | {name: entry.version for name, entry in found.items() if entry}


def vacant_folder(out: Path | None, command: str) -> Path:
    """Return where a new run goes, or refuse if something is there. Nothing is made until `Run.claim`."""
    folder = out or Path("runs") / f"{command}-{datetime.datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PexError(
            f"{folder} already holds a run or other files, and nothing is overwritten. Choose another --out."
        )
    return folder


class Run:
    """Reads and writes one run's files. Every write is atomic."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def claim(cls, folder: Path) -> "Run":
        """Make `folder` this process's own. Of two processes that try at once, one is refused."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            (folder / _CLAIM).touch(exist_ok=False)
        except FileExistsError:
            raise PexError(f"another run has just started in {folder}. Choose another --out.") from None
        return cls(folder)

    def write_json(self, name: str, content: dict[str, Any]) -> dict[str, Any]:
        """Write `content` with the format's version, and return it as it will be read back."""
        text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=1, allow_nan=False)
        write_atomically(self.folder / name, text.encode())
        return json.loads(text)

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            content = json.loads((self.folder / name).read_text("utf-8-sig"))
            version = content["format_version"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PexError(f"{self.folder} has no readable {name} ({error}). Name the folder of a run.") from error
        if version != FORMAT_VERSION:
            raise PexError(
                f"{self.folder / name} has format {version}, which this version cannot read. Upgrade pex-gym."
            )
        return content

    def write_arrays(self, **arrays: Any) -> None:
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        write_atomically(self.folder / "arrays.npz", file.getvalue())

    def read_arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.folder / "arrays.npz") as file:
            return dict(file)

    def write_picture(self, name: str, image: np.ndarray) -> str:
        """Save a lossless picture, and return its path within the run."""
        (self.folder / "pictures").mkdir(exist_ok=True)
        file = io.BytesIO()
        Image.fromarray(image).save(file, "PNG", compress_level=3)
        write_atomically(self.folder / "pictures" / f"{name}.png", file.getvalue())
        return f"pictures/{name}.png"

    def read_picture(self, path: str) -> Image.Image:
        """Open a picture that a summary names. Only its file name counts, so no summary can reach outside its run."""
        with Image.open(self.folder / "pictures" / Path(path).name) as picture:
            return picture.convert("RGB")
