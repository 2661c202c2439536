"""`Draws` from a DataFrame or a mapping of arrays."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.arrays import Floats
from pseudopost_py.draws import layout
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import InputError


def real_array(values: Any, what: str) -> Floats:
    """Return `values` as float64, or refuse them under the name `what`."""
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            types = set(values.dtypes) if values.ndim == 2 else {values.dtype}
            if all(each.kind in "biufO" for each in types):
                return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        elif np.asarray(values).dtype.kind in "biufO":
            return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold only real numbers: {error}.") from None
    raise InputError(f"{what} must hold only real numbers. Convert it, or leave it out.")


def flatten(name: str, values: Floats) -> tuple[list[str], Floats]:
    """Turn a (draws, ...) array into named columns, with the first index running fastest."""
    if values.ndim == 1:
        return [name], values[:, None]
    ranges = [[str(at + 1) for at in range(size)] for size in reversed(values.shape[1:])]
    names = [f"{name}[{','.join(reversed(index))}]" for index in product(*ranges)]
    return names, values.reshape(len(values), len(names), order="F")


def from_mapping(arrays: Mapping[str, Any], where: str = "The mapping") -> Draws:
    """Read arrays whose first axis is the draws."""
    names: list[str] = []
    parts: list[Floats] = []
    for name, given in arrays.items():
        if {"chain", "draw"} <= set(getattr(given, "dims", ())):
            raise InputError(f"`{name}` has chains. Pass the whole ArviZ object, not a mapping.")
        values = real_array(given, f"`{name}`")
        if values.ndim == 0 or (parts and len(values) != len(parts[0])):
            raise InputError(
                f"`{name}` has shape {values.shape}, but every array needs the same draws along "
                "its first axis" + (f"; `{next(iter(arrays))}` has {len(parts[0])}." * bool(parts))
            )
        columns, part = flatten(str(name), values)
        names += columns
        parts.append(part)
    return _from_table(names, np.hstack(parts) if parts else np.empty((0, 0)), where)


def from_frame(frame: pd.DataFrame, where: str = "The DataFrame") -> Draws:
    """Read a table with a row for each draw and a column for each scalar."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"{where} has several levels of column names. Use one, like `beta[1]`.")
    levels = [name for name in frame.index.names if name in layout.CHAIN + layout.ITERATION]
    frame = frame.reset_index([name for name in levels if name not in frame.columns])
    frame = frame.loc[:, [not layout.is_unnamed(str(name)) for name in frame.columns]]
    for at, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind not in "biuf":
            frame.isetitem(at, _as_numbers(frame.iloc[:, at], str(name), where))
    return _from_table([str(name) for name in frame.columns], real_array(frame, where), where)


def _as_numbers(column: "pd.Series[Any]", name: str, where: str) -> Floats:
    if name not in layout.CHAIN:
        return real_array(column, f"{where}'s column `{name}`")
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)


def _from_table(given: list[str], values: Floats, where: str) -> Draws:
    if not len(values):
        raise InputError(f"{where} has no draws.")
    columns = dict(zip(given, values.T, strict=True))
    rows = layout.arrange_rows(columns, len(values), lambda row: f"{where}, row {row + 1}")
    names, places = layout.arrange_columns(given, rows.labels, where)
    # A copy, so that later changes to the user's table do not reach a result.
    values = (values if rows.order is None else values[rows.order]).take(places, axis=1)
    chains = [f"chain {at + 1}" for at in range(len(rows.chain_lengths))]
    layout.check_distinct(values, rows.chain_lengths, chains)
    if "stepsize__" in names.position:
        steps = values[:, names.position["stepsize__"]]
        layout.warn_of_warmup(steps, rows.chain_lengths, "the draws")
    return Draws(names, InMemory(values), rows.chain_lengths, reordered=rows.order is not None)
