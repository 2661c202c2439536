"""From variances to adjusted draws. An adjustment changes spread, and never location.

The coordinates are mapped linearly, and a quantity follows them in the first way that is valid:

1. recomputed by Stan, or by the user's function, if that agrees with its own influence;
2. through its regression on the coordinates, if that explains nearly all of it;
3. scaled alone about its centre, which keeps the posterior's correlations.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.coordinates import Coordinates
from pseudopost_py.numerics.derivatives import differences, stencil
from pseudopost_py.numerics.maps import from_unbounded, to_unbounded
from pseudopost_py.numerics.mcmc import mcse_mean, rank_normalised, robust_spread
from pseudopost_py.numerics.regression import standardised

# A series whose first values span less than this share of the variance adds an error of at most
# about 0.25% / √ESS to the sd, so its ESS, which is slow to compute, is not needed.
_GLANCE, _LEVEL = 50, 1e-2


class Unbounded:
    """Quantities on a log or logit scale if they have bounds. Those `fixed` cannot be scaled.

    A quantity is scaled about its mean plus `pivot`. That is 0 unless it is `heavy_tailed`, when
    the mean may lie outside the bulk of the draws, and the median takes its place.
    """

    def __init__(self, quantities: Quantities) -> None:
        self.quantities = quantities
        self.fixed = quantities.constant | quantities.random | quantities.discrete
        self.bounds = np.where(self.fixed, [[-np.inf], [np.inf]], quantities.bounds())
        unbounded = to_unbounded(quantities.values, self.bounds)
        self.centre = unbounded.mean(axis=0)
        self.centred = (unbounded - self.centre) * ~quantities.constant
        self.variance = np.where(quantities.constant, 1, self.centred.var(axis=0, ddof=1))
        usual = np.abs(self.centred).mean(axis=0)
        self.heavy_tailed = (usual < limits.HEAVY_TAILS * np.sqrt(self.variance)) & ~self.fixed
        self.pivot = np.zeros_like(self.centre)
        medians = np.median(self.centred[:, self.heavy_tailed], axis=0)
        self.pivot[self.heavy_tailed] = medians

    def stretched(self, centred: Floats, factor: Floats | float) -> Floats:
        """Return the values that lie `factor` times as far from the middle as `centred` do."""
        return self.values(factor * centred + (1 - factor) * self.pivot)

    def derivatives(self, fit: Fit) -> Floats:
        """Return the (d, k) derivatives in the fit's frame, at the mean draw."""
        values = self.quantities.at("stencil", lambda: fit.frame.unconstrained(stencil(fit.middle)))
        return differences(to_unbounded(values, self.bounds))

    def values(self, centred: Floats) -> Floats:
        return from_unbounded(self.centre + centred, self.bounds)


class Projection:
    """How the unbounded quantities follow from the coordinates.

    Attributes
    ----------
    exact, linear
        Those that a line explains but for rounding, and those that it nearly explains.
    working, loadings, covered
        The columns whose variances stand for the quantities', their regression on the coordinates,
        and whether that explains nearly all. A monotone function is linear in its normal scores.
    """

    def __init__(self, coordinates: Coordinates, scale: Unbounded) -> None:
        self.working, self.loadings = scale.centred, coordinates.loadings(scale.centred)
        left = 1 - (self.loadings**2).sum(axis=0) / scale.variance
        self.exact, self.linear = left < limits.ROUNDING_LEFT, left < limits.NONLINEAR
        self.linear &= ~scale.fixed
        self.covered = self.linear
        if self.linear.all():
            return
        self.working, sd = scale.centred.copy(), np.sqrt(scale.variance)
        ranked = ~self.linear & ~scale.fixed & scale.quantities.can_be_recomputed
        stand_ins = (
            (ranked, rank_normalised(scale.centred[:, ranked])),
            (scale.fixed, coordinates.z @ self.loadings[:, scale.fixed]),
        )
        for columns, values in stand_ins:
            scaled = standardised(values) * sd[columns]
            self.working[:, columns] = scaled
        self.loadings = coordinates.loadings(self.working)
        left = 1 - (self.loadings**2).sum(axis=0) / scale.variance
        self.covered = ((left < limits.NONLINEAR) | scale.fixed) & bool(len(self.loadings))


class Moved(NamedTuple):
    """The mapped coordinates, and the quantities recomputed there; NaN where they were not."""

    z: Floats
    recomputed: Floats | None


class Mapped(NamedTuple):
    """Adjusted (draws, k) values.

    `centred` is their part, on the unbounded scale, whose variance the estimate fixes. `bent` marks
    those that are nonlinear functions of what was mapped.
    """

    values: Floats
    centred: Floats
    alone: Bools
    bent: Bools


