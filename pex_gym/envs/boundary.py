"""`PoseExaminerBoundary-v0`."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from pex_gym.compute.placement import make_task
from pex_gym.core.errors import PexError
from pex_gym.core.settings import explicit_keywords
from pex_gym.core.task import draw_seeds
from pex_gym.envs.config import EnvConfig
from pex_gym.envs.forking import fork_safe
from pex_gym.envs.single import SearchEnv
from pex_gym.search.baseline import choose_threshold, measure_baseline
from pex_gym.search.confirmation import confirm
from pex_gym.search.regions import Box

_CANDIDATES = 8
_CLIMBS = 30
_CLIMB_PROBES = 8
_SMALLEST_BATCH = 8
_LARGEST_BATCH = 16


class BoundaryEnvConfig(EnvConfig):
    """The keywords of the phase 2 environment, beside those of the task."""

    samples: int = Field(50, ge=1, le=100_000)
    """Queries in the added part at each step."""
    max_growth: float = Field(0.05, gt=0)
    """How far an action of 1 moves a face."""
    stop_early: bool = False
    """End a step soon after the first sample that does not fail. The outcome is the same, for fewer queries."""
    invalid_share: float = Field(0.0, ge=0, lt=1)
    """Of a step's samples that may be impossible. Above 0 they are found by querying, and a step always ends early."""
    horizon: int = Field(300, ge=1)
    pad_info: bool = False
    """Give the arrays in info one shape at every step, as vector envs need."""


