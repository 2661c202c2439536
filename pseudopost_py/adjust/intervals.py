"""Intervals that reach a number of standard errors, which differs from row to row."""

import numpy as np
from scipy import special

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.mapping import Mapped, Unbounded
from pseudopost_py.draws.summary import central_interval
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import to_unbounded


def critical(df: Floats | float, level: float) -> Floats:
    """Return the t quantile of an equal-tailed interval."""
    tail = (1 + level) / 2
    return np.where(np.isfinite(df), special.stdtrit(df, tail), special.ndtri(tail))


def wald_interval(est: Floats, se: Floats, reach: Floats, bounds: Floats) -> Floats:
    ends: Floats = np.clip(est + np.outer([-1, 1], reach * se), *bounds)
    return ends


def quantile_interval(mapped: Mapped, scale: Unbounded, reach: Floats, level: float) -> Floats:
    """Stretch the draws' interval from the normal quantile to `reach`, on the unbounded scale.

    A nonlinear function may have bounds that are not known, so it takes quantiles further out
    instead (Hesterberg 2015), as far as the draws have any.
    """
    normal = critical(np.inf, level)
    taken = np.where(
        mapped.bent, np.minimum(reach, np.maximum(normal, limits.LAST_QUANTILE)), normal
    )
    ends = central_interval(
        mapped.values, np.where(taken == normal, level, special.erf(taken / 2**0.5))
    )
    stretch = np.where(scale.fixed, 1, reach / taken)
    if (stretch == 1).all():
        return ends
    stretched = scale.values(stretch * (to_unbounded(ends, scale.bounds) - scale.centre))
    return np.where(stretch == 1, ends, stretched)
