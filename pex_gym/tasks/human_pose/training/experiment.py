"""Train a model and its controls, test them side by side, and hand over the one to keep."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pex_gym.agents.reinforce import Reinforce
from pex_gym.core.metrics import bootstrap_interval
from pex_gym.io.console import progress, tell
from pex_gym.runs.folder import Run, vacant_folder
from pex_gym.runs.journal import Journal, Journalled
from pex_gym.search.baseline import Baseline, choose_threshold
from pex_gym.search.sampling import ordinary_latents
from pex_gym.search.search import Search
from pex_gym.targets.pipeline import Arrays
from pex_gym.targets.pose.target import Target
from pex_gym.tasks.human_pose.commands.evaluation_statistics import compared, summarise
from pex_gym.tasks.human_pose.commands.finetune import FinetuneConfig
from pex_gym.tasks.human_pose.commands.finetune_records import Difference, Finetuning, HeldOutTest, Validated
from pex_gym.tasks.human_pose.conventions.loading import load_estimator
from pex_gym.tasks.human_pose.training.curriculum import PoseCurriculum
from pex_gym.tasks.human_pose.training.grid_losses import GRID_DECODERS
from pex_gym.tasks.human_pose.training.losses import check_trainable
from pex_gym.tasks.human_pose.training.scenes import HELD_OUT, Scenes, task_of
from pex_gym.tasks.human_pose.training.sources import gather
from pex_gym.tasks.human_pose.training.validation import Validation
from pex_gym.training import students
from pex_gym.workflows.examine import Examination
from pex_gym.workflows.recording import protocol, resumably
from pex_gym.workflows.training import train

#: The paper's discount is for a regressor. The first layers have the largest maps, so they cost the most to train.
_FOR_GRIDS = {"discount": 0.3, "freeze": 0.15, "optimiser": "muon"}
_TEST_SEED = 2**48  # past any that a loop's survey or search has


@dataclass(frozen=True, eq=False)
class _Outcome:
    """How one model did."""

    test: HeldOutTest
    failing: np.ndarray  #: for each ordinary pose of the test
    photographs: Arrays  #: for each person of the validation, if there is one


class Experiment:
    """One run of `pex finetune`. Everything that can be refused is refused before its folder is made."""

    def __init__(self, config: FinetuneConfig) -> None:
        self.folder = vacant_folder(config.out, "finetune", config.resume)
        self.original = load_estimator(config.task)
        check_trainable(self.original)
        students.trainable_copy(self.original, config.freeze)  # refuses a model with no weights to train
        if self.original.spec.decoder in GRID_DECODERS:
            config = config.changed(**_FOR_GRIDS | config.given())
        self.config = config
        self.scenes = Scenes(config)
        task = task_of(self.scenes.varied(self.original))
        task.check()
        Examination(self.scenes.searched(self.original, out=self.folder / "loop-1"), task)  # refuses bad options
        self.validation = Validation(config.validation, config.validation_images, task) if config.validation else None
        self.data, self.sources = gather(config, task, self.validation)
        if self.validation:
            self.sources["validation_sha256"] = self.validation.fingerprint

    def curricula(self) -> dict[str, PoseCurriculum]:
        """Return each model to train, by its name in the result. A control that is the model itself is left out."""
        config = self.config
        controls = {"random": "random"} | ({"no_simulator": "none"} if config.photos or config.data else {})
        kinds = {name: kind for name, kind in controls.items() if kind != config.curriculum and not config.no_controls}
        return {"after": PoseCurriculum(self.scenes, self.data, config.curriculum, self.folder)} | {
            name: PoseCurriculum(self.scenes, self.data, kind, self.folder / name) for name, kind in kinds.items()
        }

    def train(self, curriculum: PoseCurriculum) -> int:
        """Return the step whose weights are kept: the last, or the best on the choosing half of the photographs."""
        curriculum.folder.mkdir(exist_ok=True)
        if not (validation := self.validation):
            return train(curriculum, self.config, curriculum.folder)

        def merit() -> float:
            return validation.merit(validation.results(curriculum.deployed()), validation.choosing)

        return train(curriculum, self.config, curriculum.folder, merit)

    def _test(self, target: Target, threshold: float | None, journal: Journal) -> tuple[HeldOutTest, np.ndarray]:
        """Score ordinary poses, the same for every model, and search afresh with no cap on the number of modes."""
        config = self.config
        own = self.scenes.held_out(target)
        task = Journalled(task_of(own), journal)
        samples = config.test_samples or own.task.baseline_samples
        counts = []
        with progress("Testing", samples + config.test_seeds * config.test_budget) as bar:
            # A survey's draws will not do: the loops' searches start from them.
            latents, seeds = ordinary_latents(task, samples, np.random.default_rng(_TEST_SEED), bounded=False)
            outcome = task.evaluate(task.decode(latents), seeds)
            bar.update(samples)
            baseline = Baseline(
                latents, seeds, outcome.score, outcome.severity, outcome.answered, task.measurements(outcome)
            )
            threshold = threshold or choose_threshold(task, own.task, baseline)
            for seed in range(config.test_seeds):
                search = Search(task, threshold, config.test_budget, _TEST_SEED + seed, on_queries=bar.update)
                counts.append(len(search.play(Reinforce()).modes))
        test = HeldOutTest(
            threshold=threshold,
            baseline=baseline.summary(task, threshold),
            distinct_modes=float(np.mean(counts)),
            by_seed=counts,
        )
        return test, baseline.severity > threshold

    def _outcome(self, target: Target, threshold: float | None, journal: Journal) -> _Outcome:
        photographs = self.validation.results(target) if self.validation else {}
        return _Outcome(*self._test(target, threshold, journal), photographs)

    def _difference(self, after: _Outcome, other: _Outcome) -> Difference:
        gaps = after.failing.astype(float) - other.failing
        difference = Difference(
            failure_rate_change=gaps.mean(), intervals={"failure_rate_change": bootstrap_interval(np.mean, gaps)}
        )
        if not self.validation:
            return difference
        scores = summarise(after.photographs, self.validation.measuring, other.photographs)
        keys = [key for key in ("pck_change", "mpjpe_change") if key in scores.intervals]
        intervals = difference.intervals | {key: scores.intervals[key] for key in keys}
        return difference.changed(**{key: getattr(scores, key) for key in keys}, intervals=intervals)

    def _choose(self, outcomes: dict[str, _Outcome], steps: dict[str, int]) -> tuple[str, Validated | None]:
        """Return the best of the trained models, and how they did on the photographs."""
        if not (validation := self.validation):
            return "after", None
        results = {name: outcome.photographs for name, outcome in outcomes.items()}
        best = max(steps, key=lambda name: validation.merit(results[name], validation.choosing))
        return best, Validated(
            choosing=compared(results, validation.choosing),
            measuring=compared(results, validation.measuring),
            steps=steps,
            worse=[name for name in steps if validation.is_worse(results[name])],
        )

    def _hand_over(self, curricula: dict[str, PoseCurriculum], best: str, worse: list[str]) -> dict[str, list[str]]:
        """Save the best model in the run's folder, and the others in theirs. If the best is worse, save none."""
        files = {}
        for name, curriculum in curricula.items():
            if name not in worse and best not in worse:
                folder = Path() if name == best else Path(name)
                saved = students.save_model(curriculum.student, self.original, self.folder / folder)
                files[name] = [(folder / file).as_posix() for file in saved]
        return files

    def run(self) -> Finetuning:
        identity = protocol(self.data.task, self.config, answers=(), held_out=HELD_OUT, **self.sources)

        def work(run: Run, journal: Journal) -> Finetuning:
            curricula = self.curricula()
            steps = {}
            for number, (name, curriculum) in enumerate(curricula.items(), 1):
                tell(f"Training {number} of {len(curricula)}: --curriculum {curriculum.kind}.")
                steps[name] = self.train(curriculum)
            outcomes = {"before": self._outcome(self.original, None, journal)}
            threshold = outcomes["before"].test.threshold
            for name, curriculum in curricula.items():
                outcomes[name] = self._outcome(curriculum.deployed(), threshold, journal)
                curriculum.discard()
            best, validated = self._choose(outcomes, steps)
            files = self._hand_over(curricula, best, validated.worse if validated else [])
            after = outcomes["after"]
            result = Finetuning(
                protocol=identity,
                threshold=threshold,
                results={name: outcome.test for name, outcome in outcomes.items()},
                differences={name: self._difference(after, own) for name, own in outcomes.items() if own is not after},
                validation=validated,
                best=best,
                passed=best in files,
                files=files.pop(best, []),
                other_files=files,
                complete=True,
            )
            return run.write("finetune.json", result)

        return resumably(self.folder, identity, self.config.resume, "finetune.json", Finetuning, work)
