"""Name resolution, type inference and inlining.

Each call of a user's function gets its own copy of that function as its `body`, so the analyses
that follow can treat each call on its own arguments.
"""

from collections import ChainMap
from collections.abc import Mapping

from pseudopost_py.language.flow import Flow
from pseudopost_py.language.nodes import INT, REAL, UNKNOWN, VECTOR, Node, Type, Variable
from pseudopost_py.language.printing import text_of
from pseudopost_py.language.signatures import (
    Signature,
    best_match,
    element_of,
    normalised,
    result_of,
    signatures,
)

Scope = ChainMap[str, Variable]

OPERATORS = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    ".*": "elt_multiply",
    "./": "elt_divide",
    "^": "pow",
    ".^": "pow",
}
_VECTORS = ("simplex", "unit_vector", "ordered", "positive_ordered", "sum_to_zero_vector")
_UNCONSTRAINED = ("int", "real", "void", "vector", "row_vector", "matrix")
# Inlining can grow exponentially where functions call each other. Later calls stay opaque.
_MOST_COPIES = 5000


def resolve(blocks: Mapping[str, Node]) -> dict[str, Variable]:
    """Annotate the blocks in place; return the variables of all but the model block."""
    resolver = _Resolver(blocks["functions"].children if "functions" in blocks else [])
    scope: Scope = ChainMap()
    for name, block in blocks.items():
        if name != "functions":
            own = scope.new_child() if name == "model" else scope
            for statement in block.children:
                resolver.statement(statement, own, "local" if name == "model" else name)
    return dict(scope)


def type_of(declared: Node) -> Type:
    """Return a declared type without its sizes and constraints: `vector` for `simplex[K]`."""
    if declared.kind == "array_type":
        sizes, element = declared.children
        return type_of(element)._replace(dims=len(sizes.children))
    if declared.kind == "tuple_type":
        return Type("tuple", 0, tuple(map(type_of, declared.children)))
    if declared.name in _UNCONSTRAINED or declared.name.startswith("complex"):
        return Type(declared.name)
    return VECTOR if declared.name in _VECTORS else Type("matrix")


def passed_to(call: Node) -> list[Node]:
    """Return the expressions that an inlined call binds to its function's arguments, in order."""
    if call.name == "map_rect":  # Each job gets one element of these.
        return call.children[1:]
    if call.name not in ("reduce_sum", "reduce_sum_static"):
        return call.children
    # The whole range as one slice, which is what Stan does on one thread.
    _, sliced, _, *shared = call.children
    size = Node(
        "call", [sliced], "size", call.line, type=INT, flow=Flow(counts=sliced.flow.extents)
    )
    return [sliced, Node("number", [], "1", call.line, type=INT), size, *shared]


def bindings(call: Node) -> list[tuple[Variable, Node]]:
    """Pair each argument of an inlined function with the expression that the call passes."""
    assert call.body is not None
    pairs = zip(call.body.children[1:-1], passed_to(call), strict=True)
    return [(argument.variable, given) for argument, given in pairs if argument.variable]


