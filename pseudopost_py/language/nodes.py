"""The syntax tree of a Stan program, and the facts that the later passes attach to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pseudopost_py.language.flow import Flow

_RANKS = {"vector": 1, "row_vector": 1, "matrix": 2}
PDF_SUFFIXES = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")
CDF_SUFFIXES = ("_lcdf", "_lccdf")


class Type(NamedTuple):
    """A type without its sizes and constraints: an array with `dims` axes of `base`."""

    base: str
    dims: int = 0
    slots: tuple[Type, ...] = ()

    @property
    def rank(self) -> int:
        """The number of indices that reach a scalar."""
        return self.dims + _RANKS.get(self.base.removeprefix("complex_"), 0)

    @property
    def is_numeric(self) -> bool:
        """Whether this is known to hold integers or reals, in a rectangular shape."""
        return self.base in ("int", "real", *_RANKS)

    @property
    def is_scalar(self) -> bool:
        return self.is_numeric and not self.rank

    def __str__(self) -> str:
        base = f"tuple({', '.join(map(str, self.slots))})" if self.slots else self.base
        return f"array[{',' * (self.dims - 1)}] {base}" if self.dims else base


INT, REAL, VECTOR, UNKNOWN = Type("int"), Type("real"), Type("vector"), Type("unknown")


@dataclass(eq=False)
class Node:
    """An expression, a statement or a type; `kind` is its rule in stan.lark.

    Attributes
    ----------
    name
        The node's own token: an identifier, an operator or a literal.
    line, span
        Where it stands in the source.
    variable
        What a name refers to, or what a declaration or a loop introduces.
    body
        For a call of the user's own function: a copy of that function for this call alone.
    flow
        What an expression depends on. For a statement: what decides whether it runs.
    """

    kind: str
    children: list[Node] = field(default_factory=list)
    name: str = ""
    line: int = 0
    span: tuple[int, int] = (0, 0)
    type: Type = UNKNOWN
    variable: Variable | None = None
    body: Node | None = None
    flow: Flow = field(default_factory=Flow)

    def walk(self, *, into_calls: bool = False) -> Iterator[Node]:
        """Yield this node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += [node.body] if into_calls and node.body else []
            pending += reversed(node.children)

    def copy(self) -> Node:
        """Return a copy of the subtree without its types, variables, bodies and flows."""
        return Node(self.kind, [c.copy() for c in self.children], self.name, self.line, self.span)

    def calls(self, *suffixes: str) -> bool:
        """Say whether this is a call of a function whose name has one of the suffixes."""
        return self.kind == "call" and self.name.endswith(suffixes)

    def find(self, *kinds: str) -> list[Node]:
        """Return the nodes of these kinds, among this one and those below it."""
        return [node for node in self.walk() if node.kind in kinds]

    def mentions(self, variable: Variable) -> bool:
        return any(node.variable is variable for node in self.walk())

    @property
    def is_density(self) -> bool:
        """Whether this is a log density, mass or distribution function."""
        return self.calls(*PDF_SUFFIXES, *CDF_SUFFIXES) and bool(self.children)

    @property
    def has_effects(self) -> bool:
        """Whether evaluating this twice would differ from evaluating it once."""
        return any(node.calls("_lp", "_rng", "_jacobian") for node in self.walk())

    @property
    def root(self) -> Variable | None:
        """The variable that this is, or is a part of: `x` for `x[i, j].2`."""
        return self.children[0].root if self.kind in ("index", "slot") else self.variable


@dataclass(eq=False)
class Variable:
    """A declared name. `block` is its program block, `"local"` or `"argument"`.

    `declaration` is its type as written, `writes` are the statements that assign to it, `reads`
    the nodes that use it, and `flow` is all that it ever depends on.
    """

    name: str
    block: str
    type: Type
    declaration: Node
    writes: list[Node] = field(default_factory=list)
    reads: list[Node] = field(default_factory=list)
    flow: Flow = field(default_factory=Flow)

    @property
    def sizes(self) -> list[Node]:
        """The expressions for its sizes, outermost first."""
        return [size for each in self.declaration.find("sizes") for size in each.children]

    @property
    def constraints(self) -> dict[str, Node]:
        """Its `lower`, `upper`, `offset` and `multiplier`; for a tuple, those of any slot."""
        return {node.name: node.children[0] for node in self.declaration.find("constraint")}

    @property
    def is_unbounded(self) -> bool:
        """Whether its constraining transform is affine: no bounds, and no type like `simplex`."""
        linear = ("real", *_RANKS, "sum_to_zero_vector", "sum_to_zero_matrix")
        return set(self.bases) <= set(linear) and not self.constraints.keys() & {"lower", "upper"}

    @property
    def is_positive(self) -> bool:
        """Whether its coordinate is its logarithm, or nearly so far below an upper bound."""
        lower = self.constraints.get("lower")
        return lower is not None and lower.kind == "number" and float(lower.name) == 0

    @property
    def bases(self) -> list[str]:
        """Its type as declared, such as `simplex`; for a tuple, that of each slot."""
        return [node.name for node in self.declaration.find("type")]
