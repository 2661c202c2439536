"""Gather the likelihood's terms into units."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.errors import listing
from pseudopost_py.language.reading import Reading
from pseudopost_py.model.cells import OutcomeSample, numbered
from pseudopost_py.model.placement import Placement
from pseudopost_py.model.traced import ADD_LOG_LIK, NoUnits, Traced
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.sparsity import components
from pseudopost_py.stan.program import Fold


class Units(NamedTuple):
    """How the terms make up the units.

    Attributes
    ----------
    fold
        The (term, unit, share) triples by which the evaluator adds terms into units.
    shape
        The units' shape. With several axes, they are a table's cells and not yet independent.
    kept
        For each row of the outcomes, whether it is a unit; None unless units are single rows.
    description
        What they are, such as "the rows of y".
    in_order
        False if some rows have no unit and some units no row, so that ids could be matched wrongly.
    """

    fold: Fold
    shape: tuple[int, ...]
    kept: Bools | None
    description: str
    in_order: bool


def find_units(traced: Traced, reading: Reading, sites: Bools, data: Mapping[str, Any]) -> Units:
    """Return the units of the terms of `sites`, or raise `NoUnits` with the reason."""
    try:
        return _units(Placement(traced, numbered(traced.shapes), reading, sites, data))
    except NoUnits:
        # Try each cell as a row: a multivariate density may take each column of a tall table.
        if any(len(shape) > 1 for shape in traced.shapes.values()):
            by_cell = Placement(traced, numbered(traced.shapes, by_cell=True), reading, sites, data)
            with suppress(NoUnits):
                if by_cell.are_multivariate():
                    return _units(by_cell)
        raise


def _units(placement: Placement) -> Units:
    """Make a unit of each connected component of the placement's graph."""
    placement.place_terms()
    table, rows = _table_of_cells(placement), placement.cells.rows
    used = np.arange(rows) if table else placement.used()
    term, node, share = _shares(placement, used)
    component = _components(placement.node_count, placement.links)
    grouped = placement.grouped or len(np.unique(component[used])) < len(used)
    # Groups come in the order in which the program takes them, and rows in their own.
    order = component[node] if grouped else used
    labels = order[np.sort(np.unique(order, return_index=True)[1])]
    if len(labels) < 2:
        problem = "ties all the rows together" if grouped else "has a single row"
        raise placement.refusal(placement.sites[placement.terms.site[0]], problem)
    unit = np.empty(placement.node_count, np.intp)
    unit[labels] = np.arange(len(labels))
    shares = np.column_stack([placement.terms.position[term], unit[component[node]], share])
    kind = "groups of rows" if grouped else "cells" if table else "rows"
    samples = (sample for sample in placement.cells.samples if len(_within(sample, used)))
    parts = [f"the {kind} of {' and '.join(sample.outcomes)}" for sample in samples]
    return Units(
        Fold(placement.listed_count, shares),
        shape=table.shape if table else (len(labels),),
        kept=None if grouped or placement.extra_units else np.isin(np.arange(rows), used),
        description=", then ".join([*parts, *dict.fromkeys(placement.extra_units)]),
        in_order=not placement.extra_units or int((used < rows).sum()) == rows,
    )


def _table_of_cells(placement: Placement) -> OutcomeSample | None:
    """Return the table whose cells are the units, if neither shape nor terms show its row axis."""
    samples = placement.cells.samples
    table = next((sample for sample in samples if len(sample.shape) > 1), None)
    if table is None or placement.has_multirow_terms or placement.links:
        return None
    if len(samples) > 1 or placement.extra_units:
        raise NoUnits(
            f"{listing(table.outcomes)} has shape {table.shape}, so it is unclear which entries "
            f"are independent, and how they go with the other outcomes. {ADD_LOG_LIK}"
        )
    return table


def _within(sample: OutcomeSample, nodes: Ints) -> Ints:
    """Return those of `nodes` that are rows of `sample`."""
    return nodes[(nodes >= sample.first) & (nodes < sample.first + sample.length)]


def _shares(placement: Placement, used: Ints) -> tuple[Ints, Ints, Floats]:
    """Return three arrays (term, node, share): which part of each term goes to which node."""
    placed = np.flatnonzero(placement.node >= 0)
    parts = [(placed, placement.node[placed], np.ones(len(placed))), *placement.shared]
    for term, sample in placement.spread:
        among = used if sample is None else _within(sample, used)
        # Equal parts for each row would need the sizes of the groups, which are not known.
        if not len(among) or (sample and placement.grouped and placement.unlinked):
            site = placement.sites[placement.terms.site[term]]
            raise placement.refusal(site, "has a term that belongs to no one row")
        parts.append((np.full(len(among), term), among, np.ones(len(among)) / len(among)))
    terms, nodes, shares = map(np.concatenate, zip(*parts, strict=True))
    return terms, nodes, shares


def _components(count: int, links: Sequence[tuple[Ints, Ints]]) -> Ints:
    """Label each node with the number of its connected component."""
    if not links:
        return np.arange(count)
    return components(count, *map(np.concatenate, zip(*links, strict=True)))
