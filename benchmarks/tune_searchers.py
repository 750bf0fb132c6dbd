"""Give every searcher the same tuning: four settings each, on the training surrogates of the everyday scene.

python benchmarks/tune_searchers.py [SEARCHER ...]
"""

import sys
from pathlib import Path

import numpy as np

from pex_gym.agents.registry import make_agent
from pex_gym.envs.ranked import ranked_search
from pex_gym.tasks.human_pose.suite.config import SurrogateConfig
from pex_gym.tasks.human_pose.suite.split import SPLITS
from pex_gym.tasks.human_pose.suite.surrogate import SurrogateTask

BUDGET = 1000
SEED = 100
WALKS = [
    {},
    {"sigma": 0.45, "step_size": 0.6, "horizon": 30},
    {"sigma": 0.9, "step_size": 1.0, "horizon": 5, "margin": 0.5},
    {"sigma": 1.5, "step_size": 1.5, "horizon": 15},
]
STEPS = [{}, {"sigma": 0.6, "learning_rate": 0.6, "horizon": 10}, {"sigma": 0.9, "learning_rate": 0.8}, {"sigma": 1.5}]
SETTINGS = {
    f"{Path(__file__).with_name('memorised.py')}:MemorisedList": [
        {},
        {"probes": 1},
        {"probes": 1, "margin": 0.5},
        {"probes": 2},
    ],
    "learned": [
        {},
        {"batch": 3, "probes": 16},
        {"candidates": 256, "batch": 3, "probes": 16},
        {"candidates": 256, "probes": 24},
    ],
    "scout": [{}, {"batch": 8, "candidates": 450}, {"confidence": 0.5}, {"margin": 0.0, "crossing": 0.6}],
    "random": [{}, {"margin": 0.5}, {"distribution": "uniform"}, {"distribution": "corners"}],
    "climb": [{}, {"step": 0.1}, {"step": 0.2}, {"step": 0.15, "fatigue": 0.3, "margin": 0.4}],
    "cma": [
        {},
        {"sigma": 0.5, "population": 12, "generations": 5},
        {"population": 12, "margin": 0.5},
        {"sigma": 1.5, "population": 16},
    ],
    "cma-mae": [
        {},
        {"sigma": 0.5, "population": 8, "emitters": 3},
        {"population": 12, "cells": 3, "margin": 0.5},
        {"sigma": 1.5, "population": 16, "cells": 3},
    ],
    "bo": [{}, {"warm_up": 24, "rounds": 4}, {"multivariate": False, "margin": 0.5}, {"rounds": 40}],
    **dict.fromkeys(("reinforce", "reinforce-paper"), STEPS),
    **dict.fromkeys(("ppo", "a2c", "sac", "td3"), WALKS),
}

tasks = [SurrogateTask(SurrogateConfig(target=model)) for model, scene in SPLITS["train"] if scene == "everyday"]
for name in sys.argv[1:] or SETTINGS:
    for options in SETTINGS[name]:
        searcher = make_agent("search", name, options)[1]
        modes = [len(ranked_search(task, task.fixed_threshold, BUDGET, SEED).play(searcher).modes) for task in tasks]
        print(name, options, modes, f"{np.mean(modes):.1f}", flush=True)
