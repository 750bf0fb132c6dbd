"""What every runtime shares: a model file as a thread-safe, picklable function."""

import contextlib
import functools
import multiprocessing
import os
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pex_gym.compute.parallel import IDLE_CORES, FirstCallAlone, ProcessLock
from pex_gym.core.errors import PexError
from pex_gym.targets.runtimes.files import model_hash
from pex_gym.targets.runtimes.spreading import Spreading

Outputs = tuple[np.ndarray, ...]
Session = Callable[[np.ndarray], Outputs]  #: runs the model on one input, for one thread at a time

_MOST_THREADS = 8  # for one picture
_LONE_CALLS = 16  # in a row, before it is worth loading the file a second time
_STARTING = ProcessLock()  # one for all files, as what a runtime sets up in its first call belongs to the process


@dataclass(frozen=True)
class Port:
    """A model's input or output. None is a dimension that the file leaves open."""

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype
    quantisation: tuple[float, int] | None = None  #: scale and zero point

    def __str__(self) -> str:
        return f"{self.name} {self.dtype} [{', '.join(str(size or '?') for size in self.shape)}]"

    def cast(self, array: np.ndarray) -> np.ndarray:
        """Return an input in this port's type. Bytes stand for themselves, and real numbers are quantised."""
        if array.dtype == self.dtype:
            return array
        if self.quantisation and array.dtype.kind == "f":
            scale, zero = self.quantisation
            limits = np.iinfo(self.dtype)
            array = (np.rint(array / scale) + zero).clip(limits.min, limits.max)
        elif self.dtype == np.int8:
            array = array.astype(np.int16) - 128
        return array.astype(self.dtype)


@dataclass(eq=False)
class Loaded:
    """A file as one process has loaded it."""

    input: Port
    outputs: tuple[Port, ...]
    new_session: Callable[[], Session]
    idle: queue.SimpleQueue[Session] = field(default_factory=queue.SimpleQueue)
    first_alone: FirstCallAlone = field(default_factory=lambda: FirstCallAlone(_STARTING))
    spreading: queue.SimpleQueue[Session] = field(default_factory=queue.SimpleQueue)  #: idle ones that use idle cores
    lone_calls: int = 0  #: in a row


def only_input(path: Path, inputs: list[Port]) -> Port:
    """Return a model's input, which must be the only one."""
    if len(inputs) != 1:
        raise PexError(
            f"{path} takes {len(inputs)} inputs ({'; '.join(map(str, inputs))}), and a target takes only a picture. "
            "Write a function that supplies the others, and give --target file.py:function."
        )
    return inputs[0]


def unloadable(path: Path, error: Exception) -> PexError:
    """Return the error for a file that a runtime refuses."""
    cause = [line for line in str(error).splitlines() if line.strip() and "Exception from" not in line][:2]
    return PexError(f"cannot load {path} as a model; is it whole? ({' '.join(cause)[:200]})")


@functools.cache
def _loaded(runtime: type[BaseNetwork], path: Path, fingerprint: str, names: tuple[str, ...], process: int) -> Loaded:
    """A rewritten file, or a forked process, loads anew."""
    return runtime.load(path, names, 1)


class BaseNetwork(ABC):
    """A model file that runs on the calling thread. It gives all of its outputs, or those named."""

    def __init__(self, path: Path, outputs: tuple[str, ...] = ()) -> None:
        self.path = path.resolve()
        self.fingerprint = model_hash(path)
        self._names = outputs
        loaded = self._loaded()
        self.input = loaded.input
        self.outputs = loaded.outputs

    @staticmethod
    @abstractmethod
    def load(path: Path, outputs: tuple[str, ...], threads: int) -> Loaded:
        """Read the file in this runtime, for sessions that each use so many `threads`."""

    def _loaded(self) -> Loaded:
        with _STARTING:
            return _loaded(type(self), self.path, self.fingerprint, self._names, os.getpid())

    @property
    def input_shape(self) -> list[int | None]:
        """The input's dimensions; None where the file leaves one open."""
        return list(self.input.shape)

    def infer(self, image: np.ndarray) -> Outputs:
        """Return the outputs for one picture, which has no batch axis."""
        loaded = self._loaded()
        shape = self.input.shape
        image = self.input.cast(image)
        if len(shape) > image.ndim:  # a file with a fixed batch gets it filled with copies
            image = image[None] if (shape[0] or 1) == 1 else np.stack([image] * (shape[0] or 1))
        outputs = loaded.first_alone(self._in_a_session, loaded, image)
        return tuple(output[:1] for output in outputs) if len(shape) == 4 and len(image) > 1 else outputs

    def _in_a_session(self, loaded: Loaded, array: np.ndarray) -> Outputs:
        # The siblings of a vector env's process have the other cores.
        threads = 1 if multiprocessing.parent_process() else min(IDLE_CORES.get(), _MOST_THREADS)
        loaded.lone_calls = loaded.lone_calls + 1 if threads > 1 else 0
        spread = threads > 1 and (loaded.lone_calls > _LONE_CALLS or not loaded.spreading.empty())
        idle = loaded.spreading if spread else loaded.idle
        try:
            session = idle.get_nowait()
        except queue.Empty:
            session = self._spreading(loaded.new_session(), threads) if spread else loaded.new_session()
        outputs = session(array)
        idle.put(session)
        return outputs

    def _spreading(self, session: Session, threads: int) -> Session:
        with _STARTING, contextlib.suppress(OSError, PexError):  # the file may have gone since it was loaded
            if model_hash(self.path) == self.fingerprint:
                return Spreading(session, self.load(self.path, self._names, threads).new_session())
        return session

    def __call__(self, batch: np.ndarray) -> Outputs:
        results = [self.infer(image) for image in batch]
        return tuple(np.concatenate(parts) if len(parts) > 1 else parts[0] for parts in zip(*results, strict=True))
