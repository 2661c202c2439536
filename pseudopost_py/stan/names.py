"""Names of scalars: CmdStan writes `Sigma.1.2` and `pair:2.1`, users `Sigma[1,2]`, `pair.2[1]`."""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Ints

# Only a number after a point is a tuple's slot: brms has names like `b_Sepal.Length`.
_SLOTS = re.compile(r"(?:\.[1-9]\d*)+$")


def bracketed(header_name: str) -> str:
    """Turn a name from a Stan CSV header into the form that cmdstanpy shows."""
    if ":" in header_name:
        return ".".join(map(bracketed, header_name.split(":")))
    head, _, indices = header_name.partition(".")
    return f"{head}[{indices.replace('.', ',')}]" if indices else head


def variable_of(name: str) -> str:
    """Return the variable that a scalar belongs to."""
    head = name.partition("[")[0]
    return _SLOTS.sub("", head) if "." in head else head


def indices_of(name: str) -> list[str]:
    """Return a scalar's indices or labels; for a tuple, those of the array around it."""
    rest = name[len(variable_of(name)) :]
    return rest[1:].partition("]")[0].split(",") if rest.startswith("[") else []


class Names(tuple[str, ...]):
    """Bracketed names of columns, with look-up by variable and by element."""

    @cached_property
    def position(self) -> dict[str, int]:
        """The column of each scalar."""
        return dict(zip(self, range(len(self)), strict=True))

    @cached_property
    def variables(self) -> dict[str, Ints]:
        """The columns of each variable, in order of appearance."""
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self):
            columns.setdefault(variable_of(name), []).append(column)
        return {variable: np.array(found) for variable, found in columns.items()}

    def shape(self, variable: str) -> tuple[int, ...]:
        """Return a variable's dimensions; for a tuple, those of the array around it.

        An axis numbered from 1 is as long as its highest index. Where there are labels, as in
        brms's `r_site[101,Intercept]`, or indices from 0, the distinct ones are counted.
        """
        columns = self.variables[variable]
        last = indices_of(self[columns[-1]])
        if all(map(str.isdecimal, last)) and prod(map(int, last)) == len(columns):
            return tuple(map(int, last))
        axes = [set(axis) for axis in zip(*(indices_of(self[c]) for c in columns), strict=False)]
        if axes and axes[-1] == {"real", "imag"}:
            axes.pop()
        if all(index.isdecimal() and int(index) for axis in axes for index in axis):
            return tuple(max(map(int, axis)) for axis in axes)
        return tuple(map(len, axes))

    def columns_of(self, variables: Container[str]) -> Ints:
        """Return the columns that belong to any of `variables`, in their own order."""
        return np.flatnonzero([variable_of(name) in variables for name in self])

    def take(self, columns: Iterable[int]) -> Names:
        """Return the names of `columns`."""
        return Names(self[column] for column in columns)

    def select(self, wanted: str | Sequence[str]) -> Ints:
        """Return the columns of variables, elements or tuple slots, in the order asked, once each.

        Raises `InputError`, listing the valid names, for one that is unknown.
        """
        columns: list[int] = []
        for given in [wanted] if isinstance(wanted, str) else wanted:
            spelt = given in self.variables or given in self.position  # labels may have spaces
            name = given if spelt else str(given).replace(" ", "")
            within = self.variables.get(variable_of(name))
            if within is None:
                valid = (known for known in self.variables if not known.endswith("__"))
                raise InputError(f"Unknown name {given!r}. Choose from: {listing(valid, 40)}.")
            if name in self.variables:
                columns.extend(within.tolist())
            elif name in self.position:
                columns.append(self.position[name])
            elif found := [c for c in within if self[c].startswith((f"{name}[", f"{name}."))]:
                columns.extend(found)
            else:
                raise InputError(
                    f"Unknown element {given!r}. `{variable_of(name)}` runs from "
                    f"{self[within[0]]} to {self[within[-1]]}."
                )
        return np.array(list(dict.fromkeys(columns)), dtype=np.intp)
