"""Searchers and growers, on tasks whose answers are known."""

import gymnasium
import numpy as np
import pytest
import torch
from paths import ROOT
from planted import bent_knee, planted_options, planted_task

import pex_gym
from pex_gym import PexError, Search
from pex_gym.agents import sb3
from pex_gym.agents.growing import grow_region
from pex_gym.agents.inflate import Inflate
from pex_gym.agents.registry import SEARCHERS, make_agent
from pex_gym.agents.reinforce import GaussianPolicy
from pex_gym.core.task import Evaluation
from pex_gym.envs.gaussian_process import GaussianProcess
from pex_gym.tasks.analytic.task import CENTRES, HALF_WIDTH, AnalyticTask


def play(task, name, budget, seed=0, **options):
    return Search(task, 90, budget, seed).play(make_agent("search", name, options)[1])


def test_the_policys_step_is_adam_on_the_reinforce_loss(rng):
    policy, mean, baseline = GaussianPolicy(baseline=0.5), torch.zeros(5, dtype=torch.float64, requires_grad=True), 0.5
    optimiser, ours = torch.optim.Adam([mean], lr=0.2), np.zeros(5)
    for _ in range(6):
        noise, rewards = rng.normal(size=(3, 5)), rng.normal(size=3)
        chances = torch.distributions.Normal(mean, 0.3).log_prob(mean.detach() + 0.3 * torch.tensor(noise)).sum(1)
        optimiser.zero_grad()
        (-chances * torch.tensor(rewards - baseline)).mean().backward()
        optimiser.step()
        baseline, ours = (baseline + rewards.mean()) / 2, ours + policy.update(noise, rewards, 0.3)
    np.testing.assert_allclose(ours, mean.detach(), atol=1e-6)


def test_the_surrogate_predicts_a_smooth_function_and_knows_where_it_cannot(rng):
    points, tests = rng.uniform(-1, 1, (200, 3)), rng.uniform(-1, 1, (50, 3))
    model = GaussianProcess(points, np.sin(2 * points).sum(axis=1))
    assert np.abs(model.predict(tests)[0] - np.sin(2 * tests).sum(axis=1)).mean() < 0.08
    assert model.predict(tests + 5)[1].min() > 2 * model.predict(tests)[1].max()
    np.testing.assert_array_equal(model.mean(tests), model.predict(tests)[0])


def test_the_surrogate_discounts_a_noisy_measurement():
    points = np.linspace(0, 1, 21)[:, None]
    values = np.sin(6 * points[:, 0]) + 3 * (np.arange(21) == 10)
    told, untold = (GaussianProcess(points, values, (0.2, 0.03), own * (np.arange(21) == 10)) for own in (9, 0))
    assert abs(told.predict(points[[10]])[0] - np.sin(3)) < 0.1 < 1 < untold.predict(points[[10]])[0] - np.sin(3)


@pytest.mark.parametrize("name", sorted(SEARCHERS.keys() - {"zrs", "fd", "gradient"}))
def test_every_searcher_keeps_to_its_budget_and_repeats_itself(name, analytic):
    first, second = (play(analytic, name, 500) for _ in range(2))
    assert 400 < first.task.queries <= 500 and analytic.queries == 2 * first.task.queries
    assert first.task.history == second.task.history


@pytest.mark.parametrize(
    ("name", "options", "least"),
    [
        ("scout", {}, 7),
        ("reinforce", {}, 3),
        ("cma", {"generations": 20}, 2),  # one cube for each restart
        ("cma-mae", {"measures": 2, "cells": 2}, 1),  # in thousands of cells it would still be exploring
    ],
)
def test_searchers_find_the_planted_cubes(name, options, least, analytic):
    search = play(analytic, name, 4000, **options)
    cubes = analytic.distance(search.latents, CENTRES)
    assert len(set(cubes.argmin(axis=1))) == len(search.modes) >= least and cubes.min(axis=1).max() < HALF_WIDTH


