"""`Adjustment`: one set of choices applied to one set of quantities."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import mapping
from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.estimators import Estimators, Spread
from pseudopost_py.adjust.flags import NOT_POSITIVE, UNDETERMINED, Floor, Guard
from pseudopost_py.adjust.intervals import critical, quantile_interval, wald_interval
from pseudopost_py.adjust.mapping import Mapped, Moved
from pseudopost_py.adjust.methods import IJ, Method
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.draws.summary import central_interval
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.maps import principal_map, quadratic_forms
from pseudopost_py.numerics.mcmc import mcse_sd


class AdjustedRows(NamedTuple):
    """One method's draws and its columns of the table.

    `alone` marks the quantities that keep the posterior's correlations, and `widening` is how much
    the SE behind an interval exceeds that of the draws.
    """

    draws: Floats
    est: Floats
    se: Floats
    mcse: Floats
    flags: list[str]
    df: Floats
    quantile: Floats
    wald: Floats
    effective_units: Floats
    alone: Bools
    widening: Floats


class Adjustment:
    """Chooses each quantity's route, and keeps flagged ones at their floor."""

    def __init__(self, estimators: Estimators, quantities: Quantities) -> None:
        self.estimators, self.quantities = estimators, quantities
        self.evidence, self.fit, self.choices = (
            estimators.evidence,
            estimators.fit,
            estimators.choices,
        )
        self._spreads: dict[tuple[Method, bool], Spread] = {}

    @cached_property
    def scale(self) -> mapping.Unbounded:
        return mapping.Unbounded(self.quantities)

    @cached_property
    def projection(self) -> mapping.Projection:
        return mapping.Projection(self.evidence.coordinates, self.scale)

    def route(self, estimators: Estimators, method: Method) -> tuple[Floats, Bools]:
        """Return the quantities' (d, k) loadings in a method's estimate, and which that covers."""
        if estimators.correction(method).estimate.in_coordinates:
            return self.projection.loadings, self.projection.covered
        return self.scale.derivatives(self.fit), np.ones_like(self.scale.fixed)

    def _spread(self, estimators: Estimators, method: Method) -> Spread:
        if (key := (method, estimators is self.estimators)) in self._spreads:
            return self._spreads[key]
        x, (loadings, covered) = self.projection.working, self.route(estimators, method)
        if covered.all() or not covered.any():
            found = estimators.spread(method, x, loadings if covered.any() else None)
        else:
            first = estimators.spread(method, x[:, covered], loadings[:, covered])
            both = zip(first, estimators.spread(method, x[:, ~covered], None), strict=True)
            back = np.argsort(np.argsort(~covered, kind="stable"))
            found = Spread(*(np.concatenate(pair, axis=-1)[..., back] for pair in both))
        return self._spreads.setdefault(key, found)

    @cached_property
    def _guard(self) -> Guard:
        default = self.estimators.default
        recomputed = self.quantities.program is None or self._stan_recomputes(default, IJ)
        found = self._spread(default, IJ)
        return Guard(default, self.scale, self.projection.covered, found, recomputed)

    def _stan_recomputes(self, estimators: Estimators, method: Method) -> bool:
        """Mapped draws would lie between modes, or might cross a bound that is not declared."""
        at_a_wall = estimators.is_debiased(method) and bool(estimators.jackknife.obstacle)
        return self.fit.joint and self.fit.mean_is_typical and not at_a_wall

    def _moved(self, method: Method) -> Moved:
        fit, quantities = self.fit, self.quantities
        source = self.estimators.correction(method).estimate.source
        z = (
            self.evidence.coordinates.z
            @ principal_map(self.estimators.covariance(method), source).T
        )
        needed = quantities.program and not (quantities.are_free and self.projection.exact.all())
        if needed and self._stan_recomputes(self.estimators, method):
            values = quantities.recomputed(fit.frame.unconstrained(z))
            return Moved(z, np.where(self.evidence.are_effects(quantities.names), np.nan, values))
        return Moved(z, quantities.elsewhere.get(method))

    def _naive_rows(self) -> AdjustedRows:
        naive, level = self.quantities.values, self.choices.ci_level
        est, se, ones = naive.mean(axis=0), naive.std(axis=0, ddof=1), np.ones(naive.shape[1])
        return AdjustedRows(
            naive,
            est,
            se,
            mcse_sd(naive, self.fit.draws.chain_lengths),
            [""] * len(se),
            ones * np.inf,
            central_interval(naive, level),
            wald_interval(est, se, critical(np.inf, level), self.quantities.limits),
            ones * np.nan,
            ones == 0,
            ones,
        )

    def rows(self, method: Method) -> AdjustedRows:
        """Run one method."""
        if method.estimator == "naive":
            return self._naive_rows()
        quantities, level = self.quantities, self.choices.ci_level
        found, guard = self._spread(self.estimators, method), self._guard
        unusable = ~(found.variance > 0) & ~quantities.constant & (guard.flags == "")
        flags = np.where(unusable, NOT_POSITIVE, guard.flags)
        own, gap, moved = self._factors(method, found)
        floor = guard.floor(flags)
        factor = np.where(quantities.constant, 1, np.maximum(own, floor.factor))
        far = (np.abs(np.log(gap)) > 2 * np.log(limits.OTHER_SE)) & (flags == "")
        if moved is None:
            mapped = mapping.scaled_alone(self.scale, factor)
        else:
            free, z = flags == "", self.evidence.coordinates.z
            rescale = np.where(far, np.sqrt(gap), 1)
            mapped = mapping.mapped_jointly(
                self.scale, self.projection, z, moved, factor, rescale, free
            )
            mapped = self._with_unscalable(mapped, moved, free)
        shortfall = np.where(mapped.alone | far | (gap < limits.SAME_SE**2), 1, np.sqrt(gap))
        widening, df = self._widening(found, own / factor * shortfall, floor, factor)
        reach = widening * critical(df, level)
        quantile = quantile_interval(mapped, self.scale, reach, level)
        if moved and moved.recomputed is not None:
            # Where the delta method fails, as for a square near zero, take in the recomputed draws.
            curved = (flags == UNDETERMINED) & ~self.projection.covered
            other = central_interval(moved.recomputed[:, curved], level)
            quantile[0, curved] = np.fmin(quantile[0, curved], other[0])
            quantile[1, curved] = np.fmax(quantile[1, curved], other[1])
        # The mean of an indicator is a tail probability, which belongs to the spread.
        is_probability = quantities.discrete & ~quantities.random
        est = np.where(is_probability, mapped.values.mean(axis=0), quantities.values.mean(axis=0))
        se = mapped.values.std(axis=0, ddof=1)
        return AdjustedRows(
            mapped.values,
            est,
            se,
            self._error(method, found, mapped, (factor != own) | self.scale.fixed),
            flags.tolist(),
            df,
            quantile,
            wald_interval(est, se, reach, quantities.limits),
            np.where(np.isfinite(guard.support) & ~quantities.constant, guard.support + 1, np.nan),
            mapped.alone,
            widening,
        )

    def _factors(self, method: Method, found: Spread) -> tuple[Floats, Floats, Moved | None]:
        """Return each quantity's own factor on its sd, and its variance over the joint map's."""
        estimate = self.estimators.correction(method).estimate
        loadings, covered = self.route(self.estimators, method)
        variance, start = np.maximum(found.variance, 0), self.scale.variance
        if estimate.source is not None and not estimate.in_coordinates:
            start = np.where(self.scale.fixed, 1, quadratic_forms(estimate.source, loadings))
        squared = variance / np.where(start > 0, start, np.inf)
        if not (estimate.in_coordinates and len(loadings)):
            return np.sqrt(squared), np.ones_like(squared), None
        moved = self._moved(method)
        implied = quadratic_forms(self.estimators.covariance(method), loadings)
        usable = covered & (implied > 0) & (variance > 0)
        implied = np.where(usable, implied, 1)
        if estimate.source is not None:  # The draws keep their excess over the source.
            squared *= np.where(usable, (moved.z @ loadings).var(axis=0, ddof=1) / implied, 1)
        return np.sqrt(squared), np.where(usable & ~self.scale.fixed, variance / implied, 1), moved

    def _with_unscalable(self, mapped: Mapped, moved: Moved, free: Bools) -> Mapped:
        """Take random and discrete quantities as recomputed; if flagged, only where it is safe."""
        quantities, new = self.quantities, moved.recomputed
        if new is None or not (unscalable := quantities.random | quantities.discrete).any():
            return mapped
        old, sd = quantities.values, new.std(axis=0)
        in_place = np.abs(new.mean(axis=0) - old.mean(axis=0)) <= limits.MOVED * sd
        safe = (sd > old.std(axis=0)) & (in_place | ~quantities.random)
        taken = unscalable & (np.ptp(new, axis=0) > 0.5 * quantities.constant) & (free | safe)
        return mapped._replace(
            values=np.where(taken, new, mapped.values), alone=mapped.alone & ~taken
        )

    def _widening(
        self, found: Spread, own: Floats, floor: Floor, factor: Floats
    ) -> tuple[Floats, Floats]:
        """Choose the widest of the intervals from the SE, from the jackknife and from the floor.

        Return its SE over that of the draws, and its df. `own` is that ratio for the first.
        """
        variance = np.where(found.variance > 0, found.variance, np.inf)
        jackknife = own * np.sqrt(np.maximum(found.interval_variance, 0) / variance)
        ratios = np.array([own, jackknife, floor.factor / factor])
        ratios[:, self.quantities.constant] = 1
        dfs = np.array([found.df, found.interval_df, floor.df])
        dfs[:, self.quantities.constant] = np.inf
        widest = np.argmax(ratios * critical(dfs, self.choices.ci_level), axis=0)
        return np.choose(widest, ratios), np.choose(widest, dfs)

    def _error(self, method: Method, found: Spread, mapped: Mapped, plain: Bools) -> Floats:
        """Return the SEs' Monte Carlo errors. The `plain` ones do not rest on the estimate."""
        is_fixed = self.estimators.correction(method).estimate.source is None
        error = mapping.sd_error(self.fit, mapped, found.noise, found.other_error, is_fixed)
        if plain.any():
            error[plain] = mcse_sd(mapped.values[:, plain], self.fit.draws.chain_lengths)
        return error

    def influence(self, method: Method, columns: Ints) -> Floats:
        """Return how far each unit, given more weight, moves these quantities: (units, k)."""
        correction, values = self.estimators.correction(method), self.quantities.values[:, columns]
        centred, (loadings, covered) = (
            values - values.mean(axis=0),
            self.route(self.estimators, method),
        )
        if correction.estimate.in_coordinates:
            loadings = self.evidence.coordinates.loadings(centred)
        else:  # From the unbounded scale back to the quantities' own.
            back = values.std(axis=0, ddof=1) / np.sqrt(self.scale.variance[columns])
            loadings = loadings[:, columns] * back
        influence = correction.estimate.influence @ loadings
        if (apart := ~covered[columns]).any():
            influence[:, apart] = self.estimators.jackknife.influence(centred[:, apart])
        return correction.kernel.centred(influence)

    def covariance_alone(self, method: Method, columns: Bools) -> Floats:
        """Return V, on the unbounded scale, for quantities of which some were scaled alone."""
        correction, (loadings, covered) = (
            self.estimators.correction(method),
            self.route(self.estimators, method),
        )
        if covered[columns].all():
            estimate = correction.estimate
            matrix = self.estimators.covariance(method) if estimate.in_coordinates else None
            loadings = loadings[:, columns]
            return loadings.T @ (estimate.covariance if matrix is None else matrix) @ loadings
        x = self.projection.working[:, columns]
        debias = not (method == IJ and self.estimators.ij_method == "proxy")
        found = self.estimators.jackknife.covariance(x, correction.kernel, debias)
        if self.choices.keep_prior:
            root = x * np.sqrt(np.clip(self.evidence.prior_share(x)[0], 0, 1))
            found += root.T @ root / (len(root) - 1)
        return found
