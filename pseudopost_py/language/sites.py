"""`Site`: a place in the program that makes terms; and `Route`: how they get to the target."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pseudopost_py.language.flow import Flow, Names, union
from pseudopost_py.language.nodes import Node, Variable

ROUTE_ARGUMENTS = ("int pseudopost_element", "real pseudopost_factor")


class Route(NamedTuple):
    """The surroundings of the code that is being rewritten.

    Attributes
    ----------
    owner
        The increment, or the accumulating variable, whose switch governs it.
    ledger, element, factor
        Where terms go and what multiplies them, the last two as Stan text.
    flow
        What that factor, and the conditions on the way, depend on.
    through
        The variables that accumulate the terms on their way.
    density
        The user's own density that the code is a part of.
    depth, contexts
        The number of loops around it, and the steps that trace the conditions and factors.
    padded
        Whether a parameter decides if it runs. Its terms are then written as zeros when it does
        not, so that every draw has the same terms.
    returns
        What `return` means here. A copy of a function sends its result along the route as
        `"terms"`, or only logs its `"provenance"`, or gives its `"value"` as the original does.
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

    def within_function(self) -> "Route":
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
    def left_parameters(self) -> Names:
        """The parameters on the left side of its densities."""
        return union(*(density.children[0].flow for density in self.densities)).parameters
