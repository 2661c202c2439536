"""What an adjustment says of itself: its findings, its methods paragraph and its inputs."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pseudopost_py.adjust.adjustment import Adjustment
from pseudopost_py.adjust.flags import evidence_findings, flag_finding
from pseudopost_py.adjust.methods import (
    BREADS,
    CORRECTIONS,
    ESTIMATORS,
    IJ,
    IJ_METHODS,
    INTERVALS,
    Method,
)
from pseudopost_py.adjust.thresholds import HIDDEN_LEVERAGE, NOISY, SMALL_DF, TOO_NARROW
from pseudopost_py.errors import in_words, listing, option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.numerics.convergence import ESS_PER_CHAIN, HIGH_RHAT
from pseudopost_py.results import STAN, Account, Hash, hash_of, hash_of_blocks
from pseudopost_py.results.stated import percent


def warnings_of(adjustment: Adjustment, table: pd.DataFrame) -> Iterator[Finding]:
    """Yield the reasons to distrust the adjusted rows of `table`."""
    flagged = table["flag"].to_numpy() != ""
    if of_the_fit := evidence_findings(adjustment.evidence):
        yield from of_the_fit
    elif flagged.any():
        for flag, names in table[flagged].groupby("flag", sort=False)["param"]:
            yield flag_finding(str(flag), names.unique())
    if (noisy := (table["mcse"].to_numpy() > NOISY * table["se"].to_numpy()) & ~flagged).any():
        which = listing(table["param"][noisy].unique(), 6)
        model = (
            "" if adjustment.fit.program else f", or pass {option('model')} and {option('data')}"
        )
        text = f"The Monte Carlo error is over {NOISY:.0%} of the SE for {which}."
        yield warning("noisy_se", text, f"Take more draws{model}.")
    yield from adjustment.estimators.design.findings
    if adjustment.estimators.leverages.resolution > HIDDEN_LEVERAGE and not flagged.all():
        text = (
            "The draws are too few or too noisy to show each piece's leverage, so the intervals "
            "may be too narrow if a few units or clusters carry a quantity."
        )
        advice = "Keep every parameter in the fit, or take more draws."
        # Among single units that is rare, and `influence` shows it.
        say = note if adjustment.estimators.design.kind == "units" else warning
        yield say("noisy_leverage", text, advice)
    if any(each.is_rough for each in adjustment.estimators.corrections.values()):
        text = (
            "With so many parameters, each cluster's leverage could only be approximated, and the "
            "SEs may be off by a third."
        )
        if adjustment.estimators.design.replicates:
            text = (
                "Some replicates change the fit so much that one Newton step, which stands in for "
                "each refit, may miss the SEs by a third."
            )
        advice = f"Pass {option('model')} and {option('data')}." * (not adjustment.fit.program)
        yield warning("rough_correction", text, advice)
    if adjustment.estimators.repaired:
        text = "The multi-way covariance had negative eigenvalues, which were set to zero."
        yield warning("negative_eigenvalues", text)


def notes_of(
    adjustment: Adjustment, adjusted: Sequence[Method], table: pd.DataFrame
) -> Iterator[Finding]:
    """Yield the remarks on how the `adjusted` methods were computed."""
    yield from adjustment.fit.reading
    for method in adjusted:
        if method.estimator == "magnitude":
            yield _on_one_factor(adjustment, method, table)
    chosen = IJ in adjusted and adjustment.choices.ij_method == "auto"
    if chosen and adjustment.fit.program and adjustment.estimators.ij_method == "debiased":
        obstacle = adjustment.estimators.jackknife.obstacle
        yield note("debiased_ij", f"The IJ is debiased, not gradient-corrected: {obstacle}.")
    if factor := _factor(adjustment):
        text = f"The target multiplies the log-likelihood by {factor}, which is allowed for."
        yield note("likelihood_factor", text)
    if (few := table["df"].to_numpy() < SMALL_DF).any():
        text = (
            f"With under {SMALL_DF} degrees of freedom, an interval is wider than its `se` and its "
            f"draws suggest: {listing(table['param'][few].unique(), 6)}."
        )
        yield note("small_df", text, "Report `lo` and `hi`.")
    if adjustment.choices.dependence:
        design = adjustment.estimators.design
        kind = adjustment.fit.unit_kind
        yield note("design", f"The {kind}s are taken as {design.description}.")
    else:
        yield from adjustment.evidence.on_independence()


def _magnitude(adjustment: Adjustment, method: Method) -> str:
    ingredients = adjustment.estimators.correction(method).estimate.ingredients
    assert ingredients is not None
    return f"{ingredients.magnitude:.4g}"


def _on_one_factor(adjustment: Adjustment, method: Method, table: pd.DataFrame) -> Finding:
    """Tell the magnitude, and how far it leaves the SEs from each quantity's own."""
    labels = [method.label(ci) for ci in INTERVALS]
    ratios = adjustment.relative_to_ij(method)
    rows = table[table["method"].isin(labels)][: len(ratios)].assign(ratio=ratios)
    rows = rows[rows["flag"] == ""].dropna(subset="ratio").sort_values("ratio")
    text = (
        f"The draws were scaled for a magnitude of {_magnitude(adjustment, method)}, but one "
        "factor cannot calibrate every parameter."
    )
    if len(rows):
        ends = (f"{row.ratio:.2f} ({row.param})" for row in rows.iloc[[0, -1]].itertuples())
        text += f" As a multiple of the IJ's, the SE is {in_words(ends, 'to')}."
    say = warning if (rows["ratio"] < TOO_NARROW).any() else note
    return say("one_factor", text, f"{option('estimator', 'ij')} gives each its own SE.")


