"""Read the decoder of the user's VPoser checkpoint."""

from pathlib import Path

from pex_gym.body.prior import LATENT_SIZE, Prior, dense_layers, read_prior
from pex_gym.body.skeleton import POSE_SIZE
from pex_gym.cache import file_hash
from pex_gym.checkpoints import read_state_dict
from pex_gym.errors import PexError, brief

# Each version's linear layers, and the slope of its leaky ReLUs.
_V1 = [f"bodyprior_dec_{name}" for name in ("fc1", "fc2", "out")], 0.2
_V2 = [f"decoder_net.{index}" for index in (0, 3, 5)], 0.01


def read_any_prior(path: Path) -> Prior:
    """Load a prior from `pex train-prior`, a VPoser v1 or v2 checkpoint, or the folder that VPoser comes in."""
    if path.is_dir():
        snapshots = [file for file in sorted(path.glob("snapshots/*")) if file.suffix in (".pt", ".ckpt")]
        if len(snapshots) != 1:
            raise PexError(f"{path / 'snapshots'} holds {len(snapshots)} checkpoints. Name the file to use.")
        path = snapshots[0]
    if path.suffix.lower() == ".safetensors":
        return read_prior(path)
    weights = {
        name.removeprefix("vp_model."): value.float().numpy(force=True) for name, value in read_state_dict(path).items()
    }
    names, slope = _V1 if f"{_V1[0][0]}.weight" in weights else _V2
    try:
        return Prior(dense_layers(weights, names, LATENT_SIZE, 2 * POSE_SIZE), slope, file_hash(path))
    except (KeyError, ValueError) as error:
        raise PexError(f"{path} is not a VPoser v1 or v2 checkpoint ({brief(error)}).") from error
