"""What all plots share: the axes, the colours, and the rows of a result that they show."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.results import Params, Posterior, Result
from pseudopost_py.results.result import select_rows
from pseudopost_py.results.stated import percent, stated
from pseudopost_py.results.wording import is_naive as is_naive
from pseudopost_py.stan.names import name_list

Plottable = Result | pd.DataFrame
INTERVAL_COLUMNS = {"param", "est", "se", "lo", "hi"}

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a user's `$` is a dollar sign."""

GREY = "#8a8f98"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^v"


def prepared(ax: Axes | None, xlabel: str, ylabel: str = "", height: float = 3.6) -> Axes:
    """Label `ax`, or new axes of `height` inches."""
    if ax is None:
        ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]
    ax.set_xlabel(xlabel, **LITERAL)
    ax.set_ylabel(ylabel, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes) -> None:
    """Put the legend where it hides nothing."""
    labels = ax.get_legend_handles_labels()[1]
    columns = max(1, int(ax.bbox.width / ax.figure.dpi * 18) // (5 + max(map(len, labels))))
    tight = {"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 1.2, "fontsize": 8}
    legend = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, **tight
    )
    for text in legend.get_texts():
        text.set(**LITERAL)


def styles(result: Plottable) -> dict[str, dict[str, Any]]:
    """Return a colour and a marker for each method, the same in every plot of `result`."""
    methods = list(rows_of(result)["method"].unique())
    adjusted = [name for name in methods if not is_naive(name)]
    naive = {m: {"color": GREY, "marker": "s" if m.endswith(".wald") else "o"} for m in methods}
    return naive | {
        name: {"color": COLOURS[at % len(COLOURS)], "marker": _MARKERS[at % len(_MARKERS)]}
        for at, name in enumerate(adjusted)
    }


def interval_of(result: Plottable) -> str:
    """Return "90% interval", or only "interval" for a table whose level is not known."""
    level = stated(result).level if isinstance(result, pd.DataFrame) else percent(result.ci_level)
    return f"{level} interval".lstrip()


def rows_of(result: Plottable, params: Params = None, methods: Params = None) -> pd.DataFrame:
    """Return the chosen rows with a `method` column. An adjustment always has naive ones."""
    if isinstance(result, Posterior):
        table, params = result.summary(params).assign(method=result.sample.origin), None
    elif isinstance(result, AdjustedPosterior):
        table = result.table_with_naive
    elif isinstance(result, pd.DataFrame) and set(result) >= INTERVAL_COLUMNS:
        table = result if "method" in result else result.assign(method="posterior")
    else:
        raise InputError("Pass a result, or a table with the columns param, est, se, lo and hi.")
    if methods is not None:
        known = list(table["method"].unique())
        table = table[
            table["method"].isin([m for w in name_list(methods) for m in _labels(w, known)])
        ]
    return select_rows(table, params)


def one_name(table: pd.DataFrame) -> str:
    """Return the one scalar that `table` is about."""
    names = table["param"].unique()
    if len(names) > 1:
        raise InputError(
            f"This plot shows one scalar, not {len(names)}. Name one, like {names[0]}."
        )
    return str(names[0])


def _labels(wanted: str, known: Sequence[str]) -> list[str]:
    starting = [name for name in known if name.startswith(f"{wanted}.")]
    return starting or [check_choice("method", wanted, known)]
