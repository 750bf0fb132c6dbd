"""A failure's region: a box of parameters around it."""

from dataclasses import dataclass

import numpy as np

from pex_gym.core.metrics import geometric_mean
from pex_gym.core.spaces import Space
from pex_gym.core.task import Task


@dataclass(frozen=True, eq=False)
class Box:
    """Bounds [d] on each parameter."""

    low: np.ndarray
    high: np.ndarray

    def size(self, space: Space) -> float:
        """Return the paper's Region Size: the length of the diagonal."""
        return float(np.linalg.norm((self.high - self.low)[space.without(space.unsized)]))

    def width(self, task: Task, centre: np.ndarray) -> float:
        """Return the geometric mean of the sides that move a scored keypoint. Idle joints cannot pad it."""
        space = task.region_space
        effects = sensitivities(task, centre) * space.without(space.unsized + space.discrete)
        return geometric_mean((self.high - self.low)[effects > 0.01 * effects.max()]) if effects.any() else 0.0

    def faces(self, centre: np.ndarray) -> np.ndarray:
        """Return how far the box reaches below and above `centre`, [2, d]."""
        return np.array([centre - self.low, self.high - centre])

    def uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, (count, len(self.low)))

    def beyond(self, inner: Box, rng: np.random.Generator, count: int) -> np.ndarray:
        """Sample uniformly from the part of this box that is outside `inner`."""
        widths, inner_widths = self.high - self.low, inner.high - inner.low
        inside = np.divide(inner_widths, widths, out=np.ones(len(widths)), where=widths > 0)
        # That part splits into disjoint slabs, by the first coordinate in which a point is outside.
        volumes = np.cumprod(np.r_[1, inside[:-1]]) * (1 - inside)
        first = rng.choice(len(widths), count, p=volumes / volumes.sum())
        points = np.where(np.arange(len(widths)) < first[:, None], inner.uniform(rng, count), self.uniform(rng, count))
        outside = self.low[first] + rng.random(count) * (widths - inner_widths)[first]
        points[np.arange(count), first] = outside + inner_widths[first] * (outside > inner.low[first])
        return np.clip(points, self.low, self.high)


def sensitivities(task: Task, centre: np.ndarray) -> np.ndarray:
    """Return how far the descriptor moves for a unit of each parameter [d], at no cost in queries."""
    step = 0.05
    moved = task.describe(np.vstack([centre, centre + step * np.eye(len(centre))]))
    return task.distance(moved[:1], moved[1:])[0] / step
