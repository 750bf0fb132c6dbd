"""Several examinations at one threshold, side by side."""

import functools
from typing import Any

import numpy as np

from pex_gym.metrics import mean_interval, share_interval
from pex_gym.regions import Box
from pex_gym.task import Task
from pex_gym.tasks.sampling import draw_valid, jitter

_COLUMNS = (
    "baseline",
    "success_rate",
    "distinct_modes",
    "region_size",
    "region_width",
    "pnae",
    "min_mpjpe",
    "mean_mpjpe",
    "max_mpjpe",
)


def table_row(summary: dict[str, Any], folder: str) -> dict[str, Any]:
    """Return an examination's line in the paper's table 2, with 95% intervals."""
    agents, ordinary = summary["protocol"]["options"]["agents"], summary["baseline"]
    regions = [mode["region"] for mode in summary["modes"] if mode["region"]]
    intervals = {
        "failure_rate": share_interval(round(ordinary["failure_rate"] * ordinary["samples"]), ordinary["samples"]),
        "success_rate": share_interval(round(summary["success_rate"] * agents), agents),
        "region_size": mean_interval([region["size"] for region in regions]),
        "mean_mpjpe": mean_interval([region["errors"]["mean"] for region in regions]),
    }
    searched = summary["queries_by_stage"]["search"]
    return {key: summary[key] for key in _COLUMNS} | {
        "queries_per_mode": searched / summary["distinct_modes"] if summary["modes"] else None,
        "intervals": intervals,
        "run": folder,
    }


def fresh_failure_rates(
    task: Task, modes: list[dict[str, Any]], threshold: float, samples: int, seed: int
) -> list[float | None]:
    """Return the share of fresh samples that fail in each saved mode's region, or about its centre if it has none."""
    rates = []
    for mode in modes:
        rng = np.random.default_rng([seed, mode["number"], 3])
        if region := mode["region"]:
            box = Box(np.array(region["low"]), np.array(region["high"]))
            points, seeds, _ = draw_valid(task, functools.partial(box.uniform, rng), samples, rng)
        else:
            points, seeds = jitter(task, np.array(mode["centre"]), samples, rng)
        rates.append(float(np.mean(task.evaluate(points, seeds).severity > threshold)) if len(points) else None)
    return rates
