"""`Draws` from a DataFrame or a mapping of arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pseudopost_py.draws import layout
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.decimals import as_cells, like_numbers


def real_array(values: Any, what: str) -> Floats:
    """Return `values` as float64, or refuse them under the name `what`."""
    try:
        if isinstance(values, pd.DataFrame | pd.Series):
            if all(each.kind in "biufO" for each in set(pd.DataFrame(values).dtypes)):
                return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        elif np.asarray(values).dtype.kind in "biufO":
            return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold only real numbers: {error}.") from None
    raise InputError(f"{what} must hold only real numbers. Convert it, or leave it out.")


def element_names(name: str, axes: Sequence[Iterable[object]]) -> list[str]:
    """Return `name[i,j]` for each combination of the axes' labels, the first running fastest."""
    labels = [list(map(str, axis)) for axis in reversed(axes)]
    return [f"{name}[{','.join(index[::-1])}]" if index else name for index in product(*labels)]


def flatten(name: str, values: NDArray[Any]) -> tuple[list[str], Floats]:
    """Turn a (draws, ...) array into named columns, in the order of Stan's CSV files.

    The first index runs fastest. Complex numbers and tuples are as cmdstanpy gives them. A
    slot follows a colon, as in a CSV header, since `t.1` alone would be read as `t[1]`.
    """
    axes = [range(1, size + 1) for size in values.shape[1:]]
    values = values.reshape(len(values), prod(values.shape[1:]), order="F")
    names = element_names(name, axes)
    if values.dtype.kind == "c":
        parts = (element_names(name, [*axes, [part]]) for part in ("real", "imag"))
        names = [each for pair in zip(*parts, strict=True) for each in pair]
        values = np.stack([values.real, values.imag], axis=2).reshape(len(values), len(names))
    if not (values.size and isinstance(values[0, 0], tuple | np.void)):
        return names, real_array(values, f"`{name}`")
    return side_by_side(
        flatten(f"{element}:{slot + 1}", _slot(column, slot))
        for element, column in zip(names, values.T, strict=True)
        for slot in range(len(column[0]))
    )


def _slot(tuples: NDArray[Any], slot: int) -> NDArray[Any]:
    parts = [each[slot] for each in tuples]
    # NumPy would read a tuple within a tuple as another axis.
    return np.fromiter(parts, object) if isinstance(parts[0], tuple) else np.array(parts)


def side_by_side(parts: Iterable[tuple[list[str], Floats]]) -> tuple[list[str], Floats]:
    """Join the results of `flatten`."""
    names, values = zip(*parts, strict=True)
    return [name for some in names for name in some], np.hstack(values)


def from_mapping(arrays: Mapping[str, Any], where: str = "The mapping") -> Draws:
    """Read arrays whose first axis is the draws."""
    parts: list[tuple[list[str], Floats]] = []
    for name, given in arrays.items():
        if {"chain", "draw"} <= set(getattr(given, "dims", ())):
            raise InputError(f"`{name}` has chains. Pass the whole ArviZ object, not a mapping.")
        if isinstance(given, pd.DataFrame | pd.Series):
            given = real_array(given, f"`{name}`")
        try:
            values = np.asanyarray(given)
        except ValueError:
            raise InputError(f"`{name}` must have the same shape in every draw.") from None
        if values.ndim == 0 or (parts and len(values) != len(parts[0][1])):
            first = f"; `{next(iter(arrays))}` has {len(parts[0][1])}" if parts else ""
            raise InputError(
                f"`{name}` has shape {values.shape}, but every array needs the same draws along "
                f"its first axis{first}."
            )
        parts.append(flatten(str(name), values))
    if not parts:
        raise InputError(f"{where} has no draws.")
    return _from_table(*side_by_side(parts), where, copied=True)


def from_frame(frame: pd.DataFrame, where: str = "The DataFrame") -> Draws:
    """Read a table with a row for each draw and a column for each scalar."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(f"{where} has several levels of column names. Use one, like `beta[1]`.")
    levels = [name for name in frame.index.names if name in layout.CHAIN + layout.ITERATION]
    frame = frame.reset_index([name for name in levels if name not in frame.columns])
    frame = frame.loc[:, [not layout.is_unnamed(str(name)) for name in frame.columns]]
    given = [str(name) for name in frame.columns]
    text: dict[str, list[str]] = {}
    for at, (name, dtype) in enumerate(zip(given, frame.dtypes, strict=True)):
        if dtype.kind in "biuf":
            continue
        if name not in layout.CHAIN and _is_text(column := frame.iloc[:, at]):
            text[name] = list(column.astype("string").fillna("").unique())
        else:
            frame.isetitem(at, _as_numbers(frame.iloc[:, at], name, where))
    findings = layout.check_text(text, given, len(frame), where)
    if text:
        frame = frame.loc[:, [name not in text for name in given]]
    draws = _from_table([str(name) for name in frame.columns], real_array(frame, where), where)
    return replace(draws, is_table=True, findings=(*findings, *draws.findings))


def _is_text(column: pd.Series[Any]) -> bool:
    """Say whether a column holds words or dates, and not a single number."""
    if column.dtype.kind == "M":
        return True
    values = column.dropna().unique()
    words = len(values) > 0 and all(isinstance(value, str) for value in values)
    return words and not like_numbers(as_cells(list(values))).any()


def _as_numbers(column: pd.Series[Any], name: str, where: str) -> Floats:
    """Convert a column that is not numeric. Chain labels, such as "a" and "b", are numbered."""
    if name not in layout.CHAIN:
        return real_array(column, f"{where}'s column `{name}`")
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, np.nan, codes)


def _from_table(given: list[str], values: Floats, where: str, copied: bool = False) -> Draws:
    if not len(values):
        raise InputError(f"{where} has no draws.")
    columns = dict(zip(given, values.T, strict=True))
    rows = layout.arrange_rows(columns, len(values), lambda row: f"{where}, row {row + 1}")
    names, places = layout.arrange_columns(given, rows.labels, where)
    # A copy, so that later changes to the user's table do not reach a result.
    values = values if rows.order is None else values[rows.order]
    if not (copied and np.array_equal(places, np.arange(len(given)))):
        values = values.take(places, axis=1)
    chains = [f"chain {at + 1}" for at in range(len(rows.chain_lengths))]
    layout.check_distinct(values, rows.chain_lengths, chains)
    findings = []
    if "stepsize__" in names.position:
        findings = layout.check_no_warmup(values[:, names.position["stepsize__"]], where)
    moved, store = rows.order is not None, InMemory(values)
    return Draws(names, store, rows.chain_lengths, reordered=moved, findings=tuple(findings))
