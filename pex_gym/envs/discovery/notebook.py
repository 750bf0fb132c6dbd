"""What one examination has found out so far, and the candidates that it offers a policy."""

import weakref
from dataclasses import dataclass, replace

import numpy as np

from pex_gym.core.task import Experience
from pex_gym.envs.breeding import Cases, breed
from pex_gym.envs.evidence import NARROW, Evidence
from pex_gym.envs.gaussian_process import GaussianProcess
from pex_gym.search.confirmation import NEEDED
from pex_gym.search.search import Search

FEATURES = 10  #: of each candidate
TOTALS = 4  #: of the episode
BOUND = 3.0  #: on every value of an observation

_MEMORY = 192
_PARENTS = 40
_DRAWS = 16  # from the scene, in each slate
_WARM_UP = 24  # results before there are any children, where there is no experience
_NUGGET = 0.15  # what a case has of its own, as a share of what it shares with its neighbours
_OPTIMISM = 0.5  # deviations
_SURPRISE = 0.3  # the deviation of a case's level from its priors
_DOUBT = 0.7  # the deviation of a family's weight from an equal share

_atlases: weakref.WeakKeyDictionary[Experience, Cases] = weakref.WeakKeyDictionary()  # decoding outlasts an episode


@dataclass(frozen=True, eq=False)
class Slate:
    """Candidates, in no order. The value of each is the mean level of its own probes."""

    cases: Cases
    features: np.ndarray  #: [K, FEATURES]

    @property
    def live(self) -> np.ndarray:
        return self.features[:, 0] > 0


def _trust(seen: Cases, variances: np.ndarray) -> np.ndarray:
    """Return the weight of each family's prior: equal shares at first, and then what fits the cases `seen`."""
    shares = np.full(seen.priors.shape[1], 1 / seen.priors.shape[1])
    centred = seen.priors - np.average(seen.priors, axis=0, weights=1 / variances)
    precision = centred.T / variances @ centred + np.eye(len(shares)) / _DOUBT**2
    return shares + np.linalg.solve(precision, centred.T / variances @ (seen.values - seen.priors @ shares))


