"""What every workflow records in the same way."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorboardX import SummaryWriter
from tqdm import tqdm

from pex_gym.config import TaskConfig
from pex_gym.runs import Run, versions
from pex_gym.task import Panel, Task


def progress(label: str, total: int, unit: str = "query") -> tqdm:
    """Return a progress bar, which shows only on a terminal."""
    return tqdm(total=total, desc=label, unit=unit, disable=None, leave=False, smoothing=0.05)


def tell(message: str) -> None:
    """Say something on standard error, so that piped output stays clean."""
    tqdm.write(message, sys.stderr)


@contextmanager
def tensorboard(run: Run, name: str = "") -> Iterator[SummaryWriter]:
    """Open the run's TensorBoard log."""
    writer = SummaryWriter(str(run.folder / "tensorboard" / name))
    try:
        yield writer
    finally:
        writer.close()


def protocol(task: Task, config: TaskConfig, **more: Any) -> dict[str, Any]:
    """Return everything needed to repeat a run. Where it ran, and where it was saved, do not affect the result."""
    unrelated = {"out", "workers", "device", "env_config", "agent_config"}
    options = config.model_dump(mode="json", exclude=unrelated, fallback=lambda value: f"<{type(value).__name__}>")
    return task.protocol() | more | {"options": options, "versions": versions()}


def save_panel(run: Run, name: str, panel: Panel) -> dict[str, Any]:
    """Save a panel's picture, and return its entry for a summary."""
    points = {"truth": panel.truth, "prediction": panel.prediction}
    drawn = {key: value.clip(-1e4, 1e4).round(1).tolist() for key, value in points.items() if value is not None}
    return {"file": run.write_picture(name, panel.image), **drawn}
