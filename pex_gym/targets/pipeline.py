"""Get pictures from a simulator to a target, keeping every core or the GPU busy."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from pex_gym.compute.devices import gpu_batch, is_gpu
from pex_gym.compute.parallel import IDLE_CORES, batches, shards, submit, thread_map

Arrays = dict[str, np.ndarray]

_GPU_SCENES = 512  # simulated at a time for a model on a GPU
_GPU_SHARD = 32  # of them by one worker


def joined(parts: list[Arrays]) -> Arrays:
    """Concatenate each key's arrays. Empty parts are passed over."""
    parts = [part for part in parts if part]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts else {}


def _on_cores(target: Any) -> bool:
    """Whether each worker can call the model for itself."""
    return target.spec.concurrent and not is_gpu(target.device)


def concurrency_for(target: Any, workers: int) -> int:
    """Return `Task.concurrency`. A grower asks for as few as eight pictures at a time, and then stops to think."""
    return workers // 4 + 3 if _on_cores(target) and workers > 1 else 1


def _on_every_core(
    photograph: Callable[[np.ndarray], Arrays], ask: Callable[[Arrays], Arrays], parts: list[np.ndarray], workers: int
) -> Arrays:
    """Each worker takes its pictures all the way. Those of the last parts go to whoever is free, so none waits."""
    if workers == 1 or len(parts) <= 1:
        with IDLE_CORES.set(workers):
            return joined([ask(photograph(part)) for part in parts])

    def work(index: int) -> Arrays | list[Future[Arrays]]:
        shot = photograph(parts[index])
        if index < len(parts) - workers or len(shot.get("images", ())) <= 1:
            return ask(shot)
        singles = [{key: value[row] for key, value in shot.items()} for row in batches(len(shot["images"]), 1)]
        return [submit(ask, single, workers) for single in singles]

    answers = []
    for done in thread_map(work, range(len(parts)), workers):
        answers += [future.result() for future in done] if isinstance(done, list) else [done]
    return joined(answers)


def put_to_target(
    target: Any, photograph: Callable[[np.ndarray], Arrays], rows: np.ndarray, workers: int, on_gpu: bool = False
) -> Arrays:
    """Return the target's answers for the `images` that `photograph` makes of some `rows`, and whatever else it made.

    `photograph` may leave rows out, and returns nothing if it leaves out all. `on_gpu` says that it needs no workers.
    """
    model_on_gpu = is_gpu(target.device)
    spec = target.spec
    size = gpu_batch(target.device, spec.size) if model_on_gpu and spec.concurrent else spec.batch_size

    def ask(shot: Arrays) -> Arrays:
        if not shot:
            return {}
        images = shot.pop("images")
        return joined([target(images[batch]) for batch in batches(len(images), size)]) | shot

    def cut(some: np.ndarray) -> list[np.ndarray]:
        return [some[shard] for shard in shards(len(some), workers, _GPU_SHARD if model_on_gpu else min(size, 8))]

    if _on_cores(target):
        return _on_every_core(photograph, ask, cut(rows), workers)
    # The model has threads, or a GPU, of its own.
    parts = (rows[batch] for batch in batches(len(rows), _GPU_SCENES if model_on_gpu else size))
    return joined(
        [ask(photograph(part) if on_gpu else joined(thread_map(photograph, cut(part), workers))) for part in parts]
    )
