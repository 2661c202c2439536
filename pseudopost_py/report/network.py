"""The plot of an Ising network."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.report.axes import COLOURS, LITERAL, Plottable, is_naive, prepared, rows_of
from pseudopost_py.report.couplings import network_of as network_of
from pseudopost_py.report.plots import short
from pseudopost_py.stan.names import Names


def plot_ising_network(
    result: Plottable,
    param: str = "beta",
    *,
    labels: Sequence[object] | None = None,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the items in a circle, and in colour the edges whose adjusted intervals exclude zero.

    An edge that only the naive interval supports is dashed, and the rest are faint. Width shows
    the size of the coupling. No allowance is made for the number of edges.

    Parameters
    ----------
    param
        The couplings: a vector for the pairs (1,2), (1,3), ..., as in the bundled `ising_network`;
        a symmetric matrix; or one number that is common to all pairs of `labels`.
    labels
        The items' names. Default: their numbers.
    method
        Default: the first that is not `naive`.

    Examples
    --------
    >>> import pandas as pd, pseudopost_py as pp
    >>> table = pd.DataFrame({"param": ["beta[1]", "beta[2]", "beta[3]"], "est": [1, 0.1, -1]})
    >>> table = table.assign(se=0.3, lo=table.est - 0.5, hi=table.est + 0.5)
    >>> ax = pp.plot_ising_network(table, labels=["sleep", "anger", "numb"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Above zero (1)', 'Below zero (1)', 'Includes zero (1)']
    """
    every = rows_of(result, param)
    known = list((every if method is None else rows_of(result, param, method))["method"].unique())
    chosen = every[every["method"] == min(known, key=is_naive)]
    rows, items = _pairs(chosen, labels)
    names = list(range(1, items + 1) if labels is None else labels)
    if len(names) != items:
        raise InputError(f"`labels` has {len(names)} names, but `{param}` couples {items} items.")
    est, lo, hi = chosen[["est", "lo", "hi"]].to_numpy()[rows].T
    unsure = (lo <= 0) & (hi >= 0)
    naive = every[every["method"].map(is_naive)].iloc[: len(chosen)]
    lost = (
        unsure & (naive["lo"] * naive["hi"] > 0).to_numpy()[rows] if len(naive) else unsure & False
    )
    kinds = {
        "Above zero": (lo > 0, COLOURS[0], "solid"),
        "Below zero": (hi < 0, COLOURS[1], "solid"),
        "Only the naive interval excludes zero": (lost, "0.45", "dashed"),
        "Includes zero": (unsure & ~lost, "0.9", "solid"),
    }
    ax = prepared(ax, "", height=6.4)
    angles = np.pi / 2 - 2 * np.pi * np.arange(items) / items
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    ends = places[np.column_stack(np.triu_indices(items, 1))]
    widths = 0.4 + 3.6 * np.abs(est) / (np.abs(est).max() or 1)

    for at, (kind, (edges, colour, line)) in enumerate(kinds.items()):
        if edges.any():
            lines = LineCollection(list(ends[edges]), linewidths=widths[edges], colors=colour)
            lines.set(linestyle=line, label=f"{kind} ({edges.sum()})", zorder=2 - at / 4)
            ax.add_collection(lines)
    _nodes(ax, places, names)
    legend = ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize="small"
    )
    for handle in legend.get_lines():
        handle.set_linewidth(1.6)
    return ax


def _pairs(table: pd.DataFrame, labels: Sequence[object] | None) -> tuple[list[int], int]:
    """Return the row of each pair (1,2), (1,3), ..., and the number of items."""
    names = Names(table["param"])
    variable, count = next(iter(names.variables)), len(names)
    shape = names.shape(variable)
    if not shape and labels is not None and len(labels) > 1:
        return [0] * (len(labels) * (len(labels) - 1) // 2), len(labels)
    if len(shape) == 2 and shape[0] == shape[1] > 1 and count == shape[0] ** 2:
        pairs = zip(*np.triu_indices(shape[0], 1), strict=True)
        return [names.position[f"{variable}[{j + 1},{k + 1}]"] for j, k in pairs], shape[0]
    items = (1 + isqrt(1 + 8 * count)) // 2
    elements = [f"{variable}[{at + 1}]" for at in range(items * (items - 1) // 2)]
    if set(elements) != set(names):
        raise InputError(
            f"The {count} values of `{variable}` are not a network's couplings. They must be one "
            "for each pair of items, a square matrix, or one number together with `labels`."
        )
    return [names.position[name] for name in elements], items


def _nodes(ax: Axes, places: Floats, names: Sequence[object]) -> None:
    ax.scatter(places[:, 0], places[:, 1], s=70, facecolors="white", edgecolors="0.2", zorder=3)
    for (x, y), name in zip(places, names, strict=True):
        side = "left" if x > 0.05 else "right" if x < -0.05 else "center"
        ax.text(1.08 * x, 1.1 * y, short(name), ha=side, va="center", **LITERAL)
    ax.set(xlim=(-1.4, 1.4), ylim=(-1.2, 1.2), aspect="equal")
    ax.set_axis_off()
