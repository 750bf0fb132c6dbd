"""`FailureDiscovery-v0` in its Gymnasium, vector and PettingZoo forms."""

from typing import Any

from gymnasium.vector import AutoresetMode

from pex_gym.core.errors import PexError
from pex_gym.core.settings import explicit_keywords
from pex_gym.envs.discovery.episodes import DiscoveryEnvConfig, Episodes
from pex_gym.envs.facades import ParallelFacade, SingleFacade, VectorFacade


class DiscoveryEnv(SingleFacade[Episodes]):
    """Find as many distinct failures of an unknown model as a budget of queries allows.

    An episode is one examination, of a model and a scene drawn from a suite. Each step offers K candidates, in random
    order: draws from the scene, mirror images and children of the worst cases so far, and the most hopeful of those
    left over and of an atlas of cases that other families of models fail. Only the everyday scene has an atlas and
    priors; elsewhere a prior is 0.

    ## Observation Space
    10 K + 4 values in [-3, 3]. A level is the logarithm of an error over the threshold, and distances are in merging
    distances. First come ten for each candidate, all 0 if it is too near a known mode to count:

    | | |
    | --- | --- |
    | 0 | 1 |
    | 1, 2 | The logarithm of 1 plus the number of its own probes, and their mean level |
    | 3, 4 | Its distance from the nearest mode, and from the nearest candidate that was not confirmed |
    | 5 | Its distance from the nearest result |
    | 6 | Its prior: the level that other families of models reach there |
    | 7, 8 | The level that is expected of this model, from the priors and the results so far, and its deviation |
    | 9 | Half the logarithm of 1 plus the number of candidates of which more is expected |

    The last four are the share of the budget left, the modes found for each 8 queries, the share of confirmations that
    succeeded, and the deviation of the level between queries of one case.

    ## Action Space
    K values in [-1, 1]. Candidates above 0 go to confirmation, highest first, at 3 to 10 queries each. If that
    spends fewer than `probes`, the next highest get one query each to make it up. An impossible one costs nothing.

    ## Rewards
    1 for each new confirmed mode, merged as on the leaderboard, so the return is the figure of `pex benchmark`.

    ## Starting State
    Nothing is known of this model.

    ## Episode End
    Termination, when the budget cannot pay for another mode or for a confirmation that has begun.

    ## Arguments
    | Keyword | Default |
    | --- | --- |
    | `split` | "train". "test" has surrogates of other families of models. |
    | `perturbation` | 0.5 on "train", 0 on "test": how far each episode's surrogate is from the fitted one. |
    | `budget` | 1000 |
    | `candidates`, `probes` | 32, 16 |
    | `search` | None. A searcher gives its `Search`, whose budget is then used, and whose `SearchOver` is raised. |
    | `suite` | That of the id, as module:Class. |
    | `render_mode` | None. "rgb_array" gives the newest mode. |

    With any of a task's options, such as `target`, `scene` or `mesh`, every episode is on that real model instead.

    ## Information
    The `queries` of this step, those `remaining`, the `modes` so far, the `threshold`, and which `problem` of the
    split this is.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    @explicit_keywords(DiscoveryEnvConfig)
    def __init__(self, **options: Any) -> None:
        super().__init__(Episodes(DiscoveryEnvConfig.create(**options), 1, together=False))

    def play(self, searcher: Any) -> int:
        """Let any searcher spend the rest of this episode's budget in its own way. Returns the episode's return."""
        if not self.core.notebooks:
            raise PexError("call reset before play.")
        if isinstance(searcher, type) or not hasattr(searcher, "run"):
            raise PexError(f"play takes a searcher, such as pex_gym.agents.scout.Scout(), and not {searcher!r}.")
        return len(self.core.notebooks[0].search.play(searcher).modes)


class VectorDiscoveryEnv(VectorFacade[Episodes]):
    """`num_envs` independent copies of `DiscoveryEnv`, whose docstring is the manual, as `SyncVectorEnv` gives."""

    metadata = DiscoveryEnv.metadata

    @explicit_keywords(DiscoveryEnvConfig)
    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        config = DiscoveryEnvConfig.create(**options)
        super().__init__(Episodes(config, num_envs, together=False, time_limit=max_episode_steps), autoreset_mode)


class ParallelDiscoveryEnv(ParallelFacade[Episodes]):
    """`n_agents` share one episode of `DiscoveryEnv`, whose docstring is the manual: its budget, results and modes.

    Each has candidates of its own, and is paid for the modes that it confirms. They act in order, and end together.
    """

    metadata = DiscoveryEnv.metadata | {"name": "failure_discovery_v0"}

    @explicit_keywords(DiscoveryEnvConfig)
    def __init__(self, n_agents: int = 4, max_episode_steps: int | None = None, **options: Any) -> None:
        config = DiscoveryEnvConfig.create(**options)
        super().__init__(Episodes(config, n_agents, together=True, time_limit=max_episode_steps))
