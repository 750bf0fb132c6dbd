"""Results as tables of text, for the reports and for the terminal."""

from dataclasses import dataclass
from typing import Any

#: A column's key, heading and format.
Column = tuple[str, str, str]

SEARCHERS: list[Column] = [
    ("distinct_modes", "Distinct modes", ".1f"),
    ("far_apart_modes", "Merged at twice the distance", ".1f"),
    ("usual_modes", "Latent norm 8 or less", ".1f"),
    ("queries", "Queries", ",.0f"),
    ("seconds", "Seconds", ".1f"),
]
GROWERS: list[Column] = [
    ("region_size", "Region Size", ".2f"),
    ("width", "Mean width (rad)", ".3f"),
    ("pnae", "Pnae", ".1%"),
    ("queries", "Queries", ",.0f"),
    ("seconds", "Seconds", ".1f"),
]
EXAMINATIONS: list[Column] = [
    ("median", "Ordinary median (mm)", ".0f"),
    ("p99", "Ordinary p99 (mm)", ".0f"),
    ("failure_rate", "Ordinary failing", ".1%"),
    ("success_rate", "Success rate", ".0%"),
    ("queries_per_mode", "Queries a mode", ",.0f"),
    ("region_size", "Region Size", ".2f"),
    ("mean_mpjpe", "Mean (mm)", ".0f"),
    ("max_mpjpe", "Max (mm)", ".0f"),
    ("min_mpjpe", "Min (mm)", ".0f"),
    ("pnae", "Pnae", ".1%"),
]


@dataclass(frozen=True)
class Table:
    """Rows of text under headings. The first column names the rows; `links` gives some of them a report."""

    headings: list[str]
    rows: list[list[str]]
    links: dict[str, str]

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.headings, *self.rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (self.headings, *self.rows))


def tabulate(first: str, results: dict[str, dict[str, Any]], columns: list[Column], intervals: bool = True) -> Table:
    """Format `results`, by name. Columns that no result has a value for are left out."""
    flat = {name: result.get("baseline", {}) | result for name, result in results.items()}
    columns = [column for column in columns if any(result.get(column[0]) is not None for result in flat.values())]

    def cell(result: dict[str, Any], key: str, form: str) -> str:
        if result.get(key) is None:
            return "-"
        interval = intervals and key not in ("queries", "seconds", "detected") and result.get("intervals", {}).get(key)
        if not interval:
            return f"{result[key]:{form}}"
        low = interval[0] if form.startswith("+") else max(interval[0], 0)
        return f"{result[key]:{form}} ({low:{form}} to {interval[1]:{form}})"

    rows = [[name, *(cell(result, key, form) for key, _, form in columns)] for name, result in flat.items()]
    links = {name: f"./{result['run']}/report.html" for name, result in results.items() if "run" in result}
    return Table([first, *(heading for _, heading, _ in columns)], rows, links)


def benchmark_table(content: dict[str, Any], intervals: bool = True) -> Table:
    first, columns = ("Searcher", SEARCHERS) if content["kind"] == "search" else ("Grower", GROWERS)
    return tabulate(first, content["results"], columns, intervals)


def series_table(content: dict[str, Any], intervals: bool = True) -> Table:
    return tabulate(content.get("study", "target").capitalize(), content["results"], EXAMINATIONS, intervals)


def transfer_table(content: dict[str, Any]) -> Table:
    rows = {name: {f"on {other}": rate for other, rate in row.items()} for name, row in content["transfer"].items()}
    return tabulate(
        "Failures of",
        rows,
        [(f"on {name}", f"Still fail on {name}", ".0%") for name in next(iter(content["transfer"].values()))],
    )
