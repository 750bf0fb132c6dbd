"""Draw valid cases, and confirm failures on fresh ones."""

from collections.abc import Callable

import numpy as np

from pex_gym.core.errors import PexError
from pex_gym.core.task import Evaluation, Task, TaskView, draw_seeds

Samples = tuple[np.ndarray, np.ndarray]  #: parameters or latents [N, d], and their scene seeds [N]

JITTER = 0.02  #: standard deviation, in every parameter
_PATIENCE = 200  # draws for each valid one


class QueryingValid(TaskView):
    """Queries each case that it finds valid, and keeps the results. That can spare posing each one twice."""

    def __init__(self, inner: Task) -> None:
        super().__init__(inner)
        self._outcomes: list[Evaluation] = []

    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        valid = np.ones(len(seeds), bool) if self.valid_is_costly else self.inner.valid(parameters, seeds).copy()
        if valid.any():
            outcome = self.evaluate(parameters[valid], seeds[valid])
            self._outcomes.append(outcome[outcome.valid])
            valid[valid] = outcome.valid
        return valid

    @property
    def outcome(self) -> Evaluation:
        """The results of the valid cases so far."""
        return Evaluation.concatenate(self._outcomes)


def draw_valid(
    task: Task, draw: Callable[[int], np.ndarray], count: int, rng: np.random.Generator, latent: bool = False
) -> tuple[np.ndarray, np.ndarray, int]:
    """Call `draw(n)` for parameters (or latents) until `count` are valid, at no cost in queries.

    Returns them, their scene seeds and the number drawn. There are fewer than `count` if almost none are valid.
    """
    points: list[np.ndarray] = []
    seeds: list[np.ndarray] = []
    drawn = 0
    while (missing := count - sum(map(len, seeds))) > 0 and drawn < _PATIENCE * count:
        batch, scenes = draw(missing), draw_seeds(rng, missing)
        valid = task.valid(task.decode(batch) if latent else batch, scenes)
        points.append(batch[valid])
        seeds.append(scenes[valid])
        drawn += missing
    return np.concatenate(points), np.concatenate(seeds), drawn


def ordinary_latents(task: Task, count: int, rng: np.random.Generator, bounded: bool) -> Samples:
    """Return `count` valid ordinary latents, clipped to the search space if `bounded`, and their scene seeds."""

    def draw(size: int) -> np.ndarray:
        return task.search_space.clip(task.ordinary(rng, size)) if bounded else task.ordinary(rng, size)

    latents, seeds, _ = draw_valid(task, draw, count, rng, latent=True)
    if len(latents) < count:
        raise PexError(
            "almost no ordinary pose is possible here. Widen the joint limits or the crop, or check the body."
        )
    return latents, seeds


def jitter(task: Task, centre: np.ndarray, count: int, rng: np.random.Generator) -> Samples:
    """Return up to `count` valid parameters near `centre`, and their scene seeds."""
    space = task.region_space
    spread, angular = JITTER * space.without(space.discrete), space.without(space.unsized)

    def draw(size: int) -> np.ndarray:
        points = centre + spread * rng.standard_normal((size, space.size))
        return np.where(angular, points, space.clip(points))  # the end of a factor's range is no physical limit

    return draw_valid(task, draw, count, rng)[:2]
