"""Multiple imputation: completed data sets are draws of φ, and the program is module two."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws
from pseudopost_py.draws.from_arrays import from_mapping, real_array
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.model import DataLike, ModelLike, as_data
from pseudopost_py.model.variables import data_variables
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.repeats import group_means
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.stan.source import as_source

DataSets = Sequence[DataLike | pd.DataFrame]

NUMBER = "imputation"
"""The column of a result that says which data set a draw is for, counted from 1."""


class Imputations(NamedTuple):
    """The variables that differ between the data sets, as draws, and the data in common."""

    draws: Draws
    data: dict[str, Any]

    @classmethod
    def of(cls, data_sets: DataSets, common: DataLike | None, model: ModelLike) -> Imputations:
        if len(data_sets) < 2:
            raise InputError(
                f"Multiple imputation needs at least 2 data sets; got {len(data_sets)}."
            )
        inputs, base = data_variables(as_source(model)), as_data(common)
        sets = [base | _as_mapping(each) for each in data_sets]
        varying = {}
        for name in (name for name in inputs if any(name in each for each in sets)):
            if lacking := [k for k, each in enumerate(sets, 1) if name not in each]:
                raise InputError(f"Data set {lacking[0]} has no `{name}`, which the model needs.")
            if not all(_same(each[name], sets[0][name]) for each in sets):
                varying[name] = _stacked(name, [each[name] for each in sets])
        if not varying:
            raise InputError(
                f"The data sets agree in all that the model reads ({listing(inputs, 40)}), so "
                "nothing is imputed. Pass the completed data sets, under the model's names."
            )
        return cls(from_mapping(varying), sets[0])


def are_data_sets(given: object) -> bool:
    """Say whether this is a list of mappings, data frames or JSON files, and so no fit."""
    return isinstance(given, list | tuple) and all(
        isinstance(each, Mapping | pd.DataFrame)
        or (isinstance(each, str | os.PathLike) and os.fspath(each).lower().endswith(".json"))
        for each in given
    )


def look_imputed(upstream: Draws, shared: Sequence[str]) -> bool:
    """Say whether draws of data are too few to be judged as a chain, and show no sign of being one.

    The mean lag-one autocorrelation of m independent draws has a standard error of at most 1/√m.
    """
    count = len(upstream)
    if count > limits.MOST_IMPUTATIONS or len(upstream.chain_lengths) > 1:
        return False
    scores = standardised(upstream.values(shared))
    memory = (scores[1:] * scores[:-1]).sum() / max((scores**2).sum(), 1)
    return "lp__" not in upstream.names.variables and bool(
        memory < limits.MEMORY_ERRORS / count**0.5
    )


def pooling_findings(names: Sequence[str], values: Floats, groups: Ints) -> list[Finding]:
    """Say how much of the parameters' variance is due to the imputations, and if they are too few.

    `values` start with the parameters `names`. Pooled draws have variance W + (1 − 1/m) B, where
    Rubin's rule for m data sets has W + (1 + 1/m) B.
    """
    values = values[:, : len(names)]
    means, count = group_means(values, groups), int(groups.max()) + 1
    total = values.var(axis=0)
    shares = means.var(axis=0) / np.where(total > 0, total, np.inf)
    top, name = float(shares.max()), names[int(shares.argmax())]
    text = f"Pooled {count} data sets; up to {top:.0%} of a variance is between them (for {name})."
    found = [note("imputations", text)]
    if (shortfall := 1 - (1 + 2 * top / (count - 1)) ** -0.5) > limits.POOLED_SHORTFALL:
        text = (
            f"With only {count} data sets, the sd of {name} is about {shortfall:.0%} smaller than "
            "Rubin's rules would give, and its interval is too short."
        )
        enough = max(2 * count, limits.ADVISED_IMPUTATIONS)
        found.append(warning("few_imputations", text, f"Impute {enough} or more."))
    return found


def _as_mapping(data_set: DataLike | pd.DataFrame) -> dict[str, Any]:
    if isinstance(data_set, pd.DataFrame):
        return {str(name): column for name, column in data_set.items()}
    return as_data(data_set)


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    try:
        return bool(np.array_equal(np.asarray(first, float), np.asarray(second, float), True))
    except TypeError, ValueError:  # Tuples are ragged.
        return repr(first) == repr(second)


def _stacked(name: str, values: list[Any]) -> Floats:
    arrays = [real_array(each, f"`{name}` in data set {k}") for k, each in enumerate(values, 1)]
    for number, each in enumerate(arrays, 1):
        if each.shape != arrays[0].shape:
            raise InputError(
                f"`{name}` has shape {each.shape} in data set {number}, but {arrays[0].shape} in "
                "the first. Imputed data sets must differ only in their values."
            )
        if np.isnan(each).any():
            raise InputError(f"`{name}` still has missing values in data set {number}.")
    return np.stack(arrays)
