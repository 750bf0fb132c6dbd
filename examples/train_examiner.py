"""Train an examiner with PPO on the surrogates of FailureDiscovery-v0. This made the searcher `learned`:

python examples/train_examiner.py --save policy.safetensors
pex benchmark --search learned --search-option load=policy.safetensors
"""

import argparse

import gymnasium
import numpy as np
import torch
from safetensors.torch import save_file
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnvWrapper, VecMonitor
from torch import nn

from pex_gym.agents.sb3 import Sb3VecEnv, without_log_folder
from pex_gym.envs.discovery.notebook import FEATURES, TOTALS

BUDGET = 1000
REACH = 20.0  # of a rating. SB3 clips actions to their space, which in [-1, 1] would make most of them tie.
GAINS = torch.tensor([0.3, 1, 1, 0.3, 0.3, 0.5, 0.5, 3, 3, 1, 0.3, 1, 1, 1])  # levels vary less than distances do


class Priced(VecEnvWrapper):
    """Charges for each query what the episode's queries have earned so far, as average-reward learning does.

    Otherwise a wasted query costs nothing until the budget ends, which is too late for PPO to see why.
    """

    def __init__(self, envs):
        super().__init__(envs, action_space=gymnasium.spaces.Box(-REACH, REACH, envs.action_space.shape))

    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        self.venv.step_async(actions / REACH)

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        costs = [info["queries"] * (info["modes"] + 1) / (BUDGET - info["remaining"] + 40) for info in infos]
        return observations, rewards - np.array(costs), dones, infos


def mlp(outputs):
    return nn.Sequential(nn.Linear(FEATURES + TOTALS, 32), nn.ReLU(), nn.Linear(32, outputs))


class PerCandidate(nn.Module):
    """The candidates come in no order, so the actor rates each with the same weights, and the critic averages."""

    latent_dim_vf = 16

    def __init__(self, candidates):
        super().__init__()
        self.latent_dim_pi = candidates
        self.actor = mlp(1)
        self.actor[-1].bias.data[:] = -0.8  # at 0, half of all candidates would go to confirmation
        self.critic = mlp(self.latent_dim_vf)

    def rows(self, observations):
        candidates = observations[:, :-TOTALS].unflatten(1, (-1, FEATURES))
        totals = observations[:, None, -TOTALS:].expand(-1, candidates.shape[1], -1)
        return torch.cat([candidates, totals], dim=2) * GAINS

    def forward_actor(self, observations):
        return self.actor(self.rows(observations))[..., 0]

    def forward_critic(self, observations):
        return self.critic(self.rows(observations)).relu().mean(dim=1)

    def forward(self, observations):
        return self.forward_actor(observations), self.forward_critic(observations)


class Policy(ActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = PerCandidate(self.action_space.shape[0])

    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = nn.Identity()


def train(steps, save=None, envs=8, seed=0):
    torch.set_num_threads(1)
    vector = gymnasium.make_vec("FailureDiscovery-v0", envs, autoreset_mode="SameStep", budget=BUDGET)
    model = PPO(
        Policy,
        Priced(VecMonitor(Sb3VecEnv(vector))),
        learning_rate=lambda left: 1e-2 * max(left, 0.1),
        n_steps=32,
        batch_size=128,
        n_epochs=6,
        gamma=0.8,
        gae_lambda=0.5,
        clip_range=0.4,
        policy_kwargs={"ortho_init": False, "log_std_init": -1.0},
        stats_window_size=30,
        seed=seed,
        device="cpu",
        verbose=1,
    )
    without_log_folder(model).learn(steps, log_interval=4)
    if save:
        weights = model.policy.mlp_extractor.actor.state_dict()
        save_file(weights | {"0.weight": weights["0.weight"] * GAINS}, save)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=12288)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="a .safetensors file")
    train(**vars(parser.parse_args()))
