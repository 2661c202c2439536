"""Tests of single quantities, with control of the errors among all of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import false_discovery_control

from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Floats
from pseudopost_py.numerics.maps import matrix_function

CONTROLS = {
    "holm": "Holm's method controls the chance of any false rejection at {}",
    "fdr": "Benjamini and Hochberg's method controls the false discovery rate at {}",
    "simultaneous": "The largest statistic's distribution controls the chance of any false "
    "rejection at {}",
    "none": "Each is at the {} level, with no allowance for their number",
}

_ANCHORS = 0.05, 0.5, 0.95  # The quantiles that a skewed quantity's lognormal passes through.
# The log of the ratio of an interval's two arms, beyond which draws count as skewed. It is about
# five times what Monte Carlo error gives normal draws, and amounts to a skewness of 0.4.
_SKEWED = 0.2
# Draws contradict a tail area by so many Monte Carlo errors, with NUTS's usual autocorrelation.
_CONTRADICTED, _CORRELATION_TIME = 3, 2
_SIMULATIONS = 50_000  # leave a simultaneous p-value of 0.05 with an error of 0.001.


class Sampled(NamedTuple):
    """What the tests of k quantities rest on.

    Attributes
    ----------
    draws
        (draws, k).
    widening
        How much the SE behind each interval exceeds that of the draws.
    bounds
        (2, k), infinite where none is known.
    symmetric
        Whether the intervals are symmetric, whatever the draws' shape.
    """

    draws: Floats
    widening: Floats
    bounds: Floats
    symmetric: bool = False


def statistics(est: Floats, se: Floats, null: Floats, sampled: Sampled) -> Floats:
    """Return (est − null) / se, taken on a scale that makes skewed draws symmetric.

    Without that, an odds ratio's test of 1 would disagree with its interval, and with its log's.
    """
    found = (est - null) / np.where(se > 0, se, np.inf)
    if not sampled.symmetric:
        low, middle, high = np.quantile(sampled.draws, _ANCHORS, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            skew = np.log((high - middle) / (middle - low))
            # A shifted lognormal x has exp(skew z / z₉₅) = 1 + (x − median) (e^skew − 1) / arm.
            slope = np.expm1(skew) / (high - middle)
            # It ends at a bound that may be false, so past the last draw it goes on in SEs.
            near = np.where(
                skew > 0,
                np.maximum(null, sampled.draws.min(axis=0)),
                np.minimum(null, sampled.draws.max(axis=0)),
            )
            shrunk = np.maximum(1 + slope * (near - middle), np.exp(-np.abs(skew) * _last(sampled)))
            z = special.ndtri(_ANCHORS[-1]) * np.log(shrunk) / skew + (null - near) / se
        found = np.where(np.isfinite(z) & (np.abs(skew) > _SKEWED), -z, found)
        found = _unless_contradicted(found, sampled.draws, null)
    widened: Floats = found / sampled.widening
    return widened


def _unless_contradicted(z: Floats, draws: Floats, null: Floats) -> Floats:
    """Take the draws' own tail area where it rules out that of z, as for a ratio or two modes."""
    below, effective = (draws < null).mean(axis=0), len(draws) / _CORRELATION_TIME
    # The arcsine of a proportion's root has the sd 1 / (2 √n), even in the tails.
    gap = np.arcsin(np.sqrt(below)) - np.arcsin(np.sqrt(special.ndtr(-z)))
    seen = -special.ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws)))
    return np.where(2 * np.sqrt(effective) * np.abs(gap) > _CONTRADICTED, seen, z)


def _last(sampled: Sampled) -> float:
    """The normal score of the most extreme draw, over that of the outer anchors."""
    return float(special.ndtri(1 / (len(sampled.draws) + 1)) / special.ndtri(_ANCHORS[0]))


def two_sided(statistic: Floats, df: Floats) -> Floats:
    tail = -np.abs(statistic)
    return 2 * np.where(np.isfinite(df), special.stdtr(df, tail), special.ndtr(tail))


def holm(p: Floats) -> Floats:
    """Holm (1979): Bonferroni's factor falls by one with each smaller p-value."""
    order = np.argsort(p)
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def simultaneous(p: Floats, correlation: Floats, rng: np.random.Generator) -> Floats:
    """Return the chance that the smallest of the p-values is so small, if every null holds.

    This is the single-step max-t method (Hothorn, Bretz & Westfall 2008). Each statistic has its
    own degrees of freedom, so they are compared by their normal scores.
    """
    root = matrix_function(correlation, lambda values: np.sqrt(np.maximum(values, 0)))
    rows = max(1, VALUES_AT_ONCE // len(p))
    sizes = np.diff([*range(0, _SIMULATIONS, rows), _SIMULATIONS])
    maxima = [np.abs(rng.standard_normal((n, len(p))) @ root).max(axis=1) for n in sizes]
    below = np.searchsorted(np.sort(np.concatenate(maxima)), -special.ndtri(p / 2))
    # Šidák's bound holds under any correlation, and reaches the values too small to simulate.
    bound = -np.expm1(len(p) * special.log1p(-p))
    clipped: Floats = np.clip(1 - below / (_SIMULATIONS + 1), p, np.maximum(bound, p))
    return clipped


def adjusted_p(p: Floats, control: str, correlation: Callable[[], Floats], seed: int) -> Floats:
    """Return p-values that may be compared with the level of all the tests together."""
    if control == "none" or len(p) < 2:
        return p
    if control == "simultaneous":
        return simultaneous(p, correlation(), np.random.default_rng(seed))
    return holm(p) if control == "holm" else np.asarray(false_discovery_control(p))
