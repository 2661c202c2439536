"""Importance weights: Pareto smoothing (as in R's loo), effective size and resampling.

Every function works along the last axis of (..., S) arrays, so thousands of rows cost one call.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats, Ints

_SHORTEST_TAIL = 5  # draws, as in loo
_CONSTANT = 1e-9  # Log ratios that differ by less are one value with rounding error.


class Smoothed(NamedTuple):
    """Normalised (..., S) log weights, and the Pareto k of each row."""

    log_weights: Floats
    k: Floats

    @property
    def weights(self) -> Floats:
        return np.exp(self.log_weights)


def k_threshold(draws: int) -> float:
    """Return the Pareto k below which weights on this many draws can be trusted."""
    return min(1 - 1 / float(np.log10(max(draws, 2))), 0.7)


def psis(log_ratios: Floats) -> Smoothed:
    """Replace the largest ratios by the quantiles of a generalized Pareto fit to them.

    Constant ratios are exact, and get k = 0. A row whose tail cannot be fitted (too few draws,
    ties, underflow, nearly all zero, NaN or +inf) gets k = inf and is not smoothed. No output is
    ever NaN: such a ratio has no weight, and a row with no usable ratio has equal ones.
    """
    count = log_ratios.shape[-1]
    raw = np.asarray(log_ratios, np.float64).reshape(-1, count)
    usable = np.isfinite(raw)
    broken = (~usable & (raw != -np.inf)).any(axis=1)
    ratios = np.where(usable, raw, -np.inf)
    ratios[~usable.any(axis=1)] = 0
    ratios -= ratios.max(axis=1, keepdims=True)
    length = int(np.ceil(min(0.2 * count, 3 * np.sqrt(count))))
    k = np.full(len(ratios), np.inf)
    enough = ~broken & (usable.sum(axis=1) > length)
    constant = enough & (ratios.min(axis=1, where=usable, initial=0) > -_CONSTANT)
    k[constant] = 0
    if length >= _SHORTEST_TAIL:
        rows = np.flatnonzero(enough & ~constant)
        ratios[rows], k[rows] = _smooth_tails(ratios[rows], length)
    return Smoothed(normalised(ratios).reshape(log_ratios.shape), k.reshape(log_ratios.shape[:-1]))


def _smooth_tails(ratios: Floats, length: int) -> tuple[Floats, Floats]:
    """Smooth the `length` largest of each row, whose maximum is 0."""
    order = np.argsort(ratios, axis=1)[:, -length - 1 :]
    top = np.take_along_axis(ratios, order, axis=1)
    cutoff = np.exp(top[:, :1])
    with np.errstate(all="ignore"):
        k, sigma = generalized_pareto(np.exp(top[:, 1:]) - cutoff)
        survival = np.log1p(-(np.arange(length) + 0.5) / length)
        tail = np.log(cutoff + (sigma / k)[:, None] * np.expm1(-k[:, None] * survival))
    fitted = np.isfinite(k) & np.isfinite(tail).all(axis=1)
    tail = np.where(fitted[:, None], np.minimum(tail, 0), top[:, 1:])
    np.put_along_axis(ratios, order[:, 1:], tail, axis=1)
    return ratios, np.where(fitted, k, np.inf)


def generalized_pareto(excesses: Floats) -> tuple[Floats, Floats]:
    """Fit shape k and scale σ to each ascending row, after Zhang & Stephens (2009).

    θ = −k/σ is a posterior mean over a grid. As in loo, ten pseudo-observations draw k toward ½.
    """
    n = excesses.shape[1]
    size = 30 + int(np.sqrt(n))
    quartile = excesses[:, int(n / 4 + 0.5) - 1]
    spacing = 1 - np.sqrt(size / (np.arange(size) + 0.5))
    grid = 1 / excesses[:, -1:] + spacing / (3 * quartile[:, None])

    def shape(theta: Floats) -> Floats:
        k: Floats = np.log1p(-theta[:, None] * excesses).mean(axis=1)
        return k

    shapes = np.column_stack([shape(theta) for theta in grid.T])
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    theta = (grid * np.exp(normalised(profile))).sum(axis=1)
    k = shape(theta)
    return (n * k + 5) / (n + 10), -k / theta


def log_sum_exp(values: Floats) -> Floats:
    """Return log Σ exp over the last axis; several times quicker than SciPy's."""
    top = values.max(axis=-1, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        total: Floats = np.log(np.exp(values - top).sum(axis=-1)) + top[..., 0]
    return total


def normalised(log_weights: Floats) -> Floats:
    """Shift log weights so that the weights add up to one."""
    return log_weights - log_sum_exp(log_weights)[..., None]


def weights_ess(log_weights: Floats) -> Floats:
    """Return (Σ w)² / Σ w², the number of independent draws that the weights are worth."""
    size: Floats = 1 / np.exp(2 * normalised(log_weights)).sum(axis=-1)
    return size


def systematic_resample(log_weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return (..., count) ascending indices; each appears count · w times, rounded up or down."""
    cumulative = np.exp(normalised(log_weights)).cumsum(axis=-1)
    cumulative /= cumulative[..., -1:]
    offset = rng.random((*log_weights.shape[:-1], 1))
    reached = np.minimum(np.floor(count * cumulative + offset), count).astype(np.intp)
    copies = np.diff(reached, axis=-1, prepend=0)
    indices = np.broadcast_to(np.arange(copies.shape[-1]), copies.shape)
    return np.repeat(indices.ravel(), copies.ravel()).reshape(*copies.shape[:-1], count)
