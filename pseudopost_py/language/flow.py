"""`Flow`: the abstract value of the data-flow analysis, which says what a value depends on."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from pseudopost_py.language.nodes import Node

NameSet = frozenset[str]


class Flow(NamedTuple):
    """The variables that a value depends on, by kind of dependence. `a | b` is the join.

    Attributes
    ----------
    parameters, data
        All that it depends on, through values, indices or branches.
    values
        The data whose values reach it: `y` but not `g` in `y - a[g]`.
    elementwise
        Those of `values` that arrive element by element: `y` but not `X` in `y - X * beta`.
    verbatim
        Those of `elementwise` that no arithmetic has mixed with a parameter: `y` in `log(y)` or
        `append_row(y, y_missing)`, but not in `y - mu`.
    summaries
        The data that arrive reduced over their elements, as in `mean(x)`.
    counts
        The integer scalars of the data that it is computed from, such as N in `N * log(sigma)`.
    extents
        The integer scalars that give the sizes of its containers, or the lengths of its loops.
    positions
        The integer scalars that count a sequence 1, 2, ... whose values reach it, as N does in
        `for (n in 1:N) mu[n] = b * n`.
    densities
        The calls of log densities that it is computed from.
    summed
        Whether it is a sum, or a multiple of one, and so may be split into terms.
    random
        Whether it depends on an `_rng` call that runs anew for each draw.
    """

    parameters: NameSet = frozenset()
    data: NameSet = frozenset()
    values: NameSet = frozenset()
    elementwise: NameSet = frozenset()
    verbatim: NameSet = frozenset()
    summaries: NameSet = frozenset()
    counts: NameSet = frozenset()
    extents: NameSet = frozenset()
    positions: NameSet = frozenset()
    densities: frozenset[Node] = frozenset()
    summed: bool = False
    random: bool = False

    def __or__(self, other: Flow) -> Flow:
        return Flow._make(map(or_, self, other, strict=True))

    @property
    def unpooled(self) -> NameSet:
        """The data among `values`, less those that enter only by a summary such as `mean(x)`."""
        return self.elementwise | (self.values - self.summaries)

    def indirect(self) -> Flow:
        """Return what passes on when this value is an index, a size or a condition."""
        kept = Flow(self.parameters, self.data, summaries=self.summaries, random=self.random)
        return kept._replace(extents=self.extents | self.counts)

    def pooled(self) -> Flow:
        """Return what passes on when the elements of this value are combined."""
        none: NameSet = frozenset()
        return self._replace(
            elementwise=none, verbatim=none, summaries=self.summaries | self.values
        )


class _HasFlow(Protocol):
    flow: Flow


def union(*flows: Flow) -> Flow:
    """Return the join of `flows`."""
    return reduce(or_, flows) if flows else Flow()


def flow_of(items: Iterable[_HasFlow]) -> Flow:
    """Return all that some nodes, variables or sites depend on."""
    return union(*(each.flow for each in items))
