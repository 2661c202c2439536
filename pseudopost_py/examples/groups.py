"""Simulated data for the bundled programs `logistic` and `hierarchical_logistic`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit


def simulate_groups(
    groups: int,
    rows: int,
    *,
    mu: float = -0.5,
    tau: float = 0.8,
    beta: Sequence[float] = (1.0, -0.5, 0.25),
    seed: int = 0,
) -> dict[str, Any]:
    """Return Stan data from a logistic regression with a normal intercept for each group.

    Parameters
    ----------
    groups, rows
        The number of groups, and of rows in each.
    mu, tau
        The mean and standard deviation of the intercepts.
    beta
        The coefficients of standard normal predictors.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.simulate_groups(10, 20)["X"].shape
    (200, 3)
    """
    rng, count = np.random.default_rng(seed), groups * rows
    group, x = np.repeat(np.arange(groups), rows), rng.standard_normal((count, len(beta)))
    y = rng.binomial(1, expit(rng.normal(mu, tau, groups)[group] + x @ np.asarray(beta)))
    sizes = {"N": count, "K": len(beta), "J": groups}
    return {**sizes, "X": x, "group": group + 1, "y": y, "prior_scale": 2.5, "use_priors": 1}
