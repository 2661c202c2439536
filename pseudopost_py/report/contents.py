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
from pseudopost_py.report.axes import INTERVAL_COLUMNS, rows_of
from pseudopost_py.report.figures import Figures, image
from pseudopost_py.report.modular_plots import plot_semi_modular_path, plot_variance_split
from pseudopost_py.report.plots import plot_densities, plot_influence, se_ratios, unflagged
from pseudopost_py.results import Account, Hash, Params, Posterior, Reportable, hash_of_blocks
from pseudopost_py.results.display import with_labels
from pseudopost_py.stan.names import variable_of

_CLOSE_UPS, _MOST_PATHS = 2, 8  # quantities that get figures of their own, to keep a page short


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
    plotted = set(result.table) >= INTERVAL_COLUMNS and len(result.table)
    return Contents(
        result.summary(params), [], _comparisons(result.table, params) if plotted else []
    )


@contents_of.register
def _adjusted(result: AdjustedPosterior, params: Params) -> Contents:
    rows = rows_of(result, params)
    said = list(remarks.on_adjustment(result, rows))
    page = Contents(result.summary(params), said, _comparisons(result, params))
    if changed := figures.most_changed(se_ratios(unflagged(rows)))[:_CLOSE_UPS]:
        page.figures.append(_close_ups(result, changed))
    return page


def _comparisons(result: AdjustedPosterior | pd.DataFrame, params: Params) -> list[Figures]:
    if se_ratios(rows_of(result, params)).empty:
        return [figures.intervals(result, params, "Intervals", "Estimates and intervals.")]
    heading, caption = "Adjusted intervals", "Estimates and intervals by method."
    if rows_of(result)["method"].str.startswith("naive").any():
        heading, caption = (
            "Naive and adjusted intervals",
            "Grey is the posterior as it was sampled.",
        )
    return [figures.intervals(result, params, heading, caption), figures.ratios(result, params)]


def _close_ups(result: AdjustedPosterior, names: list[str]) -> Figures:
    plots: dict[str, Callable[..., Any]] = {
        "Densities of": plot_densities,
        "Influences on": plot_influence,
    }
    return Figures(
        "Densities and influence",
        f"For the quantities whose SE changed most. A {result.unit_kind}'s influence, by "
        f"{result.label()}, is about how far the estimate would fall without it; the five largest "
        "are numbered.",
        [
            image(partial(plot, result, n), f"{kind} {n}")
            for n in names
            for kind, plot in plots.items()
        ],
    )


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
    intervals = figures.intervals(result, params, "Intervals", "Posterior means and intervals.")
    said = list(remarks.on_posterior(result, table))
    return Contents(table, said, [intervals], details, settings=remarks.powers(result))


@contents_of.register
def _path(result: SemiModularPath, params: Params) -> Contents:
    table, shared = result.summary(params), next(iter(result.posteriors.values())).recipe.shared
    names = sorted(table["param"].unique(), key=lambda name: variable_of(name) in shared)
    plots = {f"The path of {name}": name for name in names[:_MOST_PATHS]}
    plots |= {"The predictive criterion": None} if result.pointwise else {}
    images = [image(partial(plot_semi_modular_path, result, n), text) for text, n in plots.items()]
    return Contents(
        table, [], [Figures("Along the path", "Means and intervals against γ.", images)]
    )


@contents_of.register
def _propagation(result: Propagation, params: Params) -> Contents:
    split = image(partial(plot_variance_split, result), "Shares of each variance", wide=True)
    return Contents(
        result.summary(params),
        ["`share` is the part of each variance that is due to the shared variables."],
        [Figures("Sources of uncertainty", "By the law of total variance.", [split])],
    )
