"""Examine one target at each level of a factor, at one threshold."""

from typing import Any

import numpy as np

from pex_gym.config import ExamineConfig, StudyConfig
from pex_gym.errors import PexError, unknown
from pex_gym.report.build import build_report
from pex_gym.runs import Run, vacant_folder
from pex_gym.targets.loading import load_target, read_description
from pex_gym.task import Evaluation, TaskView
from pex_gym.tasks.baseline import choose_threshold, measure_baseline
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.workflows.examine import Examination
from pex_gym.workflows.records import protocol, tell
from pex_gym.workflows.series import table_row
from pex_gym.workflows.study_levels import NEED_A_BOX, STUDIES

_PLOTTED = 2000


class _ShapeLog(TaskView):
    """Notes the shape and error of every query, for the paper's figure 4."""

    def __init__(self, inner: HumanPoseTask) -> None:
        super().__init__(inner)
        self.human, self.rows = inner, list[np.ndarray]()

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        outcome = self.inner.evaluate(parameters, seeds)
        shapes = self.human.stage.shapes(self.human.values(parameters, seeds))
        self.rows.extend(np.column_stack([outcome.severity, shapes])[outcome.answered])
        return outcome

    def points(self) -> dict[str, list[float]]:
        rows = self.rows[:: len(self.rows) // _PLOTTED + 1]
        abmi = [round(float(self.human.stage.body.abmi(row[None, 1:])[0]), 2) for row in rows]
        return {"abmi": abmi, "errors": [round(float(row[0]), 1) for row in rows]}


def study(factor: str, **options: Any) -> dict[str, Any]:
    """Run the study named `factor`, and write its folder. `options` are the fields of `StudyConfig`."""
    config = StudyConfig.create(factor=factor, **options)
    if not config.levels and factor not in STUDIES:
        raise unknown("study", factor, STUDIES)
    folder, levels = vacant_folder(config.out, "study"), config.levels or STUDIES[factor]
    shared = {
        key: getattr(config, key) for key in ExamineConfig.model_fields if key not in ("env_config", "agent_config")
    }
    target = load_target(config.target, config.description, config.device)
    if factor in NEED_A_BOX and target.spec.framing == "hips":
        target, shared["description"] = (
            target.declared(framing="box"),
            read_description(config.description) | {"framing": "box"},
        )
    configs, tasks = [], []
    for index, level in enumerate(levels.values(), 1):
        if fixed := level.keys() & {"target", "description", "threshold", "criterion", "out"}:
            raise PexError(f"{min(fixed)} must be the same at every level of a study. Set it outside [levels].")
        factors = config.factors | level.get("factors", {})
        configs.append(ExamineConfig.create(**shared | level | {"factors": factors, "out": folder / f"level-{index}"}))
        tasks.append(HumanPoseTask(configs[-1].model_copy(update={"target": target, "description": None})))
    reference = measure_baseline(tasks[0], config.baseline_samples, progress=True)
    threshold = choose_threshold(tasks[0], config, reference)
    watched = [_ShapeLog(task) if {"shape", "pose"} <= task.factors.keys() else task for task in tasks]
    examinations = [
        Examination(c.model_copy(update={"threshold": threshold}), task)
        for c, task in zip(configs, watched, strict=True)
    ]

    run, results = Run.claim(folder), dict[str, Any]()
    content = {"study": factor, "protocol": protocol(tasks[0], config), "threshold": threshold, "results": results}
    for name, task, examination in zip(levels, tasks, examinations, strict=True):
        tell(f"Examining: {name}")
        baseline = measure_baseline(task, examination.config.baseline_samples, progress=True) if results else reference
        results[name] = table_row(examination.run(baseline), examination.folder.name)
        if isinstance(examination.task, _ShapeLog):
            content["abmi"] = examination.task.points()
        result = run.write_json("study.json", content | {"complete": len(results) == len(levels)})
        build_report(folder)
    return result | {"out": str(folder)}
