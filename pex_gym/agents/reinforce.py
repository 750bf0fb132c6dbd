"""PoseExaminer's Algorithm 1, played through the PettingZoo environment."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field
from scipy.ndimage import uniform_filter1d

from pex_gym.agents.leads import Leads, steadiness
from pex_gym.agents.searcher import ChoosySearcher, Searcher
from pex_gym.envs.parallel import ParallelSearchEnv
from pex_gym.search.confirmation import TRIALS
from pex_gym.search.search import Search

_Starts = tuple[np.ndarray, np.ndarray]  #: latents [N, d], and how promising each is [N]


class GaussianPolicy:
    """One agent's REINFORCE learner. The policy's mean is the environment's latent, so each update is an action."""

    def __init__(
        self, learning_rate: float = 0.2, tau: float = 0.5, baseline: float | None = None, momentum: float = 0.9
    ) -> None:
        self.learning_rate, self.tau, self.baseline, self.momentum = learning_rate, tau, baseline, momentum
        self._mean: np.ndarray | float = 0.0
        self._square: np.ndarray | float = 0.0
        self._updates = 0

    def update(
        self, noise: np.ndarray, rewards: np.ndarray, sigma: float, extra_gradient: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """Return Adam's step for the mean, given the probes' unit `noise` [K, d] and their `rewards` [K]."""
        baseline = rewards.mean() if self.baseline is None else self.baseline
        gradient = (noise / sigma * (rewards - baseline)[:, None]).mean(axis=0) + extra_gradient
        self.baseline = (1 - self.tau) * baseline + self.tau * rewards.mean()
        self._updates += 1
        self._mean = self.momentum * self._mean + (1 - self.momentum) * gradient
        self._square = 0.999 * self._square + 0.001 * gradient**2
        size = np.sqrt(self._square / (1 - 0.999**self._updates)) + 1e-8
        return self.learning_rate * self._mean / (1 - self.momentum**self._updates) / size


class PaperReinforce(Searcher):
    """As published: agents start anywhere, follow the 2D error, and report a pose only when they succeed."""

    probes: int = Field(1, ge=1)
    sigma: float = Field(0.05**0.5, gt=0)
    learning_rate: float = Field(0.2, gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    tau: float = Field(0.5, gt=0, le=1)
    first_baseline: float | None = 0.5
    """In the paper's unit, c minus millimetres. None takes the first reward."""
    distance_weight: float = Field(5.0, ge=0)
    horizon: int = Field(300, ge=1)
    window: int = Field(10, ge=1)
    severity_weight: float = Field(0.0, ge=0, le=1)
    """How much of the reward comes from the deciding error instead of the 2D error."""
    start_at_zero: bool = False

    def run(self, search: Search) -> None:
        while True:
            start = np.tile(search.task.neutral, (search.agents, 1)) if self.start_at_zero else None
            for _, probes, severities, succeeded in self._episode(search, search.agents, start):
                for latent in probes[succeeded, severities[succeeded].argmax(axis=1)]:
                    descriptor = search.task.describe(search.task.decode(latent[None]))
                    search.repeats += int(search.novelty(descriptor)[0] <= search.task.merge_distance)
                    search.submit(latent[None])
            if search.goal:  # in an examination, each agent has one try
                return

    def _episode(self, search: Search, count: int, start: np.ndarray | None) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield, at each step, the live agents' indices, probes [n, K, d], severities [n, K] and successes."""
        shared = self.model_dump(include={"probes", "sigma", "distance_weight", "horizon", "window"})
        env = ParallelSearchEnv(count, **search.env_options, **shared, step_size=self.learning_rate)
        latents, _ = env.reset(int(search.rng.integers(2**32)), {"start": start, "known": search.latents})
        scale = env.core.config.scale
        first = None if self.first_baseline is None else -self.first_baseline / scale
        policies = {agent: GaussianPolicy(1.0, self.tau, first, self.momentum) for agent in env.agents}
        actions, footing = {agent: np.zeros_like(latent) for agent, latent in latents.items()}, dict(latents)
        while env.agents:
            latents, _, _, _, infos = env.step(actions)
            for agent, info in infos.items():
                if not info["valid"].any():  # impossible poses give no slope, so head back to the last possible one
                    actions[agent] = (footing[agent] - latents[agent]) / self.learning_rate
                    continue
                footing[agent] = latents[agent]
                rewards = info["probe_rewards"] + self.severity_weight * (info["severities"] - info["scores"]) / scale
                actions[agent] = policies[agent].update(
                    info["noise"], rewards, self.sigma, self.distance_weight / scale * info["distance_gradient"]
                )
            indices = np.array([int(agent.rpartition("_")[2]) for agent in infos])
            yield (
                indices,
                *(np.array([info[key] for info in infos.values()]) for key in ("probes", "severities", "is_success")),
            )


class Reinforce(PaperReinforce, ChoosySearcher):
    """Tuned: short episodes on the deciding error, from the worst of many random poses or the worst met so far."""

    probes: int = Field(2, ge=1)
    sigma: float = Field(0.45, gt=0)
    learning_rate: float = Field(0.4, gt=0)
    momentum: float = Field(0.5, ge=0, lt=1)
    first_baseline: float | None = None
    horizon: int = Field(25, ge=1)
    severity_weight: float = Field(1.0, ge=0, le=1)
    pool: int = Field(12, ge=1)
    """Random poses tried for each agent's start; a quarter as many with no cap on modes."""
    patience: int = Field(6, ge=1)
    """With no cap on modes: the steps in which fewer than two are found that end an episode."""
    fading: float = Field(0.85, ge=0, lt=1)
    """With no cap on modes: what a start's error is multiplied by each time that it is used."""

    def run(self, search: Search) -> None:
        if search.hotspots is not None:  # most that pass cost 3 queries, so this leaves over half of the budget
            search.submit(search.hotspots[: search.budget // TRIALS])
        if search.goal and search.leads:
            self._follow_leads(search)
        play = self._report_the_worst if search.goal else self._harvest
        starts = np.zeros((0, search.task.search_space.size))
        worth = np.zeros(0)
        while True:
            count = min(search.agents, search.goal - len(search.modes)) if search.goal else search.agents
            count = max(min(count, search.remaining // (2 * (self.pool + self.horizon * self.probes))), 1)
            starts, worth = play(search, count, starts, worth)

    def _follow_leads(self, search: Search) -> None:
        """Start the agents from a survey's failures, until those run out."""
        assert search.goal
        leads = Leads(search)
        while len(starts := leads.take(min(search.agents, search.goal - len(search.modes)))):
            leads.settle([bool(failure) for failure in search.submit(self._steadiest(search, starts))])

    def _steadiest(self, search: Search, starts: np.ndarray) -> np.ndarray:
        """Return where each agent failed most steadily. One bad result may be due to the scene that it drew."""
        # A plausible pose is soon left, so steps are small. No agent succeeds early, with a window past the horizon.
        careful = self.changed(sigma=self.sigma / 3, learning_rate=self.learning_rate / 4, horizon=12, window=13)
        places = []
        worth = []
        for _, probes, severities, _ in careful._episode(search, len(starts), starts):
            places.append(probes[np.arange(len(starts)), severities.argmax(axis=1)])
            worth.append(steadiness(severities, search.threshold).mean(axis=1))
        best = uniform_filter1d(np.array(worth), 5, axis=0, mode="reflect").argmax(axis=0)
        return np.array(places)[best, np.arange(len(starts))]

    def _report_the_worst(self, search: Search, count: int, starts: np.ndarray, worth: np.ndarray) -> _Starts:
        """One round of an examination, which wants deep and varied modes. No agent starts beside a known one."""
        task, pool = search.task, search.scatter(self.pool * count)
        starts, worth = np.vstack([starts, pool]), np.r_[worth, search.evaluate(pool).severity]
        worth *= search.novelty(task.describe(task.decode(starts))) > 1.5 * task.merge_distance
        order = np.argsort(-worth, kind="stable")
        chosen, spare = order[:count], order[count : 4 * search.agents]
        best, worst = starts[chosen], worth[chosen]
        for step in self._episode(search, count, starts[chosen]):
            _keep_the_worst(best, worst, *step[:3])
        search.submit_failing(best, worst, self.margin)
        worst = np.minimum(worst, search.threshold)  # so that it is not reported twice
        return np.vstack([starts[spare], best]), np.r_[worth[spare], worst]

    def _harvest(self, search: Search, count: int, starts: np.ndarray, worth: np.ndarray) -> _Starts:
        """One round with no cap on modes. Every failing probe is submitted, and a rich start is used again."""
        pool = search.scatter(max(self.pool // 4, 1) * count)
        search.submit_failing(pool, errors := search.evaluate(pool).severity, self.margin)
        starts, worth = np.vstack([starts, pool]), np.r_[worth, errors]
        order = np.argsort(-worth, kind="stable")[: 4 * search.agents]
        starts, worth = starts[order], worth[order]
        best, worst, found = starts[:count].copy(), np.zeros(count), [len(search.modes)]
        for agents, probes, severities, _ in self._episode(search, count, starts[:count]):
            _keep_the_worst(best, worst, agents, probes, severities)
            search.submit_failing(probes.reshape(-1, probes.shape[2]), severities.ravel(), self.margin)
            found.append(len(search.modes))
            if len(found) > self.patience and found[-1] - found[-1 - self.patience] < 2:
                break
        worth[:count] *= self.fading
        return np.vstack([starts, best]), np.r_[worth, worst]


def _keep_the_worst(
    best: np.ndarray, worst: np.ndarray, agents: np.ndarray, probes: np.ndarray, severities: np.ndarray
) -> None:
    """Update each agent's most severe latent, in `best`, and its severity, in `worst`."""
    better = severities.max(axis=1) > worst[agents]
    best[agents[better]] = probes[better, severities[better].argmax(axis=1)]
    worst[agents[better]] = severities[better].max(axis=1)