def design_of(adjustment: Adjustment) -> str:
    """Say in a few words what was taken to be independent, for a table's caption."""
    count, design = adjustment.fit.log_lik.units, adjustment.estimators.design.description
    if adjustment.choices.dependence is None:
        return f"{count} {design}"
    return f"{count} {adjustment.fit.unit_kind}s, taken as {design}"


def account_of(
    adjustment: Adjustment, adjusted: Sequence[Method], intervals: Sequence[str], flagged: int
) -> Account:
    """Describe the `adjusted` methods, whose table has so many `flagged` quantities."""
    fit, draws, level = (
        adjustment.fit,
        adjustment.fit.draws,
        percent(adjustment.choices.ci_level),
    )
    sample = f"{len(draws)} draws"
    chains = f" in {len(draws.chain_lengths)} chains" * (len(draws.chain_lengths) > 1)
    source = f" from {STAN}" if draws.stan_version or fit.program else ""
    kinds = in_words({"quantile": "equal-tailed quantile", "wald": "Wald"}[ci] for ci in intervals)
    widened = _widened(adjustment, adjusted)
    said = [
        f"Inference rests on {sample}{chains}{source}.",
        *(_sentences(adjustment, adjusted) if adjusted else ()),
        f"We report posterior means, and the standard deviations of the "
        f"{'' if adjusted else 'un'}adjusted draws, with {level} {kinds} intervals{widened}.",
    ]
    if flagged:
        said.append(
            f"The adjustment does not hold for {flagged} of the quantities, which are flagged and "
            "given a conservative spread."
        )
    jackknife = f", {adjustment.estimators.ij_method} IJ" if IJ in adjusted else ""
    lead = f"{sample}{jackknife}, {level} intervals"
    remarks = list(_checks_passed(adjustment, sample + chains, bool(adjusted)))
    return Account(
        "Adjusted posterior", lead, said, _settings(adjustment), remarks, bool(fit.program)
    )


def hashes_of(adjustment: Adjustment, adjusted: Sequence[Method]) -> Iterator[Hash]:
    """Yield the hashes of the inputs. `log_lik` may have come apart from the draws, as ids do."""
    fit = adjustment.fit
    yield hash_of("draws", fit.draws)
    if fit.program:
        yield from (hash_of("model", fit.program.source), hash_of("data", fit.program))
    if adjusted:
        log_lik, design = fit.log_lik, adjustment.estimators.design
        yield hash_of_blocks(
            log_lik.name, f"means of {log_lik.units} units", [log_lik.outline.mean]
        )
        if groups := [each.codes.astype(float) for each in design.pieces if each.codes is not None]:
            yield hash_of_blocks("groups", design.description, groups)


def _corrected(adjusted: Sequence[Method]) -> list[Method]:
    """Return the methods that can allow for leverage."""
    return [method for method in adjusted if method.estimator != "magnitude"]


def _widened(adjustment: Adjustment, adjusted: Sequence[Method]) -> str:
    if not adjusted:
        return ""
    correction = adjustment.estimators.correction((_corrected(adjusted) or adjusted)[0])
    if correction.follows_leverage:
        return ", widened by the t distribution on each quantity's Satterthwaite degrees of freedom"
    df = correction.kernel.df
    return f", widened by the t distribution on {df:g} degrees of freedom" * bool(np.isfinite(df))


