"""Carry draws from one density to another: by importance weights, or else by tempering."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.model.identity import comparable_lp, compare_lp, curvature_problems
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import Smoothed, k_threshold, psis, systematic_resample
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Term
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.result import Outcome, Particles, table
from pseudopost_py.updating.sampling import Density, Sampler
from pseudopost_py.updating.smc import Bridge, temper

_LEAST_ESS = 50


@dataclass
class Reweighting:
    """The previous particles, at u, with log `ratios` of the new density to the old.

    `lp` is the old log density at u, where that is known.
    """

    previous: Previous
    u: Floats
    ratios: Floats
    lp: Floats | None

    @cached_property
    def log_weights(self) -> Floats:
        before = self.previous.particles.log_weights
        return np.where(
            before == -np.inf,
            -np.inf,
            before + np.nan_to_num(self.ratios, nan=-np.inf, posinf=np.inf, neginf=-np.inf),
        )

    @cached_property
    def smoothed(self) -> Smoothed:
        return psis(self.log_weights)

    @cached_property
    def ess(self) -> float:
        """The weights' effective sample size, with copies of a draw counted as one."""
        key = self.u @ np.random.default_rng(0).uniform(1, 2, self.u.shape[1])
        merged = np.bincount(np.unique(key, return_inverse=True)[1], self.smoothed.weights)
        return float(1 / (merged**2).sum())

    @property
    def diagnostics(self) -> dict[str, float]:
        k, threshold = float(self.smoothed.k), k_threshold(len(self.u))
        return {"pareto_k": k, "k_threshold": threshold, "weights_ess": self.ess}

    def is_reliable(self, ess: float = 0) -> bool:
        """Say whether k is low, and the weights are worth at least `ess` draws."""
        return bool(self.smoothed.k < k_threshold(len(self.u))) and self.ess >= max(ess, _LEAST_ESS)

    @property
    def finding(self) -> str:
        """The diagnostics in words."""
        k, threshold = float(self.smoothed.k), k_threshold(len(self.u))
        worth = f"the weights are worth {self.ess:.0f} of {len(self.u)} draws"
        if k < threshold:
            return f"Pareto k is {k:.2f}, below {threshold:.2f}, and {worth}."
        return (
            f"Pareto k is {k:.2f}, above {threshold:.2f}, and {worth}: the old draws do not cover "
            "the new posterior. The new data are far more informative, or conflict with the old."
        )

    def resampled(self, program: Program, count: int, sampler: Sampler, advice: str) -> Outcome:
        """Return the `psis` update, or refuse it with `advice`."""
        if not self.is_reliable():
            raise ComputationError(f"Importance weights cannot be trusted. {self.finding} {advice}")
        # Copies stay next to one another, so the chain's autocorrelation counts them.
        rows = systematic_resample(self.smoothed.log_weights, count, sampler.rng)
        lp = None if self.lp is None else self.lp + self.ratios
        alive = np.isfinite(self.log_weights)
        values = program.constrain(np.where(alive[:, None], self.u, self.u[rows[0]]))
        kept = table(program.parameters, values, lp, (len(values),), program.seed)
        outcome = Outcome(
            "psis",
            program,
            self.u[rows],
            (count,),
            dict(self.diagnostics),
            [self.finding],
            lp=None if lp is None else lp[rows],
            particles=Particles(kept, self.log_weights),
            history=self.previous.history,
        )
        if self.ess < min(count, len(self.u)) / 10:
            outcome.problems.append(
                f"The draws rest on only {self.ess:.0f} effective points, so the ends of the "
                f"intervals are rough. {advice}"
            )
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
        self.u = unconstrain_draws(self.old, self.previous.particles.draws)
        self._lp_error = compare_lp(self.old, self.previous.particles.draws, self.u)
        unchecked = self._lp_error is None
        log_weights = self.previous.particles.log_weights
        self.problems = curvature_problems(self.old, self.u, log_weights) if unchecked else []

    def _density(self, program: Program) -> Floats:
        return self.sampler.rows(Density.of(program).at, self.u)

    def towards(self, new: Program) -> Reweighting:
        """Return the weights for the same program on other data.

        Both densities are of the unconstrained u, so even bounds that move with the data are fine.
        """
        after, lp = self._density(new), self.previous.lp
        with np.errstate(invalid="ignore"):
            # The fit's lp__ saves half of the work, if its rounding is lost among the ratios.
            if lp is not None and self._lp_error is not None:
                spread = (
                    np.std((after - lp)[np.isfinite(after - lp)]) if np.isfinite(after).any() else 0
                )
                if self._lp_error < min(0.02, spread / 10):
                    return Reweighting(self.previous, self.u, after - lp, lp)
            before = self._density(self.old)
            return Reweighting(self.previous, self.u, after - before, before)

    def times(self, ratios: Floats) -> Reweighting:
        """Return the weights for the old density times exp(`ratios`)."""
        lp = comparable_lp(self.old, self.previous.particles.draws)
        return Reweighting(self.previous, self.u, ratios, lp)

    def update(
        self, weights: Reweighting, change: list[Term], program: Program, method: str, count: int
    ) -> Outcome:
        """Run `psis` or `smc`; `auto` moves the draws before they are worth less than half."""
        if method == "psis" or (method == "auto" and weights.is_reliable(count / 2)):
            advice = 'Use `method="smc"` or `"auto"`.'
            outcome = weights.resampled(program, count, self.sampler, advice)
        else:
            bridge, before = Bridge([Term(self.old)], change), self.previous.particles.log_weights
            sample, temperatures = temper(
                bridge, self.u, before, weights.ratios, count, self.sampler
            )
            outcome = Outcome.sampled("smc", program, sample)
            outcome.diagnostics |= {**weights.diagnostics, "temperatures": tuple(temperatures)}
            outcome.notes += [weights.finding, f"Tempering steps: {len(temperatures)}."]
            outcome.lp = self.sampler.rows(bridge.at(1).at, sample.u)
        outcome.problems += self.problems
        return outcome
