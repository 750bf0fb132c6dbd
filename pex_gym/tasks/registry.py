"""Build a task from its options."""

from pex_gym.config import TaskConfig
from pex_gym.errors import unknown
from pex_gym.plugins import import_object
from pex_gym.task import Task

TASKS = {
    "human-pose": "pex_gym.tasks.human_pose.task:HumanPoseTask",
    "analytic": "pex_gym.tasks.analytic:AnalyticTask",
}


def make_task(config: TaskConfig) -> Task:
    """Return `config.task` if it is a `Task`; otherwise build the one that it names, here or as `module:Class`."""
    if isinstance(config.task, Task):
        return config.task
    reference = TASKS.get(str(config.task), str(config.task))
    if ":" not in reference:
        raise unknown("task", reference, TASKS, ", or give module:Class")
    return import_object(reference)(config)
