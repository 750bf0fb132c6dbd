"""The human-pose task."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from pex_gym.compute.devices import GPU_BATCH, simulator_device
from pex_gym.compute.kernels import summing_kernel
from pex_gym.compute.parallel import batches, shards, thread_map, usable_cores
from pex_gym.core.errors import PexError
from pex_gym.core.task import Columns, Evaluation, Explanation, Panel, Task, rises
from pex_gym.io.cache import json_hash
from pex_gym.targets.pipeline import concurrency_for, joined, put_to_target
from pex_gym.tasks.human_pose.config import ERROR_CAP, EVERYDAY, PAPER, THRESHOLDS, HumanPoseConfig
from pex_gym.tasks.human_pose.conventions.bench import Bench
from pex_gym.tasks.human_pose.conventions.loading import load_estimator
from pex_gym.tasks.human_pose.explain import explain
from pex_gym.tasks.human_pose.measurements import side_errors, survey_maps
from pex_gym.tasks.human_pose.scene import Values, select
from pex_gym.tasks.human_pose.scoring import VISIBLE, Scorer
from pex_gym.tasks.human_pose.sources import Sources, on_gpu
from pex_gym.tasks.human_pose.stage import Posed, Stage
from pex_gym.tasks.human_pose.suite.experience import everyday_experience
from pex_gym.tasks.human_pose.twins.hotspots import Hotspots
from pex_gym.tasks.human_pose.twins.scene import PhotographedScene
from pex_gym.tasks.human_pose.wiring import Diagnosis, diagnose


@summing_kernel
def _distances(a: np.ndarray, b: np.ndarray, joints: int) -> np.ndarray:
    """MPJPE over the first `joints` triples, or the greatest difference in any later coordinate if that is more."""
    out = np.empty((len(a), len(b)))
    for n in range(len(a)):
        for m in range(len(b)):
            total = 0.0
            for j in range(joints):
                x, y, z = (
                    a[n, j] - b[m, j],
                    a[n, joints + j] - b[m, joints + j],
                    a[n, 2 * joints + j] - b[m, 2 * joints + j],
                )
                total += np.sqrt(x * x + y * y + z * z) / joints
            for k in range(3 * joints, a.shape[1]):
                total = max(total, abs(a[n, k] - b[m, k]))
            out[n, m] = total
    return out


class HumanPoseTask(Task):
    """Score is the 2D error and severity the criterion's error, both in millimetres."""

    ranking_distance = 200.0  # at 100 mm, most "distinct" modes are one pose to a person
    severity_cap = ERROR_CAP
    valid_is_costly = True
    severity_alias = "mpjpe"

    def __init__(self, config: HumanPoseConfig) -> None:
        sources = Sources(config)
        self.scene = sources.scene
        self.bench = Bench(sources.body, config.h36m_regressor, config.renderer, config.workers or usable_cores())
        self.target = load_estimator(config, self.bench)
        self.name = config.name or self.target.name
        self.scorer = Scorer(sources.body, self.target, config.h36m_regressor, config.joints)
        self.stage = sources.stage(self.target.spec, self.scorer.names)
        self.assets = sources.assets
        gpu = simulator_device(self.target.device, config.device, config.renderer)
        self.gpu_stage = on_gpu(self.stage, gpu) if gpu else None  #: the same stage, on the GPU that the target is on
        self.criterion = config.criterion or ("3d" if self.scorer.has_3d and config.scene == PAPER else "2d")
        if self.criterion == "3d" and not self.scorer.has_3d:
            raise PexError(f"target {self.target.name!r} has no 3D output. Use --criterion 2d.")
        # One picture does not show a person's height, so a model is not blamed for it when the shape is not the mean.
        scaled = self.criterion == "3d" and bool({"shape", "gender"} & self.scene.settings.keys())
        self.deciding_error = f"error{self.criterion}{'_scaled' * scaled}"

        self.config = config
        self.workers = config.workers or usable_cores()
        self.search_space = self.scene.search_space
        self.region_space = self.scene.region_space
        self.neutral = self.scene.neutral
        self.factors = self.scene.factors
        self.least_threshold = sources.level.threshold
        self.concurrency = concurrency_for(self.target, self.workers)
        self.repeatable = bool(self.target.fingerprint) and isinstance(config.renderer, str)
        self.merge_distance = self.scene.merge_distance
        self.anatomy = self.scene.anatomy()
        if config.scene == EVERYDAY and self.anatomy:
            self.experience = everyday_experience(self.scene.places, self.scorer.names)
        self._markers = sources.body.markers(self.scorer.names)

    @property
    def fixed_threshold(self) -> float:
        return THRESHOLDS[self.criterion]

    def decode(self, latents: np.ndarray) -> np.ndarray:
        return self.scene.decode(latents)

    def ordinary(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.scene.ordinary(rng, count)

    def describe(self, parameters: np.ndarray) -> np.ndarray:
        """Return the scored joints, root-aligned, in millimetres; then the other searched factors."""
        others = self.scene.beside_joints(parameters)
        if not self.scene.angles:
            return others
        joints = self.scene.joints(self._markers, parameters)
        millimetres = 1000 * (joints - self.scorer.root(joints))
        return np.hstack([millimetres.swapaxes(1, 2).reshape(len(joints), 3 * joints.shape[1]), others])

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _distances(a, b, len(self.scorer.names) if self.scene.angles else 0)

    def _inside(self, parameters: np.ndarray) -> np.ndarray:
        return np.all(self.region_space.clip(parameters) == parameters, axis=1)

    def values(self, parameters: np.ndarray, seeds: np.ndarray) -> Values:
        """Return the value of every factor in each scene."""
        return self.scene.values(self.region_space.clip(np.nan_to_num(parameters)), seeds)

    def valid(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        valid = self._inside(parameters)
        if valid.any():
            stage = self.gpu_stage or self.stage
            values = self.values(parameters[valid], seeds[valid])
            valid[valid] = np.concatenate(self._in_parts(stage, stage.possible, values))
        return valid

    def attributes(self, parameters: np.ndarray, seeds: np.ndarray) -> Columns:
        if self.config.scene == PAPER:
            return {}
        return joined(self._in_parts(self.stage, self.stage.attributes, self.values(parameters, seeds)))

    def concealed(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """A joint outside the crop counts whole, and a hidden one half."""
        flags = np.concatenate(self._in_parts(self.stage, self.stage.visibility, self.values(parameters, seeds)))
        return 1 - flags[:, self.scorer.body_rows].mean(axis=1) / VISIBLE

    def hotspots(self, surveyed: np.ndarray, severities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not (isinstance(self.scene, PhotographedScene) and self.scene.angles and self.criterion == "2d"):
            return super().hotspots(surveyed, severities, rng)
        upright = self.target.spec.framing == "hips"
        return Hotspots(self.scene, self.stage.body, upright).ranked(surveyed, severities, rng)

    def _in_parts[T](self, stage: Stage, work: Callable[[Posed, Values], T], values: Values) -> list[T]:
        """Pose a few scenes at a time, and do `work` on them."""
        count = len(values["seed"])
        on_host = stage.poses_on_host
        parts = shards(count, self.workers, 32) if on_host else batches(count, 8 * GPU_BATCH)
        scenes = [select(values, rows) for rows in parts]
        return thread_map(lambda scene: work(stage.pose(scene), scene), scenes, self.workers if on_host else 1)

    def pictures(self, parameters: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        values = self.values(parameters, seeds)
        return self.stage.draw(self.stage.pose(values), values)

    def _evaluate(self, parameters: np.ndarray, seeds: np.ndarray) -> Evaluation:
        return self.observe(self.values(parameters, seeds), self._inside(parameters))

    def observe(self, values: Values, wanted: np.ndarray) -> Evaluation:
        """Put to the target those `wanted` scenes of `values` that are possible."""
        valid, stage = wanted.copy(), self.gpu_stage or self.stage

        def photograph(rows: np.ndarray) -> dict[str, np.ndarray]:
            scene = select(values, rows)
            posed = stage.pose(scene)
            valid[rows] = kept = stage.possible(posed, scene)
            if not kept.any():
                return {}
            if not kept.all():
                posed, scene = posed[kept], select(scene, kept)
            shot = {"true": posed.keypoints, "cameras": posed.cameras, "images": stage.draw(posed, scene)}
            flags = stage.scored_visibility(posed)
            return shot if flags is None else shot | {"flags": flags}

        seen = put_to_target(self.target, photograph, np.flatnonzero(valid), self.workers, not stage.poses_on_host)
        if not seen:
            return Evaluation(np.zeros(len(valid)), np.zeros(len(valid)), valid, valid.copy())
        arrays = {}
        for key, value in self.scorer(seen, seen["true"], seen["cameras"], seen.get("flags")).items():
            arrays[key] = np.zeros((len(valid), *value.shape[1:]), value.dtype)
            arrays[key][valid] = value
        return Evaluation(arrays["error2d"], arrays[self.deciding_error], valid, arrays.pop("answered"), arrays)

    def explain(self, parameters: np.ndarray, seed: int, outcome: Evaluation) -> Explanation:
        values = self.values(parameters[None], np.array([seed]))
        return explain(self.stage, self.scorer, values, outcome, self.criterion, self.scene.stated())

    @functools.cached_property
    def diagnosis(self) -> Diagnosis:
        """What the target makes of easy poses. These few calls are not queries of the task."""
        return diagnose(self.bench, self.target, self.name)

    def check(self) -> None:
        if not self.config.skip_check and self.diagnosis.problem:
            raise PexError(self.diagnosis.problem)

    def attachments(self) -> dict[str, str]:
        return {"target.toml": self.target.description()}

    def baseline_facts(self) -> dict[str, Any]:
        return {} if self.config.skip_check else {"wiring_notes": self.diagnosis.notes}

    def measurements(self, outcome: Evaluation) -> Columns:
        return side_errors(outcome, self.scorer.names) | survey_maps(outcome, self.scorer.names)

    def panels(self, parameters: np.ndarray, seeds: np.ndarray, outcome: Evaluation) -> list[Panel]:
        found = outcome.prediction
        return [
            Panel(image, found["true2d"][row], found["keypoints2d"][row] if outcome.answered[row] else None)
            for row, image in enumerate(self.pictures(parameters, seeds))
        ]

    def error_facts(self, score: np.ndarray, severity: np.ndarray, measurements: Columns) -> dict[str, float]:
        facts = {"over_90mm": np.mean(severity > 90), "median_2d": np.median(score), "mean_2d": np.mean(score)}
        if "error3d" in measurements:
            facts |= {"median_3d": np.median(measurements["error3d"]), "mean_3d": np.mean(measurements["error3d"])}
        return {key: float(value) for key, value in facts.items()}

    def wrong(self, outcome: Evaluation, threshold: float) -> np.ndarray:
        """A pose that is right in 3D is still wrong if it is far off in the picture."""
        if self.criterion == "2d":
            return outcome.severity > threshold
        in_2d = THRESHOLDS["2d"] * max(threshold / THRESHOLDS["3d"], 1)
        return (outcome.severity > threshold) | (outcome.score > in_2d)

    def regressions(self, old: Mapping[str, float], new: Mapping[str, float], max_rise: float) -> list[str]:
        other = "2d" if self.criterion == "3d" else "3d"
        return super().regressions(old, new, max_rise) + rises(old, new, max_rise, f"median_{other}", f"mean_{other}")

    def shared_options(self, others: Sequence[Task]) -> dict[str, Any]:
        tasks = [self, *cast(Sequence[HumanPoseTask], others)]
        joints = [name for name in self.scorer.names if all(name in task.scorer.names for task in tasks)]
        if not joints:
            raise PexError("these models have no scored joint in common, so they cannot be compared.")
        return {"joints": joints, "criterion": min(task.criterion for task in tasks)}

    def protocol(self) -> dict[str, Any]:
        stage, spec = self.stage, self.target.spec
        own_scene = "own photographs" if self.scene.notes else "own motion"
        return {
            "task": "human-pose",
            "target": self.target.protocol() | {"name": self.name},
            "body_sha256": stage.body.fingerprint,
            "target_body_sha256": self.scorer.model_body.fingerprint,
            "prior_sha256": self.scene.prior.fingerprint,
            "pictures_sha256": self.assets.hashes,
            "joint_limits_sha256": json_hash(stage.limits.round(9).tolist()),
            "joints": list(self.scorer.names),
            "criterion": self.criterion,
            "alignment": {"error2d": "none", "error3d": "root", "error3d_scaled": "root and scale"}[
                self.deciding_error
            ],
            "framing": spec.framing,
            "crop_from": stage.crop_source,
            "scene_name": self.config.scene if self.config.scene in (EVERYDAY, PAPER) else own_scene,
            **({"scene_notes": list(self.scene.notes)} if self.scene.notes else {}),
            "scene_version": self.scene.version,
            "activities": list(self.config.activity),
            "difficulty": (self.config.difficulty or "standard") if self.config.scene == PAPER else None,
            "scene": {
                name: setting.model_dump(mode="json", exclude_defaults=True)
                for name, setting in self.scene.settings.items()
            },
            "renderer": getattr(self.config.renderer, "__name__", str(self.config.renderer)),
        }
