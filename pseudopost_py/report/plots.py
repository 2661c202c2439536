"""Plots of an adjustment. Each takes axes, or makes them, and returns them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from scipy.ndimage import gaussian_filter1d

from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.regression import varies
from pseudopost_py.report.axes import (
    GREY,
    LITERAL,
    Plottable,
    interval_of,
    is_naive,
    legend_above,
    one_name,
    prepared,
    rows_of,
    styles,
)
from pseudopost_py.results import Params
from pseudopost_py.results.readable import label_of, one_line
from pseudopost_py.results.wording import is_method, method_names

_MOST_LABELS = 200  # rows that are named; more would overlap at any sensible height.
_LONGEST_LABEL = 32  # characters, which leave half of the width for the plot
_MANY_UNITS = 2000  # More points than this are drawn as a bitmap, to keep the file small.


def plot_intervals(
    result: Plottable, params: Params = None, *, methods: Params = None, ax: Axes | None = None
) -> Axes:
    """Plot each estimate and interval by method, with the naive ones in grey.

    Parameters
    ----------
    result
        An adjusted, cut, updated or other posterior, or a table of one.
    params
        Variables or elements. Default: all.
    methods
        Labels, or their starts, as in `["naive", "ij"]`. Default: all.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.ptsd import analyse
    >>> pp.plot_intervals(analyse().result, "alpha", methods=["naive", "ij"]).get_xlabel()
    'Estimate and 90% interval'
    """
    return draw_intervals(result, rows_of(result, params, methods), ax)


def draw_intervals(result: Plottable, table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot rows that have been chosen from `rows_of(result)`."""
    ax = prepared(ax, f"Estimate and {interval_of(result)}", height=rows_height(table))
    _dodged(ax, result, table)
    left, right = ax.get_xlim()
    if left < 0 < right:
        ax.axvline(0, color="0.75", linewidth=0.8, zorder=0.8)
    return ax


def plot_se_ratios(
    result: Plottable, params: Params = None, *, methods: Params = None, ax: Axes | None = None
) -> Axes:
    """Plot each adjusted SE over the naive one, with two Monte Carlo errors to either side.

    The arguments are those of `plot_intervals`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.ptsd import analyse
    >>> pp.plot_se_ratios(analyse().result).get_xlabel()
    'Adjusted SE / naive SE'
    """
    table = se_ratios(rows_of(result, params, methods))
    if table.empty:
        raise InputError("There are no SE ratios: they need an adjusted method, such as ij.")
    return draw_se_ratios(result, table, ax)


