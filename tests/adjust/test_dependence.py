"""Clusters, time series and surveys, against statsmodels and sums written out in full."""

import numpy as np
import pandas as pd
import pytest
from fits import NORMAL_UNIT, fitted, glm_data, heteroskedastic, ols, within_error
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
FIRM, YEAR = np.repeat(np.arange(40), 12), np.tile(np.arange(12), 40)
RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(480), RNG.normal(size=40)[FIRM] + RNG.normal(size=12)[YEAR]])
Y = X @ [1, 2] + RNG.normal(size=40)[FIRM] + RNG.normal(size=12)[YEAR] + RNG.normal(size=480)
SCORES = RNG.normal(size=(24, 2))
CENTRED = SCORES - SCORES.mean(axis=0)
STRATA, PSU = (
    np.repeat([0, 1, 2], [6, 6, 12]),
    np.tile([1, 1, 1, 2, 2, 2], 4) + 2 * (np.arange(24) >= 18),
)


@pytest.fixture(scope="module")
def panel():
    return fitted("glm", glm_data(X, Y, NORMAL_UNIT))


def clustered(groups):
    return ols(X, Y, cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})


@pytest.mark.parametrize(
    ("dependence", "expected"),
    [
        (pp.Cluster(FIRM, small_sample=False), clustered(FIRM).bse),
        (pp.Cluster(YEAR), clustered(YEAR).bse * np.sqrt(12 / 11)),
        (pp.Cluster(FIRM, YEAR, small_sample=False), clustered(np.column_stack([FIRM, YEAR])).bse),
        (
            pp.HAC(7),
            ols(X, Y, cov_type="HAC", cov_kwds={"maxlags": 7, "use_correction": False}).bse,
        ),
        (pp.HAC(0), ols(X, Y).bse),
    ],
)
def test_every_estimator_equals_statsmodels(panel, dependence, expected):
    given = {"dependence": dependence, "correction": "CR1"}
    assert_allclose(panel.adjust(**given, **MLE)["se"], expected, rtol=1e-6)
    table = panel.adjust(
        **given, estimator=["ij", "sandwich", "ofs"], bread=["mcmc", "hessian_mle"]
    )
    assert within_error(table, np.tile(expected, 5), slack=1e-3)
    assert within_error(panel.adjust("beta", with_model=False, **given), expected)


def test_ids_may_be_strings_numbers_or_categories():
    expected = pp.Cluster(STRATA).kernel(24).meat(SCORES)
    labels = np.array(["b", "a", "é"])[STRATA]
    for ids in (
        labels,
        list(labels),
        STRATA * 0.5,
        pd.Series(labels, dtype="category"),
        pd.Categorical(labels),
    ):
        assert_allclose(pp.Cluster(ids).kernel(24).meat(SCORES), expected)


def test_few_clusters_widen_both_intervals_and_not_the_se(panel):
    options = {"dependence": pp.Cluster(YEAR), "ci": ["quantile", "wald"], "correction": "CR1"}
    stretch = stats.t.ppf(0.95, 11) / stats.norm.ppf(0.95)
    for post in panel.post(), pp.PseudoPosterior(panel.fit):
        result = post.adjust("beta[2]", **options)
        quantile, wald = (row for _, row in result.table.iterrows())
        draws = result.draws["ij.quant"]["beta[2]"]
        assert wald["se"] == quantile["se"] == pytest.approx(draws.std())
        assert wald["hi"] - wald["est"] == pytest.approx(stats.t.ppf(0.95, 11) * wald["se"])
        assert quantile["hi"] - quantile["est"] == pytest.approx(
            stretch * (draws.quantile(0.95) - draws.mean())
        )


def test_fewer_clusters_than_parameters():
    design, y = heteroskedastic(n=600, k=20)
    ids = np.arange(600) % 16
    rows = fitted("glm", glm_data(design, y)).adjust(
        "beta", dependence=pp.Cluster(ids), correction="CR1", **MLE
    )
    expected = ols(design, y, cov_type="cluster", cov_kwds={"groups": ids, "use_correction": False})
    assert (rows["flag"] == "").all()
    assert_allclose(rows["se"], expected.bse * np.sqrt(16 / 15), rtol=1e-5)


def test_a_negative_two_way_variance_is_reported_and_never_tight():
    rows, columns = np.divmod(np.arange(100), 10)
    y = (-1.0) ** (rows + columns)  # Every row and column sums to zero.
    case = fitted("glm", glm_data(np.ones((100, 1)), y, NORMAL_UNIT))
    table = case.adjust(dependence=pp.Cluster(rows, columns))
    assert "negative eigenvalues" in " ".join(table.attrs["notes"])
    assert table["flag"].iloc[0] and table["se"].iloc[0] == table["naive_se"].iloc[0]


