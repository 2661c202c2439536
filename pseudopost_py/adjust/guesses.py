"""Guess from the draws what a program would say, for a fit that comes without one."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.evidence import Evidence, FromProgram, Scale
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.draws.unconstrain import ROUNDING
from pseudopost_py.errors import InputError
from pseudopost_py.model.thresholds import FEWEST_UNITS
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.coordinates import free_coordinates
from pseudopost_py.numerics.mcmc import ess, mcse_mean, spread_over
from pseudopost_py.numerics.regression import Span, standardised
from pseudopost_py.stan.names import Names, variable_of

_DRAWS_A_FEATURE = 10  # With fewer, a regression fits the noise of the draws.
_FEWEST_DF = 20  # With fewer, a slope's standard error is itself too uncertain to judge it by.
_EXPLAINED = 1e-3  # A residual sd below this share of the whole is the rounding of the draws.
# Chance gives each unit an exponential strength with a mean of at most the first of these over the
# number of draws. The largest of a million such units stays below the second.
_BY_CHANCE, _BEYOND_CHANCE = 5, 80


class Guesses(Evidence):
    """Evidence from the draws alone. It can err both ways."""

    @cached_property
    def _first_pass(self) -> tuple[tuple[str, ...], Floats]:
        """The local variables and the candidates' covariances, which share one pass."""
        fit = self.fit
        chosen = probe_columns(fit.variables)
        tried = [probes(fit.finite_values(columns)) for columns in chosen.values()]
        cuts = np.cumsum([part.shape[1] for part in tried], dtype=int)
        x = np.hstack([*tried, standardised(self._candidates)])
        *found, asked = np.split(fit.log_lik.covariance(x), cuts, axis=1)
        if fit.log_lik_is_apart:
            check_same_rows(self._candidates, self.sketch, fit.draws.chain_lengths)
        sd = fit.log_lik.outline.sd[:, None] + np.finfo(float).tiny
        named = zip(chosen, found, strict=True)
        return tuple(name for name, c in named if c.size and is_local(c / sd, len(x))), asked

    @property
    def local(self) -> tuple[str, ...]:
        return self._first_pass[0]

    @cached_property
    def _candidates_covariance(self) -> Floats:
        return self._first_pass[1]

    def _is_per_unit(self, variable: str) -> bool:
        units = self.fit.log_lik.units
        return units >= FEWEST_UNITS and units in self.fit.draws.names.shape(variable)

    def may_be_effects(self, names: Names) -> Bools:
        known = set(names.variables) & set(self.fit.draws.names.variables)
        chosen = {name for name in known if name in self.local or self._is_per_unit(name)}
        return np.array([variable_of(name) in chosen for name in names])

    @cached_property
    def conditional_on(self) -> tuple[str, ...]:
        if not self.local:
            return ()
        fit = self.fit
        total, others = (self.lik_scale or 1.0) * fit.log_lik.total, self._global_draws(self.local)
        if self._determine_log_lik(others):  # It is marginal, whatever goes with it by chance.
            return ()
        outside = None if fit.density is None else fit.density - total
        return tuple(
            name
            for name in self.local
            if is_conditional(
                fit.finite_values(spread_over(fit.variables[name], limits.MOST_ELEMENTS)),
                others,
                outside,
                total,
                self.sketch,
                fit.draws.chain_lengths,
            )
        )

    def _shortest(self, without: Sequence[str], most: int) -> Floats:
        return super()._shortest([*without, *filter(self._is_per_unit, self.fit.variables)], most)

    @cached_property
    def scale(self) -> Scale:
        fit, given = self.fit, self.lik_scale
        if given or self.conditional_on:
            return Scale(given or 1.0, "given" if given else "assumed")
        if fit.density is None:
            return Scale(1.0, "assumed; the fit has no `lp__` to check it against")
        if self._lp_says_nothing(fit.density):
            return Scale(1.0, "assumed; `lp__` is mostly of parameters that the fit leaves out")
        blur, values = ROUNDING * np.abs(fit.density).max() / 3, self._global_draws(())
        found = judge_slope(fit.density, fit.log_lik.total, values, fit.draws.chain_lengths, blur)
        if found.basis == "measured" and abs(found.value - 1) > limits.NOTABLE_FACTOR:
            doubt = f"`lp__` behaves like {found.value:.3g} times its sum"
            return Scale(1.0, f"assumed; {doubt}", doubt)
        return found._replace(value=1.0)

    def _lp_says_nothing(self, density: Floats) -> bool:
        """Latent variables swamp `lp__`, and their population's parameters are not at hand.

        Those move both the latent variables' density and `log_lik`, and so confound the slope.
        """
        swamped = self.sketch.r_squared(density[:, None])[0] < limits.SWAMPED
        return bool(swamped and not self._determine_log_lik(self._global_draws(self.local)))

    def _determine_log_lik(self, values: Floats) -> bool:
        """Say whether `log_lik` is a smooth function of these quantities alone."""
        sketch = self.fit.log_lik.outline.sketch
        explained = quadratics(free_coordinates(values)[0].z).r_squared(sketch)
        return bool(np.average(explained, weights=sketch.var(axis=0)) > limits.DETERMINED)

    def _hidden(self, z: Floats) -> Floats:
        """The units are nearly linear in every parameter, so what z leaves of them spans the rest.

        Leverage needs them all: a treatment has fewer df beside other cluster-level covariates.
        """
        sketch, size = self.fit.log_lik.outline.sketch, z.shape[1]
        if self.local or not 0 < size < sketch.shape[1] / 2:
            return z[:, :0]
        left = quadratics(z).residual(sketch)
        variances, directions = np.linalg.eigh(left.T @ left / len(z))
        typical = np.mean(np.sum((z.T @ (sketch - sketch.mean(axis=0)) / len(z)) ** 2, axis=1))
        strong = directions[:, variances > limits.MISSING_PARAMETER * typical][:, ::-1]
        if not 0 < strong.shape[1] < sketch.shape[1] / 2 - size:
            return z[:, :0]
        components = Span(z).residual(sketch @ strong)
        if not (free := free_coordinates(np.hstack([z, components]))[1][size:].any(axis=1)).any():
            return z[:, :0]
        return free_coordinates(components[:, free])[0].z


