"""How units depend on each other.

Every estimator has centred contributions x, one row a unit, and needs xᵀ W x. A design is nothing
more than that n × n matrix W, which is applied and never formed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.errors import COMMAND_OPTIONS, InputError, check_count
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Kernel:
    """W for a given number of units.

    `groupings` label the independent pieces, once for each way of clustering; none means that
    each unit is its own. `members` marks the units that take part, if not all do. `source`
    follows the description in the methods paragraph.
    """

    weigh: Callable[[Floats], Floats]
    description: str
    df: float = np.inf
    groupings: Sequence[Ints] = ()
    members: Bools | None = None
    source: str = ""

    def centred(self, x: Floats) -> Floats:
        mean: Floats = (x if self.members is None else x[self.members]).mean(axis=0)
        return x - mean if self.members is None else (x - mean) * self.members[:, None]

    def apply(self, x: Floats) -> Floats:
        """Return W x, with the centring on both sides."""
        return self.centred(self.weigh(self.centred(x)))

    def meat(self, x: Floats) -> Floats:
        """Return xᵀ W x."""
        product = x.T @ self.apply(x)
        return (product + product.T) / 2

    def effective_units(self, x: Floats) -> Floats:
        """Return (Σ a)² / Σ a² for each column, where a is a piece's sum of squares."""
        squares = self.centred(x) ** 2
        squares /= squares.sum(axis=0) + np.finfo(float).tiny
        shares = [group_totals(squares, codes) for codes in self.groupings] or [squares]
        with np.errstate(divide="ignore"):
            effective: Floats = 1 / np.max([np.einsum("gk,gk->k", a, a) for a in shares], axis=0)
            return effective


@lru_cache
def independent(factor: float = 1.0) -> Kernel:
    """Return W for independent units."""
    return Kernel(partial(np.multiply, factor), "independent units")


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
        return replace(
            whole,
            weigh=partial(_of_kept_rows, whole.weigh, kept),
            groupings=[codes[kept] for codes in whole.groupings],
            members=None if whole.members is None else whole.members[kept],
        )


def kernel_for(
    dependence: Dependence | None, shape: tuple[int, ...], name: str, units: Pointwise | None = None
) -> Kernel:
    """Return W for a `log_lik` of this shape; by default its entries are independent.

    Where some rows of the data are not among the model's `units`, a design may have them or not.
    """
    if dependence is None:
        require_vector(shape, name)
        return independent()
    if not isinstance(dependence, Dependence):
        raise InputError(
            "`dependence` must be a Cluster, HAC, Survey or ReplicateWeights. For cluster ids, "
            "pass `dependence=Cluster(ids)`."
        )
    kept = units.rows() if units else None
    try:
        return dependence.for_shape(shape, name)
    except InputError as refusal:
        if kept is None or kept.all():
            raise
        with suppress(InputError):
            return dependence.of_some_rows(kept)
        raise refusal from None


def _of_kept_rows(weigh: Callable[[Floats], Floats], kept: Bools, x: Floats) -> Floats:
    padded = np.zeros((len(kept), *x.shape[1:]))
    padded[kept] = x
    return weigh(padded)[kept]


def require_vector(shape: tuple[int, ...], name: str) -> None:
    """Refuse a matrix `log_lik`, whose units only a `Cluster` can declare."""
    if sum(size > 1 for size in shape) > 1:
        how = "--cluster" if "cluster" in COMMAND_OPTIONS else "`dependence=Cluster(...)`"
        raise InputError(
            f"`{name}` has shape {shape}, so it is unclear which entries are independent. Pass "
            f"{how} with an id for each row, or for each column."
        )


def codes_of(ids: ArrayLike, what: str) -> Ints:
    """Number the distinct labels from 0, keeping the shape; refuse missing ones."""
    labels = np.asarray(ids, dtype=None if hasattr(ids, "dtype") else object)
    if not labels.ndim:
        raise InputError(f"`{what}` needs one label for each unit, not the single value {ids!r}.")
    codes, levels = pd.factorize(labels.ravel())
    blank = [
        code for code, level in enumerate(levels) if isinstance(level, str) and not level.strip()
    ]
    if (gaps := (codes < 0) | np.isin(codes, blank)).any():
        raise InputError(
            f"`{what}` is missing for {gaps.sum()} units; the first is unit {gaps.argmax() + 1}."
        )
    return codes.reshape(labels.shape)


def check_length(values: np.ndarray, units: int, what: str) -> None:
    """Refuse `values` unless there is one for each unit."""
    if values.shape != (units,):
        found = f"length {len(values)}" if values.ndim == 1 else f"shape {values.shape}"
        raise InputError(
            f"`{what}` has {found}, but there are {units} units; it needs one for each."
        )


def crossed(*groupings: Ints) -> Ints:
    """Return the codes of the intersections of groupings."""
    codes = groupings[0]
    for other in groupings[1:]:
        codes = pd.factorize(codes * (other.max() + 1) + other)[0]
    return codes


def group_totals(x: Floats, codes: Ints) -> Floats:
    """Return the sums of rows by group."""
    from scipy.sparse import csc_array

    totals: Floats = csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ x
    return totals


