"""Train Stable-Baselines3's PPO on the analytic task. Drop `task` to play BlazePose."""

import gymnasium
import numpy as np
from stable_baselines3 import PPO

from pex_gym.agents.sb3 import Sb3VecEnv

envs = gymnasium.make_vec("PoseExaminer-v0", 16, task="analytic", autoreset_mode="SameStep", horizon=50, sigma=0.05)
# By default PPO would gather 2,048 steps from every copy before its first update.
model = PPO("MlpPolicy", Sb3VecEnv(envs), n_steps=16, gamma=0.9, learning_rate=1e-3, seed=0, device="cpu")
model.learn(16_000)
print(f"success rate: {np.mean(model.ep_success_buffer):.2f}")