def scaled_alone(scale: Unbounded, factor: Floats) -> Mapped:
    centred = scale.centred * np.where(scale.fixed, 1, factor)
    stretched = scale.stretched(scale.centred, np.where(scale.fixed, 1, factor))
    values = np.where(scale.fixed | (factor == 1), scale.quantities.values, stretched)
    return Mapped(values, centred, np.ones_like(scale.fixed), scale.fixed)


def mapped_jointly(
    scale: Unbounded,
    projection: Projection,
    z: Floats,
    moved: Moved,
    factor: Floats,
    rescale: Floats,
    free: Bools,
) -> Mapped:
    """Map the `free` quantities with the coordinates z, where that is valid; scale the rest.

    `factor` is each one's own ratio of standard deviations. `rescale` corrects those to which the
    map gives another, and is otherwise 1.
    """
    joint, centred = projection.linear & free, moved.z @ projection.loadings
    whole = centred
    if (joint & ~projection.exact).any():
        # All residuals grow alike, which keeps any linear constraint among the quantities.
        residuals = scale.centred - z @ projection.loadings
        whole = centred + np.sqrt(np.mean(moved.z**2)) * residuals * ~projection.exact
    values = scale.values(np.where(joint, whole * rescale, 0))
    if moved.recomputed is not None:
        tried = free & ~scale.fixed & (rescale == 1) & np.isfinite(moved.recomputed).all(axis=0)
        agrees = _agreeing(scale, moved.recomputed, factor, tried & ~projection.exact)
        agrees |= tried & projection.exact
        values, joint = np.where(agrees, moved.recomputed, values), joint | agrees
    if joint.all():
        return Mapped(values, centred, ~joint, ~projection.exact)
    alone = scaled_alone(scale, factor)
    centred = np.where(joint & projection.covered, centred, alone.centred)
    bent = (joint & ~projection.exact) | alone.bent
    return Mapped(np.where(joint, values, alone.values), centred, ~joint, bent)


def with_unscalable(mapped: Mapped, quantities: Quantities, moved: Moved, free: Bools) -> Mapped:
    """Take random and discrete quantities as recomputed; if flagged, only where that is safe."""
    old, new = quantities.values, moved.recomputed
    if new is None or not (unscalable := quantities.random | quantities.discrete).any():
        return mapped
    sd = new.std(axis=0)
    in_place = np.abs(new.mean(axis=0) - old.mean(axis=0)) <= limits.MOVED * sd
    safe = (sd > old.std(axis=0)) & (in_place | ~quantities.random)
    # A constant stays as it is, unless it has come to take another whole value.
    taken = unscalable & (np.ptp(new, axis=0) > 0.5 * quantities.constant) & (free | safe)
    return mapped._replace(values=np.where(taken, new, mapped.values), alone=mapped.alone & ~taken)


def _agreeing(scale: Unbounded, recomputed: Floats, factor: Floats, tried: Bools) -> Bools:
    """Say which have kept their median, and have the spread that their own influence gives."""
    inside = (recomputed >= scale.bounds[0]) & (recomputed <= scale.bounds[1])
    agrees: Bools = tried & inside.all(axis=0)
    after = to_unbounded(recomputed[:, agrees], scale.bounds[:, agrees]) - scale.centre[agrees]
    before, factor = scale.centred[:, agrees], factor[agrees]
    spread = robust_spread(before, 0)
    old, new = np.median(before, axis=0), np.median(after, axis=0)
    shift = np.abs(new - old)
    ratio = robust_spread(after, 0) / (spread * factor)
    agrees[agrees] = (shift <= limits.MOVED * spread * np.maximum(factor, 1)) & (
        np.abs(np.log(ratio)) <= np.log(limits.OTHER_SPREAD)
    )
    return agrees


def sd_error(fit: Fit, mapped: Mapped, noise: Floats, other: Floats, is_fixed: bool) -> Floats:
    """Return the Monte Carlo error of each column's sd, from its variance's relative errors.

    If the map `is_fixed` to give that variance, the draws' own scatter cancels.
    """
    squares = (mapped.values - mapped.values.mean(axis=0)) ** 2
    variance = squares.mean(axis=0)
    if is_fixed:
        noise = noise - standardised(mapped.centred) ** 2
    series = squares + variance * noise
    noisy = np.ptp(series[:_GLANCE], axis=0) > (2 / len(series) + _LEVEL) * variance
    error = np.zeros_like(variance)
    error[noisy] = mcse_mean(series[:, noisy], fit.draws.chain_lengths)
    of_sd: Floats = np.hypot(error, variance * other) / (2 * np.sqrt(variance) + (variance == 0))
    return of_sd
