"""The rules that every searcher plays by: one budget, one way to confirm a failure, one way to count modes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pex_gym.compute.parallel import one_blas_thread
from pex_gym.core.task import Evaluation, Task, TaskView, draw_seeds
from pex_gym.search.confirmation import TRIALS, Failure, confirm

_FREE_TRIES = 20  # invalid probes for each query of the budget, after which a lost searcher is stopped


class SearchOver(Exception):
    """Raised through a searcher when its budget is spent or its goal is met. Do not catch it."""


class _Budgeted(TaskView):
    def __init__(self, inner: Task, budget: int, on_queries: Callable[[int], Any]) -> None:
        super().__init__(inner)
        self.budget = budget
        self._on_queries = on_queries
        self._tries = 0
        self.worst = 0.0  #: the highest severity so far
        self.history: list[float] = []  #: the severity of each query
        self.labels: dict[bytes, int] = {}  #: by parameters, if the task has labels
        self._transcript: list[tuple[np.ndarray, np.ndarray]] | None = None

    @contextlib.contextmanager
    def transcript(self) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        """Collect the parameters and severities of each batch of queries that is made meanwhile."""
        self._transcript = []
        try:
            yield self._transcript
        finally:
            self._transcript = None

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        self._tries += len(parameters)
        if self.queries + len(parameters) > self.budget or self._tries > _FREE_TRIES * self.budget:
            raise SearchOver
        outcome = self.inner.evaluate(parameters, seeds)
        self.history += outcome.severity[outcome.valid].tolist()
        if self._transcript is not None:
            self._transcript.append((parameters[outcome.valid], outcome.severity[outcome.valid]))
        self.worst = max(self.worst, float(outcome.severity.max()))
        if outcome.label is not None:
            self.labels.update(zip(map(np.ndarray.tobytes, parameters), outcome.label.tolist(), strict=True))
        self._on_queries(int(outcome.valid.sum()))
        return outcome

    def check(self) -> None:
        """The search's owner has checked the target."""


@dataclass(frozen=True, eq=False)
class Mode:
    """A confirmed failure, distinct from those found before it."""

    latent: np.ndarray
    failure: Failure
    queries: int  #: spent when it was confirmed


class Search:
    """One run of a searcher.

    Query through `evaluate`, or through an environment made with `**env_options`, and hand failing latents to
    `submit`. Both raise `SearchOver` when the run ends. With a `goal`, it ends at that many modes.
    """

    def __init__(
        self,
        task: Task,
        threshold: float,
        budget: int,
        seed: int,
        agents: int = 8,
        goal: int | None = None,
        on_queries: Callable[[int], Any] = lambda count: None,
        leads: Sequence[np.ndarray] = (),
        hotspots: np.ndarray | None = None,
    ) -> None:
        self.task = _Budgeted(task, budget, on_queries)
        self.threshold = threshold
        self.budget = budget
        self.seed = seed
        self.agents = agents
        self.goal = goal
        self.leads = leads  #: latents that failed in a survey, in a group for each cause
        self.hotspots = hotspots  #: see `Task.hotspots`
        self.rng, self._confirming = np.random.default_rng(seed).spawn(2)
        self.modes: list[Mode] = []
        self.repeats = 0  #: agents that succeeded at a mode that was already known
        self.descriptors = task.describe(task.decode(task.neutral[None]))[:0]  #: of the modes, and of any excluded
        self.far_apart = self.descriptors  #: of the modes that remain if they are merged at twice the distance

    @property
    def remaining(self) -> int:
        return self.budget - self.task.queries

    @property
    def env_options(self) -> dict[str, Any]:
        """Keywords that tie an environment to this run."""
        return {"task": self.task, "threshold": self.threshold}

    @property
    def latents(self) -> np.ndarray:
        """The modes' latents [N, d]."""
        return np.array([mode.latent for mode in self.modes]).reshape(-1, self.task.search_space.size)

    def evaluate(self, latents: np.ndarray) -> Evaluation:
        """Query the target once for each of `latents` [B, d], clipped to the search space, in a fresh scene."""
        parameters = self.task.decode(self.task.search_space.clip(latents))
        return self.task.evaluate(parameters, draw_seeds(self.rng, len(latents)))

    def scatter(self, count: int) -> np.ndarray:
        """Draw latents to start from. In a scene that can be surveyed, little but its own draws is plausible."""
        space = self.task.search_space
        if self.task.has_attributes:
            return space.clip(self.task.ordinary(self.rng, count))
        return space.scatter(self.rng, count)

    def novelty(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the distance from each of `descriptors` to the nearest known mode, at no cost in queries."""
        return self.task.distance(descriptors, self.descriptors).min(axis=1, initial=np.inf)

    def submit(self, latents: np.ndarray) -> list[Failure | None]:
        """Try to confirm `latents` [B, d] as new modes, earlier ones first. Returns None for those that are not.

        Confirming one costs 3 to 10 queries. One that is invalid, or too near a known mode, costs nothing.
        """
        results: list[Failure | None] = [None] * len(latents)
        if not len(latents):
            return results
        latents, task = self.task.search_space.clip(latents), self.task
        centres = task.decode(latents)
        descriptors = task.describe(centres)
        if task.labelled:
            descriptors[:, -1] = [task.labels.get(centre.tobytes(), -1) for centre in centres]
        waiting = np.flatnonzero(task.valid(centres, draw_seeds(self._confirming, len(centres)))).tolist()
        while waiting := [i for i in waiting if self.novelty(descriptors[[i]])[0] > task.merge_distance]:
            room = min(max(self.remaining // TRIALS, 1), (self.goal or np.inf) - len(self.modes))
            group: list[int] = []  # tested in one batch, so they must be distinct from each other too
            for i in waiting:
                if (
                    len(group) < room
                    and (task.distance(descriptors[[i]], descriptors[group]) > task.merge_distance).all()
                ):
                    group.append(i)
            waiting = [i for i in waiting if i not in group]
            for i, failure in zip(group, confirm(task, centres[group], self.threshold, self._confirming), strict=True):
                results[i] = failure
                if failure and task.labelled:  # the label that most of its samples get is the one that counts
                    descriptors[i, -1] = failure.outcome.label
                if failure and self.novelty(descriptors[[i]])[0] > task.merge_distance:
                    self.modes.append(Mode(latents[i], failure, task.queries))
                    self.descriptors = np.vstack([self.descriptors, descriptors[i]])
                    if (task.distance(descriptors[[i]], self.far_apart) > 2 * task.merge_distance).all():
                        self.far_apart = np.vstack([self.far_apart, descriptors[i]])
            if len(self.modes) == self.goal:
                raise SearchOver
        return results

    def submit_failing(self, latents: np.ndarray, severities: np.ndarray, margin: float = 0.0) -> None:
        """Submit, worst first, those of `latents` whose `severities` are above the threshold by the share `margin`.

        The margin gives way where it would let nothing through: to the cap on severities, and once a quarter of the
        budget has gone without one query clearing it.
        """
        bar = min(self.threshold * (1 + margin), (self.threshold + self.task.severity_cap) / 2)
        if self.task.queries > self.budget / 4 and self.task.worst <= bar:
            bar = self.threshold
        order = np.argsort(-severities, kind="stable")
        self.submit(latents[order[severities[order] > bar]])

    def play(self, searcher: Any) -> Search:
        """Let `searcher` run until it returns or the run ends."""
        with one_blas_thread(), contextlib.suppress(SearchOver):
            searcher.run(self)
        return self
