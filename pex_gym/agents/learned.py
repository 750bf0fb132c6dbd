"""A policy that was trained on `FailureDiscovery-v0`'s surrogates."""

from pathlib import Path

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load_file

from pex_gym.agents.searcher import Searcher
from pex_gym.compute.mlp import Mlp
from pex_gym.core.errors import PexError, brief
from pex_gym.envs.discovery.forms import DiscoveryEnv
from pex_gym.envs.discovery.notebook import FEATURES, TOTALS
from pex_gym.search.search import Search


class CandidatePolicy:
    """Rates each candidate with the same network, from its own values and the episode's."""

    def __init__(self, path: Path | None = None) -> None:
        path = path or Path(__file__).with_name("learned.safetensors")
        try:
            self._network = Mlp.read(load_file(path))
        except (OSError, SafetensorError, KeyError) as error:
            raise PexError(f"cannot read the policy {path} ({brief(error)}).") from error
        if self._network.sizes != (FEATURES + TOTALS, 1):
            raise PexError(f"{path} is not a network from {FEATURES + TOTALS} values to one.")

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        candidates = observation[:-TOTALS].reshape(-1, FEATURES)
        ratings = self._network(np.hstack([candidates, np.tile(observation[-TOTALS:], (len(candidates), 1))]))[:, 0]
        return np.where(candidates[:, 0] > 0, ratings / (1 + np.abs(ratings)), -1)


class Learned(Searcher):
    """Plays `FailureDiscovery-v0` with the policy that `examples/train_examiner.py` trained."""

    candidates: int = Field(128, ge=8, le=1024)
    """Offered at each step. More cost time, but no queries."""
    batch: int = Field(2, ge=1)
    """The most that a step confirms. Among many candidates the policy would stake the budget on its first belief."""
    probes: int = Field(8, ge=1, le=1024)
    """A step that spends fewer queries on confirmations spends the rest on single ones."""
    load: Path | None = None
    """Another such policy, as a .safetensors file."""

    def run(self, search: Search) -> None:
        policy = CandidatePolicy(self.load)
        env = DiscoveryEnv(search=search, candidates=self.candidates, probes=self.probes)
        observation, _ = env.reset(seed=search.seed)
        while True:
            action = policy(observation)
            rest = np.argsort(-action, kind="stable")[self.batch :]
            action[rest] = (action[rest] - 1) / 2  # below 0, and in the same order
            observation = env.step(action)[0]
