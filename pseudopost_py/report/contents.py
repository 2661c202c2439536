"""What the report says of each kind of result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, singledispatch
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.adjust.requirements import Requirements
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.display import with_labels
from pseudopost_py.draws.posterior import Posterior
from pseudopost_py.errors import InputError, listing
from pseudopost_py.modular.path import SemiModularPath
from pseudopost_py.modular.propagation import Propagation
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.report import figures, findings, methods
from pseudopost_py.report.axes import Chosen, rows_of, select_rows
from pseudopost_py.report.figures import Figures, image
from pseudopost_py.report.modular_plots import plot_semi_modular_path, plot_variance_split
from pseudopost_py.report.plots import plot_densities, plot_influence, se_ratios, unflagged
from pseudopost_py.report.provenance import Hash, dotted, hash_of, hash_of_blocks
from pseudopost_py.updating.future import FutureValidation
from pseudopost_py.updating.prior import ParametricPrior

_CLOSE_UPS = 2
_MOST_PATHS = 8
_BESIDE = ("mcse", "ess", "approximation_error")


@dataclass
class Contents:
    """A page's parts, as plain text and tables."""

    title: str
    lead: str
    table: pd.DataFrame
    methods: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    figures: list[Figures] = field(default_factory=list)
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)
    hashes: list[Hash] = field(default_factory=list)
    with_stan: bool = True


@singledispatch
def contents_of(result: Any, params: Chosen) -> Contents:
    """Return the parts of the report on `result`, for the quantities `params`."""
    raise InputError(
        f"Cannot report on a {type(result).__name__}. Pass a result of this package, such as "
        "`PseudoPosterior(fit).adjust()`."
    )


@contents_of.register
def _adjusted(result: AdjustedPosterior, params: Chosen) -> Contents:
    fit, rows = result.adjustment.fit, rows_of(result, params)
    remarks = [note for note in result.notes if note not in result.warnings]
    page = Contents(
        *_heading(result.heading),
        select_rows(result.table, params),
        methods=list(methods.of_adjustment(result)),
        warnings=list(result.warnings),
        findings=[*findings.of_adjustment(result, rows), *remarks],
        figures=_comparisons(result, params),
        hashes=[hash_of("draws", fit.draws)],
        with_stan=fit.program is not None,
    )
    page.settings = {
        "Stan version of the fit": dotted(fit.draws.stan_version or ()) or "not recorded",
        "Seed of the fit": "not recorded" if fit.draws.seed is None else fit.draws.seed,
        "Seed of the adjustment": result.seed,
    }
    if np.isfinite(limits := result.adjustment.quantities.limits).any():
        bounded = zip(result.adjustment.quantities.names, *limits, strict=True)
        page.settings["Bounds"] = listing(
            f"{name} in [{lo:g}, {hi:g}]" for name, lo, hi in bounded if np.isfinite([lo, hi]).any()
        )
    if fit.program:
        page.hashes += [hash_of("model", fit.program.source), hash_of("data", fit.program.data)]
    if changed := figures.most_changed(se_ratios(unflagged(rows)))[:_CLOSE_UPS]:
        page.figures.append(_close_ups(result, changed))
    page.hashes += [] if se_ratios(rows).empty else _unit_hashes(result)
    return page


def _heading(heading: str) -> tuple[str, str]:
    title, _, lead = heading.partition(": ")
    return title, lead


def _comparisons(result: AdjustedPosterior | pd.DataFrame, params: Chosen) -> list[Figures]:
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
        f"For the quantities whose SE changed most. A unit's influence, by {result.label()}, is "
        "about how far the estimate would fall without it; the five largest are numbered.",
        [
            image(partial(plot, result, n), f"{kind} {n}")
            for n in names
            for kind, plot in plots.items()
        ],
    )


def _unit_hashes(result: AdjustedPosterior) -> list[Hash]:
    """`log_lik` may have come apart from the draws, and so may the ids."""
    log_lik, design = result.adjustment.fit.log_lik, result.adjustment.design
    means = hash_of_blocks(log_lik.name, f"means of {log_lik.units} units", [log_lik.outline.mean])
    groups = [codes.astype(float) for codes in design.groupings]
    return [means, *([hash_of_blocks("groups", design.description, groups)] if groups else [])]


@contents_of.register
def _posterior(result: Posterior, params: Chosen) -> Contents:
    found, table = result.diagnostics, select_rows(result.table, params)
    by_row = {name: value for name, value in found.items() if isinstance(value, pd.Series)}
    table = table.assign(**{k: table["param"].map(by_row.pop(k)) for k in _BESIDE if k in by_row})
    plotted = params or [v for v in result.sample.variables if not v.startswith("log_lik")]
    warnings = list(found.get("warnings", ()))
    notes = [note for note in result.notes if note not in warnings]
    details = {"In numbers": findings.numbers(result)}
    if by_row:
        details["By parameter"] = pd.DataFrame(by_row).reset_index(names="param")
    details |= {k.capitalize(): v for k, v in found.items() if isinstance(v, pd.DataFrame)}
    return Contents(
        *_heading(result.heading),
        table,
        methods=list(methods.of_posterior(result)),
        warnings=warnings,
        findings=[*notes, *findings.of_posterior(result, table)],
        figures=[figures.intervals(result, plotted, "Intervals", "Posterior means and intervals.")],
        details=details,
        settings={"Seed": result.seed, "Seed of Stan's transformed data": result.sample.seed},
        hashes=[*_module_hashes(result), hash_of("resulting draws", result.sample)],
    )


