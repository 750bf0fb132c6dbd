"""Compare predictions with the truth, on the joints that body and target share."""

from pathlib import Path

import numpy as np

from pex_gym.body.model import Body
from pex_gym.body.smpl import read_smpl
from pex_gym.core import metrics
from pex_gym.core.errors import PexError, unknown
from pex_gym.core.joints import scored_joints
from pex_gym.render import camera
from pex_gym.targets.pose.target import Prediction, Target
from pex_gym.targets.spec import axes_matrix
from pex_gym.tasks.human_pose.config import ERROR_CAP

FEWEST_JOINTS = 4
HIDDEN = 1  #: in COCO's code for a joint's visibility, where 0 is out of the frame
VISIBLE = 2


def masked_mean(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Average `values` [B, J, ...] over the joints `counted`, whatever the others hold; NaN if there are none."""
    return np.where(counted, values, 0).sum(axis=1) / counted.sum(axis=1).astype(values.dtype)


class Scorer:
    """Turns a target's predictions into errors in millimetres."""

    def __init__(self, body: Body, target: Target, h36m_regressor: Path | None, joints: tuple[str, ...] = ()) -> None:
        spec = target.spec
        self.regresses_body = "rotations" in spec.outputs
        self.axes = axes_matrix(spec.axes)
        self.has_3d = self.regresses_body or "joints3d" in spec.outputs
        self.model_body = read_smpl(spec.body, None, h36m_regressor) if spec.body else body
        self.offered = offered = self.model_body.keypoint_names if self.regresses_body else spec.joints
        self.names = joints or scored_joints(body.keypoint_names, offered)
        shared = [name for name in body.keypoint_names if name in offered]
        for name in set(joints) - set(shared):
            raise unknown("shared joint", name, shared)
        if len(self.names) < FEWEST_JOINTS:
            raise PexError(
                f"target {target.name!r} has only {len(self.names)} joints to score, and {FEWEST_JOINTS} are needed. "
                f"Name its joints as the body does: {', '.join(body.keypoint_names)}."
            )
        self.body_rows = [body.keypoint_names.index(name) for name in self.names]
        self._target_rows = [offered.index(name) for name in self.names]
        self._markers = self.model_body.markers(self.names) if self.regresses_body else body
        hips = [index for index, name in enumerate(self.names) if name.endswith("_hip")]
        self._root = hips if len(hips) == 2 else list(range(len(self.names)))

    def root(self, points: np.ndarray) -> np.ndarray:
        """Return the middle of the hips [..., 1, D], or of all the joints if the target has no hips."""
        return points.take(self._root, axis=-2).mean(axis=-2, keepdims=True)

    def betas(self, prediction: Prediction) -> np.ndarray | None:
        """Return the predicted shape, if the body understands it: the open body's directions are not SMPL's."""
        if "betas" not in prediction or self.model_body.genders:
            return None
        return prediction["betas"][:, : self.model_body.shape_directions.shape[2]]

    def mesh(self, prediction: Prediction, axes: np.ndarray) -> np.ndarray:
        """Return the vertices [B, V, 3] that rotations and betas stand for, about the root, turned by `axes`."""
        turns, body = prediction["rotations"], self.model_body
        vertices = body.pose(turns[:, 1:], turns[:, 0], self.betas(prediction))
        rows = [body.keypoint_names.index(name) for name in self.names]
        return (vertices - self.root(body.keypoints(vertices)[:, rows])) @ axes.T

    def points(self, prediction: Prediction) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the scored joints in 2D and, along the crop's axes, in 3D; None where the target gives none."""
        if self.regresses_body:
            turns = prediction["rotations"]
            vertices = self._markers.pose(turns[:, 1:], turns[:, 0], self.betas(prediction))
            return None, self._markers.keypoints(vertices) @ self.axes.T
        return self._scored(prediction, "keypoints2d"), self._scored(prediction, "joints3d")

    def _scored(self, prediction: Prediction, key: str) -> np.ndarray | None:
        return prediction[key].take(self._target_rows, axis=1) if key in prediction else None

    def _root_in_frame(self, points: np.ndarray, framed: np.ndarray) -> np.ndarray:
        """Return `root`, or the middle of the joints `framed` [B, J] where a hip is not among them."""
        has_root = framed[:, self._root, None].all(axis=1, keepdims=True)
        if has_root.all():
            return self.root(points)
        return np.where(has_root, self.root(points), masked_mean(points, framed[..., None])[:, None])

    def __call__(
        self, prediction: Prediction, keypoints: np.ndarray, cameras: np.ndarray, visibility: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Score a batch against the body's `keypoints` [B, K, 3]. 3D points come back in the camera frame.

        With `visibility` [B, K] in COCO's code, the 2D error is over the visible joints (or if there are none, the
        hidden ones), and the 3D errors are over the joints in the frame.
        """
        true = keypoints.take(self.body_rows, axis=1)  # unlike indexing, this sums in one order for any batch
        codes = np.full(true.shape[:2], VISIBLE) if visibility is None else visibility.take(self.body_rows, axis=1)
        framed = codes >= HIDDEN
        seen = framed & (codes == codes.max(axis=1, keepdims=True))
        points2d, points3d = self.points(prediction)
        with np.errstate(all="ignore"):
            root = self._root_in_frame(true, framed)
            depth = root[..., 2] if visibility is None else masked_mean(true[..., 2], framed)[:, None]
            out = {"true3d": true, "true2d": camera.project(cameras, true), "cameras": cameras}
            if points3d is not None:
                points3d = camera.unroll(cameras, points3d - self._root_in_frame(points3d, framed))
                out["joints3d"] = points3d + root
                found, wanted = (np.where(framed[..., None], points, 0) for points in (points3d, true - root))
                for key, points in (("error3d", found), ("error3d_scaled", metrics.rescaled(found, wanted))):
                    out[key] = 1000 * masked_mean(np.linalg.norm(points - wanted, axis=2), framed)
            if points2d is not None:
                out["keypoints2d"] = points2d
                pixels = np.linalg.norm(points2d - out["true2d"], axis=2)
                out["misses"] = 1000 * pixels * depth / camera.focal_lengths(cameras)[:, None]
            else:  # as the paper's code does: the 3D error without its depth
                out["keypoints2d"] = camera.project(cameras, out["joints3d"])
                out["misses"] = 1000 * np.linalg.norm((out["joints3d"] - true)[..., :2], axis=2)
            out["error2d"] = masked_mean(out["misses"], seen)
        errors = [key for key in out if key.startswith("error")]
        out["answered"] = prediction["detected"] & np.isfinite([out[key] for key in errors]).all(axis=0)
        out |= {key: np.where(out["answered"], np.minimum(out[key], ERROR_CAP), ERROR_CAP) for key in errors}
        if visibility is not None:
            with np.errstate(all="ignore"):
                hidden_error = np.minimum(masked_mean(out["misses"], codes == HIDDEN), ERROR_CAP)
            out |= {"visibility": codes, "hidden_error2d": np.where(out["answered"], hidden_error, np.nan)}
        if not self.regresses_body and (confidences := self._scored(prediction, "confidences")) is not None:
            out["confidences"] = confidences
        return out | {key: prediction[key] for key in ("rotations", "betas") if key in prediction}
