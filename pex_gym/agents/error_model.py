"""Predict the error round a failure, and the roomiest box in which it stays one."""

import numpy as np

IDLE_EFFECT = 0.02  #: a parameter that moves no scored keypoint still changes the picture
_STEPS = np.linspace(0, 1, 13) ** 1.5  # of the furthest that a face may go


def scaled(errors: np.ndarray, threshold: float) -> np.ndarray:
    """Return errors as the model takes them: above 0 for a failure, and cut off far from the threshold."""
    return np.minimum(np.log(np.maximum(errors / threshold, 0.7)), 0.7)


class ErrorModel:
    """Bayesian linear regression on offsets from the centre, with scatter that grows with distance.

    Offsets are weighted by each parameter's `effects`, which says before any query which ones are likely to matter.
    """

    def __init__(self, offsets: np.ndarray, errors: np.ndarray, effects: np.ndarray) -> None:
        self.effects = effects
        inputs = offsets * effects
        reach = (inputs**2).sum(axis=1)
        # The level, a slope for each parameter, and the fall that comes with moving in any direction.
        design = np.column_stack([np.ones(len(inputs)), inputs, reach])
        typical = errors.var() + 1e-6
        self.noise, self.roughness = typical / 2, typical / 2 / reach.mean()
        slope_variance = typical / reach.mean()
        for _ in range(6):
            weights = 1 / (self.noise + self.roughness * reach)
            prior = np.r_[1e-9, np.full(len(effects), 1 / slope_variance), reach.mean() ** 2 / typical]
            covariance = np.linalg.inv(design.T * weights @ design + np.diag(prior))
            fit = covariance @ (design.T @ (weights * errors))
            leverage = np.minimum(((design @ covariance) * design).sum(axis=1) * weights, 0.9)
            squares = (errors - design @ fit) ** 2 / (1 - leverage) + 1e-9
            self.noise *= float((squares * weights**2).sum() / weights.sum())
            self.roughness *= float((squares * weights**2 * reach).sum() / (weights * reach).sum())
            slope_variance = float((fit[1:-1] ** 2 + covariance.diagonal()[1:-1]).mean())
        self.level, self.slopes, self.curvature = fit[0], fit[1:-1], min(fit[-1], 0)
        self.doubt = covariance.diagonal()[1:-1]

    def terms(self, down: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each parameter's share of the error's mean and variance over a box with these faces."""
        middle, spread = (up - down) / 2 * self.effects, ((up + down) * self.effects) ** 2 / 12
        reach = middle**2 + spread
        return self.slopes * middle + self.curvature * reach, self.slopes**2 * spread + (
            self.doubt + self.roughness
        ) * reach

    def plan(self, furthest: np.ndarray, caution: float) -> np.ndarray:
        """Return the roomiest faces [2, d], up to `furthest`, that fail by `caution` deviations."""
        down, up = (steps.reshape(-1, 1) * furthest[side] for side, steps in enumerate(np.meshgrid(_STEPS, _STEPS)))
        means, variances = self.terms(down, up)
        gains = np.log(down + up + 1e-9) * np.where(self.effects > IDLE_EFFECT + 0.01, 1, 0.25)
        columns = np.arange(furthest.shape[1])
        best = np.zeros_like(furthest)
        best_margin = -np.inf
        # Each parameter picks for itself at a given price of risk; the lowest price that is safe enough wins.
        for price in np.geomspace(3000, 1, 40):
            deviation = np.sqrt(self.noise + self.terms(*best)[1].sum())
            picks = (gains + price * (means - caution * variances / (2 * deviation))).argmax(axis=0)
            margin = (
                self.level
                + means[picks, columns].sum()
                - caution * np.sqrt(self.noise + variances[picks, columns].sum())
            )
            if margin < min(best_margin, 0):
                break
            best, best_margin = np.array([down[picks, columns], up[picks, columns]]), margin
        return best
