"""The main job: a survey, a search for failure modes, a region around each, and a report."""

import contextlib
import pkgutil
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from pex_gym.agents.growing import Start, growing_regions
from pex_gym.agents.registry import agent_record, make_agent
from pex_gym.compute.parallel import overlapped
from pex_gym.compute.placement import make_task
from pex_gym.core.errors import PexError
from pex_gym.core.metrics import share_interval
from pex_gym.core.registry import TASKS
from pex_gym.core.task import Evaluation, Task, TaskView
from pex_gym.io.console import progress, tell
from pex_gym.report.examination import examination_page, examination_text
from pex_gym.runs.curves import Curves, curves
from pex_gym.runs.folder import Run, vacant_folder
from pex_gym.runs.journal import Journal, Journalled
from pex_gym.runs.records import Example
from pex_gym.runs.summary import Frame, ModeRecord, Summary, Timings
from pex_gym.runs.survey import Cause
from pex_gym.search.approach import approach
from pex_gym.search.baseline import Baseline, choose_threshold, measure_baseline
from pex_gym.search.confirmation import TRIALS, Failure
from pex_gym.search.factors import SharedSearch, attribute
from pex_gym.search.sampling import ordinary_latents
from pex_gym.search.survey import Survey
from pex_gym.workflows.command import Command
from pex_gym.workflows.options import COMMON, ExamineConfig, ExamineOptions
from pex_gym.workflows.recording import protocol, resumably, save_panel
from pex_gym.workflows.report import build_report

_SHOWN_SAMPLES = 4
_MAP_CONTEXT = 300  # ordinary poses drawn behind the modes
_SHOWN_EXAMPLES = 4  # of each cause
_ANIMATION_STARTS = 1000  # passing draws among which the nearest to a mode is sought
#: Most poses there touch something, so a box round one has impossible ones.
_IN_ONE_SCENE = {"invalid_share": 0.25}
_SAVE_EVERY = 30  # seconds, or one for each mode, as a long report takes longer to write


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


class OutOfTime(Exception):
    """Ends an examination at its `--time`."""


class _Timed(TaskView):
    def __init__(self, inner: Task, deadline: float) -> None:
        super().__init__(inner)
        self._deadline = deadline

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        if time.perf_counter() > self._deadline:
            raise OutOfTime
        return self.inner.evaluate(parameters, seeds)


