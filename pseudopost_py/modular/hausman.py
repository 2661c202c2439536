"""Hausman's (1978) test of the full posterior's mean of φ against the cut's.

If both modules are right, the full posterior's mean of any function of φ has the cut's as its
expectation. By the law of total variance their difference has covariance C_cut − E[C_full].
Putting the C_full at hand for its expectation is exact only for normal posteriors; with small
counts a 5% test then rejects a fifth of the time. So φ is first made normal under the cut, and the
variance of the difference is raised by as much as C_full may depend on the difference itself.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from pseudopost_py.modular.thresholds import (
    DRAWS_PER_COORDINATE,
    LEAST_INFORMATION,
    NOISE_ERRORS,
    SCORE_KNOTS,
)
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import correlation, covariance, matrix_function


class Hausman(NamedTuple):
    """With several `blocks` of coordinates, `statistic` and `df` are the most significant one's."""

    statistic: float
    df: float
    p_value: float
    blocks: int = 1


def hausman(cut: Floats, full: Floats, cut_ess: float, full_ess: float) -> Hausman:
    """Test (draws, k) samples that are worth these numbers of independent draws.

    Where those are too few for a k × k covariance, blocks are tested, with Bonferroni's correction.
    """
    most = max(1, int(min(cut_ess, full_ess) / DRAWS_PER_COORDINATE))
    blocks = np.array_split(np.arange(cut.shape[1]), -(-cut.shape[1] // most))
    tests = [_chi_square(cut[:, at], full[:, at], cut_ess, full_ess) for at in blocks]
    least = min(tests, key=lambda each: each.p_value)
    return least._replace(p_value=min(1.0, len(tests) * least.p_value), blocks=len(tests))


def _chi_square(cut: Floats, full: Floats, cut_ess: float, full_ess: float) -> Hausman:
    # The Monte Carlo variance of the difference, in units of the cut's variance.
    size, noise = cut.shape[1], 1 / cut_ess + 1 / full_ess
    z = _whitened(*_normal_scores(*_whitened(cut, full), cut_ess))[1]
    remaining, axes = np.linalg.eigh(covariance(z))
    shift, remaining = z.mean(axis=0) @ axes, np.maximum(remaining, np.finfo(float).eps)
    # Were the full posterior tilted back to the cut's mean, each variance would change by its
    # square's covariance with the tilt, to first order.
    centred = z @ axes - shift
    terms = (centred**2 - remaining) * (centred @ (shift / remaining))[:, None]
    drift = terms.mean(axis=0)
    drift *= _beyond_noise(
        drift**2 * full_ess / np.maximum(terms.var(axis=0), np.finfo(float).tiny)
    )
    gained = np.minimum(np.abs(1 - remaining) + np.abs(drift), 1)
    # The eigenvalues of a sample covariance stray by up to 2 √(k / draws) (Marchenko–Pastur).
    floor = np.clip(2 * np.sqrt(size * noise), LEAST_INFORMATION, 1)
    variance = np.maximum(gained, floor) + noise
    # The inverse of a sample covariance is too large, by about draws / (draws − k).
    statistic = float((shift**2 / variance).sum() * max(1 - size / cut_ess, 0))
    # A floored direction adds less than a whole degree of freedom; one is kept in reserve.
    df = float(min(size, 1 + ((gained + noise) / variance).sum()))
    return Hausman(statistic, df, float(chdtrc(df, statistic)))


def _beyond_noise(squares: Floats) -> Floats:
    """Return the share of an estimate to keep, from its squared ratio to its Monte Carlo error."""
    return 1 - NOISE_ERRORS**2 / np.maximum(squares, NOISE_ERRORS**2)


def _whitened(cut: Floats, full: Floats) -> tuple[Floats, Floats]:
    """Give the cut mean 0 and covariance I, mixing its coordinates as little as can be."""
    centre, spread = cut.mean(axis=0), covariance(cut)
    root = matrix_function(
        correlation(spread), lambda v: np.maximum(v, np.finfo(float).eps) ** -0.5
    )
    scale = root / np.sqrt(np.diag(spread))[:, None]
    return (cut - centre) @ scale, (full - centre) @ scale


def _normal_scores(cut: Floats, full: Floats, cut_ess: float) -> tuple[Floats, Floats]:
    """Map the cut's quantiles of each coordinate to a normal's, and go on linearly beyond them."""
    levels, both = np.array(SCORE_KNOTS), np.vstack([cut, full])
    shares = ndtr(levels)
    errors = np.sqrt(2 * np.pi * shares * (1 - shares) / cut_ess) * np.exp(levels**2 / 2)
    gaps = np.quantile(cut, shares, axis=0).T - levels
    gaps *= _beyond_noise(((gaps / errors) ** 2).mean(axis=1, keepdims=True))
    for x, knots in zip(both.T, levels + gaps, strict=True):
        low, high = (
            (levels[a] - levels[b]) / max(knots[a] - knots[b], 1e-3) for a, b in ((2, 0), (-1, -3))
        )
        tails = low * np.minimum(x - knots[0], 0) + high * np.maximum(x - knots[-1], 0)
        x[:] = np.interp(x, knots, levels) + tails
    return both[: len(cut)], both[len(cut) :]
