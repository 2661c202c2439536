"""The parts of a report: what the result says of itself, with figures and remarks for its kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, singledispatch
from typing import Any

import pandas as pd

from pseudopost_py.adjust.methods import ESTIMATORS
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.errors import InputError, in_words
from pseudopost_py.findings import Finding
from pseudopost_py.modular.path import SemiModularPath
from pseudopost_py.modular.propagation import Propagation
from pseudopost_py.report import figures, remarks
from pseudopost_py.report.axes import INTERVAL_COLUMNS, interval_of, rows_of
from pseudopost_py.report.figures import Figures, image
from pseudopost_py.report.modular_plots import (
    MOST_BARS,
    draw_variance_split,
    plot_semi_modular_path,
)
from pseudopost_py.report.network import network_of, plot_ising_network
from pseudopost_py.report.plots import plot_densities, plot_influence, se_ratios
from pseudopost_py.results import Account, Hash, Params, Posterior, Reportable, hash_of_blocks
from pseudopost_py.results.readable import label_of, with_labels
from pseudopost_py.results.wording import is_naive, method_names
from pseudopost_py.stan.names import name_list, variable_of

# Quantities that get figures of their own, which would otherwise make a page of any length: all,
# if there are few; or else those that were asked for one by one; or else a sample.
_FEW, _MOST_NAMED, _SAMPLE = 12, 50, 4
_NETWORK_INCHES, _CLOSE_UP_INCHES = 6.0, 2.4


@dataclass
class Contents:
    """The table of a page, and what its kind of result adds to the `Account`."""

    table: pd.DataFrame
    remarks: list[str] = field(default_factory=list)
    figures: list[Figures] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)


class BareTable(Reportable):
    """Any DataFrame, with the findings that its `attrs` hold."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table if "param" in table else with_labels(table)
        self.findings = tuple(Finding(**each) for each in table.attrs.get("findings", ()))

    @property
    def account(self) -> Account:
        kinds = {str(label).partition(".")[0] for label in self.table.get("method", ())}
        lead = f"{len(self.table)} rows"
        if not (used := [text for kind, text in ESTIMATORS.items() if text and kind in kinds]):
            return Account("Results", lead, ran_stan=False)
        remark = (
            "This page was made from a table. The result of `PseudoPosterior.adjust` also gives "
            "the naive intervals, the design, the seeds and the hashes of the inputs."
        )
        sentence = f"We adjusted the posterior draws by {in_words(used)}."
        return Account("Adjusted posterior", lead, [sentence], {}, [remark], ran_stan=False)

    def hashes(self) -> Sequence[Hash]:
        return [
            hash_of_blocks("table", "its numbers", [self.table.select_dtypes("number").to_numpy()])
        ]


def as_reportable(result: Any) -> Reportable:
    if not isinstance(result, Reportable | pd.DataFrame):
        raise InputError(
            f"Cannot report on a {type(result).__name__}. Pass a result of this package, such as "
            "`PseudoPosterior(fit).adjust()`."
        )
    return BareTable(result) if isinstance(result, pd.DataFrame) else result


@singledispatch
def contents_of(result: Reportable, params: Params) -> Contents:
    """Return the parts of the report on `result`, for the quantities `params`."""
    return Contents(result.summary(params))


@contents_of.register
def _table(result: BareTable, params: Params) -> Contents:
    table = result.summary(params)
    if not (set(table) >= INTERVAL_COLUMNS and len(table)):
        return Contents(table)
    return Contents(table, [], [*_network(result.table, table), *_comparisons(table, None)])


@contents_of.register
def _adjusted(result: AdjustedPosterior, params: Params) -> Contents:
    table, rows = result.summary(params), rows_of(result, params)
    shown = [*_network(result, table), *_comparisons(result, params)]
    if not is_naive(result.label()):
        shown.append(_close_ups(result, rows, params))
    return Contents(table, list(remarks.on_adjustment(result, rows)), shown)


def _network(
    result: AdjustedPosterior | Posterior | pd.DataFrame, rows: pd.DataFrame
) -> list[Figures]:
    """Return the network of an Ising fit, if some of its couplings are among `rows`."""
    if not (couplings := network_of(result)):
        return []
    if not rows_of(result, couplings)["param"].isin(rows["param"]).any():
        return []
    caption = (
        f"Each line is the coupling of two items, and its width shows the size. It is in colour if "
        f"its {interval_of(result)} excludes zero, with no allowance for the number of couplings."
    )
    plot = partial(plot_ising_network, result, couplings)
    try:
        drawn = image(plot, "The network", _NETWORK_INCHES, is_square=True)
    except InputError as refusal:  # The rest of the page is still worth having.
        return [Figures("Network", f"The network is not drawn. {refusal}", [])]
    return [Figures("Network", caption, [drawn])]


