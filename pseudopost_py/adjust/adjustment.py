"""`Adjustment`: one set of choices applied to one set of quantities."""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import mapping
from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.estimators import Estimators, Spread
from pseudopost_py.adjust.flags import HEAVY_TAILED, NOT_POSITIVE, UNDETERMINED, Floor, Guard
from pseudopost_py.adjust.intervals import critical, quantile_interval, t_probability, wald_interval
from pseudopost_py.adjust.mapping import Mapped, Moved
from pseudopost_py.adjust.methods import IJ, Method
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.draws.summary import central_interval
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.maps import covariance, principal_map, quadratic_forms, to_unbounded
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
        self.evidence, self.fit = estimators.evidence, estimators.fit
        self.choices = estimators.choices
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
        effects = self._integrated_out
        ways = (
            (covered & ~effects, estimators.spread, loadings),
            (~covered & ~effects, estimators.spread, None),
            (effects, estimators.of_effects, loadings),
        )
        parts = [
            spread(method, x[:, some], None if given is None else given[:, some])
            for some, spread, given in ways
            if some.any()
        ]
        back = np.argsort(np.concatenate([np.flatnonzero(some) for some, *_ in ways]))
        fields = zip(*parts, strict=True)
        found = Spread(*(np.concatenate(field, axis=-1)[..., back] for field in fields))
        return self._spreads.setdefault(key, found)

    @cached_property
    def _integrated_out(self) -> Bools:
        return self.evidence.are_effects(self.quantities.names) & self.evidence.is_marginal

    @cached_property
    def _guard(self) -> Guard:
        default = self.estimators.default
        recomputed = self.quantities.program is None or self._stan_recomputes(default, IJ)
        found = self._spread(default, IJ)
        return Guard(default, self.scale, self.projection.covered, found, recomputed)

    def _stan_recomputes(self, estimators: Estimators, method: Method) -> bool:
        """Mapped draws would lie between modes, or might cross a bound that is not declared."""
        at_a_wall = estimators.is_debiased(method) and estimators.jackknife.meets_a_wall
        return self.fit.joint and self.fit.mean_is_typical and not at_a_wall

    def _moved(self, method: Method) -> Moved:
        source = self.estimators.correction(method).estimate.source
        transform = principal_map(self.estimators.covariance(method), source)
        z = self.evidence.coordinates.z @ transform.T
        return Moved(z, self._recomputed(method, z))

    def _recomputed(self, method: Method, z: Floats, stretch: float = 1.0) -> Floats | None:
        """Return the quantities at the mapped coordinates times `stretch`, if there is a need."""
        quantities = self.quantities
        settled = self.projection.exact | self._integrated_out
        needed = quantities.program and not (quantities.are_free and settled.all())
        if needed and self._stan_recomputes(self.estimators, method):
            u = self.fit.points(stretch * z)
            # Effects stay as they were drawn, so they may break a constraint that is not declared.
            values = quantities.recomputed(u, strict=stretch == 1 and not self.evidence.is_marginal)
            return np.where(self.evidence.are_effects(quantities.names), np.nan, values)
        return quantities.elsewhere.get((method, stretch))

    def for_deriving(self, method: Method, rows: AdjustedRows) -> dict[Hashable, Floats]:
        """Return a method's draws, and the same stretched as far as small df may need."""
        found: dict[Hashable, Floats] = {(method, 1.0): rows.draws}
        if rows.df.min() < limits.SMALL_DF:
            centred = to_unbounded(rows.draws, self.scale.bounds) - self.scale.centre
            for stretch in limits.STRETCHES:
                with np.errstate(over="ignore"):
                    values = np.where(
                        self.scale.fixed, rows.draws, self.scale.stretched(centred, stretch)
                    )
                own = self.quantities.elsewhere.get((method, stretch), values)
                found[method, stretch] = np.where(np.isnan(own), values, own)
        return found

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
        quantities, guard = self.quantities, self._guard
        found = self._spread(self.estimators, method)
        unusable = ~(found.variance > 0) & ~quantities.constant & (guard.flags == "")
        flags = np.where(unusable, NOT_POSITIVE, guard.flags)
        own, gap, moved = self._factors(method, found)
        own, floor = own * ~guard.unreliable, guard.floor(flags)
        factor = np.where(quantities.constant, 1, np.maximum(own, floor.factor))
        mapped, shortfall = self._mapped(moved, factor, gap, flags == "")
        widening, df = self._widening(found, own / factor * shortfall, floor, factor)
        reach = widening * critical(df, self.choices.ci_level)
        est, df = self._estimates(method, mapped, df, widening)
        se = mapped.values.std(axis=0, ddof=1)
        return AdjustedRows(
            mapped.values,
            est,
            se,
            self._error(method, found, mapped, (factor != own) | self.scale.fixed),
            flags.tolist(),
            df,
            self._quantile_interval(
                method, moved, mapped, reach, np.isin(flags, (UNDETERMINED, HEAVY_TAILED))
            ),
            wald_interval(est, se, reach, quantities.limits),
            np.where(np.isfinite(guard.support) & ~quantities.constant, guard.support + 1, np.nan),
            mapped.alone,
            widening,
        )

    def _mapped(
        self, moved: Moved | None, factor: Floats, gap: Floats, free: Bools
    ) -> tuple[Mapped, Floats]:
        """Return the adjusted draws, and by what factor their SEs fall short of their own."""
        if moved is None:
            return mapping.scaled_alone(self.scale, factor), np.ones_like(factor)
        far = free & (np.abs(np.log(gap)) > 2 * np.log(limits.OTHER_SE))
        rescale, z = np.where(far, np.sqrt(gap), 1), self.evidence.coordinates.z
        mapped = mapping.mapped_jointly(
            self.scale, self.projection, z, moved, factor, rescale, free
        )
        mapped = mapping.with_unscalable(mapped, self.quantities, moved, free)
        return mapped, np.where(mapped.alone | far | (gap < limits.SAME_SE**2), 1, np.sqrt(gap))

    def _estimates(
        self, method: Method, mapped: Mapped, df: Floats, widening: Floats
    ) -> tuple[Floats, Floats]:
        """Return the posterior means, and the df. An indicator's mean belongs to the spread."""
        quantities, values = self.quantities, mapped.values
        est = quantities.values.mean(axis=0)
        if not (adjusted := quantities.discrete & ~quantities.random & ~mapped.alone).any():
            return est, df
        est[adjusted] = values[:, adjusted].mean(axis=0)
        adjusted[adjusted] = np.isin(values[:, adjusted], (0, 1)).all(axis=0)
        # An event that the posterior's draws hardly hold does not show which parameters it is of.
        rare = adjusted & (quantities.values.var(axis=0) * len(values) < limits.FEWEST_EVENTS)
        if rare.any():
            df = np.where(rare, self.estimators.of_axes(method).df.min(), df)
        est[adjusted] = t_probability(est[adjusted], df[adjusted], widening[adjusted])
        return est, df

    def _quantile_interval(
        self, method: Method, moved: Moved | None, mapped: Mapped, reach: Floats, doubtful: Bools
    ) -> Floats:
        def further(stretch: float) -> Floats | None:
            return None if moved is None else self._recomputed(method, moved.z, stretch)

        level = self.choices.ci_level
        ends = quantile_interval(mapped, self.scale, reach, level, further)
        if moved and moved.recomputed is not None:
            # Where the delta method fails, as for a square near zero, take in the recomputed draws.
            curved = doubtful & ~self.projection.covered
            lo, hi = central_interval(moved.recomputed[:, curved], level)
            lo, hi = np.fmin(ends[0, curved], lo), np.fmax(ends[1, curved], hi)
            ends[:, curved] = lo, hi
        return ends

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

    def relative_to_ij(self, method: Method) -> Floats:
        """Return each quantity's SE by a method over that by the default IJ; NaN if that is 0."""
        own = self._spread(self.estimators, method).variance
        default = self._spread(self.estimators.default, IJ).variance
        return np.sqrt(own / np.where(default > 0, default, np.nan))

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
        if method.estimator == "magnitude":
            assert correction.estimate.ingredients is not None
            posterior = covariance(self.projection.working[:, columns])
            return posterior / correction.estimate.ingredients.magnitude
        if covered[columns].all():
            estimate = correction.estimate
            matrix = self.estimators.covariance(method) if estimate.in_coordinates else None
            loadings = loadings[:, columns]
            linearised: Floats = (
                loadings.T @ (estimate.covariance if matrix is None else matrix) @ loadings
            )
            return linearised
        x = self.projection.working[:, columns]
        debias = not self.estimators.is_proxy(method)
        found = self.estimators.jackknife.covariance(x, correction.kernel, debias)
        if self.choices.keep_prior:
            root = x * np.sqrt(np.clip(self.evidence.prior_share(x)[0], 0, 1))
            found += root.T @ root / (len(root) - 1)
        return found
