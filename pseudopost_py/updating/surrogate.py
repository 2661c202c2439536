"""`Surrogate`: the likelihood of data that are gone, recovered from the `lp__` of their draws.

The program gives the prior exactly, and `lp__` less the prior is the old log-likelihood at each
draw. A polynomial is fitted to those values. Its error is not a Monte Carlo error of moments, so
it is far smaller than that of a normal fit. A funnel, which lies in the prior, is kept.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pseudopost_py.model import Factor, Model
from pseudopost_py.model.levels import Levels
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import covariance, positive_part
from pseudopost_py.numerics.mcmc import spread_over
from pseudopost_py.numerics.polynomial import (
    DEGREE,
    Polynomial,
    monomials,
    nested_fits,
    of_degrees,
    term_count,
)
from pseudopost_py.numerics.stein import Stein
from pseudopost_py.sampling import Density, Weights
from pseudopost_py.updating import thresholds as limits
from pseudopost_py.updating.moments import Approximation, whitener


@dataclass
class Surrogate:
    """Fits of rising degree, in z = (`levels.seen(u)` − `centre`) @ `frame`, from `points` values.

    The first is quadratic. Stan samples under that, and weights bring in the rest.
    """

    levels: Levels
    centre: Floats
    frame: Floats
    fits: list[Polynomial]
    points: int

    @classmethod
    def of(
        cls, model: Model, u: Floats, log_lik: Floats, *, quadratic: bool = False
    ) -> Surrogate | None:
        """Fit the values at u, unless they are too few."""
        levels = Levels.of(model)
        # A draw that a chain repeats must not be both fitted and held out.
        rows = np.unique(u @ np.arange(1, 1 + u.shape[1]), return_index=True)[1]
        rows = np.sort(rows[np.isfinite(log_lik[rows])])
        held_out = np.arange(0, len(rows), limits.HELD_OUT_EVERY)
        points = len(rows) - len(held_out)
        if (
            not (tiers := _tiers(levels, points)[: 1 if quadratic else None])
            or not np.isfinite(log_lik).all()
        ):
            return None
        x, is_global = levels.seen(u[rows]), levels.factor < 0
        frame = np.diag(1 / x.std(axis=0))
        if is_global.any():
            frame[np.ix_(is_global, is_global)] = whitener(covariance(x[:, is_global]))
        centre = x.mean(axis=0)
        fits = nested_fits((x - centre) @ frame, log_lik[rows], tiers, held_out)
        return cls(levels, centre, frame, fits, points)

    @property
    def is_close(self) -> bool:
        return min(fit.error for fit in self.fits) < limits.ROUGHEST_SURROGATE

    def _standardised(self, u: Floats) -> Floats:
        z: Floats = (self.levels.seen(u) - self.centre) @ self.frame
        return z

    @cached_property
    def _concave(self) -> tuple[Floats, Floats]:
        """The quadratic's h and P, made concave so that NUTS cannot run off.

        The curvature that is added is within the noise of a close fit. For a rough one it is as
        large as the error, which keeps the next draws near those that were fitted.
        """
        size, fit = len(self.centre), self.fits[0]
        slope, precision = fit.quadratic(size)
        added = fit.error * np.sqrt(2 / (self.points if self.is_close else size))
        return slope, positive_part(precision) + added * np.eye(size)

    @property
    def factor(self) -> Factor:
        (slope, precision), frame, levels = self._concave, self.frame, self.levels
        scales = levels.log_scales if levels.log_scales.any() else None
        return Factor(levels.coordinates, self.centre, frame @ precision @ frame.T)._replace(
            slope=frame @ slope, log_scales=scales
        )

    def correction(self, fit: Polynomial | None, u: Floats) -> Floats:
        """Return the log ratio of one of the `fits` to `factor`."""
        z, (slope, precision) = self._standardised(u), self._concave
        if fit is None:
            return np.zeros(len(u))
        ratios: Floats = fit(z) - z @ slope + ((z @ precision) * z).sum(axis=1) / 2
        return ratios

    def best(self, u: Floats) -> tuple[Polynomial | None, float]:
        """Return the fit that errs least at the draws u and can be weighted in, and its error."""
        errors = [fit.error_at(self._standardised(u)) for fit in self.fits]
        for tier in np.argsort(errors):
            ratios = self.correction(self.fits[tier], u)
            if np.std(ratios) < limits.NO_CORRECTION:
                return None, float(np.hypot(errors[tier], np.std(ratios)))
            if Weights.of(ratios).trusted(len(u) / limits.MOST_SURPLUS):
                return self.fits[tier], errors[tier]
        return None, self.error_of(None, u)

    def error_of(self, fit: Polynomial | None, u: Floats) -> float:
        """Return the sd of a fit's error at the draws u; with None, that of `factor` alone."""
        z = self._standardised(u)
        if fit is not None:
            return fit.error_at(z)
        return float(np.hypot(self.fits[0].error_at(z), np.std(self.correction(self.fits[0], u))))

    def as_step(self, normal: Approximation, error: float, u: Floats) -> Approximation:
        """Return what a chain of updates remembers of the `error` at the new draws u.

        `normal` is that of the old draws. The error is kept as unknown cubic terms, which move no
        mean while the posterior stays as it was, and more the further it goes. At u they move none
        by more than `error` sds, which is the most that any function with that sd can.
        """
        exact = Approximation.exact(normal.names, normal.mean, normal.covariance)
        ones, z = np.ones_like(normal.covariance), normal.whitened(u)
        at_u = replace(exact, coskewness_error=ones).edgeworth_noise(z) * z.var(axis=0)
        size = error**2 / max(at_u.mean(), len(ones) / 2 / limits.SURROGATE_MARGIN**2)
        return replace(exact, coskewness_error=size * ones)


