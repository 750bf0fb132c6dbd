"""The commands and set-ups, in the everyday scene."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from test_everyday import SIZE, draws, everyday

import pex_gym
from pex_gym import Target
from pex_gym.runs.survey import Cause
from pex_gym.tasks.human_pose.commands.finetune import FinetuneConfig
from pex_gym.tasks.human_pose.commands.study_levels import EVERYDAY_STUDIES, PAPER_STUDIES
from pex_gym.tasks.human_pose.everyday.factors import LEGS
from pex_gym.tasks.human_pose.explorer import PoseInspector
from pex_gym.tasks.human_pose.looks import OUTFITS
from pex_gym.tasks.human_pose.sources import on_gpu
from pex_gym.tasks.human_pose.task import HumanPoseTask
from pex_gym.tasks.human_pose.training.curriculum import under_causes
from pex_gym.tasks.human_pose.training.experiment import Experiment
from pex_gym.tasks.human_pose.training.scenes import HELD_OUT
from pex_gym.workflows.options import ExamineConfig

SETUPS = Path(__file__).parents[3] / "envs"


def test_a_runs_modes_are_exported_with_labels_that_lie_on_the_person():
    options = {"skip_check": True, "baseline_samples": 1000, "agents": 1, "region": "none", "workers": 1}
    summary = pex_gym.examine(everyday().target, factors={"background": 0, "clothing": 0}, out="run", **options)
    protocol = summary["protocol"]
    assert (protocol["scene_name"], protocol["criterion"], summary["threshold"]) == ("everyday", "2d", 90)
    assert np.shape(summary["modes"][0]["keypoints2d"]) == (len(protocol["joints"]), 2)
    assert "BlazePose&#39;s detector" in Path("run/report.html").read_text()
    assert pex_gym.export("run", samples=8, workers=1, out="data")["images"] == 8
    coco = json.loads(Path("data/coco.json").read_text())
    assert Image.open(Path("data") / coco["images"][0]["file_name"]).size == (SIZE, SIZE)
    for person in coco["annotations"]:
        points = np.reshape(person["keypoints"], (-1, 3))
        offsets = points[points[:, 2] == 2, :2] - person["bbox"][:2]
        assert (offsets > -3).all() and (offsets < np.add(person["bbox"][2:], 3)).all()


@pytest.mark.parametrize("name", [name for name in EVERYDAY_STUDIES if name not in ("rotation", "joint-range")])
def test_a_studys_levels_are_different_everyday_scenes(name):
    configs = [ExamineConfig.create(**level) for level in EVERYDAY_STUDIES[name].values()]
    assert {config.task.scene for config in configs} == {"everyday"}
    assert len({json.dumps(config.as_json()) for config in configs}) == len(configs) > 1
    if EVERYDAY_STUDIES[name] is not PAPER_STUDIES.get(name):
        task = everyday(**list(EVERYDAY_STUDIES[name].values())[-1])
        assert task.valid(*draws(task, 1)).all()


@pytest.mark.parametrize(
    ("name", "framing"), [("webcam", "upper body only"), ("gait", "legs only"), ("fitness", "whole body")]
)
def test_a_set_up_shows_what_it_says(name, framing):
    task = HumanPoseTask(ExamineConfig.create(env_config=SETUPS / f"{name}.toml", target=everyday().target).task)
    assert np.mean(task.attributes(*draws(task, 24))["framing"] == framing) > 0.65


def test_the_explorers_sliders_move_the_camera_and_say_what_is_impossible():
    inspector = PoseInspector(everyday(), 90)
    controls = {control.label: control for control in inspector.controls()}
    assert {"heading", "framing", "pelvis z (°)"} <= controls.keys()
    before = inspector.ordinary()
    turned = controls["heading"].written(before, 120)
    assert inspector.verdict(turned, inspector.evaluate(turned)).startswith("FAILS")
    assert (inspector.picture(turned, None) != inspector.picture(before, None)).mean() > 0.5
    sunk = controls["elevation"].written(turned, -60)
    assert inspector.verdict(sunk, inspector.evaluate(sunk)) == "Not a possible pose: the camera is under the floor."


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_the_scene_is_the_same_on_a_gpu():
    task = everyday(workers=4)
    parameters, seeds = draws(task, 64)
    on_cpu = task.evaluate(parameters, seeds)
    task.gpu_stage = on_gpu(task.stage, torch.device("cuda:0"))
    found = task.evaluate(parameters, seeds).prediction["keypoints2d"]
    np.testing.assert_allclose(found, on_cpu.prediction["keypoints2d"], atol=0.2)


class Constant(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.points = torch.nn.Parameter(torch.full((17, 2), 16.0))

    def forward(self, images):
        return self.points.expand(len(images), -1, -1)


def test_fine_tuning_keeps_to_the_users_scene_and_teaches_only_what_is_in_the_picture(rng):
    target = Target(Constant(), outputs="keypoints2d", joints="coco-17", size=32)
    options = {"activity": "walking", "factors": {"framing": "legs"}, "skip_check": True, "workers": 1}
    config = FinetuneConfig.create(target=target, curriculum="random", agents=2, samples=2, **options)
    curriculum = Experiment(config).curricula()["after"]
    adversaries = curriculum.failures(0)
    assert adversaries["pose"].shape == (8, 66) and (adversaries["framing"] == LEGS).all()
    scenes = curriculum.data.scenes(100, rng)
    assert curriculum.data.task.scene.settings["clothing"].choices == tuple(
        set(range(OUTFITS)) - {HELD_OUT["clothing"]}
    )
    assert np.abs(scenes["shape"]).max() < max(HELD_OUT["shape"])
    pictures, labels = curriculum.data.batch(adversaries, 16, rng)
    labelled = dict(zip(target.spec.joints, np.isfinite(labels["keypoints2d"][..., 0]).mean(axis=0), strict=True))
    assert len(pictures) == len(labels["keypoints2d"]) > 12
    assert labelled["nose"] < 0.15 and labelled["left_knee"] == 1


def test_fine_tuning_draws_afresh_under_a_cause(rng):
    target = Target(Constant(), outputs="keypoints2d", joints="coco-17", size=32)
    task = HumanPoseTask(ExamineConfig.create(target=target, activity="walking", skip_check=True, workers=1).task)
    cause = Cause.model_construct(conditions={"view": "seen from behind"}, prevalence=0.2)
    scenes = under_causes(task, [cause], 30, rng)
    assert 15 <= len(scenes["seed"]) <= 30 and len(np.unique(scenes["clothing"])) > 10
    assert (np.abs(scenes["heading"]) > 110).all()


def test_a_crop_that_cuts_joints_off_conceals_more():
    shares = []
    for scale in (1.0, 0.5):
        task = everyday(activity="walking", factors={"crop_scale": scale})
        shares.append(task.concealed(*draws(task, 12)))
    assert (shares[1] >= shares[0]).all() and shares[0].mean() < 0.35 and shares[1].mean() > shares[0].mean() + 0.2
