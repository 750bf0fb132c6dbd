"""The dynamics of `FailureDiscovery-v0`, for any number of agents at once. `DiscoveryEnv` specifies them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field
from threadpoolctl import ThreadpoolController

from pex_gym.compute.placement import make_task
from pex_gym.core.errors import PexError
from pex_gym.core.plugins import import_object
from pex_gym.core.task import Columns, Task
from pex_gym.envs.breeding import Cases
from pex_gym.envs.config import EnvConfig
from pex_gym.envs.core import Core, Step, checked_rows
from pex_gym.envs.discovery.notebook import BOUND, FEATURES, TOTALS, Notebook, Slate
from pex_gym.envs.forking import fork_safe
from pex_gym.envs.ranked import ranked_search
from pex_gym.search.baseline import choose_threshold
from pex_gym.search.confirmation import NEEDED
from pex_gym.search.search import Search, SearchOver

_thread_pools = functools.cache(ThreadpoolController)  # finding them takes as long as a step


class DiscoveryEnvConfig(EnvConfig):
    """The keywords of `FailureDiscovery-v0`, beside those of a task."""

    split: Literal["train", "test"] | None = None
    perturbation: float | None = Field(None, ge=0, le=1)
    budget: int = Field(1000, ge=20, le=10**6)
    candidates: int = Field(32, ge=8, le=1024)
    probes: int = Field(16, ge=1, le=1024)
    search: Search | None = None
    suite: str | None = None

    default_preset = ""


@dataclass(frozen=True, eq=False)
class Problem:
    """A model in a scene, and what counts as its failure."""

    task: Task
    threshold: float
    number: int = 0  #: its place in its split

    def __call__(self, rng: np.random.Generator) -> Problem:
        return self


def _problems(config: DiscoveryEnvConfig) -> Callable[[np.random.Generator], Problem]:
    if config.search:
        return Problem(config.search.task, config.search.threshold)
    own = [key for key, value in config.task.given().items() if (key, value) != ("threshold", "auto")]
    if config.suite and not own:
        return import_object(config.suite)(config.split or "train", config.perturbation)
    if config.split or config.perturbation is not None:
        remedy = f"Leave out {', '.join(own)}" if own else "Make the env by its id, which names the suite"
        raise PexError(f"split and perturbation choose among the suite's surrogates. {remedy}.")
    task = make_task(fork_safe(config.task))
    return Problem(task, choose_threshold(task, config.task))


class Episodes(Core):
    """`count` agents, each with an examination of its own or, if `together`, all sharing one."""

    def __init__(self, config: DiscoveryEnvConfig, count: int, together: bool, time_limit: int | None = None) -> None:
        super().__init__(count, time_limit, config.render_mode)
        self.config = config
        self.together = together or config.search is not None
        self.observation_space = Box(-BOUND, BOUND, (config.candidates * FEATURES + TOTALS,), np.float32)
        self.action_space = Box(-1, 1, (config.candidates,), np.float32)
        self.notebooks: dict[int, Notebook] = {}
        self._draw = _problems(config)
        self._slates: dict[int, Slate] = {}
        self._numbers = np.zeros(count, int)
        self._steps = np.zeros(count, int)
        self._observations = np.zeros((count, *self.observation_space.shape), np.float32)

    def observations(self) -> np.ndarray:
        return self._observations.copy()

    def reset(self, agents: np.ndarray, rngs: list[np.random.Generator], options: dict[str, Any] | None) -> Columns:
        for row, (agent, rng) in enumerate(zip(agents.tolist(), rngs, strict=True)):
            if not (row and self.together):
                problem = self._draw(rng)
                seed = int(rng.integers(2**32))
                search = self.config.search or ranked_search(problem.task, problem.threshold, self.config.budget, seed)
                notebook = Notebook(search)
            self.notebooks[agent] = notebook
            self._numbers[agent] = problem.number
            self._offer(agent, None)
        self._steps[agents] = 0
        return self._info(agents, np.zeros(len(agents), int))

    def step(self, agents: np.ndarray, actions: Any) -> Step:
        if not self.notebooks:
            raise PexError("call reset before step.")
        actions = checked_rows(actions, "the action", self.config.candidates, len(agents))
        rewards = np.zeros(len(agents))
        spent = np.zeros(len(agents), int)
        ended: list[Search] = []
        left = {}
        with _thread_pools().limit(limits=1, user_api="blas"):
            for row, agent in enumerate(agents.tolist()):
                search = self.notebooks[agent].search
                modes = len(search.modes)
                queries = search.task.queries
                with self._noting_the_end(search, ended):
                    left[agent] = self.notebooks[agent].act(self._slates[agent], actions[row], self.config.probes)
                rewards[row] = len(search.modes) - modes
                spent[row] = search.task.queries - queries
            for agent in agents.tolist():
                self._offer(agent, left.get(agent))
        self._steps[agents] += 1
        terminated = np.array([self.notebooks[agent].search in ended for agent in agents.tolist()])
        return Step(rewards, terminated, self._steps[agents] >= self.time_limit, self._info(agents, spent))

    @contextlib.contextmanager
    def _noting_the_end(self, search: Search, ended: list[Search]) -> Iterator[None]:
        """A search that was given is ended by its owner, who must get the exception."""
        try:
            yield
            if search.remaining < NEEDED:
                raise SearchOver
        except SearchOver:
            if self.config.search:
                raise
            ended.append(search)

    def _offer(self, agent: int, left: Cases | None) -> None:
        notebook = self.notebooks[agent]
        self._slates[agent] = slate = notebook.offer(self.config.candidates, left)
        self._observations[agent] = np.concatenate([slate.features.ravel(), notebook.totals()])

    def _info(self, agents: np.ndarray, spent: np.ndarray) -> Columns:
        searches = [self.notebooks[agent].search for agent in agents.tolist()]
        return {
            "queries": spent,
            "remaining": np.array([search.remaining for search in searches]),
            "modes": np.array([len(search.modes) for search in searches]),
            "threshold": np.array([search.threshold for search in searches], float),
            "problem": self._numbers[agents],
        }

    def frames(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        searches = [notebook.search for notebook in self.notebooks.values()]
        shown = [(own.task, own.latents[-1] if own.modes else own.task.neutral) for own in searches]
        return np.concatenate([task.pictures(task.decode(latent[None]), np.zeros(1, int)) for task, latent in shown])
