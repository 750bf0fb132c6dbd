"""Deferred shading: Phong lighting and mipmapped textures, once for each face that shows in a pixel.

Such a pair of face and pixel is a fragment. It goes through the functions here and in `texturing`, from `fragment` to
`blend`. A GPU thread takes one pixel through them all. The CPU takes hundreds of fragments through each in turn, which
keeps lookups and branches out of the loops that do arithmetic, so that those run eight at a time.
"""

from typing import Any

import numpy as np

from pex_gym.errors import PexError
from pex_gym.kernels import element, summing_kernel
from pex_gym.render.raster import FACE_MASK
from pex_gym.render.texturing import FULL_WEIGHT, filtered, footprint, look_up, mipmap
from pex_gym.vectors import Vector, cross, dot, minus, row, unit

_F: Any = np.float32  # a bare constant would turn the arithmetic around it to double precision
_U: Any = np.uint64  # an unsigned index needs no test for a negative one
_CHUNK = 296  # fragments; not a power of two, so that its rows do not share cache lines
_POSITION, _NORMAL, _PLACE, _WEIGHTS, _LIT, _COLOUR = range(0, 18, 3)  # rows of a chunk
MOST_SAMPLES = 8  #: along a pixel's side

#: One view's vertices, normals and projected vertices, then `Surface.arrays`.
Geometry = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]]
#: One view's `Texture.arrays`, tint and light. See `Light` for the layout of the last.
Look = tuple[tuple[np.ndarray, np.ndarray], Vector, tuple[float, ...]]


def grid(samples: int) -> tuple[int, ...]:
    """Return a tuple of that length. A kernel is compiled for a tuple's length, and so unrolls its loops over it."""
    if not 1 <= samples <= MOST_SAMPLES:
        raise PexError(f"the renderer takes 1 to {MOST_SAMPLES} samples along a pixel's side.")
    return (0,) * samples


@element
def _face_at(buffer: np.ndarray, x: int, y: int) -> int:
    packed = buffer[_U(y), _U(x)]
    return packed & FACE_MASK if packed else -1


