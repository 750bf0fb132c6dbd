"""How a target does on ordinary cases, and the threshold that a failure is above."""

import time
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from tqdm import tqdm

from pex_gym.core.config import TaskConfig
from pex_gym.core.errors import PexError
from pex_gym.core.task import Columns, Evaluation, Task
from pex_gym.io.cache import cache_dir, json_hash, write_atomically
from pex_gym.runs.folder import versions
from pex_gym.runs.summary import BaselineSummary
from pex_gym.search.sampling import QueryingValid, ordinary_latents

FEWEST_ANSWERED = 1000
_SEED = 20230313  # the sample is the same in every run
_BATCH = 100
_PROBES = 8
_FEWEST_IN_HASTE = 200
_FIELDS = ("latents", "seeds", "score", "severity", "answered")


@dataclass(frozen=True, eq=False)
class Baseline:
    """Ordinary, valid cases and their results."""

    latents: np.ndarray
    seeds: np.ndarray
    score: np.ndarray
    severity: np.ndarray
    answered: np.ndarray
    measurements: Columns

    @classmethod
    def from_columns(cls, columns: Columns) -> Baseline:
        measurements = {key: value for key, value in sorted(columns.items()) if key not in _FIELDS}
        return cls(**{key: columns[key] for key in _FIELDS}, measurements=measurements)

    def percentile(self, rank: float) -> float:
        """Return a percentile of the severity, among the cases that the target answered."""
        return float(np.percentile(self.severity[self.answered], rank))

    def summary(self, task: Task, threshold: float) -> BaselineSummary:
        """Every case counts, or a model would look better for declining the hard ones."""
        return BaselineSummary(
            samples=len(self.severity),
            median=float(np.median(self.severity)),
            mean=float(np.mean(self.severity)),
            p99=float(np.percentile(self.severity, 99)),
            failure_rate=float(np.mean(self.severity > threshold)),
            undetected=float(np.mean(~self.answered)),
            **task.error_facts(self.score, self.severity, self.measurements),
            **task.baseline_facts(),
        )


def _columns(task: Task, latents: np.ndarray, seeds: np.ndarray, outcome: Evaluation) -> Columns:
    values = (latents, seeds, outcome.score, outcome.severity, outcome.answered)
    return dict(zip(_FIELDS, values, strict=True)) | task.measurements(outcome)


def _measure(task: Task, samples: int, progress: bool, deadline: float) -> Columns:
    rng = np.random.default_rng(_SEED)
    parts = []
    done = answered = 0
    with tqdm(total=samples, desc="Baseline", unit="pose", disable=None if progress else True, leave=False) as bar:
        while done < samples or answered < FEWEST_ANSWERED:
            if done >= max(samples, 10 * answered):
                raise PexError(f"the target detects only {answered} of {done} ordinary poses. Make the scene easier.")
            querying = QueryingValid(task)
            latents, seeds = ordinary_latents(querying, _BATCH, rng, bounded=False)
            parts.append(_columns(task, latents, seeds, querying.outcome))
            done += _BATCH
            answered += int(parts[-1]["answered"].sum())
            bar.update(_BATCH)
            if answered and done >= _FEWEST_IN_HASTE and time.perf_counter() > deadline:
                break
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def probe_answers(task: Task) -> list[float]:
    """Return the errors on a few fixed cases. They change with the model, and with any code that they depend on."""
    latents, seeds = ordinary_latents(task, _PROBES, np.random.default_rng(_SEED), bounded=False)
    outcome = task.evaluate(task.decode(latents), seeds)
    return np.r_[outcome.score, outcome.severity].round(4).tolist()


def measure_baseline(task: Task, samples: int, progress: bool = False, deadline: float = np.inf) -> Baseline:
    """Check the target's wiring, then score a fixed sample of ordinary cases, or fetch those scores from the cache.

    At `deadline`, on the clock of `time.perf_counter`, the sample is cut short.
    """
    task.check()
    if task.reference is not None:
        seeds = np.zeros(len(task.reference), int)
        outcome = task.evaluate(task.decode(task.reference), seeds)
        return Baseline.from_columns(_columns(task, task.reference, seeds, outcome))
    if not task.repeatable:
        return Baseline.from_columns(_measure(task, samples, progress, deadline))
    key = json_hash([task.protocol(), samples, probe_answers(task), versions()])
    path = cache_dir() / f"baseline-{key[:24]}.safetensors"
    try:
        return Baseline.from_columns(load_file(path))
    except OSError, SafetensorError, KeyError:
        columns = _measure(task, samples, progress, deadline)
        if time.perf_counter() <= deadline:
            write_atomically(path, save(columns))
        return Baseline.from_columns(columns)


def choose_threshold(task: Task, config: TaskConfig, baseline: Baseline | None = None) -> float:
    """Return the user's threshold, or the task's fixed one.

    "auto" is the larger of the task's least and the baseline's 99th percentile. That is laxer for a worse model.
    """
    if config.threshold != "auto" or task.reference is not None:
        task.check()
        return float(task.fixed_threshold if config.threshold in ("auto", None) else config.threshold)
    baseline = baseline or measure_baseline(task, config.baseline_samples)
    # In a scene that can be surveyed, the worst errors come from what changes with each draw, and no pose repeats them.
    highest = task.severity_cap / 4 if task.has_attributes else np.inf
    threshold = max(float(task.least_threshold), min(baseline.percentile(99), highest))
    if threshold >= task.severity_cap:
        raise PexError(f"over 1% of ordinary poses are off by {threshold:.0f} or more. Give --threshold a number.")
    return threshold