class _Resolver:
    def __init__(self, functions: list[Node]) -> None:
        self.functions: dict[str, dict[Signature, Node]] = {}
        for function in functions:
            result, *arguments, _ = function.children
            signature = Signature(tuple(type_of(a.children[0]) for a in arguments), type_of(result))
            self.functions.setdefault(function.name, {})[signature] = function
        self.call_stack: list[Node] = []
        self.copies = 0

    def statement(self, node: Node, scope: Scope, block: str = "local") -> None:
        children = node.children
        match node.kind:
            case "declaration" | "argument":
                self.expression(children[0], scope)
                name = node.name.split()[-1]
                node.variable = Variable(name, block, type_of(children[0]), children[0])
                scope[name] = node.variable
            case "block":
                scope = scope.new_child()
                for child in children:
                    self.statement(child, scope)
            case "if" | "while":
                self.expression(children[0], scope)
                for child in children[1:]:
                    self.statement(child, scope.new_child())
            case "for" | "foreach":
                over, *_ = [self.expression(child, scope) for child in children[:-1]]
                each = over if node.kind == "for" else element_of(over) if over.dims else REAL
                node.variable = Variable(node.name, "local", each, Node("omitted"))
                self.statement(children[-1], scope.new_child({node.name: node.variable}))
            case "assign" if children[0].name == "jacobian" and "jacobian" not in scope:
                node.kind, node.name, node.children = "increment", "jacobian", children[1:]
                self.expression(children[1], scope)
            case "assign":
                self._assignment(node, scope)
            case _:
                if node.kind == "tilde":
                    family = children[0].name
                    discrete = f"{family}_lpmf" in self.functions or signatures(f"{family}_lpmf")
                    children[0].name += "_lupmf" if discrete else "_lupdf"
                for child in children:
                    self.expression(child, scope)

    def _assignment(self, node: Node, scope: Scope) -> None:
        left, right = node.children
        # Turn `x = x + a + b` into `x += a + b`, so that later passes see one form of accumulation.
        innermost, first = None, right
        while first.kind == "binary" and first.name in ("+", "-") and node.name == "=":
            innermost, first = first, first.children[0]
        if innermost and text_of(first) == text_of(left):
            if innermost.name == "+":
                vars(innermost).update(vars(innermost.children[1]))
            else:
                innermost.kind, innermost.children = "unary", innermost.children[1:]
            node.name = "+="
        self.expression(left, scope)
        self.expression(right, scope)
        for part in left.walk():
            if part.variable and part.variable in assigned_by(left):
                part.variable.reads.remove(part)
                part.variable.writes.append(node)

    def expression(self, node: Node, scope: Scope) -> Type:
        types = tuple(self.expression(child, scope) for child in node.children)
        if node.kind == "variable" and node.name in scope:
            node.variable = scope[node.name]
            node.variable.reads.append(node)
            node.type = node.variable.type
        elif node.kind == "call":
            node.type = self._call(node, types)
        else:
            node.type = _type_of_operation(node, types)
        return node.type

    def _call(self, node: Node, types: tuple[Type, ...]) -> Type:
        if node.name in ("reduce_sum", "reduce_sum_static"):
            self._inline(node, node.children[0].name, tuple(a.type for a in passed_to(node)))
            return REAL
        if node.name == "map_rect":
            self._inline(node, node.children[0].name, (types[1], *map(element_of, types[2:])))
            return VECTOR
        own = self._inline(node, node.name, types)
        built_in = result_of(node.name, types)
        return own or (REAL if node.is_density or node.name == "target" else built_in)

    def _inline(self, call: Node, name: str, types: tuple[Type, ...]) -> Type | None:
        """Attach the user's function of this name, if there is one; return its result's type."""
        overloads = self.functions.get(normalised(name), {})
        signature = best_match(list(overloads), types)
        if signature is None and len(overloads) == 1 and not signatures(name):
            signature = next(iter(overloads))
        if signature is None:
            return None
        function = overloads[signature]
        defined = function.children[-1].kind == "block"
        if defined and function not in self.call_stack and self.copies < _MOST_COPIES:
            self.copies += 1
            self.call_stack.append(function)
            call.body, scope = function.copy(), Scope()
            for part in call.body.children[1:]:
                self.statement(part, scope, "argument")
            self.call_stack.pop()
        return signature.result


def assigned_by(left: Node) -> list[Variable]:
    """Return the variables that an assignment to `left` changes."""
    if left.kind == "tuple":
        return [variable for part in left.children for variable in assigned_by(part)]
    return [left.root] if left.root else []


def _type_of_operation(node: Node, types: tuple[Type, ...]) -> Type:
    match node.kind:
        case "number":
            whole = node.name.replace("_", "").isdigit()
            return INT if whole else Type("complex") if node.name.endswith("i") else REAL
        case "unary":
            return INT if node.name == "!" else types[0]
        case "binary" if node.name == "\\":
            return types[1]
        case "binary" if node.name == "/" and types[1].rank:
            return types[0] if types[0].rank else types[1]
        case "binary":
            return result_of(OPERATORS[node.name], types) if node.name in OPERATORS else INT
        case "transpose":
            return result_of("transpose", types)
        case "ternary":
            return _common(types[1:])
        case "array":
            return (element := _common(types))._replace(dims=element.dims + 1)
        case "row":
            element = _common(types) if types else REAL
            return (
                Type("matrix" if element.rank else "row_vector") if element.is_numeric else UNKNOWN
            )
        case "tuple":
            return Type("tuple", 0, types)
        case "slot":
            return types[0].slots[int(node.name[1:]) - 1] if types[0].slots else UNKNOWN
        case "index":
            return _indexed(types[0], node.children[1:])
    return UNKNOWN


def _common(types: tuple[Type, ...]) -> Type:
    """Return the type that the others are promoted to."""
    order = {"int": 0, "unknown": 3}
    return max(types, key=lambda each: order.get(each.base, 1 + each.base.startswith("complex")))


def _indexed(container: Type, indices: list[Node]) -> Type:
    unclear = any(i.type == UNKNOWN and i.kind not in ("range", "omitted") for i in indices)
    if unclear or container.base == "unknown":
        return UNKNOWN
    single = [index.type == INT for index in indices]
    dims = container.dims - sum(single[: container.dims])
    element = container._replace(dims=0)
    for _ in range(sum(inner := single[container.dims :])):
        element = element_of(element)
    if inner == [False, True]:
        element = Type(element.base.replace("row_", ""))
    return element._replace(dims=dims)
