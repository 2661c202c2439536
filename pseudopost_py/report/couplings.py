"""Which rows of a table are the couplings of an Ising network, and which items each one joins."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from pseudopost_py.model.bundled import bundled_path
from pseudopost_py.results import hash_of
from pseudopost_py.results.result import Reportable
from pseudopost_py.stan.names import Names, variable_of
from pseudopost_py.stan.source import as_source

NETWORK_PROGRAMS = ("ising_network",)


def network_of(result: Reportable | pd.DataFrame) -> str | None:
    """Return the variable that holds the couplings, if `result` has all those of a network.

    Either its labels name every pair of three or more items, or it is a bundled program's `beta`.
    """
    table = result if isinstance(result, pd.DataFrame) else result.table
    if "param" not in table:
        return None
    names = Names(table["param"].unique())
    for variable, rows in names.variables.items():
        if len(rows) > 1 and items_in(labels_of(names.take(rows), table)):
            return variable
    if isinstance(result, pd.DataFrame) or not {"beta[1]"} <= set(names):
        return None
    bundled = {hash_of("", as_source(bundled_path(name))).sha256 for name in NETWORK_PROGRAMS}
    if not any(each.sha256 in bundled for each in result.hashes()):
        return None
    return "beta" if _numbered_items(names.take(names.variables["beta"])) else None


def labels_of(params: Sequence[str], table: pd.DataFrame) -> list[str]:
    """Return what stands between the brackets of each name, as people see it."""
    shown = [table.attrs.get("labels", {}).get(name, name) for name in params]
    return [text[len(variable_of(text)) + 1 : -1] for text in shown]


def items_in(labels: Sequence[str]) -> list[str] | None:
    """Return the items, in order, if `labels` are all their pairs, as in "sleep,anger"."""
    # An item's own name may have commas, so each comma is tried as the one between the two.
    pieces = labels[0].split(",")
    for one in (",".join(pieces[:at]) for at in range(1, len(pieces))):
        before = [text.removesuffix(f",{one}") for text in labels if text.endswith(f",{one}")]
        after = [text.removeprefix(f"{one},") for text in labels if text.startswith(f"{one},")]
        items, given = list(dict.fromkeys([*before, one, *after])), set(labels)
        later = {a: sum(f"{a},{b}" in given for b in items) for a in items}
        items.sort(key=later.__getitem__, reverse=True)
        if sorted(map(",".join, combinations(items, 2))) == sorted(labels):
            return items
    return None


def _numbered_items(names: Names) -> int:
    """Return the number of items if `names` are a vector with an entry for each pair, or else 0."""
    items = round((2 * len(names)) ** 0.5 + 0.5)
    wanted = {f"{variable_of(names[0])}[{at + 1}]" for at in range(items * (items - 1) // 2)}
    return items if set(names) == wanted else 0
