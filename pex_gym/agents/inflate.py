"""Our own region grower: it scouts with trial boxes, then takes the roomiest that a model of the error says is safe."""

from typing import Any

import numpy as np
from pydantic import Field

from pex_gym.agents.error_model import IDLE_EFFECT, ErrorModel, scaled
from pex_gym.agents.growing import Grower
from pex_gym.core.task import draw_seeds
from pex_gym.envs.boundary import BoundaryEnv
from pex_gym.search.confirmation import TRIALS
from pex_gym.search.regions import Box, sensitivities

_MAX_GROWTH = 8.0  # more than any angle's range
_MOST_TRIES = 60  # steps
_MOST_SCOUTING = 2000  # queries; the model is fitted anew for each box
_BATCH = 16
_FEWEST = 32  # samples that a model is fitted to
_PASSING = 0.04  # the share of a trial box's samples that should pass, so that they show where the failure ends
_LATELY = 80  # samples
_MOST_MOVES = 3
_MOVE_EVERY = 48  # queries
_MARGINAL = np.log(1.45)  # the scaled error below which a centre is worth moving


class _Scouting:
    """What is known round one failure. Faces are distances [2, d] below and above the centre of `env`."""

    def __init__(self, env: BoundaryEnv) -> None:
        self.env = env
        self.space = space = env.task.region_space
        effects = sensitivities(env.task, env.centre)
        self.effects = effects / effects.max() + IDLE_EFFECT
        self.stride = 0.04 / self.effects**0.5 * space.without(space.discrete)
        self.reach = self.box(np.array([self.stride, self.stride]))  #: as far as the samples justify going
        self.walls = Box(space.low, space.high)  #: beyond which too many cases are impossible
        self.points = np.zeros((0, space.size))
        self.errors = np.zeros(0)
        self.moves = 0

    def box(self, faces: np.ndarray) -> Box:
        return Box(self.space.clip(self.env.centre - faces[0]), self.space.clip(self.env.centre + faces[1]))

    def note(self, points: np.ndarray, errors: np.ndarray) -> None:
        self.points = np.vstack([self.points, points])
        self.errors = np.r_[self.errors, scaled(errors, self.env.threshold)]

    def model(self) -> ErrorModel:
        return ErrorModel(self.points - self.env.centre, self.errors, self.effects)

    def plan(self, caution: float) -> np.ndarray:
        """Return the faces to try next."""
        centre = self.env.centre
        furthest = np.minimum(self.reach.faces(centre), self.walls.faces(centre)).clip(min=0)
        if len(self.errors) < _FEWEST:
            return furthest
        return np.minimum(np.maximum(self.model().plan(furthest, caution), 0.03 * self.stride), furthest)

    def probe(self, faces: np.ndarray, invalid_share: float) -> np.ndarray:
        """Query a trial box, and return which of its valid samples pass."""
        env = self.env
        points = self.box(faces).uniform(env.np_random, _BATCH)
        outcome = env.task.evaluate(points, draw_seeds(env.np_random, _BATCH))
        self.note(points[outcome.valid], outcome.severity[outcome.valid])
        if np.mean(~outcome.valid) > invalid_share:
            self.wall_off(points[~outcome.valid], faces)
        passing = outcome.severity[outcome.valid] <= env.threshold
        if passing.sum() > len(passing) / 2:  # samples that mostly miss the failure show no way into it
            self.stride = self.stride / 2
            self.reach = self.box(self.reach.faces(env.centre) / 2)
        elif passing.sum() <= 1:
            self._extend(1.5 * faces)
        return passing

    def _extend(self, faces: np.ndarray) -> None:
        self.reach = self.box(np.maximum(self.reach.faces(self.env.centre), faces))

    def wall_off(self, invalid: np.ndarray, faces: np.ndarray) -> None:
        """Pull in the `faces` that let in the `invalid` samples: those of any group that mends one by going back."""
        centre = self.env.centre
        groups = np.zeros((len(self.space.groups), len(centre)), bool)
        for row, group in zip(groups, self.space.groups.values(), strict=True):
            row[group] = True
        blamed = np.zeros(faces.shape, bool)
        for sample in invalid[:2]:
            mended = self.env.task.valid(np.where(groups, centre, sample), np.zeros(len(groups), int))
            guilty = groups[mended].any(axis=0) if mended.any() else True
            blamed |= guilty & np.array([sample < centre, sample > centre])
        self.walls = self.box(np.where(blamed, 0.6 * faces, self.walls.faces(centre).clip(min=0)))

    def climb(self) -> None:
        """Restart the env further inside the same mode, if its centre fails by little and a move is due."""
        env = self.env
        due = env.movable and self.moves < _MOST_MOVES and len(self.errors) >= _MOVE_EVERY * (self.moves + 1)
        if not due or (model := self.model()).level >= _MARGINAL:
            return
        self.moves += 1
        task = env.task
        uphill = model.slopes * (self.stride > 0)
        edge = uphill / (np.abs(uphill) / (2.5 * self.stride + 1e-12) + 1e-12).max()
        ahead = self.space.clip(env.centre + np.geomspace(1, 0.02, 12)[:, None] * edge)
        distances = task.distance(task.describe(ahead), task.describe(env.centre[None]))[:, 0]
        usable = (distances < task.merge_distance / _MOST_MOVES) & task.valid(ahead, draw_seeds(env.np_random, 12))
        points = np.vstack([ahead[usable][:3:2], env.centre])  # the slope may lead past the peak; a tie moves
        outcome = task.evaluate(points, draw_seeds(env.np_random, len(points)))
        self.note(points[outcome.valid], outcome.severity[outcome.valid])
        if (best := outcome.severity.argmax()) < len(points) - 1:
            env.reset(options={"centre": points[best]})
            self._extend(self.stride)


