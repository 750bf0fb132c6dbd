"""Find the real poses most like a run's failure modes, and ask whether the model does worse on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pex_gym.core.errors import PexError, brief
from pex_gym.core.metrics import bootstrap_interval
from pex_gym.datasets.people import People, by_name
from pex_gym.runs.folder import Run
from pex_gym.runs.summary import read_summary
from pex_gym.targets.pipeline import Arrays
from pex_gym.tasks.human_pose.commands.evaluation_records import ModeNeighbours, NearModes, Neighbour, Scores
from pex_gym.tasks.human_pose.photographs import standardised
from pex_gym.tasks.human_pose.report import PoseProtocol

_BODY_TO_CAMERA = np.array([1, -1, -1]) / 1000  # from a descriptor's axes and millimetres


@dataclass(frozen=True, eq=False)
class SavedPoses:
    """A run's M modes."""

    descriptions: dict[int, str]  #: by the mode's number
    names: list[str]  #: of the J joints
    points2d: np.ndarray  #: [M, J, 2], as the target saw them
    points3d: np.ndarray  #: [M, J, 3]
    ordinary2d: np.ndarray  #: [N, J, 2]: random draws from the run's scene, without perspective


def _joints(descriptors: np.ndarray, count: int) -> np.ndarray:
    return descriptors[:, : 3 * count].reshape(len(descriptors), 3, count).mT * _BODY_TO_CAMERA


def saved_poses(folder: Path) -> SavedPoses:
    summary = read_summary(folder)
    try:
        if not (modes := summary.modes):
            raise ValueError("it found none")
        names = PoseProtocol.of(summary.protocol).joints
        points2d = np.reshape([mode.panels["seen"].truth or [] for mode in modes], (len(modes), len(names), 2))
        arrays = Run(folder).read_arrays()
        points3d = _joints(arrays["mode_descriptors"], len(names))
        ordinary2d = _joints(arrays["baseline_descriptors"], len(names))[..., :2]
        return SavedPoses({mode.number: mode.description for mode in modes}, names, points2d, points3d, ordinary2d)
    except (KeyError, ValueError, IndexError, OSError) as error:
        raise PexError(f"{folder} is not a run with modes of searched human poses ({brief(error)}).") from error


def near_modes(saved: SavedPoses, people: People, results: Arrays, count: int) -> NearModes:
    """Return each mode's `count` nearest among `people`, and the target's error on all of those against the rest.

    Poses are compared at one position and size: in 3D if the labels allow, and otherwise as they look in the crop.
    """
    shared = [name for name in saved.names if name in people.names]
    if people.joints3d is None:
        real, poses = people.keypoints2d, saved.points2d
    else:
        real, poses = people.joints3d, saved.points3d
    real = standardised(by_name(real, people.names, shared))
    poses = standardised(by_name(poses, saved.names, shared))
    key = "mpjpe" if "mpjpe" in results else "error2d"
    errors = results.get(key, np.full(len(people), np.nan))
    usable = np.isfinite(real).all(axis=(1, 2)) & np.isfinite(errors)
    real, errors, files = real[usable], errors[usable], people.files[usable]
    modes = []
    near = np.zeros(len(real), bool)
    for (number, description), pose in zip(saved.descriptions.items(), poses, strict=True):
        distances = np.linalg.norm(real - pose, axis=2).mean(axis=1)
        nearest = np.argsort(distances, kind="stable")[:count]
        near[nearest] = True
        similar = [Neighbour(file=str(files[i]), distance=distances[i], **{key: errors[i]}) for i in nearest]
        modes.append(ModeNeighbours(number=number, description=description, similar=similar))
    if near.all():
        raise PexError(f"only {len(real)} people have every joint labelled. Lower --neighbours, or give more people.")
    groups = {"near the modes": errors[near], "the rest": errors[~near]}
    return NearModes(
        compared_in="2d" if people.joints3d is None else "3d",
        measure=key,
        groups={name: Scores(people=len(values), **{key: values.mean()}) for name, values in groups.items()},
        difference=errors[near].mean() - errors[~near].mean(),
        interval=bootstrap_interval(lambda a, b: a.mean() - b.mean(), *groups.values()),
        modes=modes,
    )
