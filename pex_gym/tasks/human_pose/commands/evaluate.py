"""Score models on labelled photographs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pex_gym.core.errors import PexError
from pex_gym.core.settings import Commas, Seed, Settings
from pex_gym.datasets.crops import place_crops, read_crops
from pex_gym.datasets.omissions import omissions
from pex_gym.datasets.people import People
from pex_gym.io.console import progress
from pex_gym.runs.folder import Run, vacant_folder
from pex_gym.targets.pipeline import Arrays
from pex_gym.tasks.human_pose.commands.evaluation_people import Choice, choose_people
from pex_gym.tasks.human_pose.commands.evaluation_records import Evaluation
from pex_gym.tasks.human_pose.commands.evaluation_sections import evaluation_page, evaluation_text
from pex_gym.tasks.human_pose.commands.evaluation_statistics import compared
from pex_gym.tasks.human_pose.commands.evaluation_twins import save_pairs, twin_scores
from pex_gym.tasks.human_pose.commands.lift import measure_lift
from pex_gym.tasks.human_pose.commands.real_neighbours import near_modes, saved_poses
from pex_gym.tasks.human_pose.config import HumanPoseConfig
from pex_gym.tasks.human_pose.photographs import score, shared_joints
from pex_gym.tasks.human_pose.scoring import Scorer
from pex_gym.tasks.human_pose.studio import Studio
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.human_pose.truth3d import Truth3d
from pex_gym.tasks.human_pose.twins.comparison import CROPS, Twins
from pex_gym.tasks.human_pose.twins.fitting import fit_people
from pex_gym.tasks.human_pose.twins.pictures import mask_path
from pex_gym.tasks.human_pose.twins.readings import labelled_readings
from pex_gym.workflows.command import Command
from pex_gym.workflows.names import distinct_names, model_names
from pex_gym.workflows.options import RunConfig
from pex_gym.workflows.recording import protocol
from pex_gym.workflows.report import build_report


class EvaluateConfig(Settings):
    data: Path
    """A COCO .json, a HumanData or SPIN .npz, or the folder of LSP, LSPET, 3DPW, AIST++ or an export."""
    target: Annotated[tuple[Any, ...], Commas, Field(min_length=1, max_length=50)] = ("blazepose",)
    """The models, separated by commas. The later ones are compared with the first. By default blazepose."""
    name: Annotated[tuple[str, ...], Commas] = ()
    """What to call each, separated by commas; by default its file's or its function's name."""
    description: Any = HumanPoseConfig.field_of("description")
    skip_check: bool = HumanPoseConfig.field_of("skip_check")
    images: Path | None = None
    """The folder of its pictures, if they are not where its layout puts them."""
    split: Literal["test", "validation", "train"] | None = None
    """Of 3DPW or LSP. By default their test split, or with --subset whatever that lists."""
    subset: Path | None = None
    """A CSV file whose column "file" lists the pictures to use. Results are also given by each other column."""
    extreme: int | None = Field(None, ge=0, le=31)
    """Use only poses with more than this many latent values past 1. The paper's extreme subset is 15."""
    limit: int = Field(40_000, ge=1, le=1_000_000)
    """The most people to score, chosen at random."""
    run: Path | None = None
    """An examination of the first model: find the real poses most like its failure modes."""
    neighbours: int = Field(5, ge=1, le=1000)
    """For each mode."""
    twins: int = Field(0, ge=0, le=5000)
    """Also score the first model on the synthetic twins of this many people."""
    masks: Path | None = None
    """For twins: where each person shows, as MASKS/<the picture's folder>/<its name>.png."""
    show_photographs: bool = False
    """For twins: put some of your photographs in the run and its report, each beside its twin."""
    body: Path | None = HumanPoseConfig.field_of("body")
    h36m_regressor: Path | None = HumanPoseConfig.field_of("h36m_regressor")
    prior: Path | None = HumanPoseConfig.field_of("prior")
    out: Path | None = RunConfig.field_of("out")
    seed: Seed = RunConfig.field_of("seed")
    workers: int | None = HumanPoseConfig.field_of("workers")
    device: str = HumanPoseConfig.field_of("device")


def _scored(truth: Truth3d, task: HumanPoseTask, crops: np.ndarray, done: Callable[[int], Any]) -> Arrays:
    def pictures(rows: np.ndarray) -> np.ndarray:
        return read_crops(truth.people.files[rows], crops[rows], task.target.spec.size)

    return score(task.target, truth, pictures, task.workers, done)


def _twins(people: People, task: HumanPoseTask, masks: Path | None) -> Twins:
    for mask in (mask_path(masks, Path(file)) for file in people.files) if masks else ():
        if not mask.is_file():
            raise PexError(f"the mask {mask} is missing. Add it, or leave out --masks.")
    body = task.stage.body
    readings = labelled_readings(people, body) if people.has_bodies else fit_people(people, body, task.workers)
    return Twins(people, readings, place_crops(people, task.target.spec), task.target, Studio(body), masks)


