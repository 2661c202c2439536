"""Leverage where coefficients are non-centred, so that the draws lie on a curved ridge."""

import numpy as np
import pytest
from adjust.exact_fits import corrected
from adjust.mixed_models import NON_CENTRED, mixed_data
from fits import fitted
from numpy.testing import assert_allclose

import pseudopost_py as pp

RNG, N, B = np.random.default_rng(0), 120, 6
X = np.column_stack([np.ones(N), RNG.exponential(size=N)])
BASIS = np.cos(np.pi * RNG.uniform(size=(N, 1)) * np.arange(1, B + 1))
Y = X @ [1, 0.5] + BASIS @ [2, -1.5, 1, 0.1, -0.1, 0.6] + RNG.normal(size=N)
GROUP = np.arange(N) % 30
COEFFICIENTS = {
    f"s{k}": lambda draws, k=k: draws["tau_wiggle[1]"] * draws[f"wiggle[{k}]"]
    for k in range(1, B + 1)
}


def smooth(form, y=Y):
    return fitted("mixed", mixed_data(X, y, GROUP, form, B=B, basis=BASIS), adapt_delta=0.95).post()


@pytest.fixture(scope="module")
def spline():
    return smooth(0)


@pytest.mark.parametrize("ids", [np.arange(N), np.arange(N) % 12], ids=["rows", "clusters"])
def test_a_spline_gets_the_degrees_of_freedom_of_its_hat_matrix(spline, ids):
    dependence = None if ids.max() == N - 1 else pp.Cluster(ids)
    table = spline.adjust("beta", dependence=dependence).table
    se, df = corrected(np.hstack([X, BASIS]), Y, ids, 1)[:, :2]
    assert (table["flag"] == "").all()
    # The penalty on the spline is slight, and so is the Monte Carlo error of the curvatures.
    assert_allclose(table["df"], df, rtol=0.15)
    assert (np.abs(table["se"] - se) < 4 * table["mcse"] + 0.03 * se).all()


@pytest.mark.parametrize("form", [0, NON_CENTRED])
def test_no_row_or_group_decides_a_coefficient_of_a_spline(form):
    y = Y + bool(form) * np.random.default_rng(1).normal(size=30)[GROUP]
    table = smooth(form, y).adjust(["tau_wiggle", "wiggle"]).derive(COEFFICIENTS).table
    assert not table["flag"].str.contains("few units").any()
    assert (table["df"] > 10).all()
