"""Variables that collect terms on their way to the target, such as brms's `lprior`."""

from pseudopost_py.language.flow import Flow
from pseudopost_py.language.nodes import INT, Node, Variable
from pseudopost_py.language.sites import Route

Owner = Node | Variable | None


def can_accumulate(variable: Variable | None) -> bool:
    """Say whether a ledger can follow every assignment to a variable."""
    if variable is None or variable.block not in ("local", "transformed parameters"):
        return False
    plain = variable.type.is_numeric and variable.type.base != "int" and variable.type.rank <= 1
    worthwhile = variable.flow.densities if variable.type.rank else variable.flow.summed
    if not (plain and worthwhile and variable.writes and variable.flow.parameters):
        return False
    return all(_can_follow(write, variable) for write in variable.writes)


def _can_follow(write: Node, variable: Variable) -> bool:
    left, right = write.children
    single = left.kind == "index" and left.children[0].variable and left.children[1].type == INT
    if write.has_effects or not (left.variable or single):
        return False
    adds, rereads = write.name in ("+=", "-="), any(n.variable is variable for n in right.walk())
    if rereads or (left.type.rank and not right.type.rank) or (not adds and write.name != "="):
        return not variable.type.rank and not write.flow.parameters
    # Under a branch on a parameter, only additions can be made up for with zeros.
    return not write.flow.parameters or (adds and not variable.type.rank)


class Accumulators:
    """What the rewrite has learnt of them. A use comes after the assignments, hence two passes.

    Attributes
    ----------
    onward
        For each, the route that its terms take from there: their factors, and so on.
    summed
        The reads that have been replaced by a copy of a ledger.
    """

    def __init__(self) -> None:
        self.onward: dict[Variable, Route] = {}
        self.summed: set[Node] = set()
        self._leaders: dict[Owner, Owner] = {}

    def state(self) -> object:
        """Return something that changes whenever more has been learnt."""
        return dict(self.onward), len(self.summed), len(self._leaders)

    def leader(self, owner: Owner) -> Owner:
        """Return one owner for all those that pass terms to one another, and so share a switch."""
        while owner in self._leaders:
            owner = self._leaders[owner]
        return owner

    def ledger(self, variable: Variable) -> int:
        """Return its ledger's number. The one after it is scratch space for `x = f(x)`."""
        return 1 + 2 * list(self.onward).index(variable)

    def is_needed(self, variable: Variable) -> bool:
        """Say whether its value is wanted even when its terms are split."""
        return bool(variable.constraints) or not self.summed.issuperset(variable.reads)

    def use(self, read: Node, route: Route) -> int:
        """Note that the terms in a variable go on by `route`; return its ledger."""
        variable = read.variable
        assert variable is not None
        known = self.onward.get(variable, Route(flow=Flow()))
        self.onward[variable] = Route(
            flow=known.flow | route.flow,
            through=known.through | route.through | {variable.name},
            density=known.density or route.density,
        )
        if (ours := self.leader(variable)) is not (theirs := self.leader(route.owner)):
            self._leaders[ours] = theirs
        if not (isinstance(route.owner, Variable) and self.is_needed(route.owner)):
            self.summed.add(read)
        return self.ledger(variable)
