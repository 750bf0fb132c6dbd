"""PoseExaminer's Algorithm 3, for any model and any simulator."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import save
from torch import nn

from pex_gym.core.errors import PexError
from pex_gym.io.cache import write_atomically
from pex_gym.io.checkpoints import read_state_dict
from pex_gym.targets.pipeline import Arrays, joined
from pex_gym.training.muon import hidden_matrices, muon_step
from pex_gym.training.options import TrainingConfig

_WARM_UP = 50  # steps
_CHECKPOINT_SECONDS = 60
_NESTEROV = 0.9  # the momentum's weight beside the newest gradient


class Curriculum(Protocol):
    """What a model is taught."""

    module: nn.Module

    def failures(self, loop: int) -> Arrays:
        """Examine the model as it is now, and return the rows to add to the adversary set."""

    def losses(self, adversaries: Arrays, originals: int, rng: np.random.Generator) -> dict[str, torch.Tensor]:
        """Return the terms of the loss on some rows of the adversary set, with that many of the original data."""


class Trainer:
    """Each step's randomness comes from its number, so a run that goes on from `checkpoint` ends as it would have."""

    def __init__(self, curriculum: Curriculum, config: TrainingConfig, checkpoint: Path) -> None:
        self.curriculum = curriculum
        self.config = config
        self.checkpoint = checkpoint
        self.matrices = hidden_matrices(curriculum.module) if config.optimiser == "muon" else []
        taken = set(self.matrices)
        others = [weight for weight in curriculum.module.parameters() if weight.requires_grad and weight not in taken]
        self.optimiser = torch.optim.Adam([{"params": others}])
        self.optimiser.add_param_group({"params": self.matrices, "lr": 0.0})  # Adam only keeps their momentum
        self.step = 0
        self.examined = 0
        self.adversaries: Arrays = {}
        if checkpoint.exists():
            self._restore()

    def _save(self) -> None:
        moments = self.optimiser.state_dict()["state"]
        tensors = {
            **self.curriculum.module.state_dict(prefix="model/"),
            **{f"adam/{index}/{key}": value for index, state in moments.items() for key, value in state.items()},
            **{f"adversaries/{key}": torch.from_numpy(value) for key, value in self.adversaries.items()},
            "progress/counts": torch.tensor([self.step, self.examined]),
        }
        write_atomically(self.checkpoint, save({key: value.contiguous().clone() for key, value in tensors.items()}))

    def _restore(self) -> None:
        parts: dict[str, dict[str, Any]] = {"model": {}, "adam": {}, "adversaries": {}, "progress": {}}
        for key, value in read_state_dict(self.checkpoint).items():
            parts[key.partition("/")[0]][key.partition("/")[2]] = value
        moments: dict[int, dict[str, Any]] = {}
        for key, value in parts["adam"].items():
            moments.setdefault(int(key.partition("/")[0]), {})[key.partition("/")[2]] = value
        self.curriculum.module.load_state_dict(parts["model"])
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.adversaries = {key: value.numpy() for key, value in parts["adversaries"].items()}
        self.step, self.examined = parts["progress"]["counts"].tolist()

    def run(self, on_step: Callable[[int, dict[str, float]], Any], on_loop: Callable[[int], Any] | None = None) -> None:
        """Train to the end. `on_step` gets each step's number and the terms of its loss.

        `on_loop` gets the step at the end of each loop, and may get it again in a run that is resumed.
        """
        config = self.config
        saved = time.monotonic()
        while self.step < config.loops * config.steps:
            if self.step // config.steps == self.examined:
                self._save()
                if on_loop and self.step:
                    on_loop(self.step)
                self.adversaries = joined([self.adversaries, self.curriculum.failures(self.examined)])
                self.examined += 1
            terms = self._learn()
            self.step += 1
            if time.monotonic() > saved + _CHECKPOINT_SECONDS:
                self._save()
                saved = time.monotonic()
            on_step(self.step, terms)
        self._save()
        if on_loop:
            on_loop(self.step)

    def _learn(self) -> dict[str, float]:
        config = self.config
        module = self.curriculum.module
        rng = np.random.default_rng([config.seed, self.step, 5])
        torch.manual_seed(int(rng.integers(2**31)))
        for part in module.modules():  # small, partly synthetic batches would spoil the running statistics
            part.training = not isinstance(part, nn.modules.batchnorm._BatchNorm)
        held = len(next(iter(self.adversaries.values()), ()))
        rows: Any = rng.integers(held, size=int(config.share * config.batch_size + rng.random())) if held else []
        chosen = {key: value[rows] for key, value in self.adversaries.items()} if len(rows) else {}
        terms = self.curriculum.losses(chosen, config.batch_size - len(rows), rng)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.requires_grad:
            raise PexError("the target's outputs have no gradients, so it cannot be trained. Keep it all in torch.")
        if not loss.isfinite():
            raise PexError(f"the loss is {loss.item()} at step {self.step}. Start again with a lower --learning-rate.")
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        decay = (1 + math.cos(math.pi * self.step / (config.loops * config.steps))) / 2
        rate = config.learning_rate * config.discount * min((self.step + 1) / _WARM_UP, decay)
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        for weight in self.matrices:
            if weight.grad is not None:
                muon_step(weight, weight.grad.lerp(self.optimiser.state[weight]["exp_avg"], _NESTEROV), rate)
        return {key: value.item() for key, value in terms.items()}
