"""Export a result to ArviZ."""

import re
from collections.abc import Iterator, Mapping
from importlib import import_module, metadata
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pseudopost_py.draws.convert import as_draws
from pseudopost_py.draws.from_arviz import INDEX, SAMPLER_COLUMNS
from pseudopost_py.draws.table import ORIGIN, Draws, HasDraws
from pseudopost_py.errors import InputError, PseudopostError, listing
from pseudopost_py.findings import warn, warning
from pseudopost_py.numerics.arrays import Floats, Ints

_ELEMENT = re.compile(r"([^\[\]]+)\[([^\[\]]+)\]")


class _Axis(NamedTuple):
    """A dimension, with its coordinates and the indices that they have in the table."""

    name: str
    labels: NDArray[Any]
    indices: list[str]


def to_arviz(result: Any, method: str | None = None) -> Any:
    """Return a result's draws in ArviZ's form, with their chains, dimensions and coordinates.

    Parameters
    ----------
    result
        What `PseudoPosterior.adjust` returns; a cut, semi-modular, updated or sharded posterior;
        or a fit.
    method
        For an adjustment, the label of a method in its table. Default: the first but `naive`.

    Returns
    -------
    xarray.DataTree or arviz.InferenceData
        The second if ArviZ 0.x is installed, which does not take the first. Coordinates are the
        fit's if it came from ArviZ, and otherwise Stan's indices, from 1. Shorter chains are
        filled up with NaN.

    Examples
    --------
    >>> to_arviz({"beta": [[0.1, 0.2], [0.3, 0.4]]}).posterior["beta"].dims
    ('chain', 'draw', 'beta_dim_0')
    """
    try:
        import xarray
    except ModuleNotFoundError as error:
        raise PseudopostError("`to_arviz` needs xarray. Run `pip install xarray`.") from error
    if method is not None and not isinstance(result, HasDraws):
        raise InputError("`method` chooses among the methods of an adjustment. Leave it out.")
    draws = as_draws(result) if method is None else result.as_draws(method)
    warn(draws.findings)
    if len(set(lengths := draws.chain_lengths)) > 1:
        text = f"The chains have {listing(lengths)} draws, so shorter ones end in NaN."
        advice = f"For ArviZ's diagnostics, select `.isel(draw=slice({min(lengths)}))`."
        warn([warning("unequal_chains", text, advice)])
    groups = {"posterior": xarray.Dataset(*_posterior(draws), attrs={ORIGIN: draws.origin})}
    if stats := _sample_stats(draws):
        groups["sample_stats"] = xarray.Dataset(stats, _chains_and_draws(draws))
    if any(found.version.startswith("0.") for found in metadata.distributions(name="arviz")):
        return import_module("arviz").InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _chains_and_draws(draws: Draws) -> dict[str, Any]:
    lengths = draws.chain_lengths
    return {"chain": np.arange(len(lengths)), "draw": np.arange(max(lengths))}


def _by_chain(draws: Draws, columns: Ints) -> Floats:
    """Return (chains, draws, *columns.shape) values."""
    lengths = np.array(draws.chain_lengths)
    values = np.full((len(lengths), lengths.max(), columns.size), np.nan)
    values[np.arange(lengths.max()) < lengths[:, None]] = draws.store.columns(columns.ravel())
    return values.reshape(values.shape[:2] + columns.shape)


def _sample_stats(draws: Draws) -> dict[str, Any]:
    stats = {}
    for name, column in SAMPLER_COLUMNS.items():
        if column in draws.names.position:
            values = _by_chain(draws, np.array(draws.names.position[column]))
            flags = name == "diverging" and not np.isnan(values).any()
            stats[name] = ("chain", "draw"), values.astype(bool) if flags else values
    return stats


def _posterior(draws: Draws) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the variables and coordinates of the posterior group."""
    variables, coords = {}, _chains_and_draws(draws)
    arrays = dict(_arrays(draws))
    if taken := arrays.keys() & coords.keys():
        raise InputError(f"ArviZ keeps the name `{min(taken)}` for a dimension. Rename yours.")
    seen: dict[str, list[str]] = {}
    for name, elements in arrays.items():
        axes, columns = _grid(name, elements, draws.coords.get(name, {}))
        dims = ["chain", "draw"]
        for axis in axes:
            dim = axis.name
            # Sharing a dimension would join two subsets of it, and fill both up with NaN.
            while dim in arrays or seen.setdefault(dim, axis.indices) != axis.indices:
                dim = f"{name}_{dim}"
            dim = _legal(dim)
            dims.append(dim)
            coords[dim] = axis.labels
            if axis.indices != [str(at + 1) for at in range(len(axis.indices))]:
                coords[dim + INDEX] = dim, axis.indices
        variables[_legal(name)] = dims, _by_chain(draws, columns)
    return variables, coords


def _legal(name: str) -> str:
    """Swap `/`, which separates a DataTree's groups, for the division slash."""
    return name.replace("/", "\N{DIVISION SLASH}")


def _arrays(draws: Draws) -> Iterator[tuple[str, dict[tuple[str, ...], int]]]:
    """Yield each array's name and the column of each of its indices. A scalar's index is ()."""
    arrays: dict[str, dict[tuple[str, ...], int]] = {}
    for column, name in enumerate(draws.names):
        if element := _ELEMENT.fullmatch(name):
            arrays.setdefault(element[1], {})[tuple(element[2].split(","))] = column
        elif not name.endswith("__"):
            arrays.setdefault(name, {})[()] = column
    for name, elements in arrays.items():
        if len(set(map(len, elements))) == 1:
            yield name, elements
        else:  # derived quantities may be called anything
            for column in elements.values():
                yield draws.names[column], {(): column}


def _grid(
    name: str, elements: dict[tuple[str, ...], int], known: Mapping[str, Any]
) -> tuple[list[_Axis], Ints]:
    """Return an array's axes and its columns. Elements that fill no rectangle share one axis."""
    along = [list(dict.fromkeys(axis)) for axis in zip(*elements, strict=True)]
    along = [sorted(axis, key=int) if all(map(str.isdecimal, axis)) else axis for axis in along]
    if len(known) != len(along):
        known = {f"{name}_dim_{at}": None for at in range(len(along))}
    axes = [
        _Axis(dim, _labels(indices, labels), indices)
        for (dim, labels), indices in zip(known.items(), along, strict=True)
    ]
    if prod(map(len, along)) == len(elements):
        columns = np.array([elements[index] for index in product(*along)])
        return axes, columns.reshape([len(axis) for axis in along])
    spelt = [dict(zip(axis.indices, map(str, axis.labels), strict=True)) for axis in axes]
    joined = [",".join(map(dict.__getitem__, spelt, index, strict=True)) for index in elements]
    axis = _Axis(f"{name}_element", np.array(joined), [",".join(index) for index in elements])
    return [axis], np.array(list(elements.values()))


def _labels(indices: list[str], known: Any) -> NDArray[Any]:
    if not all(map(str.isdecimal, indices)):
        return np.array(indices)
    numbers = np.array(indices, dtype=int)
    if known is None or not 1 <= numbers.min() <= numbers.max() <= len(known):
        return numbers
    return np.asarray(known[numbers - 1])
