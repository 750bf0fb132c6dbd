"""The losses of models that score a grid: heat maps, and SimCC's two rows."""

import numpy as np
import torch
from torch.nn import functional

from pex_gym.targets.decoders.heatmaps import in_pixels, joint_maps, simcc_rows
from pex_gym.targets.spec import TargetSpec

GRID_DECODERS = ("heatmaps", "simcc")
_SIGMA = 1 / 32  # of a heat map's longer side: SimpleBaseline's 2 cells in 64
_SHARPNESS = 10.0  # RTMPose's beta


def _centres(
    pixels: torch.Tensor, peaks: torch.Tensor, slack: torch.Tensor, grid: tuple[int, int], spec: TargetSpec
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the cells [B, J, 2] to teach, and which joints [B, J] have a label on the grid.

    Each is the point nearest to the model's own peak that is within `slack` [B] pixels of the label `pixels`.
    """
    matrix, offset = spec.to_pixels()
    origin, *ends = in_pixels(np.array([[0.0, 0], [1, 0], [0, 1]]), grid, spec) @ matrix + offset
    inverse = pixels.new_tensor(np.linalg.inv(np.array(ends) - origin))
    cells = (pixels - pixels.new_tensor(origin)) @ inverse
    known = ((cells > -1) & (cells < pixels.new_tensor(grid))).all(2)
    reach = slack[:, None, None] * inverse.abs().sum(0)
    return (cells + (peaks - cells).clamp(-reach, reach)).nan_to_num(), known


def _bell(centres: torch.Tensor, length: int, sigma: float) -> torch.Tensor:
    return (-0.5 * ((torch.arange(length, device=centres.device) - centres[..., None]) / sigma).square()).exp()


def _mean(errors: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    return (errors * known).sum() / known.sum().clamp(min=1)


def _divergence(scores: torch.Tensor, bell: torch.Tensor) -> torch.Tensor:
    """Return RTMPose's KL divergence [B, J], between the softmaxes of two sets of scores [B, J, cells]."""
    found, wanted = ((_SHARPNESS * values).log_softmax(2) for values in (scores, bell))
    return functional.kl_div(found, wanted, reduction="none", log_target=True).sum(2)


def _heatmap_loss(maps: torch.Tensor, pixels: torch.Tensor, slack: torch.Tensor, spec: TargetSpec) -> torch.Tensor:
    height, width = maps.shape[2:]
    hottest = maps.flatten(2).argmax(2)
    peaks = torch.stack([hottest % width, hottest // width], 2)
    centres, known = _centres(pixels, peaks, slack, (width, height), spec)
    sigma = max(_SIGMA * max(width, height), 1)
    wanted = _bell(centres[..., 1], height, sigma)[..., None] * _bell(centres[..., 0], width, sigma)[..., None, :]
    loss = functional.binary_cross_entropy_with_logits if spec.logits else functional.mse_loss
    errors = loss(maps, wanted, reduction="none").sum((2, 3)) / (np.pi * sigma**2)  # 1 for a blank map
    if not spec.logits:  # a squared error alone is slow to bring down a peak in the wrong place
        errors = errors + _divergence(maps.flatten(2), wanted.flatten(2))
    return _mean(errors, known)


def _simcc_loss(rows: list[torch.Tensor], pixels: torch.Tensor, slack: torch.Tensor, spec: TargetSpec) -> torch.Tensor:
    peaks = torch.stack([row.argmax(2) for row in rows], 2)
    centres, known = _centres(pixels, peaks, slack, (rows[0].shape[2], rows[1].shape[2]), spec)
    divergences = []
    for row, centre in zip(rows, centres.unbind(2), strict=True):
        bell = _bell(centre, row.shape[2], row.shape[2] ** 0.5 / 4)  # RTMPose's: 5.66 steps in 512
        divergences.append(_divergence(row, bell))
    return _mean(torch.stack(divergences).mean(0), known)


def grid_loss(
    outputs: tuple[torch.Tensor, ...], pixels: torch.Tensor, slack: torch.Tensor, spec: TargetSpec
) -> torch.Tensor:
    """Return the loss of the outputs that the decoder reads, for the labels `pixels` [B, J, 2]. NaN is no label."""
    pictures = zip(*(output.float().split(1) for output in outputs), strict=True)
    if spec.decoder == "heatmaps":
        return _heatmap_loss(torch.stack([joint_maps(own, spec) for own in pictures]), pixels, slack, spec)
    rows = zip(*(simcc_rows(own, spec) for own in pictures), strict=True)
    return _simcc_loss([torch.stack(axis) for axis in rows], pixels, slack, spec)
