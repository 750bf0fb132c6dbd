"""Visibility: which face is nearest at each sample of the image.

Faces are rasterised in homogeneous coordinates, so one that crosses the near plane needs no splitting: its samples
are clipped one by one. Each sample holds inverse depth above face id in one integer, and the greatest wins, so the
order of the faces does not matter. Zero is empty.
"""

import numpy as np

from pex_gym.kernels import element, kernel
from pex_gym.vectors import Vector, cross, dot, row

NEAR = 0.05
FACE_BITS = 24
FACE_MASK = (1 << FACE_BITS) - 1
_DEPTH_STEPS = NEAR * 2.0**38


@element
def project_vertex(point: Vector, camera: np.ndarray, samples: int) -> Vector:
    """Return (X, Y, z), where (X / z, Y / z) is a whole number at the centre of a sample."""
    z = np.float64(point[2])
    return samples * dot(row(camera, 0), point) - z / 2, samples * dot(row(camera, 1), point) - z / 2, z


@element
def draw_face(
    buffer: np.ndarray, projected: np.ndarray, i: int, j: int, k: int, face: int, two_sided: bool, left: int, top: int
) -> None:
    """Rasterise one face into `buffer`, whose corner is sample (`left`, `top`) of the image."""
    a, b, c = row(projected, i), row(projected, j), row(projected, k)
    e0 = cross(b, c)
    determinant = dot(a, e0)  # negative for a face that is counter-clockwise to the viewer
    if not (determinant < 0 or (two_sided and determinant > 0)) or max(a[2], b[2], c[2]) < NEAR:
        return
    x0, y0, x1, y1 = left, top, left + buffer.shape[1] - 1, top + buffer.shape[0] - 1
    if min(a[2], b[2], c[2]) >= NEAR:
        x0 = max(x0, int(np.ceil(min(projected[i, 3], projected[j, 3], projected[k, 3]))))
        x1 = min(x1, int(np.floor(max(projected[i, 3], projected[j, 3], projected[k, 3]))))
        y0 = max(y0, int(np.ceil(min(projected[i, 4], projected[j, 4], projected[k, 4]))))
        y1 = min(y1, int(np.floor(max(projected[i, 4], projected[j, 4], projected[k, 4]))))
    # Faces that share an edge compute it with opposite sign and the same bits, so no sample falls between them.
    e1, e2 = cross(c, a), cross(a, b)
    sign = 1.0 if determinant > 0 else -1.0
    to_depth = _DEPTH_STEPS / abs(determinant)
    for y in range(y0, y1 + 1):
        r0, r1, r2 = e0[1] * y + e0[2], e1[1] * y + e1[2], e2[1] * y + e2[2]
        line = np.uint64(y - top)
        for x in range(x0, x1 + 1):
            w0, w1, w2 = sign * (e0[0] * x + r0), sign * (e1[0] * x + r1), sign * (e2[0] * x + r2)
            depth = (w0 + w1 + w2) * to_depth
            covered = (w0 >= 0) & (w1 >= 0) & (w2 >= 0) & (depth <= _DEPTH_STEPS / NEAR)
            column = np.uint64(x - left)
            buffer[line, column] = max(buffer[line, column], ((np.int64(depth) << FACE_BITS) | face) * covered)


@kernel
def rasterise(
    vertices: np.ndarray, faces: np.ndarray, camera: np.ndarray, width: int, height: int, samples: int, two_sided: bool
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Draw one mesh with `samples` x `samples` samples a pixel.

    Returns the buffer, cut to the mesh's bounding box; the projected vertices (X, Y, z, X / z, Y / z); and the pixel
    column and row of the buffer's corner.
    """
    projected = np.empty((len(vertices), 5))
    x0, y0, x1, y1 = np.inf, np.inf, -np.inf, -np.inf
    for v in range(len(vertices)):
        x, y, z = project_vertex(row(vertices, v), camera, samples)
        projected[v, 0], projected[v, 1], projected[v, 2] = x, y, z
        x, y = x / z, y / z
        projected[v, 3], projected[v, 4] = x, y
        if z < NEAR:
            x0, y0, x1, y1 = -np.inf, -np.inf, np.inf, np.inf
        else:
            x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
    left, top = int(min(max(x0 / samples, 0), width)), int(min(max(y0 / samples, 0), height))
    right, bottom = int(min(max(x1 / samples + 1, left), width)), int(min(max(y1 / samples + 1, top), height))
    buffer = np.zeros(((bottom - top) * samples, (right - left) * samples), np.int64)
    for f in range(len(faces)):
        draw_face(buffer, projected, faces[f, 0], faces[f, 1], faces[f, 2], f, two_sided, left * samples, top * samples)
    return buffer, projected, left, top
