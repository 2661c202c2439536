"""Coordinates of the global parameters in which a marginal log-likelihood is nearly quadratic.

On Stan's scale it is not, for two reasons. The log of a poorly determined sd has a long flat tail,
which a Box-Cox transform takes in. And a non-centred coefficient c acts only as τ c, so it lies on
a curved ridge with its scale τ; the product takes its place. Any such change of coordinates is
valid, and only the quality of the quadratic depends on it.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.model import Effects
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.coordinates import Coordinates
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.sampling import Density


class Straightening:
    """White coordinates y of the `measured` coordinates of the draws u.

    Effects that cut across the groups are not among them. As y moves, those `following` coordinates
    move along their regression on it, so that the derivatives are averaged over them.

    Attributes
    ----------
    products
        The non-centred coordinates, and the powers of the scales that multiply them.
    """

    def __init__(self, u: Floats, measured: Ints, following: Ints, products: Products) -> None:
        self.measured, self.following, self.products = measured, following, products
        self._places = np.r_[measured, following]
        position = np.empty(u.shape[1], np.intp)
        position[self._places] = np.arange(len(self._places))
        self._scales = position[products.scales]
        self._powers = np.zeros((len(products.scales), len(self._places)))
        self._powers[:, position[products.scaled]] = products.powers
        theta, size = u[:, self._places], len(measured)
        self._centre = theta[:, :size].mean(axis=0)
        self._lambdas: Floats = np.zeros(size)
        # Bending one of several collinear coordinates would curve the ridge that they lie on.
        free = (_inflation(self._straight(theta)[0]) < limits.BENDABLE) & ~self._powers.any(axis=0)
        self._lambdas = _symmetrising(theta[:, :size] - self._centre) * free[:size]
        x = self._straight(theta)[0]
        self._mean = x.mean(axis=0)
        own = x[:, : len(measured)]
        sd = own.std(axis=0, ddof=1)
        self._root = sd[:, None] * np.linalg.cholesky(covariance(own / sd))
        self.y = self.at(u[:, measured])
        self._directions = self.y.T @ (x - self._mean) / (len(u) - 1)

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.y, self._root.T)

    def _straight(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return x at the leading coordinates θ of `_places`, and each ∂x_j/∂θ_j."""
        size, offset = len(self.measured), theta[:, : len(self.measured)] - self._centre
        slopes = np.exp(offset[:, self._scales] @ self._powers[:, : theta.shape[1]])
        x = theta * slopes
        bent = np.flatnonzero(self._lambdas)
        exponent = offset[:, bent] * self._lambdas[bent]
        x[:, :size][:, bent] = offset[:, bent] * special.exprel(exponent)
        slopes[:, :size][:, bent] = np.exp(exponent)
        return x, slopes

    def at(self, theta: Floats) -> Floats:
        """Return y at values of the measured coordinates."""
        centred = self._straight(theta)[0] - self._mean[: len(self.measured)]
        y: Floats = centred @ np.linalg.inv(self._root).T
        return y

    def tail_factors(self, theta: Floats) -> Floats:
        """Return for each coordinate its sd over that of its part which the data can move.

        The long lower tail of a log sd is flat in the likelihood. It adds to the posterior sd and
        not to the influences, so their ratio would understate that for the sd itself.
        """
        x = self._straight(theta)[0]
        correlations = (standardised(theta) * standardised(x)).sum(axis=0) / (len(x) - 1)
        return np.where(self._lambdas > 0, 1 / correlations, 1)

    def modifiers(self, u: Floats) -> Floats:
        """Return the first axes of y, and the rates at which the most bent coordinates move."""
        theta = u[:, self.measured]
        bending = np.abs(self._lambdas) * theta.std(axis=0)
        bent = np.argsort(-bending)[: min(np.count_nonzero(bending), limits.MOST_BENT)]
        rates = standardised(1 / self._straight(theta)[1][:, bent])
        return np.hstack([self.at(theta)[:, : limits.MOST_MODIFIERS], rates])

    def probes(self, u: Floats) -> Floats:
        """Return white series that span the following effects' scatter about their regression on y.

        If the effects are many, a few random combinations stand for them all. As many series of
        pure noise come after them, to show what a regression on such series finds by chance.
        """
        x, rng = self._straight(u[:, self._places])[0], np.random.default_rng(0)
        count, size = len(self.following), len(self.measured)
        taken = min(count, limits.MOST_PROBES)
        series = np.column_stack([np.ones(len(u)), x, rng.normal(size=(len(u), taken))])
        scatter, noise = np.split(np.linalg.qr(series)[0][:, 1 + size :], [count], axis=1)
        mixed = scatter @ np.linalg.qr(rng.normal(size=(count, taken)))[0]
        probes: Floats = np.hstack([mixed, noise]) * np.sqrt(len(u) * count / max(taken, 1))
        return probes

    def tangent(self, u: Floats, axis: int) -> tuple[Ints, Floats]:
        """Return the coordinates of the points u that move with an axis of y, and how fast."""
        theta = u[:, self._places]
        rates = self._directions[axis] / self._straight(theta)[1]
        return self._places, rates - theta * (rates[:, self._scales] @ self._powers)

    def pulled_back(self, theta: Floats, gradients: Floats) -> Floats:
        """Turn gradients along y into gradients along the measured coordinates, at θ."""
        x, slopes = self._straight(theta)
        along_x = gradients @ np.linalg.inv(self._root)
        pulled: Floats = along_x * slopes
        pulled[:, self._scales] += (along_x * x) @ self._powers[:, : theta.shape[1]].T
        return pulled