@element
def fragment(buffer: np.ndarray, samples: int, px: int, py: int, sample: int) -> tuple[int, int, int, int]:
    """Return the face at one of a pixel's samples, its count of samples there, and the sums of their x and y.

    The count is zero unless this is the face's first sample in the pixel.
    """
    face = _face_at(buffer, px * samples + sample % samples, py * samples + sample // samples)
    count = across = down = 0
    first = face >= 0
    for other in range(samples * samples):
        x, y = px * samples + other % samples, py * samples + other // samples
        same = _face_at(buffer, x, y) == face
        first &= not same or other >= sample
        count, across, down = count + same, across + same * x, down + same * y
    return face, count * first, across, down


@element
def _mix(array: np.ndarray, i: int, j: int, k: int, w: Vector) -> Vector:
    return (
        dot(w, (array[i, 0], array[j, 0], array[k, 0])),
        dot(w, (array[i, 1], array[j, 1], array[k, 1])),
        dot(w, (array[i, 2], array[j, 2], array[k, 2])),
    )


@element
def face_terms(geometry: Geometry, levels: np.ndarray, f: int, samples: int) -> tuple[Vector, Vector, Vector, float]:
    """Return a face's three edges, and its texels under one pixel at unit depth, negative if it faces the camera."""
    projected, (faces, uvs, materials, _, _) = geometry[2], geometry[3]
    a, b, c = row(projected, faces[f, 0]), row(projected, faces[f, 1]), row(projected, faces[f, 2])
    area = (uvs[f, 1, 0] - uvs[f, 0, 0]) * (uvs[f, 2, 1] - uvs[f, 0, 1])
    area -= (uvs[f, 2, 0] - uvs[f, 0, 0]) * (uvs[f, 1, 1] - uvs[f, 0, 1])
    texels = (abs(area) + _F(1e-12)) * _F(levels[materials[f], 0, 1] * levels[materials[f], 0, 2] * samples * samples)
    return cross(b, c), cross(c, a), cross(a, b), texels / _F(dot(a, cross(b, c)))


@element
def interpolate(geometry: Geometry, f: int, terms: Any, at: Vector) -> tuple[Vector, Vector, float, float, Vector]:
    """Return the position, normal, u, v and weights of the corners at the samples' position `at` (x, y, 1) x count."""
    vertices, normals, _, (faces, uvs, _, _, _) = geometry
    w = _F(dot(terms[0], at)), _F(dot(terms[1], at)), _F(dot(terms[2], at))
    scale, i, j, k = _F(1) / (w[0] + w[1] + w[2]), faces[f, 0], faces[f, 1], faces[f, 2]
    w = w[0] * scale, w[1] * scale, w[2] * scale
    u, v = dot(w, (uvs[f, 0, 0], uvs[f, 1, 0], uvs[f, 2, 0])), dot(w, (uvs[f, 0, 1], uvs[f, 1, 1], uvs[f, 2, 1]))
    return _mix(vertices, i, j, k, w), _mix(normals, i, j, k, w), u, v, w


@element
def illuminate(position: Vector, normal: Vector, density: float, light: tuple[float, ...]) -> Vector:
    """Return the factor on the surface's colour, the cosine behind its highlight, and its mipmap level."""
    normal, view, towards = unit(normal), unit(position), unit(minus((light[0], light[1], light[2]), position))
    along = dot(normal, towards)
    facing = along if density < 0 else -along
    glint = dot(view, towards) - _F(2) * along * dot(view, normal)
    texels, level = abs(density * position[2] * position[2] * position[2]), _F(0)
    for power in range(12):  # each level has a quarter as many texels
        level += _F(1) if texels > _F(2 << 2 * power) else _F(0)
    return light[3] + light[4] * max(facing, _F(0)), glint if facing > 0 else _F(0), level


@element
def paint(geometry: Geometry, f: int, w: Vector) -> Vector:
    """Return the factor that the colours of a face's corners put on its texture."""
    faces, colours = geometry[3][0], geometry[3][3]
    return _mix(colours, faces[f, 0], faces[f, 1], faces[f, 2], w) if len(colours) else (_F(1), _F(1), _F(1))


@element
def highlight(glint: float, light: tuple[float, ...]) -> float:
    if light[5] > 0 and glint > max(_F(1) - _F(7) / light[6], _F(0)):  # below this, it is under 1/1000
        return _F(255) * light[5] * glint ** light[6]
    return _F(0)


@element
def colour(texture: Vector, painted: Vector, brightness: float, shine: float) -> Vector:
    """Light what `filtered` returned."""
    gain, white = brightness * _F(1 / FULL_WEIGHT), _F(255)
    return (
        min(texture[0] * painted[0] * gain + shine, white),
        min(texture[1] * painted[1] * gain + shine, white),
        min(texture[2] * painted[2] * gain + shine, white),
    )


@element
def blend(
    image: np.ndarray, mask: np.ndarray, column: int, line: int, total: Vector, covered: float, samples: int
) -> None:
    """Lay the `total` colour of a pixel's `covered` samples over its background, and write its coverage."""
    bare, share, x, y = _F(samples * samples) - covered, _F(1) / _F(samples * samples), _U(column), _U(line)
    image[y, x, 0] = np.int32((total[0] + bare * _F(image[y, x, 0])) * share + _F(0.5))
    image[y, x, 1] = np.int32((total[1] + bare * _F(image[y, x, 1])) * share + _F(0.5))
    image[y, x, 2] = np.int32((total[2] + bare * _F(image[y, x, 2])) * share + _F(0.5))
    mask[y, x] = np.int32(_F(255) * covered * share + _F(0.5))


@element
def _load(values: np.ndarray, first: int, n: int) -> Any:
    return values[_U(first * _CHUNK + n)], values[_U((first + 1) * _CHUNK + n)], values[_U((first + 2) * _CHUNK + n)]


@element
def _store(values: np.ndarray, first: int, n: int, vector: Vector) -> None:
    values[_U(first * _CHUNK + n)], values[_U((first + 1) * _CHUNK + n)], values[_U((first + 2) * _CHUNK + n)] = vector


@element
def _gather(buffer: np.ndarray, samples: int, px: int, py: int, found: np.ndarray) -> tuple[int, int, int]:
    """Fill `found` from pixel (`px`, `py`) on. Returns the number of fragments, and the next pixel."""
    count, width = 0, buffer.shape[1] // samples
    while py < buffer.shape[0] // samples and count < _CHUNK - samples * samples:
        corner, anything, mixed = buffer[_U(py * samples), _U(px * samples)], 0, 0
        for sample in range(samples * samples):
            packed = buffer[_U(py * samples + sample // samples), _U(px * samples + sample % samples)]
            anything, mixed = anything | packed, mixed | (packed ^ corner) & FACE_MASK | (packed == 0)
        if not mixed:
            n, area = _U(count), samples * samples
            found[n, 0], found[n, 1], found[n, 4], found[n, 5] = corner & FACE_MASK, area, px, py
            found[n, 2], found[n, 3] = (
                area * (2 * samples * px + samples - 1) // 2,
                area * (2 * samples * py + samples - 1) // 2,
            )
            count += 1
        elif anything:
            for sample in range(samples * samples):
                n = _U(count)
                found[n, 0], found[n, 1], found[n, 2], found[n, 3] = fragment(buffer, samples, px, py, sample)
                found[n, 4], found[n, 5] = px, py
                count += found[n, 1] > 0
        px, py = (px + 1, py) if px + 1 < width else (0, py + 1)
    return count, px, py


@summing_kernel
def shade(
    image: np.ndarray, mask: np.ndarray, visible: tuple[np.ndarray, int, int, tuple], geometry: Geometry, look: Look
) -> None:
    """Shade what `rasterise` found. `visible` is its buffer, the pixel at that one's corner, and `grid(samples)`."""
    buffer, left, top, samples = visible[0], visible[1], visible[2], len(visible[3])
    found, values = np.empty((_CHUNK, 6), np.int64), np.empty(18 * _CHUNK, np.float32)
    pairs = np.empty(6 * _CHUNK, np.int32)
    (_, _, materials, _, tiled), ((texels, levels), tint, light) = geometry[3], look
    px = py = 0
    last, terms = -1, face_terms(geometry, levels, 0, samples)
    while buffer.shape[1] and py < buffer.shape[0] // samples:
        count, px, py = _gather(buffer, samples, px, py, found)
        for n in range(count):
            f, size = _U(found[n, 0]), found[n, 1]
            if found[n, 0] != last:
                last, terms = found[n, 0], face_terms(geometry, levels, f, samples)
            # The centroid of a face's samples is inside it, so nothing is extrapolated.
            at = float(found[n, 2] + size * left * samples), float(found[n, 3] + size * top * samples), float(size)
            position, normal, u, v, w = interpolate(geometry, f, terms, at)
            _store(values, _POSITION, n, position)
            _store(values, _NORMAL, n, normal)
            _store(values, _PLACE, n, (u, v, terms[3]))
            _store(values, _WEIGHTS, n, w)
        for n in range(count):
            position, normal = _load(values, _POSITION, n), _load(values, _NORMAL, n)
            _store(values, _LIT, n, illuminate(position, normal, _load(values, _PLACE, n)[2], light))
        for n in range(count):
            f, (brightness, glint, level) = _U(found[n, 0]), _load(values, _LIT, n)
            _store(pairs, 0, n, mipmap(levels, materials[f], level))
            _store(values, _COLOUR, n, paint(geometry, f, _load(values, _WEIGHTS, n)))
            _store(values, _LIT, n, (brightness, highlight(glint, light), level))
        for n in range(count):
            u, v, _ = _load(values, _PLACE, n)
            upper, lower = footprint(_load(pairs, 0, n), u, v, tiled)
            _store(pairs, 0, n, upper)
            _store(pairs, 3, n, lower)
        for n in range(count):
            _store(pairs, 0, n, look_up(texels, _load(pairs, 0, n)))
            _store(pairs, 3, n, look_up(texels, _load(pairs, 3, n)))
        for n in range(count):
            texture, lit = filtered(_load(pairs, 0, n), _load(pairs, 3, n), tint), _load(values, _LIT, n)
            _store(values, _COLOUR, n, colour(texture, _load(values, _COLOUR, n), lit[0], lit[1]))
        red = green = blue = covered = _F(0)
        found[count, 4] = -1
        for n in range(count):
            own, weight = _load(values, _COLOUR, n), _F(found[n, 1])
            red, green, blue, covered = (
                red + weight * own[0],
                green + weight * own[1],
                blue + weight * own[2],
                covered + weight,
            )
            if (found[n + 1, 4] != found[n, 4]) | (found[n + 1, 5] != found[n, 5]):
                blend(image, mask, found[n, 4] + left, found[n, 5] + top, (red, green, blue), covered, samples)
                red = green = blue = covered = _F(0)
