"""The posterior to be updated, and the check that it belongs to the data that it came with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.draws import as_draws
from pseudopost_py.draws.summary import sampling_problems
from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import ROUNDING, unit_vectors
from pseudopost_py.errors import InputError
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.result import Particles, UpdatedPosterior

_CHECKED = 32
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
        draws = self.particles.draws
        lp = draws.values("lp__")[:, 0] if "lp__" in draws.names.position else np.zeros(1)
        finite = lp[np.isfinite(lp)]
        return lp if len(finite) and np.ptp(finite) > 0 else None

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

    def lp_error(self, program: Program, u: Floats) -> float | None:
        """Return how far `lp__` strays from the program's density at the particles u, if known.

        Raises `InputError` if rounding cannot explain it.
        """
        # The length behind a unit vector is part of lp__, and is not saved.
        if (lp := self.lp) is None or unit_vectors(program):
            return None
        rows = _spread_over(np.flatnonzero(np.isfinite(lp)), _CHECKED)
        values, gradients = Target([Term(program)]).gradient(u[rows], strict=False)
        gaps = np.nan_to_num(values - lp[rows], neginf=-1e300)
        misses = np.abs(gaps - np.median(gaps))
        moved = np.abs(gradients) * np.maximum(np.abs(u[rows]), 1)
        rounding = ROUNDING / 2 * np.median(np.abs(lp[rows]) + np.nansum(moved, axis=1))
        last_digit = np.diff(np.unique(lp[np.isfinite(lp)])).min()  # Large under few `sig_figs`.
        if np.median(misses) > 0.02 + rounding + 2 * last_digit:
            raise InputError(
                "The fit's lp__ is not the log density of this model on `data`, so these are not "
                "the model and data that it saw. In a chain of updates, `data` is everything that "
                "the previous step had seen."
            )
        return float(misses.max())

    def identity_problems(self, program: Program, u: Floats) -> list[str]:
        """Without `lp__`, test E[(u − ū) · ∇ log p] = −d, which holds for draws of p."""
        weights = np.exp(self.particles.log_weights - self.particles.log_weights.max())
        rows = _spread_over(np.flatnonzero(weights > 0), 8 * _CHECKED)
        gradients = Target([Term(program)]).gradient(u[rows], strict=False)[1]
        centred = u[rows] - np.average(u, axis=0, weights=weights)
        terms = -(centred * gradients).mean(axis=1) * weights[rows] / weights[rows].mean()
        if (
            unit_vectors(program)
            or abs(terms.mean() - 1) < 0.1 + 4 * terms.std() / len(rows) ** 0.5
        ):
            return []
        return [
            "The draws do not look like this model's posterior on `data`: its curvature is "
            f"{terms.mean():.2g} times what their spread implies. Check that `data` is what the "
            "fit saw. A bound that the model does not declare has the same effect."
        ]


def _spread_over(rows: Ints, count: int) -> Ints:
    return rows[:: max(1, len(rows) // count)]
