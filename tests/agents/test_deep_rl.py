"""Policies that users of Stable-Baselines3 bring, and take away."""

import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import pex_gym
from pex_gym import PexError, Search
from pex_gym.agents.registry import make_agent
from pex_gym.agents.sb3 import Sb3VecEnv
from pex_gym.tasks.analytic.task import CENTRES


@pytest.fixture
def saved():
    """A policy that heads for where its normalised observation is zero, and statistics that put that in a cube."""
    envs = VecNormalize(Sb3VecEnv(gymnasium.make_vec("PoseExaminer-v0", 2, task="analytic", autoreset_mode="SameStep")))
    envs.obs_rms.mean = CENTRES[5]
    model = PPO("MlpPolicy", envs, policy_kwargs={"net_arch": [], "log_std_init": -3}, device="cpu")
    model.policy.action_net.weight.data = -3 * torch.eye(8)
    model.save("policy.zip")
    envs.save("statistics.pkl")


def test_a_trusted_zip_plays_with_its_statistics(saved, analytic):
    def modes(**options):
        searcher = make_agent("search", "ppo", {"load": "policy.zip", "trust": True, "train": False} | options)[1]
        return Search(analytic, 90, 300, 0).play(searcher).latents

    assert analytic.distance(modes(vec_normalize="statistics.pkl"), CENTRES).argmin(axis=1).tolist() == [5]
    assert not len(modes())
    with pytest.raises(PexError, match="cannot load"):
        modes(vec_normalize="policy.zip")


def test_a_zip_is_not_opened_without_trust_nor_without_the_statistics_beside_it():
    with pytest.raises(PexError, match="trust=true"):
        make_agent("search", "ppo", {"load": "policy.zip"})
    Path("vecnormalize.pkl").touch()
    with pytest.raises(PexError, match="Add vec_normalize=vecnormalize"):
        make_agent("search", "ppo", {"load": "policy.zip", "trust": True})


def test_each_seed_saves_a_policy_of_its_own():
    pex_gym.benchmark(task="analytic", search="a2c", search_options={"save": "p.safetensors"}, budget=50, seeds=3)
    files = sorted(Path().glob("*.safetensors"))
    assert [file.stem for file in files] == ["p-2", "p-3", "p"]
    assert len(np.unique([file.read_bytes() for file in files])) == 3


def test_learning_leaves_nothing_in_the_temporary_directory(saved, analytic, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for options in ({}, {"load": "policy.zip", "trust": True}):
        Search(analytic, 90, 50, 0).play(make_agent("search", "ppo", options)[1])
    assert not list(tmp_path.glob("SB3-*"))
