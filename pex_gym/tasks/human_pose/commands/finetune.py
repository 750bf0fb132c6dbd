"""Fine-tune a pose estimator beside its controls, and test it on photographs and in a scene that training never saw."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from pex_gym.core.errors import PexError, require
from pex_gym.core.settings import Options
from pex_gym.tasks.human_pose.commands.finetune_records import Finetuning
from pex_gym.tasks.human_pose.commands.finetune_sections import finetuning_page, finetuning_text
from pex_gym.tasks.human_pose.config import HumanPoseConfig
from pex_gym.training.options import TrainingConfig
from pex_gym.workflows.command import Command
from pex_gym.workflows.options import COMMON, ExamineConfig


class FinetuneConfig(TrainingConfig, ExamineConfig):
    task: HumanPoseConfig
    curriculum: Literal["mixed", "easy", "standard", "hard", "random", "none"] = "mixed"
    """mixed is easy, standard and, with three loops or more, hard. random takes as many renders at random, with no
    search. none trains on photographs alone."""
    no_controls: bool = False
    """Do not also train with random renders and with no simulator."""
    batch_size: int = Field(8, ge=1, le=4096)
    """Pictures in each step."""
    share: float = Field(0.25, ge=0, le=1)
    """Of each batch that comes from the adversary set."""
    discount: float = Field(0.05, gt=0, le=1)
    """What the learning rate is multiplied by. Unless it is given, heat maps and SimCC have 0.3."""
    loops: int = Field(2, ge=1, le=1000)
    """Times to examine the model and then train it."""
    steps: int = Field(250, ge=1, le=10**8)
    """Training steps in each loop."""
    samples: int = Field(25, ge=1, le=100_000)
    """Added to the adversary set from each failure mode."""
    freeze: float | None = Field(None, ge=0, lt=1)
    """The share of the weight tensors, counted from the input, to leave as they are. By default none, but 0.15 for
    heat maps and SimCC, and BlazePose trains only its regression head."""
    data: Path | None = None
    """Your training set, in a form that pex evaluate reads; by default ordinary poses in varied scenes."""
    images: Path | None = None
    """The folder of its pictures, if they are not where its layout puts them."""
    photos: Path | None = None
    """A folder of unlabelled photographs of people. The model labels them itself, where its views of one agree."""
    photo_share: float | None = Field(None, ge=0, le=1)
    """Of the original data that those replace; by default all of the ordinary renders, or half of --data."""
    validation: Path | None = None
    """Labelled photographs, in a form that pex evaluate reads. They choose the model, and refuse one that is worse."""
    validation_images: Path | None = None
    """The folder of their pictures, if they are not where the layout puts them."""
    augment: float = Field(0.7, ge=0, le=1)
    """The chance that a picture is turned, and that it is recoloured and partly covered. At 0 none is mirrored."""
    turn: float = Field(180, ge=0, le=180)
    """The most degrees that it is turned by, either way."""
    agents: int = Field(16, ge=1, le=10_000)
    """Failure modes to find in each loop."""
    budget: int | None = Field(400, ge=20, le=10**9)
    """The most queries for each loop's search."""
    search: Any = "scout"
    """The searcher of each loop."""
    certificate_samples: int = Field(10, ge=10, le=100_000)
    """Fresh samples that certify and measure each region."""
    test_budget: int = Field(1000, ge=20, le=10**9)
    """Queries for each search in the test of each model."""
    test_samples: int | None = Field(None, ge=100, le=1_000_000)
    """Ordinary poses in that test; by default as many as --baseline-samples."""
    test_seeds: int = Field(1, ge=1, le=1000)
    """Searches in the test."""

    task_defaults: ClassVar[Options] = {"baseline_samples": 1000}
    file_options = ("data", "images", "photos", "validation", "validation_images")


def finetune(config: FinetuneConfig) -> Finetuning:
    """Fine-tune a copy of the target, which is never changed."""
    if config.task.ray_address or "difficulty" in config.task.given():
        raise PexError("finetune runs in one process, at the difficulties of --curriculum. Leave the other option out.")
    if config.curriculum == "none" and not (config.photos or config.data):
        raise PexError("--curriculum none trains on photographs alone. Add --photos or --data.")
    if config.validation_images and not config.validation:
        raise PexError("--validation-images is for the labels of --validation. Add that, or leave this out.")
    return require("pex_gym.tasks.human_pose.training.experiment", "torch").Experiment(config).run()


FINETUNE = Command(
    FinetuneConfig,
    finetune,
    finetuning_text,
    "--target model.onnx --photos my_photos --validation labels.json --out runs/tuned",
    finetuning_page,
    leading=("target",),
    common=("photos", "validation", "data", "loops", "steps", *COMMON),
    hidden=("task", "difficulty", "ray_address", "preset"),
)
