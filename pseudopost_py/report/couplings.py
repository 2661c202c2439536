"""Which rows of a table are the couplings of an Ising network, and which items each one joins."""

from collections.abc import Sequence
from itertools import combinations, product
from math import comb, isqrt
from typing import NamedTuple

import pandas as pd

from pseudopost_py.errors import InputError
from pseudopost_py.model.bundled import bundled_path
from pseudopost_py.results import hash_of
from pseudopost_py.results.result import Reportable
from pseudopost_py.stan.names import Names, variable_of
from pseudopost_py.stan.source import as_source

NETWORK_PROGRAMS = ("ising_network", "ising_network_full")
MOST_ITEMS = 100  # Past this no page has room for the names.
THRESHOLDS, COUPLINGS = "alpha", "beta"  # Their names in the bundled programs.


class Network(NamedTuple):
    """The items' names, and the row that couples each of the pairs (1,2), (1,3), ..."""

    items: list[str]
    rows: list[int]


def network_of(result: Reportable | pd.DataFrame) -> str | None:
    """Return the variable that holds the couplings, if `result` has all those of a network.

    Either its labels name every pair of three or more items, or it is a bundled program's `beta`.
    A network too large to draw does not count.
    """
    table = result if isinstance(result, pd.DataFrame) else result.table
    if "param" not in table:
        return None
    names = Names(table["param"].unique())
    drawable = {v: rows for v, rows in names.variables.items() if len(rows) <= comb(MOST_ITEMS, 2)}
    for variable, rows in drawable.items():
        if len(rows) > 1 and _named_pairs(_indices(names.take(rows), table, "labels")):
            return variable
    variable = _variable_for(COUPLINGS, table)
    if isinstance(result, pd.DataFrame) or variable not in drawable:
        return None
    if not _numbered_pairs(_indices(names.take(drawable[variable]), table, "stan_names")):
        return None
    bundled = {hash_of("", as_source(bundled_path(name))).sha256 for name in NETWORK_PROGRAMS}
    return variable if any(each.sha256 in bundled for each in result.hashes()) else None


def network_in(
    params: Sequence[str], table: pd.DataFrame, labels: Sequence[object] | None
) -> Network:
    """Read the `params` of `table` as couplings. The user's `labels` replace the items' names."""
    variable, shown = variable_of(params[0]), _indices(params, table, "labels")
    given, thresholds = None if labels is None else list(map(str, labels)), _thresholds(table)
    if shown == [""] and len(common := thresholds if given is None else given) > 1:
        return Network(common, [0] * comb(len(common), 2))
    numbered = _numbered_pairs(_indices(params, table, "stan_names"))
    found = _square(shown) or _named_pairs(shown) or numbered
    if found is None or len(Names(params).variables) > 1:
        raise InputError(
            f"The {len(params)} values of `{variable}` are not a network's couplings. They must be "
            "one for each pair of items, a square matrix, or one number together with `labels`."
        )
    if given is not None and len(given) != len(found.items):
        raise InputError(
            f"`labels` has {len(given)} names, but `{variable}` couples {len(found.items)} items."
        )
    as_bundled = numbered and found.rows == numbered.rows and len(thresholds) == len(found.items)
    return found._replace(items=given or (thresholds if as_bundled else found.items))


def _indices(params: Sequence[str], table: pd.DataFrame, spelling: str) -> list[str]:
    """Return what stands between the brackets of each name, as people or as Stan spell it."""
    spelt = table.attrs.get(spelling, {})
    names = (spelt.get(name, name) for name in params)
    return [name.partition("[")[2].removesuffix("]") for name in names]


def _variable_for(stan_name: str, table: pd.DataFrame) -> str:
    renamed = table.attrs.get("stan_names", {}).items()
    return next((shown for shown, name in renamed if name == stan_name), stan_name)


def _thresholds(table: pd.DataFrame) -> list[str]:
    """Return the labels of the thresholds in Stan's order, if the table has labelled ones."""
    stan, shown = table.attrs.get("stan_names", {}), table.attrs.get("labels", {})
    labelled = {stan.get(name, name): shown.get(name, name) for name in [*stan, *shown]}
    labels: list[str] = []
    while text := labelled.get(f"{THRESHOLDS}[{len(labels) + 1}]"):
        labels.append(text.partition("[")[2].removesuffix("]") or text)
    return labels


def _network(items: list[str], indices: Sequence[str]) -> Network:
    row = {text: at for at, text in enumerate(indices)}
    return Network(items, [row[f"{a},{b}"] for a, b in combinations(items, 2)])


def _named_pairs(indices: Sequence[str]) -> Network | None:
    """Recognise labels that are all the pairs of some items, as in "sleep,anger"."""
    # An item's own name may have commas, so each comma is tried as the one between the two.
    pieces, given = indices[0].split(","), set(indices)
    for one in (",".join(pieces[:at]) for at in range(1, len(pieces))):
        before = [text.removesuffix(f",{one}") for text in indices if text.endswith(f",{one}")]
        after = [text.removeprefix(f"{one},") for text in indices if text.startswith(f"{one},")]
        items = list(dict.fromkeys([*before, one, *after]))
        if comb(len(items), 2) == len(indices):
            later = {a: sum(f"{a},{b}" in given for b in items) for a in items}
            items.sort(key=later.__getitem__, reverse=True)
            if set(map(",".join, combinations(items, 2))) == given:
                return _network(items, indices)
    return None


def _numbered_pairs(indices: Sequence[str]) -> Network | None:
    """Recognise a vector that has an entry for each pair."""
    count = (1 + isqrt(1 + 8 * len(indices))) // 2
    row = {text: at for at, text in enumerate(indices)}
    numbers = [str(at + 1) for at in range(comb(count, 2))]
    if set(numbers) != set(row):
        return None
    return Network([str(at + 1) for at in range(count)], [row[number] for number in numbers])


def _square(indices: Sequence[str]) -> Network | None:
    """Recognise a matrix whose rows and columns have the same numbers or labels."""
    items = [half for text in indices if text == f"{(half := text[: len(text) // 2])},{half}"]
    if len(items) < 2 or set(map(",".join, product(items, items))) != set(indices):
        return None
    return _network(sorted(items, key=int) if all(map(str.isdecimal, items)) else items, indices)
