"""The normal approximation to a set of draws, and the errors that using it brings."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pseudopost_py.errors import ComputationError, listing
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import correlation, covariance, matrix_function
from pseudopost_py.numerics.power_transform import PowerTransform
from pseudopost_py.stan.names import Names
from pseudopost_py.updating import thresholds as limits


@dataclass(frozen=True, eq=False)
class Approximation:
    """A normal fitted to unconstrained draws. All after `covariance` is in whitened terms, z.

    Attributes
    ----------
    mean_error
        The Monte Carlo covariance of the mean.
    covariance_error, coskewness_error
        The Monte Carlo variance of each entry.
    coskewness, kurtosis
        E[z_i z_j²], and the excess kurtosis of each z_i: what the normal leaves out.
    transform
        What was done to the draws first, if anything.
    """

    names: Names
    mean: Floats
    covariance: Floats
    mean_error: Floats
    covariance_error: Floats
    coskewness: Floats
    coskewness_error: Floats
    kurtosis: Floats
    transform: PowerTransform | None = None

    @classmethod
    def exact(cls, names: Names, mean: Floats, covariance: Floats) -> Approximation:
        """Return a normal that rests on no draws."""
        none = np.zeros_like(covariance)
        return cls(names, mean, covariance, none, none, none, none, np.zeros_like(mean))

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def roughness(self) -> float:
        """The sd of the log density's unknown cubic terms, in the coordinate that has the most."""
        return float(np.sqrt(self.coskewness_error.sum(axis=1).max() / 2))

    @cached_property
    def whitener(self) -> Floats:
        return whitener(self.covariance)

    @property
    def root(self) -> Floats:
        """The matrix L that gives u = mean + L z."""
        root: Floats = self.covariance @ self.whitener
        return root

    @property
    def precision(self) -> Floats:
        """The inverse covariance, less the upward bias that inverting an estimate adds."""
        inflation: Floats = 1 + self.covariance_error.sum(axis=1)
        precision: Floats = (self.whitener / inflation) @ self.whitener.T
        return precision

    def whitened(self, u: Floats) -> Floats:
        z: Floats = (u - self.mean) @ self.whitener
        return z

    def marginal(self, names: Collection[str]) -> Approximation:
        """Return the part that concerns those of `names` that it has."""
        kept = np.flatnonzero([name in names for name in self.names])
        if len(kept) == len(self.names):
            return self
        block = np.ix_(kept, kept)
        onto = whitener(self.covariance[block]).T @ self.root[kept]
        return Approximation(
            self.names.take(kept),
            self.mean[kept],
            self.covariance[block],
            onto @ self.mean_error @ onto.T,
            onto**2 @ self.covariance_error @ onto.T**2,
            self.coskewness[block],
            self.coskewness_error[block],
            self.kurtosis[kept],
            self.transform and PowerTransform(*(each[kept] for each in self.transform)),
        )

    def edgeworth(self, z: Floats) -> Floats:
        """Return the leading terms of log(true density / normal density)."""
        skew, square = np.diag(self.coskewness), z**2
        cubic = ((z @ self.coskewness) * (square - 1)).sum(axis=1) / 2 - (z * square) @ skew / 3
        quartic = (square * (square - 6)) @ self.kurtosis / 24
        log_ratio: Floats = cubic + quartic - (square * (square - 4)) @ skew**2 / 8
        return log_ratio

    def slope_noise(self, z: Floats) -> Floats:
        """Return the Monte Carlo covariance of the normal's log-density gradient around z."""
        shift, error = z.mean(axis=0), self.covariance_error
        noise: Floats = error * np.outer(shift, shift)
        np.fill_diagonal(noise, error @ shift**2)
        return self.mean_error + noise

    def edgeworth_noise(self, z: Floats) -> Floats:
        """Return the Monte Carlo variances of the gradient of `edgeworth` around z."""
        excess = z.T @ z / len(z) - np.eye(z.shape[1])
        own: Floats = np.diag(excess)
        cross: Floats = (self.coskewness_error.T * (excess - np.diag(own)) ** 2).sum(axis=1)
        total: Floats = self.coskewness_error @ own**2 / 4 + cross
        return total

    def omitted_terms(self, z: Floats) -> Floats:
        """Return the variances of the gradient around z of the terms κ z_i z_j z_k.

        Their d³ coefficients are not kept. They are taken to be as large as those of z_i z_j².
        """
        size, apart = len(self.mean), ~np.eye(len(self.mean), dtype=bool)
        if size < 3:
            return np.zeros(size)
        typical = max(0.0, np.mean((self.coskewness**2 - self.coskewness_error)[apart]))
        products = (z.T @ z / len(z)) ** 2 * apart
        variances: Floats = typical * (products.sum() / 2 - products.sum(axis=1))
        return variances


