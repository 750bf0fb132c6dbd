"""Score a target on labelled photographs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pex_gym.body.model import Body
from pex_gym.core.joints import LIMBS, scored_joints
from pex_gym.datasets.people import People, by_name
from pex_gym.targets.pipeline import Arrays, put_to_target
from pex_gym.targets.pose.framing import TORSO
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.config import ERROR_CAP
from pex_gym.tasks.human_pose.scoring import Scorer
from pex_gym.tasks.human_pose.truth3d import Truth3d

PCK_SHARE = 0.2  #: of the torso's size
_DIAGONALS = ("left_shoulder", "right_hip"), ("right_shoulder", "left_hip")
_HIPS = [LIMBS.index("left_hip"), LIMBS.index("right_hip")]
_SHOULDERS = [LIMBS.index("left_shoulder"), LIMBS.index("right_shoulder")]


def shared_joints(people: People, targets: list[Target], body: Body, regressor: Path | None) -> tuple[str, ...]:
    """Return the joints to score: those that the labels and every target have."""
    scorers = [Scorer(body, target, regressor) for target in targets]
    offered = [name for name in body.keypoint_names if all(name in scorer.offered for scorer in scorers)]
    # With Human3.6M's regressor, SMPL labels give all 14 of its joints.
    regressed = regressor and people.rotations is not None and all(scorer.has_3d for scorer in scorers)
    return scored_joints(offered if regressed else people.names, offered)


def torso_sizes(people: People) -> np.ndarray:
    """Return the distance from the left shoulder to the right hip.

    If either has no label it is that across the other way, and failing that, between where the two are guessed to be.
    """
    first, second, guessed = (
        np.linalg.norm(np.diff(ends, axis=1)[:, 0], axis=1)
        for ends in (
            *(by_name(people.keypoints2d, people.names, diagonal) for diagonal in _DIAGONALS),
            by_name(people.torsos, TORSO, _DIAGONALS[0]),
        )
    )
    sizes = np.select([first > 0, second > 0], [first, second], guessed)
    return np.where(sizes > 0, sizes, np.nan)


def standardised(points: np.ndarray) -> np.ndarray:
    """Return poses [N, J, D] at one position and size."""
    centred = points - points.mean(axis=1, keepdims=True)
    return centred / np.sqrt(np.square(centred).sum(axis=2).mean(axis=1))[:, None, None]


def comparable(points: np.ndarray, upright: bool) -> np.ndarray:
    """Return limb joints [N, 12, 2] as complex numbers, at one position and size, and perhaps with the trunk up."""
    joints = standardised(points) @ np.array([1, 1j])
    trunks = joints[:, _SHOULDERS].sum(axis=1) - joints[:, _HIPS].sum(axis=1)
    return joints * np.exp(-1j * np.angle(trunks))[:, None] if upright else joints


def score(
    target: Target,
    truth: Truth3d,
    pictures: Callable[[np.ndarray], np.ndarray],
    workers: int,
    done: Callable[[int], Any],
) -> Arrays:
    """Return each person's results, with NaN where the labels or the target do not allow one.

    `truth` has the labels of the crops that `pictures(rows)` gives. `correct` of `labelled` joints make up PCK;
    `error2d` is in torso sizes, and the rest are in millimetres. No detection has the worst result.
    """

    def photograph(rows: np.ndarray) -> Arrays:
        done(len(rows))
        return {"images": pictures(rows)}

    scorer = truth.scorer
    people = truth.people
    answer = put_to_target(target, photograph, np.arange(len(people)), workers)
    points2d, points3d = scorer.points(answer)
    finite = [np.isfinite(points).all(axis=(1, 2)) for points in (points2d, points3d) if points is not None]
    found = answer["detected"] & np.all(finite, axis=0)
    out = {"detected": answer["detected"].astype(float)}
    if points2d is not None:
        true = by_name(people.keypoints2d, people.names, scorer.names)
        misses = np.linalg.norm(np.nan_to_num(points2d) - true, axis=2) / torso_sizes(people)[:, None]
        misses = _capped(misses, found[:, None], 1)
        labelled = np.isfinite(misses).sum(axis=1)
        out |= {"correct": (misses <= PCK_SHARE).sum(axis=1), "labelled": labelled}
        out["error2d"] = np.nansum(misses, axis=1) / np.where(labelled, labelled, np.nan)
    if points3d is not None:
        errors = truth.errors(answer, points3d)
        out |= {key: _capped(1000 * metres, found, ERROR_CAP) for key, metres in errors.items()}
    return out


def _capped(errors: np.ndarray, found: np.ndarray, cap: float) -> np.ndarray:
    """Return `errors` up to `cap`, which those who were not `found` get. NaN, for no label, stays."""
    return np.where(found | np.isnan(errors), np.minimum(errors, cap), cap)
