"""The port against R pseudopost's worked example."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fits import fitted, within_error
from numpy.testing import assert_allclose

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
FOLDER = Path(__file__).parents[1] / "data" / "ptsd"
REFERENCE = json.loads((FOLDER / "reference.json").read_text())
EXACT, MANY = REFERENCE["exact"], REFERENCE["many_draws"]


def test_sandwich_equals_the_published_and_exact_values(ptsd):
    se = ptsd.adjust(estimator="sandwich", bread="hessian_mle")["se"]
    assert_allclose(se, REFERENCE["published_se"]["sandwich"], atol=1e-4, rtol=0)
    assert_allclose(se, EXACT["sandwich_mle_se"], rtol=1e-5)
    se = ptsd.adjust(estimator="sandwich", bread="hessian_map")["se"]
    assert_allclose(se, EXACT["sandwich_map_se"], rtol=1e-5)


def test_magnitude(ptsd):
    given = {"model": ptsd.model, "data": ptsd.data}
    assert pp.magnitude_adjust(**given) == pytest.approx(EXACT["magnitude"], rel=1e-6)
    assert pp.magnitude_adjust(ptsd.fit, **given) == pytest.approx(0.94084, abs=5e-6)
    scaled = {"model": ptsd.model, "data": ptsd.data | {"magnitude_adj": 0.3}}
    for bread in "hessian_mle", "hessian_map":
        expected = pp.magnitude_adjust(ptsd.fit, bread=bread, **given)
        assert pp.magnitude_adjust(bread=bread, **scaled) == pytest.approx(expected, rel=1e-5)


def test_refit_carries_the_magnitude(ptsd):
    refit = pp.refit_magnitude_adjust(model=ptsd.model, data=ptsd.data, show_progress=False)
    draws = refit.draws_pd()
    prior = -0.5 * (draws[REFERENCE["names"]] ** 2).sum(axis=1)
    slope = np.polyfit(refit.log_lik.sum(axis=1), draws["lp__"] - prior, 1)[0]
    assert slope == pytest.approx(EXACT["magnitude"], abs=1e-4)


def test_table_equals_r_on_the_same_draws(ptsd):
    table = pp.adjust_pseudo_posterior(
        FOLDER / "draws.csv",
        estimator=["ij", "sandwich", "ofs"],
        bread="hessian_mle",
        ij_method="proxy",
        model=ptsd.model,
        data=ptsd.data,
    )
    r = pd.read_csv(FOLDER / "r_table.csv")
    assert type(table) is pd.DataFrame
    assert list(table.columns[:6]) == list(r.columns)
    assert (
        table[["method", "param"]].to_numpy().tolist() == r[["method", "param"]].to_numpy().tolist()
    )
    assert_allclose(table["est"], r["est"], atol=1e-9)
    assert_allclose(table["se"][:6], r["se"][:6], rtol=1e-5)
    assert_allclose(table["se"][6:], r["se"][6:], rtol=1e-3)
    # R takes another root of the same covariance, so the quantiles differ, by about their
    # Monte Carlo error of 0.05 SE.
    assert (np.abs(table[["lo", "hi"]] - r[["lo", "hi"]]).max(axis=1) < 0.1 * r["se"]).all()


def test_long_runs_reach_the_limit(ptsd):
    long = fitted("ising", ptsd.data, draws=10_000)
    post, accuracy = long.post(), 0.003  # The reference is good to 0.2%, and rounded.
    for options, key in [
        ({"estimator": "naive"}, "naive_se"),
        ({"ij_method": "gradient"}, "ij_se"),
        ({"ij_method": "debiased"}, "ij_se"),
        ({"ij_method": "proxy"}, "ij_se"),
        ({"estimator": "ofs", "bread": "hessian_mle"}, "ofs_mle_se"),
    ]:
        assert within_error(post.adjust(correction="CR1", **options).table, MANY[key], accuracy), (
            options
        )
    full = fitted("ising_full", ptsd.data, draws=10_000).adjust(estimator="naive")
    assert within_error(full, MANY["full_likelihood_se"], accuracy)
    error = 4 * full["se"] / np.sqrt(4000)  # At least 4000 of the draws are effective.
    assert (np.abs(full["est"] - MANY["full_likelihood_est"]) < error).all()
    assert (np.abs(long.adjust()["est"] - MANY["est"]) < error).all()


def test_ij_error_over_seeds_and_its_reported_size(ptsd):
    runs = [fitted("ising", ptsd.data, seed=seed).post() for seed in range(20)]
    settings = {
        "default": {},
        "gradient": {"correction": "CR1"},
        "proxy": {"ij_method": "proxy"},
        "debiased": {"ij_method": "debiased"},
        "naive": {"estimator": "naive"},
        "mcmc": {"estimator": "sandwich"},
        "ofs": {"estimator": "ofs", "bread": "hessian_mle"},
        "score": {"ij_method": "score", "score_draws": 50},
    }
    rms = {}
    for name, options in settings.items():
        tables = [post.adjust(**options).table for post in runs]
        se, mcse = (np.array([table[key] for table in tables]) for key in ("se", "mcse"))
        rms[name] = np.sqrt(np.mean((se / MANY["ij_se"] - 1) ** 2))
        ratio = np.sqrt(np.mean(np.mean(mcse**2, axis=0) / se.var(axis=0, ddof=1)))
        assert 1 / 1.5 < ratio < 1.5, name
        if name == "default":
            assert (se.std(axis=0, ddof=1) < 0.005 * se.mean(axis=0)).all()
    assert rms["gradient"] < 0.005
    assert rms["proxy"] > 10 * rms["gradient"]


def test_lists_run_the_grid(ptsd):
    result = ptsd.post().adjust(
        "beta",
        estimator=["naive", "ij", "sandwich", "ofs"],
        bread=["mcmc", "hessian_mle", "hessian_map"],
        meat=["score", "score_avg"],
        ci=["quantile", "wald"],
        score_draws=20,
        correction="CR1",
    )
    table = result.table.set_index("method")
    assert len(table) == table.index.nunique() == 2 * (2 + 2 * 3 * 2)
    assert {"naive.quant", "ij.wald", "ofs.map.scoreavg.wald"} <= set(table.index)
    wald = table[table.index.str.endswith("wald")]
    assert_allclose(wald["hi"], wald["est"] + 1.6448536269514722 * wald["se"])
    for label, row in table[table.index.str.endswith("quant")].iterrows():
        assert_allclose(
            row[["lo", "hi"]].tolist(), result.draws[label]["beta"].quantile([0.05, 0.95])
        )
        assert result.cov(label).loc["beta", "beta"] == pytest.approx(row["se"] ** 2)


def test_the_grid_computes_each_piece_once(ptsd, monkeypatch):
    from pseudopost_py.model.loss import Loss
    from pseudopost_py.numerics.derivatives import Surface

    calls = []
    for owner, name in (Loss, "scores"), (Surface, "climb"):
        original = getattr(owner, name)
        counted = lambda self, z, f=original, name=name: calls.append(name) or f(self, z)  # noqa: E731
        monkeypatch.setattr(owner, name, counted)
    post = ptsd.post()
    for _ in range(2):
        post.adjust(
            estimator=["ij", "sandwich", "ofs"],
            bread=["mcmc", "hessian_mle", "hessian_map"],
            meat=["score", "score_avg"],
            ci=["quantile", "wald"],
            score_draws=10,
        )
    assert calls.count("climb") == 2
    assert calls.count("scores") == 3 + 10


def test_a_row_does_not_depend_on_the_other_rows(ptsd):
    for with_model in True, False:
        alone, together = (ptsd.adjust(params, with_model) for params in ("alpha[2]", None))
        pd.testing.assert_frame_equal(alone, together.loc[["alpha[2]"]], rtol=1e-6)


def test_example_shows_the_comparison():
    from pseudopost_py.examples.ptsd import analyse

    result, comparison = analyse()
    assert result.ij_method == "gradient"
    here, published = (comparison.xs(name, axis=1, level=1) for name in ("here", "published"))
    assert_allclose(here["sandwich"], published["sandwich"], atol=1e-4)
    assert_allclose(here, published, rtol=0.12)  # Both sides have 2-5% of Monte Carlo error.


def test_where_the_ses_part_from_those_of_r(ptsd):
    """The table of docs/from-r.md. R takes the IJ of each quantity on its own scale."""
    given = {"model": ptsd.model, "data": ptsd.data}
    functions = {
        "linear": lambda x: x["alpha[1]"] - x["alpha[2]"],
        "mild": lambda x: np.exp(x["beta"]),
        "square": lambda x: x["alpha[2]"] ** 2,
        "skewed": lambda x: np.exp(4 * x["alpha[1]"]),
        "flagged": lambda x: x["alpha[3]"] ** 2,
    }
    result = pp.pl_ij(FOLDER / "draws.csv", ij_method="proxy", correction="CR1", **given)
    with pytest.warns(pp.PseudopostWarning, match=r"posterior spread.*: flagged\."):
        derived = result.derive(functions)
    x, log_lik = derived.naive_draws.to_numpy(), pp.pointwise_log_lik(FOLDER / "draws.csv", **given)
    influence = log_lik.T @ (x - x.mean(axis=0)) / (len(x) - 1)
    ratios = derived.table["se"] / np.sqrt(len(influence) * influence.var(axis=0, ddof=1))
    assert (np.abs(ratios - [1, 1.002, 1.07, 1.24, 7.8]) < [1e-6, 5e-4, 5e-3, 5e-3, 0.05]).all()
