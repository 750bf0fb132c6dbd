"""Deferred shading: Phong lighting and mipmapped textures, once for each face that shows in a pixel."""

from typing import Any

import numpy as np

from pex_gym.kernels import element, summing_kernel
from pex_gym.render.raster import FACE_MASK
from pex_gym.vectors import Vector, cross, dot, minus, row, unit

_F: Any = np.float32  # a bare constant would turn the arithmetic around it to double precision


@element
def _mix(array: np.ndarray, i: int, j: int, k: int, w: Vector) -> Vector:
    return (
        dot(w, (array[i, 0], array[j, 0], array[k, 0])),
        dot(w, (array[i, 1], array[j, 1], array[k, 1])),
        dot(w, (array[i, 2], array[j, 2], array[k, 2])),
    )


@element
def _texel(texels: np.ndarray, levels: np.ndarray, level: int, u: float, v: float, tint: Vector) -> Vector:
    """Filter bilinearly, clamped at the border. The fourth channel says how much `tint` to add."""
    start, width, height = levels[level, 0], levels[level, 1], levels[level, 2]
    x = min(max(u * _F(width) - _F(0.5), _F(0)), _F(width - 1))
    y = min(max((_F(1) - v) * _F(height) - _F(0.5), _F(0)), _F(height - 1))
    column, line = int(x), int(y)
    fx, fy = x - _F(column), y - _F(line)
    a = np.uint64(start + line * width + column)
    b = a + np.uint64(column + 1 < width)
    down = np.uint64(width * (line + 1 < height))
    c, d = a + down, b + down
    wa, wb, wc, wd = (_F(1) - fx) * (_F(1) - fy), fx * (_F(1) - fy), (_F(1) - fx) * fy, fx * fy
    red = wa * texels[a, 0] + wb * texels[b, 0] + wc * texels[c, 0] + wd * texels[d, 0]
    green = wa * texels[a, 1] + wb * texels[b, 1] + wc * texels[c, 1] + wd * texels[d, 1]
    blue = wa * texels[a, 2] + wb * texels[b, 2] + wc * texels[c, 2] + wd * texels[d, 2]
    tinted = wa * texels[a, 3] + wb * texels[b, 3] + wc * texels[c, 3] + wd * texels[d, 3]
    return red + tinted * tint[0], green + tinted * tint[1], blue + tinted * tint[2]


@element
def _phong(position: Vector, normal: Vector, light: np.ndarray) -> tuple[float, float]:
    """Return the factor on the surface's colour, and the white highlight. See `Light` for the layout of `light`."""
    normal = unit(normal)
    towards = unit(minus((light[0], light[1], light[2]), position))
    facing = dot(normal, towards)
    if facing <= 0:
        return light[3], _F(0)
    view = unit(position)
    glint = dot(view, towards) - _F(2) * facing * dot(view, normal)
    # Below this, the highlight is under 1/1000.
    highlight = light[5] * glint ** light[6] if glint > max(_F(1) - _F(7) / light[6], _F(0)) else _F(0)
    return light[3] + light[4] * facing, highlight


@summing_kernel
def shade(
    image: np.ndarray,
    mask: np.ndarray,
    visible: tuple[np.ndarray, np.ndarray, int, int],
    samples: int,
    geometry: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    texture: tuple[np.ndarray, np.ndarray],
    tint: Vector,
    light: np.ndarray,
) -> None:
    """Blend what `rasterise` found over `image` [H, W, 3], and write its coverage to `mask` [H, W]."""
    buffer, projected, left, top = visible
    vertices, normals, faces, uvs = geometry
    texels, levels = texture
    found = np.empty((samples * samples, 4), np.int64)  # face, its samples, and the sums of their x and y
    share = _F(1 / samples**2)
    for py in range(buffer.shape[0] // samples):
        for px in range(buffer.shape[1] // samples):
            kinds = covered = 0
            for y in range(py * samples, (py + 1) * samples):
                for x in range(px * samples, (px + 1) * samples):
                    packed = buffer[np.uint64(y), np.uint64(x)]
                    if packed == 0:
                        continue
                    covered += 1
                    n = 0
                    while n < kinds and found[n, 0] != packed & FACE_MASK:
                        n += 1
                    if n == kinds:
                        kinds += 1
                        found[n, 0], found[n, 1], found[n, 2], found[n, 3] = packed & FACE_MASK, 0, 0, 0
                    found[n, 1] += 1
                    found[n, 2] += x
                    found[n, 3] += y
            if covered == 0:
                continue
            red = green = blue = _F(0)
            for n in range(kinds):
                f, count = np.uint64(found[n, 0]), found[n, 1]
                # The centroid of a face's samples is inside it, so nothing is extrapolated.
                at = (found[n, 2] / count + left * samples, found[n, 3] / count + top * samples, 1.0)
                i, j, k = faces[f, 0], faces[f, 1], faces[f, 2]
                a, b, c = row(projected, i), row(projected, j), row(projected, k)
                e0 = cross(b, c)
                w0, w1, w2 = dot(e0, at), dot(cross(c, a), at), dot(cross(a, b), at)
                scale = 1 / (w0 + w1 + w2)
                w = (_F(w0 * scale), _F(w1 * scale), _F(w2 * scale))
                position, normal = _mix(vertices, i, j, k, w), _mix(normals, i, j, k, w)
                determinant = dot(a, e0)
                if determinant > 0:
                    normal = (-normal[0], -normal[1], -normal[2])
                u0, u1, u2, v0, v1, v2 = (
                    uvs[f, 0, 0],
                    uvs[f, 1, 0],
                    uvs[f, 2, 0],
                    uvs[f, 0, 1],
                    uvs[f, 1, 1],
                    uvs[f, 2, 1],
                )
                # Texels under one pixel, from the ratio of the face's two areas. Each level has a quarter as many.
                texel_area = abs((u1 - u0) * (v2 - v0) - (u2 - u0) * (v1 - v0)) * levels[0, 1] * levels[0, 2]
                texel_area *= abs(position[2] ** 3 * samples**2)
                pixel_area, level = 2 * abs(determinant), 0
                while texel_area > pixel_area and level + 1 < len(levels):
                    pixel_area *= 4
                    level += 1
                colour = _texel(texels, levels, level, dot(w, (u0, u1, u2)), dot(w, (v0, v1, v2)), tint)
                gain, highlight = _phong(position, normal, light)
                highlight *= _F(255)
                red += _F(count) * min(colour[0] * gain + highlight, _F(255))
                green += _F(count) * min(colour[1] * gain + highlight, _F(255))
                blue += _F(count) * min(colour[2] * gain + highlight, _F(255))
            line, column, bare = py + top, px + left, _F(samples * samples - covered)
            image[line, column, 0] = (red + bare * image[line, column, 0]) * share + _F(0.5)
            image[line, column, 1] = (green + bare * image[line, column, 1]) * share + _F(0.5)
            image[line, column, 2] = (blue + bare * image[line, column, 2]) * share + _F(0.5)
            mask[line, column] = _F(255 * covered) * share + _F(0.5)
