"""Spread work that releases the GIL over the cores."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from threadpoolctl import threadpool_limits

#: The cores that a model may use for its next call. It is above 1 only while the other workers have nothing to do.
IDLE_CORES = ContextVar("IDLE_CORES", default=1)


@functools.cache
def usable_cores() -> int:
    """Count the cores that CPU affinity and container limits leave to this process."""
    import joblib

    return int(joblib.cpu_count())


@functools.cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(workers, thread_name_prefix="pex")


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """Return `[function(item) for item in items]`, computed on up to `workers` threads."""
    if workers == 1 or len(items) <= 1:
        return [function(item) for item in items]
    return list(_pool(workers, os.getpid()).map(function, items))


def submit[T, R](function: Callable[[T], R], item: T, workers: int) -> Future[R]:
    """Queue `function(item)` for `thread_map`'s threads. None of those may wait for the result."""
    return _pool(workers, os.getpid()).submit(function, item)


@contextlib.contextmanager
def overlapped[T, R](function: Callable[[T], R], items: Iterable[T], count: int) -> Iterator[Iterator[R]]:
    """Give `map(function, items)`, with `count` calls under way at once. They may use `thread_map` themselves."""
    if count == 1:
        yield map(function, items)
        return
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        try:
            yield pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)


class ProcessLock:
    """A re-entrant lock that a forked or unpickled copy finds free, whoever held the original."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ProcessLock, ()

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.RLock()).acquire()

    def __exit__(self, *exception: Any) -> None:
        self._locks[os.getpid()].release()


class FirstCallAlone:
    """Lets calls through one at a time until one has returned in this process, and then all at once.

    Models and runtimes set themselves up in their first call, and few do that safely from two threads. One thread may
    hold the guard of a C++ static and wait for the GIL, while another holds the GIL and waits for the guard.
    """

    def __init__(self, lock: ProcessLock | None = None) -> None:
        self._lock = lock or ProcessLock()
        self._started_in: int | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return FirstCallAlone, ()

    def __call__[R](self, function: Callable[..., R], *arguments: Any) -> R:
        if self._started_in != os.getpid():
            with self._lock:
                if self._started_in != os.getpid():
                    result = function(*arguments)
                    self._started_in = os.getpid()
                    return result
        return function(*arguments)


def one_blas_thread() -> threadpool_limits:
    """Return a context in which numpy's BLAS has no threads. Idle ones spin, on the cores that the queries need."""
    return threadpool_limits(1, "blas")


def batches(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def shards(count: int, workers: int, largest: int = 8) -> list[slice]:
    """Cut `range(count)` into equal slices of at most `largest`, the same number for each worker."""
    number = min(count, workers * math.ceil(count / (largest * workers)))
    return [slice(count * index // number, count * (index + 1) // number) for index in range(number)]
