"""What can be asked of a result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fits import ols
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")


@pytest.fixture(scope="module")
def result(regression):
    return regression.post().adjust("beta", estimator=["sandwich", "ij"], bread="hessian_mle")


@pytest.fixture(scope="module")
def reference(regression):
    return ols(regression.data["X"], regression.data["y"])


def test_covariance_is_labelled_and_equals_statsmodels(result, reference):
    assert (
        list(result.cov().index) == list(result.cov().columns) == ["beta[1]", "beta[2]", "beta[3]"]
    )
    assert_allclose(result.cov("sandwich.mle.score.quant"), reference.cov_params(), rtol=1e-4)
    with pytest.raises(pp.InputError, match=r"sandwich\.mle\.score\.quant, ij\.quant"):
        result.cov("ofs")


def test_influence_is_the_effect_of_leaving_a_unit_out(result, regression, reference):
    X, y = regression.data["X"], regression.data["y"]
    left_out = np.array(
        [reference.params - ols(np.delete(X, i, 0), np.delete(y, i)).params for i in range(400)]
    )
    for method in "sandwich", "ij":
        # To first order: leverage, up to 4% here, is the difference.
        assert_allclose(result.influence(method), left_out, atol=0.05 * np.abs(left_out).max())
    top = result.most_influential(2).query("param == 'beta[3]'")
    assert list(top["unit"]) == list(np.argsort(-np.abs(left_out[:, 2]))[:2] + 1)


@pytest.mark.parametrize("count", ["beta[3]", -1])
def test_the_count_of_influential_units_is_a_positive_number(result, count):
    with pytest.raises(pp.InputError, match="`count` must be a positive whole number"):
        result.most_influential(count)


def test_design_effects(result, reference, regression):
    expected = reference.bse**2 / regression.fit.beta.var(axis=0, ddof=1)
    assert_allclose(result.design_effects()["deff"][:3], expected, rtol=1e-4)


def test_contrasts_and_functions(result, reference):
    contrast = result.contrast({"gap": {"beta[3]": 1, "beta[1]": -2}}).table
    assert contrast["se"][0] == pytest.approx(reference.t_test([-2, 0, 1]).sd.item(), rel=1e-5)
    ratio = result.derive({"ratio": lambda d: d["beta[2]"] / d["beta[3]"]}).table
    b = reference.params
    delta = np.array([0, 1 / b[2], -b[1] / b[2] ** 2])
    assert ratio["se"][0] == pytest.approx(
        np.sqrt(delta @ reference.cov_params() @ delta), rel=0.02
    )
    with pytest.raises(pp.InputError, match="not among the result's"):
        result.contrast({"bad": {"sigma[1]": 1}})


def test_without_a_model_a_contrast_is_adjusted_as_a_quantity_of_its_own(regression):
    post = pp.PseudoPosterior(regression.fit)
    result = post.adjust("beta")
    summed = result.contrast({"total": dict.fromkeys(["beta[1]", "beta[2]", "beta[3]"], 1)}).table
    pd.testing.assert_frame_equal(summed, post.adjust("total").table, rtol=1e-4)
    assert result.cov().to_numpy().sum() == pytest.approx(summed["se"][0] ** 2)


def test_functions_of_flagged_quantities_are_flagged(regression):
    result = regression.post().adjust(["beta", "y_new"])
    flags = result.derive(
        {"a": lambda d: d["beta[1]"] + d["y_new[1]"], "b": lambda d: d["beta[1]"]}
    ).table["flag"]
    assert flags[0] and not flags[1]
    with pytest.raises(pp.ComputationError, match="flagged"):
        result.wald_test()


def test_wald_tests(result, reference, regression):
    gap = result.table["est"][1:3].to_numpy() - [2, 3]
    expected = gap @ np.linalg.solve(reference.cov_params()[1:, 1:], gap)
    plain = regression.post().adjust(estimator="sandwich", bread="hessian_mle", correction="CR1")
    test = plain.wald_test(["beta[2]", "beta[3]"], [2, 3])
    assert (test.statistic, test.df) == (pytest.approx(expected, rel=1e-4), 2)
    assert test.p_value == pytest.approx(stats.chi2.sf(expected, 2), rel=1e-3)
    few = regression.post().adjust("beta", dependence=pp.Cluster(np.arange(400) % 8))
    row = few.table.iloc[1]
    t = (row["est"] - 2) / row["se"]
    assert few.wald_test("beta[2]", 2).p_value == pytest.approx(2 * stats.t.sf(abs(t), row["df"]))


def test_results_pickle_whole(result):
    derived = result.derive({"twice": lambda d: 2 * d["beta[1]"]})
    for original in result, derived:
        copy = pickle.loads(pickle.dumps(original))
        pd.testing.assert_frame_equal(copy.table, original.table)
        pd.testing.assert_frame_equal(copy.influence(), original.influence())


def test_a_pickled_result_opens_without_cmdstan(result, monkeypatch, tmp_path):
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    assert pickle.loads(pickle.dumps(result)).cov().equals(result.cov())


def test_adjusted_draws_are_not_adjusted_again(result):
    with pytest.raises(pp.InputError, match="adjusted already"):
        pp.adjust_pseudo_posterior(result)


def test_r_functions_are_single_estimators(regression):
    given = {"model": regression.model, "data": regression.data}
    for function, estimator in (pp.pl_ij, "ij"), (pp.pl_godambe, "sandwich"), (pp.pl_ofs, "ofs"):
        expected = pp.adjust_pseudo_posterior(
            regression.fit, estimator=estimator, ci="wald", **given
        )
        pd.testing.assert_frame_equal(function(regression.fit, ci="wald", **given).table, expected)


def test_draws_are_mapped_by_m_and_not_its_transpose():
    draws = pd.DataFrame({"a": [0.0, 2.0], "b": [5.0, 5.0]})
    assert pp.adjust_posterior_draws(draws, [[1, 0], [3, 1]]).to_numpy().tolist() == [
        [0, 2],
        [2, 8],
    ]


def test_transform_to_target_follows_labels_and_refuses_nonsense():
    draws = pd.DataFrame(
        np.random.default_rng(0).normal(size=(50, 2)) * [1e-6, 1e6], columns=["a", "b"]
    )
    target = pd.DataFrame([[4e12, 1], [1, 1e-12]], ["b", "a"], ["b", "a"])
    assert_allclose(pp.transform_to_target(draws, target).cov().loc[["b", "a"], ["b", "a"]], target)
    with pytest.raises(pp.InputError, match="semi-definite"):
        pp.transform_to_target(draws, [[1, 2], [2, 1]])
    with pytest.raises(pp.InputError, match="singular"):
        pp.transform_to_target(draws.assign(b=draws["a"]), np.eye(2))
