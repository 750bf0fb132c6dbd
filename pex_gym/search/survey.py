"""How often a model fails on draws from a scene: overall, by what the draws are like, and by its own confidence."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pex_gym.core.metrics import share_interval
from pex_gym.core.task import Columns, Task
from pex_gym.runs.survey import Cause, Confidence, Slice
from pex_gym.search.baseline import Baseline
from pex_gym.search.causes import MOST_CAUSES, Conditions, find_causes, holds
from pex_gym.search.confirmation import Failure
from pex_gym.search.sampling import draw_valid

_KEPT_PASSING = 0.95
_COVERAGES = np.linspace(0.05, 1, 20)
_OTHER_SCENES = 20
_WHOLLY_CONCEALED = 20  # aspects to blame, that count as much
_CLEARLY = 1.2  # times the overall rate, which a row's whole interval must be above


def _confidence(baseline: Baseline, failing: np.ndarray) -> Confidence | None:
    if "confidence" not in baseline.measurements or failing.all():
        return None
    confidences = np.where(baseline.answered, np.nan_to_num(baseline.measurements["confidence"]), -np.inf)
    cutoff = np.quantile(confidences[~failing], 1 - _KEPT_PASSING, method="lower")
    sure = int(np.sum(failing & (confidences >= cutoff)))
    risks = np.cumsum(failing[np.argsort(-confidences, kind="stable")]) / np.arange(1, len(failing) + 1)
    return Confidence(
        cutoff=cutoff,
        flagged=int(failing.sum()) - sure,
        sure=sure,
        coverage=_COVERAGES.round(2).tolist(),
        risk=risks[np.ceil(_COVERAGES * len(risks)).astype(int).clip(1, len(risks)) - 1].tolist(),
    )


@dataclass(frozen=True, eq=False)
class Survey:
    """A baseline at a threshold. If the task has no attributes, there are no slices and no causes."""

    baseline: Baseline
    threshold: float
    failing: np.ndarray
    attributes: Columns
    causes: list[Cause]
    confidence: Confidence | None

    @classmethod
    def of(cls, task: Task, baseline: Baseline, threshold: float) -> Survey:
        failing = baseline.severity > threshold
        attributes = task.attributes(task.decode(baseline.latents), baseline.seeds)
        causes = find_causes(attributes, failing) if attributes else []
        return cls(baseline, threshold, failing, attributes, causes, _confidence(baseline, failing))

    def slice(self, rows: np.ndarray) -> Slice:
        """Summarise the draws in the mask `rows`."""
        columns = {key: values[rows] for key, values in self.baseline.measurements.items() if values.ndim == 1}
        measured = {key: values[np.isfinite(values)] for key, values in columns.items()}
        return Slice(
            samples=int(rows.sum()),
            failure_rate=self.failing[rows].mean(),
            interval=share_interval(int(self.failing[rows].sum()), int(rows.sum())),
            median=float(np.median(self.baseline.severity[rows])),
            measurements={key: float(np.median(values)) for key, values in measured.items() if len(values)},
        )

    @functools.cached_property
    def slices(self) -> dict[str, dict[str, Slice]]:
        """A row for each phrase of each aspect, the most failing first."""
        tables = {}
        for aspect, column in self.attributes.items():
            rows = {phrase: self.slice(column == phrase) for phrase in np.unique(column).tolist() if phrase}
            tables[aspect] = dict(sorted(rows.items(), key=lambda row: -row[1].failure_rate))
        return tables

    def _blame(self, attributes: Columns, aspects: Iterable[str]) -> np.ndarray:
        """Count, for each case, the `aspects` in which it is of a kind that fails more than most."""
        blame = np.zeros(len(next(iter(attributes.values()))))
        for aspect in aspects:
            for phrase, row in self.slices[aspect].items():
                blame += (row.failure_rate > self.failing.mean()) * (attributes[aspect] == phrase)
        return blame

    def plain_failures(self, cause: Cause, count: int) -> np.ndarray:
        """Return up to `count` draws that show `cause` best: clearly wrong answers, with little else to blame."""
        blame = self._blame(self.attributes, self.attributes.keys() - cause.conditions.keys())
        unclear = ~self.baseline.answered | (self.baseline.severity < 2 * self.threshold)
        rows = np.flatnonzero(self.failing & holds(cause.conditions, self.attributes))
        return rows[np.lexsort((blame[rows], unclear[rows]))[:count]]

    @functools.cached_property
    def suspects(self) -> dict[str, Conditions]:
        """What a mode may be put down to, by description: the causes, and then other rows that clearly fail more."""
        causes = sorted(self.causes, key=lambda cause: -cause.failure_rate)
        rows = [(row, aspect, phrase) for aspect, table in self.slices.items() for phrase, row in table.items()]
        suspects: dict[str, Conditions] = {cause.description: cause.conditions for cause in causes}
        for row, aspect, phrase in sorted(rows, key=lambda entry: -entry[0].interval[0]):
            if row.interval[0] > _CLEARLY * self.failing.mean() and len(suspects) < MOST_CAUSES:
                suspects.setdefault(phrase, {aspect: phrase})
        return suspects

    def leads(self) -> list[np.ndarray]:
        """Return the latents of the failures under each suspect, and last those under none; the worst come first."""
        if not self.attributes:
            return []
        order = np.argsort(-self.baseline.severity, kind="stable")
        left = self.failing.copy()
        groups = []
        for conditions in (*self.suspects.values(), {}):
            inside = holds(conditions, self.attributes)
            groups.append(self.baseline.latents[order[(left & inside)[order]]])
            left &= ~inside
        return groups

    def in_other_scenes(self, task: Task, failure: Failure, rng: np.random.Generator) -> Survival:
        """Put a failure's very centre in fresh scenes."""
        centre = failure.centre
        parameters, seeds, _ = draw_valid(task, lambda count: np.tile(centre, (count, 1)), _OTHER_SCENES, rng)
        if not len(seeds):
            return Survival(0.0, None, failure)
        attributes = task.attributes(parameters, seeds)
        fitting = (name for name, conditions in self.suspects.items() if holds(conditions, attributes).mean() > 0.5)
        outcome = task.evaluate(parameters, seeds)
        failing = np.flatnonzero(outcome.severity > self.threshold)
        if len(failing):
            # A bad crop or a blur is not to be taken for the mode.
            blame = self._blame(attributes, attributes)[failing]
            blame += _WHOLLY_CONCEALED * task.concealed(parameters[failing], seeds[failing])
            failing = failing[blame < blame.min() + 1]
            typical = failing[np.argsort(outcome.severity[failing])[len(failing) // 2]]
            failure = replace(failure, example=centre, seed=int(seeds[typical]), outcome=outcome[typical])
        return Survival(len(failing) / len(seeds), next(fitting, None), failure)


@dataclass(frozen=True, eq=False)
class Survival:
    share: float  #: of the fresh scenes that fail
    cause: str | None  #: the first suspect that holds in most of them
    failure: Failure  #: with a typical one of the plainest of them as its example
