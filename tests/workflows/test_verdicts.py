"""No command gives a worse model the better verdict, or takes one model for another."""

import errno
import shutil
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from planted import Oracle, bent_knee, planted_options

import pex_gym
from pex_gym import PexError
from pex_gym.cli.main import main
from pex_gym.core import watchdog
from pex_gym.core.identity import code_hash
from pex_gym.core.task import Evaluation
from pex_gym.tasks.analytic.task import AnalyticTask

QUICK = {"agents": 2, "budget": 400, "region": "none", "baseline_samples": 1000}


class Graded(AnalyticTask):
    """The model's error is multiplied by `gain`, has `offset` added, and is wild in the share `wild` of scenes."""

    severity_cap = 1000.0

    def __init__(self, config):
        super().__init__()
        self.gain, self.offset, self.wild = config.target

    def _evaluate(self, parameters, seeds):
        sound = super()._evaluate(parameters, seeds)
        severity = np.where(seeds % 1000 < 1000 * self.wild, 1000, sound.severity * self.gain + self.offset)
        return Evaluation(sound.score, np.minimum(severity, 1000) * sound.valid, sound.valid, sound.answered)


@pytest.mark.parametrize("seed", range(6))
def test_a_strictly_worse_model_never_gets_the_better_verdict(seed, monkeypatch):
    monkeypatch.setattr("pex_gym.workflows.recording.build_report", lambda folder: None)
    rng = np.random.default_rng(seed)
    better = (rng.uniform(0.4, 1.5), 0, 0)
    worse = tuple(np.add(better, rng.uniform(0.02, 1, 3) * (1, 40, 0.1) * np.eye(3)[seed % 3]).tolist())
    good, bad = (pex_gym.examine(target, task=Graded, **QUICK) for target in (better, worse))
    assert good["threshold"] == bad["threshold"] and good["failure_rate"] <= bad["failure_rate"]

    rows = pex_gym.compare([better, worse], name="good,bad", task=Graded, **QUICK)["results"]
    assert rows["good"]["baseline"]["failure_rate"] <= rows["bad"]["baseline"]["failure_rate"]

    run = pex_gym.examine((1, 0, 0), task=Graded, **QUICK | {"search": "scout", "budget": 2000})["out"]
    good, bad = (pex_gym.replay(run, task=Graded, target=target, budget=20) for target in (better, worse))
    assert good["passed"] >= bad["passed"] and good["failure_rate"] <= bad["failure_rate"]
    assert len(good["objections"]) <= len(bad["objections"])


def test_one_wild_answer_in_forty_leaves_the_threshold_alone():
    summary = pex_gym.examine((1, 0, 0.025), task=Graded, **QUICK)
    assert summary["threshold"] == 90 and summary["failure_interval"][0] < 0.025 < summary["failure_interval"][1]
    with pytest.raises(PexError, match="Give --threshold a number"):
        pex_gym.examine((1, 0, 0.025), task=Graded, threshold="auto", **QUICK)


def test_replay_refuses_a_model_that_is_mended_in_3d_and_worse_in_2d(monkeypatch):
    def shifted(images):
        answer = Oracle()(images)
        return answer | {"keypoints2d": answer["keypoints2d"] + np.float32([0.4, 0]) * (-1) ** np.arange(17)[:, None]}

    monkeypatch.setattr("pex_gym.tasks.human_pose.sources.renderer", lambda name: planted_options()["renderer"])
    pex_gym.examine(
        planted_options(bent_knee)["target"], scene="paper", skip_check=True, threshold=90, out="run", **QUICK
    )
    result = pex_gym.replay("run", target=planted_options(model=shifted)["target"], mode=1)
    assert result["failure_rate"] == 0 and not result["passed"] and "median_2d" in result["objections"][0]


def test_compare_tells_two_callables_of_one_name_apart():
    targets = [planted_options(fault)["target"] for fault in (bent_knee, None)]
    result = pex_gym.compare(**planted_options() | QUICK | {"target": targets}, threshold=90)
    faulty, flawless = result["transfer"]
    assert result["transfer"][faulty][faulty] > 0.7 and result["transfer"][faulty][flawless] == 0


class Mutable(AnalyticTask):
    gain = 1.0

    def _evaluate(self, parameters, seeds):
        sound = super()._evaluate(parameters, seeds)
        return Evaluation(sound.score, sound.severity * self.gain, sound.valid, sound.answered)


def test_resume_refuses_a_model_whose_answers_changed(monkeypatch):
    pex_gym.examine(task=Mutable, out="run", **QUICK)
    monkeypatch.setattr(Mutable, "gain", 1.05)
    with pytest.raises(PexError, match="gave other answers"):
        pex_gym.examine(task=Mutable, out="run", resume=True, **QUICK)


def test_a_functions_hash_follows_what_it_and_its_helpers_do_but_not_where_they_stand():
    def hashed(source):
        exec(source, names := {"__name__": "mine"})
        return code_hash(names["model"])

    source = "def helper(x): return x + 1\ndef model(x): return 2 * helper(x)"
    assert hashed(source) == hashed(f"# a comment\n\n{source}")
    assert len({hashed(text) for text in (source, source.replace("+ 1", "+ 3"), source.replace("2 *", "2 +"))}) == 3


def test_a_model_that_blocks_is_named_with_the_place_where_it_waits(monkeypatch, analytic):
    released = threading.Event()
    notices = []

    def stuck_model(parameters, seeds):
        assert released.wait(30)
        return AnalyticTask._evaluate(analytic, parameters, seeds)

    monkeypatch.setattr(watchdog, "PATIENCE", 0.1)
    monkeypatch.setattr(watchdog, "print", lambda text, **_: (notices.append(text), released.set()), raising=False)
    monkeypatch.setattr(analytic, "_evaluate", stuck_model)
    analytic.evaluate(np.zeros((1, 8)), [0])
    assert "Waiting in stuck_model" in notices[0] and "test_verdicts.py" in notices[0]


def test_compiling_a_kernel_counts_as_progress(monkeypatch):
    steps = []
    monkeypatch.setattr(watchdog.watchdog, "progress", lambda: steps.append(1))
    increment = numba.njit(lambda number: number + 1)
    assert increment(1) == increment(1) == 2 and len(steps) == 2  # the start and the end of one compilation


@pytest.mark.parametrize("name", [".pex-run", "summary.json", "arrays.npz", "pictures/1-seen.png"])
def test_a_damaged_file_gives_one_line_or_does_not_matter(name, capsys):
    arguments = [
        "examine",
        "--task",
        "analytic",
        "--agents",
        "1",
        "--budget",
        "2000",
        "--search",
        "scout",
        "--region",
        "none",
    ]
    assert main([*arguments, "--out", "whole"]) == 0
    data = Path("whole", name).read_bytes()
    middle = len(data) // 2
    for number, damaged in enumerate([b"", data[:middle], data[:middle] + bytes(40) + data[middle + 40 :]]):
        run = shutil.copytree("whole", f"run-{number}")
        Path(run, name).write_bytes(damaged)
        capsys.readouterr()
        assert main([*arguments, "--out", run, "--resume"]) == 2
        assert capsys.readouterr().err.count("\n") == 1


def test_a_disk_that_stays_full_gives_no_traceback(monkeypatch, capsys):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pex_gym.runs.curves.Curves.write", full)
    monkeypatch.setattr("pex_gym.runs.folder.Run.write_arrays", full)
    assert main(["examine", "--task", "analytic"]) == 2 and "No space left" in capsys.readouterr().err
