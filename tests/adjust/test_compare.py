"""`compare` against exact leave-out densities of normal linear models, and against ArviZ."""

import warnings

import numpy as np
import pytest
from fits import fitted, glm_data
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

DRAWS = 4000


def posterior(X, y, w=1.0, factor=1.0):
    """Exact draws of a regression with sd 1 and a flat prior, whose rows have weights `w`."""
    rng, inverse = np.random.default_rng(X.shape[1]), np.linalg.inv(X.T * w @ X)
    b = rng.multivariate_normal(inverse @ (X.T * w) @ y, inverse / factor, DRAWS)
    log_lik = w * stats.norm.logpdf(y, b @ X.T)
    return pp.PseudoPosterior({"b": b, "log_lik": log_lik}, lik_scale=factor)


def exact(X, y, ids, factor=1.0):
    """Each cluster's log predictive density, from a refit without it."""
    found = []
    for each in np.unique(ids):
        out = ids == each
        inverse = np.linalg.inv(X[~out].T @ X[~out])
        spread = np.eye(out.sum()) + X[out] @ inverse @ X[out].T / factor
        mean = X[out] @ inverse @ X[~out].T @ y[~out]
        found.append(stats.multivariate_normal.logpdf(y[out], mean, spread))
    return np.array(found)


def clustered(clusters, size, sd, seed=0):
    rng, ids = np.random.default_rng(seed), np.repeat(np.arange(clusters), size)
    X = np.column_stack([np.ones(len(ids)), rng.normal(size=(clusters, 2))[ids]])
    return X, 0.3 * X[:, 1] + sd * rng.normal(size=clusters)[ids] + rng.normal(size=len(ids)), ids


@pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
@pytest.mark.parametrize(("by_cluster", "factor"), [(False, 1), (True, 1), (True, 0.4)])
def test_it_is_the_exact_leave_out_density(by_cluster, factor):
    X, y, ids = clustered(100, 4, 0.6)
    ids = ids if by_cluster else np.arange(400)
    designs = {"none": X[:, :1], "one": X[:, :2], "two": X}
    posts = {name: posterior(x, y, factor=factor) for name, x in designs.items()}
    table = pp.compare(posts, pp.Cluster(ids) if by_cluster else None)
    truth = np.array([exact(designs[name], y, ids, factor) for name in table["model"]])
    gaps, count = truth - truth[0], truth.shape[1]
    assert (np.diff(truth.sum(axis=1)) < 0).all()
    assert_allclose(table["elpd"], truth.sum(axis=1), atol=0.25)
    assert_allclose(table["se"], np.sqrt(count) * truth.std(axis=1, ddof=by_cluster), rtol=0.01)
    assert_allclose(table["se_diff"], np.sqrt(count) * gaps.std(axis=1, ddof=by_cluster), rtol=0.05)


def test_clusters_too_large_for_the_weights_warn_and_stay_near_the_truth():
    X, y, ids = clustered(30, 60, 2.5)
    posts = {"one": posterior(X[:, :2], y), "two": posterior(X, y)}
    with pytest.warns(pp.PseudopostWarning) as caught:
        table = pp.compare(posts, pp.Cluster(ids)).set_index("model")
    assert "high_pareto_k" in {each.message.finding.code for each in caught}
    fitted_mean = stats.norm.logpdf(y, X @ np.linalg.lstsq(X, y)[0]).sum()
    truth = exact(X, y, ids).sum()
    assert table.loc["two", "high_k"] > 0
    assert abs(table.loc["two", "elpd"] - truth) < 0.25 * (fitted_mean - truth)


def test_counts_give_what_the_rows_written_out_give():
    X, y, _ = clustered(60, 1, 0)
    counts = np.arange(60) % 4
    rows = np.repeat(np.arange(60), counts)
    short = {k: posterior(X[:, :k], y, counts) for k in (1, 3)}
    long = {k: posterior(X[rows, :k], y[rows]) for k in (1, 3)}
    columns = ["elpd", "se", "se_diff", "p_eff"]
    found = pp.compare(short, pp.Frequency(counts))
    assert_allclose(found[columns], pp.compare(long)[columns], atol=1e-6)


