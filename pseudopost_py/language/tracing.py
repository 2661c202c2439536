"""Write the Stan that logs an expression, together with the Python that reads that log.

For `y[g[i]]`, the Stan logs the value of `g[i]`. The matching *reader* takes that integer from the
log, and returns that element of the provenance of `y`.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pseudopost_py.language import provenance
from pseudopost_py.language.dataflow import is_elementwise, is_rearrangement
from pseudopost_py.language.nodes import INT, VECTOR, Node, Type
from pseudopost_py.language.printing import Line, braced, text_of
from pseudopost_py.language.provenance import NOTHING, Index, Provenance, indirect, joined, overall
from pseudopost_py.language.replay import Reader, Replay, Step, logged_dims
from pseudopost_py.language.resolving import bindings, passed_to
from pseudopost_py.language.sites import Route

if TYPE_CHECKING:
    from pseudopost_py.language.statements import Rewriter

_MARKED = 4  # The integers that one call of `pseudopost_mark` has room for.
# Functions of a matrix that keep its rows (axis 0) or its columns (axis 1) apart.
_REDUCES_ALONG = {
    "rows_dot_product": 0,
    "rows_dot_self": 0,
    "columns_dot_product": 1,
    "columns_dot_self": 1,
}


def nothing(_: Replay) -> Provenance:
    return NOTHING


class Probe:
    """Builds one step of the trace: the Stan that writes to the log, and readers of that log.

    The log is sequential, so readers must be called in the order in which they were made.
    """

    def __init__(self, rewriter: Rewriter, line: int) -> None:
        self.rewriter, self.line, self.number = rewriter, line, len(rewriter.steps)
        rewriter.steps.append(nothing)
        self._lines: list[Line] = []
        self._integers = [str(self.number)]

    def finish(self, step: Step) -> list[Line]:
        """Register `step` to replay this part of the log, and return the Stan that writes it."""
        self.rewriter.steps[self.number] = step
        return braced("if (pseudopost_tracing())", self._flushed(), self.line)

    def _flushed(self) -> list[Line]:
        """Write out the pending integers, and return the lines so far for more to be appended."""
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
        if not self.rewriter.uses_outcome(node):
            return nothing
        if variable := node.variable:
            self.rewriter.trace_variable(variable)
            return lambda replay: replay.variables.get(variable, NOTHING)
        numeric = all(child.type.is_numeric for child in (node, *_operands(node)))
        if node.has_effects or not numeric:
            return self._opaque(node)
        if node.kind == "index":
            return self._indexed(node)
        if node.kind == "ternary" or node.name in ("&&", "||"):
            return self._conditional(node)
        if node.is_density:  # A density takes the cells of its outcome, if that has any.
            outcome = node.children[0]
            return self._pooled(
                node, [outcome] if self.rewriter.uses_outcome(outcome) else node.children
            )
        if node.body and not all(child.type.is_scalar for child in passed_to(node)):
            return self._map_rect(node) if node.name == "map_rect" else self._call(node)
        if not node.body and is_rearrangement(node):
            return self._rearranged(node)
        if not node.body and is_elementwise(node):
            return _union(
                [self.of(each) for each in node.children if self.rewriter.uses_outcome(each)]
            )
        return self._matrix_product(node) or self._pooled(node, node.children)

    def _opaque(self, node: Node) -> Reader:
        """Fall back on all the variables that an expression mentions, without evaluating it."""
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
            first, last = map(text_of, node.children)
            self.log_integer(first or "1")
            self.log_integer(last or str(2**31 - 1))  # An open end is Stan's largest integer.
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
        if self.rewriter.uses_outcome(container):
            whole, places = self.of(container), self.indices(node)
            readers.append(lambda replay: provenance.selected(whole(replay), places(replay)))
        for index in filter(self.rewriter.uses_outcome, indices):
            aligned = node.type.rank == index.type.rank == 1
            parts = index.children if index.kind == "range" else [index]
            readers += [_as_selector(self.of(part), aligned) for part in parts]
        return _union(readers)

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
        return _summary(node, lambda replay: joined(*[overall(read(replay)) for read in readers]))

    def _map_rect(self, node: Node) -> Reader:
        """If each job of `map_rect` gives one value, that comes from the job's own data."""
        readers = [self.of(each) for each in node.children[2:]]
        self.log_shape(text_of(node), node.type)

        def read(replay: Replay) -> Provenance:
            jobs = joined(*[overall(reader(replay), 1) for reader in readers])
            return jobs if replay.shape(node.type) == jobs.shape[:-1] else overall(jobs)

        return read

    def _matrix_product(self, node: Node) -> Reader | None:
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
        readers = [self._broadcast(child) for child in node.children]
        return _summary(node, lambda replay: combine(*[read(replay) for read in readers]))

    def _broadcast(self, node: Node) -> Reader:
        """Return a reader whose result has every axis of the value."""
        read = self.of(node)
        if not node.type.rank:
            return read
        self.log_shape(text_of(node), node.type)
        return lambda replay: np.broadcast_to(read(replay), (*replay.shape(node.type), 4))

    def _rearranged(self, node: Node) -> Reader:
        if node.kind in ("array", "row"):
            elements = [self._broadcast(child) for child in node.children]
            return lambda replay: np.stack([read(replay) for read in elements])
        name, first = node.name or "transpose", node.children[0].type
        moved, rearrange = provenance.REARRANGEMENTS[name]
        readers = [self._broadcast(child) for child in node.children[:moved]]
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
        readers = {
            argument: self.of(given)
            for argument, given in bindings(call)
            if self.rewriter.uses_outcome(given)
        }
        return lambda replay: replay.variables.update(
            {variable: read(replay) for variable, read in readers.items()}
        )

    def _call(self, node: Node) -> Reader:
        """Trace a user's function by calling a copy of it that only logs."""
        bind, arguments = self.binding(node), ", ".join(map(text_of, passed_to(node)))
        logging_copy = self.rewriter.copy_of(node, Route(returns="provenance"))
        self._flushed().append(Line(f"{logging_copy}({arguments});", self.line))

        def read(replay: Replay) -> Provenance:
            bind(replay)
            replay.run()
            return replay.result

        return read


def _operands(node: Node) -> list[Node]:
    if node.kind == "index":
        return node.children[:1]
    return passed_to(node) if node.body else node.children


def _union(readers: list[Reader]) -> Reader:
    if len(readers) == 1:
        return readers[0]
    return lambda replay: joined(NOTHING, *[read(replay) for read in readers])


def _as_selector(read: Reader, aligned: bool) -> Reader:
    """Make an index's cells indirect. They stay apart if it is `aligned`, as `g` is in `a[g]`."""
    return lambda replay: indirect(read(replay) if aligned else overall(read(replay)))


def _summary(node: Node, read: Reader) -> Reader:
    """Make the cells of a summary of data alone, such as `mean(y)`, indirect."""
    if node.flow.parameters:
        return read
    return lambda replay: provenance.summarised(read(replay), replay.cells_per_row)
