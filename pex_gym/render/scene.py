"""What a renderer is given: a surface, its textures, and a batch of views of it."""

import functools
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
    """An image for each material, with mipmaps. A fourth channel, if any, is how much of the view's tint to add."""

    def __init__(self, *images: np.ndarray) -> None:
        self.images = [np.pad(image, [(0, 0), (0, 0), (0, 4 - image.shape[2])]) for image in images]
        depth = max(max(image.shape[:2]) - 1 for image in images).bit_length() + 1
        pyramids = []
        for image in self.images:
            # CMYK stands for "four plain channels": Pillow would premultiply RGBA.
            pyramids.append(Image.frombytes("CMYK", (image.shape[1], image.shape[0]), image.tobytes()))
            for _ in range(depth - 1):
                pyramids.append(pyramids[-1].reduce(2))
        starts = np.cumsum([0] + [level.width * level.height for level in pyramids])
        levels = np.array([(start, *level.size) for start, level in zip(starts, pyramids, strict=False)])
        #: All the texels, four bytes in each number; and each level's start, width and height [materials, levels, 3].
        self.arrays = (
            np.concatenate([np.frombuffer(level.tobytes(), "<i4") for level in pyramids]),
            levels.reshape(len(images), depth, 3),
        )


@dataclass(frozen=True)
class Surface:
    """The part of a mesh that every pose shares."""

    faces: np.ndarray  #: uint32 [F, 3], counter-clockwise from outside
    uvs: np.ndarray  #: float32 [F, 3, 2], origin at the bottom left
    two_sided: bool = False
    materials: np.ndarray | None = None  #: uint16 [F]; which of the texture's images each face wears
    colours: np.ndarray | None = None  #: float32 [V, 3] in [0, 1], which multiply the texture
    tiled: bool = False  #: whether textures repeat outside [0, 1]

    @functools.cached_property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, bool]:
        materials = np.zeros(len(self.faces), np.uint16) if self.materials is None else self.materials
        colours = np.zeros((0, 3), np.float32) if self.colours is None else self.colours
        return self.faces, self.uvs, materials, colours, self.tiled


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
