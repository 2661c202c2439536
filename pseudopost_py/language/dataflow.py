"""Follow the parameters and the data through a program, and give each node its `Flow`.

This is abstract interpretation: both arms of a branch run, and a loop runs until nothing changes.
So a flow may list a source that a particular data set switches off, but it never lacks one.
"""

from collections.abc import Mapping, Sequence

from pseudopost_py.language.flow import Flow, NameSet, flow_of, union
from pseudopost_py.language.nodes import INT, Node, Variable
from pseudopost_py.language.provenance import REARRANGEMENTS
from pseudopost_py.language.resolving import assigned_by, bindings
from pseudopost_py.language.signatures import acts_on_scalars

SIZES = ("size", "rows", "cols", "num_elements", "dims")
SUMS = ("sum", "mean", "dot_product", "dot_self", "squared_distance")
State = dict[Variable, Flow]


def analyse_flow(
    blocks: Mapping[str, Node], containers: NameSet, as_data: Sequence[Variable]
) -> None:
    """Annotate resolved blocks in place. The transformed data `as_data` count as data too."""
    interpreter = _Interpreter(containers)
    for name, block in blocks.items():
        for statement in block.children if name != "functions" else ():
            interpreter.statement(statement)
        if name == "transformed data":  # Its random numbers are the same for every draw.
            for variable, flow in interpreter.state.items():
                interpreter.state[variable] = flow._replace(random=False)
            for variable in as_data:
                interpreter.introduce(variable, "data")


def is_elementwise(node: Node) -> bool:
    """Say whether each element of an operation's result comes from the same one of its operands."""
    ranks = [child.type.rank for child in node.children]
    if node.kind == "unary" or all(child.type.is_scalar for child in (node, *node.children)):
        return True
    if node.kind == "binary":
        product = node.name in ("*", "/") and all(ranks)
        return node.type.is_numeric and not product and node.name != "\\"
    return bool(node.type.rank) and acts_on_scalars(node.name, len(ranks))


def is_rearrangement(node: Node) -> bool:
    """Say whether an operation only moves elements about."""
    return node.kind in ("transpose", "array", "row") or node.name in REARRANGEMENTS


def is_sum(node: Node) -> bool:
    """Say whether an operation adds up the elements of containers."""
    over_containers = bool(node.children) and all(child.type.rank for child in node.children)
    named = node.name == "*" if node.kind == "binary" else node.name in SUMS and not node.body
    return named and over_containers and node.type.is_scalar


