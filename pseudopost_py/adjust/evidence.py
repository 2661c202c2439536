"""`Evidence`: what a fit shows about its `log_lik`, whichever quantities are reported."""

from functools import cached_property

import numpy as np

from pseudopost_py.adjust import structure
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.scale import Scale, judge_slope, resample_data
from pseudopost_py.arrays import Floats
from pseudopost_py.draws.switches import Likelihood, find_likelihood, has_switch, mismatch
from pseudopost_py.draws.unconstrain import ROUNDING
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.mcmc import ess
from pseudopost_py.numerics.regression import Span, standardised
from pseudopost_py.stan.target import Target, Term

_MOST_GLOBALS = 250


class Evidence:
    """The factor on `log_lik`, the random effects behind it, and the prior's share."""

    def __init__(self, fit: Fit, lik_scale: float | None) -> None:
        if lik_scale is not None and not 0 < lik_scale < np.inf:
            raise InputError(f"`lik_scale` must be a positive number; got {lik_scale}.")
        self.fit, self.lik_scale = fit, lik_scale
        self._rows = structure.spread_over(np.arange(len(fit.draws)), 16)
        self._local: tuple[str, ...] | None = None

    def covariance(self, x: Floats) -> Floats:
        """Return Cov(`log_lik`, x) for centred x. The first pass also looks for local variables."""
        fit = self.fit
        if self._local is not None:
            return fit.log_lik.covariance(x)
        chosen = structure.probe_columns(fit.variables)
        probes = [structure.probes(fit.finite_values(columns)) for columns in chosen.values()]
        cuts = np.cumsum([part.shape[1] for part in probes], dtype=int)
        *found, asked = np.split(fit.log_lik.covariance(np.hstack([*probes, x])), cuts, axis=1)
        sd = fit.log_lik.outline.sd[:, None] + np.finfo(float).tiny
        self._local = tuple(
            name
            for name, c in zip(chosen, found, strict=True)
            if c.size and structure.is_local(c / sd, len(x))
        )
        return asked

    @property
    def local(self) -> tuple[str, ...]:
        """The variables whose elements each concern a few units."""
        if self._local is None:
            self.covariance(np.empty((len(self.fit.draws), 0)))
        return self._local or ()

    def per_unit(self, shape: tuple[int, ...]) -> bool:
        """Say whether a variable of this shape has an element for each unit."""
        units = self.fit.log_lik.units
        return units >= structure.FEWEST_GROUPS and units in shape

    @cached_property
    def latent(self) -> tuple[str, ...]:
        """The parameters that there are one or more of for each unit. Only a model can tell."""
        names = self.fit.draws.names
        variables = self.fit.variables if self.fit.program else {}
        return tuple(
            name
            for name in variables
            if self.per_unit(names.shape(name)) or self._integrated_out(name)
        )

    def _integrated_out(self, name: str) -> bool:
        """Say whether a parameter is longer than `log_lik`, which does not depend on it."""
        fit = self.fit
        if fit.units is None or len(fit.variables[name]) < fit.log_lik.units:
            return False
        pair = fit.u[[0, 0]]
        pair[1, fit.units.program.layout.unconstrained.variables[name]] += 0.1
        return np.array_equal(*fit.units.at(pair))

    def _narrow(self, without: tuple[str, ...]) -> Floats:
        """Return the draws of the shortest variables, as many as a regression can bear."""
        fit = self.fit
        groups = [
            columns
            for name, columns in fit.variables.items()
            if name not in without and not self.per_unit(fit.draws.names.shape(name))
        ]
        groups.sort(key=len)
        room = np.cumsum([len(group) for group in groups]) <= min(
            _MOST_GLOBALS, len(fit.draws) // 10
        )
        return fit.finite_values(np.concatenate([np.empty(0, np.intp), *groups[: room.sum()]]))

    @cached_property
    def _globals(self) -> Floats:
        return self._narrow(self.conditional_on)

    @cached_property
    def sketch(self) -> Span:
        """What `log_lik` can tell of the parameters, to first order."""
        return Span(self.fit.log_lik.outline.sketch)

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """The part of the target that `log_lik` adds up to, if the model proves that."""
        fit = self.fit
        if not (fit.program and fit.compared):
            return None
        rows = self._rows
        if fit.units:
            return fit.units.likelihood(fit.u[rows])
        return find_likelihood(fit.program, fit.u[rows], fit.log_lik.total[rows], lambda _: True)

    @cached_property
    def conditional_on(self) -> tuple[str, ...]:
        """The random effects that `log_lik` is conditional on."""
        if not self.local:
            return ()
        fit = self.fit
        factor = self.likelihood.scale if self.likelihood else self.lik_scale or 1.0
        total, others = factor * fit.log_lik.total, self._narrow(self.local)
        outside = None if fit.density is None else fit.density - total
        return tuple(
            name
            for name in self.local
            if structure.is_conditional(
                fit.finite_values(structure.spread_over(fit.variables[name])),
                others,
                outside,
                total,
                self.sketch,
                fit.draws.chain_lengths,
            )
        )

    @cached_property
    def scale(self) -> Scale:
        """The factor on `log_lik` in the target. Refuses one that was certainly not fitted."""
        fit, given = self.fit, self.lik_scale
        if self.likelihood:
            measured = self.likelihood.scale
            if given and abs(given / measured - 1) > 0.01:
                raise InputError(
                    f"`lik_scale` is {given:.4g}, but the model multiplies `{fit.name_lli}` by "
                    f"{measured:.4g}. Leave `lik_scale` out when there is a model."
                )
            return Scale(measured, "measured")
        # With random effects the switch leaves their density in the target, so it proves nothing.
        if fit.program and has_switch(fit.program) and not (self.latent or self.local_prior):
            raise mismatch(fit.name_lli)
        if given or self.conditional_on:
            return Scale(given or 1.0, "given" if given else "assumed")
        return self._scale_with_model() if fit.program else self._scale_from_draws()

    @property
    def local_prior(self) -> bool:
        """Whether the target holds a density of random effects, within `log_lik` or beside it."""
        fit = self.fit
        if self.conditional_on or not (self.local and fit.program):
            return bool(self.conditional_on)
        # In non-centred form, the centred density in `log_lik` differs from the target's by a
        # Jacobian, which is a function of the global parameters alone.
        off = Target([Term(fit.program.with_data({"use_priors": 0}), jacobian=False)])
        left = off.log_density(fit.u, strict=False) - fit.log_lik.total
        return structure.is_global(left, self._narrow(self.local))

    def _scale_with_model(self) -> Scale:
        fit = self.fit
        program = fit.require_model("This check")
        # With one parameter a unit, a per-unit array may belong to their prior.
        if fit.units and not self.latent and (found := resample_data(fit.units, fit.u[self._rows])):
            return found
        density = Target([Term(program, jacobian=False)]).log_density(fit.u, strict=False)
        found = judge_slope(density, fit.log_lik.total, self._globals, fit.draws.chain_lengths, 0)
        if found.basis != "measured" and program.data.get("magnitude_adj", 1) != 1:
            return found._replace(doubt="`magnitude_adj` is not 1, and its effect is unclear")
        return found

    def _scale_from_draws(self) -> Scale:
        fit = self.fit
        if fit.density is None:
            return Scale(1.0, "assumed; the fit has no `lp__` to check it against")
        blur = ROUNDING * np.abs(fit.density).max() / 3
        lengths = fit.draws.chain_lengths
        found = judge_slope(fit.density, fit.log_lik.total, self._globals, lengths, blur)
        if found.basis == "measured" and abs(found.value - 1) > 0.03:
            doubt = f"`lp__` behaves like {found.value:.3g} times its sum"
            return Scale(1.0, f"assumed; {doubt}", doubt)
        return found._replace(value=1.0)

    @cached_property
    def _prior_terms(self) -> list[tuple[float, Floats]]:
        """Series t, each with a c such that the prior's share is c − Cov(q², t) for standardised q.

        For a normal posterior, −Cov(q², f) is the share of q's precision that a term f of the log
        density supplies. The prior and the likelihood both give it; the steadier one is used.
        """
        fit = self.fit
        total = self.scale.value * fit.log_lik.total
        if fit.program and fit.joint:
            scales = [fit.z]
        elif not (self.local or self.latent):
            scales = [self._globals]
        else:  # Each random effect adds log(sd) to the density, which is no curvature of a prior.
            own = self._globals
            positive = (own > 0).all(axis=0)
            scales = [own, np.where(positive, np.log(np.where(positive, own, 1)), own)]
        terms = []
        for scale in scales:
            options = [(1.0, -total)] + (
                [] if fit.density is None else [(0.0, fit.density - total)]
            )
            span = Span(scale)
            residuals = [(base, span.residual(series)) for base, series in options]
            terms.append(min(residuals, key=lambda term: float(term[1].std())))
        return terms

    def prior_curvature(self) -> Floats:
        """Return H₀ in the fit's frame from the draws alone, which is noisier than a Hessian."""
        (base, series), z = self._prior_terms[0], self.fit.z
        return base * np.eye(z.shape[1]) - (z.T * series) @ z / len(z)

    def prior_share(self, values: Floats) -> tuple[Floats, float]:
        """Return (C H₀ C)_kk / C_kk for each column of draws, and its Monte Carlo error."""
        squares = standardised(np.clip(standardised(values), -4, 4)) ** 2
        shares = [base - series @ squares / len(series) for base, series in self._prior_terms]
        series = self._prior_terms[0][1]
        effective = ess(series[:, None], self.fit.draws.chain_lengths)[0]
        return np.min(shares, axis=0), float(series.std() * np.sqrt(2 / effective))
