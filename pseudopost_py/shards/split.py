"""Split Stan data into shards, by rows or by whole groups."""

import heapq
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.errors import InputError, listing
from pseudopost_py.model import DataLike, as_data
from pseudopost_py.model.labelled import LabelledData
from pseudopost_py.numerics.arrays import Ints
from pseudopost_py.updating.rows import Axis, Variables, row_axis


def split_data(
    data: DataLike,
    shards: int | Sequence[int],
    *,
    rows: Variables | None = None,
    size: str | Sequence[str] | None = None,
    by: str | ArrayLike | None = None,
    groups: Variables = (),
    group_size: str | Sequence[str] | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Split Stan data for `fit_shards`, or into batches for `update_posterior`.

    Variables that are not named are copied to every shard. Rows keep their order.

    Parameters
    ----------
    shards
        How many shards to deal the rows or groups into, at random and in nearly equal sizes. Or a
        list of sizes, for consecutive runs of that many rows or groups.
    rows
        The variables with an entry per row, or a mapping from each to its axis, counted from 0.
        Default: every array of length `size`.
    size
        The variable that holds the number of rows.
    by
        Keeps groups whole. Either the variable with each row's group, from 1, which is then
        renumbered within each shard in rising order, or one label a row.
    groups, group_size
        The variables with an entry per group, and the one that holds the number of groups.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data = {"N": 4, "J": 2, "y": [5, 6, 7, 8], "g": [1, 2, 2, 1]}
    >>> second = pp.split_data(data, [1, 1], size="N", by="g", group_size="J")[1]
    >>> second["N"], second["J"], second["y"].tolist(), second["g"].tolist()
    (2, 1, [6, 7], [1, 1])
    """
    labelled = data if isinstance(data, LabelledData) else {}
    data = labelled | as_data(data)
    per_row, per_group = row_axis(data, rows, size), Axis(data, groups, group_size, "groups")
    if by is None and (groups or group_size):
        raise InputError("`groups` and `group_size` need `by`, the variable with each row's group.")
    unit, units = _units(data, by, per_row.length, per_group.length)
    home = _deal(
        np.bincount(unit, minlength=units), shards, seed, "rows" if by is None else "groups"
    )
    parts = []
    for shard in range(home.max() + 1):
        members, chosen = np.flatnonzero(home == shard), np.flatnonzero(home[unit] == shard)
        part = data | per_row.take(chosen) | per_group.take(members)
        if isinstance(by, str):
            part[by] = np.searchsorted(members, unit[chosen]) + 1
        parts.append(part)
    return parts


def _units(data: Mapping[str, Any], by: Any, rows: int, declared: int) -> tuple[Ints, int]:
    """Return each row's unit, from 0, and the number of units."""
    if by is None:
        return np.arange(rows), rows
    if isinstance(by, str) and by not in data:
        raise InputError(f"The data have no `{by}`; they have {listing(data, 40)}.")
    labels = np.asarray(data[by] if isinstance(by, str) else by)
    if labels.shape != (rows,):
        raise InputError(
            f"`by` must have one entry for each of {rows} rows, not shape {labels.shape}."
        )
    if not declared:
        found, unit = np.unique(labels, return_inverse=True)
        return unit, len(found)
    if not np.isin(labels, np.arange(1, declared + 1)).all():
        raise InputError(f"`by` must number the groups from 1 to {declared}, as Stan does.")
    return labels.astype(np.intp) - 1, declared


def _deal(weights: Ints, shards: int | Sequence[int], seed: int, what: str) -> Ints:
    """Return each unit's shard; the largest units go first, each to the lightest shard."""
    count = len(weights)
    if np.ndim(shards):
        sizes = np.asarray(shards)
        if sizes.dtype.kind not in "iu" or sizes.sum() != count or (sizes < 1).any():
            raise InputError(
                f"The sizes in `shards` must be positive and add up to {count} {what}."
            )
        return np.repeat(np.arange(len(sizes)), sizes)
    if not isinstance(shards, Integral) or not 1 <= int(shards) <= (weights > 0).sum():
        raise InputError(
            f"`shards` must be a whole number from 1 to the {(weights > 0).sum()} {what} that hold "
            f"data, or a shard would be empty; got {shards!r}."
        )
    order, home = np.random.default_rng(seed).permutation(count), np.empty(count, np.intp)
    if np.ptp(weights) == 0:
        return order % int(shards)
    loads = [(0, shard) for shard in range(int(shards))]
    for unit in order[np.argsort(-weights[order], kind="stable")]:
        load, home[unit] = loads[0]
        heapq.heapreplace(loads, (load + int(weights[unit]), loads[0][1]))
    return home
