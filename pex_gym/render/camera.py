"""Perspective cameras.

A camera is the top two rows [2, 3] of an intrinsic matrix, in pixels: pixel = camera @ (x / z, y / z, 1). The
image's corner is (0, 0), so the first pixel's centre is (0.5, 0.5). A crop, even a rotated one, is just another
camera, so images are rendered straight into it.
"""

import numpy as np


def crop(centres: np.ndarray, heights: np.ndarray, rolls: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return cameras [B, 2, 3] for images of `size` (width, height) that show a window of the plane z = 1.

    The window has `centres` [B, 2] and `heights` [B], and is turned clockwise by `rolls` [B].
    """
    focal = size[1] / heights
    cameras = np.empty((len(centres), 2, 3))
    cameras[:, 0, 0] = cameras[:, 1, 1] = focal * np.cos(rolls)
    cameras[:, 0, 1] = focal * np.sin(rolls)
    cameras[:, 1, 0] = -cameras[:, 0, 1]
    cameras[:, :, 2] = np.divide(size, 2) - (cameras[:, :, :2] * centres[:, None]).sum(axis=2)
    return cameras


def project(cameras: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the pixels [B, N, 2] of `points` [B, N, 3]."""
    x, y, z = (points[..., axis, None] for axis in range(3))
    return (cameras[:, None, :, 0] * x + cameras[:, None, :, 1] * y + cameras[:, None, :, 2] * z) / z


def focal_lengths(cameras: np.ndarray) -> np.ndarray:
    """Return the focal lengths [B], in pixels, of cameras with square pixels."""
    return np.hypot(cameras[:, 0, 0], cameras[:, 0, 1])


def whole(cameras: np.ndarray) -> np.ndarray:
    """Return the intrinsic matrices [B, 3, 3]."""
    return np.concatenate([cameras, np.broadcast_to([0.0, 0, 1], (len(cameras), 1, 3))], axis=1)


def from_opencv(matrix: np.ndarray) -> np.ndarray:
    """Return the camera of an intrinsic matrix whose first pixel's centre is (0, 0)."""
    return np.asarray(matrix, float)[:2] + np.array([0, 0, 0.5])


def rolls(cameras: np.ndarray) -> np.ndarray:
    """Return the rotations [B, 3, 3] from the axes of the camera frame to those of each crop."""
    return whole(cameras * [1, 1, 0] / focal_lengths(cameras)[:, None, None])


def unroll(cameras: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Turn `vectors` [B, N, 3] from the axes of each crop to those of the camera frame."""
    return (rolls(cameras)[:, None] * vectors[..., None]).sum(axis=2)
