"""Train Stable-Baselines3's SAC on the analytic task. Drop `task` to play BlazePose."""

import gymnasium
import numpy as np
from stable_baselines3 import SAC

from pex_gym.agents.sb3 import Sb3VecEnv

envs = gymnasium.make_vec("PoseExaminer-v0", 16, task="analytic", autoreset_mode="SameStep", horizon=50, sigma=0.05)
# By default SAC would make one update for all 16 copies' steps.
options = {"gradient_steps": 4, "learning_rate": 3e-3, "ent_coef": 0.003, "tau": 0.02, "gamma": 0.8, "batch_size": 128}
model = SAC("MlpPolicy", Sb3VecEnv(envs), policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu", **options)
model.learn(12_000)
print(f"success rate: {np.mean(model.ep_success_buffer):.2f}")
