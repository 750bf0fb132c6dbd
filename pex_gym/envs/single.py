"""`PoseExaminer-v0`."""

from typing import Any

import gymnasium
import numpy as np

from pex_gym.envs.population import Population, SearchEnvConfig

_ONLY = np.zeros(1, int)


class SearchEnv(gymnasium.Env):
    """One agent walks the pose prior's latent space, looking for a pose that the target gets wrong.

    - Observation: the latent.
    - Action: in [-1, 1]; it moves the latent by 0.2 times itself.
    - Reward: `(2D error - 50) / 100 + 0.2 * D`, where D is the mean distance to the latents in `options["known"]`.
      Success also pays for the remaining steps.
    - Start: an ordinary pose, or `options["start"]`.
    - End: success, when the deciding error is above the threshold now and on average over 10 steps; or 300 steps.
    - Keywords: the fields of `SearchEnvConfig`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        self.core = Population(SearchEnvConfig.create(**options), 1, together=False)
        self.task, self.threshold, self.render_mode = self.core.task, self.core.threshold, self.core.config.render_mode
        self.observation_space, self.action_space = self.core.observation_space, self.core.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.core.reset(_ONLY, [self.np_random], options)
        return self.core.observations()[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.core.step(_ONLY, action)
        flags = bool(step.terminated[0]), bool(step.truncated[0])
        return self.core.observations()[0], float(step.rewards[0]), *flags, step.info_of(0)

    def render(self) -> Any:
        return None if (frames := self.core.frames()) is None else frames[0]
