"""Leverage corrections, degrees of freedom, joint tests and the floor for few units."""

from functools import cache

import numpy as np
import pytest
from adjust.exact_fits import corrected, linear_fit, trial
from fits import LOGISTIC, NORMAL, NORMAL_UNIT, fitted, glm_data, ols, within_error
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
X, Y, IDS = trial([30, 10, 20, 10, 10, 15, 20, 30, 45, 60, 80, 20], treated=4)
FEW = "informed by few units"


@cache
def case(family=NORMAL):
    return fitted("glm", glm_data(X, Y, family))


@pytest.fixture
def no_matrices(monkeypatch):
    for limit in "MOST_CURVATURES", "MOST_CURVATURES_OF_UNITS":
        monkeypatch.setattr(f"pseudopost_py.adjust.thresholds.{limit}", 0)


@pytest.mark.parametrize("family", [NORMAL_UNIT, NORMAL], ids=["known sd", "estimated sd"])
@pytest.mark.parametrize(("correction", "power"), [("auto", 1), ("jackknife", 1), ("CR2", 0.5)])
def test_unequal_clusters_with_few_treated_equal_the_hat_matrix(family, correction, power):
    se, df = corrected(X, Y, IDS, power)
    given = {"dependence": pp.Cluster(IDS), "correction": correction}
    rows = case(family).adjust("beta", **given, **MLE)
    assert_allclose(rows[["se", "df"]].T, [se, df], rtol=1e-4)
    for with_model in True, False:
        rows = case(family).adjust("beta", with_model, **given)
        assert within_error(rows, se, slack=0.02)
        assert_allclose(rows["df"], df, rtol=0.03)


def test_intervals_use_each_rows_own_df():
    result = case().post().adjust(dependence=pp.Cluster(IDS), ci=["wald", "quantile"])
    wald, quantile = (rows.reset_index() for _, rows in result.table.groupby("method", sort=False))
    reach = stats.t.ppf(0.95, wald.df) * wald.se
    assert list(result.table.columns[-2:]) == ["flag", "df"]
    assert_allclose(wald.hi - wald.est, reach)
    assert_allclose(quantile.hi - quantile.lo, 2 * reach, rtol=0.06)
    assert "12 clusters of 10 to 80 units" in " ".join(result.notes)


def test_a_contrast_gets_its_own_correction_in_any_coding():
    """The controls' mean rests on many clusters, though both its coefficients rest on few."""
    recoded = np.column_stack([X[:, 0], 1 - X[:, 1], X[:, 2] + 100])
    weights = {"beta[1]": 1, "beta[2]": 1, "beta[3]": 100}
    result = fitted("glm", glm_data(recoded, Y), metric="dense_e").post()
    row = result.adjust(dependence=pp.Cluster(IDS), ci="wald", **MLE).contrast({"c": weights}).table
    se, df = corrected(X, Y, IDS, 1, [[1, 0, 0]])
    assert_allclose(row.df, df, rtol=1e-3)
    assert_allclose(row.se, se, rtol=0.1)
    assert (row.hi - row.est >= 0.99 * se * stats.t.ppf(0.95, df)).all()


@pytest.mark.parametrize("matrices", [True, False])
def test_high_leverage_among_units(matrices, request):
    if not matrices:
        request.getfixturevalue("no_matrices")
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(50), rng.lognormal(size=50)])
    y = design[:, 1] * rng.normal(size=50)
    fit, (se, df) = (
        fitted("glm", glm_data(design, y, NORMAL_UNIT)),
        corrected(design, y, np.arange(50), 1),
    )
    rows = fit.adjust()
    assert se[1] > 1.1 * ols(design, y).bse[1]
    assert within_error(rows, se, slack=1e-3 if matrices else 0.05)
    assert_allclose(rows.df, df, rtol=1e-3 if matrices else 0.4)
    if matrices:
        assert_allclose(
            fit.adjust(correction="CR2", **MLE).se, ols(design, y, cov_type="HC2").bse, 1e-5
        )
        # R's estimators keep their SE, and only the interval follows.
        kept, whole = (fit.adjust(correction=c, ci="wald", **MLE) for c in ("auto", "jackknife"))
        assert_allclose(kept.se, ols(design, y).bse, rtol=1e-5)
        assert_allclose(kept[["lo", "hi", "df"]], whole[["lo", "hi", "df"]], rtol=1e-5)


