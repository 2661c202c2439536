"""Names of scalars: CmdStan writes `Sigma.1.2` and `pair:2.1`, users `Sigma[1,2]`, `pair.2[1]`."""

import fnmatch
import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Ints

# Only a number after a point is a tuple's slot: brms has names like `b_Sepal.Length`.
_SLOTS = re.compile(r"(?:\.[1-9]\d*)+$")
BRMS_TERM = re.compile(r"(?:b|bs|bsp|bcs)_|(?:sd|cor)_.+__")
"""How brms starts the names that end in a term of the formula, such as a factor's level."""
# So the point of `b_dose2.5` is a decimal mark.
_DECIMAL = re.compile(rf"(?:{BRMS_TERM.pattern}).*\d\.\d+|.*\d\.\d{{2,}}")


def bracketed(header_name: str) -> str:
    """Turn a name from a Stan CSV header into the form that cmdstanpy shows."""
    if ":" in header_name:
        return ".".join(map(bracketed, header_name.split(":")))
    head, _, indices = header_name.partition(".")
    return f"{head}[{indices.replace('.', ',')}]" if indices else head


def variable_of(name: str) -> str:
    """Return the variable that a scalar belongs to."""
    head = name.partition("[")[0]
    return _SLOTS.sub("", head) if "." in head and not _DECIMAL.fullmatch(head) else head


def indices_of(name: str) -> list[str]:
    """Return a scalar's indices or labels; for a tuple, those of the array around it."""
    rest = name[len(variable_of(name)) :]
    return rest[1:].partition("]")[0].split(",") if rest.startswith("[") else []


def name_list(given: str | Iterable[str] | None) -> list[str]:
    """Return an argument that takes one name, several or none, as a list."""
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def is_pattern(name: str) -> bool:
    """In a pattern, `*` stands for any text and `?` for any one character."""
    return "*" in name or "?" in name


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the names that fit a pattern, in which brackets are those of an element."""
    fits = re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
    return list(filter(fits, names))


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

        A pattern stands for the variables that it fits or, if there are none, the elements.
        Raises `InputError`, listing the valid names, for one that is unknown.
        """
        columns: list[int] = []
        for given in name_list(wanted):
            spelt = given in self.variables or given in self.position  # labels may have spaces
            name = given if spelt else str(given).replace(" ", "")
            within = self.variables.get(variable_of(name))
            if not spelt and is_pattern(name):
                columns.extend(self._fitting(name))
            elif within is None:
                raise InputError(f"Unknown name {given!r}. Choose from: {listing(self._own, 40)}.")
            elif name in self.variables:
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

    @property
    def _own(self) -> list[str]:
        """The variables, without the sampler's columns."""
        return [name for name in self.variables if not name.endswith("__")]

    def _fitting(self, pattern: str) -> list[int]:
        if variables := matching(pattern, self._own):
            return [column for name in variables for column in self.variables[name].tolist()]
        if not (elements := matching(pattern, (name for name in self if not name.endswith("__")))):
            raise InputError(f"No name fits {pattern!r}. Choose from: {listing(self._own, 40)}.")
        return [self.position[name] for name in elements]
