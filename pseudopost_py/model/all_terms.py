"""`AllTerms`: the terms of the likelihood and of the priors, and the parameters that move each."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
lazy from scipy.sparse import csr_array

from pseudopost_py.errors import ComputationError
from pseudopost_py.model import thresholds as limits
from pseudopost_py.model.model import Model
from pseudopost_py.model.pointwise import Derived, Pointwise
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.sparsity import sparsity
from pseudopost_py.stan.program import Fold

NO_SITE = -1
_POINTS_COMPARED = 3  # Two sets of units that differ do not agree by chance at so many.


class NoGroups(ComputationError):
    """The random effects cannot be integrated out, group by group."""


class AllTerms:
    """The target's terms in one row, for `units` that are conditional on the `effects`.

    First come those that the evaluator lists. The entries of a `log_lik` follow, unless the model
    block has the same units. Last are the Jacobians of effects whose scale is another parameter,
    as in `vector<multiplier=tau>[J] a`, since those belong to the effects' density.

    Attributes
    ----------
    site
        Each term's site, or `NO_SITE`.
    unit_shares
        The (units, terms) matrix that adds terms into units.
    is_prior
        Which terms belong to no unit.
    """

    def __init__(self, model: Model, units: Pointwise, effects: Collection[str]) -> None:
        self.model, self.program, likelihood = model, model.program, model.likelihood
        # The model block's units are the cheaper, if they are the same.
        u = model.points[:_POINTS_COMPARED]
        derived = units if isinstance(units, Derived) else model.derived_like(u, units.at(u))
        split = ~likelihood | bool(derived)
        self._weights, listed = model.rewrite.splitting(split), model.traced.listed(split)
        self._declared = None if derived else units
        self._stretched = [each.name for each in model.rewrite.stretched if each.name in effects]
        self._listed, entries = len(listed), 0 if derived else units.size
        widths = len(self.program.parameters.columns_of(self._stretched))
        self.site = np.r_[model.traced.sites[listed], np.full(entries + widths, NO_SITE)]
        self.is_prior = (self.site == NO_SITE) | ~likelihood[self.site]
        if derived:
            term, unit, share = derived.units.fold.shares.T
            term = np.searchsorted(listed, model.traced.listed(likelihood)[term.astype(int)])
        else:
            unit, share = np.arange(entries), np.full(entries, model.agreement.scale)
            term = self._listed + unit
            self.is_prior[term] = False
        self.unit_shares = csr_array(
            (share, (unit.astype(int), term)), (units.size, len(self.site))
        )

    def moved_by(self, name: str) -> csr_array | None:
        """Return which terms depend on which unconstrained elements of a parameter.

        None if a term depends on many, as each row does on a spline's coefficients.
        """
        places = self.program.layout.unconstrained.variables[name]
        steps = limits.PERTURBATION * np.random.default_rng(0).uniform(0.5, 1, len(places))
        points = self.model.points[: limits.SPARSITY_POINTS]
        before = self._probes(points)

        def changed(moved: Bools) -> Bools:
            differs = np.zeros((len(moved), len(self.site)), bool)
            for point, values in zip(points, before, strict=True):
                u = np.tile(point, (len(moved), 1))
                u[:, places] += steps * moved
                differs |= self._probes(u) != values
            return differs

        return sparsity(changed, len(places), limits.MOST_EFFECTS_IN_A_TERM)

    def _probes(self, u: Floats) -> Floats:
        """Return the terms, with each stretched effect itself in the place of its Jacobian."""
        each = np.arange(self._listed)
        listed = self._listed_sums(u, np.c_[each, each, np.ones(self._listed)], self._listed)
        return _defined(np.hstack([listed, self._others(u, self._values)]))

    def summing(self, shares: csr_array) -> Callable[[Floats], Floats]:
        """Return the function that gives the sums of terms by these (sums, terms) shares."""
        listed = shares[:, : self._listed].tocoo()
        triples = np.c_[listed.col, listed.row, listed.data]
        return partial(self._sums, triples, shares[:, self._listed :])

    def _sums(self, triples: Floats, of_others: csr_array, u: Floats) -> Floats:
        sums = self._listed_sums(u, triples, of_others.shape[0])
        if of_others.nnz:
            sums += (of_others @ self._others(u, self._log_widths).T).T
        return _defined(sums)

    def _listed_sums(self, u: Floats, triples: Floats, width: int) -> Floats:
        return self.program.sums(u, self._weights, width, Fold(self._listed, triples))

    def _others(self, u: Floats, of_stretched: Callable[[Floats, str], Floats]) -> Floats:
        entries = self._declared.at(u) if self._declared else u[:, :0]
        return np.hstack([entries, *(of_stretched(u, name) for name in self._stretched)])

    def _values(self, u: Floats, name: str) -> Floats:
        return self.program.constrain(u, self.program.parameters.variables[name], strict=False)

    def _log_widths(self, u: Floats, name: str) -> Floats:
        """Return each element's log Jacobian, up to what no other parameter changes.

        Between any two unconstrained values, an element moves in proportion to its scale.
        """
        places: Ints = self.program.layout.unconstrained.variables[name]
        ends = np.stack([u, u])
        ends[:, :, places] = np.array([0.0, 1.0])[:, None, None]
        widths: Floats = np.log(np.abs(self._values(ends[1], name) - self._values(ends[0], name)))
        return widths


def _defined(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise NoGroups(
            "Stan rejects points right beside the draws, or a parameter decides how many terms "
            "there are"
        )
    return values
