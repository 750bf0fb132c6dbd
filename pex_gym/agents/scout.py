"""Our own searcher. Posing a body is free and only the target costs, so it imagines many poses for each one tried."""

import numpy as np
from pydantic import Field
from scipy.special import log_ndtr

from pex_gym.agents.searcher import Searcher
from pex_gym.core.task import draw_seeds
from pex_gym.envs.breeding import Cases, apart, breed
from pex_gym.envs.evidence import NARROW, Evidence
from pex_gym.envs.gaussian_process import GaussianProcess
from pex_gym.search.confirmation import TRIALS
from pex_gym.search.search import Search

_PARENTS = 200
_RETUNE_EVERY = 10
_BROODS = 3
_WIDE = (np.log(0.01), np.log(2))  # capped, so that one spectacular failure does not bend the whole model
_FIRST_DEVIATION = 0.4  # of the level between poses, before there is a model
_FAR_MARGIN = 0.12  # where the model knows little, only a clear failure is worth confirming


class Scout(Searcher):
    """Breeds candidates from the worst poses so far, and tries those that a model of the error expects to be new modes.

    The model is a Gaussian process from a pose's descriptor to the logarithm of its error over the threshold. Each
    round both harvests, close to the known modes, and ranges, at least twice the merging distance from them.

    Where an option has two defaults, the second is for a scene that can be surveyed. There much of an error comes from
    what changes with each draw, so that one bad result proves little, and the scene's own draws already range widely.
    """

    warm_up: int | None = Field(None, ge=8)
    """Random poses tried first; by default three for each dimension of the search space, or 40."""
    batch: int = Field(16, ge=1)
    """Candidates harvested in a round."""
    far_batch: int | None = Field(None, ge=0)
    """Far candidates tried in a round; by default 20, or none."""
    candidates: int = Field(900, ge=30)
    """Poses imagined for each of the two."""
    memory: int = Field(700, ge=50)
    """The poses that the model is fitted to: the worst and the newest, so a round's cost stays fixed."""
    margin: float = Field(0.04, ge=0)
    """The share by which a pose's expected error must be above the threshold for it to be worth confirming."""
    confidence: float = Field(0.65, gt=0, le=1)
    """A candidate this likely to fail goes straight to confirmation."""
    crossing: float = Field(0.3, ge=0, le=1)
    """The share of candidates that take whole limbs from two parents, where the task has limbs."""

    def run(self, search: Search) -> None:
        noisy = search.task.has_attributes
        warm_up = self.warm_up or (40 if noisy else 3 * search.task.search_space.size)
        far_batch = (0 if noisy else 20) if self.far_batch is None else self.far_batch
        evidence = Evidence(search, NARROW if noisy else _WIDE)
        model = None
        self._try(evidence, model, self._draws(search, warm_up), _FAR_MARGIN)
        for turn in range(search.budget):
            seen = evidence.seen
            if len(seen) < 8:
                self._try(evidence, model, self._draws(search, self.batch), _FAR_MARGIN)
                continue
            settings = model.settings if model and turn % _RETUNE_EVERY else None
            model = GaussianProcess(seen.points, seen.values, settings, evidence.noise / seen.trials)
            known = len(search.modes)
            parents = seen.valued(model.mean(seen.points)).best(len(seen) // 2)
            if far_batch:
                founders = apart(search, parents, _PARENTS // 4, 1.5)
                far = self._choose(search, model, founders, far_batch, search.far_apart, 2)
                self._try(evidence, model, far, _FAR_MARGIN)
            batch = self._choose(search, model, parents[:_PARENTS], self.batch, search.descriptors, 1)
            sure = batch.values > np.log(self.confidence)
            evidence.note(evidence.confirm(batch[sure]), self.memory)
            self._try(evidence, model, batch[~sure], self.margin)
            if len(search.modes) - known <= len(sure) // 5:  # a poor round: there may be richer ground elsewhere
                self._try(evidence, model, self._draws(search, self.batch // (4 if noisy else 1)), _FAR_MARGIN)

    def _draws(self, search: Search, count: int) -> Cases:
        return Cases.of(search, search.scatter(max(min(count, search.remaining // 3), 1)))

    def _try(self, evidence: Evidence, model: GaussianProcess | None, poses: Cases, margin: float) -> None:
        """Query `poses` once, and confirm those that clear `margin` once their results are weighed against `model`."""
        found = evidence.probe(poses)
        found = found[found.trials > 0]
        if not len(found):
            return
        expected, deviations = model.predict(found.points) if model else (found.values.mean(), _FIRST_DEVIATION)
        levels = expected + (found.values - expected) * deviations**2 / (deviations**2 + evidence.noise)
        evidence.note(found, self.memory)
        evidence.note(evidence.confirm(found.valued(levels), margin), self.memory)

    def _choose(
        self, search: Search, model: GaussianProcess, parents: Cases, count: int, known: np.ndarray, spacing: float
    ) -> Cases:
        """Return the valid candidates likeliest to fail, `spacing` merging distances from `known` and each other."""
        task = search.task
        pool = parents[:0]
        for turn in range(_BROODS):  # each later brood comes from the best so far
            latents = breed(search, parents, self.candidates // _BROODS, self.crossing, spacing > 1)
            if task.has_attributes and not turn:  # there a pose is worth a second query
                latents = np.vstack([latents, parents.latents[: self.candidates // 15]])
            brood = Cases.of(search, latents)
            brood = brood[(task.distance(brood.points, known) > spacing * task.merge_distance).all(axis=1)]
            if spacing > 1:
                brood = brood[search.novelty(brood.points) > task.merge_distance]
            expected, deviations = model.predict(brood.points)
            pool += brood.valued(log_ndtr((expected - np.log1p(self.margin)) / deviations))
            parents = pool.best(self.candidates // 15) if len(pool) > 2 else parents
        pool = pool.best(8 * count)
        if len(pool):
            pool = pool[task.valid(pool.parameters, draw_seeds(search.rng, len(pool)))]
        return apart(search, pool, min(count, max(search.remaining // TRIALS, 1)), spacing)
