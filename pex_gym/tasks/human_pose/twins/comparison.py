"""Put people's twins to a model, as their photographs were."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pex_gym.body.model import Body
from pex_gym.datasets.crops import place_crops
from pex_gym.datasets.people import People, by_name
from pex_gym.render import camera
from pex_gym.targets.pipeline import Arrays
from pex_gym.targets.pose.framing import TORSO
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.photographs import score
from pex_gym.tasks.human_pose.scoring import Scorer
from pex_gym.tasks.human_pose.studio import Studio
from pex_gym.tasks.human_pose.truth3d import Truth3d
from pex_gym.tasks.human_pose.twins.pictures import Canvas, make_twin
from pex_gym.tasks.human_pose.twins.readings import Readings

CROPS = 3  #: in which each twin is scored: its photograph's, and jittered ones
_LEAST_ERROR = 1e-3  # that a logarithm is taken of


def twin_labels(people: People, readings: Readings, body: Body) -> People:
    """Return each reading's exact labels, of those joints that its person has labels for."""
    names = body.keypoint_names
    own = people[readings.people]
    points = readings.keypoints(body)
    points2d = camera.project(readings.cameras, points)
    labelled = np.isfinite(by_name(own.keypoints2d, own.names, names))
    twins = People(own.files, names, np.where(labelled, points2d, np.nan))
    twins = replace(twins, guessed_torsos=by_name(points2d, names, TORSO))
    if not people.has_bodies:  # a fit's depth is a guess, and the photograph has no 3D error to set beside it
        return twins
    return replace(twins, joints3d=points, rotations=own.rotations, betas=own.betas, beta_models=own.beta_models)


@dataclass(frozen=True, eq=False)
class Twins:
    """The twins of `people`, one for each reading, seen through their photographs' `crops` [N, 2, 3]."""

    people: People
    readings: Readings
    crops: np.ndarray
    target: Target
    studio: Studio
    masks: Path | None = None

    @functools.cached_property
    def _canvas(self) -> Callable[[int], Canvas]:
        return functools.lru_cache(64)(lambda person: Canvas.around(self.people[[person]], self.masks))

    def _picture(self, row: int) -> np.ndarray:
        canvas = self._canvas(int(self.readings.people[row]))
        return make_twin(self.studio, canvas, self.readings[[row]]).picture(self.studio)

    def pair(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the crops of a reading's photograph and of its twin."""
        person = int(self.readings.people[row])
        canvas = self._canvas(person)
        crop = functools.partial(canvas.crop, crop=self.crops[person], size=self.target.spec.size)
        return crop(canvas.photograph), crop(self._picture(row))

    def results(
        self, scorer: Scorer, regressor: Path | None, workers: int, done: Callable[[int], Any]
    ) -> tuple[Arrays, Arrays]:
        """Return each person's results as the mean over their twins and crops, and their errors' geometric mean.

        One wrong reading can decide the first, so the second follows the photograph better.
        """
        spec = self.target.spec
        rng = np.random.default_rng(0)
        jittered = [place_crops(self.people, spec, rng) for _ in range(CROPS - 1)]
        crops = np.stack([self.crops, *jittered], axis=1)[self.readings.people].reshape(-1, 2, 3)
        rows = np.arange(len(self.readings)).repeat(CROPS)
        owners = self.readings.people[rows]
        picture = functools.lru_cache(64)(self._picture)

        def pictures(shots: np.ndarray) -> np.ndarray:
            parts = zip(owners[shots].tolist(), rows[shots].tolist(), crops[shots], strict=True)
            return np.stack([self._canvas(person).crop(picture(row), crop, spec.size) for person, row, crop in parts])

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values) / np.bincount(owners)

        labels = twin_labels(self.people, self.readings, self.studio.body)[rows].seen_through(crops)
        each = score(self.target, Truth3d(scorer, labels, regressor), pictures, workers, done)
        errors: list[str] = [key for key in ("error2d", "mpjpe") if key in each]
        typical = {key: np.exp(mean(np.log(each[key].clip(_LEAST_ERROR)))) for key in errors}
        return {key: mean(values) for key, values in each.items()}, typical
