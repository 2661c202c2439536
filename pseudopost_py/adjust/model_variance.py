"""`ModelVariance`: the part of a sampling variance that is taken from the model."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust.estimate import Estimate
from pseudopost_py.adjust.thresholds import NOTHING_ESTIMATED
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.coordinates import Coordinates
from pseudopost_py.numerics.maps import quadratic_forms
from pseudopost_py.numerics.regression import standardised


class ModelVariance(NamedTuple):
    """A (d, d) `matrix` in the `coordinates` z.

    For loadings a, the mean of (z·a)(`error`·a) over the draws has the Monte Carlo error of aᵀ M a.
    """

    coordinates: Coordinates
    matrix: Floats
    error: Floats

    def added_to(self, estimate: Estimate) -> Estimate:
        noise, parts = estimate.noise, estimate.ingredients
        assert noise is not None  # Only a Hessian bread has none, and those refuse random effects.
        return estimate._replace(
            # The bread is the draws' covariance, here I, so J gains what V does.
            ingredients=parts._replace(meat=parts.meat + self.matrix) if parts else None,
            covariance=estimate.covariance + self.matrix,
            noise=partial(self._noise_added_to, noise),
        )

    def _noise_added_to(self, noise: Callable[[Floats], Floats], loadings: Floats) -> Floats:
        own: Floats = (self.coordinates.z @ loadings) * (self.error @ loadings)
        return noise(loadings) + own

    def share(self, x: Floats) -> Floats:
        """Return its share of each column's posterior variance, with all that z leaves of that."""
        loadings = self.coordinates.loadings(standardised(x))
        return np.maximum(1 - quadratic_forms(np.eye(len(loadings)) - self.matrix, loadings), 0)


def satterthwaite_df(df: Floats, known: Floats, whole: Floats) -> Floats:
    """Return the df of a `whole` variance, of which a part is `known` and the rest is on `df`."""
    estimated = np.minimum(1 - known / np.where(whole > 0, whole, np.inf), 1)
    counts = estimated > NOTHING_ESTIMATED
    return np.where(counts, df / np.where(counts, estimated, 1) ** 2, np.inf)
