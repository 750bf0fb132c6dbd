"""The reports' charts and pictures, as data URIs."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_ALERT, _QUIET = "#d1342f", "#8fa3b8"


def picture_uri(picture: Image.Image, quality: int = 80) -> str:
    file = io.BytesIO()
    picture.save(file, "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


@contextmanager
def _chart(out: dict[str, str], caption: str, x: str, y: str) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((5, 3.2), dpi=170, layout="constrained")
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
        file = io.BytesIO()
        figure.savefig(file, format="png")
    out[caption] = picture_uri(Image.open(file), 92)


def examination_charts(summary: dict[str, Any], arrays: dict[str, np.ndarray], unit: str) -> dict[str, str]:
    """Return an examination's charts by caption."""
    out: dict[str, str] = {}
    threshold, modes, errors = summary["threshold"], summary["modes"], arrays["search_errors"]
    with _chart(
        out, "Errors on ordinary poses, and on the poses that the search tried.", f"error ({unit})", "share of poses"
    ) as axes:
        bins = np.linspace(0, 100 if unit == "%" else 2 * threshold, 50)
        for label, values, colour in (("ordinary", arrays["baseline_errors"], _QUIET), ("searched", errors, _ALERT)):
            weights = np.full(len(values), 1 / max(len(values), 1))
            axes.hist(
                np.minimum(values, bins[-1]), bins.tolist(), weights=weights, color=colour, alpha=0.6, label=label
            )
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    with _chart(out, "Modes confirmed as the search went on.", "queries", "distinct modes") as axes:
        found = sorted(mode["found_after"] for mode in modes)
        axes.step([0, *found, len(errors)], [*range(len(found) + 1), len(found)], where="post", color=_ALERT)
    ordinary, failing = arrays["baseline_descriptors"], arrays["mode_descriptors"]
    if len(modes) and ordinary.shape[1] > 1:
        with _chart(out, "A map of the modes, on the two main axes along which the cases differ.", "", "") as axes:
            both = np.vstack([ordinary, failing])
            flat = (both - both.mean(axis=0)) @ np.linalg.svd(both - both.mean(axis=0), full_matrices=False)[2][:2].T
            axes.scatter(flat[: len(ordinary), 0], flat[: len(ordinary), 1], s=6, color=_QUIET, label="ordinary")
            axes.scatter(flat[len(ordinary) :, 0], flat[len(ordinary) :, 1], s=18, color=_ALERT, label="modes")
            for mode, point in list(zip(modes, flat[len(ordinary) :], strict=True))[:30]:
                axes.annotate(str(mode["number"]), point, xytext=(3, 3), textcoords="offset points", fontsize=7)
            axes.set(xticks=[], yticks=[])
    return out


def benchmark_chart(results: dict[str, Any], budget: int) -> dict[str, str]:
    """Return each searcher's curve."""
    out: dict[str, str] = {}
    with _chart(
        out, "Mean over seeds; the band spans the best and worst seed.", "queries", "distinct confirmed modes"
    ) as axes:
        grid = np.linspace(0, budget, 100)
        for name, result in results.items():
            counts = np.array([np.searchsorted(run["found_after"], grid, "right") for run in result["runs"]])
            axes.plot(grid, counts.mean(axis=0), label=f" {name}")  # a leading underscore would hide the label
            axes.fill_between(grid, counts.min(axis=0), counts.max(axis=0), alpha=0.15)
    return out


def interval_chart(
    label: str, names: Sequence[str], values: Sequence[float | None], intervals: Sequence[Any]
) -> dict[str, str]:
    """Return one measure for each of `names`, with its interval."""
    out: dict[str, str] = {}
    with _chart(out, f"{label[0].upper()}{label[1:]}, with 95% intervals.", label, "") as axes:
        for row, (value, interval) in enumerate(zip(values, intervals, strict=True)):
            axes.plot(interval or [], [row] * len(interval or []), color=_QUIET, linewidth=3)
            axes.plot([np.nan if value is None else value], [row], "o", color=_ALERT)
        axes.set_yticks(range(len(names)), [name[:40] for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.set_xlim(left=0)
    return out


def scatter_chart(
    caption: str, x: str, y: str, xs: Sequence[float], ys: Sequence[float], threshold: float
) -> dict[str, str]:
    """Return errors against one quantity."""
    out: dict[str, str] = {}
    with _chart(out, caption, x, y) as axes:
        axes.scatter(xs, ys, s=5, alpha=0.4, color=_ALERT, linewidths=0)
        axes.axhline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    return out


def pose_histograms(counts: dict[str, np.ndarray]) -> dict[str, str]:
    """Return, for each of an object's six parameters, how each group's `counts` [6, bins] are spread over it."""
    out: dict[str, str] = {}
    ranges = {"x": (-1, 1), "y": (-1, 1), "distance": (2, 30)} | dict.fromkeys(("yaw", "pitch", "roll"), (-180, 180))
    for axis, (name, ends) in enumerate(ranges.items()):
        with _chart(out, f"Random poses by {name}, over all the objects.", name, "share of the group") as axes:
            for (label, own), colour in zip(counts.items(), (_QUIET, _ALERT), strict=True):
                edges = np.linspace(ends[0], ends[1], own.shape[1] + 1)
                axes.stairs(own[axis] / max(own[axis].sum(), 1), edges, fill=True, alpha=0.6, color=colour, label=label)
    return out


def landscape_chart(shares: np.ndarray) -> dict[str, str]:
    """Return the share of objects that are correct at each pitch and roll, from -180 degrees up."""
    out: dict[str, str] = {}
    with _chart(out, "The share of the objects that are labelled correctly.", "roll (°)", "pitch (°)") as axes:
        steps = np.linspace(-180, 180, len(shares), endpoint=False)
        axes.figure.colorbar(axes.pcolormesh(steps, steps, shares, vmin=0, vmax=1))
    return out
