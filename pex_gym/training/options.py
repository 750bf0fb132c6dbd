"""The options of fine-tuning."""

from typing import Literal

from pydantic import Field

from pex_gym.core.settings import Seed, Settings


class TrainingConfig(Settings):
    """The options of Algorithm 3."""

    seed: Seed = 0
    """The same seed gives the same result."""
    loops: int = Field(6, ge=1, le=1000)
    """Times to examine the model and then train it."""
    steps: int = Field(500, ge=1, le=10**8)
    """Training steps in each loop."""
    batch_size: int = Field(16, ge=1, le=4096)
    """Pictures in each step."""
    samples: int = Field(100, ge=1, le=100_000)
    """Added to the adversary set from each failure mode."""
    share: float = Field(0.1, ge=0, le=1)
    """Of each batch that comes from the adversary set."""
    optimiser: Literal["adam", "muon"] = "adam"
    """muon trains the hidden layers' matrices, and leaves the rest to Adam. Heat maps and SimCC have it by default."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's, as the model was first trained with."""
    discount: float = Field(0.05, gt=0, le=1)
    """What that rate is multiplied by."""
    freeze: float | None = Field(None, ge=0, lt=1)
    """The share of the weight tensors, counted from the input, to leave as they are. By default none, but BlazePose
    trains only its regression head."""
