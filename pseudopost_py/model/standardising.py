"""Refuse a program whose parameters change meaning from one batch of data to the next."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.language.flow import Flow
from pseudopost_py.language.nodes import Node
from pseudopost_py.language.outcomes import running
from pseudopost_py.model.model import Model
from pseudopost_py.model.thresholds import FEWEST_ROWS, INTERACTION_POINTS, INTERACTION_TOLERANCE
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.target import Target

_USE_ALL_DATA = "or update with `data` and `all_data`."


def refuse_standardising(model: Model, sites: Bools, new_groups: bool = False) -> None:
    """Raise if the terms of `sites` use the rows' numbers, or a summary that ties rows together.

    The data flow shows which data are summarised. Sufficient statistics are summaries too, but
    leave the log-likelihood a sum over rows. So the test is whether the effect of changing one row
    depends on the others. A batch of `new_groups` may standardise within those.
    """
    flow, data = model.flow(sites), model.program.data
    if any(_order_matters(model, sites, count) for count in flow.positions & model.row_counts):
        raise InputError(
            "The model uses the numbers of the rows as values, as a time axis does, and they start "
            f"anew in each batch of data. Pass them as data, {_USE_ALL_DATA}"
        )
    summarised = (flow.summaries | flow.values & _with_a_baseline(model)) & model.reading.containers
    pooled = set() if new_groups else _pooled_predictors(model) & flow.values
    for name, variable in model.reading.in_block("data").items():
        if not (variable.type.is_numeric and np.size(data.get(name, ()))):
            continue
        if name in summarised and _rows_interact(model, sites, name):
            rows = "all its rows"
        elif name in pooled and _ties_only_predictors(model, sites, name):
            rows = "the other rows of a group"
        else:
            continue
        raise InputError(
            f"The model centres, scales or decomposes `{name}` using {rows}, so its parameters "
            "mean something else in each batch of data. Standardise beforehand, with the same "
            f"constants for every batch (in brms, write `0 + Intercept`), {_USE_ALL_DATA}"
        )


def _pooled_predictors(model: Model) -> set[str]:
    """Name the predictors that are summarised, or added up by hand, apart from any parameter."""
    found = set[str]()
    for node in _nodes(model):
        added = node.children[1].flow if (node.kind, node.name) == ("assign", "+=") else Flow()
        found |= added.values if not added.parameters else set()
        found |= node.flow.summaries if not node.flow.parameters else set()
    return found & model.reading.containers - set(model.outcomes)


def _ties_only_predictors(model: Model, sites: Bools, name: str) -> bool:
    """Say whether some rows of a predictor interact, though the outcomes' rows do not.

    Where those do, as in a marginal likelihood, each group must come whole in any case.
    """
    outcomes = (each for each in model.outcomes if each in model.program.data)
    return _rows_interact(model, sites, name, anywhere=True) and not any(
        np.ndim(model.program.data[each]) and _rows_interact(model, sites, each, anywhere=True)
        for each in outcomes
    )


def _nodes(model: Model) -> list[Node]:
    blocks = model.reading.blocks
    prepared = (
        blocks["transformed data"].walk(into_calls=True) if "transformed data" in blocks else ()
    )
    return [*running(blocks), *prepared]


def _log_density(model: Model, sites: Bools, changes: Mapping[str, Any]) -> Floats:
    """Return the terms' sum at a few points on changed data; NaN if those break a constraint."""
    finite = np.isfinite(model.totals).all(axis=1)
    points = model.points[np.argsort(~finite, kind="stable")[:INTERACTION_POINTS]]
    program = model.program.with_data(changes)
    with suppress(InputError):
        if program.parameters == model.program.parameters:
            term = model.term(sites)._replace(program=program)
            return Target([term], constants=True).log_density(points, strict=False)
    return np.full(len(points), np.nan)


def _order_matters(model: Model, sites: Bools, count: str) -> bool:
    """Say whether reversing the rows that `count` counts changes the likelihood."""
    data = model.program.data
    if data.get(count, 0) < max(max(np.shape(data.get(y, ())), default=0) for y in model.outcomes):
        return False  # It counts the occasions within each unit.
    if data[count] < FEWEST_ROWS:
        return True  # Too few rows can show nothing, so the program's text decides.
    before, after = (
        _log_density(model, sites, changes) for changes in ({}, _by_rows(model, count, np.flip))
    )
    return bool(np.ptp(after - before) > INTERACTION_TOLERANCE * (1 + np.abs(before).max()))


