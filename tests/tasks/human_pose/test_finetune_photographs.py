"""Fine-tuning with photographs: grid losses, self-training, validation and the controls.

People here are coloured dots, one for each joint, in renders and photographs alike. One convolution can read them.
"""

import contextlib
import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import pex_gym
from pex_gym import PexError, Target
from pex_gym.body.model import open_body
from pex_gym.cli.main import main
from pex_gym.core.joints import JOINT_SETS, opposite
from pex_gym.datasets.people import People
from pex_gym.render import camera
from pex_gym.targets.loading import load_target
from pex_gym.tasks.human_pose.commands.finetune import FinetuneConfig
from pex_gym.tasks.human_pose.training import teacher
from pex_gym.tasks.human_pose.training.experiment import Experiment
from pex_gym.tasks.human_pose.training.losses import PoseLoss

SIZE = 64
NAMES = JOINT_SETS["coco-17"][5:]  # left then right: shoulders, elbows, wrists, hips, knees, ankles
_CORNERS = np.array([np.roll([0, a, b * 1.618], turn) for turn in range(3) for a in (-1, 1) for b in (-1, 1)])
HUES = _CORNERS / np.linalg.norm(_CORNERS[0])  # an icosahedron about mid-grey
_LEFT_SIDE = np.array([[6, -16], [14, -10], [19, -18], [5, 2], [9, 12], [6, 22]])
STANDING = np.stack([_LEFT_SIDE, _LEFT_SIDE * (-1, 1)], axis=1).reshape(12, 2)
CONVENTIONS = {"decoder": "heatmaps", "joints": NAMES, "size": SIZE, "normalisation": "-1..1", "logits": True}


