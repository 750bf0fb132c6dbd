"""The problems of `FailureDiscovery-v0`. They are frozen: other ones make a new version."""

import functools

import numpy as np

from pex_gym.envs.discovery.episodes import Problem
from pex_gym.tasks.human_pose.suite.config import SurrogateConfig
from pex_gym.tasks.human_pose.suite.experience import FAMILIES
from pex_gym.tasks.human_pose.suite.surrogate import SurrogateTask

#: Models and scenes. No family of models is in both.
SPLITS = {
    "train": (*((model, "everyday") for family in FAMILIES.values() for model in family), ("blazepose-lite", "paper")),
    "test": (("movenet-lightning", "everyday"), ("movenet-lightning", "paper")),
}
_PERTURBATIONS = {"train": 0.5, "test": 0.0}


@functools.cache
def _surrogate(target: str, scene: str) -> SurrogateTask:
    return SurrogateTask(SurrogateConfig.create(target=target, scene=scene))


class Suite:
    """Draws the problems of one split, each as often as the others."""

    def __init__(self, split: str, perturbation: float | None) -> None:
        self._members = SPLITS[split]
        self._perturbation = _PERTURBATIONS[split] if perturbation is None else perturbation

    def __call__(self, rng: np.random.Generator) -> Problem:
        number = int(rng.integers(len(self._members)))
        task = _surrogate(*self._members[number])
        if self._perturbation:
            task = task.perturbed(rng, self._perturbation)
        return Problem(task, task.fixed_threshold, number)
