"""Paint skin, a face, hair and clothes as functions of position on the T-posed body, so any UV layout will do."""

import colorsys
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pex_gym.body.model import Body
from pex_gym.body.skeleton import INDEX

Colour = tuple[float, float, float]
Pattern = Literal["plain", "stripes", "checks", "blotches"]


@dataclass(frozen=True)
class Garment:
    """A shirt or trousers. `length` is the share of the arm or leg that it covers."""

    colour: Colour
    length: float
    pattern: Pattern = "plain"
    second_colour: Colour = (0.9, 0.9, 0.9)


@dataclass(frozen=True)
class Outfit:
    """All that is painted on a body, except the skin's own colour."""

    shirt: Garment
    trousers: Garment
    shoes: Colour = (0.2, 0.13, 0.09)
    hair: Colour = (0.17, 0.11, 0.07)


OUTFITS = 40
#: From very fair to very dark.
_SKIN_TONES = np.array(
    [(0.96, 0.82, 0.73), (0.84, 0.64, 0.52), (0.68, 0.48, 0.34), (0.46, 0.3, 0.2), (0.24, 0.15, 0.11)]
)
_HAIR: tuple[Colour, ...] = (
    (0.17, 0.11, 0.07),
    (0.06, 0.05, 0.05),
    (0.55, 0.42, 0.22),
    (0.4, 0.17, 0.08),
    (0.6, 0.6, 0.6),
)


def skin_colours(tones: np.ndarray) -> np.ndarray:
    """Return the colours [B, 3] of `tones` [B], from 0 (very fair) to 1 (very dark)."""
    return np.stack(
        [np.interp(tones, np.linspace(0, 1, len(_SKIN_TONES)), channel) for channel in _SKIN_TONES.T], axis=1
    )


def outfit(index: int) -> Outfit:
    """Return a built-in outfit.

    0 is the standard one. Up to 9 are plain, with a shirt unlike the trousers; 10 to 27 have patterns; and from 28 on
    one cloth covers arms, trunk and legs (dark, pale, skin-like or camouflaged), so that limbs are hard to tell apart.
    """
    if index == 0:
        return Outfit(Garment((0.72, 0.2, 0.18), 0.3), Garment((0.2, 0.29, 0.46), 1.0))
    rng = np.random.default_rng([3, index])
    hair = _HAIR[index % len(_HAIR)]

    def colour(saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
        return colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value))

    if index < 28:
        patterns: tuple[Pattern, ...] = ("plain",) if index < 10 else ("stripes", "checks", "blotches")
        pattern, sleeves = patterns[index % len(patterns)], 0.3 if index < 5 else rng.choice([0.02, 0.3, 0.6, 1.0])
        shirt = Garment(colour((0.5, 0.9), (0.6, 0.9)), sleeves, pattern, colour((0, 0.5), (0.2, 1)))
        legs = 1.0 if index < 5 else rng.choice([0.4, 0.75, 1.0, 1.0])
        trousers = Garment(colour((0.1, 0.6), (0.2, 0.5)), legs, "plain" if index < 22 else pattern, shirt.colour)
        return Outfit(shirt, trousers, colour((0, 0.6), (0.1, 0.7)), hair)
    dark, pale, tone = (
        colour((0, 0.5), (0.05, 0.14)),
        colour((0, 0.08), (0.85, 0.95)),
        skin_colours(rng.uniform(0.1, 0.5, 1)),
    )
    cloth = (
        Garment(dark, 1.0),
        Garment(pale, 1.0),
        Garment(tuple(tone[0]), 1.0),
        Garment(colour((0.3, 0.6), (0.3, 0.7)), 1.0, "blotches", dark),
    )[index % 4]
    return Outfit(cloth, cloth, cloth.colour, hair)