def draw_se_ratios(result: Plottable, table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot rows that have been chosen from `se_ratios`."""
    ax = prepared(ax, "Adjusted SE / naive SE", height=rows_height(table))
    _dodged(ax, result, table)
    ax.axvline(1, color=GREY, linewidth=1, zorder=0.8)
    return ax


def unflagged(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that could be adjusted."""
    return table[table["flag"] == ""]


def se_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Return the adjusted rows that vary, with the ratio in `est`, `lo` and `hi`."""
    if "naive_se" not in table:
        return table.iloc[:0]
    moves = varies(table["naive_se"], table["est"])
    table = table[~table["method"].map(is_naive).astype(bool) & moves]
    ratio, reach = table["se"] / table["naive_se"], 2 * table.get("mcse", 0) / table["naive_se"]
    return table.assign(est=ratio, lo=ratio - reach, hi=ratio + reach)


def rows_height(table: pd.DataFrame) -> float:
    """Return the inches that a row for each quantity takes."""
    rows, methods = min(table["param"].nunique(), _MOST_LABELS), table["method"].nunique()
    return 0.9 + 0.18 * ((methods + 1) // 2) + rows * (0.1 + 0.07 * methods)


def _dodged(ax: Axes, result: Plottable, table: pd.DataFrame) -> None:
    """Draw `est` between `lo` and `hi`: a row for each quantity, and in it a line a method."""
    rows, names = pd.factorize(table["param"])
    groups = table.assign(row=rows).groupby("method", sort=False)
    style = styles(result)
    words = method_names(style)
    for at, (method, part) in enumerate(groups):
        y = part["row"] + 0.75 * (at - (len(groups) - 1) / 2) / len(groups)
        own = style[str(method)]
        ax.hlines(y, part["lo"], part["hi"], color=own["color"], linewidth=1.4)
        ax.plot(
            part["est"], y, linestyle="", markersize=3.5, label=one_line(words[str(method)]), **own
        )
    flagged = set(table.loc[table["flag"].fillna("") != "", "param"]) if "flag" in table else set()
    shown = range(0, len(names), -(-len(names) // _MOST_LABELS))
    labels = [
        short(label_of(names[k], table)) + " (flagged)" * (names[k] in flagged) for k in shown
    ]
    ax.set_yticks(shown, labels, **LITERAL)
    for row in range(0, len(names) * (len(names) <= _MOST_LABELS), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", linewidth=0, zorder=0)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    if len(style) > 1 or any(map(is_method, style)):
        legend_above(ax)


def _title(name: str, rows: pd.DataFrame) -> str:
    """Name the one quantity of `rows`, and say if it is flagged."""
    return short(label_of(name, rows)) + " (flagged)" * bool((rows["flag"] != "").any())


def short(label: object) -> str:
    """Cut the middle out of a label that would leave no room for the plot."""
    text, half = one_line(label), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def plot_densities(
    result: AdjustedPosterior,
    param: str | None = None,
    *,
    methods: Params = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the density of one scalar before the adjustment, shaded, and after it.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.ptsd import analyse
    >>> len(pp.plot_densities(analyse().result, "beta", methods="ij").lines)
    2
    """
    table = rows_of(_adjusted(result), param, methods)
    name, style = one_name(table), styles(result)
    curves = {"naive": result.naive_draws[name].to_numpy()}
    # A method has the same draws under either kind of interval.
    labels = {result.label(m.rpartition(".")[0]) for m in table["method"] if not is_naive(m)}
    curves |= {m: result.draws[m][name].to_numpy() for m in result.methods if m in labels}
    ax = prepared(ax, _title(name, table), "Density")
    words = method_names(["naive", *labels])
    for label, values in curves.items():
        x, y = _density(values)
        colour = GREY if label == "naive" else style[label]["color"]
        ax.plot(x, y, color=colour, linewidth=1.5, label=words[label])
        if label == "naive":
            ax.fill_between(x, y, color=GREY, alpha=0.2, linewidth=0)
    ax.set_ylim(bottom=0)
    ax.set_yticks([])
    legend_above(ax)
    return ax


def _density(values: Floats) -> tuple[Floats, Floats]:
    """Smooth a fine histogram, reflecting at its ends so that no mass crosses a bound."""
    low, first, third, high = np.quantile(values, [0.0005, 0.25, 0.75, 0.9995])
    if not varies(high - low, low):
        return np.array([low, low]), np.array([0.0, 1.0])
    heights, edges = np.histogram(values, 256, (low, high), density=True)
    spread = min(values.std(), (third - first) / 1.34) or values.std()
    bandwidth = 1.06 * spread * len(values) ** -0.2  # Silverman's rule
    smooth = gaussian_filter1d(heights, bandwidth / (edges[1] - edges[0]), mode="reflect")
    return (edges[1:] + edges[:-1]) / 2, smooth


def plot_influence(
    result: AdjustedPosterior,
    param: str | None = None,
    *,
    method: str | None = None,
    count: int = 5,
    labels: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how far each unit or group moves the estimate of one scalar, in adjusted SEs.

    Parameters
    ----------
    method
        Default: the first that is not `naive`.
    count, labels
        How many of the most influential units to name, and a name for every unit. Default: their
        numbers, from 1.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.ptsd import analyse
    >>> len(pp.plot_influence(analyse().result, "beta", count=3).texts)
    3
    """
    label = _adjusted(result).label(method)
    row = rows_of(result, param, label)
    name = one_name(row)
    moved = result.influence(label, name)[name] / (row["se"].iloc[0] or np.inf)
    names = list(moved.index if labels is None else labels)
    if len(names) != len(moved):
        there = f"{len(moved)} {result.unit_kind}s"
        raise InputError(f"`labels` has {len(names)} names, but there are {there}.")
    units, values = moved.index.to_numpy(), moved.to_numpy()
    ax = prepared(ax, result.unit_kind.capitalize(), "Influence, in SEs")
    ax.set_title(_title(name, row), loc="left", fontsize="medium", **LITERAL)
    colour, many = styles(result)[label]["color"], len(units) > _MANY_UNITS
    ax.axhline(0, color="0.75", linewidth=0.8)
    ax.scatter(units, values, 3 if many else 9, colour, alpha=0.7, linewidths=0, rasterized=many)
    top = np.sort(np.argsort(-np.abs(values), kind="stable")[: max(count, 0)])
    highest = 0
    for rank, at in enumerate(top):
        up, earlier = values[at] >= 0, top[:rank]
        # Discrete data give many units one influence, so the names of close neighbours are stacked.
        level = np.abs(values[earlier] - values[at]) <= 0.04 * np.ptp(values)
        stacked = np.sum(level & (at - earlier < 0.08 * len(units)))
        highest = max(highest, int(stacked))
        ax.annotate(
            short(names[at]),
            (units[at], values[at]),
            (0, (4 + 8 * stacked) * (1 if up else -1)),
            textcoords="offset points",
            ha="center",
            va="bottom" if up else "top",
            fontsize="x-small",
            **LITERAL,
        )
    ax.margins(y=0.15 + 0.12 * highest)
    ax.locator_params(axis="x", integer=True)
    return ax


def _adjusted(result: object) -> AdjustedPosterior:
    if not isinstance(result, AdjustedPosterior):
        raise InputError(
            f"This plot needs an adjustment's draws, which a {type(result).__name__} lacks. Pass "
            "the result of `PseudoPosterior(fit).adjust()`."
        )
    return result
