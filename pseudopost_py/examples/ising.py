"""Data for the bundled Ising programs."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.errors import InputError
from pseudopost_py.examples.answers import coded_answers, gap_findings, item_names
from pseudopost_py.findings import warn
from pseudopost_py.model.labelled import LabelledData
from pseudopost_py.numerics.arrays import Floats, Ints

MOST_ITEMS = 22


def ising_data(
    x: ArrayLike | pd.DataFrame, magnitude_adj: float = 1.0, use_priors: bool = True
) -> dict[str, Any]:
    """Return the Stan data of the bundled Ising programs.

    Parameters
    ----------
    x
        The answers, 0 or 1, with a row for each person and a column for each item. A missing one
        is NaN, None, `pandas.NA` or masked, and becomes 9 in the data. A data frame's column names
        label the thresholds and couplings in tables and plots.

    Notes
    -----
    `ising` and `ising_network` assume that answers are missing completely at random, and a warning
    says so if the data show otherwise. `ising_full` and `ising_network_full` need only that they
    are missing at random.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.ising_data(pp.bundled_data("ptsd"))["p"]
    5
    >>> pp.ising_data([[0, 1], [None, 1]])["x"].tolist()
    [[0, 1], [9, 1]]
    """
    answers, names = coded_answers(x), item_names(x)
    warn(gap_findings(answers, names))
    n, p = answers.shape
    data = {
        "n": n,
        "p": p,
        "x": answers,
        "magnitude_adj": magnitude_adj,
        "use_priors": int(use_priors),
    }
    if names is None:
        return data
    return LabelledData(data, {"alpha": names, "beta": list(map(",".join, combinations(names, 2)))})


def simulate_ising(
    n: int, alpha: ArrayLike, beta: ArrayLike, seed: int | np.random.Generator = 0
) -> Ints:
    """Draw n people exactly from P(x) ∝ exp(Σ alpha_j x_j + Σ_{j<k} beta_jk x_j x_k), x in {0, 1}.

    Parameters
    ----------
    beta
        One common coupling, for any number of items; or, for at most 22 items, one for each pair
        in the order (1,2), (1,3), ..., or a symmetric matrix.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.simulate_ising(100, alpha=[-1, 0, 1], beta=0.5).shape
    (100, 3)
    """
    thresholds, couplings = np.asarray(alpha, dtype=float), np.asarray(beta, dtype=float)
    if thresholds.ndim != 1 or not (np.isfinite(thresholds).all() and np.isfinite(couplings).all()):
        raise InputError("`alpha` must be a vector, and `alpha` and `beta` finite.")
    rng = np.random.default_rng(seed)
    if not couplings.ndim:
        return _common(n, thresholds, float(couplings), rng)
    return _network(n, thresholds, _upper_triangle(couplings, len(thresholds)), rng)


def _common(n: int, alpha: Floats, beta: float, rng: np.random.Generator) -> Ints:
    """Sample item by item: the items to come depend on the earlier ones by their sum alone."""
    p = len(alpha)
    sums = np.arange(p + 1)
    # rest[j][s]: log of the total weight of items j, j + 1, ..., given that the earlier sum to s.
    rest = [beta * sums * (sums - 1) / 2]
    for threshold in alpha[::-1]:
        rest.insert(0, np.logaddexp(rest[0][:-1], threshold + rest[0][1:]))
    x, total = np.zeros((n, p), dtype=int), np.zeros(n, dtype=int)
    for j in range(p):
        x[:, j] = rng.random(n) < np.exp(alpha[j] + rest[j + 1][total + 1] - rest[j][total])
        total += x[:, j]
    return x


def _network(n: int, alpha: Floats, upper: Floats, rng: np.random.Generator) -> Ints:
    p = len(alpha)
    if p > MOST_ITEMS:
        raise InputError(
            f"Exact simulation of a network lists 2^p states and is limited to {MOST_ITEMS} items; "
            f"got {p}. A common coupling, given as one number, has no limit."
        )
    energy = np.zeros(1)
    for j in range(p):  # Item j is bit j of a state's number.
        field = alpha[j : j + 1]
        for coupling in upper[:j, j]:
            field = np.concatenate([field, field + coupling])
        energy = np.concatenate([energy, energy + field])
    weights = np.exp(energy - energy.max())
    states: Ints = rng.choice(len(weights), n, p=weights / weights.sum())
    return states[:, None] >> np.arange(p) & 1


def _upper_triangle(beta: Floats, p: int) -> Floats:
    if beta.shape == (p, p) and np.allclose(beta, beta.T):
        return np.triu(beta, 1)
    if beta.shape != (p * (p - 1) // 2,):
        raise InputError(
            f"`beta` must be one number, {p * (p - 1) // 2} couplings or a symmetric matrix."
        )
    upper = np.zeros((p, p))
    upper[np.triu_indices(p, 1)] = beta
    return upper