def _caveats(name: str, results: Arrays, truth: Truth3d) -> list[str]:
    """Say where a model's figures rest on less than every person and label."""
    notes = [
        f"{name}: {count:,} people lack the labels for {key}, and are NaN in arrays.npz."
        for key in ("error2d", "mpjpe")
        if key in results and (count := np.isnan(results[key]).sum())
    ]
    if truth.lacking:
        needed = " and ".join(filter(None, truth.lacking))
        why = f"For shape too, give --body, with {needed} in its folder." if needed else "The labels have no betas."
        notes.append(f"{name}: the 3D errors are of pose alone, with label and prediction on the mean shape. {why}")
    return notes


def _save_arrays(run: Run, choice: Choice, results: dict[str, Arrays], twins: Arrays) -> None:
    run.write_arrays(
        **twins,
        files=choice.people.files,
        left_out_files=choice.left_out.files,
        left_out_reasons=np.asarray(choice.left_out.left_out, str),
        **{f"{index}_{key}": value for index, own in enumerate(results.values(), 1) for key, value in own.items()},
    )


def evaluate(config: EvaluateConfig) -> Evaluation:
    if (config.masks or config.show_photographs) and not config.twins:
        raise PexError("--masks and --show-photographs are for twins. Add --twins N.")
    folder = vacant_folder(config.out, "evaluate")
    modes = saved_poses(config.run) if config.run else None
    shared = {key: value for key, value in config if key in HumanPoseConfig.model_fields and key != "images"}
    tasks = [
        HumanPoseTask(HumanPoseConfig.create(**shared | {"target": target, "name": name, "scene": "paper"}))
        for target, name in zip(config.target, model_names(config.name, len(config.target)), strict=True)
    ]
    choice = choose_people(config, tasks)
    people = choice.people
    body = tasks[0].stage.body
    targets = [task.target for task in tasks]
    if not (joints := shared_joints(people, targets, body, config.h36m_regressor)):
        raise PexError(f"{config.data} and the targets have no joints in common. It labels {', '.join(people.names)}.")
    for task in tasks:
        task.check()
    twinned = np.sort(np.random.default_rng(config.seed).permutation(len(people))[: config.twins])
    twins = _twins(people[twinned], tasks[0], config.masks) if config.twins else None

    results: dict[str, Arrays] = {}
    extras: dict[str, Any] = {}
    twin_arrays: Arrays = {}
    notes = list(choice.notes)
    pictures = len(tasks) * len(people) + CROPS * len(twins.readings if twins else ())
    with progress("Evaluating", pictures, "picture") as bar:
        for name, task in zip(distinct_names([task.name for task in tasks], config.target), tasks, strict=True):
            scorer = Scorer(body, task.target, config.h36m_regressor, joints)
            crops = place_crops(people, task.target.spec)
            truth = Truth3d(scorer, people.seen_through(crops), config.h36m_regressor)
            results[name] = _scored(truth, task, crops, bar.update)
            notes += _caveats(name, results[name], truth)
            if task is tasks[0] and modes:
                extras["near_modes"] = near_modes(modes, truth.people, results[name], config.neighbours)
                errors = results[name][extras["near_modes"].measure if "error2d" not in results[name] else "error2d"]
                extras["lift"] = measure_lift(modes, people, errors, task.target.spec.framing == "hips")
                if not extras["lift"]:
                    notes.append("Lift needs all 12 limb joints, on over 20 people for each mode.")
            if task is tasks[0] and twins:
                synthetic, typical = twins.results(scorer, config.h36m_regressor, task.workers, bar.update)
                real = {key: value[twinned] for key, value in results[name].items()}
                extras["twins"] = twin_scores(twins.readings, real, synthetic, typical)
                twin_arrays = {"twin_people": twinned} | {f"twin_{key}": value for key, value in synthetic.items()}
                twin_arrays |= {f"twin_typical_{key}": value for key, value in typical.items()}

    evaluation = Evaluation(
        protocol=protocol(None, config, targets=[target.protocol() for target in targets], scored_joints=joints),
        skipped=len(choice.left_out),
        left_out=omissions(choice.left_out),
        notes=notes,
        results=compared(results, np.arange(len(people))),
        groups={name: compared(results, rows) for name, rows in choice.groups.items()},
        **extras,
    )
    with Run.claim(folder, evaluation.protocol) as run:
        run.attach({f"target-{number}.toml": target.description() for number, target in enumerate(targets, 1)})
        _save_arrays(run, choice, results, twin_arrays)
        if twins and config.show_photographs:
            evaluation = evaluation.changed(twins=extras["twins"].changed(pictures=save_pairs(run, twins)))
        result = run.write("evaluate.json", evaluation)
        build_report(folder)
    return result


EVALUATE = Command(
    EvaluateConfig,
    evaluate,
    evaluation_text,
    "lspet --target blazepose,runs/tuned/model.tflite",
    evaluation_page,
    positional=("data",),
)
