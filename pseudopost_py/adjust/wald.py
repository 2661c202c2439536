"""Joint Wald tests."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pseudopost_py.adjust.adjustment import AdjustedRows, Adjustment
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.thresholds import FAR_FEWER, MOST_RESTRICTIONS
from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import correlation, covariance, matrix_function

_SINGULAR = 1e-8  # A correlation matrix with a smaller eigenvalue is singular but for rounding.


class WaldTest(NamedTuple):
    """The statistic W on `df` restrictions. If `denominator_df` is finite, `p_value` is from F.

    Where there are nearly as many restrictions as clusters, all three are Rao and Scott's.
    """

    statistic: float
    df: float
    denominator_df: float
    p_value: float


def wald_test(gap: Floats, adjusted: Floats, naive: Floats, df: float) -> WaldTest:
    """Test W = gapᵀ V⁻¹ gap by Hotelling's T², for an `adjusted` V on `df` degrees of freedom."""
    count = len(gap)
    many = count > max(1, MOST_RESTRICTIONS * df)
    weights = naive if many else adjusted
    sd = np.sqrt(np.diag(weights))
    if not sd.all() or np.linalg.eigvalsh(scaled := correlation(weights))[0] < _SINGULAR:
        raise ComputationError(
            "The covariance of these quantities is singular: one is constant or follows from the "
            "others. Test fewer."
        )
    statistic = float(gap / sd @ np.linalg.solve(scaled, gap / sd))
    if many:
        return _rao_scott(statistic, np.linalg.solve(scaled, adjusted / np.outer(sd, sd)), df)
    if np.isinf(df):
        return WaldTest(statistic, count, np.inf, float(special.chdtrc(count, statistic)))
    rest = df - count + 1
    p_value = special.fdtrc(count, rest, statistic * rest / (df * count))
    return WaldTest(statistic, count, rest, float(p_value))


def _rao_scott(naive_statistic: float, design_effects: Floats, df: float) -> WaldTest:
    """Match the naive statistic's mean and variance (Rao & Scott 1984), which needs no V⁻¹."""
    trace = float(np.trace(design_effects))
    effective = trace**2 / float(np.sum(design_effects * design_effects.T))
    p_value = special.fdtrc(effective, effective * df, naive_statistic / trace)
    return WaldTest(effective * naive_statistic / trace, effective, effective * df, float(p_value))


def reference_for(
    adjustment: Adjustment, method: Method, rows: AdjustedRows, columns: Ints
) -> tuple[float, float]:
    """Return V's degrees of freedom for a joint test, and a factor on it.

    The inverse of an unbiased V is too large, and the more so with leverage. The jackknife without
    its scaling offsets that, on the pieces' number less one. Where a few pieces carry the
    quantities, the df is instead that of the Wishart which varies as much as V does, after
    Pustejovsky & Tipton (2018). Monte Carlo error in V inflates W as sampling error does.
    """
    correction, count = adjustment.estimators.correction(method), len(columns)
    kernel = correction.kernel
    if not correction.follows_leverage:
        return float(rows.df[columns].min()), 1.0
    x = adjustment.projection.working[:, columns]
    sd = x.std(axis=0) + np.finfo(float).tiny
    white = matrix_function(covariance(x / sd), lambda v: np.maximum(v, _SINGULAR) ** -0.5)
    white /= sd[:, None]
    loadings, covered = adjustment.route(adjustment.estimators, method)
    loadings = loadings[:, columns] @ white
    influence = correction.estimate.influence @ loadings
    ways = correction.piecewise(x @ white, influence, loadings if covered[columns].all() else None)
    shapes = (len(way.shares) for way in ways)
    fewest = min(np.sum(np.ones(n) * p.copies) for n, p in zip(shapes, kernel.pieces, strict=True))
    df = min(kernel.df, fewest - 1, correction.leverages.most_df)
    inverse_df = 1 / df
    for way, pieces in zip(ways, kernel.pieces, strict=True):
        # Two quantities' covariance is as noisy as their variances if the same pieces inform both.
        overlap = correlation((way.shares.T * pieces.copies) @ way.shares)
        entries = overlap / np.sqrt(np.outer(way.df, way.df))
        inverse_df = max(inverse_df, (entries.sum() + np.trace(entries)) / (count * (count + 1)))
    factor, noise = 1.0, rows.mcse[columns] / (rows.se[columns] + np.finfo(float).tiny)
    if FAR_FEWER * df * inverse_df < 1 and correction.power == 1 and not kernel.replicates:
        inverse_df = 1 / df
        factor = max(1, *(way.scaling.mean() * (fewest - 1) / fewest for way in ways))
    return float(1 / (inverse_df + 2 * np.mean(noise**2))), float(factor)
