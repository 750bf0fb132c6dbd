"""The one seam: all that environments and agents know about a problem."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pex_gym.core.errors import PexError
from pex_gym.core.spaces import Space
from pex_gym.core.watchdog import watchdog

Columns = dict[str, np.ndarray]  #: arrays by name, each with a row for every case


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The outcome of B sets of parameters. An invalid one costs no query, and its score and severity are zero."""

    score: np.ndarray  #: [B]; drives the reward
    severity: np.ndarray  #: [B]; a failure is a severity above the threshold
    valid: np.ndarray  #: [B]
    answered: np.ndarray  #: [B]; False where the target gave no usable prediction, which has the capped error
    prediction: Columns = field(default_factory=dict)  #: the task's own arrays [B, ...]
    label: np.ndarray | None = None  #: [B]; a classifier's answer. Failures with different labels are different modes

    def __getitem__(self, rows: Any) -> Evaluation:
        columns: dict[str, Any] = {name: value[rows] for name, value in self._columns().items()}
        return Evaluation(**columns, prediction={key: value[rows] for key, value in self.prediction.items()})

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if name != "prediction" and value is not None}

    @staticmethod
    def concatenate(parts: Sequence[Evaluation]) -> Evaluation:
        """Join outcomes. A part with nothing valid may lack the predictions, and gets zeros."""
        full = max(parts, key=lambda part: len(part.prediction))
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in full._columns()
        }
        prediction = {
            key: np.concatenate(
                [part.prediction.get(key, np.zeros((len(part.valid), *like.shape[1:]), like.dtype)) for part in parts]
            )
            for key, like in full.prediction.items()
        }
        return Evaluation(**columns, prediction=prediction)


@dataclass(frozen=True, eq=False)
class Panel:
    """A picture, with true and predicted points [J, 2] to draw over it."""

    image: np.ndarray
    truth: np.ndarray | None = None
    prediction: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Explanation:
    """What a person is told about one failure."""

    facts: dict[str, Any]  #: JSON values, among them `kind` and `description`
    panels: dict[str, Panel] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What the simulator knows of how its cases are put together. A searcher may use it, at no cost in queries."""

    parts: np.ndarray  #: [d]; parameters with the same number belong to one limb
    mirror: Callable[[np.ndarray], np.ndarray]  #: from parameters to those of their mirror images
    encode: Callable[[np.ndarray], np.ndarray]  #: from parameters to latents that decode to nearly the same


@dataclass(frozen=True, eq=False)
class Experience:
    """Where other models have failed. A searcher may use it, at no cost in queries."""

    atlas: np.ndarray  #: [N, d]; the latents of distinct cases, those that they did worst on first
    #: From descriptors to equally likely logarithms of the severity [B, families of models, K].
    log_severities: Callable[[np.ndarray], np.ndarray]


def rises(
    old: Mapping[str, float], new: Mapping[str, float], max_rise: float, *keys: str, slack: float = 1e-6
) -> list[str]:
    """Name those statistics, among the `keys` that both have, that rose by more than the share `max_rise`."""
    return [
        f"the {key} of ordinary poses rose from {old[key]:.3g} to {new[key]:.3g}"
        for key in keys
        if key in old and key in new and new[key] > old[key] * (1 + max_rise) + slack
    ]


def draw_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return scene seeds [count]."""
    return rng.integers(2**32, size=count)