def test_one_number_a_cluster_is_close_where_matrices_cannot_be_had(no_matrices):
    design, y, ids = trial([20] * 20, treated=3)
    se, df = corrected(design, y, ids, 1)
    rows = pp.adjust_pseudo_posterior(linear_fit(design, y), "beta", dependence=pp.Cluster(ids))
    assert within_error(rows, se, slack=0.05)
    assert_allclose(rows.df, df, rtol=0.3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("matrices", [True, False])
def test_fixed_effects_of_the_clusters_leave_the_slope_alone(matrices, seed, request):
    if not matrices:
        request.getfixturevalue("no_matrices")
    design, y, ids = trial([15] * 20, treated=0)
    demeaned = [v - np.bincount(ids, v)[ids] / 15 for v in (design[:, 2], y)]
    se, df = corrected(demeaned[0][:, None], demeaned[1], ids, 1)
    fit = linear_fit(np.column_stack([design[:, 2], np.eye(20)[ids]]), y, seed=seed)
    with pytest.warns(pp.PseudopostWarning):
        rows = pp.adjust_pseudo_posterior(fit, "beta", dependence=pp.Cluster(ids))
    assert rows.flag[0] == "" and (rows.flag[1:] != "").all()
    assert within_error(rows[:1], se, slack=0.03)
    assert_allclose(rows.df[0], df, rtol=0.2)


@pytest.mark.parametrize("matrices", [True, False])
def test_one_treated_cluster_borrows_the_others_design_effect_at_any_weights(matrices, request):
    if not matrices:
        request.getfixturevalue("no_matrices")
    design, y, ids = trial([20] * 30, treated=1)
    design = design[:, :2]
    # If it varies as the controls do, this is the SE of its mean less theirs.
    expected = np.std(np.bincount(ids, y)[1:] / 20, ddof=1) * np.sqrt(1 + 1 / 29)
    for weight in 0.02, 1, 50:
        fit = linear_fit(design, y, np.full(600, weight), known_sd=1.0)
        with pytest.warns(pp.PseudopostWarning, match="posterior interval is no safer"):
            rows = pp.adjust_pseudo_posterior(fit, dependence=pp.Cluster(ids))
        assert list(rows.flag) == ["", FEW]
        assert rows.se[1] == pytest.approx(expected, rel=0.1)
        assert rows.hi[1] - rows.lo[1] > 3.2 * rows.se[1]


def test_flags_do_not_depend_on_the_estimator():
    design, y, ids = trial([20] * 15, treated=1)
    post = fitted("glm", glm_data(design, y, prior_sd=[100, 100, 0.005])).post()
    found = set()
    for options in {}, MLE, {"estimator": "ofs"}, {"ij_method": "proxy"}, {"correction": "CR1"}:
        with pytest.warns(pp.PseudopostWarning):
            found.add(tuple(post.adjust("beta", dependence=pp.Cluster(ids), **options).table.flag))
    assert found == {("", FEW, "decided mostly by the prior")}


def test_normal_rows_are_never_flagged_and_joint_tests_hold_their_level():
    """With 20 slopes on 150 rows, χ² on the plain sandwich rejects about a quarter."""
    p_values = []
    for seed in range(100):
        rng = np.random.default_rng(1000 + seed)
        design = np.column_stack([np.ones(150), rng.normal(size=(150, 20))])
        fit = linear_fit(design, rng.normal(size=150), draws=2000, seed=seed)
        result = pp.PseudoPosterior(fit).adjust([f"beta[{k}]" for k in range(2, 22)])
        p_values.append(result.wald_test().p_value)
    assert np.mean(np.less(p_values, 0.05)) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 100)
    assert np.mean(np.less(p_values, 0.5)) > 0.5 - 4 * np.sqrt(0.25 / 100)


