"""Rebuild the task of a saved run."""

from typing import Any

from pex_gym.config import SavedRunConfig, TaskConfig
from pex_gym.errors import PexError
from pex_gym.targets.loading import BUILT_IN
from pex_gym.task import Task
from pex_gym.tasks.registry import TASKS, make_task

_ASSETS = ("body_sha256", "prior_sha256", "pictures_sha256", "joint_limits_sha256")


def task_of_run(summary: dict[str, Any], config: SavedRunConfig) -> tuple[Task, TaskConfig]:
    """Return the run's scene, joints and criterion, before `config.target` or else the run's own.

    A summary is data, so it may name only built-in tasks and targets: any other would be code to run.
    """
    try:
        protocol = summary["protocol"]
        options = {key: value for key, value in protocol["options"].items() if key in TaskConfig.model_fields}
        saved_target, options["threshold"] = options["target"], summary["threshold"]
        if protocol["task"] == "human-pose":
            options |= {"joints": protocol["joints"], "criterion": protocol["criterion"]}
    except (KeyError, TypeError, AttributeError) as error:
        raise PexError(f"the summary in {config.run} is damaged: {error!r}. Restore it, or run it again.") from error
    if options.get("task") not in TASKS:
        raise PexError(
            f"{config.run} was made on a task that is not built in, so it cannot be rebuilt from its summary."
        )
    if config.target is None and saved_target not in BUILT_IN:
        raise PexError(f"{config.run} examined {saved_target!r}. Name that model, or another, with --target.")
    if config.target not in (None, saved_target) or config.description:
        options["description"] = config.description
    options |= {"target": config.target or saved_target, "workers": config.workers, "device": config.device}
    task_config = TaskConfig.create(**options)
    task = make_task(task_config)
    for key in _ASSETS:
        if task.protocol().get(key) != protocol.get(key):
            raise PexError(
                f"the {key.removesuffix('_sha256')} of {config.run} changed since it was made. Restore those files."
            )
    return task, task_config
