"""`Site`: a summand of the target. `Route`: how its terms get to the target.

`target += w * (normal_lpdf(y | mu, 1) + normal_lpdf(mu | 0, 1))` has two sites, and the route of
both has the factor `w`. At run time, terms are appended to a list called a *ledger*. Each increment
has a *switch*, which says whether it runs as written or split into terms.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pseudopost_py.language.flow import Flow, NameSet, flow_of
from pseudopost_py.language.nodes import Node, Variable

ROUTE_ARGUMENTS = ("int pseudopost_element", "real pseudopost_factor")


class Route(NamedTuple):
    """The context that is passed down while an increment is split into sites.

    Attributes
    ----------
    owner
        The increment, or the accumulator variable, whose switch applies.
    ledger, element
        Where terms go. Ledger 0 is the target's, and others belong to accumulators. `element` is
        Stan text for the index into a vector accumulator: "0" for a scalar, "-1" for all elements.
    factor
        Stan text for the product of the factors that multiply the terms.
    flow
        What those factors, and the enclosing conditions, depend on.
    through
        The names of the accumulators that the terms pass through.
    density
        The call of the user's own density that is being inlined, if any.
    depth, contexts
        The number of enclosing loops, and the steps that trace the conditions and factors.
    padded
        Whether this is under a branch on a parameter. The arm that is not taken then makes its
        terms as zeros, so that every draw has the same terms.
    returns
        What `return x` becomes in a copy of a function: x is split into `"terms"`, or only its
        `"provenance"` is logged, or its `"value"` is returned as in the original.
    """

    owner: Node | Variable | None = None
    ledger: int = 0
    element: str = "0"
    factor: str = "1.0"
    flow: Flow = Flow()
    through: frozenset[str] = frozenset()
    density: Node | None = None
    depth: int = 0
    contexts: tuple[int, ...] = ()
    padded: bool = False
    returns: Literal["terms", "provenance", "value"] = "value"

    def within_function(self) -> Route:
        """Return the route as a function that takes `ROUTE_ARGUMENTS` sees it."""
        return self._replace(element="pseudopost_element", factor="pseudopost_factor")


@dataclass(eq=False)
class Site:
    """One summand of a statement. Each time it runs it makes a term, or one for each element.

    `flow` is that of the whole term: of its `expression`, its factors and its conditions.
    """

    number: int
    switch: int
    statement: Node
    expression: Node
    flow: Flow
    route: Route

    @property
    def densities(self) -> frozenset[Node]:
        """The densities that it is made of. A site with none is a bare loss or penalty."""
        return self.expression.flow.densities

    @property
    def left_parameters(self) -> NameSet:
        """The parameters on the left side of its densities."""
        return flow_of(density.children[0] for density in self.densities).parameters