def evidence_for(fit: Fit, lik_scale: float | None) -> Evidence:
    """Return what the program says of a fit, and guess only if there is none."""
    return (FromProgram if fit.program else Guesses)(fit, lik_scale)


def quadratics(z: Floats) -> Span:
    """Return the span of z, its squares and, if there are draws enough, its products."""
    j, k = np.triu_indices(z.shape[1])
    pairs = (j == k) | (len(j) * limits.DRAWS_PER_GLOBAL <= len(z))
    return Span(np.hstack([z, z[:, j[pairs]] * z[:, k[pairs]]]))


def check_same_rows(values: Floats, sketch: Span, chain_lengths: Sequence[int]) -> None:
    """Refuse a separate `log_lik` that tells nothing of the draws in some chain, or in any."""
    if not values.size or sketch.residual_df < len(values) / 2:
        return
    best = standardised(values[:, [sketch.r_squared(values).argmax()]])
    left = sketch.residual(best)[:, 0] ** 2 * len(values) / sketch.residual_df
    cuts = np.cumsum(chain_lengths)[:-1] if len(chain_lengths) > 1 else limits.STRETCHES_MATCHED
    explained = np.array([1 - part.mean() for part in np.array_split(left, cuts)])
    noise = limits.CLEAR * np.sqrt(2 * len(explained) / len(values)) * (1 - explained.mean())
    if explained.mean() < limits.UNRELATED or explained.min() + noise < explained.max() / 4:
        raise InputError(
            "`log_lik` is unrelated to the fit's draws, in all its rows or in many. Either its "
            "rows are in another order or from another fit, or the fit holds no parameter of the "
            "likelihood.",
            "Give both from one fit, chain after chain, and do not sort or shuffle either.",
        )


class Slope(NamedTuple):
    """The regression of the log density on the summed `log_lik`, other features held."""

    value: float
    error: float
    residual_sd: float

    def outside(self, low: float, high: float) -> bool:
        reach = limits.CLEAR * self.error
        return self.value + reach < low or self.value - reach > high


def linear_features(values: Floats) -> Floats:
    """Return the columns, and the logarithms that Jacobians are made of."""
    positive = values[:, (values > 0).all(axis=0)]
    fractions = positive[:, (positive < 1).all(axis=0)]
    return np.hstack([values, np.log(positive), np.log1p(-fractions)])


def separable_features(values: Floats) -> Floats:
    """Return powers of each column alone, which span any smooth prior that is a sum over them."""
    base = standardised(linear_features(values))
    highest = 4 if 4 * _DRAWS_A_FEATURE * base.shape[1] <= len(base) else 2
    square = base * base
    return np.hstack([base, square, square * base, square * square][:highest])


def slope(density: Floats, total: Floats, features: Floats, chain_lengths: Sequence[int]) -> Slope:
    """Regress `density` on `total`. The error is infinite if the features explain `total`."""
    span = Span(features)
    y, x = span.residual(np.column_stack([density, total])).T
    if span.residual_df < _FEWEST_DF or x.std() < _EXPLAINED * total.std():
        return Slope(1.0, np.inf, float(y.std()))
    value = x @ y / (x @ x)
    rest = y - value * x
    effective = ess((x * rest)[:, None], chain_lengths)[0] * span.residual_df / len(x)
    return Slope(value, np.std(x * rest) / x.var() / np.sqrt(effective), float(rest.std()))