def _on_leverage(adjustment: Adjustment, adjusted: Sequence[Method]) -> Iterator[str]:
    corrections = [adjustment.estimators.correction(method) for method in adjusted]
    if corrections[0].kernel.replicates:
        exact = all(each.refits is not None for each in corrections)
        yield f"The optimum under each replicate was found{'' if exact else ' by one Newton step'}."
    elif corrections[0].follows_leverage:
        kept = [m.estimator for m, c in zip(adjusted, corrections, strict=True) if c.keeps_se]
        only = f"; for {in_words(kept)}, in the intervals only" if kept else ""
        yield f"Leverage was allowed for by {CORRECTIONS[adjustment.choices.correction]}{only}."


def _factor(adjustment: Adjustment) -> str:
    """Return the factor on the log-likelihood to five figures, unless that is 1."""
    factor = adjustment.evidence.scale.value
    return f"{factor:.5g}" if abs(factor - 1) > 1e-4 else ""


def _sentences(adjustment: Adjustment, adjusted: Sequence[Method]) -> Iterator[str]:
    count = min(adjustment.choices.score_draws, len(adjustment.fit.draws))
    meats = {"score": "at one point", "score_avg": f"averaged over {count} draws"}
    ways = []
    for estimator in dict.fromkeys(method.estimator for method in adjusted):
        alike = [method for method in adjusted if method.estimator == estimator]
        if estimator == "ij":
            how = IJ_METHODS[adjustment.estimators.ij_method]
        else:
            bread = in_words((BREADS[each.bread].words for each in alike), "or")
            meat = in_words((meats[each.meat] for each in alike), "or")
            how = f"with the bread from {bread} and the meat from the units' scores {meat}"
        if estimator == "magnitude":
            how += f", which gave {in_words((_magnitude(adjustment, m) for m in alike), 'or')}"
        ways.append(f"{ESTIMATORS[estimator]}, {how}")
    yield (
        "Because the posterior of a composite, weighted or misspecified likelihood need not have "
        f"the spread of the estimator, we adjusted the draws by {'; and by '.join(ways)}."
    )
    design, units = adjustment.estimators.design, adjustment.fit.log_lik.units
    terms = "log-likelihood terms"
    if adjustment.evidence.is_marginal:
        yield from (each.text for each in adjustment.fit.reading if each.code == "groups")
        yield (
            "The marginal log-likelihoods were approximated by quadratics, fitted to their scores "
            "over the draws by Fisher's identity, with Stein control variates."
        )
        terms = "marginal log-likelihoods"
    yield f"The {units} {terms} were treated as {design.description}{design.source}."
    if corrected := _corrected(adjusted):
        yield from _on_leverage(adjustment, corrected)
    if factor := _factor(adjustment):
        yield f"The fit multiplied the log-likelihood by {factor}, which was allowed for."
    if adjustment.choices.keep_prior:
        yield "The prior's share of the posterior variance was added to the sampling variance."


def _checks_passed(adjustment: Adjustment, sample: str, is_adjusted: bool) -> Iterator[str]:
    fit = adjustment.fit
    if not fit.findings:
        divergent = "no divergent transitions, " * ("divergent__" in fit.draws.names.position)
        yield (
            f"The sampling shows no problem: {sample}, {divergent}no R-hat above {HIGH_RHAT} and "
            f"no effective sample size below {ESS_PER_CHAIN} a chain (counting up to four) among "
            "the quantities checked."
        )
    if is_adjusted and fit.program:
        yield f"The program and data are the fit's own: they reproduce {in_words(fit.compared)}."
    elif is_adjusted:
        yield f"No program was given, so `{fit.log_lik.name}` could not be checked against it."


def _settings(adjustment: Adjustment) -> dict[str, object]:
    draws, quantities = adjustment.fit.draws, adjustment.quantities
    settings: dict[str, object] = {
        "Stan version of the fit": ".".join(map(str, draws.stan_version or ())) or "not recorded",
        "Seed of the fit": "not recorded" if draws.seed is None else draws.seed,
        "Seed of the adjustment": adjustment.choices.seed,
    }
    bounded = np.flatnonzero(np.isfinite(quantities.limits).any(axis=0))
    ranges = (
        "{} in [{:g}, {:g}]".format(quantities.names[k], *quantities.limits[:, k]) for k in bounded
    )
    return settings | ({"Bounds": listing(ranges)} if len(bounded) else {})
