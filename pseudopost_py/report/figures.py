"""The figures of a report, as SVG images that depend on nothing but the result."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from pseudopost_py.report.axes import Plottable, rows_of
from pseudopost_py.report.plots import plot_intervals, plot_se_ratios, rows_height, se_ratios
from pseudopost_py.results import Params
from pseudopost_py.stan.names import variable_of

MOST_PLOTTED = 300  # quantities; more would make a page of many megabytes.
_MOST_ROWS = 35  # of a panel, which then fits a printed page
_NARROWEST = 0.04  # of an axis; a shorter interval is hidden by its own marker.
# Text stays text, so the browser finds a font for any script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "pseudopost", "font.size": 9}


class Image(NamedTuple):
    """A `data:` address, its size in CSS pixels, and what it shows."""

    source: str
    width: int
    height: int
    description: str


class Figures(NamedTuple):
    """Images under one heading and caption."""

    heading: str
    caption: str
    images: list[Image]


def image(
    plot: Callable[..., Axes], description: str, height: float = 2.9, wide: bool = False
) -> Image:
    """Draw `plot(ax=...)` without pyplot and without the user's matplotlib settings."""
    width, svg = 7.2 if wide else 4.4, io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        plot(ax=figure.subplots())
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Image(source, round(100 * width), round(100 * height), description)


def intervals(result: Plottable, params: Params, heading: str, caption: str) -> Figures:
    """Return the intervals, in as many panels as their number and their scales call for."""
    table = rows_of(result, params)
    table = table[np.isfinite(table["lo"]) & np.isfinite(table["hi"])]
    if (count := table["param"].nunique()) > MOST_PLOTTED:
        caption += f" Only the first {MOST_PLOTTED} of {count} quantities are plotted."
        table = table[table["param"].isin(table["param"].unique()[:MOST_PLOTTED])]
    panels = list(_panels(table))
    images = [
        image(
            partial(_panel, result, names, table),
            f"Intervals for {names[0]} to {names[-1]}",
            rows_height(table[table["param"].isin(names)]),
            wide=len(panels) == 1,
        )
        for names in panels
    ]
    return Figures(heading, caption, images)


def _panel(result: Plottable, names: list[str], table: pd.DataFrame, ax: Axes) -> Axes:
    """A variable that takes several panels has one scale in all of them."""
    whole = table[table["param"].map(variable_of).isin(set(map(variable_of, names)))]
    ax.update_datalim([(whole["lo"].min(), 0), (whole["hi"].max(), 0)])
    return plot_intervals(result, names, ax=ax)


def _panels(table: pd.DataFrame) -> Iterator[list[str]]:
    """Put neighbouring variables on one axis, unless that shrinks the intervals of one to dots."""
    spans = table.groupby("param", sort=False).agg(lo=("lo", "min"), hi=("hi", "max"))
    panel: list[pd.DataFrame] = []
    for _, own in spans.groupby(spans.index.map(variable_of), sort=False):
        joined = pd.concat([*panel, own])
        narrowest = min((part["hi"] - part["lo"]).median() for part in [*panel, own])
        if panel and (
            len(joined) > _MOST_ROWS or narrowest < _NARROWEST * np.ptp(joined.to_numpy())
        ):
            yield from _chunks(panel)
            panel = []
        panel.append(own)
    yield from _chunks(panel)


def _chunks(panel: list[pd.DataFrame]) -> Iterator[list[str]]:
    if names := [name for part in panel for name in part.index]:
        yield from (part.tolist() for part in np.array_split(names, -(-len(names) // _MOST_ROWS)))


def ratios(result: Plottable, params: Params) -> Figures:
    """Return the SE ratios, of the quantities that changed most if there are many."""
    table = se_ratios(rows_of(result, params))
    caption = (
        "Above 1, the naive posterior was too sure. The bars are two Monte Carlo errors to either "
        "side."
    )
    names = list(table["param"].unique())
    if len(names) > _MOST_ROWS:
        caption += f" These are the {_MOST_ROWS} of {len(names)} quantities that changed most."
        names = most_changed(table)[:_MOST_ROWS]
    plot, height = (
        partial(plot_se_ratios, result, names),
        rows_height(table[table["param"].isin(names)]),
    )
    images = [image(plot, "Adjusted over naive SEs", height, wide=True)] if names else []
    return Figures("Standard errors", caption, images)


def most_changed(ratios: pd.DataFrame) -> list[str]:
    """Return the quantities in order of how far their SE ratio is from 1."""
    order = np.argsort(-np.abs(np.log(np.maximum(ratios["est"].to_numpy(), 1e-300))), kind="stable")
    return list(ratios["param"].iloc[order].unique())