def whitener(matrix: Floats) -> Floats:
    """Return W with Wᵀ C W = I, such that each whitened coordinate stays closest to its own."""
    sd = np.sqrt(np.diag(matrix))
    inverse_root = matrix_function(correlation(matrix), lambda values: values**-0.5)
    return inverse_root / sd[:, None]


def check_enough(draws: int, size: int) -> None:
    """Refuse a dense normal that is too large, or that has too few draws to rest on."""
    if size > limits.MOST_SHARED:
        raise ComputationError(
            f"A normal approximation is limited to {limits.MOST_SHARED} parameters, not {size}.",
            "Name the global ones in `shared`, or update with `data` and `all_data`.",
        )
    if draws < (needed := max(2 * limits.ERROR_BATCHES, limits.DRAWS_PER_COORDINATE * size)):
        raise ComputationError(
            f"A normal approximation to {size} parameters needs at least {needed} draws, not "
            f"{draws}. Draw more, or name only the global parameters in `shared`."
        )


def approximate(
    names: Names, u: Floats, coordinates: Ints, gradients: Floats | None = None
) -> Approximation:
    """Fit a normal to some `coordinates` of draws in chain order.

    Gradients of the sampled log density serve as control variates (Mira, Solgi & Imparato 2013),
    unless the result shows that Stein's identity fails, as it does where the density does not
    vanish at the edge of its support.
    """
    x = u[:, coordinates]
    check_enough(*x.shape)
    mean, spread = x.mean(axis=0), covariance(x)
    _check_full_rank(names, spread)
    plain = _with_errors(names, mean, spread, x, x - mean)
    if gradients is None or not np.isfinite(gradients).all():
        return plain
    for controls in np.arange(u.shape[1]), coordinates:
        if len(controls) * limits.DRAWS_PER_CONTROL <= len(u):
            own = np.searchsorted(controls, coordinates)
            mean, spread, residuals = _controlled(x, gradients[:, controls], own)
            if _agrees(plain, mean, spread):
                return _with_errors(names, mean, spread, x, residuals)
    return plain