def _module_hashes(result: Posterior) -> list[Hash]:
    if not isinstance(result, ModularPosterior):
        return []
    recipe = result.recipe
    shared = hash_of_blocks(
        "shared draws", listing(recipe.shared), [result.sample.values(recipe.shared)]
    )
    return [hash_of("model", recipe.source), hash_of("data", recipe.data), shared]


@contents_of.register
def _table(result: pd.DataFrame, params: Chosen) -> Contents:
    table = select_rows(result, params) if "param" in result else with_labels(result)
    page = Contents("Results", f"{len(table)} rows", table, with_stan=False)
    page.findings = list(result.attrs.get("notes", ()))
    if {"param", "est", "se", "lo", "hi"} <= set(result) and len(result):
        page.figures = _comparisons(result, params)
    kinds = {str(label).partition(".")[0] for label in result.get("method", ())}
    if used := [text for kind, text in methods.ESTIMATORS.items() if kind in kinds]:
        page.title = "Adjusted posterior"
        page.methods = [f"We adjusted the posterior draws by {methods.in_words(used)}."]
        page.findings.append(
            "This page was made from a table. The result of `PseudoPosterior.adjust` also gives "
            "the naive intervals, the design, the seeds and the hashes of the inputs."
        )
    page.hashes = [
        hash_of_blocks("table", "its numbers", [result.select_dtypes("number").to_numpy()])
    ]
    return page


@contents_of.register
def _requirements(result: Requirements, params: Chosen) -> Contents:
    lead = "No check failed" if result.ok else "A check failed, so the fit cannot be adjusted"
    warnings = [check.message for check in result.checks if check.status in ("warning", "failed")]
    return Contents("Requirements", lead, pd.DataFrame(result.checks), warnings=warnings)


@contents_of.register
def _path(result: SemiModularPath, params: Chosen) -> Contents:
    table = select_rows(result.table, params)
    first, gammas = next(iter(result.posteriors.values())), [f"{g:g}" for g in result.posteriors]
    own = [v for v in first.sample.variables if v not in first.recipe.shared]
    names = table["param"].unique() if params else first.sample.frame(own).columns
    plots = {f"The path of {name}": name for name in names[:_MOST_PATHS]}
    page = Contents("Semi-modular path", f"γ = {listing(gammas)}", table)
    page.methods = list(methods.of_modules(first, methods.in_words(gammas)))
    if result.pointwise:
        plots["The predictive criterion"] = None
        page.details["Predictive criterion"] = result.criterion
        page.methods.append(f"We compared them by leave-one-out {methods.PSIS}.")
    images = [image(partial(plot_semi_modular_path, result, n), text) for text, n in plots.items()]
    page.figures = [Figures("Along the path", "Means and intervals against γ.", images)]
    for gamma, posterior in zip(gammas, result.posteriors.values(), strict=True):
        for note in posterior.notes[1:]:
            warned = note in posterior.diagnostics["warnings"]
            (page.warnings if warned else page.findings).append(f"γ = {gamma}: {note}")
    page.settings, page.hashes = {"Seed": first.seed}, _module_hashes(first)[:2]
    return page


@contents_of.register
def _propagation(result: Propagation, params: Chosen) -> Contents:
    outer, inner, _ = result.values.shape
    split = image(partial(plot_variance_split, result), "Shares of each variance", wide=True)
    return Contents(
        "Propagation of uncertainty",
        f"{inner} draws at each of {outer} shared values",
        select_rows(result.variance, params),
        methods=[
            "We split each posterior variance into the mean of its conditional variance and the "
            "variance of its conditional mean, given the shared variables (Frazier & Nott, 2022)."
        ],
        findings=["`share` is the part of each variance that is due to the shared variables."],
        figures=[Figures("Sources of uncertainty", "By the law of total variance.", [split])],
        hashes=[hash_of_blocks("shared draws", f"{outer} rows", [result.shared.to_numpy()])],
    )


@contents_of.register
def _future(result: FutureValidation, params: Chosen) -> Contents:
    return Contents(
        "Leave-future-out cross-validation",
        repr(result).splitlines()[0],
        result.pointwise,
        methods=[
            f"We scored {len(result.pointwise)} forecasts, {result.ahead} ahead, by approximate "
            f"leave-future-out cross-validation (Bürkner et al., 2020), using {methods.PSIS} and "
            f"{result.refits} refits in {methods.STAN}."
        ],
        findings=list(result.notes),
    )


@contents_of.register
def _prior(result: ParametricPrior, params: Chosen) -> Contents:
    return Contents(
        "Parametric prior",
        repr(result).splitlines()[0],
        select_rows(result.table, params),
        methods=[
            f"We approximated the posterior of {methods.in_words(result.shared)} by a multivariate "
            f"{result.family} distribution on the unconstrained scale of {methods.STAN}."
        ],
        findings=["A `distance` above 0.05 means that the prior fits its draws poorly."],
        hashes=[hash_of_blocks("prior", "mean and covariance", [result.mean, result.covariance])],
    )
