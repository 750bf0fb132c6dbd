"""What a renderer is given: a surface, its textures, and a batch of views of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image


class Light(NamedTuple):
    """A white point light in the camera frame, and how the surface answers it (Phong's model, no gamma)."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    ambient: float = 0.5
    diffuse: float = 0.6
    specular: float = 0.05
    shininess: float = 32.0


class Texture:
    """An image with its mipmaps. A fourth channel, if any, is how much of the view's tint each texel adds."""

    def __init__(self, image: np.ndarray) -> None:
        self.image = np.zeros((*image.shape[:2], 4), np.uint8)
        self.image[..., : image.shape[2]] = image
        # CMYK stands for "four plain channels": Pillow would premultiply RGBA.
        pyramid = [Image.frombytes("CMYK", (image.shape[1], image.shape[0]), self.image.tobytes())]
        while max(pyramid[-1].size) > 1:
            pyramid.append(pyramid[-1].reduce(2))
        self.texels = np.concatenate([np.asarray(level).reshape(-1, 4) for level in pyramid])
        starts = np.cumsum([0] + [level.width * level.height for level in pyramid])
        self.levels = np.array([(start, *level.size) for start, level in zip(starts, pyramid, strict=False)])


@dataclass(frozen=True)
class Surface:
    """The part of a mesh that every pose shares."""

    faces: np.ndarray  #: uint32 [F, 3], counter-clockwise from outside
    uvs: np.ndarray  #: float32 [F, 3, 2], origin at the bottom left
    two_sided: bool = False


@dataclass(frozen=True)
class Views:
    """B poses of one surface, each with its own camera, light and texture."""

    vertices: np.ndarray  #: float32 [B, V, 3] in the camera frame
    normals: np.ndarray  #: float32 [B, V, 3]
    cameras: np.ndarray  #: [B, 2, 3]; see `camera`
    lights: np.ndarray  #: [B, 7]; see `Light`
    textures: Sequence[Texture]
    tints: np.ndarray  #: [B, 3] in [0, 1]


class Renderer(Protocol):
    """A rendering back end."""

    def __call__(self, surface: Surface, views: Views, images: np.ndarray, samples: int = 2) -> np.ndarray:
        """Draw over the backgrounds in `images` (uint8 [B, H, W, 3]) with `samples` squared samples a pixel.

        Returns the masks, uint8 [B, H, W].
        """
