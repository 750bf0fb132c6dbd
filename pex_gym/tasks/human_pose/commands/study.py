"""Examine one target at each level of a factor, at one threshold."""

from typing import Any, cast

import numpy as np
from pydantic import Field

from pex_gym.compute.placement import spread
from pex_gym.core.errors import PexError, unknown
from pex_gym.core.task import Evaluation, Task, TaskView
from pex_gym.io.console import tell
from pex_gym.report.drawings import Curve, plot
from pex_gym.report.page import Page, Section, opening_text
from pex_gym.report.presenter import presenter_of
from pex_gym.runs.folder import Run, vacant_folder
from pex_gym.runs.journal import Journal
from pex_gym.runs.records import Record
from pex_gym.search.baseline import choose_threshold, measure_baseline
from pex_gym.targets.sources import read_description
from pex_gym.tasks.human_pose.commands.study_levels import EVERYDAY_STUDIES, NEED_A_BOX, PAPER_STUDIES
from pex_gym.tasks.human_pose.config import PAPER, HumanPoseConfig, paper_only
from pex_gym.tasks.human_pose.conventions.loading import load_estimator
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.workflows.command import Command
from pex_gym.workflows.contrasts import RISK, unpaired_p_value
from pex_gym.workflows.examine import Examination
from pex_gym.workflows.options import COMMON, ExamineConfig, overlaid
from pex_gym.workflows.recording import protocol, resumably
from pex_gym.workflows.series import (
    Series,
    by_failure_rate,
    corrected,
    found_by_search,
    p_words,
    rate_of,
    series_definition,
    series_row,
    series_sections,
)

_PLOTTED = 2000


class StudyConfig(ExamineConfig):
    task: HumanPoseConfig
    factor: str
    """activity, view, camera-height, framing, resolution, shape, occlusion, lighting, clothing, background, skin,
    gender, sample-count, crop or image-quality; or rotation or joint-range, which select the paper's scene."""
    levels: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """NAME={OPTIONS}: your own levels, in place of the built-in ones. The first sets an automatic threshold."""


class ShapePoints(Record):
    """The paper's figure 4."""

    abmi: list[float]
    errors: list[float]


class Study(Series):
    study: str
    abmi: ShapePoints | None = None


