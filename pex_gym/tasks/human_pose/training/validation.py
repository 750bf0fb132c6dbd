"""Labelled photographs that judge a model and never train it. One half chooses among models, and the other measures."""

from pathlib import Path

import numpy as np

from pex_gym.core.errors import PexError
from pex_gym.datasets.crops import place_crops, read_crops
from pex_gym.datasets.omissions import omissions
from pex_gym.datasets.people import People
from pex_gym.io.cache import file_hash, json_hash
from pex_gym.io.console import progress, tell
from pex_gym.targets.pipeline import Arrays
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.commands.evaluate import EvaluateConfig
from pex_gym.tasks.human_pose.commands.evaluation_people import choose_people
from pex_gym.tasks.human_pose.commands.evaluation_records import Scores
from pex_gym.tasks.human_pose.commands.evaluation_statistics import summarise
from pex_gym.tasks.human_pose.photographs import score, shared_joints
from pex_gym.tasks.human_pose.scoring import Scorer
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.human_pose.truth3d import Truth3d

_FEWEST_PICTURES = 20
_MOST_PEOPLE = 4000


def _merit(scores: Scores) -> float | None:
    """PCK, or for a model with no 2D output, minus its MPJPE."""
    return scores.pck if scores.pck is not None or scores.mpjpe is None else -scores.mpjpe


class Validation:
    """The people of the data set `path`, scored as `pex evaluate` scores them. `before` is the target's results."""

    def __init__(self, path: Path, images: Path | None, task: HumanPoseTask) -> None:
        choice = choose_people(EvaluateConfig.create(data=path, images=images, limit=_MOST_PEOPLE), [task])
        for note in (*map(str, omissions(choice.left_out)), *choice.notes):
            tell(f"{path}: {note.replace('--limit and --extreme', 'The limit of --validation')}")
        self.people = choice.people
        files, picture = np.unique(self.people.files, return_inverse=True)
        if len(files) < _FEWEST_PICTURES:
            raise PexError(f"{path} has {len(files)} usable pictures, and --validation needs {_FEWEST_PICTURES}.")
        self._hashes = {file_hash(Path(file)) for file in files}
        self._sizes = {Path(file).stat().st_size for file in files}
        self.fingerprint = json_hash([sorted(self._hashes), np.nan_to_num(self.people.keypoints2d).tolist()])
        halves = np.random.default_rng(0).permutation(len(files))[picture] % 2
        self.choosing = np.flatnonzero(halves == 0)
        self.measuring = np.flatnonzero(halves == 1)

        body = task.stage.body
        regressor = task.config.h36m_regressor
        if not (joints := shared_joints(self.people, [task.target], body, regressor)):
            raise PexError(f"{path} and the target have no joints in common. It labels {', '.join(self.people.names)}.")
        self._crops = place_crops(self.people, task.target.spec)
        scorer = Scorer(body, task.target, regressor, joints)
        self._truth = Truth3d(scorer, self.people.seen_through(self._crops), regressor)
        self._workers = task.workers
        self.before = self.results(task.target)
        if any(_merit(summarise(self.before, rows)) is None for rows in (self.choosing, self.measuring)):
            raise PexError(f"the target gives only 3D joints, and {path} has no 3D labels. Give --validation others.")

    def without_these(self, people: People) -> People:
        """Leave out the `people` whose picture is one of these, under any name."""
        paths = {file: Path(file) for file in people.files.tolist()}
        same = [
            file
            for file, path in paths.items()
            if path.stat().st_size in self._sizes and file_hash(path) in self._hashes
        ]
        return people.leaving_out(np.isin(people.files, same), "the picture is also in --validation")

    def results(self, target: Target) -> Arrays:
        """Return each person's results, for a target with the original's conventions."""

        def pictures(rows: np.ndarray) -> np.ndarray:
            return read_crops(self.people.files[rows], self._crops[rows], target.spec.size)

        with progress("Validating", len(self.people), "picture") as bar:
            return score(target, self._truth, pictures, self._workers, bar.update)

    def merit(self, results: Arrays, rows: np.ndarray) -> float:
        """Return the one figure that models are ranked by. More is better."""
        return _merit(summarise(results, rows)) or 0.0

    def is_worse(self, results: Arrays) -> bool:
        """Whether `results` are worse than the original's on either half."""
        return any(
            self.merit(results, rows) < self.merit(self.before, rows) for rows in (self.choosing, self.measuring)
        )
