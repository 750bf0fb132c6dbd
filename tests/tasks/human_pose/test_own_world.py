"""`--scene` of photographs, and `--like`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from photographed import BODY, NAMES, known_people, write_coco
from PIL import Image

import pex_gym
from pex_gym import PexError
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.datasets.people import by_name
from pex_gym.datasets.reading import read_dataset
from pex_gym.search.baseline import measure_baseline
from pex_gym.search.confirmation import TRIALS
from pex_gym.tasks.human_pose.studio import Studio
from pex_gym.tasks.human_pose.twins import world
from pex_gym.tasks.human_pose.twins.diagnosis import MENDED, Examiner
from pex_gym.workflows.explore import ExploreConfig, _session


def scene_of(path, **options):
    return make_task(TaskConfig.create(scene=path, workers=1, **options))


def cornered(images):
    return np.ones((len(images), len(NAMES), 2))


@pytest.fixture(autouse=True)
def _own_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(world, "cache_dir", lambda: tmp_path)


def test_a_scene_of_labels_keeps_each_pose_with_its_view_and_is_fitted_once(rng, monkeypatch):
    standing, _ = known_people(4, ["standing"], (-10, 10))
    crouching, _ = known_people(4, ["crouching"], (80, 100))
    people = replace(standing.concatenate([standing, crouching, standing[:1]]), files=np.arange(9).astype(str))
    people.keypoints2d[8, 2:] = np.nan
    task = scene_of(write_coco("set", people))
    notes = " ".join(task.protocol()["scene_notes"])
    assert "8 people in labels.json" in notes and "1 left out" in notes and "model-labelled" not in notes

    parameters, seeds = task.decode(task.ordinary(rng, 100)), np.arange(100)
    values = task.values(parameters, seeds)
    world_points = BODY.keypoints(BODY.pose(values["pose"][:, :63], values["pose"][:, 63:]))
    hips, ankles = (by_name(world_points, BODY.keypoint_names, [name])[:, 0, 1] for name in ("left_hip", "left_ankle"))
    upright = hips - ankles > 0.65
    assert 0.3 < upright.mean() < 0.7 and task.valid(parameters, seeds).mean() > 0.6
    assert abs(np.median(values["heading"][upright])) < 20 < 60 < np.median(values["heading"][~upright]) < 120
    from_the_side = parameters[upright]
    from_the_side[:, 66] = 0.9
    assert not task.valid(from_the_side, seeds[upright]).any()

    readings = task.scene.world.readings
    again = task.values(task.decode(task.scene.latents_of(readings)), np.arange(len(readings)))
    assert np.median(np.abs(again["pose"] - readings.poses)) < 0.02
    np.testing.assert_allclose(again["heading"][:, 0], readings.views[:, 0], atol=1)
    monkeypatch.setattr(world, "fit_people", None)
    assert scene_of("set/labels.json").protocol() == task.protocol()


def test_a_model_labels_photographs_and_videos_and_what_cannot_be_read_is_counted():
    av = pytest.importorskip("av")
    people, truth = known_people(3, ["standing"], (-30, 30))
    write_coco("set", people, truth).rename("labels.json")
    with av.open("set/film.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=200, height=200, bit_rate=2_000_000)
        for picture in [Image.open("set/0.png")] * 4:
            video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode())
    Path("set/broken.mp4").write_bytes(b"not a video")
    Image.new("RGB", (200, 200), "grey").save("set/empty.png")
    with pytest.raises(PexError, match="--labeller"):
        scene_of("set")

    task = scene_of("set", labeller="blazepose")
    found = task.scene.world.people
    assert [Path(file).name for file in found.files] == ["0.png", "1.png", "2.png", "film.mp4", "film.mp4"]
    misses = by_name(found.keypoints2d, found.names, NAMES) - people.keypoints2d[[0, 1, 2, 0, 0]]
    assert np.nanmedian(np.linalg.norm(misses, axis=2)) < 4
    notes = " ".join(task.protocol()["scene_notes"])
    assert "model-labelled, by blazepose" in notes and "broken.mp4" in notes and "finds nobody" in notes

    Path("list.mp4").write_text("ffconcat version 1.0\nfile set/film.mp4\n")
    for video in ("set/broken.mp4", "list.mp4"):
        with pytest.raises(PexError, match="cannot read the video"):
            scene_of(video, labeller="blazepose")
    Path("code.toml").write_text('model = "own.py:model"')
    for labeller in ("own.py:model", "code.toml"):
        with pytest.raises(PexError, match="--labeller takes"):
            scene_of("set", labeller=labeller)


class Planted(Examiner):
    """A model that errs by 300 mm on the twins that have a `fault`, and on no other."""

    def _try(self, twin, count=1, rng=None):
        return np.full(count, 300.0 * self.fault(twin)), np.zeros((4, 4, 3), np.uint8)


@pytest.mark.parametrize("cause", ["pose", "view", "clothes", "background", "occlusion", None])
def test_a_planted_cause_is_blamed_and_nothing_else_is(cause, blazepose, rng):
    people, truth = known_people(1, ["crouching"], (0, 0))
    people.keypoints2d[0, 15:] = np.nan
    people = read_dataset(write_coco("set", people, truth), None, BODY, None)
    examiner = Planted(people, truth, blazepose.target, blazepose.scorer, Studio(BODY), 90)
    examiner.fault = {
        "pose": lambda twin: np.array_equal(twin.reading.poses, truth.poses),
        "view": lambda twin: abs(twin.reading.views[0, 0]) < 45,
        "clothes": lambda twin: twin.look.person.costume is not None,
        "background": lambda twin: twin.background is not None,
        "occlusion": lambda twin: twin.cover.any(),
        None: lambda twin: False,
    }[cause]
    assert examiner.reproduce(0, rng).confirmed == bool(cause)
    if cause:
        assert [change for change, count in examiner.vary(0, rng)[0].items() if count <= MENDED] == [cause]


@pytest.fixture
def _short_survey(monkeypatch):
    monkeypatch.setattr("pex_gym.search.baseline.FEWEST_ANSWERED", 1)
    monkeypatch.setattr("pex_gym.search.baseline._BATCH", 20)
    monkeypatch.setattr("pex_gym.workflows.examine.measure_baseline", lambda task, *_: measure_baseline(task, 20))


def two_kinds():
    """Return the labels of people who stand facing the camera, and of as many who crouch side-on."""
    standing, _ = known_people(4, ["standing"], (-10, 10))
    crouching, _ = known_people(4, ["crouching"], (80, 100))
    return write_coco("set", replace(standing.concatenate([standing, crouching]), files=np.arange(8).astype(str)))


def test_hotspots_are_where_errors_are_steadily_high_and_not_where_one_picture_was_worst(rng):
    task = scene_of(two_kinds())

    def side_on(latents):
        return task.values(task.decode(latents), np.arange(len(latents)))["heading"][:, 0] > 45

    surveyed = task.ordinary(rng, 200)
    for weak in (True, False):
        errors = np.where(side_on(surveyed) == weak, 150, 40) * rng.lognormal(0, 0.3, 200)
        errors[np.flatnonzero(side_on(surveyed) != weak)[:8]] = 1000
        assert (side_on(task.hotspots(surveyed, errors, rng)[:50]) == weak).all()
    assert not len(scene_of("everyday").hotspots(surveyed, errors, rng))


@pytest.mark.usefixtures("_short_survey")
def test_an_examination_of_a_scene_of_labels_confirms_its_hotspots_before_it_searches():
    target = pex_gym.Target(cornered, size=(64, 64), joints="coco-17", outputs="keypoints2d", framing="box")
    summary = pex_gym.examine(target, scene=two_kinds(), agents=2, region="none", workers=1, skip_check=True)
    assert len(summary["modes"]) == 2 and summary["queries_by_stage"]["search"] <= 2 * TRIALS


@pytest.mark.usefixtures("_short_survey")
def test_like_explains_a_real_weakness_and_blames_nothing_for_a_wrong_label(blazepose):
    def blind_to_magenta(images):
        answer = blazepose.target(images)
        answer["detected"] &= (np.abs(images - np.array([255, 0, 255])).max(axis=3) < 30).mean(axis=(1, 2)) < 0.1
        return {"keypoints2d": answer["keypoints2d"], "detected": answer["detected"]}

    people, truth = known_people(3, ["standing"], (-10, 10))
    write_coco("set", people, truth)
    picture = np.array(Image.open("set/0.png"))
    picture[:, :60] = picture[:, 140:] = (255, 0, 255)
    Image.fromarray(picture).save("set/0.png")
    people.keypoints2d[1, :, 0] += 25
    labels = write_coco("set", people)
    spec = blazepose.target.spec
    same = {name: getattr(spec, name) for name in ("size", "joints", "framing", "padding")}
    target = pex_gym.Target(blind_to_magenta, normalisation="uint8", layout="nhwc", **same)
    summary = pex_gym.examine(target, like=labels, region="none", workers=1, skip_check=True)
    like = summary["like"]
    assert (like["failing"], like["reproduced"], like["control_people"], like["control_reproduced"]) == (2, 1, 1, 0)
    painted, shifted = like["failures"]
    assert painted["file"].endswith("0.png") and painted["causes"] == ["background"] and "mode" not in painted
    assert shifted["file"].endswith("1.png") and not shifted["reproduced"] and "causes" not in shifted
    report = Path(summary["out"], "report.html").read_text()
    assert "fails on 2 of 3 people in your photographs" in report and "the twin does not fail" in report
    assert "a larger --budget" not in report
    assert not list(Path(summary["out"]).rglob("like-*"))
    session = _session(ExploreConfig.create(run=summary["out"], target=target, twin=1))
    assert session.first == "Twin 1: 0.png" and abs(session.cases[session.first]["heading"][0]) < 30


@pytest.mark.usefixtures("_short_survey")
def test_like_grows_the_region_of_a_pose_that_fails_in_any_looks_and_shows_photographs_if_asked():
    target = pex_gym.Target(cornered, size=(64, 64), joints="coco-17", outputs="keypoints2d", framing="box")
    labels = write_coco("set", *known_people(1, ["standing"]))
    small = {"region_options": {"queries": 100, "samples": 20}, "certificate_samples": 10}
    summary = pex_gym.examine(target, like=labels, show_photographs=True, workers=1, skip_check=True, **small)
    (finding,) = summary["like"]["failures"]
    assert finding["causes"] == [] and set(finding["still_failing"].values()) == {1}
    assert finding["mode"] == 1 and summary["modes"][0]["region"]["width"] > 0
    assert Path(summary["out"], finding["picture"]).is_file()
    assert "the photograph, its twin" in Path(summary["out"], "report.html").read_text()


def test_options_that_would_be_ignored_are_refused():
    labels = write_coco("set", known_people(1)[0])
    for options, words in [
        ({"like": labels, "scene": "paper"}, "cannot take --scene"),
        ({"like": labels, "factors": {"heading": 90}}, "cannot take a factor"),
        ({"like": "set"}, "needs labels"),
        ({"like": labels, "task": "analytic"}, "cannot start from photographs"),
        ({"like": labels}, "0.png is missing"),
        ({"show_photographs": True}, "--like"),
        ({"labeller": "blazepose"}, "--scene"),
        ({"scene": labels, "labeller": "blazepose"}, "labels of its own"),
    ]:
        with pytest.raises(PexError, match=words):
            pex_gym.examine(**options)