class Task(ABC):
    """A simulator and a target, as a function from parameters to errors. Only `evaluate` spends queries."""

    search_space: Space  #: of latents, which phase 1 searches
    region_space: Space  #: of parameters, where regions live
    merge_distance: float  #: failures closer than this are one mode
    ranking_distance: float = 0.0  #: a leaderboard merges modes within this instead, if it is more
    least_threshold: float  #: an automatic threshold is never below this
    severity_cap: float = np.inf  #: no severity is above this
    severity_alias: str = ""  #: the field's own name for a severity, under which a summary repeats its statistics
    neutral: np.ndarray  #: the latent of the most ordinary case
    factors: Mapping[str, tuple[slice, slice]] = {}  #: where each searched factor lies in a latent, and in parameters
    anatomy: Anatomy | None = None
    experience: Experience | None = None
    #: Latents of fixed, easy cases. A task that has them uses them as its baseline, and keeps its least threshold.
    reference: np.ndarray | None = None
    concurrency: int = (
        1  #: how many threads should call `evaluate` at once, to keep every worker busy with small batches
    )
    valid_is_costly: bool = False  #: whether `valid` only repeats a check of `evaluate`'s, and is worth sparing
    labelled: bool = False  #: whether outcomes have labels. A descriptor then ends with one, which is -1 until known
    repeatable: bool = False  #: whether `protocol` fixes every result, so that a baseline may be cached
    queries: int = 0  #: spent so far

    @property
    def fixed_threshold(self) -> float:
        """The threshold of a verdict, unless the user gives one. It must not depend on the model."""
        return self.least_threshold

    @abstractmethod
    def decode(self, latents: np.ndarray) -> np.ndarray:
        """Map latents [B, search size] to parameters [B, region size]."""

    @abstractmethod
    def ordinary(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw latents of everyday cases. They may be invalid, or a little outside the search space."""

    @abstractmethod
    def describe(self, parameters: np.ndarray) -> np.ndarray:
        """Return descriptors [B, D], in the unit of `merge_distance`."""

    @abstractmethod
    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the distances [N, M] between descriptors [N, D] and [M, D]."""

    @abstractmethod
    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return which parameters are possible, at no cost in queries."""

    @abstractmethod
    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        """Do the work of `evaluate`. Each row's result depends on that row alone."""

    @abstractmethod
    def pictures(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return what the target would see, uint8 [B, H, W, 3]."""

    @abstractmethod
    def explain(self, parameters: np.ndarray, seed: int, outcome: Evaluation) -> Explanation:
        """Put one evaluated case, with its row of an `Evaluation`, into words and pictures."""

    @abstractmethod
    def protocol(self) -> dict[str, Any]:
        """Return, as JSON, everything that the results depend on."""

    def check(self) -> None:  # noqa: B027 (optional)
        """Raise a `PexError` if the target is wired wrongly."""

    def attachments(self) -> dict[str, str]:
        """Return text files, by name, to keep in a run's folder."""
        return {}

    def baseline_facts(self) -> dict[str, Any]:
        """Return whatever else, as JSON, belongs in the summary of the baseline."""
        return {}

    def error_facts(self, score: np.ndarray, severity: np.ndarray, measurements: Columns) -> dict[str, float]:
        """Return the task's own statistics of the baseline's results, for that same summary."""
        return {}

    def measurements(self, outcome: Evaluation) -> Columns:
        """Return further errors [B] to report beside the severity, by name. NaN is one that cannot be measured.

        An entry [B, K] is not summarised, but only saved for the task's own part of a report.
        """
        return {}

    def panels(self, parameters: np.ndarray, seeds: np.ndarray, outcome: Evaluation) -> list[Panel]:
        """Return what the target saw of some evaluated cases, with its answers if they can be drawn."""
        return [Panel(image) for image in self.pictures(parameters, seeds)]

    def attributes(self, parameters: np.ndarray, seeds: np.ndarray) -> Columns:
        """Say what each case is like, at no cost in queries: for each aspect a phrase [B], or "" for none.

        A task that has them gets a survey, and causes, which are such phrases joined by commas.
        """
        return {}

    def concealed(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """Return the share [B] of each case that its picture does not show, at no cost in queries."""
        return np.zeros(len(seeds))

    def hotspots(self, surveyed: np.ndarray, severities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return latents to confirm before any search, the best first, given the results on the latents `surveyed`."""
        return surveyed[:0]

    @functools.cached_property
    def has_attributes(self) -> bool:
        return bool(self.attributes(self.decode(self.neutral[None]), np.zeros(1, int)))

    def wrong(self, outcome: Evaluation, threshold: float) -> np.ndarray:
        """Return which answers are not right. A mode is mended only where they are, which may be more than passing."""
        return outcome.severity > threshold

    def regressions(self, old: Mapping[str, float], new: Mapping[str, float], max_rise: float) -> list[str]:
        """Say how a model does worse on ordinary cases than another did, given the summaries of their baselines."""
        return rises(old, new, max_rise, "median", "mean") + rises(old, new, max_rise, "failure_rate", slack=0.01)

    def shared_options(self, others: Sequence[Task]) -> dict[str, Any]:
        """Return the options under which this task and `others`, which differ only in their models, score alike."""
        return {}

    def evaluate(self, parameters: np.ndarray, seeds: np.ndarray | Sequence[int]) -> Evaluation:
        """Query the target on each valid row of `parameters` [B, d]. `seeds` [B] fix what is random in each scene."""
        parameters, seeds = np.asarray(parameters, float), np.asarray(seeds)
        if seeds.ndim != 1 or parameters.shape != (len(seeds), self.region_space.size) or not len(seeds):
            raise PexError(
                f"evaluate takes parameters [B, {self.region_space.size}] and seeds [B] with B > 0, "
                f"not {list(parameters.shape)} and {list(seeds.shape)}."
            )
        with watchdog:
            outcome = self._evaluate(parameters, seeds)
        spent = int(outcome.valid.sum())
        self.queries += spent  # with no call in it, no other thread can come between
        return outcome


class TaskView(Task):
    """A task that passes everything on to another. Its `queries` are those spent through it."""

    def __init__(self, inner: Task) -> None:
        self.inner = inner
        for name in Task.__annotations__.keys() - {"queries"}:
            setattr(self, name, getattr(inner, name))

    @property
    def fixed_threshold(self) -> float:
        return self.inner.fixed_threshold

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return self.inner.decode(latents)

    def ordinary(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.inner.ordinary(rng, count)

    def describe(self, parameters: np.ndarray) -> np.ndarray:
        return self.inner.describe(parameters)

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self.inner.distance(a, b)

    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self.inner.valid(parameters, seeds)

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        return self.inner.evaluate(parameters, seeds)

    def pictures(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self.inner.pictures(parameters, seeds)

    def explain(self, parameters: np.ndarray, seed: int, outcome: Evaluation) -> Explanation:
        return self.inner.explain(parameters, seed, outcome)

    def protocol(self) -> dict[str, Any]:
        return self.inner.protocol()

    def check(self) -> None:
        self.inner.check()

    def attachments(self) -> dict[str, str]:
        return self.inner.attachments()

    def baseline_facts(self) -> dict[str, Any]:
        return self.inner.baseline_facts()

    def error_facts(self, score: np.ndarray, severity: np.ndarray, measurements: Columns) -> dict[str, float]:
        return self.inner.error_facts(score, severity, measurements)

    def measurements(self, outcome: Evaluation) -> Columns:
        return self.inner.measurements(outcome)

    def panels(self, parameters: np.ndarray, seeds: np.ndarray, outcome: Evaluation) -> list[Panel]:
        return self.inner.panels(parameters, seeds, outcome)

    def attributes(self, parameters: np.ndarray, seeds: np.ndarray) -> Columns:
        return self.inner.attributes(parameters, seeds)

    def concealed(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return self.inner.concealed(parameters, seeds)

    def hotspots(self, surveyed: np.ndarray, severities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.inner.hotspots(surveyed, severities, rng)

    def wrong(self, outcome: Evaluation, threshold: float) -> np.ndarray:
        return self.inner.wrong(outcome, threshold)

    def regressions(self, old: Mapping[str, float], new: Mapping[str, float], max_rise: float) -> list[str]:
        return self.inner.regressions(old, new, max_rise)