class Examination:
    """One run. Everything that can be refused is refused before its folder is made."""

    def __init__(self, config: ExamineConfig, task: Task | None = None) -> None:
        self.started = time.perf_counter()
        self.config = config
        self.deadline = self.started + (config.time or np.inf)
        self.folder = vacant_folder(config.out, "examine", config.resume)
        self.searcher = make_agent("search", config.search, config.search_options)
        self.grower = None if config.region == "none" else make_agent("region", config.region, config.region_options)
        self.task = task or make_task(config.task)
        if config.region == "inflate" and self.task.has_attributes:
            self.grower = make_agent("region", "inflate", _IN_ONE_SCENE | config.region_options)
        steps = max(getattr(self.searcher[1], "horizon", 0) * getattr(self.searcher[1], "probes", 1), 300)
        self.budget = config.budget or config.agents * (steps + TRIALS)
        self.search = SharedSearch(self.task, config.agents, config.factor_budgets)
        self.queries: Counter[str] = Counter()
        self._counting = threading.Lock()
        self.modes: list[ModeRecord] = []  #: numbered by their severity when they were found

    def run(self, baseline: Baseline | None = None) -> Summary:
        config = self.config
        if config.preset == "paper":
            self._announce_time()
        halfway = (self.started + self.deadline) / 2
        self.baseline = baseline or measure_baseline(self.task, config.task.baseline_samples, True, halfway)
        self.threshold = choose_threshold(self.task, config.task, self.baseline)
        self.queries["baseline"] = len(self.baseline.severity)
        self.protocol = protocol(
            self.task,
            config,
            answers=[round(float(self.baseline.severity.mean()), 4)],
            seed=config.seed,
            survey_samples=len(self.baseline.severity),
            search=agent_record(*self.searcher),
            region=self.grower and agent_record(*self.grower),
        )
        return resumably(self.folder, self.protocol, config.resume, "summary.json", Summary, self._work)

    def _work(self, run: Run, journal: Journal) -> Summary:
        run.attach(self.task.attachments())
        self.survey = Survey.of(self.task, self.baseline, self.threshold)
        self.causes = [self._illustrated(run, *numbered) for numbered in enumerate(self.survey.causes, 1)]
        predicting = _Timed(self.task, self.deadline)  # a journal keeps no predictions
        self.task = self.watch(Journalled(self.task, journal))
        timed = _Timed(self.task, self.deadline)
        try:
            if self.survey.attributes:
                tell(f"A first report, which is refreshed as the run goes on: {self._refresh(run)}")
            with curves(run.folder) as log:
                try:
                    self._search(timed, log)
                finally:
                    self._record_modes(run)
                self._save(run, complete=False)
                if self.grower:
                    self._grow_regions(timed, self.grower[1], run, log)
                self._attribute_modes(timed)
                self._animate_modes(predicting, run)
        except OutOfTime:
            return self._save(run, complete=False)
        except BaseException:  # Ctrl-C too: finished work is kept, if the disk allows
            with contextlib.suppress(OSError):
                self._save(run, complete=False)
            raise
        return self._save(run, complete=True)

    def _refresh(self, run: Run) -> Path:
        self._save(run, complete=False)
        return build_report(run.folder)

    def _illustrated(self, run: Run, number: int, cause: Cause) -> Cause:
        rows = self.survey.plain_failures(cause, _SHOWN_EXAMPLES)
        parameters = self.task.decode(self.baseline.latents[rows])
        seeds = self.baseline.seeds[rows]
        outcome = self.task.evaluate(parameters, seeds)
        panels = self.task.panels(parameters, seeds, outcome)
        return cause.changed(
            examples=[save_panel(run, f"cause-{number}-{index}", panel) for index, panel in enumerate(panels, 1)],
            typical=Example(parameters=parameters[0].tolist(), seed=seeds[0]),
        )

    def watch(self, task: Task) -> Task:
        """Return the task that queries go through. A subclass may look at them on the way."""
        return task

    def extras(self) -> dict[str, Any]:
        """Return more entries for the summary, as JSON."""
        return {}

    def _announce_time(self) -> None:
        config = self.config
        self.task.check()
        latents, seeds = ordinary_latents(self.task, 32, np.random.default_rng(0), bounded=False)
        start = time.perf_counter()
        self.task.evaluate(self.task.decode(latents), seeds)
        seconds_a_query = (time.perf_counter() - start) / len(latents)
        grower = self.grower and self.grower[1]
        growing = getattr(grower, "queries", getattr(grower, "steps", 0) * getattr(grower, "samples", 0))
        most = config.task.baseline_samples + self.budget + config.agents * (growing + config.certificate_samples)
        tell(f"Estimated time: up to {most * seconds_a_query / 3600:.1f} hours here, for up to {most:,} queries.")

    def _search(self, task: Task, log: Curves) -> None:
        with progress("Searching", self.budget) as bar:
            leads = self.survey.leads()
            seed = self.config.seed
            hotspots = task.hotspots(self.baseline.latents, self.baseline.severity, np.random.default_rng([seed, 9]))
            self.search.play(task, self.searcher[1], self.threshold, self.budget, seed, bar.update, leads, hotspots)
        for count, (_, mode) in enumerate(self.search.modes(), 1):
            log.add("search/distinct_modes", count, mode.queries)
        history = self.search.history()
        step = max(len(history) // 200, 16)
        for start in range(0, len(history), step):
            log.add("search/mean_error", float(np.mean(history[start : start + step])), start)

    def _described(self, run: Run, number: int, failure: Failure) -> dict[str, Any]:
        """Save a failure's pictures, and return the entries of a `ModeRecord` that describe it."""
        surveyed: dict[str, Any] = {}
        if self.survey.attributes:
            counted = TaskView(self.task)
            survival = self.survey.in_other_scenes(
                counted, failure, np.random.default_rng([self.config.seed, number, 8])
            )
            with self._counting:
                self.queries["survival"] += counted.queries
            failure = survival.failure
            surveyed = {
                "severity": float(failure.outcome.severity),
                "survival": survival.share,
                "cause": survival.cause,
            }
        explanation = self.task.explain(failure.example, failure.seed, failure.outcome)
        return {
            "severity": failure.severity,
            **surveyed,
            **explanation.facts,
            "confirmation": failure.severities.tolist(),
            "centre": failure.centre.tolist(),
            "example": Example(parameters=failure.example.tolist(), seed=failure.seed),
            "panels": {key: save_panel(run, f"{number}-{key}", panel) for key, panel in explanation.panels.items()},
        }

    def _record_modes(self, run: Run) -> None:
        self.queries["search"] = len(self.search.history())
        worst_first = sorted(self.search.modes(), key=lambda pair: -pair[1].failure.severity)

        def record(number: int) -> ModeRecord:
            name, mode = worst_first[number - 1]
            return ModeRecord(
                number=number,
                found_by=name,
                found_after=mode.queries,
                latent=mode.latent.tolist(),
                region=None,
                **self._described(run, number, mode.failure),
            )

        with overlapped(record, range(1, len(worst_first) + 1), self.task.concurrency) as records:
            self.modes.extend(records)

    def _seed(self, mode: ModeRecord) -> int:
        return self.config.seed + 2**32 * mode.number

    def _grow_regions(self, task: Task, grower: Any, run: Run, log: Curves) -> None:
        # In a world of many looks, few poses fail in every scene, so a region is mapped in the one that is shown.
        starts = [
            Start(np.array(mode.centre), self._seed(mode), mode.example.seed if self.survey.attributes else None)
            for mode in self.modes
        ]
        saved = time.perf_counter()
        with (
            progress("Growing regions", len(starts), "mode") as bar,
            growing_regions(task, grower, starts, self.threshold, self.config.certificate_samples) as regions,
        ):
            for index, region in enumerate(regions):
                mode = self.modes[index]
                if region.moved:
                    described = self._described(run, mode.number, region.moved)
                    mode = ModeRecord(**mode.as_json() | described, moved_from=mode.centre)
                parameters, seeds = region.samples
                shown = self.task.pictures(parameters[:_SHOWN_SAMPLES], seeds[:_SHOWN_SAMPLES])
                picture = run.write_picture(f"{mode.number}-region", np.hstack(list(shown)))
                self.modes[index] = mode.changed(region=region.record.changed(picture=picture))
                self.queries["regions"] += region.record.queries
                for key in ("size", "width", "pnae", "queries"):
                    log.add(f"regions/{key}", getattr(region.record, key), mode.number)
                if time.perf_counter() > saved + max(_SAVE_EVERY, len(self.modes)):
                    self._refresh(run)
                    saved = time.perf_counter()
                bar.update()

    def _attribute_modes(self, task: Task) -> None:
        if len(self.task.factors) < 2:
            return
        for index, mode in enumerate(self.modes):
            counted = TaskView(task)
            rng = np.random.default_rng([self._seed(mode), 2])
            shares = attribute(counted, np.array(mode.centre), self.threshold, rng)
            causes = [name for name, share in shares.items() if share is not None and share < 0.5]
            self.modes[index] = mode.changed(still_failing_when_reset=shares, causes=causes)
            self.queries["attribution"] += counted.queries

    def _animate_modes(self, task: Task, run: Run) -> None:
        passing = self.baseline.latents[~self.survey.failing][:_ANIMATION_STARTS]
        if not (len(passing) and any(mode.panels for mode in self.modes)):
            return
        starts = task.decode(passing)

        def animate(index: int) -> int:
            mode = self.modes[index]
            counted = TaskView(task)
            seed = mode.example.seed
            if way := approach(counted, starts, np.array(mode.example.parameters), seed, self.threshold):
                parameters, outcome = way
                panels = task.panels(parameters, np.full(len(parameters), seed), outcome)
                frames = [
                    Frame(**save_panel(run, f"{mode.number}-frame-{step}", panel).as_json(), severity=severity)
                    for step, (panel, severity) in enumerate(zip(panels, outcome.severity, strict=True), 1)
                ]
                self.modes[index] = mode.changed(animation=frames)
            return counted.queries

        with overlapped(animate, range(len(self.modes)), task.concurrency) as spent:
            for queries in spent:
                self.queries["animation"] += queries

    def _save(self, run: Run, complete: bool) -> Summary:
        task = self.task
        survey = self.survey
        worst_first = sorted(self.modes, key=lambda mode: -mode.severity)  # a mode that moved has a new severity
        modes = [mode.changed(number=number) for number, mode in enumerate(worst_first, 1)]
        regions = [mode.region for mode in modes if mode.region]
        centres = np.array([mode.centre for mode in modes]).reshape(-1, task.region_space.size)
        run.write_arrays(
            baseline_errors=self.baseline.severity,
            baseline_descriptors=task.describe(task.decode(self.baseline.latents[:_MAP_CONTEXT])),
            search_errors=np.array(self.search.history(), np.float32),
            mode_centres=centres,
            mode_descriptors=task.describe(centres),
            **{f"baseline_{key}": values for key, values in self.baseline.measurements.items()},
        )
        severities: dict[str, Any] = {
            f"{statistic}_{name}": _mean([getattr(region.errors, statistic) for region in regions])
            for name in filter(None, ("severity", task.severity_alias))
            for statistic in ("min", "mean", "median", "max")
        }
        summary = Summary(
            complete=complete,
            protocol=self.protocol,
            threshold=self.threshold,
            failure_rate=survey.failing.mean(),
            failure_interval=share_interval(int(survey.failing.sum()), len(survey.failing)),
            causes=self.causes,
            survey=survey.slices,
            confidence=survey.confidence,
            baseline=self.baseline.summary(task, self.threshold),
            queries=self.queries.total(),
            queries_by_stage=dict(self.queries),
            success_rate=min((len(modes) + self.search.repeats) / self.config.agents, 1.0),
            distinct_modes=len(modes),
            region_size=_mean([region.size for region in regions]),
            region_width=float(np.median([region.width for region in regions])) if regions else None,
            pnae=_mean([region.pnae for region in regions]),
            modes=modes,
            timings=Timings(seconds=round(time.perf_counter() - self.started, 1)),
            working_directory=str(Path.cwd()) if self.config.task.needs_working_directory() else None,
            **severities,
            **self.extras(),
        )
        return run.write("summary.json", summary)


def examine(config: ExamineOptions) -> Summary:
    if not config.like:
        if config.show_photographs:
            raise PexError("--show-photographs is for the photographs of --like. Add that, or leave this out.")
        return Examination(config).run()
    task = config.task.task
    if not (isinstance(task, str) and task in TASKS and TASKS[task].like):
        raise PexError(f"the task {task} cannot start from photographs. Leave out --like.")
    return pkgutil.resolve_name(TASKS[task].like)(config).run()


EXAMINE = Command(
    ExamineOptions,
    examine,
    examination_text,
    "--target model.onnx --out runs/first",
    examination_page,
    leading=("target",),
    common=COMMON,
)
