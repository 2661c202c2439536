"""No default gives a falsely tight interval, and sound fits raise no alarm."""

import numpy as np
import pytest
from fits import (
    NORMAL_UNIT,
    fitted,
    glm_data,
    heteroskedastic,
    keeps_spread,
    ols,
    within_error,
)
from numpy.testing import assert_allclose

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
both_ways = pytest.mark.parametrize("with_model", [True, False])
X, Y = heteroskedastic()
WEIGHTS = np.random.default_rng(1).lognormal(-0.32, 0.8, len(Y))


@both_ways
@pytest.mark.parametrize("column", ["tight prior", "no data"])
def test_a_quantity_decided_by_the_prior_keeps_its_spread(with_model, column):
    design, sd = (X, 0.01) if column == "tight prior" else (X * [1, 0, 1], 1.0)
    y = Y - 2 * X[:, 1]
    case = fitted("glm", glm_data(design, y, prior_sd=[100, sd, 100]))
    result = (case.post() if with_model else pp.PseudoPosterior(case.fit)).adjust("beta")
    rows = result.table.set_index("param")
    assert keeps_spread(rows.loc[["beta[2]"]]) and "prior" in rows["flag"]["beta[2]"]
    assert_allclose(result.draws["ij.quant"]["beta[2]"], case.fit.beta[:, 1])
    others = rows.drop("beta[2]")
    assert (others["flag"] == "").all()
    assert within_error(others, ols(X[:, [0, 2]], y).bse, slack=0.02)


@both_ways
@pytest.mark.parametrize("members", [1, 2])
def test_a_quantity_informed_by_few_units_keeps_its_spread(with_model, members):
    y = Y.copy()
    y[1] = y[0] + (X[1] - X[0]) @ [1, 2, 3] + 0.8  # Two close values would give a tiny SE.
    case = fitted("glm", glm_data(np.column_stack([X, np.arange(400) < members]), y))
    rows = case.adjust("beta", with_model)
    assert keeps_spread(rows[3:]) and (rows["flag"][:3] == "").all()


@both_ways
def test_random_generated_quantities_keep_their_spread(regression, with_model):
    rows = regression.adjust(["y_new", "count_new", "odds", "total"], with_model)
    assert keeps_spread(rows[:2]) and rows["flag"][:2].str.contains("random").all()
    assert (rows["flag"][2:] == "").all()


def test_a_seed_fixes_random_quantities(regression):
    first, again = (regression.post().adjust("y_new", seed=3).draws["ij.quant"] for _ in range(2))
    assert first.equals(again)


@pytest.mark.parametrize(
    ("program", "factor", "flat"),
    [
        ("glm", {"magnitude_adj": 0.25}, {"use_priors": 0}),
        ("glm", {"magnitude_adj": 3.0}, {}),
        ("plain", {"rate": 0.25}, {}),
        ("plain", {"rates": [0.5, 0.5]}, {"flat": 1}),
        ("plain", {"rates": [0.5, 0.5]}, {}),
    ],
)
def test_a_factor_on_the_likelihood_is_measured_and_allowed_for(program, factor, flat):
    post = fitted(program, glm_data(X, Y, **factor, **flat)).post()
    assert_allclose(post.adjust("beta", **MLE).table["se"], ols(X, Y).bse, rtol=1e-5)
    table = post.adjust(
        "beta", estimator=["ij", "sandwich", "ofs"], bread=["mcmc", "hessian_map"]
    ).table
    assert (table["flag"] == "").all()
    assert within_error(table, np.tile(ols(X, Y).bse, 5), slack=0.04)  # O(k / (m n)) apart.