@pytest.mark.parametrize("name", ["scout", "reinforce", "reinforce-paper", "cma", "cma-mae"])
def test_searchers_climb_well_above_random_search(name, analytic):
    ours, chance = (np.mean(play(analytic, choice, 2000).task.history[-500:]) for choice in (name, "random"))
    assert ours > 1.3 * chance


def test_known_and_impossible_candidates_cost_nothing(analytic):
    search = Search(analytic, 90, 1000, 0)
    found = search.submit(np.array([CENTRES[0], CENTRES[0] + 0.1, -np.ones(8), CENTRES[1]]))
    assert [bool(failure) for failure in found] == [True, False, False, True] and search.task.queries == 8 + 3 + 8
    assert search.submit(CENTRES[:2]) == [None, None] and search.task.queries == 19


def test_a_searcher_lost_among_impossible_poses_is_stopped():
    task = planted_task(factors={"crop_shift": "0,0.5"})
    assert play(task, "random", 40).task.queries < 40


@pytest.mark.parametrize(
    ("name", "options", "least"), [("sweep", {}, 0.97), ("inflate", {}, 0.75), ("inflate", {"queries": 1500}, 0.8)]
)
def test_growers_recover_a_planted_cube(name, options, least, analytic):
    region = grow_region(analytic, make_agent("region", name, options)[1], CENTRES[0] + 0.05, 90, 0, 1000)
    reach = np.r_[CENTRES[0] - region.box.low, region.box.high - CENTRES[0]] / HALF_WIDTH
    assert least < reach.mean() and reach.max() < 1.08
    inside = np.prod(np.minimum(reach, 1).reshape(2, -1).sum(axis=0) / reach.reshape(2, -1).sum(axis=0))
    assert region.record.pnae <= 0.03 and 1 - inside <= region.record.certificate.upper_bound
    assert region.record.queries == analytic.queries


class Spike(AnalyticTask):
    """It fails at the origin alone, on a slope that leads nowhere."""

    def _evaluate(self, parameters, seeds):
        severity, valid = np.where(parameters.any(axis=1), 75 + 5 * parameters[:, 0], 100), np.ones(len(seeds), bool)
        return Evaluation(severity, severity, valid, valid)


@pytest.mark.parametrize("queries", [150, 900])
def test_inflate_keeps_its_budget_and_never_ends_on_a_point_that_passes(queries):
    grower = make_agent("region", "inflate", {"queries": queries, "samples": 30})[1]
    summary = grow_region(Spike(), grower, np.zeros(8), 90, 0, 20).record.as_json()
    assert summary["low"] == summary["high"] == [0] * 8 and summary["pnae"] == 0
    assert summary["queries"] <= queries + 20


class Ball(AnalyticTask):
    """It fails within `radius` of the origin, and the error is flat outside."""

    def _evaluate(self, parameters, seeds):
        severity = np.where(np.linalg.norm(parameters, axis=1) < self.radius, 120.0, 20.0)
        return Evaluation(severity, severity, np.ones(len(seeds), bool), np.ones(len(seeds), bool))


@pytest.mark.parametrize("radius", [0.08, 1.5])
def test_inflate_climbs_from_the_edge_into_a_failure_of_any_size(radius):
    (task := Ball()).radius, edge = radius, np.full(8, 0.95 * radius / 8**0.5)
    regions = [grow_region(task, Inflate(), edge, 90, seed, 200) for seed in range(8)]
    assert np.median([np.linalg.norm(region.moved.centre) for region in regions]) < np.linalg.norm(edge)
    assert np.median([region.record.width for region in regions]) > 0.25 * radius  # the widest box has 0.71
    assert np.mean([region.record.pnae for region in regions]) <= 0.013
    assert np.mean([region.record.queries for region in regions]) <= 450


