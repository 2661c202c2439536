"""Write the Stan that logs an expression, together with the Python that reads that log."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from pseudopost_py.language import provenance
from pseudopost_py.language.dataflow import is_elementwise, is_rearrangement
from pseudopost_py.language.nodes import INT, VECTOR, Node, Type, Variable
from pseudopost_py.language.printing import Line, braced, text_of
from pseudopost_py.language.provenance import NOTHING, Index, Provenance, indirect, joined, overall
from pseudopost_py.language.replay import Reader, Replay, Step, logged_dims
from pseudopost_py.language.resolving import passed_to

_MARKED = 4  # The integers that one call of `pseudopost_mark` has room for.
# Functions of a matrix that keep its rows (axis 0) or its columns (axis 1) apart.
_REDUCES_ALONG = {
    "rows_dot_product": 0,
    "rows_dot_self": 0,
    "columns_dot_product": 1,
    "columns_dot_self": 1,
}


class Tracer(Protocol):
    """What a probe needs from the rewrite that it is a part of."""

    steps: list[Step]

    def concerns(self, node: Node) -> bool:
        """Say whether an expression depends on an outcome."""

    def follow(self, variable: Variable) -> None:
        """Ask for the assignments to a variable to be traced."""

    def traced_copy(self, call: Node) -> str:
        """Return the name of a copy of the called function that logs, and returns nothing."""


def nothing(_: Replay) -> Provenance:
    return NOTHING


class Probe:
    """The logging for one step. Readers must be called in the order in which they were made."""

    def __init__(self, tracer: Tracer, line: int) -> None:
        self.tracer, self.line, self.number = tracer, line, len(tracer.steps)
        tracer.steps.append(nothing)
        self._lines: list[Line] = []
        self._integers = [str(self.number)]

    def finish(self, step: Step) -> list[Line]:
        """Return the Stan for `step`."""
        self.tracer.steps[self.number] = step
        return braced("if (pseudopost_tracing())", self._flushed(), self.line)

    def _flushed(self) -> list[Line]:
        while self._integers:
            some, self._integers = self._integers[:_MARKED], self._integers[_MARKED:]
            arguments = ", ".join([str(len(some)), *some, *"0" * (_MARKED - len(some))])
            self._lines.append(Line(f"pseudopost_mark({arguments});", self.line))
        return self._lines

    def log_integer(self, text: str) -> None:
        self._integers.append(text)

    def log(self, text: str) -> None:
        """Log a real, or all the scalars of a container."""
        self._flushed().append(Line(f"pseudopost_log({text});", self.line))

    def log_shape(self, text: str, of: Type) -> None:
        self._flushed().append(Line(f"pseudopost_shape({logged_dims(of)}, {text});", self.line))

    def of(self, node: Node) -> Reader:
        """Return the reader of an expression's provenance."""
        if not self.tracer.concerns(node):
            return nothing
        if variable := node.variable:
            self.tracer.follow(variable)
            return lambda replay: replay.variables.get(variable, NOTHING)
        clear = all(child.type.is_numeric for child in (node, *_operands(node)))
        if node.has_effects or not clear:
            return self.of_variables_in(node)
        if node.kind == "index":
            return self._indexed(node)
        if node.kind == "ternary" or node.name in ("&&", "||"):
            return self._conditional(node)
        if node.is_density:  # It belongs where its outcome does.
            outcome = node.children[0]
            return self._pooled(node, [outcome] if self.tracer.concerns(outcome) else node.children)
        if node.body and not all(child.type.is_scalar for child in passed_to(node)):
            return self._jobs(node) if node.name == "map_rect" else self._call(node)
        if not node.body and is_rearrangement(node):
            return self._rearranged(node)
        if not node.body and is_elementwise(node):
            readers = [self.of(child) for child in node.children if self.tracer.concerns(child)]
            if len(readers) == 1:
                return readers[0]
            return lambda replay: joined(NOTHING, *[read(replay) for read in readers])
        return self._linear(node) or self._pooled(node, node.children)

    def of_variables_in(self, node: Node) -> Reader:
        """Return the reader of all that an expression mentions, without evaluating any of it."""
        readers = [self.of(each) for each in node.walk() if each.variable]
        return lambda replay: indirect(joined(NOTHING, *[overall(r(replay)) for r in readers]))

    def indices(self, node: Node) -> Callable[[Replay], list[Index]]:
        """Return the reader of the indices in one pair of brackets."""
        readers = [self._index(index) for index in node.children[1:]]
        return lambda replay: [read(replay) for read in readers]

    def _index(self, node: Node) -> Callable[[Replay], Index]:
        if node.kind == "omitted":
            return lambda _: slice(None)
        if node.kind == "range":
            first, last = (None if end.kind == "omitted" else text_of(end) for end in node.children)
            self.log_integer(first or "1")
            self.log_integer(last or str(2**31 - 1))
            return lambda replay: slice(replay.integer() - 1, max(0, replay.integer()))
        if node.type == INT:
            self.log_integer(text_of(node))
            return lambda replay: replay.integer() - 1
        self.log_integer(f"size({text_of(node)})")
        self.log(text_of(node))
        return lambda replay: replay.reals(replay.integer()).astype(np.intp) - 1

    def _indexed(self, node: Node) -> Reader:
        container, *indices = node.children
        readers: list[Reader] = []
        if self.tracer.concerns(container):
            whole, places = self.of(container), self.indices(node)
            readers.append(lambda replay: provenance.selected(whole(replay), places(replay)))
        for index in filter(self.tracer.concerns, indices):
            aligned = node.type.rank == index.type.rank == 1
            parts = index.children if index.kind == "range" else [index]
            readers += [_as_selector(self.of(part), aligned) for part in parts]
        if len(readers) == 1:
            return readers[0]
        return lambda replay: joined(NOTHING, *[read(replay) for read in readers])

    def _conditional(self, node: Node) -> Reader:
        """Log only the operand that Stan evaluates, since the other may index out of range."""
        test, *arms = node.children
        condition, guard = self.of(test), text_of(test)
        self.log_integer(f"({guard} != 0)")
        headings = {"&&": [f"if ({guard})"], "||": [f"if (!{guard})"]}
        readers, outer = [], self._flushed()
        for heading, arm in zip(
            headings.get(node.name, [f"if ({guard})", "else"]), arms, strict=True
        ):
            self._lines = []
            readers.append(self.of(arm))
            outer += braced(heading, self._flushed(), self.line)
        self._lines = outer
        chosen = {"&&": [nothing, *readers], "||": [*readers, nothing]}.get(
            node.name, readers[::-1]
        )
        return lambda replay: joined(indirect(condition(replay)), chosen[replay.integer()](replay))

    def _pooled(self, node: Node, operands: Sequence[Node]) -> Reader:
        """Every element of the result comes from all the elements of `operands`."""
        readers = [self.of(operand) for operand in operands]
        return _settled(node, lambda replay: joined(*[overall(read(replay)) for read in readers]))

    def _jobs(self, node: Node) -> Reader:
        """If each job of `map_rect` gives one value, that comes from the job's own data."""
        readers = [self.of(each) for each in node.children[2:]]
        self.log_shape(text_of(node), node.type)

        def read(replay: Replay) -> Provenance:
            jobs = joined(*[overall(reader(replay), 1) for reader in readers])
            return jobs if replay.shape(node.type) == jobs.shape[:-1] else overall(jobs)

        return read

    def _linear(self, node: Node) -> Reader | None:
        """Return the reader of a product that keeps rows or columns apart, if this is one."""
        matrices = [child.type.rank == 2 for child in node.children]
        combine: Callable[..., Provenance]
        if node.name == "*" and any(matrices):
            combine = provenance.product
        elif node.name == "*" and node.type.rank == 2:  # An outer product
            combine = lambda left, right: joined(left[..., None, :], right)  # noqa: E731
        elif node.name == "diag_pre_multiply":
            combine = lambda scales, matrix: joined(scales[..., None, :], matrix)  # noqa: E731
        elif node.name == "diag_post_multiply":
            combine = joined
        elif node.name in _REDUCES_ALONG and all(matrices):
            axis = _REDUCES_ALONG[node.name]
            combine = lambda *parts: overall(joined(*parts).swapaxes(0, axis), 1)  # noqa: E731
        else:
            return None
        readers = [self._full(child) for child in node.children]
        return _settled(node, lambda replay: combine(*[read(replay) for read in readers]))

    def _full(self, node: Node) -> Reader:
        """Return a reader whose result has every axis of the value."""
        read = self.of(node)
        if not node.type.rank:
            return read
        self.log_shape(text_of(node), node.type)
        return lambda replay: np.broadcast_to(read(replay), (*replay.shape(node.type), 4))

    def _rearranged(self, node: Node) -> Reader:
        if node.kind in ("array", "row"):
            elements = [self._full(child) for child in node.children]
            return lambda replay: np.stack([read(replay) for read in elements])
        name, first = node.name or "transpose", node.children[0].type
        moved, rearrange = provenance.REARRANGEMENTS[name]
        readers = [self._full(child) for child in node.children[:moved]]
        for size in node.children[moved:]:
            self.log_integer(text_of(size))
        self.log_shape(text_of(node), node.type)

        def read(replay: Replay) -> Provenance:
            parts = [reader(replay) for reader in readers]
            if (name, first) == ("to_array_1d", Type("matrix")):  # It goes by columns.
                parts[0] = parts[0].swapaxes(0, 1)
            elif (name, first) == ("rep_matrix", VECTOR):
                parts[0] = parts[0][:, None]
            sizes = [replay.integer() for _ in node.children[moved:]]
            shape = replay.shape(node.type)
            if not all(shape):
                return np.empty((*shape, 4), np.int64)
            return np.broadcast_to(rearrange(*parts, *sizes, shape=shape), (*shape, 4))

        return read

    def binding(self, call: Node) -> Step:
        """Return the step that hands a call's provenances to the arguments of its function."""
        assert call.body is not None
        pairs = zip(call.body.children[1:-1], passed_to(call), strict=True)
        readers = {
            argument.variable: self.of(given)
            for argument, given in pairs
            if argument.variable and self.tracer.concerns(given)
        }
        return lambda replay: replay.variables.update(
            {variable: read(replay) for variable, read in readers.items()}
        )

    def _call(self, node: Node) -> Reader:
        bind, arguments = self.binding(node), ", ".join(map(text_of, passed_to(node)))
        self._flushed().append(Line(f"{self.tracer.traced_copy(node)}({arguments});", self.line))

        def read(replay: Replay) -> Provenance:
            bind(replay)
            replay.run()
            return replay.result

        return read


def _operands(node: Node) -> list[Node]:
    if node.kind == "index":
        return node.children[:1]
    return passed_to(node) if node.body else node.children


def _as_selector(read: Reader, aligned: bool) -> Reader:
    return lambda replay: indirect(read(replay) if aligned else overall(read(replay)))


def _settled(node: Node, read: Reader) -> Reader:
    """A summary of the data alone is a constant, and gives way to any direct cell."""
    if node.flow.parameters:
        return read
    return lambda replay: provenance.summarised(read(replay), replay.cells_per_row)
