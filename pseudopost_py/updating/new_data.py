"""Updates that are given the new batch by itself: its likelihood as weights, or a normal prior."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.program import Program
from pseudopost_py.updating.batch import Batch, NoSwitch
from pseudopost_py.updating.likelihood import PROBES, Parts
from pseudopost_py.updating.moments import approximate
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.prior import ParametricPrior, parametric_prior
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Exact, Reweighting
from pseudopost_py.updating.sampling import Sampler
from pseudopost_py.updating.shared import Shared
from pseudopost_py.updating.standardising import refuse_standardising


def normal_update(
    prior: ParametricPrior, shared: Shared, name_lli: str | None, count: int, sampler: Sampler
) -> Outcome:
    """Sample the new batch's likelihood times the parametric prior."""
    factor = prior.factor(shared)
    batch = Batch(shared, name_lli, prior.mean, prior.moments.sd)
    density = batch.density(factor=factor)
    sample = sampler.sample(density, sampler.settle(density, batch.start), count)
    outcome = Outcome.sampled("normal", shared.program, sample)
    outcome.history = prior.history
    outcome.diagnostics |= {"prior_distance": prior.distance, "steps": len(prior.history)}
    outcome.notes.append(
        f"A {prior.family} prior stood in for the earlier posterior of {listing(prior.shared)}."
    )
    if count >= 10 * len(shared.names):
        gradients = sampler.rows(density.gradients, sample.u)
        outcome.moments = approximate(shared.names, sample.u, shared.coordinates, gradients)
    return outcome


@dataclass
class NewBatch:
    """An update of `previous` by the data of `shared.program`; `old` has the data that it saw."""

    previous: Previous
    shared: Shared
    old: Program | None
    name_lli: str | None
    family: str
    df: float | None
    count: int
    sampler: Sampler

    def update(self, method: str, declared: bool) -> Outcome:
        """Run `method`. `declared` says that the user named the shared parameters."""
        if method in ("psis", "smc") and len(self.shared.local):
            raise InputError(
                f'`method="{method}"` would weigh the old {listing(self.shared.local_variables)} '
                'against groups that they do not belong to. With `shared`, use `method="normal"`.'
            )
        if method == "smc" and self.old is None:
            raise InputError(
                '`method="smc"` moves the draws, which takes the old data too. Pass `data`, or '
                'use `method="normal"` if they are gone.'
            )
        if method == "normal" or len(self.shared.local):
            return self._normal()
        u = self.shared.unconstrain(self.previous.particles.draws)
        likely = np.argsort(-self.previous.particles.log_weights, kind="stable")[: len(u) // 2]
        parts = Parts(self.shared.program, self.name_lli, u[likely[:: len(likely) // PROBES]])
        ratios = parts.log_likelihood(u, self.sampler)
        refuse_standardising(parts)
        if self.old and parts.terms:
            self._check_same_scale(self.old)
            exact = Exact(self.previous, self.old, self.sampler)
            program = self.shared.program
            return exact.update(exact.times(ratios), parts.terms, program, method, self.count)
        if method == "smc":
            raise NoSwitch(
                "The model's prior cannot be switched off, so the new likelihood has no gradient "
                "of its own. Pass `all_data` in place of `new_data`."
            )
        outcome = self._weighted(Reweighting(self.previous, u, ratios, self.previous.lp), method)
        if parts.retained and not declared:
            outcome.problems.append(
                f"The new rows were taken to come from the same groups as the old, with the same "
                f"{listing(parts.retained)}. For new groups, name the global parameters in "
                "`shared`; for the same groups, name all parameters there."
            )
        return outcome

    def _check_same_scale(self, old: Program) -> None:
        x = np.random.default_rng(0).uniform(-1, 1, (3, old.size))
        self.shared.check_same_meaning(x, old.constrain(x), "the model on `data`")

    def _weighted(self, weights: Reweighting, method: str) -> Outcome:
        """Without the old data, weights give way to `normal` only where that errs less."""

        def resampled(advice: str) -> Outcome:
            return weights.resampled(self.shared.program, self.count, self.sampler, advice)

        enough = min(self.count, len(weights.u)) / 4
        if method == "psis" or weights.is_reliable(enough):
            return resampled('Use `data` with `all_data`, or else `method="normal"`.')
        advice = "Update with `data` and `all_data`."
        try:
            normal = self._normal()
        except NoSwitch as error:
            if weights.is_reliable():
                return resampled(advice)
            raise NoSwitch(
                f"{weights.finding} So `psis` fails, and `normal` cannot run: {error} Or update "
                "with `data` and `all_data`."
            ) from error
        if weights.is_reliable(enough / 4):
            weighted = resampled(advice)
            if _worst_error(weighted) < _worst_error(normal):
                return weighted
        normal.diagnostics |= weights.diagnostics
        normal.notes.insert(0, weights.finding)
        return normal

    def _normal(self) -> Outcome:
        seen = Shared(self.old, self.shared.variables) if self.old else self.shared
        prior, problems = parametric_prior(
            self.previous, seen, self.family, self.df, bool(self.old)
        )
        outcome = normal_update(prior, self.shared, self.name_lli, self.count, self.sampler)
        outcome.problems += problems
        return outcome


def _worst_error(outcome: Outcome) -> float:
    return float((np.hypot(*outcome.errors(outcome.u)) / outcome.u.std(axis=0)).max())