def judge_slope(
    density: Floats, total: Floats, values: Floats, chain_lengths: Sequence[int], blur: float
) -> Scale:
    """Judge m from the draws. `values` are global quantities; `blur` is the density's rounding.

    The plain slope only hints, since priors move it. Priors that are a sum over parameters can be
    regressed out, and if nothing is then left over, the slope is m itself.
    """
    plain = slope(density, total, values[:, :0], chain_lengths)
    if abs(plain.value - 1) < limits.PLAINLY_ONE:
        return Scale(1.0, f"assumed; the slope of the log density on it is {plain.value:.2f}")
    held = slope(density, total, separable_features(values), chain_lengths)
    explained = held.residual_sd < limits.NOTHING_LEFT + blur
    if explained and held.error < limits.EXACT_SLOPE:
        return Scale(
            1.0
            if abs(held.value - 1) < limits.NOTHING_LEFT + limits.CLEAR * held.error
            else held.value,
            "measured",
        )
    if held.residual_sd > 1:  # Latent variables outside `log_lik` make the plain slope wild.
        plain = slope(density, total, linear_features(values), chain_lengths)
    agree = (plain.value - 1) * (held.value - 1) > 0 and held.residual_sd <= 1
    wide, narrow = limits.MOVED_BY_PRIORS, limits.MOVED_BY_OTHER_PRIORS
    suspect = plain.outside(wide, 1 / wide) or (agree and held.outside(narrow, 2 - narrow))
    evidence = f"the slope of the log density on its sum is {plain.value:.2f}, where 1 is expected"
    return Scale(1.0, f"assumed; {evidence}", evidence if suspect else "")


def probe_columns(variables: dict[str, Ints]) -> dict[str, Ints]:
    """Choose a few elements of each variable that is long enough to be a random effect."""
    long = [(name, columns) for name, columns in variables.items() if len(columns) >= FEWEST_UNITS]
    return {
        name: spread_over(columns, limits.PROBES) for name, columns in long[: limits.MOST_VARIABLES]
    }


def probes(values: Floats) -> Floats:
    """Return each column and its square, since a unit's term may peak at the posterior mean."""
    first = standardised(values)
    return np.hstack([first, standardised(first**2)])


def is_local(correlations: Floats, draws: int) -> bool:
    """Say whether (units, probes) correlations are strong for a few units and nil for the rest."""
    first, second = np.split(correlations**2, 2, axis=1)
    strength = first + second
    peak = strength.max(axis=0)
    own = strength > limits.NEAR_THE_PEAK * peak
    chance = np.minimum(np.median(strength, axis=0) / np.log(2), _BY_CHANCE / draws) * len(strength)
    held = (strength * own).sum(axis=0)
    exclusive = held > limits.LOCAL_STRENGTH * (strength.sum(axis=0) - chance)
    return bool(
        np.mean(
            (peak > max(limits.LOCAL_PEAK, _BEYOND_CHANCE / draws))
            & exclusive
            & (own.mean(axis=0) <= limits.LOCAL_UNITS)
        )
        > 0.5
    )


def is_conditional(
    effects: Floats,
    others: Floats,
    outside: Floats | None,
    total: Floats,
    sketch: Span,
    chain_lengths: Sequence[int],
) -> bool:
    """Say whether local `effects` have a population distribution that `log_lik` leaves out.

    `outside` is the log density less `total`, the summed `log_lik`; `others` are the global
    quantities. Fixed effects differ in that their prior is much wider than their spread.
    """
    if np.allclose(effects.sum(axis=1), 1, atol=1e-4) or not others.size:
        return False  # A simplex, or nothing global to get wrong.
    # A hyperparameter is one that `log_lik` knows nothing of.
    varying = others[:, np.ptp(others, axis=0) > 0]
    known = sketch.r_squared(varying).min(initial=1)
    if outside is None:
        # By Stein's identity, minus this covariance is the likelihood's share of their precision.
        squares = np.mean(standardised(effects) ** 2, axis=1)
        products = ((squares - squares.mean()) * (total - total.mean()))[:, None]
        reach = limits.PRIOR_PRECISION + limits.CLEAR * mcse_mean(products, chain_lengths)[0]
        return bool(known < limits.HYPERPARAMETER or 1 + products.mean() > reach)
    noise = effects.var(axis=0).mean()
    shrinkage = noise / (noise + effects.mean(axis=0).var())
    # The log density of a normal population with the effects' own spread is nearly this.
    scatter = effects.var(axis=1)
    population = -effects.shape[1] / 2 * scatter / scatter.mean()
    tightness = slope(outside, population, separable_features(others), chain_lengths)
    confirmed = known < limits.PERHAPS_HYPERPARAMETER or shrinkage > limits.POPULATION_LIKE
    return bool(tightness.outside(-np.inf, limits.POPULATION_LIKE) and confirmed)
