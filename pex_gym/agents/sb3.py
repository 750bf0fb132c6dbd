"""Stable-Baselines3 on our environments."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from safetensors.torch import save
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from pex_gym.core.errors import PexError, brief
from pex_gym.io.cache import write_atomically
from pex_gym.io.checkpoints import read_state_dict


def _row(batch: dict[str, Any], index: int) -> dict[str, Any]:
    return {key: value[index] for key, value in batch.items() if not key.startswith(("_", "final_"))}


class Sb3VecEnv(VecEnv):
    """Presents a Gymnasium vector environment, made with `autoreset_mode="SameStep"`, to Stable-Baselines3."""

    def __init__(self, env: VectorEnv) -> None:
        if env.metadata.get("autoreset_mode") is not AutoresetMode.SAME_STEP:
            raise PexError('Stable-Baselines3 needs a vector env made with autoreset_mode="SameStep".')
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        observations, batch = self.env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self.reset_infos = [_row(batch, index) for index in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, batch = self.env.step(self._actions)
        infos = []
        for index, done in enumerate(terminated | truncated):
            info = _row(batch["final_info"] if done else batch, index)
            info["TimeLimit.truncated"] = bool(truncated[index] and not terminated[index])
            infos.append(info | ({"terminal_observation": batch["final_obs"][index]} if done else {}))
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Any]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.env.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.env.unwrapped, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        return [getattr(self.env.unwrapped, method_name)(*args, **keywords)] * len(list(self._get_indices(indices)))

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def without_log_folder[A: BaseAlgorithm](model: A) -> A:
    """Keep `learn` from leaving an empty folder in the temporary directory, as the library's own logger does."""
    if not model.tensorboard_log:
        model.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if model.verbose else []))
    return model


def make_model(name: str, env: Sb3VecEnv, seed: int, hyperparameters: dict[str, Any]) -> BaseAlgorithm:
    """Build an algorithm. The library's defaults suit millions of steps in one env; ours, thousands in several."""
    count, ones = env.num_envs, np.ones(env.action_space.shape or ())
    rollout = max(256 // count, 2)
    off_policy = {
        "gradient_steps": max(count // 4, 1),
        "learning_starts": 200,
        "batch_size": 128,
        "buffer_size": 100_000,
    }
    defaults: dict[str, dict[str, Any]] = {
        "ppo": {
            "n_steps": rollout,
            "batch_size": rollout * count // 4 if count % 4 == 0 else rollout,
            "learning_rate": 1e-3,
        },
        "a2c": {"n_steps": 5, "learning_rate": 1e-3, "normalize_advantage": True},
        "sac": off_policy | {"learning_rate": 3e-3, "ent_coef": 0.003, "tau": 0.02, "gamma": 0.8},
        "td3": off_policy | {"action_noise": NormalActionNoise(0 * ones, 0.5 * ones)},
    }
    options = {"gamma": 0.9, "policy_kwargs": {"net_arch": [64, 64]}} | defaults[name] | hyperparameters
    try:
        model = getattr(stable_baselines3, name.upper())("MlpPolicy", env, seed=seed, device="cpu", **options)
    except (TypeError, AssertionError) as error:
        raise PexError(f"{name} refused its hyperparameters ({brief(error)}).") from error
    return without_log_folder(model)


def load_model(
    name: str, env: Sb3VecEnv, path: Path, statistics: Path | None, train: bool, hyperparameters: dict[str, Any]
) -> BaseAlgorithm:
    """Open the library's own .zip, and the `VecNormalize` that it was trained in. Both run the code that they hold."""
    try:
        wrapped: VecEnv = env
        if statistics:
            wrapped = normalised = VecNormalize.load(str(statistics), env)
            normalised.training = train
        options = {"tensorboard_log": None, "verbose": 0} | hyperparameters
        model = getattr(stable_baselines3, name.upper()).load(path, wrapped, device="cpu", **options)
    except Exception as error:
        raise PexError(f"cannot load {path} as a {name} policy of this environment ({brief(error)}).") from error
    return without_log_folder(model)


def play(model: BaseAlgorithm, train: bool, on_step: Callable[[list[dict[str, Any]]], None]) -> None:
    """Learn, or only act, until `on_step` or the environment raises."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the networks are tiny, and more threads would spin against the queries
    try:
        if train:
            model.learn(2**62, lambda local, _: on_step(local["infos"]) is None)  # type: ignore[func-returns-value]
        assert model.env
        observations: Any = model.env.reset()
        while True:
            observations, _, _, infos = model.env.step(model.predict(observations)[0])
            on_step(infos)
    finally:
        torch.set_num_threads(threads)


def save_policy(model: BaseAlgorithm, path: Path) -> None:
    """Save the weights alone. The library's own format is a pickle, which runs code when it is opened."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, save({key: value.clone().contiguous() for key, value in model.policy.state_dict().items()}))


def load_policy(model: BaseAlgorithm, path: Path) -> None:
    """Load what `save_policy` wrote."""
    try:
        model.policy.load_state_dict(read_state_dict(path))
    except RuntimeError as error:
        raise PexError(f"{path} is not a policy of this algorithm, network and search space.") from error
