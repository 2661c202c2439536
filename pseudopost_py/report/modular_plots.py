"""Plots of cut and semi-modular posteriors. Each takes axes, or makes them, and returns them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps
lazy from matplotlib.axes import Axes

from pseudopost_py.errors import check_choice
from pseudopost_py.modular.path import SemiModularPath
from pseudopost_py.modular.propagation import QUANTILES, Propagation, single
from pseudopost_py.report.axes import LITERAL, interval_of, legend_above, one_name, prepared
from pseudopost_py.report.plots import short
from pseudopost_py.results import Posterior
from pseudopost_py.results.readable import label_of
from pseudopost_py.results.stated import percent

_MOMENTS = {"mean": "mean", "var": "variance", "skew": "skewness"}
MOST_BARS = 30  # As many as can be labelled.


def plot_conditional_moments(
    propagation: Propagation,
    param: str,
    moment: str = "mean",
    *,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the conditional `"mean"`, `"var"` or `"skew"` of `param` at each draw of φ.

    `by` is the shared scalar on the x axis; by default, the one that moves the mean most.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> pp.plot_conditional_moments(hpv_cut().propagation(outer=100), "eta[2]").get_xlabel()
    'phi[9]'
    """
    word, by = _MOMENTS[check_choice("moment", moment, _MOMENTS)], propagation.driver(param, by)
    name = propagation.names[single(propagation.names, param)]
    rows = propagation.moments[propagation.moments["param"] == name]
    ax = prepared(ax, xlabel=by, ylabel=f"Conditional {word} of {name}")
    noise = f"Monte Carlo error of a point: {np.sqrt((rows[f'mcse_{moment}'] ** 2).mean()):.2g}"
    ax.scatter(propagation.shared[by], rows[moment], s=8, alpha=0.5, linewidths=0)
    ax.set_title(noise, loc="right", fontsize="small")
    return ax


def plot_variance_split(propagation: Propagation, *, ax: Axes | None = None) -> Axes:
    """Plot the share of each variance that comes from φ, for up to 30 with the highest shares.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> pp.plot_variance_split(hpv_cut().propagation(outer=100)).get_xlabel()
    'Share of the posterior variance'
    """
    return draw_variance_split(propagation.variance, ax)


def draw_variance_split(variance: pd.DataFrame, ax: Axes | None) -> Axes:
    """Plot rows that have been chosen from `Propagation.variance`."""
    table = variance.dropna().nlargest(MOST_BARS, "share").sort_index(ascending=False)
    ax = prepared(ax, "Share of the posterior variance")
    ax.set_xlim(0, 1)
    rows = range(len(table))
    ax.set_yticks(rows, [short(label_of(name, variance)) for name in table["param"]], **LITERAL)
    ax.barh(rows, table["share"], 0.6, label="From module one")
    rest = 1 - table["share"]
    ax.barh(rows, rest, 0.6, table["share"], color="0.8", label="Within module two")
    legend_above(ax)
    return ax


def plot_conditional_density(
    propagation: Propagation,
    param: str,
    *,
    by: str | None = None,
    quantiles: Sequence[float] = QUANTILES,
    ax: Axes | None = None,
) -> Axes:
    """Plot the density of `param` given the draws of φ at which `by` has the `quantiles`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> len(pp.plot_conditional_density(hpv_cut().propagation(outer=100), "eta[2]").lines)
    5
    """
    ax = prepared(ax, xlabel=param, ylabel="Conditional density")
    pooled = propagation.values[..., single(propagation.names, param)].ravel()
    low, high = np.quantile(pooled, [0.001, 0.999])
    ax.hist(
        pooled, 50, range=(float(low), float(high)), density=True, color="0.88", label="all draws"
    )
    return _curves(ax, propagation.density(param, by, quantiles), "value", "density")


def plot_conditional_ellipses(
    propagation: Propagation,
    x: str,
    y: str,
    *,
    by: str | None = None,
    quantiles: Sequence[float] = QUANTILES,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Plot conditional credible ellipses for two scalars, over draws of the whole posterior.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> propagation = hpv_cut().propagation(outer=100)
    >>> len(pp.plot_conditional_ellipses(propagation, "eta[1]", "eta[2]").lines)
    5
    """
    outlines = propagation.ellipses(x, y, by, quantiles, level)
    ax = prepared(ax, x, y)
    ax.set_title(f"{percent(level)} conditional ellipses")
    across, up = (propagation.values[:, -1, single(propagation.names, name)] for name in (x, y))
    ax.scatter(across, up, s=5, color="0.8", linewidths=0, label="all draws")
    return _curves(ax, outlines, "x", "y")


def plot_posteriors(
    posteriors: Mapping[str, Posterior], x: str, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Compare labelled posteriors: histograms of `x`, or their draws of `x` and `y`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> pp.plot_posteriors({"cut": hpv_cut()}, "eta[1]", "eta[2]").get_ylabel()
    'eta[2]'
    """
    ax = prepared(ax, xlabel=x, ylabel=y or "Density")
    for label, posterior in posteriors.items():
        rows = [posterior.summary(name) for name in (x, y or x)]
        across, up = (posterior.draws[one_name(each)] for each in rows)
        names = [label_of(one_name(each), each) for each in rows]
        prepared(ax, names[0], names[1] if y else "Density")
        if y is None:
            ax.hist(across, 40, density=True, alpha=0.5, label=label)
        else:
            ax.scatter(across, up, s=4, alpha=0.4, linewidths=0, label=label)
    _legend(ax, markerscale=3)
    return ax


def plot_semi_modular_path(
    path: SemiModularPath, param: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the mean and interval of `param` against γ; without `param`, the predictive criterion.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> from pseudopost_py.examples.hpv import hpv_data
    >>> model = pp.bundled_model("hpv")
    >>> path = pp.semi_modular_path(model=model, data=hpv_data(), gammas=[0, 1], name_lli=None)
    >>> pp.plot_semi_modular_path(path, "eta[2]").get_ylabel()
    'eta[2], with its 90% interval'
    """
    gammas, first = np.array(list(path.posteriors)), next(iter(path.posteriors.values()))
    if param is None:
        middle, error = path.criterion["elpd_diff"], path.criterion["se_diff"]
        low, high, label = middle - error, middle + error, "ELPD less the best, ± 1 se"
    else:
        rows = path.summary(param)
        middle, low, high = rows["est"], rows["lo"], rows["hi"]
        label = f"{short(label_of(one_name(rows), rows))}, with its {interval_of(first)}"
    ax = prepared(ax, xlabel="γ (0 is the cut, 1 the full posterior)", ylabel=label)
    (line,) = ax.plot(gammas, middle, marker="o")
    ax.fill_between(gammas, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    if 0 < (least := gammas[gammas > 0].min(initial=1)) < 0.05:
        ax.set_xscale("symlog", linthresh=least, linscale=0.5)
        ax.set_xticks(gammas, [f"{gamma:g}" for gamma in gammas])
    return ax


def _curves(ax: Axes, curves: pd.DataFrame, x: str, y: str) -> Axes:
    for _, curve in curves.groupby("quantile"):
        first = curve.iloc[0]
        colour = colormaps["viridis"](0.9 * first["quantile"])
        ax.plot(curve[x], curve[y], color=colour, label=f"{first['by']} = {first['at']:.3g}")
    _legend(ax, fontsize="small")
    return ax


def _legend(ax: Axes, **style: Any) -> None:
    for text in ax.legend(frameon=False, **style).get_texts():
        text.set(**LITERAL)