class BoundaryEnv(gymnasium.Env):
    """Grow a box around a failing pose for as long as the target fails throughout it. This is PoseExaminer's phase 2.

    ## Observation Space
    The pose, the box's lower bounds and its upper bounds, d values each: 63 joint angles, then any other searched
    factors.

    ## Action Space
    2d values in [-1, 1], for each lower face and then each upper face. A positive value proposes to move that face out
    by `max_growth` times itself, up to the joint's limit. The step draws `samples` poses uniformly from the part that
    would be added, and accepts it if all are valid and all fail. If any is invalid, no query is spent.

    ## Rewards
    The growth in Region Size, the length of the box's diagonal.

    ## Starting State
    A point, at `options["centre"]` or else at a confirmed failure: one of the baseline's or, if it has none, one that a
    short climb from its worst cases finds.

    ## Episode End
    Truncation after `horizon` steps. There is no termination.

    ## Arguments
    | Keyword | Default |
    | --- | --- |
    | `samples` | 50 |
    | `max_growth` | 0.05 |
    | `horizon` | 300 |
    | `stop_early` | False. If true, a step ends with the batch (8 or 16) that holds its first passing sample. |
    | `invalid_share` | 0. Above that, so many samples may be invalid, and are then left out of `info`. |
    | `pad_info` | True through `gymnasium.make` and `make_vec`. False in the env that a grower is given. |
    | `render_mode` | None. "rgb_array" gives the box's lowest corner, its pose and its highest corner. |

    The task's options are keywords too.

    ## Information
    - `accepted`, `region_size` and `threshold`.
    - `samples` [n, d], and which are `valid` and which were `queried`, [n]. n is 0 if nothing was proposed.
    - `errors` of those queried, which come first.

    With `pad_info`, these four arrays always have `samples` rows, filled up with zeros. A reset gives the same keys.
    """

    metadata = SearchEnv.metadata
    movable = True  #: whether a grower may reset it to another centre

    @explicit_keywords(BoundaryEnvConfig)
    def __init__(self, **options: Any) -> None:
        self.config = BoundaryEnvConfig.create(**options)
        self.task = make_task(fork_safe(self.config.task))
        self.render_mode = self.config.render_mode
        self.threshold = choose_threshold(self.task, self.config.task)
        space = self.task.region_space
        low, high = np.tile([space.low, space.high], 3).astype(np.float32)
        self.observation_space = spaces.Box(low, high)
        self.action_space = spaces.Box(-1, 1, (2 * space.size,), np.float32)

    @functools.cached_property
    def _failures(self) -> list[np.ndarray]:
        baseline = measure_baseline(self.task, self.config.task.baseline_samples)
        worst = np.argsort(-baseline.severity)[:_CANDIDATES]
        latents = baseline.latents[worst]
        severities = baseline.severity[worst]
        rng = np.random.default_rng(0)
        candidates = latents
        for _ in range(_CLIMBS):
            confirmed = confirm(self.task, self.task.decode(candidates), self.threshold, rng) if len(candidates) else []
            if found := [failure.centre for failure in confirmed if failure]:
                return found
            latents, severities = self._climb(latents, severities, rng)
            candidates = latents[severities > self.threshold]
        raise PexError("a short search found no failure at this threshold. Give reset one, as options['centre'].")

    def _climb(
        self, latents: np.ndarray, severities: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Probe around `latents`, and return as many of the worst among them all, with their severities."""
        space = self.task.search_space
        parents = np.repeat(latents, _CLIMB_PROBES, axis=0)
        probes = space.clip(rng.normal(parents, (space.high - space.low) / 16))
        found = self.task.evaluate(self.task.decode(probes), draw_seeds(rng, len(probes))).severity
        severities = np.r_[severities, found]
        worst = np.argsort(-severities)[:_CANDIDATES]
        return np.vstack([latents, probes])[worst], severities[worst]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        space = self.task.region_space
        centre = (options or {}).get("centre")
        if centre is None:
            centre = self._failures[self.np_random.integers(len(self._failures))]
        centre = np.array(centre, float)
        if centre.shape != (space.size,) or not (space.clip(centre) == centre).all():
            raise PexError(f"the centre must be {space.size} parameters within their limits; see task.decode.")
        self.centre = centre
        self.box = Box(centre, centre)
        self._steps = 0
        return self._observation(), self._info(False, *self._test(self.box))

    def proposal(self, action: np.ndarray) -> Box:
        """Return the box that `action` asks for."""
        space = self.task.region_space
        action = np.asarray(action, float)
        if action.shape != self.action_space.shape or not np.isfinite(action).all():
            raise PexError(f"the action must be {2 * space.size} finite numbers; got shape {list(action.shape)}.")
        down, up = self.config.max_growth * np.clip(action, 0, 1).reshape(2, -1) * space.without(space.discrete)
        return Box(space.clip(self.box.low - down), space.clip(self.box.high + up))

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        space = self.task.region_space
        old = self.box
        samples, valid, errors = self._test(new := self.proposal(action))
        accepted = bool(len(errors) and valid.all() and (errors > self.threshold).all())
        self.box = new if accepted else old
        self._steps += 1
        info = self._info(accepted, samples, valid, errors)
        growth = info["region_size"] - old.size(space)
        return self._observation(), growth, False, self._steps >= self.config.horizon, info

    def _info(self, accepted: bool, samples: np.ndarray, valid: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
        arrays = {
            "samples": samples,
            "valid": valid,
            "queried": np.arange(len(samples)) < len(errors),
            "errors": errors,
        }
        if self.config.pad_info:
            arrays = {key: _padded(rows, self.config.samples) for key, rows in arrays.items()}
        size = self.box.size(self.task.region_space)
        return {"accepted": accepted, "region_size": size, "threshold": self.threshold, **arrays}

    def _test(self, new: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return samples of what `new` adds to the box, which of them are valid, and the errors of those queried."""
        errors = np.zeros(0)
        if not ((new.high - new.low) > (self.box.high - self.box.low)).any():
            return np.zeros((0, len(self.centre))), np.zeros(0, bool), errors
        samples = new.beyond(self.box, self.np_random, self.config.samples)
        seeds = draw_seeds(self.np_random, self.config.samples)
        if self.config.invalid_share:  # posing each sample twice would cost much of what a query does
            valid, errors = self._query(samples, seeds)
            kept = np.argsort(~valid, kind="stable")[: len(valid) if self._too_many(valid) else len(errors)]
            return samples[kept], valid[kept], errors
        valid = self.task.valid(samples, seeds)
        return samples, valid, self._query(samples, seeds)[1] if valid.all() else errors

    def _too_many(self, valid: np.ndarray) -> bool:
        """Whether more of a step's first samples are impossible than are allowed."""
        return np.sum(~valid) > self.config.invalid_share * min(len(valid) + _SMALLEST_BATCH, self.config.samples)

    def _query(self, samples: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Query until the step is decided. Return which of the samples tried are valid, and the errors of those."""
        valid = np.zeros(0, bool)
        errors = np.zeros(0)
        early = self.config.stop_early or self.config.invalid_share
        while len(valid) < len(samples) and (errors > self.threshold).all() and not self._too_many(valid):
            size = min(max(len(valid), _SMALLEST_BATCH), _LARGEST_BATCH) if early else len(samples)
            rows = slice(len(valid), len(valid) + size)
            outcome = self.task.evaluate(samples[rows], seeds[rows])
            valid = np.r_[valid, outcome.valid]
            errors = np.r_[errors, outcome.severity[outcome.valid]]
        return valid, errors

    def _observation(self) -> np.ndarray:
        return np.concatenate([self.centre, self.box.low, self.box.high]).astype(np.float32)

    def render(self) -> Any:
        """Return the box's lowest corner, its pose and its highest corner, side by side."""
        if self.render_mode is None:
            return None
        return np.hstack(
            list(self.task.pictures(np.array([self.box.low, self.centre, self.box.high]), np.zeros(3, int)))
        )


def _padded(rows: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])
