"""Open a run, or just a target, in the explorer."""

import threading
from pathlib import Path
from typing import Any

from pex_gym.config import ExploreConfig, TaskConfig
from pex_gym.errors import PexError, require
from pex_gym.explore.cases import known_cases
from pex_gym.runs import Run
from pex_gym.tasks.baseline import choose_threshold
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.registry import make_task
from pex_gym.tasks.saved import task_of_run
from pex_gym.workflows.records import tell


def explore(run: Any = None, block: bool = True, **options: Any) -> Any:
    """Serve the explorer until Ctrl-C or, without `block`, return it running. See `ExploreConfig` for `options`."""
    config = ExploreConfig.create(run=run, **options)
    page = require("pex_gym.explore.page", "explore")
    if config.run:
        summary = Run(config.run).read_json("summary.json")
        (task, task_config), modes = task_of_run(summary, config), summary["modes"]
    else:
        given = {key: value for key, value in config if key in TaskConfig.model_fields and value is not None}
        task, modes = make_task(task_config := TaskConfig.create(**given)), []
    if not isinstance(task, HumanPoseTask):
        raise PexError("only runs of the human-pose task can be explored.")
    folder = config.out or (config.run or Path("runs")) / "cases"
    explorer = page.Explorer(
        task, choose_threshold(task, task_config), known_cases(task, modes, folder), folder, config.host, config.port
    )
    if block:
        tell(f"Open {explorer.url} in a browser. Ctrl-C stops.")
        threading.Event().wait()
    return explorer