class Notebook:
    """The results of `search`, and what they lead one to expect.

    That is a weighted sum of a case's priors, which are the levels that other families of models reach there, plus a
    Gaussian process's account of how this model has differed from them.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self._evidence = Evidence(search, NARROW)
        self._evidence.seen = self._atlas = self._with_priors(self._evidence.seen)
        if experience := search.task.experience:
            if experience not in _atlases:
                _atlases[experience] = Cases.of(search, experience.atlas)
            self._atlas = self._with_priors(_atlases[experience])
        self._length = np.sqrt(2 * Cases.of(search, search.scatter(32)).points.var(axis=0).sum()) + 1e-9
        self._model: GaussianProcess | None = None
        self._trust = np.zeros(0)

    def totals(self) -> np.ndarray:
        search = self.search
        modes = len(search.modes)
        return np.array(
            [
                search.remaining / search.budget,
                NEEDED * modes / max(search.task.queries, 1),
                (modes + 0.5) / (modes + len(self._evidence.rejected) + 1),
                np.sqrt(self._evidence.noise),
            ]
        )

    def offer(self, count: int, left: Cases | None = None) -> Slate:
        """Return `count` candidates: the best of those `left` and the atlas, draws, and kin of the worst cases."""
        search = self.search
        kept, hopes = self._most_hopeful(count, left)
        worst = self._evidence.worst(_PARENTS)
        parents = (worst + kept.valued(hopes)).best(_PARENTS)
        breeding = len(parents) and (len(self._atlas) or len(self._evidence.seen) >= _WARM_UP)
        latents = [search.scatter(min(count // 2, _DRAWS) if breeding else count - len(kept))]
        if breeding:
            unmatched = worst.latents[self._is_new(worst)]  # mostly mirror images
            latents.append(search.rng.permutation(unmatched[: count // 4])[: count // 8])
            latents.append(breed(search, parents, count - len(kept) - sum(map(len, latents)), 0.3, far=True))
        fresh = self._with_priors(Cases.of(search, search.task.search_space.clip(np.vstack(latents))))
        cases = (kept + fresh)[search.rng.permutation(count)]
        return Slate(cases, self._features(cases))

    def _most_hopeful(self, count: int, left: Cases | None) -> tuple[Cases, np.ndarray]:
        """Return an eighth of `count` cases, and the levels that are expected of them."""
        cases = self._evidence.seen[:0] if left is None else left
        if len(self._atlas):
            rows = np.unique((len(self._atlas) * self.search.rng.random(2 * count) ** 2).astype(int))
            recalled = self._atlas[rows]
            repeated = np.isin(recalled.points[:, 0], cases.points[:, 0])
            cases += recalled[~repeated]
        cases = cases[self._is_new(cases)]
        expected, deviations = self._expected(cases)
        best = np.argsort(-expected - _OPTIMISM * deviations, kind="stable")[: count // 8]
        return cases[best], expected[best]

    def _is_new(self, cases: Cases) -> np.ndarray:
        return self.search.novelty(cases.points) > self.search.task.merge_distance

    def _with_priors(self, cases: Cases) -> Cases:
        experience = self.search.task.experience
        if not experience:
            return replace(cases, priors=np.zeros((len(cases), 1)))
        levels = experience.log_severities(cases.points) - np.log(self.search.threshold)
        return replace(cases, priors=levels.clip(*NARROW).mean(axis=2))

    def _inputs(self, cases: Cases) -> np.ndarray:
        """With the priors among its inputs, the process learns which family this model is like."""
        return np.hstack([cases.points / self._length, cases.priors])

    def _expected(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected levels, and their deviations."""
        seen = self._evidence.seen
        if len(seen) < 3:
            return cases.priors.mean(axis=1), np.full(len(cases), _SURPRISE)
        if not self._model:
            variances = self._evidence.noise / seen.trials
            self._trust = _trust(seen, variances + _SURPRISE**2)
            surprises = seen.values - seen.priors @ self._trust
            self._model = GaussianProcess(self._inputs(seen), surprises, (1.0, _NUGGET), variances)
        surprises, deviations = self._model.predict(self._inputs(cases))
        return cases.priors @ self._trust + surprises, deviations

    def _features(self, cases: Cases) -> np.ndarray:
        task = self.search.task

        def nearest(points: np.ndarray) -> np.ndarray:
            return task.distance(cases.points, points).min(axis=1, initial=np.inf) / task.merge_distance

        novelty = nearest(self.search.descriptors)
        expected, deviations = self._expected(cases)
        features = [
            np.ones(len(cases)),
            np.log1p(cases.trials),
            cases.values,
            novelty,
            nearest(self._evidence.rejected),
            nearest(self._evidence.seen.points),
            cases.priors.mean(axis=1),
            expected,
            deviations,
            np.log1p(np.count_nonzero(expected[novelty > 1] > expected[:, None], axis=1)) / 2,
        ]
        return np.where(novelty[:, None] > 1, np.transpose(features).clip(-BOUND, BOUND), 0)

    def act(self, slate: Slate, action: np.ndarray, probes: int) -> Cases:
        """Confirm the candidates above 0, and probe the next until `probes` queries are spent. Returns those left."""
        search = self.search
        order = np.lexsort([-action, ~slate.live])
        cases = slate.cases[order]
        chosen = np.count_nonzero(slate.live & (action > 0))
        found = self._evidence.confirm(cases[:chosen])
        spare = min(max(probes - int(found.trials.sum()), 0), max(search.remaining, 1))
        asked = cases[chosen : chosen + spare]
        probed = self._evidence.probe(asked)
        self._evidence.note(found + probed, _MEMORY)
        self._model = None
        trials = asked.trials + 1
        pooled = replace(asked, values=asked.values + (probed.values - asked.values) / trials, trials=trials)
        return pooled[probed.trials > 0] + cases[chosen + spare :]