def test_a_matrix_log_lik_is_clustered_by_row():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(30, 1)) + rng.normal(size=(30, 4))
    mu = rng.normal(y.mean(), 120**-0.5, 2000)
    entries = -0.5 * (y - mu[:, None, None]) ** 2
    expected = pp.adjust_pseudo_posterior({"mu": mu, "log_lik": entries.sum(axis=2)})["se"]
    person = np.repeat(np.arange(30), 4).reshape(30, 4)
    for ids in np.arange(30), person, person.ravel(order="F"), person.ravel(order="C"):
        table = pp.adjust_pseudo_posterior(
            {"mu": mu, "log_lik": entries}, dependence=pp.Cluster(ids)
        )
        assert_allclose(table["se"], expected)


def design_meat(x, strata, psu, unsampled=(1, 1, 1)):
    totals = pd.DataFrame(x).groupby([strata, psu]).sum()
    return sum(
        unsampled[h] * len(part) * part.cov().to_numpy()
        for h, part in totals.groupby(level=0)
        if len(part) > 1
    )


def test_survey_nests_psus_and_corrects_for_finite_populations():
    kernel = pp.Survey(STRATA, PSU).kernel(24)
    assert kernel.df == 8 - 3
    assert_allclose(kernel.meat(SCORES), design_meat(SCORES, STRATA, PSU))
    expected = design_meat(SCORES, STRATA, PSU, unsampled=(0.8, 0, 0.5))
    for fpc in np.array([10, 2, 8]), np.array([0.2, 1, 0.5]):
        assert_allclose(pp.Survey(STRATA, PSU, fpc=fpc[STRATA]).kernel(24).meat(SCORES), expected)


def test_psus_outside_a_domain_still_count():
    domain = (np.arange(24) % 2 == 0) & (np.arange(24) < 21)
    padded = (SCORES - SCORES[domain].mean(axis=0)) * domain[:, None]
    survey, expected = pp.Survey(STRATA, PSU, domain=domain), design_meat(padded, STRATA, PSU)
    assert_allclose(survey.kernel(domain.sum()).meat(SCORES[domain]), expected)
    assert_allclose(survey.kernel(24).meat(SCORES * domain[:, None]), expected)


def test_lonely_psus():
    psu = np.where(STRATA == 0, 1, PSU)
    with pytest.raises(pp.InputError, match="Stratum 0 has a single PSU"):
        pp.Survey(STRATA, psu).kernel(24)
    others, alone = design_meat(SCORES, STRATA, psu), CENTRED[:6].sum(axis=0)
    rules = {
        "certainty": others,
        "average": 1.5 * others,
        "adjust": others + np.outer(alone, alone),
    }
    for rule, expected in rules.items():
        assert_allclose(pp.Survey(STRATA, psu, lonely_psu=rule).kernel(24).meat(SCORES), expected)


def test_jackknife_and_half_sample_replicates_equal_linearisation():
    weights = RNG.uniform(1, 5, 24)
    groups = np.arange(24) // 3
    dropped = (groups[:, None] != np.arange(8)) * 8 / 7
    kernel = pp.ReplicateWeights(dropped * weights[:, None], weights, kind="JK1").kernel(24)
    assert kernel.df == 7
    assert_allclose(kernel.meat(SCORES), pp.Cluster(groups).kernel(24).meat(SCORES))
    hadamard = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])
    signs = hadamard[:, 1:].T[STRATA] * (-1) ** PSU[:, None]
    expected = design_meat(SCORES, STRATA, PSU % 2)
    assert_allclose(pp.ReplicateWeights(1 + signs, kind="BRR").kernel(24).meat(SCORES), expected)
    fay = pp.ReplicateWeights(1 + 0.7 * signs, kind="Fay", rho=0.3)
    assert_allclose(fay.kernel(24).meat(SCORES), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pp.Cluster(np.arange(23)), "length 23, but there are 24 units"),
        (lambda: pp.Cluster([1, None, 2] * 8), "missing for 8 units; the first is unit 2"),
        (lambda: pp.Cluster(["a", "b", " "] * 8), "first is unit 3"),
        (lambda: pp.Cluster(np.zeros(24)), "at least two"),
        (lambda: pp.Cluster("firm"), "one label for each unit"),
        (lambda: pp.HAC(-1), "whole number"),
        (lambda: pp.HAC(24), "only 24"),
        (lambda: pp.Survey(STRATA[:5], PSU), "`strata` has length 5"),
        (lambda: pp.Survey(STRATA, PSU, fpc=np.full(24, 3)), "no smaller"),
        (lambda: pp.Survey(STRATA, PSU, fpc=np.arange(24) + 50), "same for all rows"),
        (lambda: pp.Survey(domain=np.arange(30) < 5), "marks 5 of 30"),
        (lambda: pp.ReplicateWeights(np.full((24, 4), 900.0), kind="BRR"), "`weights=`"),
        (lambda: pp.ReplicateWeights(np.ones((24, 4))), "`scale`, or its `kind`"),
        (lambda: pp.ReplicateWeights(np.ones((24, 4)), kind="JKn"), "rscales"),
    ],
)
def test_bad_designs(make, message):
    with pytest.raises(pp.InputError, match=message):
        make().kernel(24)
