"""Carry draws from one density to another by importance weights."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.model import Program
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.sampling import Sampler, Weights
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.result import Outcome, WeightedDraws, with_lp

_HIGH_K = (
    "The old draws do not cover the new posterior: the new data are far more informative, or "
    "conflict with the old."
)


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

    def resampled(self, program: Program, count: int, sampler: Sampler, advice: str) -> Outcome:
        """Return the `psis` update, or refuse it with `advice`."""
        if not self.weights.trusted():
            found = self.weights.described(_HIGH_K)
            raise ComputationError(f"Importance weights cannot be trusted. {found}", advice)
        rows = self.weights.resample(count, sampler.rng)
        lp = None if self.lp is None else self.lp + self.ratios
        alive = np.isfinite(self.log_weights)
        stand_in: Floats = self.u[int(rows[0])]
        u = np.where(alive[:, None], self.u, stand_in)
        values = program.constrain(u)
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


def given_up_for(weights: Weights, outcome: Outcome) -> Outcome:
    """Return another method's outcome, with what the old draws' weights showed."""
    outcome.diagnostics |= weights.diagnostics
    outcome.findings.insert(0, weights.described(_HIGH_K))
    return outcome
