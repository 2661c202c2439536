"""Programs as users write them."""

import numpy as np
import pandas as pd
import pytest
from fits import (
    LOGISTIC,
    NORMAL_UNIT,
    POISSON,
    fitted,
    glm_data,
    heteroskedastic,
    ols,
    within_error,
)
from numpy.testing import assert_allclose

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error:Kept|.*may not be|.*conditional")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
EVERYTHING = {
    "estimator": ["ij", "sandwich", "ofs"],
    "bread": ["mcmc", "hessian_mle", "hessian_map"],
    "meat": ["score", "score_avg"],
    "score_draws": 40,
}
MEANS = [
    0.8,
    1.5,
    0.2,
    0.5,
    -1,
    0,
    2,
    0.4,
    -0.7,
    0.3,
    -0.2,
    0.4,
    1,
    2,
    3,
    4,
    2,
    0.3,
    5,
    2,
    0.5,
    1,
    0.6,
    0.1,
]


def constrained_case(spheres=0, **options):
    """The data have sd 0.1 and are fitted with 0.05, so every SE should double."""
    means = np.array(MEANS + [0.6, 0, 0.8] * spheres)
    y = means + 0.1 * np.random.default_rng(3).normal(size=(300, len(means)))
    data = {"n": 300, "spheres": spheres, "floor_at": 0.123456789, "sd": 0.05, "y": y}
    return fitted("constrained", data, draws=750, inits=0.5, **options)


@pytest.fixture(scope="module", params=[6, 8])
def constrained(request):
    return constrained_case(sig_figs=request.param)


@pytest.mark.parametrize("options", [{}, MLE, {"ij_method": "score", "score_draws": 20}])
def test_every_constraint_gives_the_se_of_a_mean(constrained, options):
    rows = constrained.adjust("mu", **options)
    assert within_error(rows, constrained.data["y"].std(axis=0) / np.sqrt(300), slack=0.01)


def test_adjusted_draws_keep_their_constraints(constrained):
    names = ["low", "between", "share", "cuts", "effect", "L", "pair", "Sigma", "Omega", "nothing"]
    result = constrained.post().adjust(names)
    draws = result.draws["ij.quant"]
    assert_allclose(draws.filter(like="share").sum(axis=1), 1)
    assert_allclose(draws.filter(like="effect").sum(axis=1), 0, atol=1e-12)
    assert_allclose((draws[["L[3,1]", "L[3,2]", "L[3,3]"]] ** 2).sum(axis=1), 1)
    assert_allclose(draws["pair.2[1]"] + draws["pair.2[2]"], 1)
    assert (draws["between"] > draws["low"]).all() and (draws["cuts[2]"] > draws["cuts[1]"]).all()
    assert_allclose(draws["Omega[2,1]"], draws["L[2,1]"])
    constant = result.table.set_index("param").loc[["L[1,1]", "L[1,2]", "Omega[2,2]"]]
    assert constant[["est", "se", "lo", "hi"]].to_numpy().tolist() == [
        [1, 0, 1, 1],
        [0, 0, 0, 0],
        [1, 0, 1, 1],
    ]


def test_default_params_are_the_parameters_block(constrained):
    names = list(constrained.adjust().index)
    assert names[:3] == ["low", "between", "share[1]"]
    assert {"M[2,1]", "pair.1", "single[1]", "rows_of[2,2]"} <= set(names)
    assert not {"gap", "noise", "mu[1]"} & set(names)


@pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
def test_unit_vectors_work_with_ij_and_are_refused_by_name_otherwise():
    case = constrained_case(spheres=1, sig_figs=6, max_treedepth=6)
    post = case.post()
    with pytest.raises(pp.ComputationError, match="unit_vector direction"):
        post.adjust(**MLE)
    rows = post.adjust(["direction[1,2]", "M"]).table
    assert within_error(rows, case.data["y"].std(axis=0)[[25, 12, 13, 14, 15]] / np.sqrt(300), 0.01)


@pytest.mark.parametrize("program", ["glm", "plain"])
def test_sandwich_equals_statsmodels_with_and_without_the_switch(program):
    X, y = heteroskedastic()
    case = fitted(program, glm_data(X, y))
    assert_allclose(case.adjust("beta", **MLE)["se"], ols(X, y).bse, rtol=1e-5)
    assert within_error(case.adjust("beta"), ols(X, y).bse, slack=0.015)  # They differ by O(k / n).


def test_one_parameter():
    y = np.random.default_rng(0).normal(0, 3, 200)
    case = fitted("plain", glm_data(np.ones((200, 1)), y, NORMAL_UNIT), draws=2000)
    table = case.adjust(**EVERYTHING)
    assert len(table) == 13
    assert within_error(table, y.std() / np.sqrt(200), slack=0.003)