class _Interpreter:
    """Runs statements on flows in place of values.

    `state` has each variable's flow, and `control` that of the conditions under which the current
    statement runs. `at_jumps` has the states at the current loop's `break`s and `continue`s.
    """

    def __init__(self, containers: NameSet) -> None:
        self.containers = containers
        self.state: State = {}
        self.control = self.returned = Flow()
        self.at_jumps: list[State] = []
        self.loop_depth = 0
        self.declared_at: dict[Variable, int] = {}

    def statement(self, node: Node) -> None:
        node.flow |= self.control
        match node.kind:
            case "declaration":
                assert node.variable is not None
                self.introduce(node.variable, node.variable.block)
            case "assign":
                self._assign(node)
            case "block":
                for child in node.children:
                    self.statement(child)
            case "if":
                self._branch(node)
            case "for" | "foreach" | "while":
                self._loop(node)
            case "break" | "continue":
                self.at_jumps.append(dict(self.state))
            case "return":
                self.returned = union(self.returned, self.control, *map(self.value, node.children))
            case _:
                for child in node.children:
                    self.value(child)

    def _set(self, variable: Variable, flow: Flow) -> None:
        self.state[variable] = flow
        variable.flow |= flow

    def introduce(self, variable: Variable, block: str) -> None:
        self.value(variable.declaration)
        own = frozenset([variable.name])
        flow = Flow(extents=flow_of(variable.sizes).counts)
        if block == "parameters":
            flow = flow._replace(parameters=own)
        elif block == "data":
            flow = flow._replace(data=own, values=own, elementwise=own, verbatim=own)
            flow = flow._replace(counts=own) if variable.type == INT else flow
        self.declared_at[variable] = self.loop_depth
        self._set(variable, flow)

    def _assign(self, node: Node) -> None:
        left, right = node.children
        before, flow = self.value(left), self.value(right) | self.control
        flow |= flow_of(
            index for part in left.find("index") for index in part.children[1:]
        ).indirect()
        if node.name != "=":
            flow = _arithmetic(flow | before)._replace(summed=True)
        for variable in assigned_by(left):
            old, new = self.state[variable], flow
            outlives_loop = self.declared_at[variable] < self.loop_depth
            if (
                outlives_loop
                and not flow.parameters
                and (node.name != "=" or left.kind == "variable")
            ):
                # A loop that reduces data, as `total += y[i]` does, makes a summary of them.
                new = flow.pooled() | Flow(summaries=flow.data & self.containers)
            self._set(variable, new | (Flow(extents=old.extents) if left.variable else old))

    def _branch(self, node: Node) -> None:
        condition, *arms = node.children
        outer, before = self.control, self.state
        inner = self.value(condition).indirect()._replace(extents=frozenset())
        after = [before] if len(arms) == 1 else []
        for arm in arms:
            self.state, self.control = dict(before), self.control | inner
            self.statement(arm)
            after.append(self.state)
        self.state = _join_states(after)
        # After a jump, whether the statements that follow run depends on the condition too.
        if not node.find("break", "continue", "return"):
            self.control = outer

    def _loop(self, node: Node) -> None:
        *heads, body = node.children
        outer, jumps, before = self.control, self.at_jumps, None
        self.loop_depth += 1
        while before != self.state:
            before, self.at_jumps = dict(self.state), []
            over = union(*map(self.value, heads))
            lengths = Flow(extents=over.extents)
            self.control |= lengths if node.kind == "foreach" else over.indirect()
            if node.variable:
                counter = over.indirect()._replace(positions=over.counts)
                self._set(node.variable, over if node.kind == "foreach" else counter)
            self.statement(body)
            self.state = _join_states([before, self.state, *self.at_jumps])
        self.loop_depth -= 1
        self.at_jumps = jumps
        if not node.find("return"):
            self.control = outer

    def value(self, node: Node) -> Flow:
        flow = self._value(node, [self.value(child) for child in node.children])
        node.flow |= flow
        return flow

    def _value(self, node: Node, flows: list[Flow]) -> Flow:
        if node.variable:
            return self.state[node.variable]
        if node.kind == "index":
            return union(flows[0], *(flow.indirect() for flow in flows[1:]))
        if node.kind == "ternary":
            return union(flows[0].indirect(), *flows[1:])
        if node.kind not in ("call", "binary", "unary"):
            return union(*flows)
        flow = self._call(node) if node.body else _built_in(node, flows)
        # In `normal_lpdf(y | gamma_lpdf(...), 1)` the inner density is no term.
        if node.is_density:
            inner = flow.densities - union(*flows).densities
            flow = union(flow, *flows)._replace(densities=inner | {node}, summed=True)
        return flow._replace(random=True) if node.calls("_rng") else flow

    def _call(self, node: Node) -> Flow:
        assert node.body is not None
        outer = self.control, self.returned, self.at_jumps
        self.returned = Flow()
        for argument, given in bindings(node):
            self._set(argument, given.flow)
        self.statement(node.body.children[-1])
        result = self.returned
        self.control, self.returned, self.at_jumps = outer
        return result


def _join_states(states: list[State]) -> State:
    total = dict(states[0])
    for state in states[1:]:
        for variable, flow in state.items():
            if total.setdefault(variable, flow) is not flow:
                total[variable] |= flow
    return total


def _arithmetic(flow: Flow) -> Flow:
    """Data that arithmetic has combined with a parameter are no longer `verbatim`."""
    return flow._replace(verbatim=frozenset()) if flow.parameters else flow


def _built_in(node: Node, flows: list[Flow]) -> Flow:
    if node.kind == "call" and node.name in SIZES:
        return Flow(counts=flows[0].extents)
    is_sequence = node.kind == "call" and node.name.startswith("linspaced_")
    numbering = Flow(positions=flows[0].counts) if is_sequence else Flow()
    if node.kind == "call" and node.name in REARRANGEMENTS:
        moved = REARRANGEMENTS[node.name][0]
        flows = [*flows[:moved], *(flow.indirect() for flow in flows[moved:])]
    # Here a plain integer is a size, as in `identity_matrix(N)`.
    if node.type.rank and not is_elementwise(node):
        flows = [
            flow.indirect() if child.type == INT and flow.values <= flow.counts else flow
            for child, flow in zip(node.children, flows, strict=True)
        ]
    flow = union(numbering, *flows)
    if is_rearrangement(node):
        return flow
    if node.is_density or is_elementwise(node):
        flow = _arithmetic(flow)
    # `X * beta` is no summary: it keeps X's rows apart.
    elif node.name == "*" and not flows[1].values:
        flow = flow._replace(elementwise=frozenset(), verbatim=frozenset())
    else:
        flow = flow.pooled()
    adds = is_sum(node) or (node.kind == "binary" and node.name in ("+", "-"))
    scales = node.name in ("*", "/", ".*", "./") or node.kind == "unary"
    return flow._replace(summed=adds or (scales and flow.summed))
