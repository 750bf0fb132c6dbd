"""Query a model, and learn from every result, those of confirmations included."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from pex_gym.core.task import draw_seeds
from pex_gym.envs.breeding import Cases
from pex_gym.search.search import Search

NARROW = (-1.2, 0.4)  #: levels for noisy errors, where failing often must count for more than failing badly once
_NOISE_WEIGHT = 10  # the queries that the first guess of the noise counts as


class Evidence:
    """The cases that `search` has tried, and their mirror images, each valued at the mean level of its queries.

    A level is the logarithm of a severity over the threshold, so a failure is above 0. Those outside `levels` are not
    told apart.
    """

    def __init__(self, search: Search, levels: tuple[float, float]) -> None:
        self.search = search
        self.levels = levels
        self.seen = Cases.of(search, search.task.neutral[None])[:0]
        self.rejected = self.seen.points  #: the descriptors of cases that were not confirmed
        # In a scene that can be surveyed, much of an error comes from what changes with each draw.
        self._squares = _NOISE_WEIGHT * (0.15 if search.task.has_attributes else 0.005)
        self._repeats = _NOISE_WEIGHT

    @property
    def noise(self) -> float:
        """The variance of the level between queries of one case."""
        return self._squares / self._repeats

    def probe(self, cases: Cases) -> Cases:
        """Query each of `cases` once. Returns them with what was found, and no trial if they are impossible."""
        if not len(cases):
            return cases
        outcome = self.search.task.evaluate(cases.parameters, draw_seeds(self.search.rng, len(cases)))
        return replace(cases, values=self._level(outcome.severity), trials=outcome.valid.astype(float))

    def confirm(self, cases: Cases, margin: float | None = None) -> Cases:
        """Submit `cases`, or with a `margin` those whose values clear it. Returns them all, as `probe` does."""
        search = self.search
        with search.task.transcript() as transcript:
            if margin is None:
                search.submit(cases.latents)
            else:
                search.submit_failing(cases.latents, search.threshold * np.exp(cases.values), margin)
        if not transcript:
            return replace(cases, trials=np.zeros(len(cases)))
        parameters, severities = (np.concatenate(column) for column in zip(*transcript, strict=True))
        owners = cdist(parameters, cases.parameters).argmin(axis=1)
        levels = self._level(severities)
        trials = np.bincount(owners, minlength=len(cases))
        means = np.bincount(owners, levels, len(cases)) / np.maximum(trials, 1)
        self._squares += np.sum((levels - means[owners]) ** 2)
        self._repeats += len(levels) - int(np.count_nonzero(trials))
        rejected = (trials > 0) & (search.novelty(cases.points) > search.task.merge_distance)
        self.rejected = np.vstack([self.rejected, cases.points[rejected]])
        return replace(cases, values=means, trials=trials.astype(float))

    def note(self, found: Cases, memory: int) -> None:
        """Add what was `found`, and keep the newest and the worst, `memory` in all, so that a round's cost is fixed."""
        seen = self.seen + found[found.trials > 0].with_mirror_images(self.search)
        recent = np.arange(len(seen))[::-1] < memory // 2
        self.seen = seen[np.sort(np.argsort(np.where(recent, -np.inf, -self._floors(seen)), kind="stable")[:memory])]

    def worst(self, count: int) -> Cases:
        """Return the cases that fail most surely, each valued at a level that it is likely to reach."""
        return self.seen.valued(self._floors(self.seen)).best(count)

    def _floors(self, cases: Cases) -> np.ndarray:
        return cases.values - np.sqrt(self.noise / cases.trials)

    def _level(self, severities: np.ndarray) -> np.ndarray:
        return np.log(np.clip(severities / self.search.threshold, *np.exp(self.levels)))
