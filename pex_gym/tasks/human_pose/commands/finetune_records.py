"""What `pex finetune` saves. Models are named before, after, and for the controls, random and no_simulator."""

from pydantic import Field

from pex_gym.runs.records import Record, Result
from pex_gym.runs.summary import BaselineSummary
from pex_gym.tasks.human_pose.commands.evaluation_records import Scores


class HeldOutTest(Record):
    """How one model does in the scene that training never saw."""

    threshold: float
    baseline: BaselineSummary
    distinct_modes: float
    by_seed: list[int]


class Difference(Record):
    """The model "after" less another, on the same cases."""

    failure_rate_change: float
    """On ordinary poses in the scene that training never saw."""
    pck_change: float | None = None
    """On the measuring half of the photographs, as is `mpjpe_change`."""
    mpjpe_change: float | None = None
    intervals: dict[str, list[float]]


class Validated(Record):
    """Each model on the two halves of the labelled photographs, with its changes from the original."""

    choosing: dict[str, Scores]
    """These chose the checkpoints and the best model, so they flatter them."""
    measuring: dict[str, Scores]
    steps: dict[str, int]
    """Of each model's best checkpoint."""
    worse: list[str]
    """The models that are worse than the original on either half. They are not saved."""


class Finetuning(Result):
    threshold: float
    results: dict[str, HeldOutTest]
    differences: dict[str, Difference] = Field(default_factory=dict)
    validation: Validated | None = None
    best: str = "after"
    """The model that the choosing half prefers; without photographs, the one that was asked for."""
    passed: bool = True
    """Whether that model is handed over."""
    files: list[str]
    """Its files. The first is its `--target`."""
    other_files: dict[str, list[str]] = Field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        return 0 if self.passed else 1
