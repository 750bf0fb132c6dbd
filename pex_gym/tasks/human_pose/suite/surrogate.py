"""A task with the simulator's poses, and networks in place of its renderer and its model."""

import copy
import functools
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file
from scipy.special import ndtr, ndtri

from pex_gym.compute import streams
from pex_gym.compute.mlp import Mlp
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.core.errors import unknown
from pex_gym.core.task import Columns, Evaluation, Explanation, Panel, Task, TaskView
from pex_gym.io.cache import file_hash
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.suite.config import SurrogateConfig
from pex_gym.tasks.human_pose.suite.experience import FAMILIES, LEVELS, experience_of

#: Millimetres in 2D. The paper's scene is so easy that the real queries held almost no error above 90.
THRESHOLDS = {"everyday": 250.0, "paper": 40.0}
_POSENET_THRESHOLD = 450.0  # at 250 mm it fails so often that there is nothing to search for
_DRAWS = 2048
_WAVES = 32
_QUIRK_LENGTH = 400.0  # of a difference of descriptors; about 110 mm at each joint
_SHIFT_LENGTH = 1100.0


@functools.cache
def simulator(scene: str) -> Task:
    """Return the real task, with a model that is never called."""
    absent = Target(id, outputs=("keypoints2d",), joints="coco-17", size=256, normalisation="uint8", layout="nhwc")
    return make_task(TaskConfig.create(target=absent, scene=scene, workers=1, device="cpu"))


@functools.cache
def _draws(scene: str) -> np.ndarray:
    """Drawing afresh would take longer than all the rest of a query."""
    return simulator(scene).ordinary(np.random.default_rng(0), _DRAWS)


class _Field:
    """A smooth Gaussian field of variance 1, over descriptors of `size` values. It changes within `length`."""

    def __init__(self, rng: np.random.Generator, size: int, length: float) -> None:
        weights = rng.normal(0, 1 / length, (_WAVES, size))
        self._phases = Mlp.read({"weight": weights, "bias": rng.uniform(0, 2 * np.pi, _WAVES)})

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return np.sqrt(2 / _WAVES) * np.cos(self._phases(descriptors)).sum(axis=1)


class SurrogateTask(TaskView):
    """One network says which cases are possible, and another gives quantiles of the 2D error.

    A real model that does worse on a pose than the network expects tends to do so again. So the quantile is picked
    partly by the seed and partly by a random field over the poses, in the proportion that repeated queries showed.
    """

    def __init__(self, config: SurrogateConfig) -> None:
        self._file = Path(__file__).with_name(f"{config.scene}.safetensors")
        arrays = load_file(self._file)
        models = sorted({key.partition("/")[0] for key in arrays} - {"valid", "atlas"})
        if config.target not in models:
            raise unknown(f"surrogate in the {config.scene} scene", str(config.target), models)
        super().__init__(simulator(config.scene))
        self.config = config
        self.least_threshold = _POSENET_THRESHOLD if config.target == "posenet" else THRESHOLDS[config.scene]
        if self.experience:  # of other families only, as a real model that is new would meet
            self.experience = experience_of([name for name, own in FAMILIES.items() if config.target not in own])
        self.concurrency = 1
        self.repeatable = False  # a baseline is quicker to score than to look up
        self._possible = Mlp.read(arrays, "valid/")
        self._quantiles = Mlp.read(arrays, f"{config.target}/")
        self._persistence = arrays[f"{config.target}/persistence"].item()
        self._quirks = _Field(np.random.default_rng(list(config.target.encode())), self._descriptor_size, _QUIRK_LENGTH)
        self._shift = self._quirks
        self._amount = 0.0
        self._spread = self._quantiles(self.describe(self.decode(_draws(config.scene)[:256]))).mean(axis=1).std()

    @property
    def fixed_threshold(self) -> float:
        return self.least_threshold

    @property
    def _descriptor_size(self) -> int:
        return self._quantiles.layers[0][0].shape[1]

    def perturbed(self, rng: np.random.Generator, amount: float) -> Self:
        """Return a model that fails in other places: it has new fields, of which one is added to the log error.

        `amount` is the spread of that one, as a share of this model's own spread over the scene's draws.
        """
        other = copy.copy(self)
        other._quirks = _Field(rng, self._descriptor_size, _QUIRK_LENGTH)
        other._shift = _Field(rng, self._descriptor_size, _SHIFT_LENGTH)
        other._amount = amount * self._spread
        return other

    def ordinary(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return _draws(self.config.scene)[rng.integers(_DRAWS, size=count)]

    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        inside = (self.region_space.clip(parameters) == parameters).all(axis=1)
        return inside & (self._possible(parameters)[:, 0] > 0)

    def _errors(self, descriptors: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        lasting = self._quirks(descriptors)
        passing = ndtri(streams.uniform(seeds, "surrogate")[:, 0])
        levels = ndtr(np.sqrt(self._persistence) * lasting + np.sqrt(1 - self._persistence) * passing)
        places = np.interp(levels, LEVELS, np.arange(len(LEVELS)))
        weights = np.maximum(1 - np.abs(places[:, None] - np.arange(len(LEVELS))), 0)
        logs = (weights * np.sort(self._quantiles(descriptors))).sum(axis=1) + self._amount * self._shift(descriptors)
        return np.minimum(np.exp(logs), self.severity_cap)

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        valid = self.valid(parameters, seeds)
        errors = np.where(valid, self._errors(self.describe(parameters), seeds), 0)
        return Evaluation(errors, errors, valid, valid)

    def explain(self, parameters: np.ndarray, seed: int, outcome: Evaluation) -> Explanation:
        facts = {"kind": "imitated", "description": "a surrogate's failure, which the real model may not share"}
        return Explanation(facts, {"seen": Panel(self.pictures(parameters[None], np.array([seed]))[0])})

    def check(self) -> None:
        """There is no wiring."""

    def measurements(self, outcome: Evaluation) -> Columns:
        return {}

    def protocol(self) -> dict[str, Any]:
        name = self.config.name or f"surrogate of {self.config.target}"
        target = {"name": name, "sha256": file_hash(self._file)}
        return {"task": "surrogate", "target": target, "criterion": "2d", "scene_name": self.config.scene}
