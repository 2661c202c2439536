"""An adjustment changes spread and not location, and its draws can be combined."""

import numpy as np
import pandas as pd
import pytest
from adjust.exact_fits import linear_fit
from fits import POISSON, fitted, glm_data, keeps_spread, ols, within_error
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore:R-hat", "ignore:The effective sample")
GRID = {"estimator": ["ij", "sandwich", "ofs"], "bread": ["mcmc", "hessian_mle"]}
RNG = np.random.default_rng(0)
Y = np.r_[RNG.normal(-2, 1.3, 120), RNG.normal(2, 1.3, 80)]


def mixture(signs):
    inits = [{"mu": [-2 * s, 2 * s], "w": 0.5} for s in signs]
    return fitted("mixture", {"n": 200, "y": Y}, chains=len(signs), inits=inits)


@pytest.mark.parametrize("signs", [(1, -1), (1, 1, 1, -1)])
@pytest.mark.parametrize("is_seen", [True, False], ids=["valley seen", "rows alone"])
def test_label_switching_moves_no_invariant_quantity(signs, is_seen, monkeypatch):
    if not is_seen:  # As among so many other parameters that the mean draw looks typical.
        monkeypatch.setattr("pseudopost_py.adjust.fit.Fit.mean_is_typical", True)
    one_mode = mixture((1, 1)).adjust("mu").to_numpy()[:, 1:5].astype(float)
    case = mixture(signs)
    post, names = case.post(), ["low", "high"]
    result = post.adjust(names, **GRID if is_seen else {})
    for _, rows in result.table.groupby("method"):
        assert (rows.flag == "").all()
        assert_allclose(rows.est, result.naive_draws.mean())
        assert within_error(rows, one_mode[:, 1], slack=0.01)
        assert_allclose(rows[["lo", "hi"]], one_mode[:, 2:], atol=0.4 * one_mode[:, 1].max())
    with pytest.warns(pp.PseudopostWarning, match=r"mu\[1\], mu\[2\]|: low"):
        low = post.adjust("mu").derive({"low": lambda d: d.min(axis=1)}).table
    assert low.hi.item() - low.lo.item() < 1 and abs(low.est.item() - one_mode[0, 0]) < 0.03


def test_summaries_of_random_effects_keep_their_posterior():
    y = RNG.normal(size=40) + 1.3 * RNG.normal(size=(3, 40))
    data = {"J": 40, "m": 3, "y": y, "form": 1, "kind": 1, "use_priors": 1}
    with pytest.warns(pp.PseudopostWarning, match="random effect"):
        result = fitted("multilevel", data, draws=2000).post().adjust("b")
        rows = result.derive({"sd": lambda d: d.std(axis=1)}).table
    naive = result.naive_draws.std(axis=1)
    assert keeps_spread(rows)
    assert rows.est.item() == pytest.approx(naive.mean())
    assert rows.lo.item() <= naive.quantile(0.05) and rows.hi.item() >= naive.quantile(0.95)


@pytest.mark.parametrize("with_model", [True, False])
def test_functions_keep_their_estimate_their_range_and_their_meaning(with_model):
    x = np.arange(60) % 2
    y = RNG.poisson(3 * RNG.gamma(0.25, 4, 60))
    case = fitted("glm", glm_data(np.column_stack([np.ones(60), x]), y, POISSON), draws=4000)
    result = (case.post() if with_model else pp.PseudoPosterior(case.fit)).adjust("beta")
    slope, naive = result.table.iloc[1], result.naive_draws["beta[2]"]
    cut = slope.est + 3 * slope.naive_se
    functions = {"ratio": lambda d: np.exp(d["beta[2]"]), "below": lambda d: d["beta[2]"] < cut}
    ratio, below = (row for _, row in result.derive(functions).table.iterrows())
    assert slope.se > 2 * slope.naive_se
    assert ratio.est == pytest.approx(np.exp(naive).mean())
    assert_allclose(np.log([ratio.lo, ratio.hi]), [slope.lo, slope.hi], atol=0.1 * slope.se)
    assert below.est == pytest.approx(stats.norm.cdf(cut, slope.est, slope.se), abs=0.02)


def test_a_square_near_zero_is_flagged_and_wide():
    y = 3 * RNG.normal(size=200)
    result = pp.PseudoPosterior(linear_fit(np.ones((200, 1)), y - y.mean(), known_sd=1.0)).adjust()
    with pytest.warns(pp.PseudopostWarning, match="not determined"):
        row = result.derive({"square": lambda d: d["beta[1]"] ** 2}).table.iloc[0]
    assert row.hi == pytest.approx(stats.chi2.ppf(0.95, 1) * result.table.se.item() ** 2, rel=0.15)


@pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
def test_without_a_model_the_draws_of_a_sum_have_its_sandwich_se():
    x = np.arange(400) % 2
    X, y = np.column_stack([np.ones(400), x]), RNG.normal(size=400) * np.where(x, 0.3, 3)
    fit = linear_fit(X, y)
    fit |= {"odds": np.exp(fit["beta"][:, 1]), "noise": RNG.normal(size=4000)}
    result = pp.PseudoPosterior(fit).adjust("beta")
    exported = result.to_arviz().posterior["beta"].sum("beta_dim_0").std(ddof=1)
    total = result.contrast({"sum": {"beta[1]": 1, "beta[2]": 1}}).table
    assert total.se.item() == pytest.approx(result.draws["ij.quant"].sum(axis=1).std())
    assert total.se.item() == pytest.approx(float(exported))
    assert within_error(total, [ols(X, y).t_test([1, 1]).sd.item()], slack=0.01)


@pytest.mark.parametrize("rare", [1.0, 0.12])
def test_without_a_model_a_simplex_still_sums_to_one(rare):
    rng, ids = np.random.default_rng(4), np.repeat(np.arange(25), 12)
    kinds = np.array([rng.choice(3, p=p) for p in rng.dirichlet([2, 1, rare], 25)[ids]])
    theta = rng.dirichlet(1 + np.bincount(kinds), 4000)
    post = pp.PseudoPosterior({"theta": theta, "log_lik": np.log(theta[:, kinds])})
    result = post.adjust(dependence=pp.Cluster(ids))
    assert_allclose(result.draws["ij.quant"].sum(axis=1), 1)
    shares = pd.get_dummies(kinds).groupby(ids).mean()
    assert within_error(result.table[:2], shares.sem()[:2].to_numpy(), slack=0.08)


def test_draws_too_few_to_be_mapped_together_say_so_when_they_are_taken():
    X = RNG.normal(size=(300, 90))
    result = pp.PseudoPosterior(linear_fit(X, RNG.normal(size=300), draws=400)).adjust("beta")
    for take in result.to_arviz, lambda: result.draws:
        with pytest.warns(pp.PseudopostWarning, match="posterior's correlations"):
            take()
