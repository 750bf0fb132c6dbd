"""Where the camera stands, and what its picture holds. The world has y up, and its floor at y = 0."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pex_gym.compute import streams
from pex_gym.compute.kernels import kernel
from pex_gym.compute.vectors import dot, minus, row
from pex_gym.tasks.human_pose.everyday.factors import FOLLOWS, LEGS, UPPER_BODY, WHOLE
from pex_gym.tasks.human_pose.scene import Values

NEAREST = 0.1  #: metres between the camera's plane and any part of a person
LOWEST = 0.05  #: metres between the camera and the floor
_FARTHEST = 25.0  # of a camera whose distance follows from the framing
_REACH = 0.17  # metres from a keypoint to the outline, as from a wrist to the fingertips
_LEAST_CUT_FILL = 0.7  # a picture cuts a person off because it has no room to spare
_NEXT = np.array([1, 2, 0])  # of each axis
_LAST = np.array([2, 0, 1])
# Where the picture's edge cuts the body, from the hips (0) to the shoulders (1).
_CUTS = {UPPER_BODY: (-0.3, 0.55), LEGS: (0.0, 0.45)}


@dataclass(frozen=True, eq=False)
class Viewpoints:
    """B cameras. A point of the world is at `rotation @ (point - position)` in the camera frame."""

    rotations: np.ndarray  #: [B, 3, 3]
    positions: np.ndarray  #: [B, 3]
    windows: np.ndarray  #: [B, 4]: the picture's left, top, right and bottom, in the plane z = 1


@kernel
def to_camera(rotations: np.ndarray, positions: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `points` [B, N, 3] of the world in the frames of cameras with `rotations` and `positions`."""
    out = np.empty_like(points)
    for b in range(len(points)):
        for n in range(points.shape[1]):
            offset = minus(row(points[b], n), row(positions, b))
            for axis in range(3):
                out[b, n, axis] = dot(row(rotations[b], axis), offset)
    return out


def turn(rotations: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply `rotations` [B, 3, 3] to `points` [B, N, 3]."""
    return to_camera(np.ascontiguousarray(rotations), np.zeros((len(points), 3)), np.ascontiguousarray(points, float))


def orientations(heading: np.ndarray, elevation: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """Return the rotations [B, 3, 3] from the world's axes to a camera's, for angles [B] in degrees.

    At a heading of 0 the camera is on the side of +z, before an upright person, and at 90 on their left.
    """
    heading, elevation, roll = np.radians([heading, elevation, roll])[..., None]
    backward = np.hstack([np.sin(heading) * np.cos(elevation), np.sin(elevation), np.cos(heading) * np.cos(elevation)])
    right = np.hstack([np.cos(heading), np.zeros_like(heading), -np.sin(heading)])
    down = right[:, _NEXT] * backward[:, _LAST] - right[:, _LAST] * backward[:, _NEXT]  # np.cross is slow on few rows
    rolled = [np.cos(roll) * right + np.sin(roll) * down, np.cos(roll) * down - np.sin(roll) * right]
    return np.stack([*rolled, -backward], axis=1)


def _framed_part(keypoints: np.ndarray, names: Sequence[str], values: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return balls that span what each picture is to hold: their centres [B, K, 3] and radii [B, K, 1]."""

    def among(*endings: str) -> np.ndarray:
        return np.array([name.endswith(endings) for name in names])

    framing = values["framing"]
    kept = np.where(framing == LEGS, among("knee", "ankle"), among("head_top", "shoulder")) | (framing == WHOLE)
    hips, shoulders = (keypoints[:, among(name)].mean(axis=1) for name in ("hip", "shoulder"))
    low, high = np.where(framing == LEGS, _CUTS[LEGS], _CUTS[UPPER_BODY]).T[..., None]
    cut = hips + (low + (high - low) * streams.uniform(values["seed"], "cut")) * (shoulders - hips)
    return np.where(kept[..., None], keypoints, cut[:, None]), _REACH * kept[..., None]


def place_cameras(keypoints: np.ndarray, names: Sequence[str], values: Values) -> Viewpoints:
    """Aim a camera at each body, whose `keypoints` [B, K, 3] are in the world."""
    rotations = orientations(*(values[name][:, 0] for name in ("heading", "elevation", "roll")))
    turned = turn(rotations, keypoints)
    centres, radii = _framed_part(turned, names, values)
    aims = ((centres - radii).min(axis=1) + (centres + radii).max(axis=1)) / 2
    centres = centres - aims[:, None]
    sides = np.hstack([values["aspect"], np.ones_like(values["aspect"])])  # of a picture one unit high

    fill = np.where(values["framing"] == WHOLE, values["fill"], np.maximum(values["fill"], _LEAST_CUT_FILL))
    halves = sides * np.tan(np.radians(values["fov"]) / 2)
    with np.errstate(divide="ignore"):
        fitting = ((np.abs(centres[..., :2]) + radii) / (fill * halves)[:, None] - centres[..., 2:]).max((1, 2))
    clear = aims[:, 2] - turned[..., 2].min(axis=1) + _REACH + 2 * NEAREST
    distances = np.where(
        values["distance"][:, 0] == FOLLOWS, np.clip(fitting, clear, _FARTHEST), values["distance"][:, 0]
    )

    depths = np.maximum(centres[..., 2:] + distances[:, None, None], NEAREST)
    low = ((centres[..., :2] - radii) / depths).min(axis=1)
    high = ((centres[..., :2] + radii) / depths).max(axis=1)
    snug = sides * ((high - low) / 2 / sides).max(axis=1, keepdims=True)
    halves = np.where(values["fov"] == FOLLOWS, snug / fill, halves)

    # What is to be cut off decides on which side the picture has its spare room.
    away = aims[:, :2] - turned[..., :2].mean(axis=1)
    cut_across = (values["framing"] != WHOLE) & (np.abs(away) == np.abs(away).max(axis=1, keepdims=True))
    position = values["position"] * np.where(values["framing"] == WHOLE, 1, 0.3)  # or they would be left in a corner
    shifts = np.where(cut_across, np.sign(away), -position) * np.maximum(halves - (high - low) / 2, 0)
    middles = (low + high) / 2 + shifts
    aims[:, 2] -= distances
    positions = turn(rotations.swapaxes(1, 2), aims[:, None])[:, 0]
    return Viewpoints(rotations, positions, np.hstack([middles - halves, middles + halves]))
