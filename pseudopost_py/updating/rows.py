"""Which variables of some Stan data run over the rows, so that some rows can be taken."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Ints
from pseudopost_py.stan.names import name_list

Variables = str | Sequence[str] | Mapping[str, int]


class Axis:
    """The data variables that run over rows (or groups), and those that hold their number."""

    def __init__(
        self,
        data: Mapping[str, Any],
        variables: Variables,
        size: str | Sequence[str] | None,
        what: str,
    ) -> None:
        names = name_list(variables)
        self.axes = dict(variables) if isinstance(variables, Mapping) else dict.fromkeys(names, 0)
        self.sizes = name_list(size)
        if absent := [name for name in [*names, *self.sizes] if name not in data]:
            raise InputError(f"The data have no {listing(absent)}; they have {listing(data, 40)}.")
        self.arrays = {name: np.asarray(data[name]) for name in names}
        lengths = {name: data[name] for name in self.sizes}
        for name, axis in self.axes.items():
            if not -self.arrays[name].ndim <= axis < self.arrays[name].ndim:
                raise InputError(
                    f"`{name}` has shape {self.arrays[name].shape}, so no {what} to split."
                )
            lengths[name] = self.arrays[name].shape[axis]
        if any(np.ndim(n) for n in lengths.values()) or len({int(n) for n in lengths.values()}) > 1:
            found = listing(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(
                f"The numbers of {what} differ: {found}. Where they run along another axis, give "
                'it, as in {"X": 1}.'
            )
        self.length = int(next(iter(lengths.values()), 0))

    def take(self, chosen: Ints) -> dict[str, Any]:
        parts = {name: a.take(chosen, self.axes[name]) for name, a in self.arrays.items()}
        return parts | dict.fromkeys(self.sizes, len(chosen))


def row_axis(
    data: Mapping[str, Any], rows: Variables | None, size: str | Sequence[str] | None
) -> Axis:
    """Return the rows of `data`; by default, those of every array whose length is `size`."""
    if rows is None and size:
        count = Axis(data, (), size, "rows").length
        shapes = {name: np.shape(value) for name, value in data.items()}
        sizes = name_list(size)
        same = [
            k for k, v in data.items() if isinstance(v, Integral) and v == count and k not in sizes
        ]
        if same or any(count in shape[1:] for shape in shapes.values()):
            raise InputError(f"More than one dimension of the data is {count}. List the `rows`.")
        rows = [name for name, shape in shapes.items() if shape[:1] == (count,)]
    if not rows:
        raise InputError('Name the variables that have an entry per row, like `rows=["X", "y"]`.')
    return Axis(data, rows, size, "rows")
