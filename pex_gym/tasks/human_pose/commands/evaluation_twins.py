"""How well a model's errors on twins follow those on their photographs."""

import numpy as np
from scipy.stats import rankdata

from pex_gym.core.metrics import bootstrap_interval
from pex_gym.runs.folder import Run
from pex_gym.targets.pipeline import Arrays
from pex_gym.tasks.human_pose.commands.evaluation_records import TwinScores
from pex_gym.tasks.human_pose.commands.evaluation_statistics import compared
from pex_gym.tasks.human_pose.twins.comparison import Twins
from pex_gym.tasks.human_pose.twins.readings import Readings

_SHOWN = 16
_FEWEST_PAIRS = 3


def _spearman(pairs: np.ndarray) -> float:
    """Return the rank correlation of `pairs` [N, 2], which is 0 if either side never varies."""
    first, second = (rankdata(pairs, axis=0) - (len(pairs) + 1) / 2).T
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-9))


def twin_scores(readings: Readings, real: Arrays, synthetic: Arrays, typical: Arrays) -> TwinScores:
    """Compare people's `real` and `synthetic` results, and correlate the first of their `typical` errors."""
    likeliest = readings.likeliest()
    rows = compared({"real": real, "synthetic": synthetic}, np.arange(len(likeliest)))
    errors = [[real[key], values] for key, values in typical.items()]
    pairs = np.transpose(errors[0]) if errors else np.empty((0, 2))
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    enough = len(pairs) >= _FEWEST_PAIRS
    return TwinScores(
        real=rows["real"],
        synthetic=rows["synthetic"],
        readings=len(readings),
        fit_error=float(np.median(likeliest.errors)),
        possible=likeliest.possible.mean(),
        correlation=_spearman(pairs) if enough else None,
        correlation_interval=bootstrap_interval(_spearman, pairs) if enough else None,
        pck=rows["synthetic"].pck,
        real_pck=rows["real"].pck,
    )


def save_pairs(run: Run, twins: Twins) -> list[str]:
    """Save some photographs, each beside its likeliest twin, and return their paths in the run."""
    rows = np.unique(twins.readings.people, return_index=True)[1][:_SHOWN]
    return [run.write_picture(f"twin-{number}", np.hstack(twins.pair(row))) for number, row in enumerate(rows, 1)]
