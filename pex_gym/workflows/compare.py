"""Examine several targets at one threshold, and try each on the others' failures."""

from typing import Any

import numpy as np

from pex_gym.config import CompareConfig, ExamineConfig
from pex_gym.errors import PexError
from pex_gym.report.build import build_report
from pex_gym.runs import Run, vacant_folder
from pex_gym.tasks.baseline import choose_threshold, measure_baseline
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.workflows.examine import Examination
from pex_gym.workflows.records import protocol, tell
from pex_gym.workflows.series import fresh_failure_rates, table_row


def compare(target: Any = None, **options: Any) -> dict[str, Any]:
    """Compare the models in the list `target`. `options` are the fields of `CompareConfig`.

    All are scored on the joints that they share. The automatic threshold is the highest of their own.
    """
    config = CompareConfig.create(**options | ({} if target is None else {"target": target}))
    folder = vacant_folder(config.out, "compare")
    shared: dict[str, Any] = {key: getattr(config, key) for key in ExamineConfig.model_fields}
    tasks = [HumanPoseTask(ExamineConfig(**shared | {"target": target})) for target in config.target]
    shared["criterion"] = config.criterion or ("3d" if all(task.scorer.has_3d for task in tasks) else "2d")
    shared["joints"] = tuple(name for name in tasks[0].scorer.names if all(name in task.scorer.names for task in tasks))
    if not shared["joints"]:
        raise PexError("these targets have no joints in common. Compare them in groups that do.")
    tasks = [HumanPoseTask(ExamineConfig(**shared | {"target": task.target, "description": None})) for task in tasks]
    names = [task.target.name for task in tasks]
    names = [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]
    baselines = [measure_baseline(task, config.baseline_samples, progress=True) for task in tasks]
    threshold = max(choose_threshold(task, config, baseline) for task, baseline in zip(tasks, baselines, strict=True))
    examinations = [
        Examination(
            ExamineConfig(**shared | {"target": target, "threshold": threshold, "out": folder / f"target-{index}"}),
            task,
        )
        for index, (target, task) in enumerate(zip(config.target, tasks, strict=True), 1)
    ]
    run, results, transfer = Run.claim(folder), {}, dict[str, dict[str, float | None]]()
    for name, examination, baseline in zip(names, examinations, baselines, strict=True):
        tell(f"Examining {name}")
        summary = examination.run(baseline)
        results[name], transfer[name] = table_row(summary, examination.folder.name), {}
        for other, task in zip(names, tasks, strict=True):
            rates = fresh_failure_rates(task, summary["modes"], threshold, config.transfer_samples, config.seed)
            measured = [rate for rate in rates if rate is not None]
            transfer[name][other] = float(np.mean(measured)) if measured else None
    content = {"protocol": protocol(tasks[0], config), "threshold": threshold, "results": results, "transfer": transfer}
    result = run.write_json("compare.json", content)
    build_report(folder)
    return result | {"out": str(folder)}
