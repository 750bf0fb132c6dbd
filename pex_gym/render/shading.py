"""Deferred shading: Phong lighting and mipmapped textures, once for each face that shows in a pixel."""

import math
from typing import Any

import numpy as np

from pex_gym.kernels import element, summing_kernel
from pex_gym.render.raster import FACE_MASK
from pex_gym.vectors import Vector, cross, dot, minus, row, unit

_F: Any = np.float32  # a bare constant would turn the arithmetic around it to double precision

Texels = tuple[np.ndarray, np.ndarray]  #: `Texture.arrays`
#: One view's vertices, normals and projected vertices, then `Surface.arrays`.
Geometry = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]]
Look = tuple[Texels, Vector, np.ndarray]  #: one view's texture, tint and light


@element
def _mix(array: np.ndarray, i: int, j: int, k: int, w: Vector) -> Vector:
    return (
        dot(w, (array[i, 0], array[j, 0], array[k, 0])),
        dot(w, (array[i, 1], array[j, 1], array[k, 1])),
        dot(w, (array[i, 2], array[j, 2], array[k, 2])),
    )


@element
def _texel(texture: Texels, material: int, level: int, u: float, v: float, tiled: bool, tint: Vector) -> Vector:
    """Filter bilinearly, repeating the image if `tiled`. The fourth channel says how much `tint` to add."""
    texels, levels = texture
    start, width, height = levels[material, level, 0], levels[material, level, 1], levels[material, level, 2]
    x, y = u * _F(width) - _F(0.5), (_F(1) - v) * _F(height) - _F(0.5)
    if tiled:
        x, y = x - _F(width * math.floor(x / _F(width))), y - _F(height * math.floor(y / _F(height)))
    else:
        x, y = min(max(x, _F(0)), _F(width - 1)), min(max(y, _F(0)), _F(height - 1))
    column, line = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
    fx, fy = x - _F(column), y - _F(line)
    right, below = column + 1 if column + 1 < width else 0, line + 1 if line + 1 < height else 0
    a, b = np.uint64(start + line * width + column), np.uint64(start + line * width + right)
    c, d = np.uint64(start + below * width + column), np.uint64(start + below * width + right)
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
    if facing <= 0 or light[5] == 0:
        return light[3] + light[4] * max(facing, _F(0)), _F(0)
    view = unit(position)
    glint = dot(view, towards) - _F(2) * facing * dot(view, normal)
    # Below this, the highlight is under 1/1000.
    highlight = light[5] * glint ** light[6] if glint > max(_F(1) - _F(7) / light[6], _F(0)) else _F(0)
    return light[3] + light[4] * facing, highlight


@element
def _colour(geometry: Geometry, look: Look, f: int, at: Vector, samples: int) -> Vector:
    """Return the lit colour of face `f` at a position among the samples."""
    vertices, normals, projected, (faces, uvs, materials, colours, tiled) = geometry
    texture, tint, light = look
    i, j, k, material, levels = faces[f, 0], faces[f, 1], faces[f, 2], materials[f], texture[1]
    a, b, c = row(projected, i), row(projected, j), row(projected, k)
    e0 = cross(b, c)
    w0, w1, w2 = dot(e0, at), dot(cross(c, a), at), dot(cross(a, b), at)
    scale = 1 / (w0 + w1 + w2)
    w = (_F(w0 * scale), _F(w1 * scale), _F(w2 * scale))
    position, normal = _mix(vertices, i, j, k, w), _mix(normals, i, j, k, w)
    determinant = dot(a, e0)
    if determinant > 0:
        normal = (-normal[0], -normal[1], -normal[2])
    us, vs = (uvs[f, 0, 0], uvs[f, 1, 0], uvs[f, 2, 0]), (uvs[f, 0, 1], uvs[f, 1, 1], uvs[f, 2, 1])
    # Texels under one pixel, from the ratio of the face's two areas. Each level has a quarter as many.
    texel_area = abs((us[1] - us[0]) * (vs[2] - vs[0]) - (us[2] - us[0]) * (vs[1] - vs[0]))
    texel_area *= levels[material, 0, 1] * levels[material, 0, 2] * abs(position[2] ** 3 * samples**2)
    pixel_area, level = 2 * abs(determinant), 0
    while texel_area > pixel_area and level + 1 < levels.shape[1]:
        pixel_area *= 4
        level += 1
    red, green, blue = _texel(texture, material, level, dot(w, us), dot(w, vs), tiled, tint)
    if len(colours):
        painted = _mix(colours, i, j, k, w)
        red, green, blue = red * painted[0], green * painted[1], blue * painted[2]
    gain, highlight = _phong(position, normal, light)
    highlight, white = highlight * _F(255), _F(255)
    return min(red * gain + highlight, white), min(green * gain + highlight, white), min(blue * gain + highlight, white)


@element
def shade_pixel(
    canvas: tuple[np.ndarray, np.ndarray],
    visible: tuple[np.ndarray, int, int, int],
    geometry: Geometry,
    look: Look,
    px: int,
    py: int,
    found: np.ndarray,
) -> None:
    """Blend one pixel of a buffer over an image, and write its coverage to a mask.

    `visible` is the buffer, the pixel column and row of its corner, and its samples along a pixel's side. `found` is
    scratch space [samples squared, 4], for each face seen, its samples, and the sums of their x and y.
    """
    (image, mask), (buffer, left, top, samples) = canvas, visible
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
        return
    red = green = blue = _F(0)
    for n in range(kinds):
        # The centroid of a face's samples is inside it, so nothing is extrapolated.
        count = found[n, 1]
        at = (found[n, 2] / count + left * samples, found[n, 3] / count + top * samples, 1.0)
        colour = _colour(geometry, look, np.uint64(found[n, 0]), at, samples)  # type: ignore[arg-type]
        red, green, blue = red + _F(count) * colour[0], green + _F(count) * colour[1], blue + _F(count) * colour[2]
    line, column = np.uint64(py + top), np.uint64(px + left)
    bare, share = _F(samples * samples - covered), _F(1 / (samples * samples))
    image[line, column, 0] = (red + bare * image[line, column, 0]) * share + _F(0.5)
    image[line, column, 1] = (green + bare * image[line, column, 1]) * share + _F(0.5)
    image[line, column, 2] = (blue + bare * image[line, column, 2]) * share + _F(0.5)
    mask[line, column] = _F(255 * covered) * share + _F(0.5)


@summing_kernel
def shade(
    canvas: tuple[np.ndarray, np.ndarray], visible: tuple[np.ndarray, int, int, int], geometry: Geometry, look: Look
) -> None:
    """Shade every pixel that `rasterise` found."""
    buffer, left, top, samples = visible
    found = np.empty((samples * samples, 4), np.int64)
    for py in range(buffer.shape[0] // samples):
        for px in range(buffer.shape[1] // samples):
            if samples == 2:  # the usual case is compiled apart, with its loops unrolled
                shade_pixel(canvas, (buffer, left, top, 2), geometry, look, px, py, found)
            else:
                shade_pixel(canvas, visible, geometry, look, px, py, found)