def _controlled(x: Floats, g: Floats, own: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the mean and covariance of x, and the residuals r of the regression x = m + B g + r.

    By Stein's identity E[g] = 0 and E[u gᵀ] = −I, so E[x] = m and Cov(x) = Cov(r) − B[:, own].
    Both moments are exact when the draws' distribution is normal, since r is then zero.
    """
    scale = np.maximum(g.std(axis=0), np.finfo(float).tiny)
    design = (g - g.mean(axis=0)) / scale
    centred = x - x.mean(axis=0)
    slopes = np.linalg.lstsq(design, centred, rcond=None)[0]
    residuals = centred - design @ slopes
    slopes /= scale[:, None]
    rest = residuals.T @ residuals / (len(x) - g.shape[1] - 1)
    mean = x.mean(axis=0) - g.mean(axis=0) @ slopes
    return mean, rest - (slopes[own] + slopes[own].T) / 2, residuals


def _agrees(plain: Approximation, mean: Floats, spread: Floats) -> bool:
    """Say whether moments from control variates are within Monte Carlo error of the plain ones."""
    white, allowed = plain.whitener.T @ spread @ plain.whitener, limits.CONTROL_ERRORS**2
    log_variances = np.log(np.maximum(np.diag(white), 1e-9))
    return bool(
        (plain.whitened(mean) ** 2 < allowed * np.diag(plain.mean_error)).all()
        and (log_variances**2 < allowed * np.diag(plain.covariance_error)).all()
        and np.linalg.eigvalsh(white)[0] > limits.LEAST_CONTROLLED_VARIANCE
    )


def _with_errors(
    names: Names, mean: Floats, spread: Floats, x: Floats, residuals: Floats
) -> Approximation:
    """Add the higher moments, and the Monte Carlo errors by the method of batch means.

    To first order each estimate is a mean over draws of the residual r times a polynomial in z.
    """
    white = whitener(spread)
    z, r = (x - mean) @ white, residuals @ white
    batches = list(
        zip(
            np.array_split(r, limits.ERROR_BATCHES),
            np.array_split(z, limits.ERROR_BATCHES),
            strict=True,
        )
    )
    first = np.array([a.mean(axis=0) for a, _ in batches])
    second = np.array([(a.T @ b + b.T @ a) / (2 * len(a)) for a, b in batches])
    third = np.array([a.T @ (b**2 - 1) / len(a) for a, b in batches])
    fourth = np.array([(a * b * (b**2 - 3)).mean(axis=0) for a, b in batches])

    def noise(estimates: Floats) -> Floats:
        variance: Floats = estimates.var(axis=0, ddof=1) / len(batches)
        return variance

    kurtosis = fourth.mean(axis=0)
    kurtosis[kurtosis**2 <= limits.KURTOSIS_ERRORS**2 * noise(fourth)] = 0
    mean_error = covariance(first) / limits.ERROR_BATCHES
    return Approximation(
        names, mean, spread, mean_error, noise(second), third.mean(axis=0), noise(third), kurtosis
    )


def _check_full_rank(names: Names, spread: Floats) -> None:
    sd = np.sqrt(np.diag(spread))
    flat = ~(np.isfinite(sd) & (sd > 0))
    if not flat.any():
        values, vectors = np.linalg.eigh(correlation(spread))
        flat = (np.abs(vectors[:, values < 1e-13]) > 0.1).any(axis=1)
    if flat.any():
        raise ComputationError(
            f"The draws of {listing(names.take(np.flatnonzero(flat)).variables)} are constant or "
            "collinear, so no normal fits them. Check that the model is identified and mixes."
        )


@dataclass(frozen=True)
class History:
    """Earlier normal approximations, with the present draws u of the coordinates `names`."""

    steps: Sequence[Approximation]
    names: Names
    u: Floats

    @classmethod
    def at(cls, steps: Sequence[Approximation], names: Names, u: Floats) -> History:
        columns = names.columns_of({name for step in steps for name in step.names.variables})
        return cls(steps, names.take(columns), u[:, columns])

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the Monte Carlo error that the steps leave in each mean, and a bound on its bias.

        An error ε in a log density stays in every later posterior, and moves the mean of g by
        Cov(g, ε). Monte Carlo errors are independent and add in squares; Edgeworth terms add up.
        """
        centred = (values - values.mean(axis=0)) / (len(values) - 1)
        variance, bias, bias_variance = np.zeros((3, values.shape[1]))
        for step in self.steps:
            u = self.u[:, [self.names.position[name] for name in step.names]]
            z = step.whitened(step.transform(u) if step.transform else u)
            response = centred.T @ z
            variance += ((response @ step.slope_noise(z)) * response).sum(axis=1)
            reach = limits.EDGEWORTH_REACH * z.std(axis=0)
            bias += step.edgeworth(z.clip(z.mean(axis=0) - reach, z.mean(axis=0) + reach)) @ centred
            bias_variance += response**2 @ (step.edgeworth_noise(z) + step.omitted_terms(z))
        # The margin is for terms of higher order, so it goes on what stands out from noise.
        clear = np.maximum(bias**2 - 2 * bias_variance, 0)
        bound = np.sqrt(bias**2 + bias_variance + (limits.EDGEWORTH_MARGIN**2 - 1) * clear)
        return np.sqrt(np.maximum(variance, 0)), bound
