"""The rules of confirmation, merging and certificates, on tasks that answer as they are told."""

import numpy as np
import pytest
from scipy.stats import binom

import pex_gym
from pex_gym import Search
from pex_gym.agents.growing import grow_region
from pex_gym.core.task import Evaluation
from pex_gym.envs.boundary import BoundaryEnv
from pex_gym.search.certificates import certify
from pex_gym.search.confirmation import confirm
from pex_gym.search.regions import Box
from pex_gym.tasks.analytic.task import CENTRES, AnalyticTask


class Scripted(AnalyticTask):
    """Its severities are those of `script`, in turn."""

    def __init__(self, script):
        super().__init__()
        self.script = iter(script)
        self.asked = []

    def _evaluate(self, parameters, seeds):
        self.asked += zip(map(tuple, parameters), seeds, strict=True)
        severity = np.array([next(self.script) for _ in seeds], float)
        return Evaluation(severity, severity, np.ones(len(seeds), bool), np.ones(len(seeds), bool))


@pytest.mark.parametrize("failing", range(11))
def test_confirmation_needs_eight_of_ten_fresh_samples_above_the_threshold(failing, rng):
    task = Scripted(rng.permutation([91] * failing + [90] * (10 - failing)))
    assert bool(confirm(task, np.zeros((1, 8)), 90, rng)[0]) == (failing >= 8)
    points, seeds = zip(*task.asked, strict=True)
    assert len({*points, (0.0,) * 8}) == len(points) + 1 and len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(("gap", "modes", "far_apart"), [(1.15, 1, 1), (1.25, 2, 1), (2.35, 2, 1), (2.45, 2, 2)])
@pytest.mark.parametrize("together", [True, False])
def test_failures_are_one_mode_within_the_merging_distance(gap, modes, far_apart, together):
    search = Search(Scripted([200] * 20), 90, 100, 0)
    latents = np.outer([-1, gap - 1], np.eye(8)[0])
    for batch in [latents] if together else latents[:, None]:
        search.submit(batch)
    assert (len(search.modes), len(search.far_apart), search.task.queries) == (modes, far_apart, 8 * modes)


def region(severities, count, rng):
    return certify(Scripted(severities), Box(np.zeros(8), np.ones(8)), np.zeros(8), 90, count, rng)[0]


@pytest.mark.parametrize(
    ("passing", "count", "drawn", "risk"),
    [(3, 60, 60, 0.05), (3, 200, 200, 0.0125), (1, 200, 125, 0.0125), (0, 200, 72, 0.025), (0, 300, 300, 0.05)],
)
def test_a_certificate_is_the_exact_bound_at_its_share_of_the_risk(passing, count, drawn, risk, rng):
    record = region([90] * passing + [100] * count, count, rng)
    found = record.certificate
    assert (found.not_failing, found.samples, record.pnae) == (passing, drawn, passing / drawn)
    assert binom.cdf(passing, drawn, found.upper_bound) == pytest.approx(risk)


def test_the_bound_holds_in_95_percent_of_planted_regions_wherever_the_sampling_stops(rng):
    shares = rng.uniform(0.03, 0.08, 400)  # round the bound of a first look, where stopping early would tell
    regions = [region(np.where(rng.random(200) < share, 50, 100), 200, rng) for share in shares]
    bounds = [record.certificate.upper_bound for record in regions]
    assert np.mean(shares <= bounds) >= 0.95


class Capped(AnalyticTask):
    severity_cap = 95.0

    def _evaluate(self, parameters, seeds):
        sound = super()._evaluate(parameters, seeds)
        return Evaluation(sound.score, np.minimum(sound.severity, 95), sound.valid, sound.answered)


def test_a_margin_above_the_cap_does_not_stop_confirmation():
    search = Search(Capped(), 90, 10_000, 0)
    search.submit_failing(CENTRES[:1], search.evaluate(CENTRES[:1]).severity, margin=0.12)
    assert len(search.modes) == 1


class Mover:
    def __init__(self, to):
        self.to = to

    def grow(self, env):
        env.reset(options={"centre": self.to})


def test_a_grower_that_moves_the_centre_must_have_it_confirmed(analytic):
    moved = grow_region(analytic, Mover(CENTRES[0] + 0.1), CENTRES[0], 90, 0, 20)
    assert (moved.moved.centre == CENTRES[0] + 0.1).all() and (moved.box.low == moved.moved.centre).all()
    refused = grow_region(analytic, Mover(np.zeros(8)), CENTRES[0], 90, 0, 20)
    assert refused.moved is None and (refused.box.low == CENTRES[0]).all()


def test_a_mode_is_described_where_its_region_is():
    to = CENTRES[5] + 0.1
    (mode,) = pex_gym.examine(task="analytic", agents=1, search="scout", budget=2000, region=Mover(to))["modes"]
    assert mode["centre"] == mode["region"]["low"] == to.tolist() and mode["description"] == "cube 5"
    assert mode["moved_from"] == mode["latent"] and np.abs(mode["example"]["parameters"] - to).max() < 0.1


class Pitted(AnalyticTask):
    """In the share `pits` of scenes, a pose is impossible."""

    def __init__(self, pits):
        super().__init__()
        self.pits = pits

    def valid(self, parameters, seeds):
        return seeds % 100 >= 100 * self.pits


@pytest.mark.parametrize(("pits", "allowed", "accepted"), [(0.1, 0, False), (0.1, 0.25, True), (0.6, 0.25, False)])
def test_a_step_may_hold_only_as_many_impossible_samples_as_are_allowed(pits, allowed, accepted):
    env = BoundaryEnv(task=Pitted(pits), threshold=90, samples=100, invalid_share=allowed)
    env.reset(seed=0, options={"centre": CENTRES[0]})
    info = env.step(np.ones(16))[-1]
    assert info["accepted"] == info["valid"].all() == accepted and len(info["errors"]) == env.task.queries
    assert info["valid"][info["queried"]].all() and (info["errors"] > 90).all()