@pytest.mark.parametrize("factor", [0.3, 0.85, 4.0])
def test_without_a_model_a_factor_is_suspected_until_it_is_given(factor):
    case = fitted("glm", glm_data(X, Y, magnitude_adj=factor))
    with pytest.warns(pp.PseudopostWarning, match=r"`model=`.*`lik_scale=`"):
        assert keeps_spread(case.adjust("beta", with_model=False))
    rows = case.adjust("beta", with_model=False, lik_scale=factor)
    assert (rows["flag"] == "").all() and within_error(rows, ols(X, Y).bse, slack=0.02)
    with pytest.raises(pp.InputError, match="`lik_scale` is 1, but"):
        case.adjust(lik_scale=1.0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.where(np.arange(400) == 16, Y + 0.01, Y)}, "for unit 17"),
        ({"y": Y[::-1], "X": X[::-1]}, "recomputing `log_lik`"),
        ({"prior_sd": [1, 1, 1]}, "priors"),
        ({"magnitude_adj": 0.9}, "magnitude_adj"),
        (glm_data(X[:300], Y[:300]), "400 entries in the fit, 300 in the model"),
        (glm_data(X[:, :2], Y), r"beta\[3\] in the draws"),
    ],
)
def test_other_data_are_refused(regression, change, message):
    with pytest.raises(pp.InputError, match=message):
        regression.adjust(data=regression.data | change)


def test_another_model_is_refused(regression, ptsd):
    with pytest.raises(pp.InputError, match="`alpha` is not in the draws"):
        regression.adjust(model=ptsd.model, data=ptsd.data)
    with pytest.raises(pp.InputError, match="do not match the fit"):
        ptsd.adjust(model=pp.bundled_path("ising_full"))
    bare = ptsd.fit.draws_pd(["alpha", "beta"])
    with pytest.raises(pp.InputError, match="gradient"):
        pp.adjust_pseudo_posterior(bare, model=ptsd.model, data=pp.ising_data(1 - ptsd.data["x"]))


@pytest.mark.parametrize("weights", [WEIGHTS, 5 * WEIGHTS, np.arange(400) < 300])
def test_weights_left_out_of_log_lik(weights):
    data = glm_data(X, Y, w=1.0 * weights, forget_weights=1)
    with pytest.raises(pp.InputError, match="not what was fitted"):
        fitted("glm", data).adjust()
    case = fitted("plain", data)
    with pytest.raises(pp.InputError, match=r"not what was fitted.*\(plain.stan, line 19\)"):
        case.adjust()
    assert keeps_spread(case.adjust(with_model=False))


@both_ways
@pytest.mark.parametrize("prior", [{}, {"prior_sd": [0.15] * 3, "prior_mean": [1.3, 1.6, 3.4]}])
def test_weights_in_log_lik_and_informative_priors_raise_no_alarm(with_model, prior):
    rows = fitted("plain", glm_data(X, Y, w=WEIGHTS, **prior)).adjust(None, with_model)
    assert (rows["flag"] == "").all()


def test_an_undeclared_bound_moves_auto_off_the_gradient():
    case = fitted(
        "glm", glm_data(X, Y, cutoff=ols(X, Y).params[0]), inits={"beta": [2, 2, 3]}, draws=2000
    )
    result = case.post().adjust()
    assert result.ij_method == "debiased" and "edge of its support" in " ".join(result.notes)
    with pytest.raises(pp.ComputationError, match="reject"):
        case.adjust(ij_method="gradient")


def test_quantile_regression_works_with_ij_and_refuses_hessians():
    from scipy.stats import norm

    n, rng = 2000, np.random.default_rng(2)
    design = np.column_stack([np.ones(n), rng.normal(size=n)])
    data = {"n": n, "k": 2, "X": design, "y": design @ [1, 2] + rng.normal(size=n), "tau": 0.25}
    case = fitted("quantile_regression", data | {"prior_scale": 100, "use_priors": 1})
    result = case.post().adjust("beta")
    asymptotic = np.sqrt(0.25 * 0.75 / n) / norm.pdf(norm.ppf(0.25))
    assert result.ij_method == "gradient" and not result.warnings
    # The density at the quantile is estimated from about √n units.
    assert_allclose(result.table["se"], asymptotic, rtol=2 * n**-0.25)
    for options in MLE, {"estimator": "ofs", "bread": "hessian_map"}, {"ij_method": "score"}:
        with pytest.raises(pp.ComputationError, match=r'not smooth.*estimator="ij"'):
            case.adjust(**options)


