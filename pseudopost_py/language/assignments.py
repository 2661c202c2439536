"""Trace declarations, assignments, loops over containers, and tallies.

Each `trace_` function registers a step of the replay, and returns the Stan that logs for it.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod

import numpy as np

from pseudopost_py.language import provenance
from pseudopost_py.language.nodes import Node, Variable
from pseudopost_py.language.printing import Line, text_of
from pseudopost_py.language.provenance import joined, overall
from pseudopost_py.language.replay import Replay, Tally
from pseudopost_py.language.tracing import Probe
from pseudopost_py.numerics.arrays import Ints


def trace_context(probe: Probe, node: Node) -> list[Line]:
    """Keep the provenance of a condition or a factor, under the probe's number."""
    read = probe.of(node)

    def step(replay: Replay) -> None:
        replay.contexts[probe.number] = provenance.indirect(overall(read(replay)))

    return probe.finish(step)


def trace_declaration(probe: Probe, variable: Variable) -> list[Line]:
    """Start a variable with no cells. A tuple or complex one has one provenance for all parts."""
    rank = variable.type.rank if variable.type.is_numeric else 0
    if rank:
        probe.log_shape(variable.name, variable.type)

    def step(replay: Replay) -> None:
        shape = replay.shape(variable.type) if rank else ()
        replay.variables[variable] = np.full((*shape, 4), provenance.ABSENT)

    return probe.finish(step)


def trace_assignment(
    probe: Probe, node: Node, variable: Variable, contexts: Sequence[int]
) -> list[Line]:
    """Trace an assignment before it runs, while its indices still have their values."""
    left, right = node.children
    exact = variable.type.is_numeric and left.root is variable and not left.has_effects
    product = node.name in ("*=", "/=") and bool(right.type.rank)
    read = probe.of(right)
    brackets = [probe.indices(each) for each in _brackets(left)] if exact else []
    is_data_total = node.name != "=" and not variable.flow.parameters

    def step(replay: Replay) -> None:
        value, whole = read(replay), replay.variables[variable]
        if contexts:
            value = joined(value, replay.context(contexts))
        indices = [each(replay) for each in brackets]
        if product or not exact:
            whole[...] = joined(overall(whole), overall(value))
            return
        *outer, last = indices or [[]]
        for each in outer:  # Stan allows only the last brackets to select several elements.
            whole = provenance.selected(whole, each)
        if node.name != "=":
            value = joined(value, provenance.selected(whole, last))
        if is_data_total:
            value = provenance.summarised(value, replay.cells_per_row)
        provenance.store(whole, last, value)

    return probe.finish(step)


def _brackets(node: Node) -> list[Node]:
    """Return the indexings in `x[i][j, k]`, from left to right."""
    return [*_brackets(node.children[0]), node] if node.kind == "index" else []


def trace_foreach(probe: Probe, loop: Node) -> tuple[list[Line], list[Line]]:
    """Return what goes before `for (x in container)`, and what starts each of its passes."""
    container, variable = loop.children[0], loop.variable
    assert variable is not None
    read = probe.of(container)

    def start(replay: Replay) -> None:
        whole = read(replay)
        if whole.ndim == 3 and not container.type.dims:  # Stan runs through a matrix by columns.
            whole = whole.swapaxes(0, 1).reshape(-1, 4)
        replay.remaining[variable] = iter(whole if whole.ndim > 1 else ())
        replay.variables[variable] = overall(whole)

    def advance(replay: Replay) -> None:
        replay.variables[variable] = next(replay.remaining[variable], replay.variables[variable])

    return probe.finish(start), Probe(probe.rewriter, loop.line).finish(advance)


def is_tally(variable: Variable) -> bool:
    """Say whether this is a table of counts or totals in transformed data, as in `n[y[i]] += 1`.

    Scalars are added to it, and whatever else is assigned to it depends on sizes at most.
    """
    if variable.block != "transformed data" or not variable.type.is_numeric:
        return False
    adding = [write for write in variable.writes if write.name == "+="]
    rest = [write.children[1].flow for write in variable.writes if write.name != "+="]
    single = all(write.children[0].type.is_scalar and not write.has_effects for write in adding)
    return bool(adding) and single and all(flow.data <= flow.extents | flow.counts for flow in rest)


@lru_cache(maxsize=8)
def _numbered(shape: tuple[int, ...]) -> Ints:
    return np.arange(prod(shape)).reshape(*shape, 1)


def element_numbers(probe: Probe, node: Node) -> Callable[[Replay], Ints]:
    """Return the reader of which elements of a variable `node` is, numbered in C order."""
    variable = node.root
    assert variable is not None
    brackets = [probe.indices(each) for each in _brackets(node)]

    def read(replay: Replay) -> Ints:
        shape = replay.variables[variable].shape[:-1]
        numbers = _numbered(shape)
        for each in brackets:
            numbers = provenance.selected(numbers, each(replay))
        return numbers[..., 0]

    return read


def trace_tally(probe: Probe, node: Node, contexts: Sequence[int]) -> list[Line]:
    """Record an addition to a tally, with the cells that decided its amount and its place."""
    left, right = node.children
    variable = left.root
    assert variable is not None
    selectors = [index for each in _brackets(left) for index in each.children[1:]]
    readers, place = [probe.of(part) for part in (right, *selectors)], element_numbers(probe, left)
    probe.log(text_of(right))

    def step(replay: Replay) -> None:
        sources = [provenance.indirect(read(replay)) for read in readers]
        source = joined(replay.context(contexts), *sources)
        replay.tallies[variable].append(Tally(int(place(replay)), replay.reals(1)[0], source))

    return probe.finish(step)
