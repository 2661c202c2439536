"""The figures of a report, as SVG images that depend on nothing but the result."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.layout_engine import TightLayoutEngine

from pseudopost_py.errors import listing
from pseudopost_py.report.axes import Plottable, rows_of
from pseudopost_py.report.plots import draw_intervals, draw_se_ratios, rows_height, se_ratios
from pseudopost_py.results import Params
from pseudopost_py.results.readable import label_of
from pseudopost_py.stan.names import variable_of

MOST_PLOTTED = 300  # quantities; more would make a page of many megabytes.
_MOST_ROWS = 35  # of a panel
_TALLEST = 7.5  # inches, so that a panel fits a printed page
_WIDTH = 4.4  # inches; two fit side by side, and one can still be read on a phone.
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
    plot: Callable[..., Axes], description: str, height: float = 2.9, is_square: bool = False
) -> Image:
    """Draw `plot(ax=...)` without pyplot and without the user's matplotlib settings."""
    width, svg = height if is_square else _WIDTH, io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        # Constrained layout measures every label three times; only a fixed aspect needs that.
        figure = Figure((width, height), layout="constrained" if is_square else None)
        plot(ax=figure.subplots())
        if not is_square:
            TightLayoutEngine(pad=0.4).execute(figure)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Image(source, round(100 * width), round(100 * height), description)


def intervals(result: Plottable, params: Params, heading: str, caption: str) -> Figures:
    """Return the intervals, in as many panels as their number and their scales call for."""
    table = rows_of(result, params)
    is_finite = np.isfinite(table["lo"]) & np.isfinite(table["hi"])
    if len(lost := table.loc[~is_finite, "param"].unique()):
        which = listing((label_of(name, table) for name in lost), 6)
        caption += f" Intervals that are not finite are not drawn: {which}."
    table, omission = _first(table[is_finite])

    def panel(rows: pd.DataFrame, ax: Axes) -> Axes:
        """A variable that takes several panels has one scale in all of them."""
        whole = table[table["param"].map(variable_of).isin(rows["param"].map(variable_of))]
        ax.update_datalim([(whole["lo"].min(), 0), (whole["hi"].max(), 0)])
        return draw_intervals(result, rows, ax)

    return Figures(heading, caption + omission, _images(panel, table, _panels(table), "Intervals"))


def ratios(result: Plottable, params: Params) -> Figures:
    """Return the SE ratios, in panels that have one scale."""
    table, omission = _first(se_ratios(rows_of(result, params)))
    caption = (
        "Each adjusted SE over the naive one. Above 1, the naive posterior was too sure. The bars "
        "are two Monte Carlo errors to either side."
    )

    def panel(rows: pd.DataFrame, ax: Axes) -> Axes:
        ax.update_datalim([(table["lo"].min(), 0), (table["hi"].max(), 0)])
        return draw_se_ratios(result, rows, ax)

    panels = _chunks(list(table["param"].unique()), _most_rows(table))
    return Figures(
        "Standard errors", caption + omission, _images(panel, table, panels, "SE ratios")
    )


def _first(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the rows that there is room for, and a sentence if that is not all."""
    names = table["param"].unique()
    if len(names) <= MOST_PLOTTED:
        return table, ""
    omission = f" Only the first {MOST_PLOTTED} of {len(names)} quantities are plotted."
    return table[table["param"].isin(names[:MOST_PLOTTED])], omission


def _images(
    plot: Callable[..., Axes], table: pd.DataFrame, panels: Iterable[list[str]], what: str
) -> list[Image]:
    images = []
    for names in panels:
        rows = table[table["param"].isin(names)]
        ends = dict.fromkeys(label_of(name, table) for name in (names[0], names[-1]))
        images.append(
            image(partial(plot, rows), f"{what} of {' to '.join(ends)}", rows_height(rows))
        )
    return images


def _most_rows(table: pd.DataFrame) -> int:
    """Return how many quantities a panel can hold, with a line for each method."""
    first = table[table["param"].isin(table["param"].unique()[:_MOST_ROWS])]
    over = rows_height(first) / _TALLEST
    return max(1, int(first["param"].nunique() / over)) if over > 1 else _MOST_ROWS


def _panels(table: pd.DataFrame) -> Iterator[list[str]]:
    """Put neighbouring variables on one axis, unless that shrinks the intervals of one to dots."""
    spans = table.groupby("param", sort=False).agg(lo=("lo", "min"), hi=("hi", "max"))
    panel: list[pd.DataFrame] = []
    most = _most_rows(table)
    for _, own in spans.groupby(spans.index.map(variable_of), sort=False):
        joined = pd.concat([*panel, own])
        narrowest = min((part["hi"] - part["lo"]).median() for part in [*panel, own])
        if panel and (len(joined) > most or narrowest < _NARROWEST * np.ptp(joined.to_numpy())):
            yield from _chunks([name for part in panel for name in part.index], most)
            panel = []
        panel.append(own)
    yield from _chunks([name for part in panel for name in part.index], most)


def _chunks(names: list[str], most: int) -> Iterator[list[str]]:
    if names:
        yield from (part.tolist() for part in np.array_split(names, -(-len(names) // most)))


def most_changed(ratios: pd.DataFrame) -> list[str]:
    """Return the quantities in order of how far their SE ratio is from 1."""
    logs = np.log(ratios["est"].clip(lower=1e-300).to_numpy())
    order = np.argsort(-np.abs(logs), kind="stable")
    return list(ratios["param"].iloc[order].unique())
