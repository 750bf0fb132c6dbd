"""Draw valid cases, and confirm failures on fresh ones."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pex_gym.errors import PexError
from pex_gym.task import Evaluation, Task, draw_seeds

JITTER = 0.02  #: standard deviation, in every parameter
TRIALS, NEEDED = 10, 8
_PATIENCE = 200  # draws for each valid one


def draw_valid(
    task: Task, draw: Callable[[int], np.ndarray], count: int, rng: np.random.Generator, latent: bool = False
) -> tuple[np.ndarray, np.ndarray, int]:
    """Call `draw(n)` for parameters (or latents) until `count` are valid, at no cost in queries.

    Returns them, their scene seeds and the number drawn. There are fewer than `count` if almost none are valid.
    """
    points, seeds, drawn = list[np.ndarray](), list[np.ndarray](), 0
    while (missing := count - sum(map(len, seeds))) > 0 and drawn < _PATIENCE * count:
        batch, scenes = draw(missing), draw_seeds(rng, missing)
        valid = task.valid(task.decode(batch) if latent else batch, scenes)
        points.append(batch[valid])
        seeds.append(scenes[valid])
        drawn += missing
    return np.concatenate(points), np.concatenate(seeds), drawn


def ordinary_latents(task: Task, count: int, rng: np.random.Generator, bounded: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` valid ordinary latents, clipped to the search space if `bounded`, and their scene seeds."""

    def draw(size: int) -> np.ndarray:
        return task.search_space.clip(task.ordinary(rng, size)) if bounded else task.ordinary(rng, size)

    latents, seeds, _ = draw_valid(task, draw, count, rng, latent=True)
    if len(latents) < count:
        raise PexError(
            "almost no ordinary pose is possible here. Widen the joint limits or the crop, or check the body."
        )
    return latents, seeds


def jitter(task: Task, centre: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` valid parameters near `centre`, and their scene seeds."""
    space = task.region_space
    spread, angular = JITTER * space.without(space.discrete), space.without(space.unsized)

    def draw(size: int) -> np.ndarray:
        points = centre + spread * rng.standard_normal((size, space.size))
        return np.where(angular, points, space.clip(points))  # the end of a factor's range is no physical limit

    return draw_valid(task, draw, count, rng)[:2]


@dataclass(frozen=True, eq=False)
class Failure:
    """A confirmed failure."""

    centre: np.ndarray  #: parameters
    severities: np.ndarray  #: of the confirming samples
    example: np.ndarray  #: the failing sample of median severity, among those with the commonest label
    seed: int  #: its scene
    outcome: Evaluation  #: its row

    @property
    def severity(self) -> float:
        return float(np.median(self.severities))


def confirm(task: Task, centres: np.ndarray, threshold: float, rng: np.random.Generator) -> list[Failure | None]:
    """Test whether at least 8 of 10 fresh, valid samples around each of `centres` fail. None where they do not.

    A test stops as soon as its outcome is certain, so it costs 3 to 10 queries.
    """
    samples = [jitter(task, centre, TRIALS, rng) for centre in centres]
    rows: list[list[Evaluation]] = [[] for _ in centres]
    while True:
        asked = []
        for index, ((points, _), done) in enumerate(zip(samples, rows, strict=True)):
            failed = sum(bool(row.severity > threshold) for row in done)
            undecided = min(NEEDED - failed, TRIALS - NEEDED + 1 - (len(done) - failed)) if len(points) == TRIALS else 0
            asked += [(index, len(done) + step) for step in range(undecided)]
        if not asked:
            break
        outcome = task.evaluate(*(np.array([samples[index][part][n] for index, n in asked]) for part in (0, 1)))
        for position, (index, _) in enumerate(asked):
            rows[index].append(outcome[position])
    results: list[Failure | None] = []
    for centre, (points, seeds), done in zip(centres, samples, rows, strict=True):
        severities = np.array([row.severity for row in done])
        if np.count_nonzero(severities > threshold) < NEEDED:
            results.append(None)
            continue
        failing = [n for n in np.argsort(severities) if severities[n] > threshold]
        if done[0].label is not None:
            usual = statistics.mode(int(done[n].label) for n in failing)
            failing = [n for n in failing if done[n].label == usual]
        typical = failing[len(failing) // 2]
        results.append(Failure(centre, severities, points[typical], int(seeds[typical]), done[typical]))
    return results
