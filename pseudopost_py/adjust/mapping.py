"""From a variance estimate to adjusted draws: all parameters together, or each quantity alone."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust.dependence import Kernel
from pseudopost_py.adjust.estimate import Estimate, Variances
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.derivatives import differences, stencil
from pseudopost_py.numerics.maps import from_unbounded, principal_map, to_unbounded
from pseudopost_py.numerics.mcmc import mcse_mean


class Mapped(NamedTuple):
    """Adjusted (draws, k) values; the same stretched for a t interval; and what backs them.

    `error` is the Monte Carlo error of each column's standard deviation.
    """

    values: Floats
    widened: Floats
    error: Floats
    found: Variances


class Unbounded:
    """Quantities on a log or logit scale if they have bounds, to be scaled one at a time."""

    def __init__(self, quantities: Quantities) -> None:
        self.quantities = quantities
        self.fixed = quantities.constant | quantities.random
        self.bounds = np.where(self.fixed, [[-np.inf], [np.inf]], quantities.bounds())
        unbounded = to_unbounded(quantities.values, self.bounds)
        self.centre = unbounded.mean(axis=0)
        self.centred = (unbounded - self.centre) * ~quantities.constant
        self.variance = np.where(quantities.constant, 1, self.centred.var(axis=0, ddof=1))

    def loadings(self, fit: Fit) -> Floats:
        """Return the (d, k) derivatives of the unbounded quantities at the mean draw."""
        frame = fit.frame
        values = self.quantities.at(
            "stencil", lambda: frame.unconstrained(stencil(frame.origin)), True
        )
        return differences(to_unbounded(values, self.bounds))

    def scaled(self, factor: Floats) -> Floats:
        moved = from_unbounded(self.centre + self.centred * factor, self.bounds)
        return np.where(self.fixed | (factor == 1), self.quantities.values, moved)


def linearised(estimate: Estimate, loadings: Floats, kernel: Kernel, draws: int) -> Variances:
    """Return the variances of the linear functions of z that `loadings` (d, k) define."""
    variance = _quadratic(estimate.covariance, loadings)
    noise = estimate.noise(loadings) if estimate.noise else np.zeros((draws, 1))
    error = np.zeros_like(variance)
    if estimate.replicates is not None:
        each = [_quadratic(matrix, loadings) for matrix in estimate.replicates]
        error = np.std(each, axis=0, ddof=1) / np.sqrt(len(each))
    units = kernel.effective_units(estimate.influence @ loadings)
    return Variances(variance, noise, error, units, np.zeros_like(variance))


def regression_loadings(fit: Fit, values: Floats) -> Floats:
    """Return the (d, k) regression of (draws, k) values on z, whose covariance is I."""
    loadings: Floats = fit.z.T @ (values - values.mean(axis=0)) / (len(fit.z) - 1)
    return loadings


def map_jointly(
    fit: Fit,
    quantities: Quantities,
    estimate: Estimate,
    kernel: Kernel,
    widen: float,
    key: Hashable,
) -> Mapped:
    """Map the unconstrained draws linearly, and then back through Stan."""
    loadings = regression_loadings(fit, quantities.values)
    found = linearised(estimate, loadings, kernel, len(fit.z))
    moved = fit.z @ principal_map(estimate.covariance, estimate.source).T
    values, widened = (
        quantities.at((key, stretch), lambda: fit.frame.unconstrained(stretch * moved))  # noqa: B023
        for stretch in (1.0, widen)
    )
    # The map fixes the variance of a quantity's linear part, unless it starts from a Hessian.
    series = found.noise + _squares(values)
    if estimate.source is None:
        series -= (moved @ loadings) ** 2
    return Mapped(values, widened, _sd_error(fit, values, series, found.other_error), found)


def map_alone(
    fit: Fit, scale: Unbounded, found: Variances, source: Floats | None, widen: float
) -> Mapped:
    """Scale each quantity by √(V_kk / A_kk); A is `source`, or else the posterior variance."""
    usable = (found.variance > 0) & ~scale.fixed
    variance = np.where(usable, found.variance, 1)
    start = scale.variance if source is None else source
    factor = np.sqrt(
        np.divide(variance, start, out=np.ones_like(variance), where=usable & (start > 0))
    )
    values = scale.scaled(factor)
    spread = values.var(axis=0, ddof=1)
    relative = found.noise / variance
    if source is None:
        relative = relative - scale.centred**2 / scale.variance
    series = _squares(values) + spread * usable * relative
    error = _sd_error(fit, values, series, spread * found.other_error / variance)
    return Mapped(values, values if widen == 1 else scale.scaled(widen * factor), error, found)


def source_variances(estimate: Estimate, loadings: Floats) -> Floats | None:
    return None if estimate.source is None else _quadratic(estimate.source, loadings)


def _quadratic(matrix: Floats, loadings: Floats) -> Floats:
    variances: Floats = np.einsum("dk,dk->k", loadings, matrix @ loadings)
    return variances


def _squares(values: Floats) -> Floats:
    squares: Floats = (values - values.mean(axis=0)) ** 2
    return squares


def _sd_error(fit: Fit, values: Floats, series: Floats, other: Floats) -> Floats:
    """Turn the error of a variance, that of the mean of `series`, into that of its root."""
    sd = values.std(axis=0, ddof=1)
    noisy = np.abs(series[:50]).max(axis=0) > 1e-9 * sd**2
    error = np.zeros_like(sd)
    error[noisy] = mcse_mean(series[:, noisy], fit.draws.chain_lengths)
    of_sd: Floats = np.hypot(error, other) / (2 * np.where(sd > 0, sd, np.inf))
    return of_sd
