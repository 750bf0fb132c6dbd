"""Where among a user's people a model does worst.

Most of one picture's error is due to its looks and its crop, and a pose that a search climbs to may be like nobody's.
So the survey's errors are pooled over poses that look alike, and draws from the scene are ranked by that.
"""

import numpy as np

from pex_gym.body.model import Body
from pex_gym.compute.parallel import batches, one_blas_thread
from pex_gym.core.joints import LIMBS
from pex_gym.datasets.people import People
from pex_gym.envs.gaussian_process import GaussianProcess
from pex_gym.tasks.human_pose.photographs import comparable, torso_sizes
from pex_gym.tasks.human_pose.twins.scene import PhotographedScene

_DRAWS = 4  # that are ranked, for each reading
_FEWEST_DRAWS = 500
_MOST_SURVEYED = 3000  # the regression's cost is cubic
_ERRORS = (0.03, 1)  # torso sizes, outside which an error counts for no less and no more
_NOISE = 1.0  # the variance of one picture's log error, over that of its pose's
_DISTANCE = 3.0  # metres: a usual camera's. Perspective decides how a body looks from its end
_BATCH = 500


class Hotspots:
    """`upright` is whether the model's crop turns the trunk up."""

    def __init__(self, scene: PhotographedScene, body: Body, upright: bool) -> None:
        self._scene = scene
        self._limbs = body.markers(LIMBS)
        self._upright = upright

    def _pictured(self, latents: np.ndarray) -> np.ndarray:
        """Return the limbs' joints [B, 12, 2] in a picture, in millimetres at the depth of their middle."""
        joints = self._scene.joints(self._limbs, self._scene.decode(latents))
        joints = joints - joints.mean(axis=1, keepdims=True)
        return 1000 * joints[..., :2] / (1 - joints[..., 2:] / _DISTANCE)

    def _features(self, points: np.ndarray) -> np.ndarray:
        joints = comparable(points, self._upright)
        return np.hstack([joints.real, joints.imag])

    def ranked(self, surveyed: np.ndarray, errors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return fresh latents, the highest expected error first, given the `errors` in mm of the latents `surveyed`.

        Errors are compared in torso sizes, as they are on photographs.
        """
        points = self._pictured(surveyed[:_MOST_SURVEYED])
        sizes = torso_sizes(People(np.arange(len(points)), LIMBS, points))
        values = np.log(np.clip(errors[:_MOST_SURVEYED] / sizes, *_ERRORS))
        features = self._features(points)
        length = float(np.sqrt(2 * features.var(axis=0).sum())) + 1e-9  # about the distance between two draws
        latents = self._scene.ordinary(rng, max(_DRAWS * len(self._scene.world.readings), _FEWEST_DRAWS))
        with one_blas_thread():
            model = GaussianProcess(features, values, (length, _NOISE))
            parts = [
                model.mean(self._features(self._pictured(latents[rows]))) for rows in batches(len(latents), _BATCH)
            ]
        return latents[np.argsort(-np.concatenate(parts), kind="stable")]
