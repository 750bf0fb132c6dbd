"""How this package compiles its inner loops."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from pex_gym.core.watchdog import watchdog

# Kernels release the GIL, so plain threads spread a batch over the cores (see `parallel`).
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


class _Compiling(event.Listener):
    """A first query may compile kernels for a minute, which is no stall."""

    def on_start(self, happened: event.Event) -> None:
        watchdog.progress()

    on_end = on_start


event.register("numba:compile", _Compiling())


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop that Python calls."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def summing_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop whose sums may be reordered into vector instructions."""
    return cast(F, numba.njit(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def element[F: Callable[..., Any]](function: F) -> F:
    """Compile a per-vertex, per-face or per-pixel function that CPU and CUDA kernels both call. It cannot allocate."""
    # Without the runtime, arrays are not reference-counted at each call, which would cost more than most bodies.
    # Left unset, fastmath comes from whichever caller is compiled first, and fused products open cracks in meshes.
    return cast(F, numba.njit(forceinline=True, _nrt=False, fastmath=False, **_OPTIONS)(function))
