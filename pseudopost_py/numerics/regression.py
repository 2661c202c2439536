"""Least squares on draws, where columns may be constant or collinear."""

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.numerics.arrays import Bools, Floats, Ints

# A constant that is computed anew in each draw differs by less than this share of itself.
_ARITHMETIC = 1e-13


def varies(spread: ArrayLike, value: ArrayLike) -> Bools:
    """Say whether a spread, such as an sd or a range, is more than rounding in such a value."""
    moves: Bools = np.asarray(spread, float) > _ARITHMETIC * np.abs(np.asarray(value, float))
    return moves


def standardised(values: Floats) -> Floats:
    """Centre each column and scale it to unit variance; a constant becomes zero."""
    centred = values - values.mean(axis=0)
    sd = np.sqrt(np.einsum("sk,sk->k", centred, centred) / (len(values) - 1))
    moves = varies(sd, values[0])
    scores: Floats = centred * (moves / np.where(moves, sd, 1))
    return scores


def are_whole_numbers(values: Floats) -> Bools:
    """Say which columns take whole values only. Parameters never do, so these were generated."""
    whole: Bools = (values[:8] % 1 == 0).all(axis=0)
    whole[whole] = (values[:, whole] % 1 == 0).all(axis=0) & (np.abs(values[0, whole]) < 1e5)
    return whole


class Span:
    """The column space of some features and a constant."""

    def __init__(self, features: Floats) -> None:
        self._features = standardised(features)
        values, vectors = np.linalg.eigh(self._features.T @ self._features)
        kept = values > 1e-12 * values.max(initial=0)
        self._root = vectors[:, kept] / np.sqrt(values[kept])
        self.residual_df = len(features) - 1 - int(kept.sum())

    def residual(self, y: Floats) -> Floats:
        """Return what the features do not explain of `y`."""
        y = y - y.mean(axis=0)
        coefficients = self._root @ (self._root.T @ (self._features.T @ y))
        residuals: Floats = y - self._features @ coefficients
        return residuals

    def r_squared(self, y: Floats) -> Floats:
        """Return each column's R², adjusted for the number of features."""
        explained = np.sum((self._root.T @ (self._features.T @ standardised(y))) ** 2, axis=0)
        adjusted: Floats = 1 - (len(y) - 1 - explained) / max(1, self.residual_df)
        return adjusted


def spread_out(points: Floats, count: int) -> Ints:
    """Choose rows that lie far apart, by farthest-point sampling from a central one."""
    scaled = standardised(points) if len(points) > 1 else 0 * points
    lengths = (scaled**2).sum(axis=1)
    chosen, gaps = [int(lengths.argmin())], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        gaps = np.minimum(gaps, lengths + lengths[chosen[-1]] - 2 * scaled @ scaled[chosen[-1]])
        gaps[chosen] = -np.inf
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)
