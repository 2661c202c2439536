"""Names of scalars: CmdStan writes `Sigma.1.2` and `pair:2.1`, users `Sigma[1,2]`, `pair.2[1]`."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from pseudopost_py.arrays import Ints
from pseudopost_py.errors import InputError, listing


def bracketed(header_name: str) -> str:
    """Turn a name from a Stan CSV header into the form that cmdstanpy shows."""
    if ":" not in header_name:  # nearly all names, and there may be 100,000
        head, _, indices = header_name.partition(".")
        return f"{head}[{indices.replace('.', ',')}]" if indices else head
    slots = (slot.partition(".") for slot in header_name.split(":"))
    return ".".join(
        f"{head}[{indices.replace('.', ',')}]" if indices else head for head, _, indices in slots
    )


def variable_of(name: str) -> str:
    """Return the variable that a scalar belongs to."""
    return name.partition("[")[0].partition(".")[0]


class Names(tuple[str, ...]):
    """Bracketed names of columns, with look-up by variable and by element."""

    @cached_property
    def position(self) -> dict[str, int]:
        """The column of each scalar."""
        return {name: column for column, name in enumerate(self)}

    @cached_property
    def variables(self) -> dict[str, Ints]:
        """The columns of each variable, in order of appearance."""
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self):
            columns.setdefault(variable_of(name), []).append(column)
        return {variable: np.array(found) for variable, found in columns.items()}

    def shape(self, variable: str) -> tuple[int, ...]:
        """Return a variable's dimensions; for a tuple, those of the array around it."""
        last = self[self.variables[variable][-1]].partition(".")[0]
        indices = last.partition("[")[2].rstrip("]").split(",")
        return tuple(int(index) for index in indices if index.isdigit())

    def take(self, columns: Iterable[int]) -> "Names":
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
                raise InputError(
                    f"Unknown name {given!r}. Choose from: {listing(self.variables, 40)}."
                )
            if name in self.position:
                columns.append(self.position[name])
            elif found := [c for c in within if self[c].startswith((f"{name}[", f"{name}."))]:
                columns.extend(found)
            else:
                raise InputError(
                    f"Unknown element {given!r}. `{variable_of(name)}` runs from "
                    f"{self[within[0]]} to {self[within[-1]]}."
                )
        return np.array(list(dict.fromkeys(columns)), dtype=np.intp)
