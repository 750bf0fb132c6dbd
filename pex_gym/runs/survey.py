"""The records of a survey: how often a model fails on draws from a scene, and why."""

from pydantic import Field

from pex_gym.runs.records import Example, Record, SavedPanel


class Slice(Record):
    """The draws that one phrase describes."""

    samples: int
    failure_rate: float
    interval: list[float]
    median: float
    measurements: dict[str, float] = Field(default_factory=dict)
    """The medians of the task's further errors."""


class Cause(Record):
    """A condition under which a model fails more often. Its figures are from draws that did not choose it."""

    description: str
    conditions: dict[str, str]
    """A phrase for each of some aspects. All must hold."""
    share: float
    """Of all failures. Causes may overlap."""
    prevalence: float
    """Its share of all draws."""
    samples: int
    failure_rate: float
    interval: list[float]
    failure_rate_elsewhere: float
    examples: list[SavedPanel] = Field(default_factory=list)
    typical: Example | None = None
    """The first of those examples, for the explorer."""


class Confidence(Record):
    """What a model's own confidence says of its failures."""

    cutoff: float
    """The confidence that 95% of its passing answers reach. Under it, or with no answer, a case is flagged."""
    flagged: int
    sure: int
    """The failures that are not flagged."""
    coverage: list[float]
    risk: list[float]
    """The failure rate among each share `coverage` of the cases, taking the most confident."""
