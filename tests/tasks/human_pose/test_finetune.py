"""Fine-tuning: its losses, its data, its loop and what it saves."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from paths import DATA
from planted import CONVENTIONS, Oracle, stamp
from scipy.spatial.transform import Rotation
from torch import nn

import pex_gym
from pex_gym import PexError, Target
from pex_gym.body.differentiable import body_keypoints
from pex_gym.body.model import open_body
from pex_gym.core.joints import LIMBS
from pex_gym.targets.loading import load_target
from pex_gym.tasks.human_pose.commands.finetune import FinetuneConfig
from pex_gym.tasks.human_pose.paper.factors import difficulty
from pex_gym.tasks.human_pose.training.experiment import Experiment
from pex_gym.tasks.human_pose.training.losses import PoseLoss, check_trainable
from pex_gym.tasks.human_pose.training.scenes import HELD_OUT
from pex_gym.training import students
from pex_gym.training.loop import Trainer
from pex_gym.training.muon import hidden_matrices, muon_step
from pex_gym.training.options import TrainingConfig
from pex_gym.workflows.training import train


class Mendable(nn.Module):
    """Reads the truth as `Oracle` does, but is far off while a hand is above the head, by a trainable weight."""

    def __init__(self):
        super().__init__()
        self.fault = nn.Parameter(torch.tensor([1.5, 0, 0]))

    def forward(self, images):
        answer = {
            key: torch.tensor(np.nan_to_num(value)).float().clamp(-99, 99)
            for key, value in Oracle()(images.numpy()).items()
        }
        raised = answer["joints3d"][:, 9, 1] < answer["joints3d"][:, 0, 1]
        shift = torch.zeros(17, 1).index_fill(0, torch.tensor(9), 1) * self.fault
        return answer | {"joints3d": answer["joints3d"] + raised[:, None, None] * shift}


PLANTED = {
    "renderer": stamp,
    "threshold": 70,
    "agents": 2,
    "region": "none",
    "loops": 1,
    "steps": 60,
    "batch_size": 4,
    "samples": 20,
    "share": 0.5,
    "learning_rate": 1,
    "discount": 0.1,
    "test_samples": 100,
    "augment": 0,
    "no_controls": True,
    "test_budget": 300,
    "factors": {"clothing": 0, "background": -1},
}


def test_a_planted_fault_is_trained_away_and_the_original_is_untouched(capsys):
    target = Target(Mendable(), **CONVENTIONS)
    result = pex_gym.finetune(target, **PLANTED, out="run")
    assert result["results"]["before"]["distinct_modes"] >= 3 and result["results"]["after"]["distinct_modes"] == 0
    assert target.model.fault.tolist() == [1.5, 0, 0] and target.model.training
    assert load_target(target, {"weights": "run/weights.safetensors"}).model.fault.abs().max() < 0.5
    assert "could not export" in capsys.readouterr().err and list(Path("run/tensorboard").iterdir())
    assert pex_gym.finetune(target, **PLANTED, out="run", resume=True) == result


class Line:
    """A course that fits a line, and notes what it is given."""

    def __init__(self, stop_at=None):
        torch.manual_seed(0)
        self.module = nn.Sequential(nn.Linear(1, 4), nn.Dropout(0.1), nn.Linear(4, 4), nn.Linear(4, 2), nn.Linear(2, 1))
        self.stop_at = stop_at
        self.examined, self.batches = [], []

    def failures(self, loop):
        self.examined.append(loop)
        return {"x": np.full((5, 1), 10.0 + loop)}

    def losses(self, adversaries, originals, rng):
        if len(self.batches) == self.stop_at:
            raise KeyboardInterrupt
        self.batches.append(x := np.vstack([adversaries.get("x", np.zeros((0, 1))), rng.random((originals, 1))]))
        return {"fit": (self.module(torch.tensor(x).float()) - 2 * torch.tensor(x)).square().mean()}


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_the_loop_mixes_a_growing_adversary_set_and_resumes_exactly(optimiser):
    config = TrainingConfig(loops=3, steps=40, optimiser=optimiser)
    whole = Line()
    Trainer(whole, config, Path("whole.safetensors")).run(lambda *_: None)
    rows = np.array(whole.batches)[..., 0]
    assert whole.examined == [0, 1, 2] and abs(np.mean(rows >= 10) - 0.1) < 0.01
    assert set(rows[:40][rows[:40] >= 10]) == {10} and set(rows[80:][rows[80:] >= 10]) == {10, 11, 12}
    with pytest.raises(KeyboardInterrupt):
        Trainer(Line(stop_at=55), config, Path("part.safetensors")).run(lambda *_: None)
    Trainer(resumed := Line(), config, Path("part.safetensors")).run(lambda *_: None)
    assert len(resumed.batches) == 80 and all(
        map(torch.equal, resumed.module.parameters(), whole.module.parameters(), strict=True)
    )


def test_the_best_loops_weights_are_kept_even_across_a_resume():
    config = TrainingConfig(loops=3, steps=10)
    seen = []

    def run(line, scores):
        def score():
            seen.append(line.module[0].weight.detach().clone())
            return scores.pop(0)

        return train(line, config, Path(), score)

    with pytest.raises(KeyboardInterrupt):
        run(Line(stop_at=25), [0.5, 0.9])
    assert run(resumed := Line(), [0.9, 0.7]) == 20
    assert torch.equal(resumed.module[0].weight, seen[1]) and not torch.equal(seen[1], seen[-1])


@pytest.mark.parametrize("shape", [(24, 8, 1, 1), (8, 4, 3, 3)])
def test_muon_steps_as_torchs_does_but_in_units_of_the_weights(shape):
    torch.manual_seed(0)
    start, gradient = torch.randn(2, *shape)
    theirs = nn.Parameter(torch.zeros(shape).flatten(1))
    theirs.grad = gradient.flatten(1)
    torch.optim.Muon([theirs]).step()
    for scale in (0.01, 1):
        muon_step(ours := nn.Parameter(scale * start), gradient, 0.01)
        step = ours.detach() - scale * start
        assert torch.cosine_similarity(step.flatten(), theirs.flatten(), 0) > 0.99
        assert step.norm() / (scale * start).norm() == pytest.approx(0.04, rel=0.25)


def test_muon_leaves_depthwise_frozen_and_last_layers_to_adam():
    layers = [nn.Conv2d(4, 4, 1).requires_grad_(False), nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 6, 3)]
    (chosen,) = hidden_matrices(nn.Sequential(*layers, nn.Conv2d(6, 2, 1)))
    assert chosen is layers[2].weight


def test_the_learning_rate_is_discounted():
    trainer, rates = Trainer(Line(), TrainingConfig(loops=1, steps=1000, learning_rate=0.01), Path("a.safetensors")), []
    trainer.run(lambda *_: rates.append(trainer.optimiser.param_groups[0]["lr"]))
    assert max(rates) == pytest.approx(0.05 * 0.01, rel=0.01)


def test_the_curriculum_and_the_held_out_scene():
    def course(**options):
        config = FinetuneConfig.create(target=Target(Mendable(), **CONVENTIONS), renderer=stamp, loops=9, **options)
        return Experiment(config).curricula()["after"]

    mixed = course()
    assert [mixed.difficulty(loop) for loop in range(9)] == ["easy"] * 3 + ["standard"] * 3 + ["hard"] * 3
    assert course(curriculum="hard").difficulty(0) == "hard"
    scenes = mixed.data.scenes(2000, np.random.default_rng(0))
    assert np.abs(scenes["shape"]).max() < max(HELD_OUT["shape"])
    for name in ("clothing", "background"):
        assert HELD_OUT[name] not in scenes[name] and len(np.unique(scenes[name])) > 25
        assert not any(HELD_OUT[name] in difficulty(level).factors[name].choices for level in ("easy", "hard"))
    assert len(course(curriculum="random", agents=3, samples=7).failures(0)["pose"]) == 21


def test_the_differentiable_body_is_the_simulators(rng):
    markers, turns, betas = open_body().markers(LIMBS), rng.normal(0, 0.4, (3, 22, 3)), rng.normal(size=(3, 10))
    markers = type(markers)(
        **{
            **{f: getattr(markers, f) for f in markers.__dataclass_fields__},
            "pose_directions": np.float32(rng.normal(0, 0.01, (len(markers.template), 3, 189))),
        }
    )
    matrices = torch.tensor(Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix()).view(3, 22, 3, 3)
    gaps = body_keypoints(markers, matrices, torch.tensor(betas)).numpy() - markers.keypoints(
        markers.pose(turns[:, 1:], turns[:, 0], betas)
    )
    assert np.ptp(gaps, axis=1).max() < 1e-5


def test_losses_vanish_on_the_truth_under_any_conventions_and_skip_missing_labels(rng):
    flat, solid = rng.uniform(0, 64, (2, 12, 2)), rng.normal(size=(2, 12, 3))
    labels = {"keypoints2d": flat.copy(), "joints3d": solid.copy(), "slack": np.zeros(2)}
    labels["keypoints2d"][0, :3] = labels["joints3d"][1] = np.nan
    conventions = {
        "outputs": ("keypoints2d", "joints3d"),
        "joints": LIMBS,
        "size": 64,
        "coordinates": "-1..1",
        "units": "mm",
        "axes": "x,-y,-z",
    }
    loss = PoseLoss(Target(print, **conventions), LIMBS, None)
    answer = (
        torch.tensor(flat / 32 - 1, requires_grad=True),
        torch.tensor((solid + 5) * (1000, -1000, -1000), requires_grad=True),
    )
    terms = loss(answer, labels)
    assert max(terms.values()) < 1e-5 < min(loss((answer[0] + 0.1, answer[1] * 1.1), labels).values())
    sum(terms.values()).backward()
    assert all(part.grad.isfinite().all() for part in answer) and not answer[1].grad[1].any()


def test_a_regressor_has_the_papers_losses(rng):
    markers, turns = open_body().markers(LIMBS), rng.normal(0, 0.3, (2, 22, 3))
    labels = {
        "rotations": turns,
        "joints3d": markers.keypoints(markers.pose(turns[:, 1:], turns[:, 0])),
        "betas": np.zeros((2, 10)),
    }
    loss, changed = PoseLoss(Target(print, outputs="smpl"), LIMBS, markers), turns.copy()
    terms = loss((torch.tensor(turns), torch.ones(2, 10)), labels)
    assert terms["joints3d"] + terms["rotations"] < 1e-6 and terms["betas"] == pytest.approx(0.06)
    changed[:, 4, 0] += 0.5
    matrices = [Rotation.from_rotvec(part.reshape(-1, 3)).as_matrix() for part in (turns, changed)]
    terms = loss((torch.tensor(changed), torch.ones(2, 10)), labels | {"betas": np.full((2, 10), np.nan)})
    assert terms["rotations"] == pytest.approx(60 * np.mean(np.diff(matrices, axis=0) ** 2), rel=1e-3)
    assert terms["joints3d"] > 0.01 and terms["betas"] == 0


def test_a_module_exports_to_an_onnx_file_that_target_loads(rng):
    network = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Flatten(), nn.Linear(24, 34), nn.Unflatten(1, (17, 2)))
    student = students.trainable_copy(Target(network, size=(32, 24), coordinates="0..1", channels="bgr"), 0.5)
    assert [weight.requires_grad for weight in student.model.parameters()] == [False, False, True, True]
    students.save_onnx(student, Path("model.onnx"))
    images = rng.integers(0, 256, (2, 24, 32, 3), np.uint8)
    np.testing.assert_allclose(
        load_target("model.toml")(images)["keypoints2d"], student(images)["keypoints2d"], atol=1e-3
    )

    # What torch exports can be trained in its turn, under the decoder that a bare file is given.
    check_trainable(exported := load_target("model.toml", {"decoder": "keypoints"}))
    again = students.trainable_copy(exported, None)
    assert [weight.requires_grad for weight in again.model.parameters()] == [True] * 4
    answer = again.model(again.prepare(images))
    loss = PoseLoss(again, exported.spec.joints, None)
    truth = exported(images)["keypoints2d"]
    right, wrong = (loss(answer, {"keypoints2d": truth + shift, "slack": np.zeros(2)}) for shift in (0, 3))
    assert right["keypoints2d"] < 1e-4 and wrong["keypoints2d"].item() == pytest.approx(3 * 2.2 / 24, rel=0.01)


def test_blazepose_learns_from_labelled_and_unlabelled_pictures_and_saves_a_tflite(real_run, blazepose):
    data = Path(pex_gym.export(real_run, samples=2)["out"])
    Path("photos").mkdir()
    shutil.copy(DATA / "person.png", "photos")
    experiment = Experiment(FinetuneConfig.create(data=data, photos="photos", photo_share=0.5, device="cpu"))
    assert experiment.sources["people"] == 4 and experiment.sources["photos"] == 1
    course = experiment.curricula()["after"]
    images, labels = course.data.batch({}, 4, np.random.default_rng(1))
    optimiser, errors = torch.optim.Adam(course.module.parameters(), 1e-4), []
    for _ in range(4):
        errors.append(sum(course.loss(course.module(images), labels).values()))
        optimiser.zero_grad()
        errors[-1].backward()
        optimiser.step()
    assert errors[-1] < 0.9 * errors[0]
    course.folder = Path()
    new, old, trained = (
        target(images.numpy())["joints3d"] for target in (course.deployed(), blazepose.target, course.student)
    )
    assert np.abs(new - trained).mean() < 0.2 * np.abs(old - trained).mean()


def test_what_cannot_be_trained_is_refused_before_any_folder_is_made():
    Path("empty.json").write_text(json.dumps({"images": [], "annotations": []}))
    for options, message in (
        ({"target": "blazepose-detector"}, "cannot be trained"),
        ({"data": "empty.json"}, "empty.json"),
    ):
        with pytest.raises(PexError, match=message):
            pex_gym.finetune(**options, out="run")
    assert not Path("run").exists()
