"""`Draws`: the one form that every kind of fit is turned into."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.names import Names


class Store(Protocol):
    """Where the values are kept: in memory, or in files too large for it."""

    def columns(self, columns: Ints) -> Floats:
        """Return all draws of `columns`, as (draws, columns). Callers do not write to it."""

    def blocks(self, columns: Ints) -> Iterator[Floats]:
        """Yield the same rows in order, in blocks of bounded size."""


@dataclass(frozen=True)
class InMemory:
    """A (draws, columns) array."""

    values: Floats

    def columns(self, columns: Ints) -> Floats:
        if len(columns) and (np.diff(columns) == 1).all():
            return self.values[:, columns[0] : columns[-1] + 1]
        return self.values[:, columns]

    def blocks(self, columns: Ints) -> Iterator[Floats]:
        yield self.columns(columns)


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws, chain after chain, without warm-up.

    Attributes
    ----------
    names
        One bracketed name per column. A variable's elements are in Stan's column-major order.
        Sampler columns keep Stan's names (`lp__`, `divergent__`).
    store
        The values.
    chain_lengths
        Draws in each chain.
    seed, stan_version
        From the CSV header, where there is one. The seed fixes random transformed data.
    origin
        `"mcmc"`, or the kind of result that the draws came from: `"cut"`, `"semi-modular"`,
        `"update"` or `"shards"`.
    coords
        For draws from ArviZ: each variable's dimensions after chain and draw, in order, with
        their coordinates, as `{"theta": {"school": ["A", "B"]}}`.
    reordered
        Whether a table's rows had to be sorted, so that an unlabelled array cannot be matched.
    is_table
        Whether they came as a table that Stan did not write, where NaN may be an empty cell.
    findings
        What was doubtful when they were read.
    """

    names: Names
    store: Store
    chain_lengths: tuple[int, ...]
    seed: int | None = None
    stan_version: tuple[int, ...] | None = None
    origin: str = "mcmc"
    coords: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)
    reordered: bool = False
    is_table: bool = False
    findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return sum(self.chain_lengths)

    @property
    def is_modular(self) -> bool:
        """Whether they are of a cut or semi-modular posterior, which is no one model's."""
        return self.origin in ("cut", "semi-modular")

    @property
    def variables(self) -> list[str]:
        """The variables, without the sampler's columns."""
        return [name for name in self.names.variables if not name.endswith("__")]

    def values(self, wanted: str | Sequence[str]) -> Floats:
        """Return the draws of variables or elements, as (draws, scalars)."""
        return self.store.columns(self.names.select(wanted))

    def frame(self, wanted: str | Sequence[str]) -> pd.DataFrame:
        """Return the same with labelled columns."""
        columns = self.names.select(wanted)
        return pd.DataFrame(self.store.columns(columns), columns=list(self.names.take(columns)))

    def take(self, variables: Sequence[str], rows: Ints) -> Draws:
        """Return some variables at `rows`, which are in order, so that each stays in its chain."""
        columns = self.names.select(variables)
        lengths = np.diff(np.searchsorted(rows, np.cumsum([0, *self.chain_lengths])))
        values = InMemory(self.store.columns(columns)[rows])
        coords = {name: self.coords[name] for name in variables if name in self.coords}
        chains = tuple(int(n) for n in lengths if n)
        return Draws(self.names.take(columns), values, chains, coords=coords)


ORIGIN = "pseudopost_origin"
"""The CSV comment, and the ArviZ attribute, that keep `origin`: an export is no plain fit."""


@runtime_checkable
class HasDraws(Protocol):
    """A result of this package, which is accepted wherever a fit is."""

    def as_draws(self, method: str | None = None) -> Draws: ...
