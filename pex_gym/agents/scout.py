"""Our own searcher. Posing a body is free and only the target costs, so it imagines many poses for each that it tries."""

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from pex_gym.agents.search import Search, Searcher
from pex_gym.agents.surrogate import GaussianProcess
from pex_gym.task import draw_seeds

_MEMORY = 600  # the queries that the model is fitted to: the worst and the newest, so a round's cost stays fixed
_PARENTS = 150
_RETUNE_EVERY = 8


class Scout(Searcher):
    """Breeds candidates from the worst poses so far, and tries those that a model of the error expects to be new modes."""

    warm_up: int = Field(96, ge=8)
    """Random poses tried first."""
    batch: int = Field(12, ge=1)
    candidates: int = Field(600, ge=20)
    """Poses imagined for each batch."""
    optimism: float = Field(0.5, ge=0)
    """Standard deviations added to the model's prediction while failures are scarce."""
    spread: float = Field(1.0, ge=0)
    """How much a candidate gains by being up to twice the merging distance from every mode."""
    margin: float = Field(0.03, ge=0)
    """How far above the threshold, as a share of it, a query must be to be worth confirming."""

    def run(self, search: Search) -> None:
        with threadpool_limits(1, "blas"):  # idle BLAS threads spin, on the cores that the queries need
            self._run(search)

    def _run(self, search: Search) -> None:
        task, rng = search.task, search.rng
        batch = task.search_space.uniform(rng, min(self.warm_up, search.remaining // 2))
        latents, points, errors = batch[:0], search.descriptors[:0], np.zeros(0)
        settings = None
        for turn in range(search.budget):
            outcome = search.evaluate(batch)
            batch, severities = batch[outcome.valid], outcome.severity[outcome.valid]
            search.submit_failing(batch, severities, self.margin)
            if len(batch):
                latents, points = np.vstack([latents, batch]), np.vstack([points, task.describe(task.decode(batch))])
                # On a log scale, and capped, so that one spectacular failure does not bend the whole model.
                errors = np.r_[errors, np.log(np.clip(severities / search.threshold, 0.01, 2))]
            if len(errors) < 8:
                batch = task.search_space.uniform(rng, self.batch)
                continue
            age = np.arange(len(errors))[::-1]
            kept = np.sort(np.argsort(np.where(age < _MEMORY // 2, -np.inf, -errors), kind="stable")[:_MEMORY])
            latents, points, errors = latents[kept], points[kept], errors[kept]
            model = GaussianProcess(points, errors, np.ones(len(errors)), settings if turn % _RETUNE_EVERY else None)
            settings = model.settings
            batch = self._choose(search, model, latents[np.argsort(-errors, kind="stable")[:_PARENTS]])

    def _breed(self, search: Search, parents: np.ndarray, count: int) -> np.ndarray:
        """Mutate `parents`, which come worst first, along the lines between them and at random."""
        rng, space = search.rng, search.task.search_space
        first, second, third = parents[(len(parents) * rng.random((3, count)) ** 2).astype(int)]
        steps = (
            rng.uniform(0.05, 0.25, (count, 1)) * (space.high - space.low) * rng.standard_normal((count, space.size))
        )
        children = space.clip(first + rng.uniform(0, 0.6, (count, 1)) * (second - third) + steps)
        # Left alone, the search drifts to the corners of the space, where poses are least like real ones.
        middle, half = (space.low + space.high) / 2, (space.high - space.low) / 2
        reach = np.sqrt(np.mean(np.square((children - middle) / np.maximum(half, 1e-9)), axis=1, keepdims=True))
        limit = np.where(rng.random((count, 1)) < 0.7, 0.7, 1.0) if space.size > 8 else 1.0
        return middle + (children - middle) * np.minimum(1, limit / np.maximum(reach, 1e-9))

    def _choose(self, search: Search, model: GaussianProcess, parents: np.ndarray) -> np.ndarray:
        task = search.task
        latents, points, merit = parents[:0], search.descriptors[:0], np.zeros(0)
        for _ in range(2):  # the second brood comes from the best of the first
            children = self._breed(search, parents, self.candidates // 2)
            described = task.describe(task.decode(children))
            novelty = search.novelty(described) / task.merge_distance
            mean, deviation = model.mean(described), model.deviation(described)
            # Once failure is all but certain, more error is worth nothing, and novelty decides.
            promise = np.where(mean < 0, mean + self.optimism * deviation, self.optimism * deviation * 0 + mean)
            promise = np.minimum(promise, 0.2) + 0.1 * self.spread * np.minimum(novelty, 2.1) - 10 * (novelty <= 1)
            latents, points, merit = (
                np.vstack([latents, children]),
                np.vstack([points, described]),
                np.r_[merit, promise],
            )
            parents = latents[np.argsort(-merit, kind="stable")[: self.candidates // 15]]
        order = np.argsort(-merit, kind="stable")[: 5 * self.batch]
        order = order[task.valid(task.decode(latents[order]), draw_seeds(search.rng, len(order)))]
        chosen: list[int] = []
        for index in order:
            if (
                len(chosen) < self.batch
                and (task.distance(points[[index]], points[chosen]) > task.merge_distance).all()
            ):
                chosen.append(index)
        batch = latents[chosen] if chosen else task.search_space.uniform(search.rng, self.batch)
        return batch[: max(search.remaining // 9, 1)]
