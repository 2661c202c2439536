"""Tables of draws, and what is wrong with the sampling that made them."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.convergence import Convergence, checked_columns, judge
from pseudopost_py.numerics.mcmc import SHORTEST_CHAIN
from pseudopost_py.numerics.regression import varies

# Rounding to a step h adds h² / 12 to a variance, which is 1% once a quantity takes this few
# values.
_FEW_VALUES = 20
_NARROW = 1e-3  # Only a range this small, relative to the values, can be down to six figures.


def central_interval(values: Floats, level: Floats | float) -> Floats:
    """Return the (2, columns) ends of equal-tailed intervals, interpolated as in R and NumPy."""
    # NumPy sorts contiguous rows several times faster than `quantile` partitions columns.
    ordered, columns = np.sort(np.ascontiguousarray(values.T), axis=1), np.arange(values.shape[1])
    place = (len(values) - 1) * (1 + np.outer([-1, 1], level)) / 2
    below, above = (ordered[columns, edge(place).astype(int)] for edge in (np.floor, np.ceil))
    ends: Floats = below + (above - below) * (place % 1)
    return ends


def summary_table(names: Sequence[str], values: Floats, level: float) -> pd.DataFrame:
    """Return `param, est, se, lo, hi` for equally weighted (draws, columns) values."""
    lo, hi = central_interval(values, level)
    est, se = values.mean(axis=0), values.std(axis=0, ddof=1)
    return pd.DataFrame({"param": list(names), "est": est, "se": se, "lo": lo, "hi": hi})


def fit_findings(draws: Draws, variables: Iterable[str]) -> list[Finding]:
    """Say what is wrong with the draws that a user brought, as far as `variables` show it."""
    found, known = list(draws.findings), draws.names.variables
    if min(draws.chain_lengths) < SHORTEST_CHAIN:
        text = "The chains are too short to judge R-hat or ESS."
        return [*found, warning("short_chains", text, "Run them for longer.")]
    columns = checked_columns(known[name] for name in variables if name in known)
    values = draws.store.columns(columns)
    with np.errstate(invalid="ignore"):
        moves = varies(np.ptp(values, axis=0), values[0])
    names, values = np.array(draws.names.take(columns[moves])), values[:, moves]
    if (coarse := _looks_rounded(values)).any():
        text = f"The draws take few distinct values ({listing(names[coarse], 5)})."
        advice = "If that is from rounding, the SEs are distorted: sample with more `sig_figs`."
        found.append(warning("rounded_draws", text, advice))
    divergences = int(draws.values("divergent__").sum()) if "divergent__" in known else 0
    transitions = 0 if draws.origin == "mcmc" else len(draws)
    verdict = judge(values[:, None], draws.chain_lengths, divergences, transitions)
    return found + convergence_findings(verdict, names.tolist(), "Run the chains for longer.")


def convergence_findings(verdict: Convergence, names: Sequence[str], advice: str) -> list[Finding]:
    """Put a verdict on the columns `names` into words. `advice` is for chains that mix poorly."""

    def among(marked: Bools) -> str:
        return listing(dict.fromkeys(np.array(names)[marked]), 5)

    found = []
    if verdict.diverges:
        text = (
            f"The sampler had {verdict.divergences} divergent transitions, so it may have missed "
            "part of the posterior."
        )
        found.append(warning("divergences", text, "Raise adapt_delta or reparameterise."))
    if verdict.high_rhat.any():
        text = (
            f"R-hat reaches {verdict.rhat.max():.2f} ({among(verdict.high_rhat)}): the chains have "
            "not converged."
        )
        found.append(warning("high_rhat", text, advice))
    if verdict.low_ess.any():
        text = (
            f"The effective sample size (ESS) is as low as {verdict.ess.min():.0f} of "
            f"{verdict.draws} draws ({among(verdict.low_ess)})."
        )
        found.append(warning("low_ess", text, advice))
    return found


def _looks_rounded(values: Floats) -> Bools:
    head = values[:1000]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(head.T, axis=1), axis=1), axis=1)
    narrow = np.ptp(head, axis=0) < _NARROW * np.abs(head[0])
    rounded: Bools = (distinct < min(_FEW_VALUES, len(head) // 10)) & narrow
    return rounded
