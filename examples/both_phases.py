"""Find a failure of BlazePose by hill climbing, then grow a box around it."""

import gymnasium
import numpy as np

search = gymnasium.make("pex_gym:PoseExaminer-v0", probes=8, sigma=0.3, step_size=1.0)
task, threshold = search.unwrapped.task, search.unwrapped.threshold
latent, _ = search.reset(seed=0)
action, worst = np.zeros(32), 0.0
while worst < 1.25 * threshold:
    latent, *_, info = search.step(action)
    worst, best_probe = info["severities"].max(), info["probes"][info["severities"].argmax()]
    action = best_probe - latent

boundary = gymnasium.make("PoseExaminerBoundary-v0", task=task, threshold=threshold, samples=16, max_growth=0.01)
boundary.reset(seed=0, options={"centre": task.decode(best_probe[None])[0]})
for _ in range(5):
    *_, info = boundary.step(np.ones(126))  # every face at once
print(f"Region Size: {info['region_size']:.2f}")
