"""Work is shared out so that no core waits, and the results do not show how."""

import itertools
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from pex_gym.compute.parallel import IDLE_CORES, overlapped, thread_map
from pex_gym.core.task import Evaluation, draw_seeds
from pex_gym.search.baseline import measure_baseline
from pex_gym.search.sampling import QueryingValid, draw_valid
from pex_gym.targets.pipeline import put_to_target
from pex_gym.targets.pose.weights import fetch
from pex_gym.targets.runtimes import network, spreading
from pex_gym.targets.runtimes.litert import LiteRtNetwork
from pex_gym.tasks.analytic.task import AnalyticTask


class Doubler:
    device = None
    spec = SimpleNamespace(concurrent=True, batch_size=16)

    def __init__(self, before=lambda: None):
        self.before = before

    def __call__(self, images):
        self.before()
        return {"answers": 2 * images, "cores": np.full(len(images), IDLE_CORES.get())}


def photographer(possible):
    def photograph(rows):
        kept = rows[possible[rows]]
        return {"images": kept, "rows": kept} if len(kept) else {}

    return photograph


@pytest.mark.parametrize(("count", "workers"), list(itertools.product([1, 2, 7, 16, 75], [1, 2, 5])))
def test_answers_keep_their_order_and_only_a_lone_picture_gets_every_core(count, workers, rng):
    possible = np.r_[True, rng.random(count - 1) < 0.6]
    seen = put_to_target(Doubler(), photographer(possible), np.arange(count), workers)
    assert seen["rows"].tolist() == np.flatnonzero(possible).tolist() == (seen["answers"] // 2).tolist()
    assert set(seen["cores"]) == {workers if count == 1 else 1}


def test_a_worker_whose_cases_were_impossible_takes_over_the_others_pictures():
    in_pairs = threading.Barrier(2, timeout=30)
    seen = put_to_target(Doubler(in_pairs.wait), photographer(np.arange(16) < 8), np.arange(16), 2)
    assert len(seen["answers"]) == 8


def test_overlapped_calls_may_use_the_workers_themselves():
    together = threading.Barrier(2, timeout=30)

    def total(count):
        together.wait()
        return sum(thread_map(abs, range(count), 2))

    with overlapped(total, [5, 4, 3, 2], 2) as totals:
        assert list(totals) == [10, 6, 3, 1]


@pytest.fixture
def race(monkeypatch):
    """Run 200 calls on a clock of our own, and return their answers and the share that ran on several threads."""
    now = [0.0]
    monkeypatch.setattr(spreading, "time", SimpleNamespace(perf_counter=lambda: now[0]))

    def run(wide_seconds, wide_error=0.0):
        wide_calls = []

        def narrow(array):
            now[0] += 1
            return (array,)

        def wide(array):
            now[0] += wide_seconds(array[0])
            wide_calls.append(array)
            return (array + wide_error,)

        session = spreading.Spreading(narrow, wide)
        return [session(np.array([float(call)]))[0][0] for call in range(200)], len(wide_calls) / 200

    return run


def test_several_threads_are_used_only_while_they_are_quicker(race):
    assert race(lambda call: 0.6)[1] > 0.9
    assert race(lambda call: 1.5)[1] < 0.05
    assert 0.5 <= race(lambda call: 0.6 if call < 100 else 3)[1] < 0.55
    assert 0.25 < race(lambda call: 1.1 if call < 70 else 0.4)[1] < 0.65


def test_threads_that_change_an_answer_are_not_used(race):
    assert race(lambda call: 0.1, wide_error=1e-9)[0] == list(range(200))


def test_a_model_file_answers_alike_alone_and_in_a_batch(blazepose, rng):
    parameters = blazepose.decode(0.5 * blazepose.ordinary(rng, 24))
    seeds = draw_seeds(rng, 24)
    alone = [blazepose.evaluate(parameters[[row]], seeds[[row]]).severity[0] for row in range(24)]
    assert alone == blazepose.evaluate(parameters, seeds).severity.tolist()


def test_lone_queries_load_a_second_copy_unless_the_file_has_gone(tmp_path, monkeypatch):
    copies = []
    monkeypatch.setattr(network.multiprocessing, "parent_process", lambda: None)
    monkeypatch.setattr(network, "Spreading", lambda narrow, wide: copies.append(wide) or narrow)
    image = np.zeros((256, 256, 3), np.float32)
    for name, expected in (("gone.tflite", 0), ("kept.tflite", 1)):
        model = LiteRtNetwork(shutil.copyfile(fetch("pose_landmark_full.tflite"), tmp_path / name))
        (tmp_path / "gone.tflite").unlink(missing_ok=True)
        with IDLE_CORES.set(2):
            for _ in range(18):
                model.infer(image)
        assert len(copies) == expected


def test_querying_finds_the_same_valid_cases_as_posing_them_first(perfect):
    def drawn(task):
        rng = np.random.default_rng(0)
        return draw_valid(task, lambda count: 2 * perfect.ordinary(rng, count), 10, rng, latent=True)

    latents, seeds, tries = drawn(perfect)
    querying = QueryingValid(perfect)
    assert tries > 10 and np.array_equal(drawn(querying)[0], latents) and querying.queries == 10
    assert np.array_equal(querying.outcome.severity, perfect.evaluate(perfect.decode(latents), seeds).severity)


class Trusting(AnalyticTask):
    """Only `valid` knows that half of the space is impossible."""

    def valid(self, parameters, seeds):
        return parameters[:, 0] > 0

    def _evaluate(self, parameters, seeds):
        everyone = np.ones(len(seeds), bool)
        return Evaluation(parameters[:, 0], parameters[:, 0], everyone, everyone)


def test_a_survey_holds_no_case_that_valid_refuses():
    assert measure_baseline(Trusting(), 1000).severity.min() > 0
