"""Choose where a torch model runs."""

import torch

from pex_gym.errors import PexError, brief


def torch_device(name: str) -> torch.device:
    """Return the device that `--device` names; auto is a CUDA GPU if there is one."""
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise PexError(f"the device {name!r} is not available ({brief(error)}). Use --device cpu.") from error
    return device
