"""A ratio whose denominator may be zero has no mean, but its interval must still be right."""

import warnings

import numpy as np
import pytest
from fits import ols

import pseudopost_py as pp


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("z", [2, 2.6, 3.3, 4.5])
@pytest.mark.parametrize("seed", range(3))
def test_the_interval_of_a_ratio_holds_that_of_its_sampling_distribution(saved, z, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 2))
    y, inverse = X @ [1, 0] + 1.2 * rng.normal(size=400), np.linalg.inv(X.T @ X)
    b, exact = rng.multivariate_normal(inverse @ X.T @ y, inverse, 4000), ols(X, y)
    shift = z * np.sqrt(inverse[1, 1]) - exact.params[1]
    fit = {"b": b, "log_lik": -0.5 * (y - b @ X.T) ** 2}
    with warnings.catch_warnings(action="ignore", category=pp.PseudopostWarning):
        if saved:
            table = pp.adjust_pseudo_posterior(fit | {"r": b[:, 0] / (b[:, 1] + shift)}, "r")
        else:
            table = pp.pl_ij(fit).derive({"r": lambda d: d["b[1]"] / (d["b[2]"] + shift)}).table
    many = rng.multivariate_normal(exact.params, exact.cov_params(), 200_000)
    ratio, row = many[:, 0] / (many[:, 1] + shift), table.iloc[0]
    inside = np.mean((row["lo"] < ratio) & (ratio < row["hi"]))
    # The SEs have 4% of Monte Carlo error, which moves a 90% interval's mass by 0.015.
    assert (0.8 if row["flag"] else 0.855) < inside < 0.96
    assert row["flag"] or z > 3