def test_sampling_problems_are_reported(regression):
    draws = regression.fit.draws_pd()
    draws.loc[:6, "divergent__"] = 1
    draws.loc[1000:, "beta[1]"] += 0.2
    with pytest.warns(pp.PseudopostWarning) as caught:
        table = pp.adjust_pseudo_posterior(draws, "beta[2]")
    for text in " ".join(table.attrs["notes"]), " ".join(str(w.message) for w in caught):
        assert "7 divergent" in text and "R-hat" in text and "ESS" in text


@pytest.mark.parametrize(
    ("with_model", "options"),
    [(False, {}), (True, {}), (True, MLE), (True, {"estimator": "ofs", "bread": "hessian_map"})],
)
def test_keeping_the_prior_restores_the_posterior_of_a_true_likelihood(with_model, options):
    y = np.random.default_rng(0).normal(size=100)
    y = (y - y.mean()) / y.std()
    case = fitted(
        "plain", glm_data(np.ones((100, 1)), y, NORMAL_UNIT, prior_sd=[50**-0.5]), draws=4000
    )
    # This prior is a multiple of the likelihood, so draws alone cannot tell it from a factor.
    given = {"with_model": with_model, "lik_scale": None if with_model else 1.0} | options
    assert within_error(case.adjust(keep_prior=True, **given), 150**-0.5, slack=0.005)
    if not options:
        assert within_error(case.adjust(**given), 10 / 150, slack=0.006)


def test_bounds_keep_intervals_in_range():
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(0.15, 2 / 0.15, 12) * 3)
    rate = rng.gamma(y.sum(), 1 / 12, 4000)
    fit = {"rate": rate, "log_lik": y * np.log(rate[:, None]) - rate[:, None]}
    options = {"ci": ["quantile", "wald"], "ci_level": 0.999}
    assert (pp.adjust_pseudo_posterior(fit, **options)["lo"] < 0).all()
    assert (pp.adjust_pseudo_posterior(fit, bounds={"rate": (0, None)}, **options)["lo"] >= 0).all()


def test_debiasing_removes_the_noise_that_inflates_proxy():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(300, 150))
    y -= y.mean(axis=0)
    mu = rng.normal(size=(600, 150)) / np.sqrt(300)
    fit = {"mu": mu, "log_lik": mu @ y.T - 0.5 * (mu**2).sum(axis=1, keepdims=True)}
    truth = y.var(axis=0, ddof=1) / 300
    proxy, auto = (pp.adjust_pseudo_posterior(fit, ij_method=name) for name in ("proxy", "auto"))
    assert auto.attrs["ij_method"] == "debiased"
    assert np.mean(proxy["se"] ** 2 / truth) == pytest.approx(1 + 150 / 600, abs=0.05)
    assert np.mean(auto["se"] ** 2 / truth) == pytest.approx(1, abs=0.05)


def test_the_report_of_checks(regression):
    given = {"model": regression.model, "data": regression.data}
    report = pp.check_pl_requirements(regression.fit, **given)
    assert report and {check.status for check in report.checks} == {"ok"}
    assert "400 finite entries" in str(report)
    report = pp.check_pl_requirements(
        regression.fit, **given | {"data": regression.data | {"y": -Y}}
    )
    assert not report and "do not match" in report.checks[-1].message
    report = pp.check_pl_requirements(regression.fit)
    assert report and "y_new[1]" in str(report) and "skipped" in str(report)
    assert "no `ll`" in str(pp.check_pl_requirements(regression.fit, name_lli="ll"))


def test_draws_with_too_few_figures_are_reported():
    mu = (1000 + np.random.default_rng(0).normal(0, 0.01, 500)).round(2)
    with pytest.warns(pp.PseudopostWarning, match="sig_figs"):
        pp.adjust_pseudo_posterior({"mu": mu}, estimator="naive")