def draw(image, points):
    image[:] = 128
    for (x, y), hue in zip(points.astype(int), HUES, strict=True):
        image[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = 128 + 127 * hue


def dots(surface, views, images):
    for image, points in zip(images, camera.project(views.cameras, open_body().keypoints(views.vertices)), strict=True):
        draw(image, points[5:17])


def photographs(name, count, seed, angle=0.0):
    """Write pictures and their COCO file."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = ((STANDING + np.random.default_rng(seed).normal(0, 1, (count, 12, 2))) @ turn + 60).astype(int)
    Path(name).mkdir()
    files = [f"{name}/{number}.png" for number in range(count)]
    for file, own in zip(files, points, strict=True):
        draw(image := np.empty((120, 120, 3), np.uint8), own)
        Image.fromarray(image).save(file)
    flagged = np.pad(points, ((0, 0), (0, 0), (0, 1)), constant_values=2).reshape(count, -1).tolist()
    labels = {
        "images": [{"id": number, "file_name": file} for number, file in enumerate(files)],
        "annotations": [{"image_id": n, "category_id": 1, "keypoints": own} for n, own in enumerate(flagged)],
        "categories": [{"id": 1, "name": "person", "keypoints": NAMES}],
    }
    Path(f"{name}.json").write_text(json.dumps(labels))
    return People(np.array(files), NAMES, points + 0.5)


def dot_reader(hues):
    """Write a heat-map model, and return the options that tune it quickly."""
    weights = {"filters": 8 * hues[..., None, None], "bias": np.full(12, -6)}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["images", *weights], ["maps"])],
        "dots",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, SIZE, SIZE])],
        [helper.make_tensor_value_info("maps", TensorProto.FLOAT, [1, 12, SIZE, SIZE])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), "dots.onnx")
    return {
        "target": load_target("dots.onnx", CONVENTIONS),
        "renderer": dots,
        "skip_check": True,
        "threshold": 90,
        "augment": 0,
        "loops": 1,
        "batch_size": 4,
        "agents": 2,
        "samples": 5,
        "budget": 40,
        "region": "none",
        "test_budget": 20,
        "test_samples": 100,
        "workers": 1,
    }


@pytest.mark.parametrize(
    ("shapes", "conventions"),
    [
        ([(12, 16, 12)], {"decoder": "heatmaps"}),
        ([(16, 12, 12)], {"decoder": "heatmaps", "layout": "nhwc", "alignment": "centre", "logits": True}),
        ([(12, 16, 12)], {"decoder": "heatmaps", "alignment": "udp", "offset2d": (2, -1)}),
        ([(12, 96), (12, 128)], {"decoder": "simcc"}),
    ],
)
def test_outputs_fitted_to_a_grid_loss_decode_to_the_labels(rng, shapes, conventions):
    target = Target(print, joints=NAMES, size=(48, 64), **conventions)
    labels = {"keypoints2d": rng.uniform(8, 40, (2, 12, 2)), "slack": np.zeros(2)}
    labels["keypoints2d"][0, 3] = np.nan
    labels["keypoints2d"][1, 5] = -30  # off the grid
    outputs = tuple(torch.zeros(2, *shape, requires_grad=True) for shape in shapes)
    optimiser = torch.optim.Adam(outputs, 0.2 if conventions.get("logits") else 0.03)
    for _ in range(70):
        optimiser.zero_grad()
        sum(PoseLoss(target, NAMES, None)(outputs, labels).values()).backward()
        optimiser.step()
    found = target.read([tuple(output[row : row + 1].detach().numpy() for output in outputs) for row in (0, 1)])
    misses = np.linalg.norm(found["keypoints2d"] - labels["keypoints2d"], axis=2)
    assert np.count_nonzero(misses < 1) == 22  # a quarter of a cell
    by_joint = outputs[0].movedim(3, 1) if "layout" in conventions else outputs[0]
    assert not by_joint[0, 3].any() and not by_joint[1, 5].any()


def upright_only(images):
    """Reads the dots and tells left from right by the body, but is lost, and says so, past a tilt of 50 degrees."""
    scores = ((images - 128.0) @ HUES.T).reshape(len(images), -1, 12)
    points = np.stack(np.divmod(scores.argmax(axis=1), SIZE)[::-1], axis=2) + 0.5
    across = points[:, 0] - points[:, 1]
    down = points[:, 6:8].mean(axis=1) - points[:, :2].mean(axis=1)
    mirrored = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
    points = np.where(mirrored[:, None, None], points[:, opposite(NAMES)], points)
    lost = (down[:, 1] < np.cos(np.radians(50)) * np.linalg.norm(down, axis=1))[:, None]
    return {
        "keypoints2d": np.where(lost[..., None], STANDING + SIZE / 2, points),
        "confidences": np.where(lost, 0.4, np.full((len(images), 12), 0.9)),
    }


def test_views_that_agree_label_people_whom_the_model_gets_wrong():
    people = photographs("inverted", 4, 0, angle=3)
    model = Target(upright_only, joints=NAMES, size=SIZE, normalisation="uint8", layout="nhwc")

    def misses(turn):
        return np.linalg.norm(teacher.label(model, people, turn, 1).keypoints2d - people.keypoints2d, axis=2)

    assert misses(np.pi).max() < 2
    assert not (misses(0) < 2).any()


def test_a_files_answers_are_cached_until_it_or_a_photograph_changes(monkeypatch):
    people = photographs("own", 2, 0)
    model = dot_reader(HUES)["target"]
    first = teacher.label(model, people, 0, 1).keypoints2d
    with monkeypatch.context() as patch:
        patch.setattr(teacher, "put_to_target", None)
        np.testing.assert_array_equal(teacher.label(model, people, 0, 1).keypoints2d, first)
    Path(people.files[0]).write_bytes(Path(photographs("other", 1, 1).files[0]).read_bytes())
    second = teacher.label(model, people, 0, 1).keypoints2d
    third = teacher.label(dot_reader(HUES[::-1])["target"], people, 0, 1).keypoints2d
    assert not np.allclose(first, second, equal_nan=True) and not np.allclose(second, third, equal_nan=True)


def test_views_that_disagree_give_no_label(rng):
    points = rng.uniform(0, 100, (9, 2, 2))
    points[:6, 0] = 50
    weights = teacher.consensus(points, np.ones((9, 2)), radius=1)
    np.testing.assert_allclose(weights[:, 0], [1 / 6] * 6 + [0] * 3)
    assert np.isnan(weights[:, 1]).all()


def test_labels_follow_a_photograph_that_is_turned_and_mirrored(rng, monkeypatch):
    photographs("train", 3, 0)
    options = dot_reader(HUES) | {"augment": 1, "data": "train.json", "curriculum": "none"}
    data = Experiment(FinetuneConfig.create(**options)).curricula()["after"].data
    monkeypatch.setattr(type(data.augmentation), "disturbed", lambda self, images, rng: images)
    images, labels = data.batch({}, 40, rng)
    points = labels["keypoints2d"]
    x, y = points.astype(int).clip(0, SIZE - 1).transpose(2, 0, 1)
    shown = ((images.numpy()[np.arange(40)[:, None], y, x] - 128.0) @ HUES.T).argmax(axis=2)
    plain, flipped = ((shown == order).mean(axis=1) > 0.8 for order in (np.arange(12), opposite(NAMES)))
    assert (plain | flipped).all() and 10 < flipped.sum() < 30
    assert 10 < np.count_nonzero(points[:, 0, 1] > points[:, 6, 1]) < 30  # are head-down


def test_an_onnx_model_is_mended_beside_its_controls_and_judged_on_photographs():
    photographs("train", 10, 0)
    photographs("held", 24, 1)
    crossed = HUES[[0, 1, 2, 3, 5, 4, *range(6, 12)]]
    options = dot_reader(crossed) | {"data": "train.json", "validation": "held.json", "steps": 50, "share": 0.5}
    result = pex_gym.finetune(**options, learning_rate=1, discount=1, out="run")
    assert list(result["results"]) == ["before", "after", "random", "no_simulator"]
    assert result["passed"] and result["files"] == ["model.toml", "model.onnx"] and len(result["other_files"]) == 2
    gains = result["differences"]["before"]
    assert gains["intervals"]["pck_change"][0] > 0.1 and gains["intervals"]["failure_rate_change"][1] < 0
    low, high = result["differences"]["no_simulator"]["intervals"]["pck_change"]
    assert low <= 0 <= high  # the training set alone mends it too

    halves = [result["validation"][half][result["best"]] for half in ("choosing", "measuring")]
    saved = pex_gym.evaluate("held.json", target="run/model.toml", skip_check=True, workers=1)["results"]["dots"]
    assert [half["people"] for half in halves] == [12, 12]
    assert saved["pck"] == pytest.approx(np.mean([half["pck"] for half in halves]))
    report = Path("run/report.html").read_text()
    assert report.index("cannot be told from training with no simulator") < report.index("<table")

    (command,) = map(html.unescape, re.findall('class="command">(.*?)<', report))
    Path("elsewhere").mkdir()
    small = "--scene paper --skip-check --threshold 90 --baseline-samples 1000 --agents 1 --budget 20 --region none"
    with contextlib.chdir("elsewhere"):
        assert main([*shlex.split(command)[1:], *small.split(), "--out", "again"]) == 0
    examined = json.loads(Path("elsewhere/again/summary.json").read_text())["protocol"]["target"]
    assert examined["sha256"] == load_target("run/model.toml").fingerprint != options["target"].fingerprint


def test_a_model_that_is_worse_on_photographs_is_not_handed_over(capsys):
    held = photographs("held", 24, 1)
    photographs("train", 10, 0)
    Path("train/0.png").write_bytes(Path(held.files[0]).read_bytes())
    labels = json.loads(Path("train.json").read_text())
    labels["categories"][0]["keypoints"] = NAMES[::-1]  # teaches the wrong joints
    Path("train.json").write_text(json.dumps(labels))
    Path("dots.toml").write_text(dot_reader(HUES)["target"].description())
    command = (
        "finetune --target dots.toml --data train.json --validation held.json --curriculum none --no-controls "
        "--loops 1 --steps 40 --batch-size 2 --learning-rate 1 --discount 1 --augment 0 --scene paper --skip-check "
        "--threshold 90 --test-budget 20 --test-samples 100 --workers 1 --out run"
    )
    assert main(command.split()) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith("Failed") and "1 left out (train/0.png): the picture is also in" in printed.err
    assert not [*Path("run").rglob("model.*"), *Path("run").rglob("*.onnx")]
    assert main([*command.split(), "--resume"]) == 1


def test_heat_maps_have_a_discount_of_their_own_unless_one_is_given():
    photographs("held", 20, 1)
    options = dot_reader(HUES) | {"validation": "held.json"}
    own, given = (Experiment(FinetuneConfig.create(**options | more)) for more in ({}, {"discount": 0.05}))
    assert (own.config.discount, given.config.discount) == (0.3, 0.05)
    assert own.config.changed(discount=0.05).as_json() == given.config.as_json()


def test_photographs_replace_the_ordinary_renders_but_only_half_of_a_training_set():
    photographs("train", 2, 0)
    options = dot_reader(HUES)
    cases = ({}, {"data": "train.json"}, {"photo_share": 0})
    assert [Experiment(FinetuneConfig.create(**options | more)).data.photo_share for more in cases] == [1, 0.5, 0]


def test_bad_input_is_refused_before_any_folder_is_made():
    photographs("few", 5, 0)
    options = dot_reader(HUES)
    for changes, message in (
        ({"validation": "few.json"}, "5 usable pictures"),
        ({"validation": "nothing.json"}, "does not exist"),
        ({"curriculum": "none"}, "Add --photos or --data"),
        ({"target": Target(lambda _: np.zeros((1, 5, 12, 2)), decoder="keypoints", joints=NAMES)}, "one person's"),
        ({"target": Target(print, decoder="yolo", joints=NAMES)}, "through the decoder 'yolo'"),
    ):
        with pytest.raises(PexError, match=message):
            pex_gym.finetune(**options | changes, out="run")
    assert not Path("run").exists()
