"""The pictures and labels that a pose estimator is fine-tuned on."""

from typing import Any

import numpy as np
import torch

from pex_gym.body.skeleton import JOINTS
from pex_gym.datasets.crops import place_crops, read_crops
from pex_gym.datasets.people import People, by_name
from pex_gym.factors import FACTORS
from pex_gym.task import draw_seeds
from pex_gym.tasks.human_pose.labels import labels
from pex_gym.tasks.human_pose.scene import Values
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.pipeline import Arrays, joined

_EMPTY_SHARE = 0.02  # of pictures show nobody, or a model could mend "not detected" by always saying yes


class PoseData:
    """Makes batches for the joints `names`.

    The original data is `people`, or else ordinary poses in the varied scenes of `task`. A share `photo_share` of it
    is replaced by `photos`, if there are any.
    """

    def __init__(
        self,
        task: HumanPoseTask,
        names: tuple[str, ...],
        people: People | None,
        photos: People | None,
        photo_share: float,
    ) -> None:
        self.task, self.names, self.people, self.photos = task, names, people, photos
        self.photo_share = photo_share if photos else 0.0

    def scenes(self, count: int, rng: np.random.Generator) -> Values:
        """Return ordinary poses in varied scenes."""
        return self.task.values(self.task.decode(self.task.ordinary(rng, count)), draw_seeds(rng, count))

    def restaged(self, values: Values, kept: list[str], rng: np.random.Generator) -> Values:
        """Move half of these scenes to varied ones, but for the factors `kept`, so that a pose is learnt in any."""
        fresh, moved = self.scenes(len(values["seed"]), rng), rng.random((len(values["seed"]), 1)) < 0.5
        return values | {name: np.where(moved, fresh[name], values[name]) for name in FACTORS if name not in kept}

    def batch(self, adversaries: Values, originals: int, rng: np.random.Generator) -> tuple[torch.Tensor, Arrays]:
        """Return pictures, uint8 [B, H, W, 3], and their labels in the target's order of joints."""
        spec, stage = self.task.target.spec, self.task.gpu_stage or self.task.stage
        empty = rng.binomial(originals, _EMPTY_SHARE) if "detected" in spec.outputs else 0
        photos = int(self.photo_share * (originals - empty) + rng.random())
        rest, parts = originals - empty - photos, list[tuple[Any, People]]()
        if values := joined([adversaries, self.scenes(rest, rng) if rest and not self.people else {}]):
            posed = stage.pose(values)
            parts.append((stage.draw(posed, values), labels(stage, posed, values)))
        for source, count in ((self.people, rest), (self.photos, photos)):
            if source and count:
                chosen = source[rng.integers(len(source), size=count)]
                crops = place_crops(chosen, spec, rng)
                parts.append((read_crops(chosen.files, crops, spec.size), chosen.seen_through(crops)))
        if empty:
            indices = self.scenes(empty, rng)["background"][:, 0]
            nobody = People(np.full(empty, ""), self.names, np.full((empty, len(self.names), 2), np.nan))
            parts.append((np.stack([stage.props.background(int(index), spec.size) for index in indices]), nobody))
        device = self.task.target.device
        images = torch.cat([torch.as_tensor(pictures, device=device) for pictures, _ in parts])
        return images, joined([self._labels(people) for _, people in parts])

    def _labels(self, people: People) -> Arrays:
        def given(value: np.ndarray | None, *shape: int) -> np.ndarray:
            return np.full((len(people), *shape), np.nan) if value is None else value

        return {
            "keypoints2d": by_name(people.keypoints2d, people.names, self.names),
            "joints3d": by_name(given(people.joints3d, len(people.names), 3), people.names, self.names),
            "rotations": given(people.rotations, len(JOINTS), 3),
            "betas": given(people.betas, 10),
            "detected": np.isfinite(people.keypoints2d).any(axis=(1, 2)).astype(float),
        }
