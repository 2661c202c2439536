"""Updates that are given the new batch by itself: its likelihood as weights, or a normal prior."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.model.batch import omitted_problems
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.identity import comparable_lp
from pseudopost_py.model.model import Model
from pseudopost_py.model.sharing import Shared
from pseudopost_py.model.standardising import refuse_standardising
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import approximate
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.prior import ParametricPrior, parametric_prior
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Exact, Reweighting
from pseudopost_py.updating.sampling import Density, Sampler


def normal_update(prior: ParametricPrior, shared: Shared, count: int, sampler: Sampler) -> Outcome:
    """Sample the new batch's likelihood times the parametric prior."""
    factor = prior.factor(shared)
    batch = Batch(shared, prior.mean, prior.moments.sd)
    density = batch.density(factor=factor)
    sample = sampler.sample(density, sampler.settle(density, batch.start), count)
    outcome = Outcome.sampled("normal", shared.program, sample)
    outcome.history = prior.history
    outcome.diagnostics |= {"prior_distance": prior.distance, "steps": len(prior.history)}
    outcome.notes.append(
        f"A {prior.family} prior stood in for the earlier posterior of {listing(prior.shared)}."
    )
    outcome.problems += omitted_problems(shared)
    if count >= 10 * len(shared.names):
        gradients = sampler.rows(density.gradients, sample.u)
        outcome.moments = approximate(shared.names, sample.u, shared.coordinates, gradients)
    return outcome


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
        if len(self.shared.local):
            return self._normal()
        particles = self.previous.particles
        u = self.shared.unconstrain(particles.draws)
        self.shared.model.near(u[np.argsort(-particles.log_weights, kind="stable")[: len(u) // 2]])
        problems = [] if declared else self._same_groups()
        outcome = self._normal() if method == "normal" else self._by_weights(u, method)
        outcome.problems += problems
        return outcome

    def _same_groups(self) -> list[str]:
        """Without `shared`, random effects of the same shape are taken to be the same ones."""
        effects = Effects(self.shared.model)
        names = effects.random()
        advice = (
            "For new groups, name the global parameters in `shared`; for the same groups, name "
            "all parameters there."
        )
        if own := [name for name in names if name in effects.per_row()]:
            raise InputError(f"`{own[0]}` has a value for each row of the data. {advice}")
        taken = "The new rows were taken to come from the same groups as the old"
        return [f"{taken}, with the same {listing(names)}. {advice}"] if names else []

    def _by_weights(self, u: Floats, method: str) -> Outcome:
        model = self.shared.model
        likelihood = [model.checked().term(model.likelihood)]
        refuse_standardising(model, model.likelihood)
        ratios = self.sampler.rows(Density(Target(likelihood)).at, u)
        if self.old is None:
            lp = comparable_lp(model.program, self.previous.particles.draws)
            return self._weighted(Reweighting(self.previous, u, ratios, lp), method)
        self._check_same_scale(self.old.program)
        exact = Exact(self.previous, self.old.program, self.sampler)
        return exact.update(exact.times(ratios), likelihood, model.program, method, self.count)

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
        normal = self._normal()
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
        outcome = normal_update(prior, self.shared, self.count, self.sampler)
        outcome.problems += problems
        return outcome


def _worst_error(outcome: Outcome) -> float:
    return float((np.hypot(*outcome.errors(outcome.u)) / outcome.u.std(axis=0)).max())