class Inflate(Grower):
    """Scouts with trial boxes, which may shrink again, and then proposes the whole region in one step."""

    queries: int = Field(480, ge=1)
    """The most to spend on growing one region."""
    scouting: float = Field(0.43, ge=0, lt=1)
    """The share of them that goes on trial boxes."""
    samples: int = Field(default_factory=lambda given: max(given["queries"] // 10, 1), ge=1)
    """That must all fail for a step to be accepted; by default a tenth of the queries."""
    caution: float = Field(1.6, gt=0)
    """Standard deviations by which the model must expect a box to fail, at first."""
    invalid_share: float = Field(0.0, ge=0, lt=1)
    """Of a box's samples that may be impossible."""

    @property
    def env_options(self) -> dict[str, Any]:
        own = self.model_dump(include={"samples", "invalid_share"})
        return own | {"max_growth": _MAX_GROWTH, "stop_early": True}

    def grow(self, env: BoundaryEnv) -> None:
        known = _Scouting(env)
        self._commit(known, self._scout(known))

    def _scout(self, known: _Scouting) -> float:
        """Find the caution at which a few samples of a box pass, and return one at which hardly any should."""
        caution = self.caution
        budget = min(self.scouting * self.queries, self.queries - self.samples - 2 * TRIALS, _MOST_SCOUTING)
        for _ in range(int(2 * budget) // _BATCH):  # impossible samples cost nothing
            if len(known.errors) + _BATCH > budget:
                break
            known.climb()
            modelled = len(known.errors) >= _FEWEST
            passing = known.probe(known.plan(caution), self.invalid_share)
            caution += modelled * 0.1 * min(passing.sum() - _PASSING * len(passing), 2.5)
        lately_passing = np.count_nonzero(known.errors[-_LATELY:] <= 0) / _LATELY
        return caution + min(0.45 * lately_passing / _PASSING, 0.7)

    def _commit(self, known: _Scouting, caution: float) -> None:
        """Propose boxes, each more careful than the last, until one is accepted or the queries run out."""
        budget = self.queries - TRIALS * (known.moves > 0)  # a centre that has moved will have to be confirmed
        scale = 1.0
        for _ in range(_MOST_TRIES):
            if len(known.errors) + self.samples > budget:
                return
            faces = scale * known.plan(caution)
            info = known.env.step((faces / _MAX_GROWTH).ravel())[-1]
            if info["accepted"] or not len(info["samples"]):
                return
            known.note(info["samples"][info["queried"]], info["errors"])
            if not info["valid"].all():
                known.wall_off(info["samples"][~info["valid"]], faces)
                continue
            # The sooner a step was rejected, the further it overreached. A narrow box is better than none.
            last_chance = len(known.errors) + 2 * self.samples > budget
            caution += 0.12 * np.log(1.5 * self.samples / len(info["errors"])) + 0.6 * last_chance
            scale *= 0.7 if last_chance else 0.98