def bends_in(region):
    """The bend between keypoints depends on all three axes of the knee, so it is sampled over the box."""
    bends = []

    def note(scene):
        bends.append(scene.bend("left_hip", "left_knee", "left_ankle"))
        return 0

    poses = np.random.default_rng(0).uniform(region["low"], region["high"], (300, len(region["low"])))
    planted_task(note).evaluate(poses, np.zeros(len(poses), int))
    return np.concatenate(bends)


@pytest.mark.parametrize(("search", "region"), [("reinforce", "inflate"), ("reinforce-paper", "sweep")])
def test_phase_1_finds_a_planted_knee_bend_and_phase_2_recovers_its_bounds(search, region):
    options = (
        {"search_options": {"sigma": 0.1, "learning_rate": 0.1}, "region_options": {"samples": 15, "steps": 600}}
        if region == "sweep"
        else {}
    )
    summary = pex_gym.examine(
        **planted_options(bent_knee), threshold=90, agents=2, search=search, region=region, **options
    )
    assert summary["modes"] and summary["pnae"] <= 0.05
    for mode in summary["modes"]:
        bends = bends_in(mode["region"])
        assert 1.65 < bends.min() < 1.82  # the planted range is 1.7 to 2.1
        assert 2.0 < bends.max() < 2.18


def sb3_env(seed):
    env = sb3.Sb3VecEnv(
        gymnasium.make_vec("PoseExaminer-v0", 16, task="analytic", autoreset_mode="SameStep", horizon=50, sigma=0.05)
    )
    env.seed(seed)
    return env


def success_rate(act):
    env, outcomes = sb3_env(99), []
    observations = env.reset()
    for _ in range(200):
        observations, _, dones, infos = env.step(act(observations))
        outcomes += [info["is_success"] for info, done in zip(infos, dones, strict=True) if done]
    return np.mean(outcomes)


def test_ppo_and_sac_learn_and_ppo_does_not_learn_to_hover(rng):
    assert success_rate(lambda observations: rng.uniform(-1, 1, observations.shape)) < 0.02
    torch.set_num_threads(1)
    for name, stages in (("sac", [9000]), ("ppo", [20_000, 40_000])):
        model, rates = sb3.make_model(name, sb3_env(0), 0, {}), []
        for steps in stages:
            model.learn(steps, reset_num_timesteps=False)
            rates.append(
                success_rate(lambda observations, model=model: model.predict(observations, deterministic=True)[0])
            )
        assert rates[0] > 0.5 and rates[-1] >= rates[0] - 0.05, name


def test_a_saved_policy_loads_without_a_pickle_and_is_never_overwritten(analytic):
    play(analytic, "ppo", 6000, save="policy.safetensors")
    trained, untrained = (
        play(analytic, "ppo", 800, 1, train=False, **load) for load in ({"load": "policy.safetensors"}, {})
    )
    assert np.mean(trained.task.history) > 1.5 * np.mean(untrained.task.history)
    with pytest.raises(PexError, match="does not exist yet"):
        play(analytic, "ppo", 100, save="policy.safetensors")
    with pytest.raises(PexError, match="not a policy of this algorithm"):
        play(analytic, "sac", 100, load="policy.safetensors")


@pytest.mark.parametrize("path", sorted((ROOT / "agents").glob("*.toml")), ids=lambda path: path.stem)
def test_the_shipped_agent_set_ups_run(path):
    summary = pex_gym.examine(task="analytic", agent_config=path, agents=2, budget=300)
    assert summary["queries_by_stage"]["search"] > 0 and summary["protocol"]["search"]["name"] in SEARCHERS


@pytest.mark.parametrize(
    ("choice", "options", "message"),
    [
        ("scot", {}, "Did you mean 'scout'"),
        ("cma", {"sigm": 1}, "Did you mean 'sigma'"),
        ("pathlib:Path", {}, "needs a method named run"),
    ],
)
def test_a_bad_searcher_is_explained(choice, options, message):
    with pytest.raises(PexError, match=message):
        make_agent("search", choice, options)
