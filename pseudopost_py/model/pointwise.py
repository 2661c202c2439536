"""Each unit's log-likelihood as a function of the parameters: declared, or derived from terms."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod

import numpy as np

from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.model.traced import ADD_LOG_LIK
from pseudopost_py.model.units import Units
from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Bools, Floats
from pseudopost_py.stan.program import Program

_ALL = slice(None)


class Pointwise(ABC):
    """`name` is what messages call the entries, and `description` says what a unit is."""

    def __init__(
        self, program: Program, name: str, shape: tuple[int, ...], description: str
    ) -> None:
        self.program, self.name, self.shape, self.description = program, name, shape, description
        self.size = prod(shape)

    @property
    def numbers(self) -> Sequence[int]:
        """The units' numbers in messages, counted from 1."""
        return range(1, self.size + 1)

    def rows(self) -> Bools | None:
        """Say of each row of the outcomes whether it is a unit, so that ids can be matched."""
        return None

    @abstractmethod
    def at(self, u: Floats, part: slice = _ALL) -> Floats:
        """Return (rows, units) for a `part` of the units, with NaN where Stan rejects the row."""

    @property
    def rows_at_once(self) -> int:
        return max(1, VALUES_AT_ONCE // self.size)

    def total(self, u: Floats) -> Floats:
        """Return the sum over units; −inf where Stan rejects the row."""
        step = self.rows_at_once
        sums = np.concatenate(
            [self.at(u[at : at + step]).sum(axis=1) for at in range(0, len(u), step)]
        )
        return np.where(np.isnan(sums), -np.inf, sums)


class Declared(Pointwise):
    """The entries of a variable that the program computes, such as `log_lik`."""

    def __init__(self, program: Program, name: str) -> None:
        super().__init__(program, name, program.names.shape(name), f"the entries of {name}")

    def at(self, u: Floats, part: slice = _ALL) -> Floats:
        """Rows share a seed, so that random numbers cancel in differences."""
        columns = self.program.names.variables[self.name][part]
        return self.program.constrain(u, columns, strict=False)


class Derived(Pointwise):
    """Sums of the likelihood's terms, with their weights and constants."""

    def __init__(self, program: Program, units: Units, weights: Floats, sites: int) -> None:
        super().__init__(program, "log-likelihood", units.shape, units.description)
        self.units, self.weights, self.sites = units, weights, sites

    @property
    def numbers(self) -> Sequence[int]:
        kept = self.units.kept
        return super().numbers if kept is None or kept.all() else list(np.flatnonzero(kept) + 1)

    def rows(self) -> Bools | None:
        if not self.units.in_order:
            raise InputError(
                f"The units are {self.description}, which is not the order of the data, so a "
                "design cannot be matched to them. Give the program a `log_lik` in row order."
            )
        return self.units.kept

    def at(self, u: Floats, part: slice = _ALL) -> Floats:
        fold, wanted = self.units.fold, range(self.size)[part]
        if len(wanted) < self.size:
            within = (fold.shares[:, 1] >= wanted.start) & (fold.shares[:, 1] < wanted.stop)
            fold = fold._replace(shares=fold.shares[within] - [0, wanted.start, 0])
        values = self.program.sums(u, self.weights, len(wanted), fold)
        # A row fails if Stan rejects it, or if its terms are not the ones that `fold` expects.
        failed = u[np.isnan(values).all(axis=1)]
        if not np.isnan(self.program.sums(failed, self.weights, self.sites)).any(axis=1).all():
            raise ComputationError(
                "The likelihood has other terms in one draw than in another, because a "
                f"parameter decides which statements run. {ADD_LOG_LIK}"
            )
        return values
