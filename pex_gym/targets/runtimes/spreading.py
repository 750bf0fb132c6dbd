"""Give a model the idle cores, for a caller that asks about one picture at a time."""

import time
from collections.abc import Callable

import numpy as np

type _Run = Callable[[np.ndarray], tuple[np.ndarray, ...]]

_RETRY = 128  # calls, after which both forms are timed again
_WORTH = 0.9  # of one thread's time, which several must beat
_MEMORY = 0.8  # of a time, with each new one


class Spreading:
    """Runs a model on one thread or on several, whichever has lately been quicker: other programs may need the cores.

    The `wide` form is dropped if its answer differs by a bit, whenever both are tried.
    """

    def __init__(self, narrow: _Run, wide: _Run) -> None:
        self._narrow = narrow
        self._wide = wide
        self._seconds: dict[_Run, float] = {}
        self._calls = 0
        self._agrees = True

    def __call__(self, array: np.ndarray) -> tuple[np.ndarray, ...]:
        self._calls += 1
        if not self._agrees:
            return self._narrow(array)
        if self._calls % _RETRY == 1 or self._calls == 2:
            self._seconds.clear()  # a first call is slow, and an old time says little
            outputs = self._timed(self._narrow, array)
            self._agrees = all(map(np.array_equal, outputs, self._timed(self._wide, array), strict=True))
            return outputs
        quicker = self._seconds[self._wide] < _WORTH * self._seconds[self._narrow]
        return self._timed(self._wide if quicker else self._narrow, array)

    def _timed(self, run: _Run, array: np.ndarray) -> tuple[np.ndarray, ...]:
        start = time.perf_counter()
        outputs = run(array)
        seconds = time.perf_counter() - start
        self._seconds[run] = _MEMORY * self._seconds.get(run, seconds) + (1 - _MEMORY) * seconds
        return outputs
