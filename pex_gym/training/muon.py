"""Muon (Jordan et al., 2024): a layer steps equally far along each singular vector of its momentum.

torch's own takes no convolutions, and works in bfloat16, which most CPUs are slow at.
"""

import torch
from torch import nn

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
_RELATIVE_RATE = 4.0  # times Adam's rate: the size of a step over that of the weights


def hidden_matrices(module: nn.Module) -> list[nn.Parameter]:
    """Return the trained weights that mix channels, but for the last layer's."""
    mixing = [weight for weight in module.parameters() if weight.ndim > 1 and min(weight.shape[:2]) > 1]
    return [weight for weight in mixing[:-1] if weight.requires_grad]


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Return `matrix` with its singular values brought near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = first * matrix + (third * gram + fifth * gram @ gram) @ matrix
    return matrix


@torch.no_grad()
def muon_step(weight: nn.Parameter, momentum: torch.Tensor, rate: float) -> None:
    """Move `weight` against `momentum`, in units of its own size, since models differ tenfold in that."""
    direction = orthogonalised(momentum.flatten(1))
    size = weight.norm() / min(direction.shape) ** 0.5
    weight.sub_(_RELATIVE_RATE * rate * size * direction.reshape_as(weight))
