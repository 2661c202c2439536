"""`Exact`: draws whose own density is at hand, and the cheapest way from them to another."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import ComputationError, InputError, option
from pseudopost_py.findings import note
from pseudopost_py.model import Model, Program, Term
from pseudopost_py.model.funnels import funnels
from pseudopost_py.model.identity import comparable_lp, compare_lp, curvature_findings
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import systematic_resample
from pseudopost_py.numerics.mcmc import spread_over
from pseudopost_py.sampling import Density, Run, Sampler, Tuning, Weights
from pseudopost_py.sampling.density import merged
from pseudopost_py.sampling.importance import from_the_mode
from pseudopost_py.sampling.moves import NutsMove
from pseudopost_py.sampling.tempering import TooFar, temper
from pseudopost_py.updating import thresholds as limits
from pseudopost_py.updating.new_mode import single_mode
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.ratios import LogRatios
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Reweighting, given_up_for

EXACT_METHODS = ("psis", "importance", "refit", "smc")


@dataclass
class Exact:
    """The `previous` draws, once they prove to be of the program `old`; `u` is unconstrained."""

    previous: Previous
    old: Program
    sampler: Sampler

    def __post_init__(self) -> None:
        if self.previous.draws.is_modular or self.previous.draws.origin == "adjusted":
            raise InputError(
                f"These {self.previous.draws.origin} draws are not the model's posterior on "
                "`data`. Pass `new_data` alone to use them as a prior."
            )
        draws, self.log_weights = self.previous.particles
        if self.previous.history:  # Their `lp__` is then that of an approximation.
            draws = draws.take(draws.variables, np.arange(len(draws)))
        self.u, self._lp = unconstrain_draws(self.old, draws), comparable_lp(self.old, draws)
        self._lp_error = compare_lp(self.old, draws, self.u)
        unchecked = self._lp_error is None
        self.findings = curvature_findings(self.old, self.u, self.log_weights) if unchecked else []

    def times(self, ratios: Floats) -> Reweighting:
        """Return the weights for the old density times exp(`ratios`)."""
        return Reweighting(self.previous, self.u, ratios, self._lp)

    def update(self, change: list[Term], model: Model, method: str, count: int) -> Outcome:
        """Go to the old density plus the terms `change`, whose output is that of `model`."""
        weighted, needed, program = None, limits.ESS_SHARE_WITH_DATA * count, model.program
        ratios = LogRatios(self.old, change, self.u, self._lp, self._lp_error, self.sampler)
        if method not in ("psis", "smc"):
            weights = self._probe(ratios)
            promised = weights.ess / len(weights.log_weights) * len(self.u)
        if method in ("psis", "smc") or (method == "auto" and promised > limits.PROMISE * needed):
            weighted = self._weighted(ratios)
            weights = weighted.weights
        if weighted and (method == "psis" or (method == "auto" and weights.trusted(needed))):
            advice = f"Use {option('method', 'auto')}."
            outcome = weighted.resampled(program, count, self.sampler, advice)
        elif weighted and method == "smc":
            outcome = given_up_for(weights, self._tempered(weighted, change, program, count))
        else:
            outcome = given_up_for(weights, self._afresh(ratios, model, method, count))
        outcome.findings += self.findings
        return outcome

    def refitted(self, model: Model, count: int) -> Outcome:
        """Run NUTS on data that change the parameters' sizes.

        Each element of a variable that has changed starts like some old element of it.
        """
        rng, old, before = self.sampler.rng, self._equally_weighted(), self.old.layout.unconstrained
        new = model.program
        u = rng.standard_normal((len(old), new.size))
        for name, places in new.layout.unconstrained.variables.items():
            if len(had := before.variables.get(name, np.empty(0, np.intp))):
                kept, added = places[: len(had)], places[len(had) :]
                u[:, kept] = old[:, had[: len(kept)]]
                u[:, added] = rng.choice(old[:, had].ravel(), (len(u), len(added)))
        density = Density.of(new)
        return self._sampled("refit", density, new, self._nuts(density, u, model, count), count)

    def _nuts(self, density: Density, u: Floats, model: Model, count: int) -> Run:
        model.near(u)
        return self.sampler.sample_again(
            density, self.sampler.after(density, u, funnels(model)), count
        )

    def _weighted(self, ratios: LogRatios) -> Reweighting:
        return Reweighting(self.previous, self.u, *ratios.at(np.arange(len(self.u))))

    def _probe(self, ratios: LogRatios) -> Weights:
        """Return the weights of a few draws, which show whether the rest are worth evaluating."""
        rows = spread_over(np.arange(len(self.u)), limits.PROBED_DRAWS)
        with np.errstate(invalid="ignore"):
            after = self.log_weights[rows] + ratios.at(rows)[0]
        return Weights.of(np.where(np.isnan(after), -np.inf, after))

    def _equally_weighted(self) -> Floats:
        return self.u[systematic_resample(self.log_weights, len(self.u), self.sampler.rng)]

    def _afresh(self, ratios: LogRatios, model: Model, method: str, count: int) -> Outcome:
        """Make new draws, for which the old ones only show the way."""
        change, program = ratios.change, model.program
        density, u = Density(merged(Term(self.old), *change)), self._equally_weighted()
        if method != "refit" and (outcome := self._by_importance(density, u, program, count)):
            return outcome
        if method == "importance":
            raise ComputationError(
                "The new posterior has no single mode, or is too far from normal for importance "
                "sampling.",
                f"Use {option('method', 'auto')}.",
            )
        run = self._nuts(density, u, model, count)
        if method == "auto" and run.has_separate_modes:
            with suppress(TooFar):  # Only tempering gives each mode its share.
                return self._tempered(self._weighted(ratios), change, program, count, run.end)
        return self._sampled("refit", density, program, run, count)

    def _by_importance(
        self, density: Density, u: Floats, program: Program, count: int
    ) -> Outcome | None:
        if (mode := single_mode(density, u, self.sampler)) is None:
            return None
        log_density = partial(self.sampler.map, density.log_density)
        drawn = from_the_mode(log_density, *mode, count, self.sampler.rng)
        return None if drawn is None else Outcome.proposed("importance", program, drawn)

    def _tempered(
        self,
        weighted: Reweighting,
        change: list[Term],
        program: Program,
        count: int,
        within_modes: Tuning | None = None,
    ) -> Outcome:
        move = NutsMove([Term(self.old)], change, count, self.sampler, within_modes)
        advice = f"Use {option('method', 'refit')}."
        temperatures = temper(move, self.u, self.log_weights, weighted.ratios, advice)[1]
        assert move.run is not None
        outcome = self._sampled("smc", move.density(1), program, move.run, count)
        outcome.diagnostics["temperatures"] = temperatures
        outcome.findings.append(note("tempered", f"Tempering steps: {len(temperatures)}."))
        return outcome

    def _sampled(
        self, method: str, density: Density, program: Program, run: Run, count: int
    ) -> Outcome:
        outcome = Outcome.sampled(method, program, run, count)
        outcome.lp = self.sampler.map(density.log_density, outcome.u)
        return outcome
