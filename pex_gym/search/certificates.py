"""Measure a frozen region on fresh samples, and draw from it again later."""

import functools

import numpy as np

from pex_gym.core.metrics import upper_bound
from pex_gym.core.task import Task
from pex_gym.runs.summary import Certificate, ModeRecord, RegionRecord, Spread
from pex_gym.search.regions import Box
from pex_gym.search.sampling import QueryingValid, Samples, draw_valid, jitter

_RISK = 0.05
_WANTED = 0.05  # the share that does not fail, at most
#: The risk spent at so many samples. The first is just enough if all fail, and the second if all but one do.
_EARLY_LOOKS = {72: 0.025, 125: 0.0125}
_MOST_WITH_EARLY_LOOKS = 200  # whoever asks for more wants the statistics of them all


def certify(
    task: Task, box: Box, centre: np.ndarray, threshold: float, count: int, rng: np.random.Generator
) -> tuple[RegionRecord, Samples]:
    """Return a region's record, which counts all of `task`'s queries, and the samples that it rests on.

    Sampling stops at the first look that bounds the region at 5%. The looks share the 5% risk, so the bound holds
    wherever that is.
    """
    early = {size: risk for size, risk in _EARLY_LOOKS.items() if size < count <= _MOST_WITH_EARLY_LOOKS}
    querying = QueryingValid(task)
    parameters = np.zeros((0, len(centre)))
    seeds = np.zeros(0, int)
    drawn = 0
    for size, risk in (early | {count: _RISK - sum(early.values())}).items():
        points, scenes, tried = draw_valid(querying, functools.partial(box.uniform, rng), size - len(seeds), rng)
        parameters = np.vstack([parameters, points])
        seeds = np.r_[seeds, scenes]
        drawn += tried
        errors = querying.outcome.severity
        passing = int(np.count_nonzero(errors <= threshold))
        bound = upper_bound(passing, len(errors), risk)
        if bound <= _WANTED:
            break
    record = RegionRecord(
        low=box.low.tolist(),
        high=box.high.tolist(),
        size=box.size(task.region_space),
        width=box.width(task, centre),
        queries=task.queries,
        pnae=passing / len(errors),
        certificate=Certificate(samples=len(errors), not_failing=passing, upper_bound=bound),
        invalid_share=1 - len(seeds) / drawn,
        errors=Spread(min=errors.min(), mean=errors.mean(), median=float(np.median(errors)), max=errors.max()),
    )
    return record, (parameters, seeds)


def fresh_samples(task: Task, mode: ModeRecord, count: int, rng: np.random.Generator) -> Samples:
    """Return up to `count` valid samples from a saved mode's region, or about its centre if it has none."""
    if not (mode.region and mode.region.size):
        return jitter(task, np.array(mode.centre), count, rng)
    box = Box(np.array(mode.region.low), np.array(mode.region.high))
    return draw_valid(task, functools.partial(box.uniform, rng), count, rng)[:2]


def fresh_failure_rate(task: Task, mode: ModeRecord, threshold: float, count: int, seed: int) -> float | None:
    """Return the share of a saved mode's fresh samples that the model gets wrong; None if none is valid."""
    parameters, seeds = fresh_samples(task, mode, count, np.random.default_rng([seed, mode.number, 3]))
    return float(np.mean(task.wrong(task.evaluate(parameters, seeds), threshold))) if len(seeds) else None
