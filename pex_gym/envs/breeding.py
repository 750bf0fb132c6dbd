"""Imagine new cases from those that a model did worst on. It costs no query."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pex_gym.search.search import Search

_USUAL_REACH = 0.7  # of the way from the middle of the search space to a corner
_REGROUPED = 0.3  # the share of children that take some groups of their latent from a fresh draw


@dataclass(frozen=True)
class Cases:
    """Latents, their parameters and descriptors, and one number for each."""

    latents: np.ndarray
    parameters: np.ndarray
    points: np.ndarray
    values: np.ndarray
    trials: np.ndarray  #: the queries that a value is the mean of
    priors: np.ndarray  #: [N, families]: what other models lead one to expect

    @classmethod
    def of(cls, search: Search, latents: np.ndarray) -> Cases:
        parameters = search.task.decode(latents)
        zeros = np.zeros(len(latents))
        return cls(latents, parameters, search.task.describe(parameters), zeros, zeros, np.zeros((len(latents), 0)))

    def __add__(self, other: Cases) -> Cases:
        return Cases(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __getitem__(self, rows: Any) -> Cases:
        return Cases(*(column[rows] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.values)

    def valued(self, values: np.ndarray) -> Cases:
        return replace(self, values=values)

    def best(self, count: int) -> Cases:
        return self[np.argsort(-self.values, kind="stable")[:count]]

    def with_mirror_images(self, search: Search) -> Cases:
        """Add the mirror images, if the task has them. Each is taken to have its original's value."""
        anatomy = search.task.anatomy
        if not (anatomy and len(self)):
            return self
        images = anatomy.mirror(self.parameters)
        return self + replace(
            self, latents=anatomy.encode(images), parameters=images, points=search.task.describe(images)
        )


def apart(search: Search, cases: Cases, count: int, spacing: float = 1) -> Cases:
    """Return the first `count` of `cases` that are `spacing` merging distances from each other."""
    task = search.task
    chosen: list[int] = []
    free = np.ones(len(cases), bool)
    while len(chosen) < count and free.any():
        chosen.append(int(free.argmax()))
        free[free] = task.distance(cases.points[chosen[-1:]], cases.points[free])[0] > spacing * task.merge_distance
    return cases[chosen]


def breed(search: Search, parents: Cases, count: int, crossing: float, far: bool) -> np.ndarray:
    """Return the latents of `count` children of `parents`, which come best first.

    They are mutated along the lines between parents and at random. The share `crossing` takes whole limbs from two
    parents instead, and some keep a parent's pose and change only its view or another factor.
    """
    rng = search.rng
    space = search.task.search_space
    anatomy = search.task.anatomy
    middle = (space.low + space.high) / 2
    half = (space.high - space.low) / 2
    picks = (len(parents) * rng.random((3, count)) ** 1.5).astype(int)
    first, second, third = parents.latents[picks]
    steps = rng.uniform(0.1, 0.5, (count, 1)) * half * rng.standard_normal((count, space.size))
    children = first + rng.uniform(0, 0.7, (count, 1)) * (second - third) + steps
    if anatomy and (crossed := round(crossing * count)):
        swapped = (rng.random((crossed, anatomy.parts.max() + 1)) < 0.4)[:, anatomy.parts]
        mixed = np.where(swapped, *parents.parameters[picks[1::-1, :crossed]])
        children[:crossed] = anatomy.encode(mixed) + 0.3 * steps[:crossed]
    if len(groups := list(space.groups.values())) > 1:
        fresh = space.uniform(rng, count)
        sizes = np.array([fresh[:, group].shape[1] for group in groups])
        for row in range(count - round(_REGROUPED * count), count):
            children[row] = first[row] + 0.2 * steps[row]
            group = groups[np.argmin(sizes * rng.exponential(size=len(groups)))]  # mostly a small one
            children[row, group] = fresh[row, group]
    offsets = space.clip(children) - middle
    # In many dimensions a search drifts to the corners, where poses are least like real ones. Most stay in,
    # but not those that are meant to be far from the rest.
    reach = np.linalg.norm(offsets, axis=1, keepdims=True) / np.linalg.norm(half)
    held = (rng.random((count, 1)) < 0.75) & (space.size > 16 and not far)
    return middle + offsets * np.where(held, _USUAL_REACH / np.maximum(reach, _USUAL_REACH), 1)
