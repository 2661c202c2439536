"""Number the cells (scalar elements) of the outcomes row by row, for a traced run to follow.

With `vector[N] x` and `matrix[N, 2] y` observed, each row has three cells: x[i], y[i, 1] and y[i,
2]. Outcomes of another length are a separate sample, whose rows come after these.
"""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.provenance import Provenance, of_cells

Shape = tuple[int, ...]


class OutcomeSample(NamedTuple):
    """Outcomes that share their rows, which are numbered from `first`.

    `shape` has one axis unless each cell of a table is taken as a row.
    """

    outcomes: list[str]
    first: int
    shape: Shape

    @property
    def length(self) -> int:
        return prod(self.shape)


class Cells(NamedTuple):
    """The numbering: cell c lies in row c // `per_row`, the width of the widest sample."""

    samples: list[OutcomeSample]
    per_row: int
    provenances: dict[Variable, Provenance]

    @property
    def rows(self) -> int:
        return sum(sample.length for sample in self.samples)


def row_axis(shape: Shape, lengths: set[int]) -> int | None:
    """Return the axis of an outcome's rows, or None if its shape leaves that open.

    It is the first, if that is the longest; or the one as long as a plain vector among the
    outcomes, whose `lengths` are given. Axes of length 1 do not count.
    """
    first, *others = [axis for axis, size in enumerate(shape) if size != 1] or [0]
    if all(shape[axis] < shape[first] for axis in others):
        return first
    matching = [axis for axis in (first, *others) if shape[axis] in lengths]
    return matching[0] if len(matching) == 1 else None


def numbered(shapes: Mapping[Variable, Shape], *, by_cell: bool = False) -> Cells:
    """Number the cells of outcomes of these shapes. `by_cell` makes each cell of a table a row."""
    shapes = {outcome: shape for outcome, shape in shapes.items() if prod(shape)}
    vectors = {prod(shape) for shape in shapes.values() if prod(shape) == max(shape)}
    groups: dict[Shape, list[tuple[Variable, int | None]]] = {}
    for outcome, shape in shapes.items():
        axis = None if by_cell and prod(shape) > max(shape) else row_axis(shape, vectors)
        groups.setdefault(shape if axis is None else (shape[axis],), []).append((outcome, axis))
    widths = [sum(prod(shapes[v]) for v, _ in each) // prod(key) for key, each in groups.items()]
    cells = Cells([], max(widths, default=1), {})
    for rows_shape, members in groups.items():
        sample, column = OutcomeSample([v.name for v, _ in members], cells.rows, rows_shape), 0
        starts = (sample.first + np.arange(sample.length)) * cells.per_row
        for outcome, axis in members:
            shape = shapes[outcome]
            width = prod(shape) // sample.length
            numbers = starts[:, None] + column + np.arange(width)
            if axis is None:  # In Stan's order, which is that of a matrix `log_lik`.
                numbers = numbers.reshape(shape, order="F")
            else:
                numbers = numbers.reshape(shape[axis], *shape[:axis], *shape[axis + 1 :])
                numbers = np.moveaxis(numbers, 0, axis)
            cells.provenances[outcome], column = of_cells(numbers), column + width
        cells.samples.append(sample)
    return cells
