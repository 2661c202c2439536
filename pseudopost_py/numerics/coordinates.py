"""Coordinates for a table of draws that may also hold functions of its parameters."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.regression import standardised

_LAST_FIGURE = 1e-5  # Stan's files hold six figures, so a smaller relative residual is rounding.
_CHANCE = 30  # Jarque and Bera's statistic stays below this for normal but autocorrelated draws.
_FAR_FROM_NORMAL = 0.1  # The same statistic for each draw: a skewness of 0.8, or a kurtosis of 4.5.
_NO_VARIANCE = 5.0  # A kurtosis past 14, as a ratio has, leaves no covariance to map by.
_TWO_MODES = 1.4  # Kurtosis less squared skewness is 1 for two points, and 1.8 for a uniform.
# A column is a function of others if a quadratic in them explains the first share of what a line
# leaves, or if a line leaves under the second share and that is far from normal.
_QUADRATIC, _SLIGHT = 0.5, 0.02


class Coordinates(NamedTuple):
    """(draws, d) points z, with mean zero and covariance I.

    Column j of `axes` gives the j-th natural coordinate, such as a parameter, as `z @ axes[:, j]`.
    """

    z: Floats
    axes: Floats

    def loadings(self, centred: Floats) -> Floats:
        """Return the (d, k) regression of (draws, k) columns on z."""
        loadings: Floats = self.z.T @ centred / (len(self.z) - 1)
        return loadings


def free_coordinates(values: Floats) -> tuple[Coordinates, Floats]:
    """Whiten the columns that are no functions of others; also return z's weights on them all.

    Of a parameter and its transforms the one nearest to normal is kept, and otherwise the first.
    The weights are for standardised columns.
    """
    scores = standardised(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        rounding = (_LAST_FIGURE * np.abs(values[0]) / values.std(axis=0)) ** 2
    floors = np.clip(np.nan_to_num(rounding, nan=1.0), 1e-11, 1e-4)
    excess = np.maximum(_jarque_bera(*_shape(scores)) - _CHANCE / len(values), 0)
    kept: Ints = np.argsort(excess, kind="stable")
    correlations = scores.T @ scores / (len(values) - 1)
    while True:
        kept, root = _cholesky_of_independent(correlations, kept, floors)
        weights = np.zeros((values.shape[1], len(kept)))
        weights[kept] = np.linalg.inv(root).T
        z = scores @ weights
        if not (functions := _are_functions(z, np.diag(root) ** 2)).any():
            return Coordinates(z, root.T), weights
        kept = kept[~functions]


def _shape(scores: Floats) -> tuple[Floats, Floats]:
    squares = scores * scores
    skewness, kurtosis = (np.einsum("sk,sk->k", squares, y) / len(y) for y in (scores, squares))
    return skewness, kurtosis


def have_two_modes(values: Floats) -> Bools:
    """Say which columns lie nearly at two points, as they do if a sign switches between chains."""
    skewness, kurtosis = _shape(standardised(values))
    two: Bools = kurtosis - skewness**2 < _TWO_MODES
    return two


def _jarque_bera(skewness: Floats, kurtosis: Floats) -> Floats:
    statistic: Floats = skewness**2 / 6 + (kurtosis - 3) ** 2 / 24
    return statistic


def _cholesky_of_independent(
    correlations: Floats, order: Ints, floors: Floats
) -> tuple[Ints, Floats]:
    """Go through the columns in order, and skip those that the earlier ones explain."""
    matrix, kept = correlations[np.ix_(order, order)], list[int]()
    root = np.zeros_like(matrix)
    for at, floor in enumerate(floors[order]):
        column = matrix[at:, at] - root[at:, : len(kept)] @ root[at, : len(kept)]
        if column[0] > floor:
            root[at:, len(kept)] = column / np.sqrt(column[0])
            kept.append(at)
    return order[kept], root[kept, : len(kept)]


def _are_functions(z: Floats, unexplained: Floats) -> Bools:
    """Mark the innovations that are nonlinear functions of those before them, or too wild."""
    skewness, kurtosis = _shape(z)
    statistic = _jarque_bera(skewness, kurtosis)
    odd = statistic > _FAR_FROM_NORMAL
    found: Bools = (odd & (unexplained < _SLIGHT)) | (statistic > _NO_VARIANCE)
    found |= have_two_modes(z)
    count = len(z)
    # A sum of many squares looks normal, but goes with the squared radius.
    radius = np.einsum("sd,sd->s", z, z)
    odd |= (standardised(radius[:, None]).T @ z / count)[0] ** 2 > _QUADRATIC / 4
    for at in np.flatnonzero(odd & ~found):
        before = z[:, :at][:, ~found[:at]]
        moments = (before.T * z[:, at]) @ before / count
        found[at] = ((moments**2).sum() - 3 * moments.size / count) / 2 > _QUADRATIC
    return found
