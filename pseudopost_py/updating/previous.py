"""The posterior to be updated, and the check that it belongs to the data that it came with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pseudopost_py.draws import as_draws
from pseudopost_py.draws.summary import sampling_problems
from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import InputError
from pseudopost_py.model.identity import saved_lp
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.result import Particles, UpdatedPosterior

_FEWEST = 100


@dataclass(frozen=True)
class Previous:
    """A fit's draws, with whatever an earlier update remembers of them."""

    draws: Draws
    particles: Particles
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()

    @classmethod
    def of(cls, fit: Any) -> "Previous":
        draws = as_draws(fit)
        if len(draws) < _FEWEST:
            raise InputError(
                f"Updating needs at least {_FEWEST} draws, but the fit has {len(draws)}."
            )
        equal = Particles(draws, np.zeros(len(draws)))
        if isinstance(fit, UpdatedPosterior):
            return cls(draws, fit.particles or equal, fit.moments, fit.history)
        return cls(draws, equal)

    @property
    def lp(self) -> Floats | None:
        """The particles' `lp__`, if they have one that can be a log density."""
        return saved_lp(self.particles.draws)

    def signature(self, variables: list[str]) -> Floats:
        """Return some values that tell this fit from the others in a chain."""
        known = [name for name in variables if name in self.draws.names.variables]
        return self.draws.values(known[:1])[:, :1] if known else np.empty(0)

    def problems(self, variables: list[str]) -> list[str]:
        """Describe what was wrong with the sampling of the fit itself."""
        if self.draws.origin != "mcmc":
            return []
        known = self.draws.names.variables
        return sampling_problems(self.draws, {v: known[v] for v in variables if v in known})
