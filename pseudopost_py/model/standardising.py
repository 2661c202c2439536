"""Refuse a program that standardises its data, whose parameters change meaning between batches."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.language.outcomes import running
from pseudopost_py.model.model import Model
from pseudopost_py.model.thresholds import FEWEST_ROWS, INTERACTION_POINTS, INTERACTION_TOLERANCE
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target


def refuse_standardising(model: Model, sites: Bools) -> None:
    """Raise if the terms of `sites` use a summary of the data that ties its rows together.

    The data flow shows which data are summarised. Sufficient statistics are summaries too, but
    leave the log-likelihood a sum over rows. So the test is whether the effect of changing one row
    depends on the others.
    """
    flow = model.flow(sites)
    summarised = (flow.summaries | flow.values & _with_a_baseline(model)) & model.reading.containers
    for name, variable in model.reading.in_block("data").items():
        if name not in summarised or not variable.type.is_numeric:
            continue
        if np.size(model.program.data.get(name, ())) and _rows_interact(model, sites, name):
            raise InputError(
                f"The model centres, scales or decomposes `{name}` using all its rows, so its "
                "parameters mean something else in each batch of data. Standardise beforehand, "
                "with the same constants for every batch (in brms, write `0 + Intercept`), or "
                "update with `data` and `all_data`."
            )


def _with_a_baseline(model: Model) -> set[str]:
    """Name the data of which the program picks out the first row, as in `time - time[1]`."""
    blocks, counts = model.reading.blocks, model.row_counts
    nodes = list(running(blocks))
    nodes += blocks["transformed data"].walk() if "transformed data" in blocks else ()
    return {
        picked.name
        for node in nodes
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


def _repeated(model: Model, count: str) -> dict[str, Any]:
    """Return the data with each row repeated, where the integer named `count` counts the rows."""
    data = dict(model.program.data)
    for name, variable in model.reading.in_block("data").items():
        for axis in (k for k, size in enumerate(variable.sizes) if size.name == count):
            data[name] = np.repeat(data.get(name, np.empty(0)), FEWEST_ROWS, axis)
    return data | {count: FEWEST_ROWS * data[count]}


def _rows_interact(model: Model, sites: Bools, name: str) -> bool:
    """Say whether changing the first row of `name` alters the effect of changing other rows.

    For a sum over rows, the second difference ℓ(both) − ℓ(first) − ℓ(other) + ℓ(neither) is zero.
    """
    axis, count = _row_count(model, name)
    if np.shape(model.program.data[name])[axis] < FEWEST_ROWS:
        if count not in model.program.data:
            return False
        with suppress(InputError, ValueError):
            return _rows_interact(model.on(_repeated(model, count), "`data`"), sites, name)
        return False
    rows = np.moveaxis(np.asarray(model.program.data[name]), axis, 0)
    is_integer, term = model.reading.variables[name].type.base == "int", model.term(sites)
    finite = np.isfinite(model.totals).all(axis=1)
    points = model.points[np.argsort(~finite, kind="stable")[:INTERACTION_POINTS]]

    def density(changes: Mapping[int, Floats]) -> Floats:
        changed = rows.astype(int if is_integer else float)
        for row, value in changes.items():
            changed[row] = value
        program: Program = model.program.with_data({name: np.moveaxis(changed, 0, axis)})
        with suppress(InputError):  # The changed data may break a constraint.
            if program.parameters == model.program.parameters:
                return Target([term._replace(program=program)], constants=True).log_density(
                    points, strict=False
                )
        return np.full(len(points), np.nan)

    def changes(row: int) -> Iterator[tuple[Floats, Floats]]:
        for value in _other_values(rows, row):
            if np.isfinite(found := density({row: value})).all():
                yield value, found

    neither, firsts = density({}), list(changes(0))
    tolerance = INTERACTION_TOLERANCE * (1 + np.abs(neither).max())

    def interacts(row: int) -> bool:
        for value, other in changes(row):
            gaps = (density({0: v, row: value}) - first - other + neither for v, first in firsts)
            # Sufficient statistics may drop a constant, so only the parameters' part counts.
            return any(np.ptp(gap) > tolerance for gap in gaps)
        return False

    # Two rows may well interact by being in one group, but a summary ties all of them.
    return all(interacts(row) for row in {len(rows) - 1, len(rows) // 2, max(1, len(rows) // 3)})


def _other_values(rows: Floats, row: int) -> Iterator[Floats]:
    """Yield values for a row that move the mean and spread, the maximum, and the minimum."""
    gaps = np.abs(rows.astype(float) - rows[row]).reshape(len(rows), -1).sum(axis=1)
    if gaps.any():
        yield rows[gaps.argmax()]
    least, most = rows.min(axis=0).astype(float), rows.max(axis=0).astype(float)
    yield most + np.maximum(most - least, 1)
    yield np.where(least > 0, least / 2, least - np.maximum(most - least, 1))
