"""The plot of an Ising network."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.font_manager import FontProperties
lazy from matplotlib.patheffects import withStroke
lazy from matplotlib.textpath import text_to_path

from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.report.axes import (
    COLOURS,
    LITERAL,
    Plottable,
    interval_of,
    is_naive,
    prepared,
    rows_of,
)
from pseudopost_py.report.couplings import MOST_ITEMS, network_in
from pseudopost_py.report.couplings import network_of as network_of
from pseudopost_py.report.layout import label_places, ring, routes, stress_layout
from pseudopost_py.report.plots import short
from pseudopost_py.results import Result
from pseudopost_py.results.result import select_rows

LAYOUTS = ("stress", "circle")
_TEST_COLUMNS = {"param", "est", "null", "p_value", "reject"}
_ABOVE, _BELOW, _WEAK, _FLAGGED, _ABSENT = range(5)
_STYLES = (
    (COLOURS[0], "solid"),
    (COLOURS[1], "solid"),
    ("0.55", "dashed"),
    (COLOURS[3], "dotted"),
    ("0.9", "solid"),
)


class Verdicts(NamedTuple):
    """The couplings' rows, the kind of edge that each is, the kinds' names, and the rule used."""

    rows: pd.DataFrame
    kinds: Ints
    names: Sequence[str]
    rule: str


def plot_ising_network(
    result: Plottable,
    param: str = "beta",
    *,
    labels: Sequence[object] | None = None,
    method: str | None = None,
    multiplicity: str | None = None,
    layout: str = "stress",
    ax: Axes | None = None,
) -> Axes:
    """Plot the items, and in colour the edges whose adjusted intervals exclude zero.

    An edge that only the naive interval supports is dashed, and a flagged one is dotted. Width
    shows the size of the coupling.

    Parameters
    ----------
    result
        A posterior, its table, or the table of its `tests`.
    param
        The couplings: a vector for the pairs (1,2), (1,3), ..., as in the bundled `ising_network`;
        a symmetric matrix; or one number that is common to all pairs of items.
    labels
        The items' names. Default: those in the result's own labels, or else numbers.
    method
        Default: the first that is not `naive`.
    multiplicity : {"holm", "fdr", "simultaneous", "none"}
        Colour the edges that `result.tests` rejects by this rule, and dash those that only a test
        on its own would. By default no allowance is made for the number of edges.
    layout : {"stress", "circle"}
        `"stress"` puts coupled items near each other, and leaves out the edges that have no
        support. `"circle"` keeps the items in order, and draws those edges faintly.

    Examples
    --------
    >>> import pandas as pd, pseudopost_py as pp
    >>> table = pd.DataFrame({"param": ["beta[1]", "beta[2]", "beta[3]"], "est": [1, 0.1, -1]})
    >>> table = table.assign(se=0.3, lo=table.est - 0.5, hi=table.est + 0.5)
    >>> ax = pp.plot_ising_network(table, labels=["sleep", "anger", "numb"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Above zero (1)', 'Below zero (1)', 'Includes zero (1)']
    """
    check_choice("layout", layout, LAYOUTS)
    verdicts = _verdicts(result, param, method, multiplicity)
    table = result if isinstance(result, pd.DataFrame) else result.table
    items, rows = network_in(list(verdicts.rows["param"]), table, labels)
    if len(items) > MOST_ITEMS:
        raise InputError(f"The plot is limited to {MOST_ITEMS} items; got {len(items)}.")
    kinds, size = verdicts.kinds[rows], np.nan_to_num(verdicts.rows["est"].abs().to_numpy()[rows])
    found, edges = kinds <= _BELOW, np.column_stack(np.triu_indices(len(items), 1))
    # A flagged coupling can be huge, and must not make the others look small.
    size = np.minimum(size / (size[kinds != _FLAGGED].max(initial=0) or 1), 1)
    supported = kinds != _ABSENT
    if layout == "circle":
        places = ring(len(items))
    else:
        lengths = np.where(found, 1.6 - 0.6 * size, 2.4)
        places = stress_layout(len(items), edges[supported], lengths[supported])

    ax = prepared(ax, "", height=6.4)
    names = list(map(short, items))
    font = _font_size(ax, len(items))
    radius, sizes = 0.5 * font, _text_sizes(names, font)
    room = _room(ax)
    places = _spread(places, room, sizes, keep_shape=layout == "circle")
    lines = dict(enumerate(places[edges]))
    clear = routes(places, edges[supported], 1.8 * radius)
    lines.update(zip(np.flatnonzero(supported).tolist(), clear, strict=True))
    thinning = min(1, (2 * len(items) / max(int(found.sum()), 1)) ** 0.7)  # for a dense network
    widths = np.where(found, (0.6 + 3.4 * size) * thinning, 0.8) * font / 10
    for kind in np.unique(kinds).tolist():
        chosen, (colour, style) = np.flatnonzero(kinds == kind).tolist(), _STYLES[kind]
        hidden = kind == _ABSENT and layout != "circle"
        drawn = LineCollection([lines[at] for at in chosen], linewidths=widths[chosen])
        drawn.set(color=colour, linestyle=style, visible=not hidden, zorder=2 - kind / 5)
        drawn.set_label(f"{verdicts.names[kind]} ({len(chosen)})")
        ax.add_collection(drawn)
    centres = label_places(places, sizes, clear, radius)
    _nodes(ax, places, radius, names, centres, font)
    _frame(ax, np.vstack([places, centres - sizes / 2, centres + sizes / 2]), room, radius)
    _legend(ax, verdicts.rule)
    return ax


def _verdicts(
    result: Plottable, param: str, method: str | None, multiplicity: str | None
) -> Verdicts:
    if multiplicity is not None:
        if not isinstance(result, Result):
            raise InputError(
                "`multiplicity` needs a result, such as that of `PseudoPosterior.adjust`, and not "
                "a table. The table of `result.tests` is plotted by the rule that made it."
            )
        return _by_tests(result.tests(0, multiplicity, params=param, method=method))
    if isinstance(result, pd.DataFrame) and set(result) >= _TEST_COLUMNS:
        return _by_tests(select_rows(result, param))
    return _by_intervals(result, param, method)


def _by_intervals(result: Plottable, param: str, method: str | None) -> Verdicts:
    every = rows_of(result, param)
    known = list((every if method is None else rows_of(result, param, method))["method"].unique())
    rows = every[every["method"] == min(known, key=is_naive)]
    naive = every[every["method"].map(is_naive)].drop_duplicates("param")
    weak = rows["param"].isin(naive["param"][naive["lo"] * naive["hi"] > 0])
    names = "Above zero", "Below zero", "Only the naive interval excludes zero"
    return Verdicts(
        rows,
        _kinds(rows, rows["lo"] > 0, rows["hi"] < 0, weak),
        (*names, "Flagged, so not judged", "Includes zero"),
        f"{interval_of(result).capitalize()}s, with no allowance for their number",
    )


def _by_tests(rows: pd.DataFrame) -> Verdicts:
    reject, above = rows["reject"], rows["est"] > rows["null"]
    weak = rows["p_value"] <= rows.attrs.get("alpha", -1)
    nulls = rows["null"].unique()
    null = "its null" if len(nulls) > 1 else f"{nulls[0]:g}" if nulls[0] else "zero"
    names = f"Above {null}", f"Below {null}", "Significant only on its own"
    return Verdicts(
        rows,
        _kinds(rows, reject & above, reject & ~above, weak),
        (*names, "Flagged, so not tested", "Not significant"),
        rows.attrs.get("caption", "Two-sided tests"),
    )


def _kinds(rows: pd.DataFrame, above: pd.Series, below: pd.Series, weak: pd.Series) -> Ints:
    flagged = rows["flag"].notna() & (rows["flag"] != "") if "flag" in rows else False
    return np.select([flagged, above, below, weak], [_FLAGGED, _ABOVE, _BELOW, _WEAK], _ABSENT)


def _room(ax: Axes) -> Floats:
    """Return the width and height of the axes in points, the unit of all that is drawn."""
    return np.multiply([ax.bbox.width, ax.bbox.height], 72 / ax.figure.dpi).astype(float)


def _font_size(ax: Axes, items: int) -> float:
    return float(np.clip(np.sqrt(_room(ax).prod() / items) / 8.5, 5, 10))


def _text_sizes(names: Sequence[str], font: float) -> Floats:
    """Return each label's width and height in points, with a little space around it."""
    face = FontProperties(size=font)
    widths = [text_to_path.get_text_width_height_descent(name, face, False)[0] for name in names]
    return np.column_stack([np.add(widths, 0.5 * font), np.full(len(names), 1.3 * font)])


def _spread(places: Floats, room: Floats, sizes: Floats, keep_shape: bool) -> Floats:
    """Scale the places to the room that the labels leave, stretching one axis by at most half."""
    free = np.maximum(room - 1.2 * sizes.mean(axis=0), room / 2)
    extent = np.ptp(places, axis=0)
    scales = free / np.maximum(extent, 1e-6)
    spread: Floats = places * np.minimum(scales, (1 if keep_shape else 1.5) * scales.min())
    return spread


def _nodes(
    ax: Axes, places: Floats, radius: float, names: Sequence[str], centres: Floats, font: float
) -> None:
    x, y = places.T
    ax.scatter(x, y, s=(2 * radius) ** 2, facecolors="white", edgecolors="0.15", zorder=3)
    halo = [withStroke(linewidth=0.3 * font, foreground="white")]
    for (x, y), name in zip(centres, names, strict=True):
        ax.text(x, y, name, ha="center", va="center", size=font, path_effects=halo, **LITERAL)


def _frame(ax: Axes, corners: Floats, room: Floats, margin: float) -> None:
    """Show all of the drawing, and do not enlarge it, since the labels would not grow with it."""
    low, high = corners.min(axis=0) - 2 * margin, corners.max(axis=0) + 2 * margin
    spare = max(room[0] - (high - low)[0], 0) / 2
    ax.set(xlim=(low[0] - spare, high[0] + spare), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()


def _legend(ax: Axes, rule: str) -> None:
    legend = ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=2,
        frameon=False,
        fontsize="small",
        title=textwrap.fill(rule, max(30, int(_room(ax)[0] / 5))),  # A letter is under 5 points.
        title_fontsize="small",
    )
    legend.get_title().set(multialignment="center", **LITERAL)
    for handle, lines in zip(legend.get_lines(), ax.get_legend_handles_labels()[0], strict=True):
        handle.set(linewidth=1.6, visible=lines.get_visible())