def _inflation(values: Floats) -> Floats:
    """Return each column's variance inflation factor."""
    return np.diag(np.linalg.inv(covariance(standardised(values))))


def _symmetrising(centred: Floats) -> Floats:
    """Return for each column the λ at which (exp(λ u) − 1) / λ has no skewness, by bisection.

    Past λ = 1, a function that is smooth in an sd would have an infinite slope where that is zero.
    """
    sd = centred.std(axis=0)
    low, high = np.outer([-1, 1], np.minimum(1, limits.MOST_BENDING / sd))
    for _ in range(limits.BISECTIONS):
        power = (low + high) / 2
        skewed = (standardised(centred * special.exprel(power * centred)) ** 3).sum(axis=0) > 0
        low, high = np.where(skewed, low, power), np.where(skewed, power, high)
    found = (low + high) / 2
    bending: Floats = np.where(np.abs(found) * sd > limits.LEAST_BENDING, found, 0)
    return bending


class Products(NamedTuple):
    """Coordinate `scaled[j]` acts only as a multiple of exp(Σ_k `powers[k, j]` u[`scales[k]`])."""

    scales: Ints
    scaled: Ints
    powers: Floats


def non_centred_products(effects: Effects, local: tuple[str, ...], u: Floats) -> Products:
    """Find which scale multiplies which element of the non-centred variables that are not `local`.

    The program says which variables are multiplied. If the density L depends on τ only through the
    products τ c_j, then ∂L/∂log τ = Σ c_j ∂L/∂c_j, so a regression at the points u finds the j.
    """
    model = effects.model
    names, variables = model.program.layout.unconstrained, model.reading.variables
    factors = {name: by for name, by in effects.non_centred().items() if name not in local}
    positive = {
        name
        for name in frozenset().union(*factors.values()).intersection(effects.sizes)
        if not variables[name].is_unbounded and name not in (*local, *effects.learned())
    }
    scales, scaled = names.columns_of(positive), names.columns_of(factors)
    powers = np.zeros((len(scales), len(scaled)))
    if not powers.size:
        return Products(scales[:0], scaled[:0], powers[:0, :0])
    slopes = Density([model.term(model.likelihood | effects.densities_of(local))]).slopes(u)
    for scale in positive:
        own = [name for name in factors if scale in factors[name] and name in names.variables]
        columns, rows = names.columns_of(own), np.isin(scales, names.variables[scale])
        members = np.eye(len(columns))
        if limits.DRAWS_PER_PRODUCT * len(columns) > len(u):  # One power for each variable
            members = np.column_stack([np.isin(columns, names.variables[name]) for name in own])
        series, wanted = (u[:, columns] * slopes[:, columns]) @ members, slopes[:, scales[rows]]
        fitted = np.linalg.lstsq(series, wanted)[0]
        left = ((wanted - series @ fitted) ** 2).sum(axis=0)
        fitted *= left < limits.NO_PRODUCT * (wanted**2).sum(axis=0)
        powers[np.ix_(rows, np.isin(scaled, columns))] = np.clip(members @ fitted, 0, 1).T
    return Products(scales, scaled, powers)
