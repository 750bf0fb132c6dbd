"""The built-in backgrounds and occluders, drawn from seeds."""

import colorsys

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

#: Ten plain, ten outdoor and indoor scenes, five cluttered, and five crowded with shapes like limbs.
BACKGROUNDS = 30
OCCLUDERS = 12
_SIZE = 512
_PEOPLE_COLOURS = ((214, 163, 133), (150, 100, 70), (184, 51, 46), (51, 74, 117), (45, 35, 30), (90, 95, 100))


def _colour(rng: np.random.Generator, saturation: float = 0.7, darkest: float = 0.2) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb(rng.random(), saturation * rng.random(), rng.uniform(darkest, 1))
    return tuple(round(255 * value) for value in rgb)


def _gradient(top: tuple[int, ...], bottom: tuple[int, ...]) -> Image.Image:
    ramp = Image.linear_gradient("L").resize((_SIZE, _SIZE))
    return Image.composite(Image.new("RGB", ramp.size, bottom), Image.new("RGB", ramp.size, top), ramp)


def _grain(picture: Image.Image, rng: np.random.Generator, depth: int) -> Image.Image:
    for cells in (6, 24, 96):
        shade = Image.fromarray(rng.integers(255 - depth, 256, (cells, cells), np.uint8))
        picture = ImageChops.multiply(picture, shade.resize(picture.size, Image.Resampling.BICUBIC).convert("RGB"))
    return picture


def _landscape(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    horizon = rng.uniform(220, 330)
    draw.rectangle((0, horizon, _SIZE, _SIZE), tuple(rng.integers((70, 100, 40), (150, 160, 90))))
    for x, height in sorted(rng.uniform((0, 60), (_SIZE, 230), (9, 2)).tolist(), key=lambda tree: tree[1]):
        foot = horizon + height / 5
        draw.line((x, foot, x, foot - height), (80, 58, 40), round(height / 16))
        for dx, dy in rng.normal(0, height / 7, (30, 2)):
            draw.circle((x + dx, foot - height + dy), height / 12, tuple(rng.integers((25, 70, 20), (85, 140, 60))))


def _room(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    floor = rng.uniform(300, 380)
    draw.rectangle((0, floor, _SIZE, _SIZE), _colour(rng, 0.5))
    for x in range(-600, 1200, 90):
        draw.line((256 + (x - 256) / 3, floor, x, _SIZE), (70, 60, 50), 2)
    for x, width, height, lift in rng.uniform((-40, 50, 60, -120), (_SIZE, 150, 200, 160), (8, 4)):
        bottom = floor - max(lift, -15)
        draw.rectangle((x, bottom - height, x + width, bottom), _colour(rng), _colour(rng, 0.2), 5)


def _clutter(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    for x, y, radius in rng.uniform((0, 0, 5), (_SIZE, _SIZE, 45), (350, 3)).tolist():
        draw.regular_polygon((x, y, radius), int(rng.choice([3, 4, 4, 20])), rng.uniform(0, 360), _colour(rng, 0.9))


def _crowd(draw: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
    for point in rng.uniform(0, _SIZE, (110, 2)):
        angle, width = rng.normal(np.pi / 2, 0.7) + np.pi * rng.integers(2), rng.uniform(22, 36)
        for _ in range(3):  # a tapering, jointed limb
            end = point + 62 * np.array([np.cos(angle), np.sin(angle)])
            colour = tuple((rng.choice(_PEOPLE_COLOURS) * rng.uniform(0.75, 1.1)).astype(int))
            draw.line((*point, *end), colour, round(width))
            draw.circle(tuple(end), width / 2, colour)
            point, angle, width = end, angle + rng.normal(0, 0.5), width * 0.75


def background(index: int) -> Image.Image:
    """Return one of the built-in backgrounds."""
    rng = np.random.default_rng([1, index])
    picture = _gradient(_colour(rng, 0.25, 0.75), _colour(rng, 0.25, 0.6))
    if index >= 10:
        painter = _crowd if index >= 25 else _clutter if index >= 20 else _room if index % 2 else _landscape
        painter(ImageDraw.Draw(picture), rng)
    return _grain(picture, rng, 6 if index < 10 else 28).filter(ImageFilter.GaussianBlur(0.8))


def occluder(index: int) -> Image.Image:
    """Return one of the built-in occluders, as RGBA: a ball, a box, a board or a wedge, in three finishes."""
    rng = np.random.default_rng([2, index])
    picture = _gradient(_colour(rng, 1, 0.5), _colour(rng, 1))
    draw, outline = ImageDraw.Draw(picture), Image.new("L", (_SIZE, _SIZE))
    if index // 4 == 1:
        for x in range(0, _SIZE, 96):
            draw.line((x, 0, x, _SIZE), _colour(rng, 1), 40)
    elif index // 4 == 2:
        _clutter(draw, rng)
    shape = ImageDraw.Draw(outline)
    if index % 4 == 0:
        shape.circle((256, 256), 230, 255)
    elif index % 4 == 3:
        shape.regular_polygon((256, 256, 254), 3, fill=255)
    else:
        shape.rounded_rectangle((70, 70, 442, 442) if index % 4 == 1 else (20, 160, 492, 352), 30, 255)
    picture = _grain(picture, rng, 25)
    picture.putalpha(outline)
    return picture