def _face_frame(points: np.ndarray, joints: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return `points` relative to the tip of the nose, in metres on a head of average size."""
    crown = template[:, 1].max()
    head = template[template[:, 1] > joints[INDEX["head"], 1] - 0.03]
    tip = head[head[:, 2].argmax()] * [0, 1, 1]
    return (points - tip) * 0.153 / (crown - tip[1])


def hair_depth(points: np.ndarray, joints: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Return how far above the hairline `points` [N, 3] lie, in metres; negative off the scalp."""
    x, y, z = _face_frame(points, joints, template).T
    hairline = np.interp(-z, [0.045, 0.075, 0.125, 0.16], [0.088, 0.045, 0.035, -0.035])
    return np.where(np.abs(x) < 0.13, y - hairline, -1.0)


def _noise(points: np.ndarray, wavelength: float, seed: int) -> np.ndarray:
    """Smooth noise of about unit variance."""
    rng = np.random.default_rng(seed)
    waves = (rng.normal(size=(3, 8)) * 3.6 / wavelength).astype(np.float32)
    return np.sin(points @ waves + rng.uniform(0, 7, 8).astype(np.float32)).sum(axis=1) / 2


def _cloth(garment: Garment, points: np.ndarray) -> np.ndarray:
    x, y, _ = points.T
    bands = np.sin(y * 70) > 0
    second = {
        "plain": np.zeros(len(points)),
        "stripes": bands,
        "checks": (bands + (np.sin(x * 70) > 0) * 1.0) / 2,
        "blotches": _noise(points, 0.13, 1) > 0.1,
    }[garment.pattern][:, None]
    folds = 1 + 0.04 * _noise(points * np.array([0.5, 1, 0.5], np.float32), 0.09, 2)[:, None]
    return (np.array(garment.colour) * (1 - second) + np.array(garment.second_colour) * second) * folds


def paint(body: Body, points: np.ndarray, outfit: Outfit) -> np.ndarray:
    """Colour `points` [N, 3] on the body's template.

    Returns [N, 4]: a colour, and how much of the skin's colour to add to it, so that skin is chosen at render time.
    """
    out = np.zeros((len(points), 4))
    out[:, 3] = 1

    def cover(amount: np.ndarray, colour: Colour | np.ndarray) -> None:
        rows = np.flatnonzero(amount > 0)
        share = np.minimum(amount[rows], 1)[:, None]
        out[rows] *= 1 - share
        out[rows, :3] += share * np.broadcast_to(colour, (len(out), 3))[rows]

    face = _face_frame(points, body.joints, body.template)

    def spot(x: float, y: float, width: float, height: float) -> np.ndarray:
        radius = np.hypot((np.abs(face[:, 0]) - x) / width, (face[:, 1] - y) / height)
        return np.clip(3 * (1.15 - radius), 0, 1) * (face[:, 2] > -0.075)

    cover(0.2 * spot(0.032, 0.037, 0.022, 0.014), (0.25, 0.15, 0.12))  # eye sockets
    cover(0.85 * spot(0.030, 0.034, 0.013, 0.0045), (0.9, 0.88, 0.85))
    cover(spot(0.030, 0.034, 0.0065, 0.006), (0.12, 0.08, 0.06))
    cover(0.9 * spot(0.033, 0.052, 0.021, 0.004), outfit.hair)  # eyebrows
    cover(0.5 * spot(0.0, -0.029, 0.025, 0.009), (0.55, 0.2, 0.2))  # lips
    cover(0.6 * spot(0.0, -0.029, 0.024, 0.002), (0.25, 0.08, 0.08))
    strands = 1 + 0.18 * _noise(points * np.array([1, 0.2, 0.2], np.float32), 0.02, 3)[:, None]
    cover(hair_depth(points, body.joints, body.template) / 0.006, np.array(outfit.hair) * strands)

    neck, spine, hip, ankle, shoulder, wrist = body.joints[
        [INDEX[name] for name in ("neck", "spine1", "left_hip", "left_ankle", "left_shoulder", "left_wrist")]
    ]
    x, y, z = np.abs(points[:, 0]), points[:, 1], points[:, 2]
    waist = (spine[1] + hip[1]) / 2 + 0.02
    hem = hip[1] + outfit.trousers.length * (ankle[1] + 0.03 - hip[1])
    cuff = shoulder[0] + outfit.shirt.length * (wrist[0] - 0.02 - shoulder[0])
    collar = neck[1] + 0.005 - 0.5 * (z - neck[2]) + 4 * np.maximum(x - 0.07, 0)
    edge = 0.004
    cover((ankle[1] + 0.035 - y) / edge, outfit.shoes)
    cover((body.template[:, 1].min() + 0.018 - y) / edge, (0.75, 0.73, 0.68))  # soles
    cover(np.minimum(waist + edge - y, y - hem) / edge, _cloth(outfit.trousers, points))
    shirt = np.minimum.reduce([y - waist, cuff - x, collar - y, np.where(x < 0.14, neck[1] + 0.04 - y, 1)])
    seams = np.where(shirt < 0.012, 0.8, 1)[:, None]
    cover(shirt / edge, _cloth(outfit.shirt, points) * seams)
    return np.clip(out, 0, 1)