def _with_a_baseline(model: Model) -> set[str]:
    """Name the data of which the program picks out the first row, as in `time - time[1]`."""
    counts = model.row_counts
    return {
        picked.name
        for node in _nodes(model)
        if node.kind == "index" and (picked := node.children[0].variable) and picked.sizes
        if (node.children[1].kind, node.children[1].name) == ("number", "1")
        if picked.sizes[0].name in counts
    }


def _row_count(model: Model, name: str) -> tuple[int, str]:
    """Return the axis of a variable's rows, and the name of its size if it has one."""
    variables, counts = model.reading.variables, model.row_counts
    sizes = [size.name if size.variable else "" for size in variables[name].sizes]
    shape = np.shape(model.program.data[name])
    axis = next(
        (k for k, size in enumerate(sizes) if size and size in counts), int(np.argmax(shape))
    )
    return axis, sizes[axis]


def _by_rows(model: Model, count: str, change: Callable[[Any, int], Any]) -> dict[str, Any]:
    """Return the data with `change` applied along each axis whose size is the integer `count`."""
    data = dict(model.program.data)
    for name, variable in model.reading.in_block("data").items():
        for axis in (k for k, size in enumerate(variable.sizes) if size.name == count):
            data[name] = change(data.get(name, np.empty(0)), axis)
    return data


def _repeated(model: Model, count: str) -> dict[str, Any]:
    """Return the data with each row repeated."""
    data = _by_rows(model, count, lambda values, axis: np.repeat(values, FEWEST_ROWS, axis))
    return data | {count: FEWEST_ROWS * data[count]}


def _rows_interact(model: Model, sites: Bools, name: str, anywhere: bool = False) -> bool:
    """Say whether changing the first row of `name` alters the effect of changing other rows.

    For a sum over rows, the second difference ℓ(both) − ℓ(first) − ℓ(other) + ℓ(neither) is zero.
    One other row that matters is enough if it may be `anywhere`.
    """
    axis, count = _row_count(model, name)
    if np.shape(model.program.data[name])[axis] < FEWEST_ROWS:
        if count not in model.program.data:
            return False
        with suppress(InputError, ValueError):
            return _rows_interact(model.on(_repeated(model, count), "`data`"), sites, name)
        return False
    rows = np.moveaxis(np.asarray(model.program.data[name]), axis, 0)
    is_integer = model.reading.variables[name].type.base == "int"

    def density(changes: Mapping[int, Floats]) -> Floats:
        changed = rows.astype(int if is_integer else float)
        for row, value in changes.items():
            changed[row] = value
        return _log_density(model, sites, {name: np.moveaxis(changed, 0, axis)})

    def changes(row: int) -> Iterator[tuple[Floats, Floats]]:
        for value in _other_values(rows, row):
            if np.isfinite(found := density({row: value})).all():
                yield value, found

    neither, firsts = density({}), list(changes(0))
    tolerance = INTERACTION_TOLERANCE * (1 + np.abs(neither).max())

    def interacts(others: Mapping[int, Floats], other: Floats) -> bool:
        gaps = (density({**others, 0: v}) - first - other + neither for v, first in firsts)
        # Sufficient statistics may drop a constant, so only the parameters' part counts.
        return any(np.ptp(gap) > tolerance for gap in gaps)

    if anywhere:  # Each of the others takes its neighbour's value.
        shifted = dict(enumerate(rows[:-1], 1))
        return interacts(shifted, density(shifted))
    # Two rows may well interact by being in one group, but a summary ties all of them.
    return all(
        any(interacts({row: value}, other) for value, other in islice(changes(row), 1))
        for row in {len(rows) - 1, len(rows) // 2, max(1, len(rows) // 3)}
    )


def _other_values(rows: Floats, row: int) -> Iterator[Floats]:
    """Yield values for a row that move the mean and spread, the maximum, and the minimum."""
    gaps = np.abs(rows.astype(float) - rows[row]).reshape(len(rows), -1).sum(axis=1)
    if gaps.any():
        yield rows[gaps.argmax()]
    least, most = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    yield most + np.maximum(most - least, 1)
    yield np.where(least > 0, least / 2, least - np.maximum(most - least, 1))
