"""A Gaussian process that models the error from every query so far."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

_SCALES = (0.5, 1.0, 2.0)
_NOISES = (0.03, 0.15)


def _matern(squared: np.ndarray, length: float) -> np.ndarray:
    root = np.sqrt(np.maximum(squared, 0) * np.float32(3 / length**2))
    return (1 + root) * np.exp(-root)


class GaussianProcess:
    """Fitted to `values` [N] at `points` [N, D], which were measured with `variances` [N].

    Its length scale and noise are the best of a few by leave-one-out error, unless `settings` gives them.
    """

    def __init__(
        self,
        points: np.ndarray,
        values: np.ndarray,
        settings: tuple[float, float] | None = None,
        variances: np.ndarray | float = 0.0,
    ) -> None:
        self._centre = points.mean(axis=0)
        self._mean = values.mean()
        self._spread = np.sqrt(max(values.var() - np.mean(variances), np.mean(variances) / 3)) + 1e-9
        self._points = (points - self._centre).astype(np.float32)
        targets = (values - self._mean) / self._spread
        squared = self._squared(points)

        def factor(length: float, noise: float) -> tuple[np.ndarray, bool]:
            covariance = _matern(squared, length).astype(float)
            covariance[np.diag_indices(len(points))] += noise + variances / self._spread**2
            return cho_factor(covariance.T, lower=True, overwrite_a=True, check_finite=False)

        def left_out_error(option: tuple[float, float]) -> float:
            inverse = cho_solve(factor(*option), np.eye(len(points)), check_finite=False)
            return float(np.abs(inverse @ targets / inverse.diagonal()).mean())

        if settings is None:
            typical = float(np.sqrt(np.median(squared))) + 1e-9
            settings = min(((scale * typical, noise) for scale in _SCALES for noise in _NOISES), key=left_out_error)
        self.settings = settings
        self._factor = factor(*self.settings)
        self._weights = cho_solve(self._factor, targets, check_finite=False)
        self._amplitude = float(np.sqrt(targets @ self._weights / len(points)))

    def _squared(self, points: np.ndarray) -> np.ndarray:
        points = (points - self._centre).astype(np.float32)
        return (points**2).sum(axis=1)[:, None] + (self._points**2).sum(axis=1) - 2 * points @ self._points.T

    def _expected(self, links: np.ndarray) -> np.ndarray:
        return self._mean + self._spread * links @ self._weights

    def mean(self, points: np.ndarray) -> np.ndarray:
        """Return the predicted values alone, which costs far less than their deviations do."""
        return self._expected(_matern(self._squared(points), self.settings[0]))

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the predicted values, and their standard deviations."""
        links = _matern(self._squared(points), self.settings[0])
        explained = (solve_triangular(self._factor[0], links.T, lower=True, check_finite=False) ** 2).sum(axis=0)
        unexplained = np.maximum(1 + self.settings[1] - explained, 1e-6)
        return self._expected(links), self._spread * self._amplitude * np.sqrt(unexplained) + 1e-9
