"""What a report remarks on the rows that it shows."""

from collections.abc import Iterator
from numbers import Real

import numpy as np
import pandas as pd

from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.errors import listing
from pseudopost_py.numerics.regression import varies
from pseudopost_py.report.axes import is_naive
from pseudopost_py.report.plots import se_ratios, unflagged
from pseudopost_py.results import Posterior
from pseudopost_py.results.readable import label_of
from pseudopost_py.results.wording import method_names

_NAMES = {
    "k_threshold": "Limit for k",
    "weights_ess": "Effective draws",
    "proposal_ess": "Effective proposals",
    "pilot_rhat": "R-hat of the pilot",
    "chain_rhat": "R-hat of the chains",
    "gamma": "γ",
    "log_m_error": "Marginal likelihood error",
}
_MEANINGS = {
    "pareto_k": "How heavy the tail of the importance weights is; lower is better.",
    "k_threshold": "Reweighting alone is trusted when Pareto k is below this.",
    "weights_ess": "How many equally weighted draws the weights are worth.",
    "proposal_k": "Pareto k of the fresh proposals from the new mode; lower is better.",
    "proposal_ess": "How many equally weighted draws those proposals are worth.",
    "polynomial_error": "The sd of what a polynomial missed of the log density, out of sample.",
    "divergences": "Divergent transitions; there should be none.",
    "divergent_chains": "Module two's chains that had a divergent transition.",
    "unsettled_chains": "Module two's chains that had not settled; there should be none.",
    "modes": "Modes found in module two's conditional posterior.",
    "pilot_rhat": "Agreement of module two's long pilot chains; it should be near 1.",
    "chain_rhat": "The highest split R-hat of module two's long chains; it should be near 1.",
    "imputations": "The completed data sets that were pooled.",
    "borrowed": "The share of the draws whose proposal had a neighbour's curvature.",
    "prior_power": "The power to which the prior was raised; 1 leaves it as it was fitted.",
    "likelihood_power": "The power to which the likelihood was raised.",
    "laplace_error": "Total variation between the conditional and its normal approximation.",
    "importance_bias": "The share of the conditional that importance sampling misses.",
    "proposals": "Importance proposals for each draw.",
    "efficiency": "The mean effective share of those proposals.",
    "prior_distance": "The gap between the parametric prior and its draws; over 0.05 is poor.",
    "steps": "Parametric approximations in the chain of updates; their errors add up.",
    "temperatures": "The steps from the old posterior, at 0, to the new, at 1.",
    "gamma": "The share of feedback: 0 is the cut, and 1 the full posterior.",
    "log_m_error": "The error of module two's log marginal likelihood.",
    "converged": "Whether the shards came to agree.",
}


def on_adjustment(result: AdjustedPosterior, rows: pd.DataFrame) -> Iterator[str]:
    """Yield what the adjustment changed, for `rows` with the naive ones among them."""
    yield from _on_flags(rows)
    if (ratios := se_ratios(unflagged(rows))).empty:
        return
    naive = rows[rows["method"].map(is_naive)].drop_duplicates("param").set_index("param")
    words = method_names(result.methods)
    for method, own in ratios.groupby("method", sort=False):
        yield f"{words[str(method)]}: {_change(own, rows.loc[own.index], naive)}"
    noise = (ratios["mcse"] / ratios["se"]).max()
    yield f"The Monte Carlo error of an adjusted SE is at most {noise:.1%} of it."
    effects = result.design_effects().dropna(subset="effective_units")
    effects = unflagged(effects[effects["param"].isin(ratios["param"])])
    if len(effects):
        fewest = effects.iloc[effects["effective_units"].argmin()]
        yield (
            f"Of the adjusted SEs, that of {label_of(fewest['param'], rows)} rests on the fewest "
            f"independent units or clusters: in effect {fewest['effective_units']:.0f}. With only "
            "a handful, an adjusted SE is itself uncertain."
        )


def _on_flags(rows: pd.DataFrame) -> Iterator[str]:
    ratios = se_ratios(rows[rows["flag"] != ""])
    if len(names := ratios["param"].unique()):
        span = dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios["est"].min(), ratios["est"].max()))
        yield (
            f"Flagged quantities ({listing((label_of(name, rows) for name in names), 6)}) were "
            f"given a conservative SE, {' to '.join(span)} times the naive one. The remarks on "
            "adjusted SEs are about the others."
        )


def _change(ratios: pd.DataFrame, own: pd.DataFrame, naive: pd.DataFrame) -> str:
    ratio, top = ratios["est"], label_of(ratios["param"].iloc[ratios["est"].argmax()], own)
    if len(ratio) == 1:
        text = f"the SE of {top} is {ratio.iloc[0]:.2f} times the naive one."
    else:
        text = (
            f"the SEs are {ratio.min():.2f} to {ratio.max():.2f} times the naive ones (median "
            f"{ratio.median():.2f}; highest for {top})."
        )
    before, after = (
        (table["lo"] * table["hi"] > 0).to_numpy() for table in (naive.loc[own["param"]], own)
    )
    for verb, changed in ("includes", before & ~after), ("excludes", after & ~before):
        if changed.any():
            text += (
                f" Unlike the naive interval, the adjusted one {verb} zero for {changed.sum()} of "
                f"{len(own)} ({listing((label_of(n, own) for n in own['param'][changed]), 6)})."
            )
    return text


def on_posterior(result: Posterior, table: pd.DataFrame) -> Iterator[str]:
    """Yield the precision of the rows in `table`, which has `mcse_est`."""
    moving = table[varies(table["se"], table["est"])]
    if len(noise := (moving["mcse_est"] / moving["se"]).dropna()):
        worst = label_of(moving.loc[noise.index, "param"].iloc[noise.argmax()], table)
        yield (
            f"The Monte Carlo error of a mean is at most {noise.max():.1%} of its posterior "
            f"standard deviation (for {worst})."
        )
    if scaled := powers(result):
        yield (
            "This is the posterior of the same data, with the prior to the power {} and the "
            "likelihood to the power {}. It shows how sensitive the fitted model's results are, "
            "and does not replace them.".format(*scaled.values())
        )
    elif "imputations" not in result.diagnostics and result.sample.is_modular:
        yield (
            "These are not the intervals of one Bayesian model: they limit on purpose what the "
            "second module says about the shared variables."
        )


def powers(result: Posterior) -> dict[str, str]:
    """Return the powers of a power-scaled posterior, by label; nothing for any other."""
    keys = {f"Power of the {part}": f"{part}_power" for part in ("prior", "likelihood")}
    found = result.diagnostics
    return {label: f"{found[key]:g}" for label, key in keys.items() if key in found}


def numbers(result: Posterior) -> pd.DataFrame:
    """Return the diagnostics that are single numbers or short lists, with what each means."""
    rows = [
        (_NAMES.get(name, name.replace("_", " ").capitalize()), text, _MEANINGS.get(name, ""))
        for name, value in result.diagnostics.items()
        if name != "warnings" and (text := _brief(value))
    ]
    return pd.DataFrame(rows, columns=["Diagnostic", "Value", "Meaning"])


def _brief(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return f"{value:.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    if isinstance(value, tuple | list):
        return listing(map(_brief, value))
    return value if isinstance(value, str) else ""
