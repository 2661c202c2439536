"""Input that could be taken for something else: counts, ids, stages, and extra columns."""

import numpy as np
import pandas as pd
import pytest
from adjust.exact_fits import linear_fit
from fits import LOGISTIC, fitted, glm_data, heteroskedastic, within_error
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
RNG = np.random.default_rng(0)
FIT = linear_fit(*heteroskedastic(200, 2))
DRAWS = pd.DataFrame({"a": FIT["beta"][:, 0], "b": FIT["beta"][:, 1], "sigma": FIT["sigma"]})
UNITS = pd.DataFrame(FIT["log_lik"]).add_prefix("V")


def adjusted(draws=DRAWS, log_lik=UNITS):
    return pp.adjust_pseudo_posterior(draws, ["a", "b", "sigma"], log_lik=log_lik)


def test_rows_with_counts_equal_the_data_written_out():
    x = RNG.integers(-2, 3, 600)
    whole = np.column_stack([np.ones(600), x, RNG.random(600) < 0.3 + 0.05 * x**2])
    rows, counts = np.unique(whole, axis=0, return_counts=True)
    rows, counts = np.vstack([rows, [1, 9, 0]]), np.append(counts, 0)
    long = fitted("glm", glm_data(whole[:, :2], whole[:, 2], LOGISTIC))
    short = fitted("glm", glm_data(rows[:, :2], rows[:, 2], LOGISTIC, w=counts))
    for options in MLE, MLE | {"correction": "jackknife"}:
        found = short.adjust(dependence=pp.Frequency(counts), **options)
        assert_allclose(found[["se", "df"]], long.adjust(**options)[["se", "df"]], rtol=1e-4)
    for with_model in True, False:
        found = short.adjust("beta", with_model, dependence=pp.Frequency(counts))
        assert within_error(found, long.adjust().se.to_numpy(), slack=0.01)
    with pytest.raises(pp.InputError, match=r"whole numbers `w`.*Frequency\(w\).*Survey\(\)"):
        short.adjust()
    with pytest.raises(pp.InputError, match="whole numbers `w`"):
        pp.magnitude_adjust(model=short.model, data=short.data)
    assert (short.adjust(dependence=pp.Survey()).se > 5 * found.se).all()
    with pytest.raises(pp.InputError, match="are not `w`"):
        short.adjust(dependence=pp.Frequency(counts[::-1]))
    with pytest.warns(pp.PseudopostWarning, match="does not multiply"):
        long.adjust(dependence=pp.Frequency(1 + x**2))
    with pytest.raises(pp.InputError, match=r"row 2 has 0\.5"):
        pp.Frequency([1, 0.5])


def test_ids_on_a_square_log_lik_must_say_whether_they_are_rows_or_columns():
    y = 2 * RNG.normal(size=30) + RNG.normal(size=(30, 30))
    mu, ids = RNG.normal(y.mean(), 1 / 30, 2000), np.arange(30)
    post = pp.PseudoPosterior({"mu": mu, "log_lik": -0.5 * (y - mu[:, None, None]) ** 2})
    for unclear in pp.Cluster(ids), pp.Cluster(ids, ids):
        with pytest.raises(pp.InputError, match="rows or of its columns"):
            post.adjust(dependence=unclear)
    for clear in pp.Cluster(ids[None, :]), pp.Cluster(ids[:, None], ids[None, :]):
        assert within_error(post.adjust(dependence=clear).table, [stats.sem(y.mean(axis=0))], 0.01)


@pytest.mark.parametrize(
    "twins",
    [("Oslo", "oslo"), ("Oslo", "Oslo "), ("St Ives", "St\xa0Ives"), ("\xe9", "e\u0301"), (1, "1")],
)
def test_ids_that_only_look_alike_are_refused(twins):
    with pytest.raises(pp.InputError, match=r"\(unit 1\) and .* \(unit 3\), which differ only"):
        pp.Cluster([twins[0], "other", twins[1]])