def test_joint_tests_on_equal_clusters_are_hotellings_or_rao_and_scotts():
    """Clusters with the same design make Hotelling's T² of their own estimates exact."""
    rng = np.random.default_rng(0)
    block, ids = rng.normal(size=(20, 8)), np.repeat(np.arange(9), 20)
    y = rng.normal(size=(9, 20))
    own = np.linalg.lstsq(block, y.T)[0].T
    post = fitted("glm", glm_data(np.tile(block, (9, 1)), y.ravel(), NORMAL_UNIT)).post()
    result = post.adjust(dependence=pp.Cluster(ids), **MLE)
    est, covariance = result.table.est.to_numpy(), np.cov(own.T) / 9
    three = result.wald_test(["beta[1]", "beta[2]", "beta[3]"])
    t_squared = est[:3] @ np.linalg.solve(covariance[:3, :3], est[:3])
    assert three.denominator_df == pytest.approx(6, rel=1e-4)
    assert three.p_value == pytest.approx(stats.f.sf(t_squared * 6 / (8 * 3), 3, 6), rel=1e-3)
    weights = np.linalg.inv(result.naive_draws.cov())
    effects = np.linalg.eigvals(weights @ covariance).real
    df = effects.sum() ** 2 / np.sum(effects**2)
    expected = stats.f.sf(est @ weights @ est / effects.sum(), df, 8 * df)
    assert result.wald_test().p_value == pytest.approx(expected, rel=1e-3)


def test_hac_is_the_cosine_estimator_with_the_persistence_divided_out():
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=200))
    e, frequency = y - y.mean(), np.pi * np.arange(1, 14) / 200
    transforms = np.sqrt(2 / 200) * np.cos(np.outer(frequency, np.arange(200) + 0.5)) @ e
    r = e[1:] @ e[:-1] / (e @ e)
    r += (1 + 3 * r) / 200
    spectrum = (1 - r) ** 2 / (1 - 2 * r * np.cos(frequency) + r**2)
    expected = np.sqrt(np.mean(transforms**2 / spectrum) / 200)
    fit = fitted("glm", glm_data(np.ones((200, 1)), y, NORMAL_UNIT))
    rows = fit.adjust(dependence=pp.HAC(), **MLE)
    assert (rows.se.item(), rows.df.item()) == (pytest.approx(expected, rel=1e-5), 13)
    assert expected > 2 * fit.adjust(dependence=pp.HAC(4), **MLE).se.item()
    for with_model in True, False:
        assert within_error(fit.adjust(None, with_model, dependence=pp.HAC()), [expected], 1e-3)


