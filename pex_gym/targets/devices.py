"""Choose where the model and the simulator run. Nothing here imports torch unless it is needed."""

import importlib.util
import shutil
from typing import Any

from pex_gym.errors import PexError, brief, require

GPU_BATCH = 128  #: pictures in one call of a built-in model on a GPU


def torch_device(name: str) -> Any:
    """Return the device that `--device` names; auto is a CUDA GPU if there is one."""
    torch = require("torch", "torch")
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    try:
        return torch.empty(1, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise PexError(f"the device {name!r} is not available ({brief(error)}). Use --device cpu.") from error


def _has_cuda_extra() -> bool:
    return all(importlib.util.find_spec(name) for name in ("numba_cuda", "torch", "tflite"))


def wants_accelerator(name: str) -> bool:
    """Whether a model that also has a quicker CPU runtime should run in torch."""
    if name == "auto":  # looking for the driver first saves seconds of importing torch
        return bool(shutil.which("nvidia-smi")) and _has_cuda_extra() and torch_device(name).type == "cuda"
    return name != "cpu"


def simulator_device(target_device: Any, name: str, renderer: Any) -> Any:
    """Return the GPU that the target is on if the simulator should join it there, and otherwise None.

    It must be asked for by name: the kernels have been checked in Numba's simulator, and not on a GPU.
    """
    on_gpu = target_device is not None and target_device.type == "cuda"
    return target_device if on_gpu and name.startswith("cuda") and renderer == "numba" and _has_cuda_extra() else None
