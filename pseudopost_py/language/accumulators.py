"""Accumulators: variables that collect terms, as in `lprior += ...; target += lprior;`.

Each gets a ledger, a run-time list of terms. An assignment to the variable is mirrored on its
ledger, and adding the variable to the target copies the ledger.
"""

from pseudopost_py.language.nodes import INT, Node, Variable
from pseudopost_py.language.sites import Route

Owner = Node | Variable | None


def can_accumulate(variable: Variable | None) -> bool:
    """Say whether a variable holds a sum of terms, and a ledger can mirror all its assignments."""
    if variable is None or variable.block not in ("local", "transformed parameters"):
        return False
    plain = variable.type.is_numeric and variable.type.base != "int" and variable.type.rank <= 1
    worthwhile = variable.flow.densities if variable.type.rank else variable.flow.summed
    if not (plain and worthwhile and variable.writes and variable.flow.parameters):
        return False
    return all(_can_mirror(write, variable) for write in variable.writes)


def _can_mirror(write: Node, variable: Variable) -> bool:
    left, right = write.children
    single = left.kind == "index" and left.children[0].variable and left.children[1].type == INT
    if write.has_effects or not (left.variable or single):
        return False
    adds, rereads = write.name in ("+=", "-="), right.mentions(variable)
    if rereads or (left.type.rank and not right.type.rank) or (not adds and write.name != "="):
        return not variable.type.rank and not write.flow.parameters
    # Under a branch on a parameter, the arm not taken is padded with zeros, which suits only `+=`.
    return not write.flow.parameters or (adds and not variable.type.rank)


class Accumulators:
    """The accumulators found so far. One is found at its use, so only the next pass rewrites it.

    Attributes
    ----------
    onward
        For each, the join of the routes by which its terms go on to the target.
    replaced_reads
        The reads that have become a copy of a ledger.
    """

    def __init__(self) -> None:
        self.onward: dict[Variable, Route] = {}
        self.replaced_reads: set[Node] = set()
        self._parents: dict[Owner, Owner] = {}

    def state(self) -> object:
        """Return something that changes whenever more has been learnt."""
        return dict(self.onward), len(self.replaced_reads), len(self._parents)

    def representative(self, owner: Owner) -> Owner:
        """Union-find: return the representative of the owners that share a switch with `owner`.

        An accumulator must be split whenever a statement that it feeds is, so they share one.
        """
        while owner in self._parents:
            owner = self._parents[owner]
        return owner

    def ledger(self, variable: Variable) -> int:
        """Return its ledger's number. The one after it is scratch space for `x = f(x)`."""
        return 1 + 2 * list(self.onward).index(variable)

    def is_needed(self, variable: Variable) -> bool:
        """Say whether it must still be computed when it is split, since something else reads it."""
        return bool(variable.constraints) or not self.replaced_reads.issuperset(variable.reads)

    def use(self, read: Node, route: Route) -> int:
        """Note that the terms in a variable go on by `route`; return its ledger."""
        variable = read.variable
        assert variable is not None
        known = self.onward.get(variable, Route())
        self.onward[variable] = Route(
            flow=known.flow | route.flow,
            through=known.through | route.through | {variable.name},
            density=known.density or route.density,
        )
        if (ours := self.representative(variable)) is not (
            theirs := self.representative(route.owner)
        ):
            self._parents[ours] = theirs
        if not (isinstance(route.owner, Variable) and self.is_needed(route.owner)):
            self.replaced_reads.add(read)
        return self.ledger(variable)
