"""Failure rates, causes and confidences, against planted ones."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

import pex_gym
from pex_gym.core.task import Evaluation
from pex_gym.search.causes import find_causes
from pex_gym.tasks.analytic.task import AnalyticTask


def random_attributes(rng, count=2000):
    attributes = {f"aspect {a}": rng.choice([f"phrase {a}.{p}" for p in range(5)], count) for a in range(12)}
    attributes["view"] = rng.choice(["from behind", "from the front", "from the side"], count, p=[0.25, 0.45, 0.3])
    attributes["arms"] = rng.choice(["an arm raised", "arms down", ""], count, p=[0.2, 0.6, 0.2])
    return attributes


def test_a_planted_conjunction_is_the_top_cause_with_its_rate_in_the_interval():
    covered = 0
    for seed in range(20):
        attributes = random_attributes(rng := np.random.default_rng(seed))
        planted = (attributes["view"] == "from behind") & (attributes["arms"] == "an arm raised")
        top = find_causes(attributes, rng.random(2000) < np.where(planted, 0.7, 0.03))[0]
        assert top.description == "from behind, an arm raised" and 0.35 < top.share < 0.75
        covered += top.interval[0] < 0.7 < top.interval[1]
    assert covered >= 18


@pytest.mark.parametrize("rate", [0, 0.02, 0.3, 1])
def test_noise_has_no_cause(rate):
    rngs = map(np.random.default_rng, range(40))
    assert sum(bool(find_causes(random_attributes(rng), rng.random(2000) < rate)) for rng in rngs) <= 2


def test_a_cause_is_measured_only_on_draws_that_did_not_choose_it(rng):
    attributes = random_attributes(rng)
    behind = attributes["view"] == "from behind"
    assert not find_causes(attributes, behind & (np.arange(2000) % 2 == 0))
    (cause,) = find_causes(attributes, behind & (np.arange(2000) % 4 != 1))
    assert cause.samples == behind[1::2].sum() and cause.failure_rate == behind[3::4].sum() / cause.samples


def test_causes_are_ranked_by_their_share_of_failures_and_not_by_their_rate(rng):
    attributes = random_attributes(rng, 6000)
    rare = (attributes["view"] == "from behind") & (attributes["arms"] == "an arm raised")
    failing = rare | ((attributes["view"] == "from the front") & (rng.random(6000) < 0.6))
    assert [cause.description for cause in find_causes(attributes, failing)] == [
        "from the front",
        "from behind, an arm raised",
    ]


class Corners(AnalyticTask):
    """It fails where the first or second coordinate is high, and is unsure only of the first."""

    def attributes(self, parameters, seeds):
        return {f"axis {i}": np.where(parameters[:, i] > 1, f"high {i}", f"low {i}") for i in range(4)}

    def measurements(self, outcome):
        return {"confidence": outcome.prediction["confidence"]}

    def _evaluate(self, parameters, seeds):
        valid = self.valid(parameters, seeds)
        severity = valid * np.select([parameters[:, 0] > 1, parameters[:, 1] > 1], [500.0, 120.0], 20.0)
        return Evaluation(severity, severity, valid, valid, {"confidence": np.where(parameters[:, 0] > 1, 0.1, 0.9)})


def test_an_examination_reports_the_rate_its_causes_and_modes_under_each():
    summary = pex_gym.examine(task=Corners, agents=6, region="none")
    low, high = summary["failure_interval"]
    assert low < 1 - (1 - 0.0746) ** 2 < high  # P(1 < N(0, 0.7) < 2), for each axis
    assert {cause["description"]: cause["failure_rate"] for cause in summary["causes"]} == {"high 0": 1, "high 1": 1}
    assert summary["survey"]["axis 0"]["high 0"]["failure_rate"] == 1
    assert summary["confidence"]["flagged"] == summary["survey"]["axis 0"]["high 0"]["samples"]
    assert summary["confidence"]["risk"][-1] == summary["failure_rate"] > summary["confidence"]["risk"][10]
    assert {mode["cause"] for mode in summary["modes"]} == {"high 0", "high 1"}  # not only the worse of the two
    assert all(mode["survival"] == 1 for mode in summary["modes"])


class OftenCropped(Corners):
    """Two scenes in three hide half of the case, and fail worse for it."""

    def concealed(self, parameters, seeds):
        return 0.5 * (seeds % 3 > 0)

    def _evaluate(self, parameters, seeds):
        sound = super()._evaluate(parameters, seeds)
        severity = sound.severity + 100 * self.concealed(parameters, seeds) * (sound.severity > 90)
        return Evaluation(severity, severity, sound.valid, sound.answered, sound.prediction)


def test_a_mode_is_shown_in_a_scene_that_hides_the_least():
    modes = pex_gym.examine(task=OftenCropped, agents=6, region="none")["modes"]
    assert len(modes) == 6 and all(mode["example"]["seed"] % 3 == 0 for mode in modes)


def test_a_small_budget_is_not_all_spent_on_choosing_where_to_start():
    assert pex_gym.examine(task=Corners, agents=2, budget=100, region="none")["distinct_modes"] == 2


def test_a_time_limit_ends_with_a_report_and_can_be_resumed(monkeypatch):
    options = {"task": Corners, "agents": 2, "region_options": {"queries": 100, "samples": 20}}
    whole = pex_gym.examine(**options)
    clock = time.perf_counter
    with monkeypatch.context() as patched:
        patched.setattr(time, "perf_counter", lambda: clock() + 1e6 * Path("run/pictures/1-seen.png").exists())
        cut = pex_gym.examine(**options, time=1e5, out="run")
    assert not cut["complete"] and cut["causes"] == whole["causes"] and cut["modes"][0]["region"] is None
    assert "high 0" in Path("run/report.html").read_text()
    pex_gym.examine(**options, out="run", resume=True)
    assert json.loads(Path("run/summary.json").read_text())["modes"] == whole["modes"]


def test_a_time_limit_shortens_the_survey():
    summary = pex_gym.examine(task=Corners, time=1e-6)
    assert summary["baseline"]["samples"] == 200 and not summary["modes"]
