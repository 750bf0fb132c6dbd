"""Search several factors without one swamping the rest, and say which one a failure is due to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pex_gym.core.errors import PexError, unknown
from pex_gym.core.spaces import Space
from pex_gym.core.task import Task, TaskView
from pex_gym.search.confirmation import TRIALS
from pex_gym.search.sampling import jitter
from pex_gym.search.search import Mode, Search

JOINT = "joint"


class OneFactor(TaskView):
    """A task in which only the factor `name` is searched, and the others rest at their ordinary values."""

    def __init__(self, inner: Task, name: str) -> None:
        super().__init__(inner)
        self._place, space = inner.factors[name][0], inner.search_space
        self.neutral, self.anatomy = inner.neutral[self._place], None
        self.search_space = Space(space.low[self._place], space.high[self._place], {name: slice(0, len(self.neutral))})

    def whole(self, latents: np.ndarray) -> np.ndarray:
        """Return latents of the whole task."""
        whole = np.tile(self.inner.neutral, (len(latents), 1))
        whole[:, self._place] = latents
        return whole

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return self.inner.decode(self.whole(latents))

    def ordinary(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.inner.ordinary(rng, count)[:, self._place]


def _share_out(task: Task, agents: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Share the agents out between each factor alone and all of them together."""
    names = [*task.factors, JOINT] if len(task.factors) > 1 else [JOINT]
    for name in shares.keys() - set(names):
        raise unknown("factor budget", name, names)
    weights = np.array([shares.get(name, 1.0) for name in names])
    if not 0 < np.count_nonzero(weights) <= agents:
        raise PexError(f"{agents} agent(s) cannot share {np.count_nonzero(weights)} factor budgets. Change either.")
    counts = (weights > 0).astype(int)
    for _ in range(agents - counts.sum()):
        counts[np.argmax(weights / (counts + 0.5))] += 1
    return {name: int(count) for name, count in zip(names, counts, strict=True) if count}


class SharedSearch:
    """One `Search` for each factor alone and one for all together, each of which knows the earlier ones' modes."""

    def __init__(self, task: Task, agents: int, shares: Mapping[str, float]) -> None:
        self._agents = _share_out(task, agents, shares)
        self._searches: dict[str, Search] = {}

    def play(
        self,
        task: Task,
        searcher: Any,
        threshold: float,
        budget: int,
        seed: int,
        on_queries: Callable[[int], Any],
        leads: Sequence[np.ndarray],
        hotspots: np.ndarray | None = None,
    ) -> None:
        earlier = None
        for index, (name, agents) in enumerate(self._agents.items()):
            search = Search(
                task if name == JOINT else OneFactor(task, name),
                threshold,
                budget=max(budget * agents // sum(self._agents.values()), 2 * TRIALS),
                seed=seed + 2**32 * index,
                agents=agents,
                goal=agents,
                on_queries=on_queries,
                leads=leads if name == JOINT else [group[:, task.factors[name][0]] for group in leads],
                hotspots=hotspots if name == JOINT else None,
            )
            if earlier:
                search.descriptors = earlier.descriptors
            earlier = self._searches[name] = search
            search.play(searcher)

    @property
    def repeats(self) -> int:
        return sum(search.repeats for search in self._searches.values())

    def history(self) -> list[float]:
        """Return the severity of each query."""
        return [severity for search in self._searches.values() for severity in search.task.history]

    def modes(self) -> list[tuple[str, Mode]]:
        """Return the modes in the order found, with whole latents, and queries counted across all the searches."""
        modes = []
        spent = 0
        for name, search in self._searches.items():
            inner = search.task.inner
            latents = inner.whole(search.latents) if isinstance(inner, OneFactor) else search.latents
            for mode, latent in zip(search.modes, latents, strict=True):
                modes.append((name, replace(mode, latent=latent, queries=spent + mode.queries)))
            spent += search.task.queries
        return modes


def attribute(task: Task, centre: np.ndarray, threshold: float, rng: np.random.Generator) -> dict[str, float | None]:
    """Reset one factor at a time to its ordinary value, and return the share of fresh samples that still fail.

    A low share marks a cause. None means that the body is not possible with that factor reset.
    """
    neutral, shares = task.decode(task.neutral[None])[0], dict[str, float | None]()
    for name, (_, place) in task.factors.items():
        reset = centre.copy()
        reset[place] = neutral[place]
        samples, seeds = jitter(task, reset, TRIALS, rng)
        shares[name] = float(np.mean(task.evaluate(samples, seeds).severity > threshold)) if len(samples) else None
    return shares