def test_a_time_series_pays_for_its_long_run_variance():
    rng, size, lag = np.random.default_rng(1), 600, 12
    y = np.convolve(rng.normal(size=size + 3), np.ones(4) / 2, "valid")
    X = np.column_stack([np.ones(size), rng.normal(size=size)])
    posts = {"mean": posterior(X[:, :1], y), "slope": posterior(X, y)}
    plain, series = (pp.compare(posts, d).set_index("model") for d in (None, pp.HAC(lag=lag)))
    e = y - y.mean()
    excess = 2 * sum((1 - k / (lag + 1)) * e[k:] @ e[:-k] for k in range(1, lag + 1)) / size
    assert excess > 1
    assert plain["elpd"]["mean"] - series["elpd"]["mean"] == pytest.approx(excess, rel=0.07)


def test_thinning_many_units_changes_little(monkeypatch):
    X, y, _ = clustered(400, 1, 0)
    posts = {k: posterior(X[:, :k], y) for k in (2, 3)}
    whole = pp.compare(posts).set_index("model")["elpd"]
    monkeypatch.setattr("pseudopost_py.adjust.left_out._SMOOTHED_VALUES", 1)
    assert_allclose(pp.compare(posts).set_index("model")["elpd"][whole.index], whole, atol=0.3)


def test_ising_models_agree_with_arviz():
    from arviz_stats.base import array_stats

    data = pp.ising_data(pp.bundled_data("ptsd"))
    cases = {name: fitted(name, data) for name in ("ising", "ising_network")}
    table = pp.compare({name: case.post() for name, case in cases.items()}).set_index("model")
    for name, case in cases.items():
        log_lik = case.fit.stan_variable("log_lik").T
        weights = np.exp(array_stats.psislw(log_lik, axis=-1)[0])
        elpd = np.log((weights * np.exp(log_lik)).sum(axis=1) / weights.sum(axis=1)).sum()
        assert table.loc[name, "elpd"] == pytest.approx(elpd, abs=0.01)
    # The data were simulated with one coupling, and a pair counts twice in the pseudo-likelihood.
    assert list(table.index) == ["ising", "ising_network"]
    assert table["p_eff"]["ising_network"] - table["p_eff"]["ising"] > 1.5 * 9


def test_other_units_and_outcomes_are_refused():
    X, y, _ = clustered(50, 1, 0)
    with pytest.raises(pp.InputError, match=r"different units \(50 and 49\)"):
        pp.compare({"a": posterior(X, y), "b": posterior(X[1:], y[1:])})
    raw, scaled = (fitted("glm", glm_data(X, each), draws=300).post() for each in (y, y / 10))
    with pytest.raises(pp.InputError, match="`y` differs between the data of a and b"):
        pp.compare({"a": raw, "b": scaled})
    with pytest.raises(pp.InputError, match="at least two"):
        pp.compare({"a": raw})
    with pytest.raises(pp.InputError, match="'b' is a dict"):
        pp.compare({"a": raw, "b": {}})


def test_a_magnitude_counts_only_in_a_program_that_uses_it():
    data = pp.ising_data(pp.bundled_data("ptsd"))
    cases = {m: fitted("ising", data | {"magnitude_adj": m}, draws=300) for m in (1.0, 0.5)}
    with pytest.raises(pp.InputError, match="different values of `magnitude_adj`"):
        pp.compare({str(m): case.post(name_lli=None) for m, case in cases.items()})
    X, y, _ = clustered(50, 1, 0)
    unused = {m: fitted("plain", glm_data(X, y, magnitude_adj=m), draws=300) for m in (1.0, 0.5)}
    posts = {str(m): case.post(name_lli=None, observed="y") for m, case in unused.items()}
    with warnings.catch_warnings(action="ignore"):
        table = pp.compare(posts)
    assert table["elpd"].iloc[0] == pytest.approx(table["elpd"].iloc[1], rel=1e-12)


def test_random_effects_predict_rows_and_not_clusters():
    data = pp.simulate_groups(20, 10)
    flat = fitted("logistic", data, draws=500).post()
    posts = {"flat": flat, "groups": fitted("hierarchical_logistic", data, draws=500).post()}
    with warnings.catch_warnings(action="ignore"):
        assert "new rows" in " ".join(pp.compare(posts).attrs["notes"])
    with pytest.raises(pp.InputError, match="cannot predict a new cluster"):
        pp.compare(posts, pp.Cluster(data["group"]))
