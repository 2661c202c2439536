"""Sample a new batch under a stand-in for the data that are gone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import listing
from pseudopost_py.findings import note
from pseudopost_py.model import Shared
from pseudopost_py.model.batch import omitted_findings
from pseudopost_py.model.identity import comparable_lp
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import systematic_resample, weights_ess
from pseudopost_py.numerics.polynomial import Polynomial
from pseudopost_py.numerics.power_transform import PowerTransform
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.numerics.student import t_log_density
from pseudopost_py.sampling import Density, Run, Sampler, Tuning, Weights
from pseudopost_py.sampling.importance import from_the_mode
from pseudopost_py.updating import thresholds as limits
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import approximate
from pseudopost_py.updating.new_mode import single_mode
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.prior import ParametricPrior, fitted_to
from pseudopost_py.updating.result import Outcome, WeightedDraws, with_lp
from pseudopost_py.updating.surrogate import Surrogate, is_density_of


class _Made(NamedTuple):
    """Draws under one `fit` of a surrogate, and the sd of its `error` at them."""

    outcome: Outcome
    fit: Polynomial | None
    error: float


@dataclass
class StandIn:
    """Makes `count` draws of the program of `shared`, which has the new batch as its data."""

    shared: Shared
    count: int
    sampler: Sampler

    def under(self, prior: ParametricPrior) -> Outcome:
        """Sample the batch's likelihood times a normal or t."""
        shared, (density, run) = self.shared, self._sampled_under(prior)
        outcome = self._described(Outcome.sampled("normal", shared.program, run, self.count), prior)
        if self.count >= 2 * limits.DRAWS_PER_COORDINATE * len(shared.names):
            gradients = self.sampler.map(density.slopes, outcome.u)
            outcome.moments = approximate(shared.names, outcome.u, shared.coordinates, gradients)
        return outcome

    def without_skewness(self, previous: Previous, prior: ParametricPrior) -> Outcome | None:
        """Take the old draws to be normal after a power transform, if they are clearly skewed.

        Stan samples under a t, whose tails cover that density, and weights bring it in.
        """
        shared, plain = self.shared, prior.moments
        old = shared.unconstrain(previous.draws)
        is_skewed = np.abs((standardised(old) ** 3).mean(axis=0)) > limits.CLEAR_SKEWNESS
        if len(plain.mean) > limits.MOST_TRANSFORMED or not is_skewed.any():
            return None
        transform = PowerTransform.fit(old, is_skewed)
        normal = approximate(shared.names, transform(old), np.arange(old.shape[1]))
        normal, wide = replace(normal, transform=transform), replace(prior, df=limits.COVERING_DF)

        def log_ratios(u: Floats) -> Floats:
            x, df = u[:, shared.coordinates], limits.COVERING_DF
            squares = (plain.whitened(x) ** 2).sum(axis=1) * df / (df - 2)
            wanted = transform.log_jacobian(x) - (normal.whitened(transform(x)) ** 2).sum(1) / 2
            ratios: Floats = wanted - t_log_density(squares, x.shape[1], df)
            return ratios

        density, run = self._sampled_under(wide)
        outcome = Outcome.sampled("normal", shared.program, run, self.count)
        if not Weights.of(log_ratios(outcome.u)).trusted(self.count / limits.MOST_SURPLUS):
            return None
        self._resample(outcome, *self._enough(outcome.u, density, run, log_ratios))
        bent = fitted_to(previous, shared, transform(old), normal, "normal", None)
        skewed = listing(prior.table.param[is_skewed], 5)
        text = f"It was fitted after a power transform of {skewed}, whose draws are skewed."
        self._described(outcome, bent).findings.append(note("power_transform", text))
        return outcome

    def with_surrogate(self, previous: Previous) -> Outcome | None:
        """Sample the program times a `Surrogate` of the old likelihood, if one fits."""
        shared, sampler, (draws, log_weights) = self.shared, self.sampler, previous.particles
        program = shared.program
        if len(shared.local) or (lp := comparable_lp(program, draws)) is None:
            return None
        u = shared.unconstrain(draws)
        normal = approximate(shared.names, u, shared.coordinates)
        batch = Batch(shared, sampler, normal.mean, normal.sd)
        prior = shared.model.term(~shared.model.likelihood, jacobian=True)
        log_prior = sampler.map(Density([prior]).log_density, u)
        with np.errstate(invalid="ignore"):
            surrogate = Surrogate.of(shared.model, u, lp - log_prior)
        if surrogate is None or not surrogate.is_close:
            return None
        old = u[systematic_resample(log_weights, len(u), sampler.rng)]
        if not is_density_of(Density([prior], surrogate.factor), old):
            return None
        density = batch.density(True, surrogate.factor)
        outcome, fit, error = self._proposed(density, surrogate, old) or self._by_nuts(
            density, surrogate, sampler.after(density, old, batch.funnels)
        )
        outcome.history = (*previous.history, surrogate.as_step(normal, error, outcome.u))
        # An `lp__` that was saved with few figures may be rougher than a plain normal.
        if replace(outcome, history=(*previous.history, normal)).worst_error < outcome.worst_error:
            return None
        least = (fit or surrogate.fits[0]).error
        # The total variation that a small error ε in a log density makes is E|ε| / 2.
        found = {"prior_distance": least / np.sqrt(2 * np.pi), "polynomial_error": least}
        outcome.diagnostics |= found | {"steps": len(outcome.history)}
        text = (
            "A polynomial fitted to `lp__` stood in for the old log-likelihood. At draws that were "
            f"held out it was off by {least:.1g}."
        )
        outcome.findings.append(note("polynomial", text))
        return outcome

    def _proposed(self, density: Density, surrogate: Surrogate, old: Floats) -> _Made | None:
        """Draw by importance sampling from the mode, if the new posterior is nearly normal."""
        sampler = self.sampler
        if (mode := single_mode(density, old, sampler)) is None:
            return None
        centre, root = mode
        fit = surrogate.best(centre + sampler.rng.standard_normal(old.shape) @ root.T)[0]

        def log_density(u: Floats) -> Floats:
            return sampler.map(density.log_density, u) + surrogate.correction(fit, u)

        if (drawn := from_the_mode(log_density, centre, root, self.count, sampler.rng)) is None:
            return None
        error = np.hypot(surrogate.error_of(fit, drawn.u), drawn.polynomial_error or 0)
        outcome = Outcome.proposed("normal", self.shared.program, drawn)
        return _Made(outcome, fit, float(error))

    def _by_nuts(self, density: Density, surrogate: Surrogate, tuning: Tuning) -> _Made:
        """Sample under the quadratic, and weight the higher terms in."""
        sampler, program = self.sampler, self.shared.program
        run = sampler.sample_again(density, tuning, self.count)
        outcome = Outcome.sampled("normal", program, run, self.count)
        fit, error = surrogate.best(outcome.u)
        u, ratios = self._enough(outcome.u, density, run, lambda u: surrogate.correction(fit, u))
        outcome.lp = lp = sampler.map(density.log_density, u) + ratios
        kept = with_lp(program.parameters, program.constrain(u), lp, (len(u),), program.seed)
        outcome.particles = WeightedDraws(kept, ratios)
        if fit is not None:
            self._resample(outcome, u, ratios)
        return _Made(outcome, fit, error)

    def _sampled_under(self, prior: ParametricPrior) -> tuple[Density, Run]:
        sampler, factor = self.sampler, prior.factor(self.shared)
        batch = Batch(self.shared, sampler, prior.mean, prior.moments.sd)
        density = batch.density(factor=factor)
        tuning = sampler.near(density, batch.centre, batch.radius, batch.funnels)
        return density, sampler.sample(density, tuning, self.count)

    def _described(self, outcome: Outcome, prior: ParametricPrior) -> Outcome:
        outcome.history = prior.history
        outcome.diagnostics |= {"prior_distance": prior.distance, "steps": len(prior.history)}
        names = listing(prior.shared)
        text = f"A {prior.family} prior stood in for the earlier posterior of {names}."
        outcome.findings += [note("parametric_prior", text), *prior.findings]
        outcome.findings += omitted_findings(self.shared)
        return outcome

    def _enough(
        self, u: Floats, density: Density, run: Run, log_ratios: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """Return draws with their log weights, having added those that uneven weights cost."""
        if (share := float(weights_ess(log_ratios(u))) / len(u)) < limits.EVEN_WEIGHTS:
            more = int(len(u) / share) - len(u)
            u = np.vstack(
                [
                    u,
                    self.sampler.sample(
                        density, run.end._replace(thin=run.thin), more, most_steps=0
                    ).flat(more)[0],
                ]
            )
        return u, log_ratios(u)

    def _resample(self, outcome: Outcome, u: Floats, log_ratios: Floats) -> None:
        rows = Weights.of(log_ratios).resample(self.count, self.sampler.rng)
        outcome.u, outcome.chain_lengths = u[rows], (self.count,)
        outcome.lp = None if outcome.lp is None else outcome.lp[rows]