def test_a_true_likelihood_is_left_nearly_alone():
    rng = np.random.default_rng(1)
    X = np.column_stack([np.ones(2000), rng.normal(size=2000)])
    case = fitted("glm", glm_data(X, rng.poisson(np.exp(X @ [1.5, 0.2])), POISSON), draws=2000)
    table = case.adjust(**EVERYTHING)
    # J / H has a sampling error of about √(8 / n) = 6%, and so the SE one of 3%.
    assert_allclose(table["se"], table["naive_se"], rtol=0.1)


@pytest.mark.parametrize("program", ["glm", "plain"])
def test_rescaling_a_parameter_rescales_its_row_and_no_other(program):
    X, y = heteroskedastic()
    case = fitted(program, glm_data(X, y), sig_figs=18)
    factors = np.array([1e-6, 1, 1e6])
    draws = case.fit.draws_pd()
    draws[["beta[1]", "beta[2]", "beta[3]"]] *= factors
    data = case.data | {"X": X / factors, "prior_sd": case.data["prior_sd"] * factors}
    plain, scaled = (
        pp.adjust_pseudo_posterior(fit, model=case.model, data=d, **EVERYTHING)[
            ["est", "se", "lo", "hi"]
        ]
        for fit, d in [(case.fit, case.data), (draws, data)]
    )
    assert_allclose(scaled, plain.mul(np.tile([*factors, 1], 13), axis=0), rtol=1e-6)
    expected = pp.magnitude_adjust(case.fit, model=case.model, data=case.data)
    assert pp.magnitude_adjust(model=case.model, data=data) == pytest.approx(expected, rel=1e-4)


def test_transformed_and_generated_quantities_follow_the_adjusted_parameters(regression):
    draws = regression.post().adjust(["beta", "total", "odds"]).draws["ij.quant"]
    assert_allclose(draws["total"], draws.filter(like="beta").sum(axis=1))
    assert_allclose(draws["odds[1]"], np.exp(draws["beta[3]"]))


def test_a_fit_without_saved_log_lik_gives_the_same_table(regression, monkeypatch):
    expected = regression.adjust()
    bare = regression.fit.draws_pd().filter(regex="^(?!log_lik)")
    monkeypatch.setattr("pseudopost_py.adjust.log_lik._KEPT_VALUES", 0)
    monkeypatch.setattr("pseudopost_py.model.pointwise.VALUES_AT_ONCE", 400 * 77)
    given = {"model": regression.model, "data": regression.data}
    pd.testing.assert_frame_equal(
        pp.adjust_pseudo_posterior(bare, **given).set_index("param"), expected, rtol=1e-3
    )
    streamed = pp.adjust_pseudo_posterior(bare, ij_method="debiased", **given)
    assert_allclose(streamed["se"], regression.adjust(ij_method="debiased")["se"], rtol=1e-5)


def test_a_separate_log_lik_gives_the_same_table(regression):
    bare = regression.fit.draws_pd().filter(regex="^(?!log_lik)")
    table = pp.adjust_pseudo_posterior(bare, "beta", log_lik=regression.fit.log_lik)
    assert_allclose(table["se"], regression.adjust("beta", with_model=False)["se"])


def test_few_draws_scale_each_quantity_alone():
    X, y = heteroskedastic(n=600, k=60)
    case = fitted("glm", glm_data(X, y), draws=120)
    result = case.post().adjust(
        ["beta", "sigma", "total"], estimator=["ij", "sandwich"], bread="hessian_mle"
    )
    assert result.ij_method == "debiased"
    reference = ols(X, y).cov_params()
    covariance = result.cov("sandwich")
    assert_allclose(covariance.iloc[:60, :60], reference, rtol=1e-3, atol=1e-8)
    assert covariance.loc["total", "total"] == pytest.approx(reference.sum(), rel=1e-4)
    difference = result.contrast({"d": {"beta[1]": 1, "beta[60]": -1}}).table["se"][1]
    assert difference**2 == pytest.approx(
        reference[0, 0] + reference[-1, -1] - 2 * reference[0, -1], rel=1e-4
    )


def test_starting_points_are_only_starts(regression):
    expected = regression.adjust(**MLE)["se"]
    opt = regression.model.optimize(regression.data, seed=1)
    for start in {"opt": opt}, {"init": {"beta": [0, 0, 0], "sigma": [2.0]}}:
        assert_allclose(regression.adjust(**MLE, **start)["se"], expected, rtol=1e-5)
    with pytest.raises(pp.InputError, match="3 values for `beta`"):
        regression.adjust(**MLE, init={"beta": [0], "sigma": [1]})


def test_logistic_sandwich_equals_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(5)
    X = np.column_stack([np.ones(300), rng.normal(size=300)])
    y = (rng.random(300) < 0.2 + 0.6 * (X[:, 1] > 0.3)).astype(int)
    expected = sm.GLM(y, X, sm.families.Binomial()).fit(cov_type="HC0").bse
    assert_allclose(
        fitted("plain", glm_data(X, y, LOGISTIC)).adjust(**MLE)["se"], expected, rtol=1e-5
    )
