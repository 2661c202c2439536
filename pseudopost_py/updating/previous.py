"""`Previous`: the posterior that is to be updated."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from pseudopost_py.draws import Draws, FitLike, as_draws
from pseudopost_py.draws.summary import fit_findings
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding
from pseudopost_py.model import Program
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.results import Defaults, Hash, Labels, Posterior, hash_of_blocks
from pseudopost_py.stan.names import variable_of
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
    labels: Labels = field(default_factory=Labels)

    @classmethod
    def of(cls, fit: FitLike) -> Previous:
        draws = as_draws(fit)
        if len(draws) < FEWEST_DRAWS:
            raise InputError(
                f"Updating needs at least {FEWEST_DRAWS} draws, but the fit has {len(draws)}."
            )
        equal = WeightedDraws(draws, np.zeros(len(draws)))
        if isinstance(fit, UpdatedPosterior):
            return cls(draws, fit.particles or equal, fit.moments, fit.history, fit.labels)
        return cls(draws, equal, labels=fit.labels if isinstance(fit, Posterior) else Labels())

    def labels_for(self, program: Program, shared: Collection[str], data: object) -> Defaults:
        """Keep the labels of the `shared` parameters that still have the shape that they had."""
        old, new, coords = self.draws.names, program.names, self.draws.coords
        both = (name for name in shared if name in old.variables and name in new.variables)
        same = {name for name in both if old.shape(name) == new.shape(name)}
        return Defaults(
            {name: dims for name, dims in coords.items() if name in same},
            labels_in(data, program.source),
            {k: label for k, label in self.labels.shown.items() if variable_of(k) in same},
        )

    def values(self, variables: list[str]) -> Floats:
        """Return the draws of those of `variables` that the fit has."""
        return self.draws.values([name for name in variables if name in self.draws.names.variables])

    def hash(self, variables: list[str]) -> Hash:
        return hash_of_blocks("earlier draws", listing(variables), [self.values(variables)])

    def findings(self, variables: list[str]) -> list[Finding]:
        """Say what is wrong with the fit's own sampling. An update has said that of itself."""
        is_fit = self.draws.origin == "mcmc"
        return fit_findings(self.draws, variables) if is_fit else list(self.draws.findings)
