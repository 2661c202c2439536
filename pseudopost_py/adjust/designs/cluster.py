"""Clusters, in one way or several."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.adjust.designs.ids import check_length, codes_of, counted, crossed, group_totals
from pseudopost_py.adjust.designs.kernel import Dependence, Kernel, Pieces
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Bools, Floats, Ints


class Cluster(Dependence):
    """Units are dependent within clusters, and independent between them.

    Parameters
    ----------
    *ids
        A label for each unit: strings, numbers or categories. Several vectors give multi-way
        clustering (Cameron, Gelbach & Miller 2011). For a matrix `log_lik`, give a label for each
        row, for each column or for each entry. If it is square, tell rows from columns by the
        shape: `ids[:, None]` or `ids[None, :]`.
    small_sample
        False leaves out every small-sample correction, and gives normal intervals.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.Cluster(["a", "a", "b", "c"]).kernel(4).description
    '3 clusters of 1 to 2 units'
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
        ways = _outermost(ways)
        fewest = min(int(codes.max()) + 1 for codes in ways)
        if fewest < 2:
            raise InputError("The cluster ids are all the same; a variance needs at least two.")
        terms = []
        for order in range(1, len(ways) + 1):
            for subset in combinations(ways, order):
                codes = crossed(*subset)
                factor = (codes.max() + 1) / codes.max() if self.small_sample else 1.0
                terms.append(((-1) ** (order + 1) * factor, codes))
        return Kernel(
            partial(_clustered, terms),
            ", crossed with ".join(counted(codes, "clusters", "{unit}") for codes in ways),
            "clusters" if self.small_sample else "uncorrected",
            fewest - 1 if self.small_sample else np.inf,
            [Pieces(codes, factor) for factor, codes in terms[: len(ways)]],
            source=" ($cameron2011)" if len(ways) > 1 else " ($liang1986)",
        )


def _outermost(ways: list[Ints]) -> list[Ints]:
    """Drop the ways that are nested in another, which inclusion and exclusion would cancel."""
    kept: list[int] = []
    for at in sorted(range(len(ways)), key=lambda at: ways[at].max()):
        if all(crossed(ways[at], ways[outer]).max() > ways[at].max() for outer in kept):
            kept.append(at)
    return [ways[at] for at in sorted(kept)]


def _columns(ids: ArrayLike) -> list[ArrayLike]:
    return [column for _, column in ids.items()] if isinstance(ids, pd.DataFrame) else [ids]


def _clustered(terms: list[tuple[float, Ints]], x: Floats) -> Floats:
    parts = [(factor * group_totals(x, codes))[codes] for factor, codes in terms]
    return sum(parts[1:], parts[0])


def _per_entry(codes: Ints, shape: tuple[int, ...], name: str) -> Ints:
    """Spread ids over the entries of `log_lik`, in Stan's column-major order."""
    if codes.ndim == len(shape) > 1 and all(
        given in (1, size) for given, size in zip(codes.shape, shape, strict=True)
    ):
        return np.broadcast_to(codes, shape).ravel(order="F")
    shape = tuple(size for size in shape if size > 1)
    codes = np.atleast_1d(codes.squeeze())
    if len(shape) == 1:
        check_length(codes, shape[0], "ids")
    if codes.shape == shape:
        return codes.ravel(order="F")
    if codes.ndim == 1 and shape.count(len(codes)) > 1:
        raise InputError(
            f"`{name}` has shape {shape}, so {len(codes)} ids may be of its rows or of its "
            "columns. Give an id for each entry, or the shape `ids[:, None]` for rows and "
            "`ids[None, :]` for columns."
        )
    if codes.ndim == 1 and len(codes) in shape:
        spread: Ints = codes[np.indices(shape)[shape.index(len(codes))].ravel(order="F")]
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
