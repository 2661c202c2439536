"""`LogRatios`: log(new density / old density) at the old draws, each evaluated at most once."""

from dataclasses import dataclass, field

import numpy as np

from pseudopost_py.model import Program, Term
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.density import merged
from pseudopost_py.updating import thresholds as limits


@dataclass
class LogRatios:
    """The new density is that of `old` plus the terms `change`.

    Both are of the unconstrained u, so even bounds that move with the data are fine. `lp` is the
    old log density as it was saved, and `lp_error` its rounding, where those are known.
    """

    old: Program
    change: list[Term]
    u: Floats
    lp: Floats | None
    lp_error: float | None
    sampler: Sampler
    _known: dict[str, Floats] = field(default_factory=dict)

    def at(self, rows: Ints) -> tuple[Floats, Floats | None]:
        """Return the ratios at some of the draws, and the old log density if it is known."""
        saved = None if self.lp is None else self.lp[rows]
        if not self.change:
            return np.zeros(len(rows)), saved
        new = merged(Term(self.old), *self.change)
        if len(new) >= len(self.change):  # The change is a factor, and not a whole new density.
            return self._log_density("change", self.change, rows), saved
        after = self._log_density("new", new, rows)
        with np.errstate(invalid="ignore"):
            if saved is not None and self.lp_error is not None:  # That saves half the work.
                finite = (after - saved)[np.isfinite(after - saved)]
                spread = np.std(finite) if len(finite) else 0
                if self.lp_error < min(limits.LP_ERROR, limits.LP_ERROR_SHARE * spread):
                    return after - saved, saved
            before = self._log_density("old", [Term(self.old)], rows)
            return after - before, before

    def _log_density(self, name: str, terms: list[Term], rows: Ints) -> Floats:
        values = self._known.setdefault(name, np.full(len(self.u), np.nan))
        if len(unknown := rows[np.isnan(values[rows])]):
            values[unknown] = self.sampler.map(Density(terms).log_density, self.u[unknown])
        return values[rows]
