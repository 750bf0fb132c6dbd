"""Gather what a pose estimator is trained on: the simulator, the user's training set and their photographs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pex_gym.core.errors import PexError
from pex_gym.datasets.crops import croppable
from pex_gym.datasets.omissions import check_anyone_kept, omissions
from pex_gym.datasets.people import People
from pex_gym.datasets.reading import read_training_people
from pex_gym.io.console import tell
from pex_gym.tasks.human_pose.commands.finetune import FinetuneConfig
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.human_pose.training.augmentation import Augmentation
from pex_gym.tasks.human_pose.training.data import Photographs, PoseData
from pex_gym.tasks.human_pose.training.teacher import find_people, label
from pex_gym.tasks.human_pose.training.validation import Validation


def _kept(people: People, source: Path) -> np.ndarray:
    check_anyone_kept(people, source)
    for omission in omissions(people):
        tell(f"{source}: {omission}")
    return people.kept


def gather(
    config: FinetuneConfig, task: HumanPoseTask, validation: Validation | None
) -> tuple[PoseData, dict[str, int | str]]:
    """Return the training data, with no picture of `validation` in it, and what a run records of it."""
    target = task.target
    names = task.scorer.names if task.scorer.regresses_body else target.spec.joints
    augmentation = Augmentation(config.augment, np.radians(config.turn))
    usual_share = 0.5 if config.data else 1.0
    photo_share = usual_share if config.photo_share is None else config.photo_share
    data = PoseData(task, names, None, None, photo_share, augmentation)
    record: dict[str, int | str] = {}

    def usable(people: People, source: Path) -> People:
        return people[_kept(validation.without_these(people) if validation else people, source)]

    if config.data:
        people = usable(read_training_people(config.data, config.images, task.stage.body, target.spec), config.data)
        if not set(people.names) & set(names):
            raise PexError(f"nobody in {config.data} has the labelled joints that {target.name!r} needs.")
        data = replace(data, people=Photographs(people, people))
        record["people"] = len(people)
    if config.photos:
        found, record["photos_sha256"] = find_people(config.photos)
        found = usable(croppable(found, target.spec), config.photos)
        labels = label(target, found, augmentation.turn if augmentation.share else 0, task.workers)
        agreed = _kept(labels, config.photos)
        data = replace(data, photos=Photographs(found[agreed], labels[agreed]))
        record["photos"] = int(agreed.sum())
    return data, record
