"""The variance of the sum of a stationary series, for each of (T, k) centred columns."""

import numpy as np
from scipy import fft

from pseudopost_py.numerics.arrays import Floats

_MOST_PERSISTENT = 0.99  # At 1 the variance is infinite, and nearer than this it cannot be told.


def bartlett(lag: int, x: Floats) -> Floats:
    """Apply Newey and West's window. It is a moving sum taken twice, so any lag costs the same."""
    for padding in (lag + 1, lag), (1, 0):
        running = np.cumsum(np.pad(x, (padding, (0, 0))), axis=0)
        x = running[lag + 1 :] - running[: -lag - 1]
    return x / (lag + 1)


def cosine_count(length: int) -> int:
    """Return ν = ⌊0.4 T^⅔⌋ (Lazarus, Lewis, Stock & Watson 2018)."""
    return max(1, int(np.cbrt(length**2) * 2 / 5))


def low_frequencies(x: Floats, count: int) -> Floats:
    """Project on the `count` slowest cosines after the constant."""
    transforms: Floats = fft.dct(x, axis=0, norm="ortho")
    transforms[0] = transforms[count + 1 :] = 0
    projected: Floats = fft.idct(transforms, axis=0, norm="ortho")
    return projected


def persistent_cosines(x: Floats, count: int) -> Floats:
    """Return (count, k) transforms whose sum of squares estimates each column's variance.

    A persistent series has less power at these frequencies than at zero, where it is wanted. So
    each is divided by the relative spectrum of an AR(1) with the column's own autocorrelation r,
    after Kendall's correction of r for bias.
    """
    length = len(x)
    r = np.einsum("tk,tk->k", x[1:], x[:-1]) / (np.einsum("tk,tk->k", x, x) + np.finfo(float).tiny)
    r = np.clip(r + (1 + 3 * r) / length, 0, _MOST_PERSISTENT)
    frequency = np.pi * np.arange(1, count + 1)[:, None] / length
    spectrum = (1 - r) ** 2 / (1 - 2 * r * np.cos(frequency) + r**2)
    transforms: Floats = fft.dct(x, axis=0, norm="ortho")[1 : count + 1]
    whitened: Floats = transforms * np.sqrt(length / count / spectrum)
    return whitened


def persistent_covariance(x: Floats, count: int) -> Floats:
    """Return the k × k form of that, from the combinations that are most and least persistent."""
    values, vectors = np.linalg.eigh(x.T @ x)
    kept = values > 1e-12 * values[-1]
    white = x @ vectors[:, kept] / np.sqrt(values[kept])
    lagged = white[1:].T @ white[:-1]
    factors = white @ np.linalg.eigh(lagged + lagged.T)[1]
    transforms: Floats = persistent_cosines(factors, count) @ (factors.T @ x)
    covariance: Floats = transforms.T @ transforms
    return covariance
