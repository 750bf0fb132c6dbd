"""Our own searcher. Posing a body is free and only the target costs, so it imagines many poses for each one tried."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr

from pex_gym.agents.search import Search, Searcher
from pex_gym.agents.surrogate import GaussianProcess
from pex_gym.task import draw_seeds
from pex_gym.tasks.sampling import TRIALS

_MEMORY = 500  # the poses that the model is fitted to: the worst and the newest, so a round's cost stays fixed
_PARENTS = 200
_RETUNE_EVERY = 10
_BROODS = 3
_USUAL_REACH = 0.7  # of the way from the middle of the search space to a corner


@dataclass(frozen=True)
class _Poses:
    """Latents, their descriptors, and one number for each."""

    latents: np.ndarray
    points: np.ndarray
    values: np.ndarray

    def __add__(self, other: "_Poses") -> "_Poses":
        return _Poses(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __getitem__(self, rows: np.ndarray | list[int] | slice) -> "_Poses":
        return _Poses(self.latents[rows], self.points[rows], self.values[rows])

    def best(self, count: int) -> "_Poses":
        return self[np.argsort(-self.values, kind="stable")[:count]]


class Scout(Searcher):
    """Breeds candidates from the worst poses so far, and tries those that a model of the error expects to be new modes.

    The model is a Gaussian process from a pose's descriptor to the logarithm of its error over the threshold.
    """

    warm_up: int = Field(160, ge=8)
    """Random poses tried first."""
    batch: int = Field(20, ge=1)
    candidates: int = Field(900, ge=30)
    """Poses imagined for each batch."""
    spread: float = Field(0.8, ge=0)
    """What it is worth, in log-probability of failure, to be a new mode even at twice the merging distance."""
    margin: float = Field(0.04, ge=0)
    """How far above the threshold, as a share of it, a query must be to be worth confirming."""
    confidence: float = Field(0.85, gt=0, le=1)
    """A candidate this likely to fail goes straight to confirmation."""

    def run(self, search: Search) -> None:
        settings = None
        seen = self._try(search, _scatter(search, min(self.warm_up, search.remaining // 3)))
        for turn in range(search.budget):
            if len(seen.values) < 8:
                seen += self._try(search, _scatter(search, self.batch))
                continue
            recent = np.arange(len(seen.values))[::-1] < _MEMORY // 2
            seen = seen[np.sort(np.argsort(np.where(recent, -np.inf, -seen.values), kind="stable")[:_MEMORY])]
            model = GaussianProcess(seen.points, seen.values, settings if turn % _RETUNE_EVERY else None)
            settings = model.settings
            batch = self._choose(search, model, seen.best(_PARENTS).latents)
            sure = self._log_chance(model, batch.points) > np.log(self.confidence)
            known = len(search.modes)
            if sure.any():
                failures = search.submit(batch.latents[sure])
                severities = np.array([failure.severity if failure else search.threshold for failure in failures])
                seen += _Poses(batch.latents[sure], batch.points[sure], _scaled(severities, search))
            if not sure.all():
                seen += self._try(search, batch.latents[~sure])
            if len(search.modes) - known <= len(sure) // 5:  # a poor round: there may be richer ground elsewhere
                seen += self._try(search, _scatter(search, min(self.batch, search.remaining // 3 + 1)))

    def _try(self, search: Search, latents: np.ndarray) -> _Poses:
        outcome = search.evaluate(latents)
        search.submit_failing(latents, outcome.severity, self.margin)
        points = search.task.describe(search.task.decode(latents))
        return _Poses(latents, points, _scaled(outcome.severity, search))[outcome.valid]

    def _log_chance(self, model: GaussianProcess, points: np.ndarray) -> np.ndarray:
        return log_ndtr((model.mean(points) - np.log1p(self.margin)) / model.deviation(points))

    def _choose(self, search: Search, model: GaussianProcess, parents: np.ndarray) -> _Poses:
        """Return a batch of promising candidates that are valid, new, and apart from each other."""
        task = search.task
        pool = _Poses(parents[:0], search.descriptors[:0], np.zeros(0))
        for _ in range(_BROODS):  # each later brood comes from the best so far
            children = _breed(search, parents, self.candidates // _BROODS)
            points = task.describe(task.decode(children))
            far = (task.distance(points, search.far_apart) > 2 * task.merge_distance).all(axis=1)
            merit = self._log_chance(model, points) + self.spread * far
            pool += _Poses(children, points, merit)[search.novelty(points) > task.merge_distance]
            parents = pool.best(self.candidates // 15).latents if len(pool.values) > 2 else parents
        pool = pool.best(8 * self.batch)
        chosen: list[int] = []
        for index, distances in enumerate(task.distance(pool.points, pool.points)):
            if len(chosen) < 1.5 * self.batch and (distances[chosen] > task.merge_distance).all():
                chosen.append(index)
        pool = pool[chosen]
        if chosen:
            pool = pool[task.valid(task.decode(pool.latents), draw_seeds(search.rng, len(chosen)))]
        return pool[: min(self.batch, max(search.remaining // TRIALS, 1))]


def _scaled(severities: np.ndarray, search: Search) -> np.ndarray:
    """Capped, so that one spectacular failure does not bend the whole model."""
    return np.log(np.clip(severities / search.threshold, 0.01, 2))


def _scatter(search: Search, count: int) -> np.ndarray:
    """Draw latents anywhere from the middle of the search space to its corners."""
    rng, space = search.rng, search.task.search_space
    offsets = rng.uniform(0.5, 3, (count, 1)) * rng.standard_normal((count, space.size))
    return space.clip((space.low + space.high + offsets * (space.high - space.low)) / 2)


def _breed(search: Search, parents: np.ndarray, count: int) -> np.ndarray:
    """Mutate `parents`, which come best first, along the lines between them and at random."""
    rng, space = search.rng, search.task.search_space
    middle, half = (space.low + space.high) / 2, (space.high - space.low) / 2
    first, second, third = parents[(len(parents) * rng.random((3, count)) ** 1.5).astype(int)]
    steps = rng.uniform(0.1, 0.5, (count, 1)) * half * rng.standard_normal((count, space.size))
    offsets = space.clip(first + rng.uniform(0, 0.7, (count, 1)) * (second - third) + steps) - middle
    # In many dimensions a search drifts to the corners, where poses are least like real ones. Most children stay in.
    reach = np.linalg.norm(offsets, axis=1, keepdims=True) / np.linalg.norm(half)
    held = (rng.random((count, 1)) < 0.75) & (space.size > 16)
    return middle + offsets * np.where(held, _USUAL_REACH / np.maximum(reach, _USUAL_REACH), 1)
