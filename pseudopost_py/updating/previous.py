"""`Previous`: the posterior that is to be updated."""

from dataclasses import dataclass

import numpy as np

from pseudopost_py.draws import Draws, FitLike, as_draws
from pseudopost_py.draws.summary import fit_findings
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.results import Hash, hash_of_blocks
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.result import UpdatedPosterior, WeightedDraws
from pseudopost_py.updating.thresholds import FEWEST_DRAWS


@dataclass(frozen=True)
class Previous:
    """A fit's draws, with whatever an earlier update remembers of them."""

    draws: Draws
    particles: WeightedDraws
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()

    @classmethod
    def of(cls, fit: FitLike) -> Previous:
        draws = as_draws(fit)
        if len(draws) < FEWEST_DRAWS:
            raise InputError(
                f"Updating needs at least {FEWEST_DRAWS} draws, but the fit has {len(draws)}."
            )
        equal = WeightedDraws(draws, np.zeros(len(draws)))
        if isinstance(fit, UpdatedPosterior):
            return cls(draws, fit.particles or equal, fit.moments, fit.history)
        return cls(draws, equal)

    def values(self, variables: list[str]) -> Floats:
        """Return the draws of those of `variables` that the fit has."""
        return self.draws.values([name for name in variables if name in self.draws.names.variables])

    def hash(self, variables: list[str]) -> Hash:
        return hash_of_blocks("earlier draws", listing(variables), [self.values(variables)])

    def findings(self, variables: list[str]) -> list[Finding]:
        """Say what is wrong with the fit's own sampling. An update has said that of itself."""
        is_fit = self.draws.origin == "mcmc"
        return fit_findings(self.draws, variables) if is_fit else list(self.draws.findings)
