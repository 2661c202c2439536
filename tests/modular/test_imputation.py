"""Multiple imputation, where each completed data set has a normal posterior."""

import json

import numpy as np
import pandas as pd
import pytest
from modular.cut_cases import Z, assert_mean, codes, program, shape_data
from scipy import stats

import pseudopost_py as pp

COMMON = {"n2": 10, "phi": 0.5, "nu2": 1}
SD = 14**-0.5  # of η given a data set: its prior has precision 4, and w has 10 elements.


def completed(count, missing=4):
    rng = np.random.default_rng(count)
    w = np.tile(rng.normal(1, 1, 10), (count, 1))
    w[:, :missing] = rng.normal(1, 1.5, (count, missing))
    return w


def means(w):
    return (4 * 0.5 + w.sum(axis=1)) / 14


def pooled(w, **options):
    sets = [COMMON | {"w": row} for row in w]
    return pp.cut_posterior(model=program("bias_alone"), data=sets, **options)


@pytest.mark.parametrize(
    ("count", "method", "ran"),
    [(20, "auto", "mcmc"), (30, "importance", "importance"), (300, "auto", "laplace")],
)
def test_each_data_set_has_its_own_posterior(count, method, ran):
    post = pooled(w := completed(count), method=method)
    number = post.draws["imputation"].to_numpy(int)
    assert (post.method, list(post.table["param"])) == (ran, ["eta"])
    assert set(np.bincount(number)[1:]) == {-(-4000 // count)}
    np.testing.assert_array_equal(post.sample.values("w"), w[number - 1])
    scores = (post.draws["eta"] - means(w)[number - 1]) / SD
    for terms, exact in (scores, 0), (scores**2, 1), (scores < stats.norm.ppf(0.05), 0.05):
        assert_mean(terms, exact)


def test_the_monte_carlo_error_is_that_of_the_imputations():
    post = pooled(w := completed(20))
    # Each data set's mean has a noise of about SD / 10, which moves their sd by 1/√20 of that.
    exact, slack = means(w).std(ddof=1) / 20**0.5, Z * SD / 10 / 20
    assert post.diagnostics["mcse"]["eta"] == pytest.approx(exact, abs=slack)
    twice = post.contrast({"twice": {"eta": 2}}).monte_carlo_errors
    own = post.monte_carlo_errors
    np.testing.assert_allclose(twice[["mcse_est", "mcse_se"]], 2 * own[["mcse_est", "mcse_se"]])
    assert own["mcse_se"].item() > 2 * post.table["se"].item() / 8000**0.5
    split = post.propagation(inner=200).variance
    assert split["within"].item() == pytest.approx(SD**2, abs=Z * split["mcse_within"].item())


def test_every_way_to_give_the_data_sets(tmp_path):
    w, model = completed(20), program("bias_alone")
    files = [tmp_path / f"{k}.json" for k in range(20)]
    for file, row in zip(files, w, strict=True):
        file.write_text(json.dumps(COMMON | {"w": row.tolist()}))
    expected = pooled(w).draws
    for post in (
        pp.cut_posterior([{"w": row} for row in w], model=model, data=COMMON),
        pp.cut_posterior([pd.DataFrame({"w": r, "id": "a"}) for r in w], model=model, data=COMMON),
        pp.cut_posterior(files, model=model),
        pp.cut_posterior(model=model, data=files),
        pp.cut_posterior({"w": w}, model=model, data=COMMON, shared="w"),
    ):
        pd.testing.assert_frame_equal(post.draws, expected)


def test_too_few_imputations_and_a_sticky_chain_are_true_alarms():
    with pytest.warns(pp.PseudopostWarning, match="only 3 data sets.*too short"):
        pooled(np.arange(3)[:, None] * np.ones(10))
    walk = {"w": np.random.default_rng(0).normal(0, 0.1, (80, 10)).cumsum(axis=0)}
    with pytest.warns(pp.PseudopostWarning, match="Module one"):
        post = pp.cut_posterior(walk, model=program("bias_alone"), data=COMMON, shared="w")
    assert len(post.draws) == 80


def test_two_modes_are_weighed_and_not_left_to_a_chain():
    phi = np.random.default_rng(0).normal(size=25)
    sets = [shape_data(4, a=12) | {"phi": value} for value in phi]
    post = pp.cut_posterior(model=program("shapes"), data=sets)
    assert "long_chains" not in codes(post)
    share = 1 / (1 + np.exp(1 - 2 * np.sin(post.draws["phi"])))
    assert_mean((post.draws["x[1]"] > 6) - share, 0)


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        ([{"w": np.ones(10)}], {}, "at least 2 data sets"),
        ([{"w": np.ones(10)}] * 2, {}, "agree in all that the model reads"),
        ([{"w": np.ones(10)}, {}], {}, "Data set 2 has no `w`"),
        ([{"w": np.ones(10)}, {"w": np.ones(9)}], {}, r"shape \(9,\) in data set 2"),
        ([{"w": np.ones(10)}, {"w": np.full(10, np.nan)}], {}, "missing values in data set 2"),
        ([{"w": np.ones(10)}, {"w": np.zeros(10)}], {"suspect": "w"}, "cannot go with `suspect="),
    ],
)
def test_bad_data_sets(sets, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.cut_posterior(sets, model=program("bias_alone"), data=COMMON, **options)


def test_chains_forget_a_warm_up_at_a_data_set_that_is_far_off():
    """The data sets differ by up to 100 sds in location, and by a factor of 50 in scale."""
    rng = np.random.default_rng(0)
    phi, scale = rng.normal(0, 10, 20), rng.lognormal(0, 1, 20)
    sets = [shape_data(1, a, 3) | {"phi": value} for value, a in zip(phi, scale, strict=True)]
    post = pp.cut_posterior(model=program("shapes"), data=sets)
    scores = post.sample.values("x") / post.sample.values("a")
    assert "long_chains" in codes(post)
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)
