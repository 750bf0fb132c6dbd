"""PoseExaminer's Algorithm 2."""

from collections import deque
from typing import Any

import numpy as np
from pydantic import Field

from pex_gym.agents.growing import Grower
from pex_gym.envs.boundary import BoundaryEnv

_LARGEST_STEP, _SMALLEST_STEP, _STEP_PER_MM = 0.05, 0.005, 0.001


class Sweep(Grower):
    """Push one side of one joint at a time, from parent to child, by a step that follows the error's margin.

    The published loop has no end, so a rejected side halves its step, and closes when that falls below 0.005.
    """

    steps: int = Field(300, ge=1)
    samples: int = Field(50, ge=1)

    @property
    def env_options(self) -> dict[str, Any]:
        return {"samples": self.samples, "horizon": self.steps, "max_growth": _LARGEST_STEP}

    def grow(self, env: BoundaryEnv) -> None:
        space = env.task.region_space
        sides = deque((side, group, _LARGEST_STEP) for group in space.groups.values() for side in (1, 0))
        truncated = False
        while sides and not truncated:
            side, group, step = sides.popleft()
            action = np.zeros((2, space.size))
            action[side, group] = step / _LARGEST_STEP
            *_, truncated, info = env.step(action.ravel())
            if info["accepted"]:
                step = min(_STEP_PER_MM * (info["errors"].min() - env.threshold) + _SMALLEST_STEP, _LARGEST_STEP)
            else:
                step /= 2
            if step >= _SMALLEST_STEP and len(info["samples"]):  # no samples: the side is at its limits
                sides.append((side, group, step))
