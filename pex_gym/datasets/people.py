"""People in pictures, with whatever labels they have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pex_gym.render import camera

_COLUMNS = ("files", "keypoints2d", "joints3d", "rotations", "betas", "cameras")


def by_name(points: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    """Reorder `points` [N, len(names), D] as `wanted`, with NaN for the joints that they lack."""
    padded = np.concatenate([points, np.full_like(points[:, :1], np.nan)], axis=1)
    return padded[:, [names.index(name) if name in names else -1 for name in wanted]]


def turned(rotations: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return `rotations` [N, 22, 3] with each pelvis turned further by `matrices` [N, 3, 3] or [3, 3]."""
    pelvises = Rotation.from_matrix(matrices) * Rotation.from_rotvec(np.nan_to_num(rotations[:, 0]))
    return np.concatenate([(pelvises.as_rotvec() + 0 * rotations[:, 0])[:, None], rotations[:, 1:]], axis=1)


@dataclass(frozen=True, eq=False)
class People:
    """N people. NaN marks a joint, or a whole row, that has no label."""

    files: np.ndarray  #: [N] paths, as text
    names: tuple[str, ...]  #: of the J joints
    keypoints2d: np.ndarray  #: [N, J, 2] in pixels; the picture's corner is (0, 0)
    joints3d: np.ndarray | None = None  #: [N, J, 3] in metres, along the camera's axes
    rotations: np.ndarray | None = None  #: [N, 22, 3] in SMPL's order, with the pelvis's in the camera frame
    betas: np.ndarray | None = None  #: [N, 10]; SMPL's, never the open body's
    cameras: np.ndarray | None = None  #: [N, 2, 3]; given only if they project `joints3d` onto `keypoints2d`

    def __len__(self) -> int:
        return len(self.files)

    def _columns(self) -> dict[str, Any]:
        return {name: value for name in _COLUMNS if (value := getattr(self, name)) is not None}

    def __getitem__(self, rows: Any) -> "People":
        return replace(self, **{name: value[rows] for name, value in self._columns().items()})

    @staticmethod
    def concatenate(parts: Sequence["People"]) -> "People":
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._columns()
        }
        return replace(parts[0], **joined)

    def seen_through(self, crops: np.ndarray) -> "People":
        """Return the labels of the crops [N, 2, 3], each of which maps a picture's pixels to its own, and may roll."""
        rolls, changes = camera.rolls(crops), dict[str, Any]()
        if self.joints3d is not None:
            changes["joints3d"] = self.joints3d @ rolls.mT
        if self.rotations is not None:
            changes["rotations"] = turned(self.rotations, rolls)
        if self.cameras is not None:
            changes["cameras"] = crops @ camera.whole(self.cameras) @ rolls.mT
        return replace(self, keypoints2d=self.keypoints2d @ crops[:, :, :2].mT + crops[:, None, :, 2], **changes)
