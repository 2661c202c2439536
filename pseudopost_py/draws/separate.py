"""Read a `log_lik` that is given separately from its fit, and check that their draws match."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from string import digits
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.draws.convert import as_paths
from pseudopost_py.draws.from_arrays import from_frame, real_array
from pseudopost_py.draws.from_files import from_headers
from pseudopost_py.draws.paths import find_chains
from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import ROUNDING
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import warn
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.convergence import MOST_CHECKED, checked_columns
from pseudopost_py.stan.csv_header import Header

_NUMBERED = 0.75  # If this share of the columns are V1, V2, ..., the rest are no second sample.


def log_lik_matrix(obj: Any, draws: Draws) -> Floats:
    """Return `obj` as a (draws, units) array whose rows are those of `draws`.

    `obj` is a (draws, units) or (chains, draws, units) array, a DataFrame, an xarray `DataArray`,
    a group or mapping that holds one array, table files, or standalone generated quantities.
    """
    paths = list(obj.csv_files) if type(obj).__name__ == "CmdStanGQ" else as_paths(obj)
    if paths is not None:
        headers = find_chains(paths, ("table", "generate_quantities", "sample"))
        return _from_table(_without_warmup(from_headers(headers), headers), draws)
    if isinstance(obj, pd.DataFrame):
        return _from_table(from_frame(obj, "The `log_lik` table"), draws)
    if isinstance(obj, Mapping):
        obj = _only_variable(getattr(obj, "data_vars", obj))
    for stacked in {"sample", "__sample__"} & set(getattr(obj, "dims", ())):
        if {"chain", "draw"} <= set(obj.coords):  # they may be stacked in any order
            obj = obj.unstack(stacked).sortby(["chain", "draw"])
    dims = getattr(obj, "dims", ())
    first = [dim for dim in ("chain", "draw", "sample", "__sample__") if dim in dims]
    values = real_array(obj.transpose(*first, ...).values if first else obj, "`log_lik`")
    if values.ndim == 3 and first in ([], ["chain", "draw"]):
        return _from_chains(values, draws, labelled=bool(first))
    if values.ndim != 2 or len(first) > 1:
        raise InputError(
            f"`log_lik` has shape {values.shape}, but must be (draws, units) or (chains, draws, "
            "units), with one entry for each independent unit. Sum over any other axis."
        )
    return _check_matches(values, (len(values),), draws)


def _without_warmup(table: Draws, headers: list[Header]) -> Draws:
    """Drop the generated quantities of warm-up draws, which only the fit's own files mark."""
    if headers[0].kind != "generate_quantities":
        return table
    keep = []
    for header, length in zip(headers, table.chain_lengths, strict=True):
        fitted = header.fitted
        whole = fitted is not None and length - fitted.warmup_rows == fitted.promised_rows
        keep.append(np.arange(length) >= (fitted.warmup_rows if fitted and whole else 0))
    rows = np.concatenate(keep)
    if rows.all():
        return table
    return replace(table.take(table.variables, np.flatnonzero(rows)), findings=table.findings)


def _only_variable(variables: Mapping[str, Any]) -> Any:
    if "log_lik" not in variables and len(variables) != 1:
        raise InputError(
            f"`log_lik` holds {listing(variables) or 'nothing'}. Pass one array, with the whole "
            "log-likelihood of each unit."
        )
    return variables["log_lik" if "log_lik" in variables else next(iter(variables))]


def _from_chains(values: Floats, draws: Draws, *, labelled: bool) -> Floats:
    chains, length, units = values.shape
    if not labelled and chains > length and (length,) * chains != draws.chain_lengths:
        raise InputError(
            f"`log_lik` has shape {values.shape}, but three axes mean (chains, draws, units). If "
            "it is R's (draws, chains, units), pass `log_lik.swapaxes(0, 1)`; if it is (draws, "
            "units, items), sum over the items."
        )
    return _check_matches(values.reshape(chains * length, units), (length,) * chains, draws)