class Cluster(Dependence):
    """Units are dependent within clusters, and independent between them.

    Parameters
    ----------
    *ids
        A label for each unit: strings, numbers or categories. Several vectors give multi-way
        clustering (Cameron, Gelbach & Miller 2011). For a matrix `log_lik`, give a label for each
        row, for each column or for each entry.
    small_sample
        Scale by G / (G − 1), and use t intervals on G − 1 degrees of freedom.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.Cluster(["a", "a", "b", "c"]).kernel(4).df
    2
    """

    def __init__(self, *ids: ArrayLike, small_sample: bool = True) -> None:
        if not ids:
            raise InputError("`Cluster` needs at least one vector of ids.")
        ways = [way for each in ids for way in _columns(each)]
        self.codes = [codes_of(way, "ids") for way in ways]
        self.small_sample = small_sample

    def for_shape(self, shape: tuple[int, ...], name: str) -> Kernel:
        return self._kernel([_per_entry(codes, shape, name) for codes in self.codes])

    def kernel(self, units: int) -> Kernel:
        return self.for_shape((units,), "log_lik")

    def of_some_rows(self, kept: Bools) -> Kernel:
        """A cluster with none of them does not count."""
        ways = [_per_entry(codes, kept.shape, "ids")[kept] for codes in self.codes]
        return self._kernel([codes_of(way, "ids") for way in ways])

    def _kernel(self, ways: list[Ints]) -> Kernel:
        counts = [int(codes.max()) + 1 for codes in ways]
        if min(counts) < 2:
            raise InputError("The cluster ids are all the same; a variance needs at least two.")
        terms = []
        for order in range(1, len(ways) + 1):
            for subset in combinations(ways, order):
                codes = crossed(*subset)
                factor = (codes.max() + 1) / codes.max() if self.small_sample else 1.0
                terms.append(((-1) ** (order + 1) * factor, codes))
        df = min(counts) - 1 if self.small_sample else np.inf
        description = f"{' by '.join(map(str, counts))} clusters"
        source = " ($cameron2011)" if len(ways) > 1 else " ($liang1986)"
        return Kernel(partial(_clustered, terms), description, df, ways, source=source)


def _columns(ids: ArrayLike) -> list[ArrayLike]:
    return [column for _, column in ids.items()] if isinstance(ids, pd.DataFrame) else [ids]


def _clustered(terms: list[tuple[float, Ints]], x: Floats) -> Floats:
    parts = [(factor * group_totals(x, codes))[codes] for factor, codes in terms]
    return sum(parts[1:], parts[0])


def _per_entry(codes: Ints, shape: tuple[int, ...], name: str) -> Ints:
    """Spread ids over the entries of `log_lik`, in Stan's column-major order."""
    shape = tuple(size for size in shape if size > 1)
    codes = np.atleast_1d(codes.squeeze())
    if len(shape) == 1:
        check_length(codes, shape[0], "ids")
    if codes.shape == shape:
        return codes.ravel(order="F")
    if codes.ndim == 1 and len(codes) in shape:
        axis = shape.index(len(codes))
        spread: Ints = codes[np.indices(shape)[axis].ravel(order="F")]
        return spread
    if codes.shape == (np.prod(shape),):
        # Stan and NumPy flatten in opposite orders. Only one makes whole rows or columns clusters.
        readings = [codes.reshape(shape, order=order) for order in ("F", "C")]
        whole = [r for r in readings if any(not np.ptp(r, axis=a).any() for a in range(r.ndim))]
        if len(whole) == 1:
            return whole[0].ravel(order="F")
    raise InputError(
        f"It is unclear how ids of shape {codes.shape} lie over `{name}`, which has shape {shape}. "
        "Give one id for each row, or an array of that same shape."
    )


@dataclass(frozen=True)
class HAC(Dependence):
    """Units are a time series, in order; Bartlett weights (Newey & West 1987).

    Parameters
    ----------
    lag
        The longest lag with any weight. Default: ⌊4 (n / 100)^(2/9)⌋.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.HAC().kernel(100).description
    'a time series with Bartlett weights up to lag 4'
    """

    lag: int | None = None

    def __post_init__(self) -> None:
        if self.lag is not None:
            check_count("lag", self.lag, 0)

    def kernel(self, units: int) -> Kernel:
        lag = int(4 * (units / 100) ** (2 / 9)) if self.lag is None else self.lag
        if lag >= units:
            raise InputError(f"`lag` is {lag}, but the series has only {units} units.")
        description = f"a time series with Bartlett weights up to lag {lag}"
        return Kernel(partial(_bartlett, lag), description, source=" ($newey1987)")


def _bartlett(lag: int, x: Floats) -> Floats:
    """The triangular window is a moving sum taken twice, which costs the same at any lag."""
    for padding in (lag + 1, lag), (1, 0):
        running = np.cumsum(np.pad(x, (padding, (0, 0))), axis=0)
        x = running[lag + 1 :] - running[: -lag - 1]
    return x / (lag + 1)
