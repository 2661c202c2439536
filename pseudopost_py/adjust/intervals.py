"""Intervals that reach a number of standard errors, which differs from row to row."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.mapping import Mapped, Unbounded
from pseudopost_py.draws.summary import central_interval
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import to_unbounded

Further = Callable[[float], Floats | None]
"""Gives the quantities recomputed from draws that are stretched by a factor, if it can."""


def critical(df: Floats | float, level: float) -> Floats:
    """Return the t quantile of an equal-tailed interval."""
    tail = (1 + level) / 2
    return np.where(np.isfinite(df), special.stdtrit(df, tail), special.ndtri(tail))


def wald_interval(est: Floats, se: Floats, reach: Floats, bounds: Floats) -> Floats:
    ends: Floats = np.clip(est + np.outer([-1, 1], reach * se), *bounds)
    return ends


def quantile_interval(
    mapped: Mapped, scale: Unbounded, reach: Floats, level: float, further: Further
) -> Floats:
    """Stretch the draws' interval from the normal quantile to `reach`, on the unbounded scale.

    A nonlinear function may have bounds that are not known, so it takes quantiles further out
    instead (Hesterberg 2015). Where the draws have none, it is recomputed from stretched ones.
    """
    normal = critical(np.inf, level)
    last = np.maximum(normal, limits.LAST_QUANTILE)
    taken = np.where(mapped.bent, np.minimum(reach, last), normal)
    ends = central_interval(mapped.values, np.where(taken == normal, level, _level(taken)))
    stretch = np.where(scale.fixed, 1, reach / taken)
    if (stretch != 1).any():
        stretched = scale.stretched(to_unbounded(ends, scale.bounds) - scale.centre, stretch)
        ends = np.where(stretch == 1, ends, stretched)
    beyond = mapped.bent & (stretch > 1) & ~mapped.alone
    for factor in limits.STRETCHES:
        some = beyond & (reach <= factor * last)
        if some.any() and (values := further(factor)) is not None:
            with np.errstate(invalid="ignore"):
                found = central_interval(values[:, some], _level(reach[some] / factor))
            defined = np.isfinite(found).all(axis=0) & ~np.isnan(values[:, some]).any(axis=0)
            ends[:, some] = np.where(defined, found, ends[:, some])
        beyond &= ~some
    return ends


def _level(reach: Floats) -> Floats:
    level: Floats = special.erf(reach / np.sqrt(2))
    return level


def t_probability(normal: Floats, df: Floats, widening: Floats) -> Floats:
    """Return the tail probabilities that go with t intervals, from those of normal draws."""
    return np.where(np.isfinite(df), special.stdtr(df, special.ndtri(normal) / widening), normal)
