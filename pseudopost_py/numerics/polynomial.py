"""A polynomial stand-in for a log density, fitted by least squares to values that are known.

A *monomial* is a row of `DEGREE` coordinate numbers, padded with −1: (0, 0, 2, −1) is z₀² z₂.
They come in *tiers* of rising degree. Each fit has one more tier than the last, and is judged on
points that were held out.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from math import comb, factorial
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from pseudopost_py.numerics.arrays import Floats, Ints

DEGREE = 4  # A log posterior's later terms are below n^(−3/2), and extrapolate badly.
_ROWS_AT_ONCE = 1000
_RIDGE = 1e-12  # Only so that collinear monomials have a Cholesky factor.


def monomials(products: Iterable[Sequence[int]]) -> Ints:
    """Pad each product of coordinates to a monomial."""
    rows = [(*each, *[-1] * (DEGREE - len(each))) for each in products]
    return np.array(rows, np.intp).reshape(-1, DEGREE)


def of_degrees(coordinates: Iterable[int], *degrees: int) -> Ints:
    """Return every monomial of these degrees."""
    pool = list(coordinates)
    return monomials(each for k in degrees for each in combinations_with_replacement(pool, k))


def term_count(size: int, degree: int) -> int:
    """Count the monomials in `size` coordinates, up to this degree."""
    return comb(size + degree, degree)


def features(z: Floats, terms: Ints) -> Floats:
    """Return the (terms, points) values of monomials."""
    padded = np.vstack([z.T, np.ones(len(z))])
    values: Floats = padded[terms[:, 0]]
    for factor in terms.T[1:]:
        values[factor >= 0] *= padded[factor[factor >= 0]]
    return values


class Polynomial(NamedTuple):
    """A fit in standardised coordinates z.

    Attributes
    ----------
    error
        The standard deviation of what it missed at the points that were held out.
    """

    terms: Ints
    coefficients: Floats
    error: float

    def __call__(self, z: Floats) -> Floats:
        blocks = np.array_split(z, -(-len(z) // _ROWS_AT_ONCE))
        return np.concatenate([self.coefficients @ features(each, self.terms) for each in blocks])

    def quadratic(self, size: int) -> tuple[Floats, Floats]:
        """Return h and P, for a polynomial of the second degree: h · z − ½ zᵀ P z + constant."""
        table = np.zeros((size + 1, size + 1))
        table[self.terms[:, 0], self.terms[:, 1]] = self.coefficients
        return table[:-1, -1], -(table + table.T)[:-1, :-1]

    def error_at(self, z: Floats) -> float:
        """Return the sd of what it may miss at z, given that it was fitted to standard points.

        What it leaves out is taken to be of the next degree, and spread over the coordinates.
        """
        degrees = (self.terms >= 0).sum(axis=1)
        whole = [k for k in range(DEGREE + 1) if (degrees <= k).sum() == term_count(z.shape[1], k)]
        degree = 1 + max(2, *whole)
        growth = special.eval_hermitenorm(degree, z).var(axis=0).mean() / factorial(degree)
        return self.error * float(np.sqrt(max(1, growth)))


def nested_fits(
    z: Floats, values: Floats, tiers: Sequence[Ints], held_out: Ints, weights: Floats | None = None
) -> list[Polynomial]:
    """Fit the first tier, the first two, and so on. The first must hold the constant."""
    terms, ends = np.concatenate(tiers), np.cumsum([len(tier) for tier in tiers])
    weights = np.ones(len(z)) if weights is None else weights
    values, is_fitted = values - values.mean(), ~np.isin(np.arange(len(z)), held_out)
    scale = np.sqrt(weights[is_fitted])
    design, check = features(z[is_fitted], terms), features(z[held_out], terms)
    design *= scale
    products = design @ design.T
    products[np.diag_indices(len(terms))] *= 1 + _RIDGE
    # The leading block of a Cholesky factor is the factor of the leading block.
    root = linalg.cholesky(products, lower=True, check_finite=False)
    effects = linalg.solve_triangular(root, design @ (scale * values[is_fitted]), lower=True)
    white, fits = linalg.solve_triangular(root, check, lower=True), []
    for end in ends:
        missed = values[held_out] - effects[:end] @ white[:end]
        error = float(np.sqrt(np.cov(missed, aweights=weights[held_out])))
        own = root[:end, :end]
        coefficients = linalg.solve_triangular(own, effects[:end], trans="T", lower=True)
        fits.append(Polynomial(terms[:end], coefficients, error))
    return fits
