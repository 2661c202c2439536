"""Tables of draws, and what is wrong with the sampling that made them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import listing
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import ess, rank_normalised, rhat

HIGH_RHAT = 1.05
ESS_PER_CHAIN = 100
_MOST_CHECKED = 200


def central_interval(values: Floats, level: float) -> Floats:
    """Return the (2, columns) ends of equal-tailed intervals, interpolated as in R and NumPy."""
    # NumPy sorts contiguous rows several times faster than `quantile` partitions columns.
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    place = (len(values) - 1) * np.array([1 - level, 1 + level]) / 2
    below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    ends: Floats = (below + (above - below) * (place % 1)).T
    return ends


def summary_table(names: Sequence[str], values: Floats, level: float) -> pd.DataFrame:
    """Return `param, est, se, lo, hi` for equally weighted (draws, columns) values."""
    lo, hi = central_interval(values, level)
    est, se = values.mean(axis=0), values.std(axis=0, ddof=1)
    return pd.DataFrame({"param": list(names), "est": est, "se": se, "lo": lo, "hi": hi})


def sampling_problems(draws: Draws, variables: Mapping[str, Ints]) -> list[str]:
    """Describe divergences, and high R-hat or low ESS in `variables`; long ones are sampled."""
    problems = []
    if "divergent__" in draws.names.position and (count := int(draws.values("divergent__").sum())):
        problems.append(
            f"The fit has {count} divergent transitions in {len(draws)} draws, so it may have "
            "missed part of the posterior. Raise adapt_delta or reparameterise."
        )
    if min(draws.chain_lengths) < 8:
        return [*problems, "The chains are too short to judge R-hat or ESS. Run them for longer."]
    groups = [np.empty(0, np.intp), *variables.values()]
    step = 1 + sum(map(len, groups)) // _MOST_CHECKED
    checked = np.concatenate([group[:: max(1, min(step, len(group) // 4))] for group in groups])
    values = draws.store.columns(checked)
    with np.errstate(invalid="ignore"):
        varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values[0])
    names, checked, scores = draws.names, checked[varies], rank_normalised(values[:, varies])
    # Rounding to a step h adds h² / 12 to a variance: 1% once a quantity takes about 20 values.
    head = values[:, varies][:1000]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(head.T, axis=1), axis=1), axis=1)
    narrow = np.ptp(head, axis=0) < 1e-3 * np.abs(head[0])
    if (coarse := (distinct < min(20, len(head) // 10)) & narrow).any():
        problems.append(
            f"The draws take few distinct values ({listing(names.take(checked[coarse]), 5)}). If "
            "that is from rounding, the SEs are distorted: sample with more `sig_figs`."
        )
    # Squared scores show chains that agree in location but not in spread.
    worst = np.fmax(rhat(scores, draws.chain_lengths), rhat(scores**2, draws.chain_lengths))
    if (high := worst > HIGH_RHAT).any():
        problems.append(
            f"R-hat reaches {worst[high].max():.2f} ({listing(names.take(checked[high]), 5)}): "
            "the chains have not converged. Run them for longer."
        )
    sizes = ess(scores, draws.chain_lengths)
    if (low := sizes < ESS_PER_CHAIN * min(4, len(draws.chain_lengths))).any():
        problems.append(
            f"The effective sample size (ESS) is as low as {sizes.min():.0f} "
            f"({listing(names.take(checked[low]), 5)}). Run the chains for longer."
        )
    return problems