def _from_table(table: Draws, draws: Draws) -> Floats:
    warn(table.findings)
    variables = table.names.variables
    chosen = ["log_lik"] if "log_lik" in variables else _not_of_the_fit(table, draws)
    if not chosen or (len(chosen) > 1 and any(table.names.shape(name) for name in chosen)):
        raise InputError(
            f"The `log_lik` table holds {listing(variables)}. Keep only the units' columns, or "
            "name them log_lik[1], log_lik[2], ..."
        )
    if len(chosen) == 1 and len(shape := table.names.shape(chosen[0])) > 1:
        raise InputError(
            f"`{chosen[0]}` has shape {shape}, so it is unclear which entries are independent. "
            "Sum it to one entry for each unit."
        )
    if table.reordered and len(draws.chain_lengths) < len(table.chain_lengths):
        raise InputError(
            "The `log_lik` table is not in chain order and the fit has no such chain labels, so "
            "their rows cannot be matched. Give both a chain column, or neither."
        )
    if _out_of_order(chosen):
        raise InputError(
            f"The `log_lik` table's columns are numbered out of order ({listing(chosen, 4)}), so "
            "it is unclear which unit each is. Sort them, or pass an array in the data's order."
        )
    columns = np.concatenate([variables[name] for name in chosen])
    values = table.store.columns(columns)
    for column in columns[_are_labels(values)][:1]:
        raise InputError(
            f"The `log_lik` table's column `{table.names[column]}` holds whole numbers that seem "
            "to label the rows. Remove it: every column counts as a unit."
        )
    if odd := _odd_ones_out(chosen):
        raise InputError(
            f"The `log_lik` table has {listing(odd)} among numbered columns. Remove those that are "
            "no unit's log-likelihood, or number them too: every column counts as a unit."
        )
    return _check_matches(values, table.chain_lengths, draws)


def _not_of_the_fit(table: Draws, draws: Draws) -> list[str]:
    """Name a table's variables, less those of the fit that were bound to it as columns."""
    variables, fitted = table.variables, draws.names.variables
    if not (own := [name for name in variables if name not in fitted]):
        return variables
    for name in (name for name in variables if name in fitted and len(table) == len(draws)):
        ours, theirs = table.values(name), draws.values(name)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, ROUNDING, 0, True):
            raise InputError(
                f"The `log_lik` table and the fit both have `{name}`, with other values, so their "
                "rows are not the same draws in the same order."
            )
    return own


def _odd_ones_out(names: list[str]) -> list[str]:
    """Return the few names that are not like V1, V2, ..., if nearly all the others are."""
    stems = [name.rstrip(digits) if name[-1] in digits else None for name in names]
    stem, count = Counter(stems).most_common(1)[0]
    numbered = stem is not None and count >= _NUMBERED * len(names)
    return [name for name, own in zip(names, stems, strict=True) if numbered and own != stem]


def _out_of_order(names: list[str]) -> bool:
    """Say whether names like V1, V10, V2 count the columns, but not in order."""
    ends = [name[len(name.rstrip(digits)) :] for name in names]
    if not all(ends):
        return False
    numbers = [int(end) for end in ends]
    counting = list(range(min(numbers), min(numbers) + len(numbers)))
    return counting[0] < 2 and numbers != counting and sorted(numbers) == counting


def _are_labels(values: Floats) -> Bools:
    """Mark columns of whole numbers, which look like row labels. All zeros may be a real unit."""
    with np.errstate(invalid="ignore"):
        found: Bools = (values[0] >= 0) & (values[0] % 1 == 0)
        found[found] = (values[:, found] % 1 == 0).all(axis=0) & values[:, found].any(axis=0)
    return found


def _check_matches(values: Floats, lengths: tuple[int, ...], draws: Draws) -> Floats:
    if len(values) != len(draws) or not values.shape[1]:
        advice = "Transpose it." if values.shape[1] == len(draws) else "Use the same draws in both."
        raise InputError(
            f"`log_lik` has {len(values)} rows and {values.shape[1]} columns, but needs a row for "
            f"each of the fit's {len(draws)} draws after warm-up, and a column a unit. {advice}"
        )
    if lengths != draws.chain_lengths and min(len(lengths), len(draws.chain_lengths)) > 1:
        raise InputError(
            f"`log_lik` has chains of {listing(lengths)} draws, but the fit's have "
            f"{listing(draws.chain_lengths)}. Compute it from this fit."
        )
    if draws.reordered and (lengths != draws.chain_lengths or len(lengths) == 1):
        raise InputError(
            "The fit's rows were not in chain order, so it is unclear which draw each row of "
            "`log_lik` belongs to. Sort both by chain and iteration."
        )
    _refuse_parameters(values, draws)
    return values


def _refuse_parameters(values: Floats, draws: Draws) -> None:
    """Refuse columns that are the fit's own draws, unless the fit simply holds all of them."""
    known = draws.names.variables
    shorter = (known[name] for name in draws.variables if len(known[name]) < values.shape[1] / 2)
    columns = checked_columns(shorter)
    theirs = draws.store.columns(columns)
    copies = [
        (column, unit)
        for column, own in zip(columns, theirs.T, strict=True)
        for unit in np.flatnonzero(np.isclose(values[0], own[0], ROUNDING, 0))[:3]
        if np.ptp(own) and np.allclose(values[:, unit], own, ROUNDING, 0)
    ]
    if 0 < len(copies) < min(values.shape[1], MOST_CHECKED // 4):
        raise InputError(
            f"Column {copies[0][1] + 1} of `log_lik` is the fit's `{draws.names[copies[0][0]]}`. "
            "Remove the parameters from it: every column counts as a unit."
        )
