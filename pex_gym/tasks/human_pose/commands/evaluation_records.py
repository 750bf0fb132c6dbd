"""What `pex evaluate` saves. docs/real-data.md says what the measures mean."""

from typing import Literal

from pydantic import Field

from pex_gym.datasets.omissions import Omission
from pex_gym.runs.records import Interval, Record, Result


class Scores(Record):
    """One model's results on some people. A change is from the reference: the first model, or the photographs."""

    people: int
    pck: float | None = None
    detected: float | None = None
    error2d: float | None = None
    mpjpe: float | None = None
    pa_mpjpe: float | None = None
    pve: float | None = None
    pck_change: float | None = None
    detected_change: float | None = None
    error2d_change: float | None = None
    mpjpe_change: float | None = None
    pa_mpjpe_change: float | None = None
    pve_change: float | None = None
    intervals: dict[str, list[float]] = Field(default_factory=dict)


class Neighbour(Record):
    """A real pose that is like a mode, with the one error that `NearModes.measure` names."""

    file: str
    distance: float
    mpjpe: float | None = None
    error2d: float | None = None


class ModeNeighbours(Record):
    number: int
    description: str
    similar: list[Neighbour]


class NearModes(Record):
    """The error on the people nearest to a run's modes, against that on the rest."""

    compared_in: Literal["2d", "3d"]
    measure: str
    groups: dict[str, Scores]
    difference: float
    interval: list[float]
    modes: list[ModeNeighbours]


class Lift(Record):
    """The failure rate on the photographs nearest to a run's modes, over that on the rest."""

    lift: float
    interval: list[float]
    near: int
    failure_rate_near: float
    rest: int
    failure_rate_rest: float
    random_lift: float
    """The control: the mean lift of as many random draws from the run's scene."""
    random_range: list[float]
    """It holds 95% of such sets of draws."""


class TwinScores(Record):
    """One model on photographs and on their twins. A person's results are the mean over readings and crops."""

    real: Scores
    synthetic: Scores
    readings: int | None = None
    fit_error: float | None = None
    """The median, over people, of the mean distance in mm between their labels and their likeliest reading."""
    possible: float | None = None
    """The share of the people whose likeliest reading is a possible body."""
    correlation: float | None = None
    """Spearman's, of the error on the photograph and the geometric mean of those on its twins."""
    correlation_interval: Interval = None
    pck: float | None = None
    real_pck: float | None = None
    pictures: list[str] = Field(default_factory=list)


class Evaluation(Result):
    skipped: int
    """How many people could not be scored."""
    left_out: list[Omission] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    results: dict[str, Scores]
    """By model."""
    groups: dict[str, dict[str, Scores]]
    """By group, and then by model."""
    twins: TwinScores | None = None
    near_modes: NearModes | None = None
    lift: Lift | None = None
