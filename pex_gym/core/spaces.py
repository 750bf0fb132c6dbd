"""The boxes that latents and parameters live in."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Space:
    """A box of d coordinates."""

    low: np.ndarray
    high: np.ndarray
    groups: dict[str, slice]  #: coordinates that belong together, such as one joint's; parents come first
    discrete: tuple[int, ...] = ()  #: coordinates that choose from a set; jitter and regions leave them alone
    unsized: tuple[int, ...] = ()  #: coordinates in another unit, which Region Size leaves out
    periodic: tuple[int, ...] = ()  #: angles, whose two ends are the same place

    @property
    def size(self) -> int:
        return len(self.low)

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest points in the box. Periodic coordinates wrap around."""
        if self.periodic:
            beyond = ~self.without(self.periodic) & ((points < self.low) | (points > self.high))
            if beyond.any():
                points = np.where(beyond, self.low + (points - self.low) % (self.high - self.low), points)
        return np.clip(points, self.low, self.high)

    def uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, (count, self.size))

    def scatter(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw points anywhere from the middle to the corners, which uniform draws in many dimensions never near."""
        if self.size <= 16:
            return self.uniform(rng, count)
        offsets = rng.uniform(0.5, 3, (count, 1)) * rng.standard_normal((count, self.size))
        return self.clip((self.low + self.high + offsets * (self.high - self.low)) / 2)

    def without(self, coordinates: tuple[int, ...]) -> np.ndarray:
        """Return a mask [d] of the other coordinates."""
        mask = np.ones(self.size, bool)
        mask[list(coordinates)] = False
        return mask
