"""`Involvement`: which elements of the parameters some terms depend on, on these data.

The program's text says which variables a term may depend on. Its indices and switches depend on
the data, so the elements are found by running it: Stan's derivative by an element that is not used
is exactly zero.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from pseudopost_py.language.flow import NameSet, flow_of
from pseudopost_py.language.sites import Site
from pseudopost_py.model.model import Model
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.target import Target, Term

_ROUNDING = 1e-9  # Derivatives that are equal on paper agree to this share of their size.
_STEP, _TIED = 1e-5, 1e-7  # A central difference of this length is good to that share.
_TIE_POINTS = 3  # Two elements' derivatives do not agree by chance at this many points.


class Involvement:
    """Answers with masks over the unconstrained coordinates. `places` has each parameter's."""

    def __init__(self, model: Model) -> None:
        model.totals  # noqa: B018  It settles the points.
        self.model, self.points = model, model.points
        self.places = model.program.layout.unconstrained.variables

    def coordinates(self, names: Iterable[str]) -> Bools:
        """Return those of whole parameters."""
        program = self.model.program
        return np.isin(np.arange(program.size), program.layout.unconstrained.columns_of(set(names)))

    def variables(self, coordinates: Bools) -> NameSet:
        """Name the parameters that have any of `coordinates`."""
        return frozenset(name for name, at in self.places.items() if coordinates[at].any())

    def parameters(self, sites: Iterable[Site]) -> NameSet:
        """Name the parameters with elements that the text of `sites` may depend on."""
        return flow_of(sites).parameters.intersection(self.places)

    def in_constraints_of(self, names: Iterable[str]) -> NameSet:
        """Name the parameters that the bounds, offsets and multipliers of `names` depend on."""
        declarations = (self.model.reading.variables[name].declaration for name in names)
        used = flow_of(node for each in declarations for node in each.walk())
        return used.parameters.intersection(self.places)

    def term(self, sites: Iterable[Site]) -> Term:
        return self.model.term(self.model.mask(sites))

    def of(self, sites: Sequence[Site]) -> Bools:
        """Return the coordinates that the sum of `sites` depends on."""
        target = Target([self.term(sites)])
        values, slopes = target.gradient(self.points, strict=False)
        found = np.count_nonzero(np.abs(slopes) > 0, axis=0) > 0
        # A parameter that only decides a branch, as a change point does, has no derivative.
        for name in sorted(self.parameters(sites)):
            if (rest := self.coordinates([name]) & ~found).any():
                after = target.gradient(self.moved(rest), strict=False)[0]
                found |= rest & (np.isfinite(after) & (after != values)).any()
        return np.asarray(found)

    def moved(self, coordinates: Bools) -> Floats:
        """Return the points, each with the next one's values of `coordinates`."""
        return np.where(coordinates, np.roll(self.points, 1, axis=0), self.points)

    def interacting(self, terms: Sequence[Term], coordinates: Bools) -> Bools:
        """Return the other coordinates whose derivative changes when `coordinates` do."""
        before, after = (
            Target(terms).gradient(u, strict=False)[1]
            for u in (self.points, self.moved(coordinates))
        )
        changed: Bools = (np.abs(after - before) > _ROUNDING * (1 + np.abs(before))).any(axis=0)
        return changed & ~coordinates

    def has_idle_elements(self, sites: Sequence[Site], name: str, coordinates: Bools) -> bool:
        """Say whether `sites` ignore part of a constrained vector, though they use its coordinates.

        Every element of a simplex depends on all its coordinates. So the derivatives by the
        elements are recovered by the chain rule. An unused element's is zero or, where the elements
        have a fixed sum, equal to another unused one's.
        """
        program, points = self.model.program, self.points[:_TIE_POINTS]
        at = np.flatnonzero(self.coordinates([name]) & coordinates)
        steps = np.zeros((len(at), program.size))
        steps[np.arange(len(at)), at] = _STEP
        slopes, columns = Target([self.term(sites)]).gradient(points)[1], []
        own = program.parameters.variables[name]
        for u, slope in zip(points, slopes, strict=True):
            jacobian = program.constrain(u + steps, own) - program.constrain(u - steps, own)
            by_element = np.linalg.lstsq(jacobian[:, jacobian.any(axis=0)], slope[at])[0]
            columns.append(np.append(by_element, 0) / (np.abs(by_element).max() or 1))
        ordered = np.array(columns)[:, np.argsort(columns[0])]
        return bool((np.abs(np.diff(ordered, axis=1)) < _TIED).all(axis=0).any())
