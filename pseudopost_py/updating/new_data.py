"""Updates that are given the new batch by itself: its likelihood as weights, or a normal prior."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.findings import Finding, warning
from pseudopost_py.model import Effects, Model, Shared
from pseudopost_py.model.identity import comparable_lp
from pseudopost_py.model.standardising import refuse_standardising
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.updating import thresholds as limits
from pseudopost_py.updating.exact import EXACT_METHODS, Exact
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.prior import parametric_prior
from pseudopost_py.updating.repeats import refuse_repeats, repeated_groups
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Reweighting, given_up_for
from pseudopost_py.updating.stand_in import StandIn


@dataclass
class NewBatch:
    """An update of `previous` by the data of `shared.program`; `old` has the data that it saw."""

    previous: Previous
    shared: Shared
    old: Model | None
    family: str
    df: float | None
    count: int
    sampler: Sampler

    def update(self, method: str, declared: bool) -> Outcome:
        """Run `method`. `declared` says that the user named the shared parameters."""
        if method in EXACT_METHODS and len(self.shared.local):
            raise InputError(
                f"{option('method', method)} would weigh the old "
                f"{listing(self.shared.local_variables)} against groups that they do not belong "
                f"to. With `shared`, use {option('method', 'normal')}."
            )
        if method in EXACT_METHODS and method != "psis" and self.old is None:
            raise InputError(
                f"{option('method', method)} moves the draws, which takes the old data too. Pass "
                f"`data`, or use {option('method', 'normal')} if they are gone."
            )
        if len(self.shared.local):
            self._refuse_repeats()
            outcome = self._normal()
            outcome.findings += repeated_groups(self.previous.draws, self.shared, outcome.u)
            return outcome
        particles = self.previous.particles
        u = self.shared.unconstrain(particles.draws)
        self.shared.model.near(u[np.argsort(-particles.log_weights, kind="stable")[: len(u) // 2]])
        self._refuse_repeats()
        findings = [] if declared else self._same_groups()
        outcome = self._normal() if method == "normal" else self._by_weights(u, method)
        outcome.findings += findings
        return outcome

    def _refuse_repeats(self) -> None:
        if self.old:
            refuse_repeats(self.old, self.shared.model)

    def _same_groups(self) -> list[Finding]:
        """Without `shared`, random effects of the same shape are taken to be the same ones."""
        effects = Effects(self.shared.model)
        names = effects.random()
        advice = (
            "If all the groups are new, name the global parameters in `shared`; for the same "
            "groups, name all parameters there."
        )
        if own := [name for name in names if name in effects.per_row()]:
            raise InputError(f"`{own[0]}` has a value for each row of the data.", advice)
        text = (
            "The new rows were taken to come from the same groups as the old, with the same "
            f"{listing(names)}."
        )
        return [warning("same_groups", text, advice)] if names else []

    def _by_weights(self, u: Floats, method: str) -> Outcome:
        model = self.shared.model
        likelihood = [model.checked().term(model.likelihood)]
        refuse_standardising(model, model.likelihood)
        if self.old is None:
            ratios = self.sampler.map(Density(likelihood).log_density, u)
            lp = comparable_lp(model.program, self.previous.particles.draws)
            return self._without_old_data(Reweighting(self.previous, u, ratios, lp), method)
        self.shared.check_same_constraints_as(Shared(self.old), "the model on `data`")
        exact = Exact(self.previous, self.old.program, self.sampler)
        return exact.update(likelihood, model, method, self.count)

    def _without_old_data(self, weighted: Reweighting, method: str) -> Outcome:
        """Weights give way to the parametric prior only where that errs less."""
        advice, most = "Update with `data` and `all_data`.", min(self.count, len(weighted.u))
        if method == "psis" or weighted.weights.trusted(limits.ESS_SHARE_WITHOUT_DATA * most):
            advice = f"Use `data` with `all_data`, or else {option('method', 'normal')}."
            return weighted.resampled(self.shared.program, self.count, self.sampler, advice)
        outcomes = [given_up_for(weighted.weights, self._normal())]
        if weighted.weights.trusted(limits.ESS_SHARE_TO_COMPARE * most):
            outcomes.append(
                weighted.resampled(self.shared.program, self.count, self.sampler, advice)
            )
        return min(outcomes, key=lambda each: each.worst_error)

    def _normal(self) -> Outcome:
        stand_in = StandIn(self.shared, self.count, self.sampler)
        is_normal = self.family == "normal"
        if is_normal and (outcome := stand_in.with_surrogate(self.previous)):
            return outcome
        seen = Shared(self.old, self.shared.variables) if self.old else self.shared
        prior = parametric_prior(self.previous, seen, self.family, self.df, bool(self.old))
        if is_normal and (outcome := stand_in.without_skewness(self.previous, prior)):
            return outcome
        return stand_in.under(prior)
