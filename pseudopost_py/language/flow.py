"""`Flow`: what a value depends on, and in which way."""

from operator import or_
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pseudopost_py.language.nodes import Node

Names = frozenset[str]


class Flow(NamedTuple):
    """The sources of a value. `a | b` has those of both.

    Attributes
    ----------
    parameters, data
        Every one that it depends on, through values, indices or branches.
    values
        The data whose values reach it, and that do not merely index, size or branch.
    elementwise
        Of those, the ones that arrive element by element, and not within a sum or a product of
        matrices.
    verbatim
        Of those, the ones that have met no parameter on the way.
    summaries
        The data that arrive pooled over their elements, as in `mean(x)`.
    counts
        The integer scalars of the data that it is computed from, such as N in `N * log(sigma)`.
    extents
        The integer scalars that give the sizes of its containers, or the lengths of its loops.
    densities
        The calls of log densities that it is computed from.
    summed
        Whether it is a sum that may be taken apart.
    random
        Whether it depends on a number that is drawn anew for each draw.
    """

    parameters: Names = frozenset()
    data: Names = frozenset()
    values: Names = frozenset()
    elementwise: Names = frozenset()
    verbatim: Names = frozenset()
    summaries: Names = frozenset()
    counts: Names = frozenset()
    extents: Names = frozenset()
    densities: frozenset["Node"] = frozenset()
    summed: bool = False
    random: bool = False

    def __or__(self, other: "Flow") -> "Flow":
        return Flow._make(map(or_, self, other))

    @property
    def unpooled(self) -> Names:
        """The data whose values reach it other than by a summary alone."""
        return self.elementwise | (self.values - self.summaries)

    def indirect(self) -> "Flow":
        """Return what passes on when this value is an index, a size or a condition."""
        kept = Flow(self.parameters, self.data, summaries=self.summaries, random=self.random)
        return kept._replace(extents=self.extents | self.counts)

    def pooled(self) -> "Flow":
        """Return what passes on when the elements of this value are combined."""
        none: Names = frozenset()
        return self._replace(
            elementwise=none, verbatim=none, summaries=self.summaries | self.values
        )


def union(*flows: Flow) -> Flow:
    """Return the sources of all `flows`."""
    total = flows[0] if flows else Flow()
    for flow in flows[1:]:
        total |= flow
    return total
