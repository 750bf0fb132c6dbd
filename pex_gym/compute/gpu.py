"""Launch Numba's CUDA kernels on memory that torch owns, so that pictures reach a model without a copy."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import cuda

_FEWEST_BLOCKS = 128  # Numba warns of fewer. Those with no item end at once.
_MOST_BLOCKS = 1 << 16


def cuda_kernel(function: Callable[..., None]) -> Any:
    """Compile a kernel. Its first argument is its count of items, which it strides over by the grid's size."""
    return cuda.jit(cache=True)(function)


class Gpu:
    """One device. Under NUMBA_ENABLE_CUDASIM it is the CPU, with a handful of threads."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.simulated = device, device.type == "cpu"
        self.threads = 2 if self.simulated else 128
        self._kept: dict[int, torch.Tensor] = {}

    def __reduce__(self) -> tuple[type, tuple[torch.device]]:
        return Gpu, (self.device,)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def put(self, array: Any) -> torch.Tensor:
        """Return an array on the device. One that is sent again is not copied again, so it must not be changed."""
        if isinstance(array, torch.Tensor):
            return array
        if id(array) not in self._kept:
            signed = array.astype(np.int32) if array.dtype in (np.uint16, np.uint32) else array
            self._kept[id(array)] = torch.tensor(np.ascontiguousarray(signed), device=self.device)
            weakref.finalize(array, self._kept.pop, id(array), None)  # two threads may both have sent it
        return self._kept[id(array)]

    def _argument(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._argument, value))
        if not isinstance(value, np.ndarray | torch.Tensor):
            return value
        tensor = self.put(value)
        # Both libraries use the default stream, so there is nothing to wait for.
        return tensor.numpy() if self.simulated else cuda.as_cuda_array(tensor, sync=False)

    def launch(self, kernel: Any, count: int, *arguments: Any) -> None:
        """Run `kernel` over `count` items. Host arrays among the `arguments` are only read."""
        blocks = 2 if self.simulated else min(max(-(-count // self.threads), _FEWEST_BLOCKS), _MOST_BLOCKS)
        with contextlib.nullcontext() if self.simulated else cuda.gpus[self.device.index]:
            kernel[blocks, self.threads](count, *self._argument(arguments))
