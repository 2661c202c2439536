"""The multivariate t distribution, for one centre or for many along leading axes."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import covariance, whitened

# Importance weights need heavy tails, but in d dimensions fewer than about d degrees of freedom
# waste most of the draws.
FEWEST_DF = 4


def proposal_df(size: int) -> int:
    """Return the degrees of freedom of a proposal in `size` dimensions."""
    return max(FEWEST_DF, size)


def t_log_density(squares: Floats, size: int, df: float) -> Floats:
    """Return the log density of the standard t at points with these squared lengths."""
    constant = gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df * np.pi)
    density: Floats = constant - (df + size) / 2 * np.log1p(squares / df)
    return density


def t_noise(rng: np.random.Generator, shape: tuple[int, ...], df: float | None = None) -> Floats:
    """Return standard t vectors along the last axis."""
    df = df or proposal_df(shape[-1])
    return rng.standard_normal(shape) / np.sqrt(rng.chisquare(df, (*shape[:-1], 1)) / df)


class Student(NamedTuple):
    """A t with (..., d) `centre` and scale matrix `root @ root.T`. Points are (..., k, d).

    `df` defaults to `proposal_df`.
    """

    centre: Floats
    root: Floats
    df: float | None = None

    @classmethod
    def fit(cls, points: Floats) -> Student:
        """Take the mean of the points, and their covariance as the scale matrix."""
        spread = covariance(points)
        ridge = 1e-9 * np.diag(np.diag(spread))  # Resampled points may be collinear.
        return cls(points.mean(axis=0), np.linalg.cholesky(spread + ridge))

    @property
    def size(self) -> int:
        return int(self.centre.shape[-1])

    def squares(self, points: Floats) -> Floats:
        """Return the squared Mahalanobis distances."""
        squares: Floats = (whitened(points, self.centre, self.root) ** 2).sum(axis=-1)
        return squares

    def log_density(self, points: Floats) -> Floats:
        volume: Floats = np.linalg.slogdet(self.root)[1][..., None]
        df = self.df or proposal_df(self.size)
        return t_log_density(self.squares(points), self.size, df) - volume

    def at(self, noise: Floats) -> Floats:
        """Turn `t_noise` into draws."""
        points: Floats = self.centre[..., None, :] + noise @ self.root.swapaxes(-1, -2)
        return points

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.at(t_noise(rng, (*self.centre.shape[:-1], count, self.size), self.df))

    def crank_nicolson(self, points: Floats, length: float, rng: np.random.Generator) -> Floats:
        """Take an autoregressive step that is reversible for this t; `length` 1 is a fresh draw.

        The t is a scale mixture of normals. The scale is drawn given the point, and the step is
        the preconditioned Crank–Nicolson one for that normal (Cotter et al. 2013).
        """
        df = self.df or proposal_df(self.size)
        variance = (df + self.squares(points)) / rng.chisquare(df + self.size, len(points))
        noise = length * np.sqrt(variance)[:, None] * rng.standard_normal(points.shape)
        moved: Floats = self.at(noise) + np.sqrt(1 - length**2) * (points - self.centre)
        return moved
