"""Provenance: which cells (scalar elements) of the outcomes a value was computed from.

Cells are numbered row by row, and a set of them is approximated by the interval from its first to
its last. A scalar has two such intervals: of its *direct* cells, whose values it is computed from,
and of its *indirect* ones, which enter by an index, a condition or a summary. In `y[3] - mean(y)`,
cell 3 is direct and all cells are indirect.

The intervals are stored as four integers, (−first, last, −first, last), so that a union is an
elementwise maximum. A container's provenance has its shape, and then that axis of four. One that
lacks the container's axes holds for every element.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pseudopost_py.numerics.arrays import Ints

Provenance = Ints
Index = int | slice | Ints

ABSENT = -(2**62)  # Both ends of an empty interval, which any maximum replaces.
NOTHING: Provenance = np.full(4, ABSENT)


def of_cells(cells: Ints) -> Provenance:
    """Return the provenance of an outcome itself, from the numbers of its cells."""
    absent = np.full_like(cells, ABSENT)
    return np.stack([-cells, cells, absent, absent], axis=-1)


def joined(*parts: Provenance) -> Provenance:
    """Return the elementwise union."""
    return reduce(np.maximum, parts)


def overall(of: Provenance, keep: int = 0) -> Provenance:
    """Return the union over all but the first `keep` axes."""
    if of.ndim - 1 <= keep:
        return of
    union: Provenance = of.max(axis=tuple(range(keep, of.ndim - 1)), initial=ABSENT)
    return union


def span(of: Provenance) -> Ints:
    """Return (−first, last) of the direct cells or, where there are none, of the others."""
    return np.where(of[..., 1:2] >= 0, of[..., :2], of[..., 2:])


def indirect(of: Provenance) -> Provenance:
    """Return what passes on from an index or a condition."""
    result = np.full_like(of, ABSENT)
    result[..., 2:] = span(of)
    return result


def summarised(of: Provenance, cells_per_row: int) -> Provenance:
    """Make cells from several rows indirect, so that `y[i] - mean(y)` stays in row i."""
    several = -of[..., :1] // cells_per_row < of[..., 1:2] // cells_per_row
    return np.where(several, indirect(of), of)


def selected(of: Provenance, indices: Sequence[Index]) -> Provenance:
    """Index as Stan does, where several arrays of indices select a block."""
    if of.ndim == 1:
        return of
    for axis in reversed(range(len(indices))):
        of = of[(*[slice(None)] * axis, indices[axis])]
    return of


def store(into: Provenance, indices: Sequence[Index], value: Provenance) -> None:
    """Assign as Stan does."""
    if not any(isinstance(index, np.ndarray) for index in indices):
        into[tuple(indices)] = value
        return
    every = [np.arange(size) for size in into.shape[: len(indices)]]
    chosen = [axis[index] for axis, index in zip(every, indices, strict=True)]
    block = np.ix_(*map(np.atleast_1d, chosen))
    shape = [len(axis) for axis in chosen if axis.ndim] + list(into.shape[len(indices) :])
    into[block] = np.broadcast_to(value, shape).reshape(into[block].shape)


def product(left: Provenance, right: Provenance) -> Provenance:
    """Return the provenance of a matrix product, in which one side may be a vector."""
    rows = overall(left, 1) if left.ndim == 3 else overall(left)
    columns = overall(right.swapaxes(0, 1), 1) if right.ndim == 3 else overall(right)
    return joined(rows[:, None] if rows.ndim == columns.ndim == 2 else rows, columns)


def _column_major(x: Provenance) -> Provenance:
    return _transposed(x).reshape(-1, 4)


def _transposed(x: Provenance) -> Provenance:
    return x.swapaxes(0, 1) if x.ndim == 3 else x


def _part(start: int, length: int) -> slice:
    return slice(start - 1, start - 1 + length)


def _appended(axis: int) -> Callable[..., Provenance]:
    def append(*parts: Provenance, shape: tuple[int, ...]) -> Provenance:
        other = (*shape[:axis], -1, *shape[axis + 1 :], 4) if len(shape) > 1 else (-1, 4)
        return np.concatenate([part.reshape(other) for part in parts], axis * (len(shape) > 1))

    return append


def _to_matrix(x: Provenance, *sizes: int, shape: tuple[int, ...]) -> Provenance:
    if not sizes or sizes[2:] == (0,):
        return x.reshape(*shape, 4)
    return _transposed(_column_major(x).reshape(*shape[::-1], 4))


# Built-in functions that only move elements about. Each takes the provenances of the arguments
# that are moved, then the integer arguments, and the result's shape; the result may be broadcast.
# The number says how many leading arguments are moved.
REARRANGEMENTS: dict[str, tuple[int, Callable[..., Any]]] = {
    "transpose": (1, lambda x, shape: _transposed(x)),
    "to_vector": (1, lambda x, shape: _column_major(x)),
    "to_row_vector": (1, lambda x, shape: _column_major(x)),
    "to_array_1d": (1, lambda x, shape: x.reshape(-1, 4)),  # A matrix is transposed beforehand.
    "to_array_2d": (1, lambda x, shape: x),
    "to_matrix": (1, _to_matrix),
    "reverse": (1, lambda x, shape: x[::-1]),
    "head": (1, lambda x, n, shape: x[:n]),
    "tail": (1, lambda x, n, shape: x[len(x) - n :]),
    "segment": (1, lambda x, i, n, shape: x[_part(i, n)]),
    "row": (1, lambda x, i, shape: x[i - 1]),
    "col": (1, lambda x, j, shape: x[:, j - 1]),
    "sub_row": (1, lambda x, i, j, n, shape: x[i - 1, _part(j, n)]),
    "sub_col": (1, lambda x, i, j, n, shape: x[_part(i, n), j - 1]),
    "block": (1, lambda x, i, j, m, n, shape: x[_part(i, m), _part(j, n)]),
    "diagonal": (1, lambda x, shape: np.diagonal(x).T),
    "rep_array": (1, lambda x, *sizes, shape: x),
    "rep_vector": (1, lambda x, n, shape: x),
    "rep_row_vector": (1, lambda x, n, shape: x),
    "rep_matrix": (1, lambda x, *sizes, shape: x),  # A vector is made a column beforehand.
    "append_row": (2, _appended(0)),
    "append_col": (2, _appended(1)),
    "append_array": (2, lambda x, y, shape: np.concatenate([x, y])),
}