def test_a_later_stage_adds_its_variance_by_the_chance_of_reaching_it():
    """Two of five districts, and three of six schools in each: Cochran's formula for a total."""
    x, district = RNG.normal(size=(6, 1)), np.repeat([1, 2], 3)
    within = (x - x.mean()).reshape(2, 3)
    first = (1 - 2 / 5) * 2 * within.sum(axis=1).var(ddof=1)
    second = 2 / 5 * (1 - 3 / 6) * 3 * within.var(axis=1, ddof=1).sum()
    stages = [district, [1, 2, 3] * 2]
    for fpc in [5, 6], [np.full(6, 0.4), 0.5], pd.DataFrame({"a": [5] * 6, "b": 6}):
        kernel = pp.Survey(psu=stages, fpc=fpc).kernel(6)
        assert (kernel.meat(x).item(), kernel.findings) == (pytest.approx(first + second), [])
    assert_allclose(pp.Survey(psu=stages).kernel(6).meat(x), first / (1 - 2 / 5))
    assert pp.Survey(psu=district, fpc=5).kernel(6).findings[0].code == "later_stages"
    with pytest.raises(pp.InputError, match="2 stages and `fpc` 1"):
        pp.Survey(psu=stages, fpc=np.full(6, 5))


def test_a_domain_has_the_df_of_its_own_psus_and_strata():
    psu = np.arange(600) // 25
    domain = ~np.isin(psu, [0, 1, 2, 5, 9, 10, 14, 20, 21, 22, 23])
    survey = pp.Survey(psu // 4, psu % 4, domain=domain)
    assert survey.kernel(600).df == survey.kernel(domain.sum()).df == 13 - 5


def test_replicates_equal_weighted_refits():
    X, y = heteroskedastic(120, 2)
    X[:10, 1] *= 4
    multipliers = (np.arange(120)[:, None] // 10 != np.arange(12)) * 12 / 11
    refits = [np.linalg.solve(X.T * m @ X, X.T @ (m * y)) for m in multipliers.T]
    expected = np.sqrt(11 / 12 * ((refits - np.linalg.lstsq(X, y)[0]) ** 2).sum(axis=0))
    case, design = fitted("glm", glm_data(X, y)), pp.ReplicateWeights(multipliers, kind="JK1")
    assert_allclose(case.adjust("beta", dependence=design, **MLE).se, expected, rtol=1e-3)
    assert_allclose(case.adjust("beta", dependence=design).se, expected, rtol=1e-2)
    with pytest.warns(pp.PseudopostWarning, match="one Newton step"):
        assert within_error(case.adjust("beta", False, dependence=design), expected, 0.02)


def test_replicates_of_a_logistic_regression_are_refitted_to_the_end():
    import statsmodels.api as sm

    rng, psu = np.random.default_rng(3), np.repeat(np.arange(12), [60, 40, *[10] * 10])
    X = np.column_stack([np.ones(200), rng.normal(size=12)[psu] + rng.normal(size=200)])
    y = (X[:, 1] + rng.normal(size=12)[psu] + rng.logistic(size=200) > 0) * 1.0
    multipliers = rng.multinomial(11, np.ones(12) / 12, 40).T[psu] * 12 / 11
    first, *refits = (
        sm.GLM(y, X, sm.families.Binomial(), freq_weights=m).fit().params
        for m in [np.ones(200), *multipliers.T]
    )
    expected = np.sqrt(((refits - first) ** 2).sum(axis=0) / 39)
    case = fitted("glm", glm_data(X, y, LOGISTIC))
    for options in MLE, {}:
        rows = case.adjust(dependence=pp.ReplicateWeights(multipliers, kind="bootstrap"), **options)
        assert_allclose(rows.se, expected, rtol=2e-3)


def test_parameters_among_the_columns_of_log_lik_are_no_units():
    pd.testing.assert_frame_equal(adjusted(log_lik=DRAWS.join(UNITS)), adjusted())
    for table, cause in [
        (DRAWS.join(UNITS).to_numpy(), "Column 1 of `log_lik` is the fit's `a`"),
        (UNITS.assign(lprior=-DRAWS.a), "has lprior among numbered columns"),
        (DRAWS.join(UNITS)[::-1], "both have `a`, with other values"),
    ]:
        with pytest.raises(pp.InputError, match=cause):
            adjusted(log_lik=table)


@pytest.mark.parametrize("first", [True, False])
def test_other_columns_of_the_draws_change_no_flag_and_no_df(first):
    extra = {"lp": FIT["lp__"], "deviance": -2 * FIT["lp__"], "sum": DRAWS.a + DRAWS.b}
    extra |= {"odds": np.exp(5 * DRAWS.b), "variance": DRAWS.sigma**2, "ratio": 1 / (DRAWS.a - 1)}
    parts = [pd.DataFrame(extra), DRAWS][:: 1 if first else -1]
    found, expected = adjusted(pd.concat(parts, axis=1)), adjusted()
    assert (found.flag == "").all()
    assert_allclose(found.se, expected.se, rtol=0.01)
    assert_allclose(found.df, expected.df, rtol=0.1)


@pytest.mark.parametrize("rows", [RNG.permutation(4000), np.r_[1000:2000, 0:1000, 2000:4000]])
def test_rows_of_log_lik_in_another_order_are_refused(rows):
    with pytest.raises(pp.InputError, match="rows are in another order"):
        adjusted(log_lik=FIT["log_lik"][rows])


def test_an_infinite_cell_is_named_when_it_leaves_nothing_to_report():
    draws = {"b": DRAWS.b.mask(DRAWS.index == 6, np.inf).to_numpy(), "log_lik": FIT["log_lik"]}
    with pytest.raises(pp.InputError, match=r"nothing to report.*not finite: b"):
        pp.adjust_pseudo_posterior(draws)


def test_an_empty_cell_loses_no_parameter(tmp_path):
    DRAWS.assign(b=DRAWS.b.mask(DRAWS.index == 6)).to_csv(tmp_path / "draws.csv", index=False)
    for table in tmp_path / "draws.csv", pd.read_csv(tmp_path / "draws.csv"):
        with pytest.raises(pp.InputError, match="b is missing in draw 7"):
            pp.adjust_pseudo_posterior(table, log_lik=UNITS)


@pytest.mark.parametrize("with_energy", [True, False])
@pytest.mark.parametrize(("name", "sign"), [("lp", 1), ("logp", 1), ("lp", -1)])
def test_every_samplers_log_density_is_read(name, sign, with_energy):
    import xarray

    def tree(log_lik):
        def group(**arrays):
            return xarray.Dataset(
                {
                    k: (("chain", "draw", k + "_")[: v.ndim + 1], v.reshape(4, 1000, *v.shape[1:]))
                    for k, v in arrays.items()
                }
            )

        energy = {"energy": RNG.chisquare(3, 4000) / 2 - FIT["lp__"]} if with_energy else {}
        groups = {"posterior": group(beta=FIT["beta"], sigma=FIT["sigma"])}
        groups["sample_stats"] = group(**{name: sign * FIT["lp__"]}, **energy)
        return xarray.DataTree.from_dict(groups | {"log_likelihood": group(y=log_lik)})

    assert (pp.adjust_pseudo_posterior(tree(FIT["log_lik"])).flag == "").all()
    with pytest.warns(pp.PseudopostWarning, match="may not be what was fitted"):
        pp.adjust_pseudo_posterior(tree(FIT["log_lik"] / 3))


def test_a_psu_that_is_certain_is_a_stratum_of_its_own_units():
    x, city = RNG.normal(size=(40, 1)), np.arange(40) // 10
    expected = pp.Survey(strata=city, fpc=100).kernel(40)
    for strata, population in (None, 4), (city, 1):
        found = pp.Survey(strata, [city, np.arange(40)], fpc=[population, 100]).kernel(40)
        assert found.df == expected.df == 36
        assert_allclose(found.meat(x), expected.meat(x))