def _comparisons(result: AdjustedPosterior | pd.DataFrame, params: Params) -> list[Figures]:
    rows, caption = rows_of(result, params), f"Each estimate with its {interval_of(result)}."
    if se_ratios(rows).empty:
        return [figures.intervals(result, params, "Intervals", caption)]
    heading = "Adjusted intervals"
    if rows["method"].map(is_naive).any():
        heading = "Naive and adjusted intervals"
        caption += " Grey is the naive posterior, as it was sampled."
    return [figures.intervals(result, params, heading, caption), figures.ratios(result, params)]


def _close_ups(result: AdjustedPosterior, rows: pd.DataFrame, params: Params) -> Figures:
    flagged = rows.loc[rows["flag"] != "", "param"].unique()
    sample = [*flagged[: _SAMPLE // 2], *figures.most_changed(se_ratios(rows))]
    which = f"{'flagged ones and ' * bool(len(flagged))}those whose SE changed most"
    names, choice = _singled_out(result, params, sample, which)
    plots: dict[str, Callable[..., Any]] = {
        "Densities of": plot_densities,
        "Influences on": plot_influence,
    }
    method = method_names([result.label()])[result.label()].lower()
    if set(flagged) & set(names):
        choice = f" The influences on a flagged quantity do not account for its SE.{choice}"
    return Figures(
        "Densities and influence",
        f"Each density before and after the adjustment. A {result.unit_kind}'s influence, by the "
        f"{method}, is about how far the estimate would fall without it; "
        f"the five largest are numbered.{choice}",
        [
            image(partial(plot, result, name), f"{kind} {label_of(name, rows)}", _CLOSE_UP_INCHES)
            for name in names
            for kind, plot in plots.items()
        ],
    )


def _singled_out(
    result: Reportable, params: Params, sample: Sequence[str], which: str
) -> tuple[list[str], str]:
    """Return the quantities that get figures of their own, and a sentence if that is not all."""
    names = list(result.summary(params)["param"].unique())
    if len(names) <= _FEW:
        return names, ""
    meant = (result.summary(each)["param"].unique() for each in name_list(params)[:_MOST_NAMED])
    chosen = list(dict.fromkeys(own[0] for own in meant if len(own) == 1))
    if len(chosen) == len(names):
        return chosen, ""
    if chosen:
        which = "those that were asked for by name"
    else:
        chosen = list(dict.fromkeys(sample))[:_SAMPLE]
    return chosen, f" These cover {len(chosen)} of the {len(names)} quantities: {which}."


@contents_of.register
def _posterior(result: Posterior, params: Params) -> Contents:
    table = result.summary(params)
    series = {k: each for k, each in result.diagnostics.items() if isinstance(each, pd.Series)}
    beside = {"mcse_est": "mcse", "ess": "ess", "approximation_error": "approximation_error"}
    table = table.assign(
        **{k: table["param"].map(series.pop(v)) for k, v in beside.items() if v in series}
    )
    details = {"In numbers": remarks.numbers(result)}
    if series:
        details["By parameter"] = pd.DataFrame(series).reset_index(names="param")
    caption = f"Each posterior mean with its {interval_of(result)}."
    shown = [*_network(result, table), figures.intervals(result, params, "Intervals", caption)]
    said = list(remarks.on_posterior(result, table))
    return Contents(table, said, shown, details, settings=remarks.powers(result))


@contents_of.register
def _path(result: SemiModularPath, params: Params) -> Contents:
    table, shared = result.summary(params), next(iter(result.posteriors.values())).recipe.shared
    in_stan = table.attrs.get("stan_names", {})
    order = sorted(table["param"], key=lambda name: variable_of(in_stan.get(name, name)) in shared)
    names, choice = _singled_out(result, params, order, "the first, starting with module two's")
    plots: list[tuple[str, str | None]] = [(f"The path of {label_of(n, table)}", n) for n in names]
    plots += [("The predictive criterion", None)] if result.pointwise else []
    images = [image(partial(plot_semi_modular_path, result, n), text) for text, n in plots]
    caption = f"Means and intervals against γ, the share of module two's feedback.{choice}"
    return Contents(table, [], [Figures("Along the path", caption, images)])


@contents_of.register
def _propagation(result: Propagation, params: Params) -> Contents:
    table = result.summary(params)
    split = image(partial(draw_variance_split, table), "Shares of each variance")
    caption = "The share of each variance that is due to the shared variables."
    if len(table) > MOST_BARS:
        caption += f" These are the {MOST_BARS} highest of {len(table)}."
    return Contents(table, [], [Figures("Sources of uncertainty", caption, [split])])
