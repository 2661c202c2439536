"""`Result.tests` against statsmodels, closed forms and its own intervals."""

import numpy as np
import pandas as pd
import pytest
from fits import fitted, heteroskedastic, ols
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import pseudopost_py as pp
from pseudopost_py.results.multiplicity import simultaneous


def regression(X, y, draws=20_000):
    """Exact draws of a regression that takes the residual sd to be 1."""
    rng, inverse = np.random.default_rng(1), np.linalg.inv(X.T @ X)
    b = rng.multivariate_normal(inverse @ X.T @ y, inverse, draws)
    return pp.PseudoPosterior({"b": b, "log_lik": -0.5 * (y - b @ X.T) ** 2})


@pytest.fixture(scope="module")
def case():
    X, y = heteroskedastic(300, 6)
    return X, y, regression(X, y)


NULL = np.array([1, 2.05, 3.1, 4.2, 4.6, 5.6])


def test_cluster_robust_t_tests_are_those_of_statsmodels(case):
    X, y, post = case
    ids = np.arange(300) % 15
    result = post.adjust(dependence=pp.Cluster(ids), correction="CR1")
    table = result.tests(NULL, "none")
    fit = ols(X, y, cov_type="cluster", cov_kwds={"groups": ids}, use_t=True)
    # statsmodels also multiplies the variance by (n − 1) / (n − k).
    assert_allclose(table["statistic"], (fit.params - NULL) / fit.bse * 1.008, 0.03, 0.03)
    assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), 14))
    assert table["p_value"][2] == pytest.approx(result.wald_test("b[3]", NULL[2]).p_value)


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("fdr", "fdr_bh")])
def test_adjusted_p_values_are_those_of_statsmodels(case, ours, theirs):
    table = case[2].adjust().tests(NULL, ours, alpha=0.05)
    reject, adjusted, *_ = multipletests(table["p_value"], 0.05, theirs)
    assert_allclose(table["p_adjusted"], adjusted)
    assert list(table["reject"]) == list(reject)
    assert 0 < reject.sum() < 6


def test_the_family_is_the_params(case):
    table = case[2].adjust().tests(NULL[[3, 1]], params=["b[4]", "b[2]"])
    assert list(table["param"]) == ["b[4]", "b[2]"]
    assert table["p_adjusted"].min() == pytest.approx(2 * table["p_value"].min())


@pytest.mark.parametrize("rho", [0, 0.8, 1])
def test_simultaneous_p_values_match_the_equicorrelated_integral(rho):
    p, count = np.array([1e-9, 0.002, 0.02, 0.2, 1]), 5
    found = simultaneous(p, (1 - rho) * np.eye(count) + rho, np.random.default_rng(0))
    z, common = stats.norm.isf(p / 2)[:, None], stats.norm.ppf((np.arange(20000) + 0.5) / 20000)
    ends = [(side * z - rho**0.5 * common) / ((1 - rho) ** 0.5 + 1e-12) for side in (1, -1)]
    exact = 1 - ((stats.norm.cdf(ends[0]) - stats.norm.cdf(ends[1])) ** count).mean(axis=1)
    assert (np.abs(found - exact) <= 4 * np.sqrt(exact * (1 - exact) / 50_000) + 1e-8).all()
    assert p[0] <= found[0] <= count * p[0]


def test_simultaneous_control_does_not_count_a_quantity_twice(case):
    twice = case[2].adjust().contrast({"a": {"b[4]": 1}, "b": {"b[4]": 2}})
    table = twice.tests([NULL[3] - 0.05, 2 * NULL[3] - 0.1], "simultaneous")
    assert_allclose(table["p_adjusted"], table["p_value"], atol=0.004)
    assert table["p_value"].min() > 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_quantity_is_tested_as_its_log_is(case, sign):
    result = case[2].adjust("b[2]")
    est, se = result.table.loc[0, ["est", "se"]]
    ratio = result.derive({"ratio": lambda d: sign * np.exp(0.5 * (d["b[2]"] - est) / se)})
    z = np.array([-5, -2, -0.5, 2, 3])
    found = [-sign * ratio.tests(sign * np.exp(0.5 * each))["statistic"][0] for each in z]
    assert_allclose(found[1:], z[1:], atol=0.15)
    assert -5 < found[0] < -3.5  # Past the last draw it errs toward caution.


def test_tests_agree_with_intervals_that_allow_for_leverage(case):
    result = case[2].adjust(dependence=pp.Cluster(np.arange(300) ** 2 // 12000), ci="wald")
    for end in "lo", "hi":
        assert_allclose(result.tests(result.table[end], "none")["p_value"], 0.1)


def test_flagged_rows_and_nulls_on_a_bound_are_not_tested():
    X, y = heteroskedastic(100, 2)
    X = np.column_stack([X, np.arange(100) == 0])
    with pytest.warns(pp.PseudopostWarning):
        result = regression(X, y, 4000).adjust(bounds={"b[2]": (0, None)})
    table = result.tests()
    assert list(table["flag"] != "") == list(table["p_value"].isna()) == [False, True, True]
    assert list(table["reject"]) == [True, False, False]
    assert table["p_adjusted"][0] == table["p_value"][0]


def test_a_posterior_knows_the_bounds_of_its_parameters():
    case = {"model": pp.bundled_model("hpv"), "data": pp.hpv_data(), "suspect": "ncases"}
    table = pp.cut_posterior(**case, draws=1000).tests(params=["eta[2]", "phi[1]"])
    assert list(table["reject"]) == [True, False]
    assert "bound" in table["flag"][1]


def test_a_seed_fixes_simultaneous_p_values():
    result = fitted("ising", pp.ising_data(pp.bundled_data("ptsd"))).post().adjust()
    assert result.tests(0, "simultaneous").equals(result.tests(0, "simultaneous"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multiplicity": "BH"}, "Choose from: holm, fdr"),
        ({"null": [0, 1]}, "each of the 6"),
        ({"null": "0"}, "one number"),
        ({"null": np.nan}, "finite"),
        ({"alpha": 5}, "between 0 and 1"),
    ],
)
def test_mistakes(case, options, message):
    with pytest.raises(pp.InputError, match=message):
        case[2].adjust().tests(**options)


def test_null_values_by_name(case):
    result = case[2].adjust()
    named = pd.Series(NULL, result.table["param"])[::-1]
    assert (
        list(result.tests(named)["null"]) == list(result.tests(dict(named))["null"]) == list(NULL)
    )
    with pytest.raises(pp.InputError, match=r"no value for b\[2\]"):
        result.tests({"b[1]": 0})


def test_odd_shapes_are_tested_by_their_draws_or_not_at_all():
    case = {"model": pp.bundled_model("hpv"), "data": pp.hpv_data(), "suspect": "ncases"}
    odd = pp.cut_posterior(**case, draws=2000).derive(
        {
            "ratio": lambda d: 1 / (d["eta[2]"] - d["eta[2]"].quantile(0.045)),
            "event": lambda d: d["eta[2]"] > 11,
        }
    )
    table = odd.tests()
    assert table["p_value"][0] == pytest.approx(0.09, abs=0.002)
    assert list(table["flag"]) == ["", "discrete"]
