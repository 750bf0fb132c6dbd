"""PyTorch3D, the paper's renderer, as a back end. On a CPU it is thousands of times slower than the default."""

import dataclasses

import numpy as np
import torch

from pex_gym.errors import PexError
from pex_gym.render.raster import NEAR
from pex_gym.render.scene import Surface, Views

try:
    from pytorch3d import renderer as p3d
    from pytorch3d.structures import Meshes
except ModuleNotFoundError as error:
    raise PexError(
        "--renderer pytorch3d needs PyTorch3D, which is not on PyPI. Install it as its INSTALL.md says."
    ) from error

_HALF_TURN = np.array([-1, -1, 1])  # its camera has x left and y up


def _draw(surface: Surface, views: Views, b: int, size: tuple[int, int], device: torch.device) -> np.ndarray:
    """Return one view's colours and coverage [H, W, 4]. `size` is the sample grid's, of the camera's own aspect."""

    def tensor(array: object) -> torch.Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32, device=device)[None]

    # Its intrinsics cannot roll, so the scene is turned instead.
    camera, light = views.cameras[b], views.lights[b]
    focal, turn = np.hypot(*camera[0, :2]), np.eye(3)
    turn[:2, :2] = camera[:, :2] / focal
    vertices, normals, lamp = (
        points @ turn.T * _HALF_TURN for points in (views.vertices[b], views.normals[b], light[:3])
    )
    texels = views.textures[b].images[0] / 255
    corners = torch.arange(surface.faces.size, device=device).view(1, -1, 3)
    colours = tensor(texels[..., :3] + texels[..., 3:] * views.tints[b])
    texture = p3d.TexturesUV(colours, corners, tensor(surface.uvs.reshape(-1, 2)), align_corners=False)
    faces = torch.tensor(surface.faces.astype(np.int64), device=device)[None]
    mesh = Meshes(tensor(vertices), faces, texture, verts_normals=tensor(normals))
    cameras = p3d.PerspectiveCameras(
        tensor([focal, focal]), tensor(camera[:, 2]), in_ndc=False, image_size=[size], device=device
    )
    settings = p3d.RasterizationSettings(
        size, cull_backfaces=not surface.two_sided, z_clip_value=NEAR, perspective_correct=True
    )
    lights = p3d.PointLights(*(tensor([level] * 3) for level in light[3:6]), tensor(lamp), device=device)
    materials = p3d.Materials(shininess=float(light[6]), device=device)
    shader = p3d.HardPhongShader(device, cameras, lights, materials, p3d.BlendParams(background_color=(0, 0, 0)))
    return p3d.MeshRenderer(p3d.MeshRasterizer(cameras, settings), shader)(mesh)[0].clamp(0, 1).numpy(force=True)


def render(surface: Surface, views: Views, images: np.ndarray, samples: int = 2) -> np.ndarray:
    """A `Renderer`. It supersamples, and has no mipmaps."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    count, height, width = images.shape[:3]
    views, masks = (
        dataclasses.replace(views, cameras=views.cameras * samples),
        np.empty((count, height, width), np.uint8),
    )
    for b in range(count):
        fine = _draw(surface, views, b, (height * samples, width * samples), device)
        pixels = fine.reshape(height, samples, width, samples, 4).mean(axis=(1, 3))
        images[b] = 255 * pixels[..., :3] + (1 - pixels[..., 3:]) * images[b] + 0.5
        masks[b] = 255 * pixels[..., 3] + 0.5
    return masks
