"""Lift: how much more often a model fails on the photographs most like a run's modes than on the rest."""

import numpy as np

from pex_gym.core.joints import LIMBS
from pex_gym.core.metrics import bootstrap_interval
from pex_gym.datasets.people import People, by_name
from pex_gym.tasks.human_pose.commands.evaluation_records import Lift
from pex_gym.tasks.human_pose.commands.real_neighbours import SavedPoses
from pex_gym.tasks.human_pose.photographs import comparable

NEIGHBOURS = 10
_FAILING = 0.25  # a photograph fails if it is in this worst share
_CONTROLS = 200


def _nearest(poses: np.ndarray, photographs: np.ndarray) -> np.ndarray:
    return np.array([np.argsort(np.abs(photographs - pose).mean(axis=1), kind="stable")[:NEIGHBOURS] for pose in poses])


def _split(failing: np.ndarray, nearest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    near = np.isin(np.arange(len(failing)), nearest)
    return failing[near], failing[~near]


def _ratio(near: np.ndarray, rest: np.ndarray) -> float:
    return float(near.mean() / max(rest.mean(), 1 / len(rest)))


def measure_lift(saved: SavedPoses, people: People, errors: np.ndarray, upright: bool) -> Lift | None:
    """Return None unless over twice as many people as the modes' neighbours have every limb joint labelled.

    `errors` [N] are the model's on `people`, and `upright` is whether its crop turns the trunk up.
    """
    points = by_name(people.keypoints2d, people.names, LIMBS)
    usable = np.isfinite(points).all(axis=(1, 2)) & np.isfinite(errors)
    count = len(saved.points2d)
    if usable.sum() <= 2 * NEIGHBOURS * count or not set(LIMBS) <= set(saved.names):
        return None
    photographs = comparable(points[usable], upright)
    failing = errors[usable] >= np.quantile(errors[usable], 1 - _FAILING)
    modes, draws = (
        _nearest(comparable(by_name(poses, saved.names, LIMBS), upright), photographs)
        for poses in (saved.points2d, saved.ordinary2d)
    )
    rng = np.random.default_rng(0)
    controls = [_ratio(*_split(failing, rng.choice(draws, count))) for _ in range(_CONTROLS)]
    near, rest = _split(failing, modes)
    return Lift(
        lift=_ratio(near, rest),
        interval=bootstrap_interval(_ratio, near, rest),
        near=len(near),
        failure_rate_near=near.mean(),
        rest=len(rest),
        failure_rate_rest=rest.mean(),
        random_lift=float(np.mean(controls)),
        random_range=np.percentile(controls, [2.5, 97.5]).tolist(),
    )