def is_density_of(density: Density, u: Floats) -> bool:
    """Test Stein's identities on the draws u.

    An `lp__` from other software, or from before the draws were changed, may be another function.
    """
    u = u[spread_over(np.arange(len(u)), limits.STEIN_DRAWS)]
    slopes = density.slopes(u)
    if not np.isfinite(slopes).all():
        return False
    scales = np.hstack([slopes.std(axis=0), np.ones(u.shape[1])])
    return not Stein.of(slopes, u).fails(limits.CONTROL_ERRORS, limits.STEIN_SLACK * scales)


def _tiers(levels: Levels, points: int) -> list[Ints]:
    """Return the quadratic's monomials, and those of higher degree that so many points can bear."""
    size, most = len(levels.coordinates), points / limits.FEWEST_POINTS_PER_TERM
    pairs = np.argwhere(np.triu(levels.may_interact))
    if not size or 1 + size + len(pairs) > most:
        return []
    tiers = [np.vstack([of_degrees(range(size), 0, 1), monomials(pairs.tolist())])]
    most = min(most, len(tiers[0]) + limits.MOST_HIGHER_TERMS)
    common, own = (
        np.flatnonzero(each).tolist() for each in (levels.factor < 0, levels.factor >= 0)
    )
    for degree in range(3, DEGREE + 1):
        affordable = term_count(len(common), degree) <= most
        whole = (
            of_degrees(common, degree) if affordable else monomials([k] * degree for k in common)
        )
        tiers.append(np.vstack([whole, monomials([j] * degree for j in own)]))
    # A global parameter changes how much the rows say about each effect; a residual sd most of all.
    with_own = pairs[(levels.factor[pairs] >= 0).any(axis=1)]
    within = pairs[np.ptp(levels.factor[pairs], axis=1) == 0]
    for k in sorted(common, key=lambda k: not levels.is_scale[k]):
        chosen = with_own if levels.is_scale[k] else within
        tiers.insert(2 if levels.is_scale[k] else -1, monomials((*p, k) for p in chosen.tolist()))
    kept, seen = list[Ints](), set[tuple[int, ...]]()
    for tier in tiers:
        fresh = sorted({tuple(sorted(each[each >= 0])) for each in tier} - seen)
        if 0 < len(fresh) <= most - len(seen):
            kept.append(monomials(fresh))
            seen.update(fresh)
    return kept
