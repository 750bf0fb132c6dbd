"""The simulator: from the factors' values to a posed body, a camera and a picture."""

from dataclasses import dataclass, fields

import numpy as np

from pex_gym.body.collision import SelfCollision
from pex_gym.body.model import Body
from pex_gym.body.outfits import skin_colours
from pex_gym.kernels import kernel
from pex_gym.render import camera, effects
from pex_gym.render.scene import Light, Renderer, Surface, Views
from pex_gym.rotations import from_turns
from pex_gym.targets.spec import TargetSpec
from pex_gym.tasks.human_pose.props import Props
from pex_gym.tasks.human_pose.scene import Values
from pex_gym.vectors import vertex_normals

FACING_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])[:3]  #: from the body's axes to the camera's
FRAME_HEIGHT = 2.6  #: metres that the uncropped picture spans at the pelvis
_TORSO = ("left_hip", "right_hip", "left_shoulder", "right_shoulder")


@dataclass(frozen=True, eq=False)
class Posed:
    """B bodies in the camera frame, each with its camera."""

    vertices: np.ndarray
    normals: np.ndarray
    keypoints: np.ndarray  #: [B, K, 3], in the order of the body's names
    cameras: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Posed":
        return Posed(*(getattr(self, field.name)[rows] for field in fields(self)))


def select(values: Values, rows: slice | np.ndarray) -> Values:
    """Return some rows of every factor."""
    return {name: value[rows] for name, value in values.items()}


@kernel
def _extents(vertices: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return, in the plane z = 1, each mesh's box and its radius about `centres`: left, top, right, bottom, radius."""
    out = np.empty((len(vertices), 5))
    for b in range(len(vertices)):
        left, top, right, bottom, farthest = np.inf, np.inf, -np.inf, -np.inf, 0.0
        for v in range(vertices.shape[1]):
            x, y = vertices[b, v, 0] / vertices[b, v, 2], vertices[b, v, 1] / vertices[b, v, 2]
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
            farthest = max(farthest, (x - centres[b, 0]) ** 2 + (y - centres[b, 1]) ** 2)
        out[b, 0], out[b, 1], out[b, 2], out[b, 3], out[b, 4] = left, top, right, bottom, np.sqrt(farthest)
    return out


class Stage:
    """Poses a body, and photographs it as the target described by `spec` expects."""

    def __init__(self, body: Body, limits: np.ndarray, props: Props, renderer: Renderer, spec: TargetSpec) -> None:
        self.body, self.limits, self.props, self.renderer, self.spec = body, limits, props, renderer, spec
        self.surface, self._collides = Surface(body.faces, body.uvs), SelfCollision(body)
        self._torso = [body.keypoint_names.index(name) for name in _TORSO]

    def shapes(self, values: Values) -> np.ndarray:
        """Return the shape values [B, 10] that shape and gender add up to."""
        gender = values["gender"]
        if not gender.any():
            return values["shape"]
        return values["shape"] + np.abs(gender) * np.where(
            gender < 0, self.body.genders["male"], self.body.genders["female"]
        )

    def pose(self, values: Values) -> Posed:
        """Place the bodies before the camera, and frame them."""
        vertices = self.body.pose(values["pose"], from_turns(values["rotation"]), self.shapes(values), FACING_CAMERA)
        vertices[..., 2] += values["distance"].astype(np.float32)
        keypoints = self.body.keypoints(vertices)
        return Posed(
            vertices, vertex_normals(vertices, self.body.faces), keypoints, self._frame(vertices, keypoints, values)
        )

    def _frame(self, vertices: np.ndarray, keypoints: np.ndarray, values: Values) -> np.ndarray:
        spec, torso = self.spec, keypoints[:, self._torso]
        flat = torso[..., :2] / torso[..., 2:]
        hips, rolls = (flat[:, 0] + flat[:, 1]) / 2, np.zeros(len(flat))
        extents = _extents(vertices, hips)
        aspect = spec.visible_width * spec.size[0] / spec.size[1]
        if spec.framing == "hips":
            up = (flat[:, 2] + flat[:, 3]) / 2 - hips
            centres, heights, rolls = (
                hips,
                2 * spec.padding * extents[:, 4] / min(aspect, 1),
                np.arctan2(up[:, 0], -up[:, 1]),
            )
        elif spec.framing == "box":
            centres, sides = (extents[:, :2] + extents[:, 2:4]) / 2, extents[:, 2:4] - extents[:, :2]
            heights = spec.padding * np.maximum(sides[:, 1], sides[:, 0] / aspect)
        else:
            centres, heights = np.zeros_like(hips), FRAME_HEIGHT / values["distance"][:, 0] / min(aspect, 1)
        centres = centres + values["crop_shift"] * heights[:, None]
        return camera.crop(centres, heights * values["crop_scale"][:, 0], rolls, spec.size)

    def possible(self, posed: Posed, values: Values) -> np.ndarray:
        """Return which bodies are inside the joint limits, free of self-intersection and inside the frame."""
        half = np.multiply(self.spec.size, (self.spec.visible_width / 2, 0.5))
        framed = np.abs(camera.project(posed.cameras, posed.keypoints) - np.divide(self.spec.size, 2)) <= half
        bendable = (values["pose"] >= self.limits[0]) & (values["pose"] <= self.limits[1])
        return bendable.all(axis=1) & framed.all(axis=(1, 2)) & ~self._collides(posed.vertices, posed.normals)

    def draw(self, posed: Posed, values: Values, size: tuple[int, int] | None = None) -> np.ndarray:
        """Return the pictures, uint8 [B, H, W, 3]."""
        size = size or self.spec.size
        images = np.empty((len(posed.vertices), size[1], size[0], 3), np.uint8)
        for image, index in zip(images, values["background"][:, 0], strict=True):
            image[:] = self.props.background(int(index), size)
        lights = np.array([Light()] * len(images))
        lights[:, :3] = values["light_position"]
        lights[:, 2:3] += values["distance"]
        lights[:, 3:6] *= values["light_intensity"]
        textures = [self.props.texture(int(index)) for index in values["clothing"][:, 0]]
        views = Views(
            posed.vertices, posed.normals, posed.cameras, lights, textures, skin_colours(values["skin"][:, 0])
        )
        self.renderer(self.surface, views, images)
        for b, image in enumerate(images):
            if (index := int(values["occluder"][b, 0])) >= 0:
                effects.occlude(image, self.props.occluder(index, size), *values["occluder_place"][b])
            effects.degrade(
                image, values["blur"][b, 0], values["noise"][b, 0], values["jpeg"][b, 0], int(values["seed"][b])
            )
        return images
