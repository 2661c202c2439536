"""The power transform of Yeo & Johnson (2000), which takes the skewness out of a coordinate.

The logarithm of a group sd that the data hardly tell from zero has an exponential left tail, and a
right tail that is lighter than a normal's. A power near 1.5 mends both.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pseudopost_py.numerics.arrays import Bools, Floats

POWERS = np.linspace(0.05, 1.95, 39)  # Past 0 and 2 the transform no longer covers the line.
UNIT = 0.25  # sds. The power acts beyond one unit, and a smaller unit lets it bend the bulk too.


def yeo_johnson(z: Floats, power: Floats | float) -> Floats:
    """Return ((1 + z)^λ − 1) / λ on the right, and its mirror image, with 2 − λ, on the left."""
    x: Floats = np.sign(z) * special.boxcox1p(np.abs(z), 1 + np.sign(z) * (power - 1))
    return x


def _log_slope(z: Floats, power: Floats | float) -> Floats:
    slope: Floats = np.sign(z) * (power - 1) * np.log1p(np.abs(z))
    return slope


class PowerTransform(NamedTuple):
    """A power for each coordinate, applied once it is standardised. The result keeps its units."""

    centre: Floats
    scale: Floats
    powers: Floats

    @classmethod
    def fit(cls, u: Floats, skewed: Bools) -> PowerTransform:
        """Choose by maximum likelihood the powers that make the `skewed` columns normal."""
        centre, scale, powers = np.median(u, axis=0), UNIT * u.std(axis=0), np.ones(u.shape[1])
        z = ((u - centre) / scale)[:, skewed]
        profile = [
            _log_slope(z, power).mean(axis=0) - np.log(yeo_johnson(z, power).std(axis=0))
            for power in POWERS
        ]
        powers[skewed] = POWERS[np.argmax(profile, axis=0)]
        return cls(centre, scale, powers)

    def __call__(self, u: Floats) -> Floats:
        return self.centre + self.scale * yeo_johnson((u - self.centre) / self.scale, self.powers)

    def log_jacobian(self, u: Floats) -> Floats:
        total: Floats = _log_slope((u - self.centre) / self.scale, self.powers).sum(axis=1)
        return total
