"""Carry draws from one density to another: by importance weights, or else by tempering."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import ComputationError, InputError, option
from pseudopost_py.findings import Finding, note
from pseudopost_py.model import Program, Term
from pseudopost_py.model.identity import comparable_lp, compare_lp, curvature_findings
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.sampling import Density, Sampler, Weights
from pseudopost_py.sampling.moves import NutsMove
from pseudopost_py.sampling.tempering import temper
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.result import Outcome, WeightedDraws, with_lp
from pseudopost_py.updating.thresholds import ESS_SHARE_WITH_DATA, LP_ERROR, LP_ERROR_SHARE


@dataclass
class Reweighting:
    """The previous particles, at u, with log `ratios` of the new density to the old.

    `lp` is the old log density at u, where that is known.
    """

    previous: Previous
    u: Floats
    ratios: Floats
    lp: Floats | None

    def __post_init__(self) -> None:
        before = self.previous.particles.log_weights
        with np.errstate(invalid="ignore"):
            after = before + self.ratios
        self.log_weights = np.where(np.isnan(after), -np.inf, after)
        self.weights = Weights.of(self.log_weights, self.u)

    @property
    def finding(self) -> Finding:
        return self.weights.described(
            "The old draws do not cover the new posterior: the new data are far more informative, "
            "or conflict with the old."
        )

    def resampled(self, program: Program, count: int, sampler: Sampler, advice: str) -> Outcome:
        """Return the `psis` update, or refuse it with `advice`."""
        if not self.weights.trusted():
            raise ComputationError(f"Importance weights cannot be trusted. {self.finding}", advice)
        rows = self.weights.resample(count, sampler.rng)
        lp = None if self.lp is None else self.lp + self.ratios
        alive = np.isfinite(self.log_weights)
        values = program.constrain(np.where(alive[:, None], self.u, self.u[rows[0]]))
        kept = with_lp(program.parameters, values, lp, (len(values),), program.seed)
        return Outcome(
            "psis",
            program,
            self.u[rows],
            (count,),
            dict(self.weights.diagnostics),
            self.weights.findings(count, advice),
            lp=None if lp is None else lp[rows],
            particles=WeightedDraws(kept, self.log_weights),
            history=self.previous.history,
        )

    def given_up_for(self, outcome: Outcome) -> Outcome:
        """Return another method's outcome, with what these weights showed."""
        outcome.diagnostics |= self.weights.diagnostics
        outcome.findings.insert(0, self.finding)
        return outcome


@dataclass
class Exact:
    """Previous draws whose own density is at hand, so that they can be moved too."""

    previous: Previous
    old: Program
    sampler: Sampler

    def __post_init__(self) -> None:
        if self.previous.draws.origin in ("cut", "semi-modular", "adjusted"):
            raise InputError(
                f"These {self.previous.draws.origin} draws are not the model's posterior on "
                "`data`. Pass `new_data` alone to use them as a prior."
            )
        draws, log_weights = self.previous.particles
        self.u, self._lp = unconstrain_draws(self.old, draws), comparable_lp(self.old, draws)
        self._lp_error = compare_lp(self.old, draws, self.u)
        unchecked = self._lp_error is None
        self.findings = curvature_findings(self.old, self.u, log_weights) if unchecked else []

    def log_density(self, term: Term) -> Floats:
        return self.sampler.map(Density([term]).log_density, self.u)

    def towards(self, new: Program) -> Reweighting:
        """Return the weights for the same program on other data.

        Both densities are of the unconstrained u, so even bounds that move with the data are fine.
        """
        after = self.log_density(Term(new))
        with np.errstate(invalid="ignore"):
            if self._lp is not None and self._lp_error is not None:  # That saves half the work.
                ratios = after - self._lp
                spread = np.std(ratios[np.isfinite(ratios)]) if np.isfinite(ratios).any() else 0
                if self._lp_error < min(LP_ERROR, LP_ERROR_SHARE * spread):
                    return self.times(ratios)
            before = self.log_density(Term(self.old))
            return Reweighting(self.previous, self.u, after - before, before)

    def times(self, ratios: Floats) -> Reweighting:
        """Return the weights for the old density times exp(`ratios`)."""
        return Reweighting(self.previous, self.u, ratios, self._lp)

    def update(
        self, weighted: Reweighting, change: list[Term], program: Program, method: str, count: int
    ) -> Outcome:
        """Run `psis` or `smc`, to the old density plus the terms `change`; `auto` chooses."""
        enough = weighted.weights.trusted(ESS_SHARE_WITH_DATA * count)
        if method == "psis" or (method == "auto" and enough):
            advice = f"Use {option('method', 'smc')} or {option('method', 'auto')}."
            outcome = weighted.resampled(program, count, self.sampler, advice)
        else:
            move = NutsMove([Term(self.old)], change, count, self.sampler)
            advice = f"Fit afresh, or use {option('method', 'refit')} with `all_data`."
            before = self.previous.particles.log_weights
            u, temperatures = temper(move, self.u, before, weighted.ratios, advice)
            assert move.run is not None
            outcome = weighted.given_up_for(Outcome.sampled("smc", program, move.run, count))
            outcome.diagnostics["temperatures"] = temperatures
            outcome.findings.append(note("tempered", f"Tempering steps: {len(temperatures)}."))
            outcome.lp = self.sampler.map(move.density(1).log_density, u)
        outcome.findings += self.findings
        return outcome
