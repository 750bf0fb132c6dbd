"""What the models of the training split have shown of the everyday scene."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from pex_gym.compute.mlp import Mlp
from pex_gym.core.joints import LIMBS
from pex_gym.core.task import Experience

LEVELS = (0.01, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99)  #: of the quantiles of log error that a network gives
FAMILIES = {"blazepose": ("blazepose-lite", "blazepose-full"), "posenet": ("posenet",)}  #: the training models
_SEARCHED = ("pose", "heading", "elevation")
_JOINTS = (*LIMBS, "nose")

#: From those quantiles to ten that are equally likely.
_DECILES = np.array([np.interp(np.arange(0.05, 1, 0.1), LEVELS, unit) for unit in np.eye(len(LEVELS))])


def log_errors(families: Sequence[Sequence[Mlp]], descriptors: np.ndarray) -> np.ndarray:
    """Return equally likely logarithms of each family's error [B, families, 10]."""
    quantiles = [sum(np.sort(network(descriptors)) for network in family) / len(family) for family in families]
    return np.stack(quantiles, axis=1) @ _DECILES


def experience_of(families: Sequence[str]) -> Experience:
    """Return that of all the training families, or of one."""
    arrays = load_file(Path(__file__).with_name("everyday.safetensors"))
    networks = [[Mlp.read(arrays, f"{model}/") for model in FAMILIES[family]] for family in families]
    return Experience(arrays[f"atlas/{'+'.join(families)}"].astype(float), functools.partial(log_errors, networks))


def everyday_experience(searched: Iterable[str], joints: Iterable[str]) -> Experience | None:
    """Return it if the `searched` factors and scored `joints` give the latents and descriptors that it was made of."""
    return experience_of(list(FAMILIES)) if (tuple(searched), tuple(joints)) == (_SEARCHED, _JOINTS) else None