class _ShapeLog(TaskView):
    """Notes the shape and error of every query, for the paper's figure 4."""

    def __init__(self, inner: Task, human: HumanPoseTask) -> None:
        super().__init__(inner)
        self.human = human
        self.rows: list[np.ndarray] = []

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        outcome = self.inner.evaluate(parameters, seeds)
        shapes = self.human.stage.shapes(self.human.values(parameters, seeds))
        self.rows.extend(np.column_stack([outcome.severity, shapes])[outcome.answered])
        return outcome

    def points(self) -> ShapePoints:
        in_order = sorted(self.rows, key=tuple)  # queries that overlap end in any order
        rows = in_order[:: len(self.rows) // _PLOTTED + 1]
        abmi = [round(float(self.human.stage.body.abmi(row[None, 1:])[0]), 2) for row in rows]
        return ShapePoints(abmi=abmi, errors=[round(float(row[0]), 1) for row in rows])


class _ShapeExamination(Examination):
    """Its summary also has the points of that figure."""

    def __init__(self, config: ExamineConfig, task: Task, human: HumanPoseTask) -> None:
        super().__init__(config, task)
        self.human = human

    def watch(self, task: Task) -> Task:
        self.log = _ShapeLog(task, self.human)
        return self.log

    def extras(self) -> dict[str, Any]:
        return {"abmi": self.log.points().as_json()}


def study(config: StudyConfig) -> Study:
    studies = PAPER_STUDIES if config.task.scene == PAPER else EVERYDAY_STUDIES
    if not config.levels and config.factor not in studies:
        raise unknown("study", config.factor, studies)
    folder = vacant_folder(config.out, "study", config.resume)
    levels = config.levels or studies[config.factor]
    if "scene" not in config.task.given() and any(paper_only(level) for level in levels.values()):
        config = config.changed(scene=PAPER)
    shared: dict[str, Any] = {"factors": config.task.factors}
    target = load_estimator(cast(HumanPoseConfig, config.task))
    if config.task.scene == PAPER and config.factor in NEED_A_BOX and target.spec.framing == "hips":
        target = target.declared(framing="box")
        shared["description"] = read_description(config.task.description) | {"framing": "box"}
    configs = []
    tasks = []
    for index, level in enumerate(levels.values(), 1):
        if fixed := level.keys() & {"target", "description", "threshold", "criterion", "scene", "out"}:
            raise PexError(f"{min(fixed)} must be the same at every level of a study. Set it outside [levels].")
        configs.append(ExamineConfig.within(config, **overlaid(shared, level), out=folder / f"level-{index}"))
        tasks.append(HumanPoseTask(cast(HumanPoseConfig, configs[-1].task).changed(target=target, description=None)))
    reference = measure_baseline(tasks[0], config.task.baseline_samples, progress=True)
    threshold = choose_threshold(tasks[0], config.task, reference)
    configs = [own.changed(threshold=threshold) for own in configs]
    for own, task in zip(configs, tasks, strict=True):
        Examination(own, task)  # refuses bad options before any work
    identity = protocol(tasks[0], config)

    def work(run: Run, journal: Journal) -> Study:
        result = Study(study=config.factor, protocol=identity, threshold=threshold, results={})
        for name, own, human in zip(levels, configs, tasks, strict=True):
            tell(f"Examining: {name}")
            task = spread(human, own.task)
            plotted = {"shape", "pose"} <= human.factors.keys()
            baseline = measure_baseline(task, own.task.baseline_samples, progress=True) if result.results else reference
            summary = (_ShapeExamination(own, task, human) if plotted else Examination(own, task)).run(baseline)
            result.results[name] = series_row(summary)
            if plotted:
                result = result.changed(abmi=ShapePoints(**dict(summary)["abmi"]))
            result = run.write("study.json", result.changed(complete=len(result.results) == len(levels)))
        return result

    return resumably(folder, identity, config.resume, "study.json", Study, work)


def _conclusion(result: Study) -> str:
    presenter = presenter_of(result.protocol)
    names = by_failure_rate(result)
    best = names[0]
    worst = names[-1]
    if best == worst:
        return f"{presenter.model} fails on {rate_of(result, best)} of {presenter.cases} at the only level, “{best}”."
    p_value = corrected(unpaired_p_value(result.results[best].baseline, result.results[worst].baseline), result)
    if not result.results[worst].baseline.failure_rate:
        return f"At every level {presenter.model} fails on none of the {presenter.cases}.{found_by_search(result)}"
    if p_value >= RISK:
        return (
            f"No level clearly changes how often {presenter.model} fails: on {rate_of(result, best)} to "
            f"{rate_of(result, worst)} of {presenter.cases}, which may be chance ({p_words(p_value)})."
            f"{found_by_search(result)}"
        )
    return (
        f"{presenter.model} fails most at “{worst}”: on {rate_of(result, worst)} of {presenter.cases}, against "
        f"{rate_of(result, best)} at “{best}”. That is more than chance ({p_words(p_value)})."
    )


def _laid_out(result: Study) -> Page:
    presenter = presenter_of(result.protocol)
    sections = series_sections(result, "Level")
    if points := result.abmi:
        caption = "Error against the approximate body mass index, for every shape that the search tried."
        curves = [
            Curve(points.abmi, points.errors, "points faint"),
            Curve([0, max(points.abmi, default=1)], [result.threshold] * 2, label="threshold"),
        ]
        sections.append(Section("Body shape", drawings=[plot("", caption, "aBMI (litres / m²)", "error (mm)", curves)]))
    title = f"{presenter.model}: the {result.study} study"
    lead = _conclusion(result)
    return Page(title, result, sections, lead, definition=series_definition(result), notes=presenter.notes())


STUDY = Command(
    StudyConfig,
    study,
    lambda result: opening_text(_laid_out(result)),
    "lighting --agents 8",
    lambda run, name: _laid_out(run.read(name, Study)),
    positional=("factor",),
    common=COMMON,
    hidden=("task",),
)
