"""Play `PoseExaminer-v0` with random actions."""

import gymnasium

env = gymnasium.make("pex_gym:PoseExaminer-v0")
latent, _ = env.reset(seed=0)
env.action_space.seed(0)
worst = 0.0
for _ in range(50):
    latent, reward, terminated, truncated, info = env.step(env.action_space.sample())
    worst = max(worst, info["severities"].max())
    if terminated or truncated:
        latent, _ = env.reset()
print(f"worst error: {worst:.0f} mm")
