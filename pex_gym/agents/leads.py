"""Choose where agents start, from the failures of a survey."""

import numpy as np

from pex_gym.core.task import Evaluation, draw_seeds
from pex_gym.search.sampling import Samples
from pex_gym.search.search import Search

_TRIED = (24, 16, 12, 8, 8, 6, 6, 4, 4)  # of each group's leads, in each round of fresh scenes
_TRYING_SHARE = 0.25  # of the budget, at most
_FADING = 0.8  # of a group's appeal, with each mode that it gives
_CAP = 4.0
_REACH = 0.3  # of the later trials, in the latent: a broad failure is likelier to be met than a narrow one


def steadiness(severities: np.ndarray, threshold: float) -> np.ndarray:
    """Return severities in thresholds, capped so that failing often counts for more than failing badly once."""
    return np.minimum(severities / threshold, _CAP)


class _Halving:
    """Tries one group's leads in fresh scenes, and fewer of them in each of `rounds`."""

    def __init__(self, search: Search, leads: np.ndarray, rounds: list[int]) -> None:
        rng = search.rng
        self._leads = search.task.search_space.clip(leads[rng.permutation(min(len(leads), 2 * rounds[0]))[: rounds[0]]])
        self._totals = np.zeros(len(self._leads))
        self._trials = np.zeros(len(self._leads))
        sizes = [min(count, len(self._leads)) for count in rounds]
        self._draws = [(rng.standard_normal((size, leads.shape[1])), draw_seeds(rng, size)) for size in sizes]

    @property
    def _worth(self) -> np.ndarray:
        return (self._totals + 1) / (self._trials + 2)  # few trials prove little

    def ask(self, turn: int) -> Samples:
        """Return the latents to try in a round, and their scenes."""
        noise, seeds = self._draws[turn]
        self._asked = np.argsort(-self._worth, kind="stable")[: len(seeds)]
        return self._leads[self._asked] + (_REACH if turn else 0) * noise, seeds

    def tell(self, outcome: Evaluation, threshold: float) -> None:
        self._totals[self._asked] += steadiness(outcome.severity, threshold)
        self._trials[self._asked] += outcome.valid

    def ranked(self) -> list[tuple[float, np.ndarray]]:
        """Return the leads that failed again, the most promising last."""
        worth = self._worth
        return [(worth[row], self._leads[row]) for row in np.argsort(worth, kind="stable") if worth[row] > 1]


def _ranked(search: Search, rounds: list[int]) -> list[list[tuple[float, np.ndarray]]]:
    """Rank each group of `search.leads`. They share a batch in each round, as small ones leave cores idle."""
    task = search.task
    groups = [_Halving(search, leads, rounds) for leads in search.leads if len(leads)]
    for turn in range(len(rounds) if groups else 0):
        latents, seeds = zip(*(group.ask(turn) for group in groups), strict=True)
        outcome = task.evaluate(task.decode(task.search_space.clip(np.vstack(latents))), np.concatenate(seeds))
        ends = np.cumsum([len(some) for some in seeds])
        for group, rows in zip(groups, np.split(np.arange(ends[-1]), ends[:-1]), strict=True):
            group.tell(outcome[rows], search.threshold)
    return [group.ranked() for group in groups]


class Leads:
    """A queue of starts for each group of `search.leads`. The worst groups come first, but none takes every agent."""

    def __init__(self, search: Search) -> None:
        self._search = search
        scale = min(_TRYING_SHARE * search.budget / (sum(_TRIED) * len(search.leads)), 1)
        rounds = [round(scale * count) for count in _TRIED if round(scale * count)] or [1]
        self._queues = _ranked(search, rounds)
        self._served = np.zeros(len(self._queues))
        self._taken: list[int] = []

    def take(self, count: int) -> np.ndarray:
        """Return up to `count` starts, distinct from each other and from the known modes."""
        task = self._search.task
        known = self._search.descriptors
        starts: list[np.ndarray] = []
        self._taken = []
        while len(starts) < count and any(self._queues):
            appeal = [queue[-1][0] if queue else 0 for queue in self._queues] * _FADING**self._served
            group = int(appeal.argmax())
            start = self._queues[group].pop()[1]
            descriptor = task.describe(task.decode(start[None]))
            if (task.distance(descriptor, known) > task.merge_distance).all():
                known = np.vstack([known, descriptor])
                starts.append(start)
                self._taken.append(group)
                self._served[group] += 1
        return np.array(starts)

    def settle(self, confirmed: list[bool]) -> None:
        """Note which of the last starts led to a mode."""
        np.subtract.at(self._served, self._taken, np.logical_not(confirmed))