def test_a_short_episode_of_a_series_gets_few_degrees_of_freedom():
    y = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=200))
    fit = linear_fit(np.column_stack([np.ones(200), np.arange(200) // 10 == 5]), y)
    rows = pp.adjust_pseudo_posterior(fit, "beta", dependence=pp.HAC())
    lags = np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    true_se = np.sqrt(np.mean(0.7**lags) / (1 - 0.7**2))
    assert rows.df[0] == 13 and rows.df[1] < 2
    assert rows.hi[1] - rows.lo[1] > 2 * 1.645 * true_se


def test_identical_clusters_show_no_variance_and_are_flagged():
    rng = np.random.default_rng(0)
    design = np.tile(np.column_stack([np.ones(6), rng.normal(size=6)]), (10, 1))
    fit = linear_fit(design, np.tile(rng.normal(size=6), 10))
    with pytest.warns(pp.PseudopostWarning, match="not positive"):
        rows = pp.adjust_pseudo_posterior(fit, dependence=pp.Cluster(np.arange(60) // 6))
    assert (rows.flag != "").all() and (rows.se == rows.naive_se).all()


def test_an_indefinite_two_way_covariance_is_repaired_with_or_without_a_model():
    rng = np.random.default_rng(2)
    design = np.column_stack([np.ones(48), rng.normal(size=(48, 4))])
    fit = fitted("glm", glm_data(design, rng.normal(size=48), NORMAL_UNIT), draws=8000)
    options = {"dependence": pp.Cluster(np.arange(48) % 4, np.arange(48) // 12)}
    found = []
    for post in fit.post(), pp.PseudoPosterior(fit.fit):
        with pytest.warns(pp.PseudopostWarning, match="negative eigenvalues"):
            found.append(post.adjust("beta", **options).table)
    assert within_error(found[1], found[0].se.to_numpy(), slack=0.03)


def test_parameters_that_the_fit_leaves_out_still_count_for_the_leverage():
    rng = np.random.default_rng(5)
    design, y, ids = trial([20] * 14, treated=7)
    design = np.column_stack([design[:, :2], rng.normal(size=(14, 7))[ids]])
    fit, (se, df) = linear_fit(design, y), corrected(design, y, ids, 1, np.eye(9)[1:2])
    partial = {"effect": fit["beta"][:, 1], "log_lik": fit["log_lik"], "lp__": fit["lp__"]}
    rows = pp.adjust_pseudo_posterior(partial, dependence=pp.Cluster(ids))
    assert within_error(rows, se, slack=0.1)
    assert_allclose(rows.df, df, rtol=0.25)


@pytest.mark.filterwarnings("ignore:Given at least")
@pytest.mark.parametrize("outbreaks", [1, 2, 3])
def test_events_in_a_few_clusters_have_the_df_of_those_clusters(outbreaks):
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(20), 30)
    design = np.column_stack([np.ones(600), rng.normal(size=20)[ids]])
    y = (ids < outbreaks) & (rng.random(600) < 0.5)
    rows = fitted("glm", glm_data(design, 1.0 * y, LOGISTIC)).adjust(dependence=pp.Cluster(ids))
    assert (rows.df <= outbreaks).all()


@pytest.mark.parametrize(("treated", "level"), [(3, 0.95), (3, 0.99), (2, 0.9)])
def test_with_few_df_a_functions_interval_is_the_function_of_the_interval(treated, level):
    design, y, ids = trial([20] * 20, treated)
    post = pp.PseudoPosterior(linear_fit(design, y / 4))
    result = post.adjust("beta[2]", dependence=pp.Cluster(ids), ci_level=level)
    row = result.table.iloc[0]
    cut = row.est + 1.5 * row.se
    odds = result.derive(
        {"odds": lambda d: np.exp(d["beta[2]"]), "above": lambda d: d["beta[2]"] > cut}
    )
    again = odds.derive({"log": lambda d: np.log(d["odds"])})
    for ends in (
        np.log(odds.table.loc[0, ["lo", "hi"]].astype(float)),
        again.table.loc[0, ["lo", "hi"]],
    ):
        assert_allclose(ends.astype(float), [row.lo, row.hi], atol=0.06 * (row.hi - row.lo))
    assert odds.table.est[1] == pytest.approx(stats.t.sf(1.5, row.df), abs=0.02)
    assert "small_df" in [each.code for each in result.findings]


def test_a_way_of_clustering_that_is_nested_in_another_adds_nothing():
    post = pp.PseudoPosterior(linear_fit(X, Y))
    outer = post.adjust(dependence=pp.Cluster(IDS)).table
    for inner in IDS, 2 * IDS + np.arange(len(IDS)) % 2:
        assert post.adjust(dependence=pp.Cluster(inner, IDS)).table.equals(outer)
