"""Twins' pictures, and `pex evaluate` on twins and on people who are partly in view."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from photographed import BODY, known_people, photograph, write_coco
from PIL import Image
from scipy import ndimage
from scipy.stats import spearmanr

import pex_gym
from pex_gym.datasets.reading import read_dataset
from pex_gym.tasks.human_pose.looks import Look, Person
from pex_gym.tasks.human_pose.studio import Studio
from pex_gym.tasks.human_pose.twins.pictures import Canvas, make_twin

RED, BLUE, GREEN, YELLOW = np.uint8([[200, 30, 30], [30, 30, 200], [0, 120, 0], [250, 250, 0]])


def standing(count):
    return known_people(count, ["standing"], (-20, 20))


@pytest.fixture
def flat():
    """A person in red above the hips and blue below, on green, and where they show."""
    people, truth = standing(1)
    shown = photograph(truth, Look(Person(0, 0, 0), place=0))[1]
    above = np.arange(200)[:, None, None] < people.torsos[0, :2, 1].mean() - 4
    return people, truth, np.where(shown[..., None], np.where(above, RED, BLUE), GREEN), shown


def twin_of(people, truth, image, masks=None):
    Path("set").mkdir(exist_ok=True)
    Image.fromarray(image).save("set/0.png")
    return make_twin(Studio(BODY), Canvas.around(replace(people, files=np.array(["set/0.png"])), masks), truth)


def near(image, point, colour):
    x, y = point.astype(int)
    return (
        np.abs(image[y - 1 : y + 2, x - 1 : x + 2].mean(axis=(0, 1)) - colour).max() < 70
    )  # the colours are at least 120 apart


def test_a_twin_wears_the_persons_colours_in_any_pose_and_the_person_is_painted_out(flat):
    people, truth, image, _ = flat
    twin = twin_of(people, truth, image)
    assert (twin.background == GREEN).all()
    chest, knee = people.torsos[0].T @ [0.15, 0.15, 0.35, 0.35], people.keypoints2d[0, 13]
    picture = twin.picture(Studio(BODY))
    assert near(picture, chest, RED) and near(picture, knee, BLUE) and near(picture, np.array([5, 5]), GREEN)
    moved = replace(twin, reading=replace(truth, pelvises=truth.pelvises + np.array([0.75, 0, 0]))).picture(
        Studio(BODY)
    )
    assert near(moved, chest, GREEN) and near(moved, chest + np.array([60, 0]), RED)


def test_whatever_hides_the_person_hides_the_twin(flat):
    people, truth, image, shown = flat
    knee = people.keypoints2d[0, 13]
    band = slice(int(knee[1]) - 12, int(knee[1]) + 12)
    image[band] = YELLOW
    assert not near(twin_of(people, truth, image).picture(Studio(BODY)), knee - np.array([0, 16]), GREEN)
    assert not twin_of(people, truth, image).cover.any()
    hidden = np.isin(np.arange(17), (13, 14))[None]
    unlabelled = replace(people, keypoints2d=np.where(hidden[..., None], np.nan, people.keypoints2d))
    shown[band] = False
    Path("masks/set").mkdir(parents=True)
    Image.fromarray(ndimage.binary_dilation(shown)).save("masks/set/0.png")
    for person, masks in ((unlabelled, None), (replace(people, hidden=hidden), None), (people, Path("masks"))):
        twin = twin_of(person, truth, image, masks)
        x, y = knee.astype(int)
        assert (twin.picture(Studio(BODY))[y, x] == YELLOW).all() and twin.cover[y, x]
        assert not (twin.cover & shown)[:100].any()


def test_the_canvas_of_a_head_and_shoulders_reaches_as_far_as_their_crop():
    people, truth = standing(1)
    labelled = read_dataset(write_coco("set", people, truth), None, BODY, None)
    labelled.keypoints2d[0, 7:] = np.nan
    canvas = Canvas.around(replace(labelled, guessed_torsos=people.torsos))
    knees = people.seen_through(canvas.window[None]).keypoints2d[0, 13:15]
    assert ((knees > 0) & (knees < canvas.size)).all()


def test_evaluate_compares_twins_with_photographs_and_shows_those_only_if_asked():
    labels = write_coco("set", *known_people(8))
    result = pex_gym.evaluate(labels, twins=6, workers=1)
    twins = result["twins"]
    arrays = np.load(Path(result["out"], "arrays.npz"))
    real = arrays["1_error2d"][arrays["twin_people"]]
    assert twins["correlation"] == pytest.approx(spearmanr(real, arrays["twin_typical_error2d"]).statistic)
    ratios = arrays["twin_typical_error2d"] / arrays["twin_error2d"]
    assert (ratios < 1).all() and np.median(ratios) > 0.8
    assert twins["fit_error"] < 10 and twins["real"]["people"] == 6 <= twins["readings"]
    assert twins["real_pck"] == twins["real"]["pck"] > 0.5 and abs(twins["pck"] - twins["real_pck"]) < 0.25
    assert not list(Path(result["out"]).rglob("*.png"))
    assert "data:image/" not in Path(result["out"], "report.html").read_text().partition("<body")[2]
    shown = pex_gym.evaluate(labels, twins=2, limit=2, show_photographs=True, workers=1)
    assert Path(shown["out"], "report.html").read_text().partition("<body")[2].count("data:image/") == 2


def test_a_missing_mask_is_refused_before_anyone_is_scored(monkeypatch):
    monkeypatch.setattr("pex_gym.tasks.human_pose.commands.evaluate.score", None)
    with pytest.raises(pex_gym.PexError, match=r"the mask masks.set.0\.png is missing"):
        pex_gym.evaluate(write_coco("set", *standing(1)), twins=1, masks="masks")


def test_evaluate_scores_people_who_are_partly_labelled_and_counts_what_it_cannot_use():
    people, truth = standing(6)
    whole = pex_gym.evaluate(write_coco("set", people, truth), workers=1)
    points = people.keypoints2d.copy()
    points[:3, 11:] = np.nan
    points[3, 3:] = np.nan
    points[4, 9] = (400, 50)
    part = pex_gym.evaluate(write_coco("set", replace(people, keypoints2d=points)), workers=1)
    assert part["results"]["blazepose"]["people"] == 5 and "fewer than 4" in part["left_out"][0]["reason"]
    assert "1 of the labels are off" in part["notes"][0] and "3 people lack a label" in part["notes"][1]
    arrays = np.load(Path(part["out"], "arrays.npz"))
    assert arrays["1_labelled"].tolist() == [7, 7, 7, 12, 13]
    assert arrays["1_correct"][:3].sum() >= 19 and whole["results"]["blazepose"]["pck"] > 0.9


def test_cocos_flag_for_a_hidden_joint_is_kept_unless_every_label_has_it():
    labels = write_coco("set", standing(1)[0])
    text = labels.read_text()
    labels.write_text(text.replace(", 2.0,", ", 1,", 1))
    assert read_dataset(labels, None, BODY, None).hidden.sum() == 1
    labels.write_text(text.replace(", 2.0,", ", 1,").replace(", 2.0]", ", 1]"))
    assert not read_dataset(labels, None, BODY, None).hidden.any()
