"""Effective sample size, R-hat and Monte Carlo error (Vehtari et al. 2021), for many columns.

Each function takes (draws, columns) values, chain after chain. arviz-stats gives the same numbers,
but a column at a time and after an import that costs more than a whole adjustment.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft, special

from pseudopost_py.numerics.arrays import Floats, Ints

SHORTEST_CHAIN = 8  # Two halves of fewer than four draws have no autocorrelation to speak of.
_COLUMNS_AT_ONCE = 64


def split_chains(values: Floats, chain_lengths: Sequence[int]) -> Floats:
    """Return (columns, half chains, draws), with longer chains cut to the shortest."""
    half = min(chain_lengths) // 2
    ends = np.cumsum(chain_lengths)
    starts = np.column_stack([ends - chain_lengths, ends - half]).ravel()
    return np.stack([values[start : start + half].T for start in starts], axis=1)


def rank_normalised(values: Floats) -> Floats:
    """Replace each value by the normal quantile of its rank in its column, ties by their first."""
    count = len(values)
    columns = np.ascontiguousarray(values.T)
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    fresh = np.diff(ordered, axis=1, prepend=np.nan) != 0
    ranks = np.maximum.accumulate(np.where(fresh, np.arange(count), 0), axis=1)
    quantiles = special.ndtri((np.arange(count) + 5 / 8) / (count + 1 / 4))
    scores = np.empty(columns.shape)
    np.put_along_axis(scores, order, quantiles[ranks], axis=1)
    return scores.T


def rhat(values: Floats, chain_lengths: Sequence[int]) -> Floats:
    """Return split R-hat; NaN for a constant."""
    within, pooled = _variances(split_chains(values, chain_lengths))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(pooled / within)


def ess(values: Floats, chain_lengths: Sequence[int]) -> Floats:
    """Return the effective sample size of each column's mean; that of a constant is its length."""
    count = len(values)
    if min(chain_lengths) < SHORTEST_CHAIN:
        return np.full(values.shape[1], float(count))
    times = [
        _autocorrelation_time(split_chains(values[:, at : at + _COLUMNS_AT_ONCE], chain_lengths))
        for at in range(0, values.shape[1], _COLUMNS_AT_ONCE)
    ]
    shortest = 1 / float(np.log10(count))  # Stan's cap on what antithetic chains can gain.
    sizes: Floats = count / np.concatenate([np.empty(0), *times]).clip(shortest)
    return sizes


def mcse_mean(values: Floats, chain_lengths: Sequence[int]) -> Floats:
    """Return the Monte Carlo error of each column's mean."""
    error: Floats = values.std(axis=0, ddof=1) / np.sqrt(ess(values, chain_lengths))
    return error


def mcse_sd(values: Floats, chain_lengths: Sequence[int]) -> Floats:
    """Return the Monte Carlo error of each column's standard deviation, by the delta method."""
    sd = values.std(axis=0, ddof=1)
    squares = (values - values.mean(axis=0)) ** 2
    error: Floats = mcse_mean(squares, chain_lengths) / (2 * np.where(sd > 0, sd, np.inf))
    return error


def robust_spread(draws: Floats, axis: int) -> Floats:
    """Return the interquartile range, in units that make it a normal's standard deviation."""
    low, high = np.quantile(draws, [0.25, 0.75], axis=axis)
    spread: Floats = np.where(high > low, (high - low) / 1.349, 1e-8 * (np.abs(high) + 1e-8))
    return spread


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """Return the variance within chains, and the estimate that adds the variance between them."""
    length = chains.shape[-1]
    within = chains.var(axis=-1, ddof=1).mean(axis=-1)
    return within, within * (length - 1) / length + chains.mean(axis=-1).var(axis=-1, ddof=1)


def _autocorrelation_time(chains: Floats) -> Floats:
    """Geyer's initial monotone sequence estimator."""
    length = chains.shape[-1]
    means = chains.mean(axis=-1, keepdims=True)
    chains = chains - means
    square = np.einsum("kct,kct->k", chains, chains) / (chains.shape[1] * length)
    pooled = square + means[..., 0].var(axis=-1, ddof=1)
    varies = pooled > 1e-26 * means[:, 0, 0] ** 2
    pooled = np.where(varies, pooled, 1)
    # Standardised values need only single precision, which halves the transform's cost.
    scaled = (chains / np.sqrt(pooled)[:, None, None]).astype(np.float32)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(scaled, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    within = square / pooled * length / (length - 1)
    rho = 1 - within[:, None] + fft.irfft(power, padded)[:, : length // 2 * 2] / length
    rho[:, 0] = 1
    pairs = np.maximum(np.minimum.accumulate(rho[:, ::2] + rho[:, 1::2], axis=1), 0)
    time: Floats = np.where(varies, 2 * pairs.sum(axis=1) - 1, 1)
    return time


def evenly(length: int, count: int) -> Ints:
    """Return `count` rows in order that thin, or repeat, `length` rows as evenly as can be."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def spread_over(rows: Ints, most: int) -> Ints:
    """Return at most `most` of `rows`, evenly spaced, with the first and the last among them."""
    chosen: Ints = rows[np.unique(np.linspace(0, len(rows) - 1, most).astype(int))]
    return chosen
