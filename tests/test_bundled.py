"""The bundled programs and simulators, against their definitions written out in NumPy."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from fits import fitted
from numpy.testing import assert_allclose
from scipy import special, stats

import pseudopost_py as pp
from pseudopost_py.model.model import Model

ALPHA, PAIRS = np.array([-1, 0.5, 0, -0.3]), np.array([0.8, -0.5, 0, 0.3, 1, -0.2])
STATES = np.array(list(product([0, 1], repeat=4)))


def state_log_probs(pairs):
    energy = STATES @ ALPHA + sum(
        b * STATES[:, j] * STATES[:, k]
        for b, (j, k) in zip(pairs, combinations(range(4), 2), strict=True)
    )
    return energy - special.logsumexp(energy)


def log_lik(name, data, values):
    """The program's `log_lik`, after checking that it adds up to the program's likelihood."""
    with Model.open(pp.bundled_path(name), data) as model:
        u = model.program.unconstrain(np.array([values]))
        model.near(u + 0.1 * np.random.default_rng(0).normal(size=(8, u.size)))
        assert model.agreement.scale == pytest.approx(data.get("magnitude_adj", 1))
        return model.pointwise.at(u)[0]


@pytest.mark.parametrize("beta", [0.4, PAIRS])
def test_the_simulator_draws_from_the_ising_law(beta):
    x = pp.simulate_ising(50_000, ALPHA, beta, seed=1)
    counts = np.bincount(x @ [8, 4, 2, 1], minlength=16)
    assert (
        stats.chisquare(counts, 50_000 * np.exp(state_log_probs(np.broadcast_to(beta, 6)))).pvalue
        > 1e-3
    )


def test_bad_ising_input():
    with pytest.raises(pp.InputError, match="limited to 22"):
        pp.simulate_ising(5, np.zeros(40), np.zeros(780))
    with pytest.raises(pp.InputError, match="2 in row 1, column 2"):
        pp.ising_data([[0, 2]])


@pytest.mark.parametrize(("name", "beta"), [("ising", [0.4]), ("ising_network", PAIRS)])
def test_pseudo_likelihoods_are_sums_of_conditionals(name, beta):
    joint = state_log_probs(np.broadcast_to(beta, 6))
    expected = sum(joint - np.logaddexp(joint, joint[np.arange(16) ^ bit]) for bit in (1, 2, 4, 8))
    assert_allclose(log_lik(name, pp.ising_data(STATES, 0.7), [*ALPHA, *beta]), expected)


def test_the_full_likelihood():
    assert_allclose(
        log_lik("ising_full", pp.ising_data(STATES), [*ALPHA, 0.4]), state_log_probs([0.4] * 6)
    )


def test_the_pairwise_likelihood_is_bivariate_normal():
    loading, cuts = np.array([0.95, 0.6, 0.3]), np.array([[-1, 0.5], [0, 1], [-0.5, 0.2]])
    y = np.array([[1, 2, 3], [3, 3, 1], [2, 1, 2]])
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=((0, 0), (-9, 9)))
    expected = np.zeros(3)
    for i, (j, k) in product(range(3), combinations(range(3), 2)):
        rho = loading[j] * loading[k]
        upper, lower = (edges[[j, k], y[i, [j, k]] - step] for step in (0, 1))
        law = stats.multivariate_normal(cov=[[1, rho], [rho, 1]], seed=0, abseps=1e-8, releps=1e-8)
        expected[i] += np.log(law.cdf(upper, lower_limit=lower))
    data = {"n": 3, "p": 3, "K": 3, "y": y, "magnitude_adj": 0.5, "use_priors": 1}
    assert_allclose(
        log_lik("ordinal_factor", data, [*loading, *cuts.ravel("F")]), expected, atol=1e-5
    )


def test_the_regressions():
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(9, 2)), rng.normal(size=9), rng.uniform(10, 50, 9)
    data = {"n": 9, "k": 2, "X": X, "prior_scale": 5, "use_priors": 1}
    laplace = stats.laplace_asymmetric(np.sqrt(0.2 / 0.8), X @ [1, -1], 2 / np.sqrt(0.2 * 0.8))
    assert_allclose(
        log_lik("quantile_regression", data | {"y": y, "tau": 0.2}, [1, -1, 2]), laplace.logpdf(y)
    )
    expected = weight / weight.mean() * stats.bernoulli.logpmf(y > 0, special.expit(X @ [1, -1]))
    assert_allclose(
        log_lik("survey_logistic", data | {"y": y > 0, "weight": weight}, [1, -1]), expected
    )


@pytest.mark.parametrize("with_model", [True, False])
def test_the_factor_model_raises_no_alarm(with_model):
    rng = np.random.default_rng(0)
    latent = 0.7 * rng.normal(size=(400, 1)) + 0.51**0.5 * rng.normal(size=(400, 4))
    data = {
        "n": 400,
        "p": 4,
        "K": 3,
        "y": 1 + np.digitize(latent, [-0.5, 0.6]),
        "magnitude_adj": 1,
        "use_priors": 1,
    }
    rows = fitted("ordinal_factor", data).adjust(None, with_model)
    assert (rows["flag"] == "").all()
    # Each answer enters three pairs, so thresholds look about √3 times too precise.
    assert_allclose((rows["se"] / rows["naive_se"])[4:], 3**0.5, rtol=0.2)


def test_only_columns_with_names_of_their_own_become_labels():
    x = np.eye(3, dtype=int)
    assert pp.ising_data(pd.DataFrame(x, columns=["c", "a", "b"])).labels == {
        "alpha": ["c", "a", "b"],
        "beta": ["c,a", "c,b", "a,b"],
    }
    for columns in None, [4, 0, 7], ["a", "a", "b"], ["a", " ", "b"]:
        assert type(pp.ising_data(pd.DataFrame(x, columns=columns))) is dict
