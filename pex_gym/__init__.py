"""Find where a vision model fails by searching a 3D simulator. Importing this registers the environments."""

from typing import Any

import gymnasium
import pettingzoo

from pex_gym.errors import PexError, require

__version__ = "0.2.0"

gymnasium.register(
    "PoseExaminer-v0", "pex_gym.envs.single:SearchEnv", vector_entry_point="pex_gym.envs.vector:VectorSearchEnv"
)
gymnasium.register("PoseExaminerBoundary-v0", "pex_gym.envs.boundary:BoundaryEnv")
pettingzoo.register("parallel", "PoseExaminer-v0", "pex_gym.envs.parallel:ParallelSearchEnv")
gymnasium.register(
    "StrikeAPose-v0",
    "pex_gym.envs.single:SearchEnv",
    vector_entry_point="pex_gym.envs.vector:VectorSearchEnv",
    kwargs={"task": "object-pose"},
)
pettingzoo.register(
    "parallel", "StrikeAPose-v0", "pex_gym.envs.parallel:ParallelSearchEnv", kwargs={"task": "object-pose"}
)

# Loaded on first use, so that importing the package stays quick.
_PUBLIC = {
    "examine": "workflows.examine:examine",
    "check": "workflows.check:check",
    "benchmark": "workflows.benchmark:benchmark",
    "compare": "workflows.compare:compare",
    "study": "workflows.study:study",
    "replay": "workflows.replay:replay",
    "export": "workflows.export:export",
    "finetune": "workflows.finetune:finetune",
    "evaluate": "workflows.evaluate:evaluate",
    "analyse_objects": "workflows.objects:objects",
    "FailureDataset": "datasets.torch_dataset:FailureDataset",
    "open_explorer": "workflows.explore:explore",
    "build_report": "report.build:build_report",
    "train_prior": "workflows.train_prior:train_prior",
    "parallel_env": "envs.parallel:ParallelSearchEnv",
    "Target": "targets.target:Target",
    "Classifier": "targets.classifier:Classifier",
    "Task": "task:Task",
    "Search": "agents.search:Search",
    "Searcher": "agents.search:Searcher",
    "Grower": "agents.growing:Grower",
}
__all__ = ["PexError", *_PUBLIC]


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'pex_gym' has no attribute {name!r}")
    module, _, attribute = _PUBLIC[name].partition(":")
    return getattr(require(f"pex_gym.{module}", "torch"), attribute)  # only torch's extra is needed at import


def __dir__() -> list[str]:
    return [*globals(), *_PUBLIC]
