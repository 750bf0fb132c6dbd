"""The rules that every region grower plays by: grow through the boundary environment, then face a certificate."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np

from pex_gym.compute.parallel import one_blas_thread, overlapped
from pex_gym.core.settings import Settings
from pex_gym.core.task import Evaluation, Task, TaskView
from pex_gym.envs.boundary import BoundaryEnv
from pex_gym.runs.summary import RegionRecord
from pex_gym.search.certificates import certify
from pex_gym.search.confirmation import TRIALS, Failure, confirm, confirm_on
from pex_gym.search.regions import Box
from pex_gym.search.sampling import Samples, draw_valid


class Grower(Settings, ABC):
    """A way to grow a region. Its fields are its options. Any class with such a `grow` method will do."""

    @property
    def env_options(self) -> dict[str, Any]:
        """Keywords for the boundary environment."""
        return {}

    @abstractmethod
    def grow(self, env: BoundaryEnv) -> None:
        """Step `env`, which has been reset to a failure. Its box at the end is the region."""


@dataclass(frozen=True, eq=False)
class Region:
    """A frozen box, and the fresh samples that were then drawn from it."""

    box: Box
    record: RegionRecord
    samples: Samples
    moved: Failure | None  #: the failure at the box's centre, if the grower moved that


@dataclass(frozen=True, eq=False)
class Start:
    """The failure to grow a region around."""

    centre: np.ndarray
    seed: int
    scene: int | None = None  #: the seed of the one scene to grow it in; by default each sample has a fresh one


class _InOneScene(TaskView):
    def __init__(self, inner: Task, scene: int) -> None:
        super().__init__(inner)
        self._scene = scene

    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self.inner.valid(parameters, np.full(len(seeds), self._scene))

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        return self.inner.evaluate(parameters, np.full(len(seeds), self._scene))


def _confirm_move(env: BoundaryEnv, rng: np.random.Generator) -> Failure | None:
    """Confirm the point that a grower has moved to, on samples from its box, or from close by if it has none."""
    if (env.box.low == env.box.high).all():
        return confirm(env.task, env.centre[None], env.threshold, rng)[0]
    trials = draw_valid(env.task, functools.partial(env.box.uniform, rng), TRIALS, rng)[:2]
    return confirm_on(env.task, env.centre[None], [trials], env.threshold)[0]


def grow_region(
    task: Task,
    grower: Grower,
    centre: np.ndarray,
    threshold: float,
    seed: int,
    certificate_samples: int,
    scene: int | None = None,
) -> Region:
    """Grow a region around `centre`, and certify it once. A poor certificate is reported, never tried again.

    A grower may start again from another centre. That must be confirmed in its turn, or the region is the old point.
    With `scene`, the region is that one scene's, and its centre stays where the other scenes confirmed it.
    """
    task = TaskView(task) if scene is None else _InOneScene(task, scene)
    env = BoundaryEnv(task=task, threshold=threshold, **getattr(grower, "env_options", {}))
    env.movable = scene is None
    env.reset(seed=seed, options={"centre": centre})
    with one_blas_thread():
        grower.grow(env)
    moved = None
    if (env.centre != centre).any():
        moved = _confirm_move(env, np.random.default_rng([seed, 7])) if env.movable else None
        if not moved:
            env.reset(options={"centre": centre})
    rng = np.random.default_rng([seed, 1])
    record, (parameters, seeds) = certify(task, env.box, env.centre, threshold, certificate_samples, rng)
    if scene is not None:
        record = record.changed(scene=scene)
        seeds = np.full(len(seeds), scene)
    return Region(env.box, record, (parameters, seeds), moved)


class _Stoppable(TaskView):
    stopped = False

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        if self.stopped:
            raise CancelledError
        return self.inner.evaluate(parameters, seeds)


@contextlib.contextmanager
def growing_regions(
    task: Task, grower: Grower, starts: list[Start], threshold: float, certificate_samples: int
) -> Iterator[Iterator[Region]]:
    """Give `grow_region` of each of `starts`, in order. Several may grow at once."""
    shared = _Stoppable(task)

    def grow(start: Start) -> Region:
        return grow_region(shared, grower, start.centre, threshold, start.seed, certificate_samples, start.scene)

    stateless = type(grower).__module__.startswith("pex_gym.")  # a user's grower may not be
    with overlapped(grow, starts, task.concurrency if stateless else 1) as regions:
        try:
            yield regions
        finally:
            shared.stopped = True
