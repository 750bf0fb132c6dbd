"""Several agents at once. The queries of a step are one batch, on every core."""

import pex_gym

env = pex_gym.parallel_env(n_agents=4, max_cycles=15)
observations, _ = env.reset(seed=0)
while env.agents:
    actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    observations, rewards, terminations, truncations, infos = env.step(actions)
print(f"queries: {env.task.queries}")
