"""What every design comes down to.

Every estimator has centred contributions x, one row a unit, and needs xᵀ W x. A design is that
n × n matrix W, which is applied and never formed, and the independent *pieces* that it sums over.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from pseudopost_py.adjust.designs.ids import group_totals
from pseudopost_py.errors import COMMAND_OPTIONS, InputError
from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Bools, Floats, Ints


class Pieces(NamedTuple):
    """One division of the units into independent pieces: clusters, PSUs, or the units themselves.

    Attributes
    ----------
    codes
        Each unit's piece; None if it is its own.
    factor
        What W multiplies the pieces' sum of squares by, such as G / (G − 1).
    copies
        How many identical pieces each one stands for.
    """

    codes: Ints | None = None
    factor: float = 1.0
    copies: Floats | float = 1.0

    def totals(self, x: Floats) -> Floats:
        return x if self.codes is None else group_totals(x, self.codes)


class Replicates(NamedTuple):
    """The (units, replicates) relative changes of the weights, and each replicate's factor."""

    changes: Floats
    factors: Floats

    def totals(self, x: Floats) -> Floats:
        totals: Floats = self.changes.T @ x
        return totals


@dataclass(frozen=True, eq=False)
class Kernel:
    """W for a given number of units.

    Attributes
    ----------
    wording, source
        For notes and for the methods paragraph.
    unit
        What a row of W is called. It takes the place of `{unit}` in `wording`.
    kind
        Which small-sample correction suits it; see `adjust.correction`.
    pieces
        One division for each way of clustering.
    sizes
        How many members of the sample each unit is: none outside a domain, or its count.
    """

    weigh: Callable[[Floats], Floats]
    wording: str
    kind: Literal["units", "clusters", "uncorrected", "survey", "lags", "cosines"]
    df: float = np.inf
    pieces: Sequence[Pieces] = (Pieces(),)
    sizes: Floats | None = None
    replicates: Replicates | None = None
    source: str = ""
    findings: Sequence[Finding] = ()
    unit: str = "unit"

    @property
    def description(self) -> str:
        """The design in words, for notes and for the methods paragraph."""
        return self.wording.format(unit=self.unit)

    def shares(self, units: int) -> Floats:
        """Return each unit's share of the sample."""
        return np.full(units, 1 / units) if self.sizes is None else self.sizes / self.sizes.sum()

    def centred(self, x: Floats) -> Floats:
        if self.sizes is not None:
            x = x * (self.sizes > 0)[:, None]
        centred: Floats = x - self.shares(len(x))[:, None] * x.sum(axis=0)
        return centred

    def apply(self, x: Floats) -> Floats:
        """Return W x, with the centring on both sides."""
        weighed = self.weigh(self.centred(x))
        weighed = weighed - self.shares(len(x)) @ weighed
        kept: Floats = weighed if self.sizes is None else weighed * (self.sizes > 0)[:, None]
        return kept

    def meat(self, x: Floats) -> Floats:
        """Return xᵀ W x."""
        product = x.T @ self.apply(x)
        symmetric: Floats = (product + product.T) / 2
        return symmetric

    def times(self, factor: float) -> Kernel:
        pieces = [each._replace(factor=factor * each.factor) for each in self.pieces]
        return replace(self, weigh=partial(_scaled, factor, self.weigh), pieces=pieces)


INDEPENDENT = Kernel(np.asarray, "independent {unit}s", "units")


class Dependence(ABC):
    """A statement of which units depend on each other."""

    @abstractmethod
    def kernel(self, units: int) -> Kernel:
        """Return W, or raise `InputError` if the design does not fit that many units."""

    def for_shape(self, shape: tuple[int, ...], name: str) -> Kernel:
        """Return W for the entries of `log_lik`, in Stan's order."""
        require_vector(shape, name)
        return self.kernel(int(np.prod(shape)))

    def of_some_rows(self, kept: Bools) -> Kernel:
        """Return W for the `kept` rows of the design; the others contribute nothing."""
        whole = self.kernel(len(kept))
        replicates = whole.replicates
        return replace(
            whole,
            weigh=partial(_of_kept_rows, whole.weigh, kept),
            pieces=[
                p if p.codes is None else p._replace(codes=p.codes[kept]) for p in whole.pieces
            ],
            sizes=None if whole.sizes is None else whole.sizes[kept],
            replicates=replicates and replicates._replace(changes=replicates.changes[kept]),
        )


def require_vector(shape: tuple[int, ...], name: str) -> None:
    """Refuse a matrix `log_lik`, whose units only a `Cluster` can declare."""
    if sum(size > 1 for size in shape) > 1:
        how = "--cluster" if "cluster" in COMMAND_OPTIONS else "`dependence=Cluster(...)`"
        raise InputError(
            f"`{name}` has shape {shape}, so it is unclear which entries are independent. Pass "
            f"{how} with an id for each row, or for each column."
        )


def _scaled(factor: float, weigh: Callable[[Floats], Floats], x: Floats) -> Floats:
    return factor * weigh(x)


def _of_kept_rows(weigh: Callable[[Floats], Floats], kept: Bools, x: Floats) -> Floats:
    padded = np.zeros((len(kept), *x.shape[1:]))
    padded[kept] = x
    return weigh(padded)[kept]
