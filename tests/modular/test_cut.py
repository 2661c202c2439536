"""The cut's interface, and the HPV reference answers."""

import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from modular.cut_cases import (
    BIASED,
    HPV,
    assert_follows,
    assert_mean,
    assert_moments,
    normal_phi,
    program,
    shape_data,
)
from scipy import stats

import pseudopost_py as pp


def assert_hpv(post, exact):
    assert_moments(post, "eta", exact["mean"], exact["sd"])
    eta = post.sample.values("eta")
    for p in 5, 50, 95:
        assert_mean(eta < exact[f"q{p:02}"], p / 100)
    assert_mean(((eta - exact["mean"]) / exact["sd"]).prod(axis=1), exact["corr"])


@pytest.mark.parametrize("method", ["auto", "laplace", "importance", "mcmc"])
def test_hpv(hpv, hpv_phi, method):
    post = pp.cut_posterior(hpv_phi, **hpv, method=method)
    assert post.method == {"auto": "importance"}.get(method, method)
    assert_hpv(post, HPV["cut"])


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_hpv_conditional_has_its_exact_spread(hpv, method):
    """Module one's spread would hide an error in module two's, so φ is held at one value."""
    phi = np.tile(hpv["data"]["nhpv"] / hpv["data"]["Npart"], (4000, 1))
    exact = HPV["conditional_at_phi_hat"]
    post = pp.cut_posterior({"phi": phi}, **hpv, method=method)
    assert_moments(post, "eta", exact["mean"], np.sqrt(exact["var"]))


@pytest.mark.parametrize("name", ["hpv", "hpv_quasi"])
def test_hpv_at_its_learning_rate(hpv_phi, name):
    data = pp.hpv_data(HPV["learning_rate"]["nu"]) | {"overdispersion": 0}
    post = pp.cut_posterior(hpv_phi, model=pp.bundled_path(name), data=data)
    assert_hpv(post, HPV["cut_at_learning_rate"])


def test_corrupting_module_two_leaves_phi_alone(hpv, hpv_phi, hpv_cut):
    data = hpv["data"] | {"ncases": 10 * hpv["data"]["ncases"][::-1]}
    corrupt = pp.cut_posterior(hpv_phi, model=hpv["model"], data=data)
    np.testing.assert_array_equal(corrupt.sample.values("phi"), hpv_phi["phi"])
    np.testing.assert_array_equal(hpv_cut.sample.values("phi"), hpv_phi["phi"])
    assert abs(corrupt.draws["eta[1]"].mean() - hpv_cut.draws["eta[1]"].mean()) > 1


def test_a_cmdstan_fit_as_upstream():
    model, exact = pp.bundled_model("biased_normal"), BIASED["cut"]
    fit = model.sample(BIASED["data"] | {"nu2": 0}, seed=1, show_progress=False)
    post = pp.cut_posterior(fit, model=model, data=BIASED["data"] | {"nu2": 1})
    assert post.sample.chain_lengths == (1000,) * 4
    assert_moments(post, "eta", exact["eta_mean"], exact["eta_sd"])


def test_the_result(hpv, hpv_cut):
    assert list(hpv_cut.table.columns) == ["param", "est", "se", "lo", "hi"]
    assert hpv_cut.sample.variables == ["phi", "eta", "log_lik_one", "log_lik"]
    draws, data = hpv_cut.draws, hpv["data"]
    mean = np.exp(draws["eta[1]"] + draws["eta[2]"] * draws["phi[3]"]) * data["Npop"][2] / 1000
    np.testing.assert_allclose(draws["log_lik[3]"], stats.poisson.logpmf(data["ncases"][2], mean))
    assert "importance" in repr(hpv_cut)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(hpv_cut)).table, hpv_cut.table)


def test_monte_carlo_error_reflects_the_draws_of_phi():
    """Repeating 200 draws of φ twenty times does not make 4000 independent ones."""
    data = shape_data(1, a=0.1)
    post = pp.cut_posterior(normal_phi(200), model=program("shapes"), data=data, draws=4000)
    assert len(post.draws) == 4000
    assert post.draws["phi"].value_counts().eq(20).all()
    assert post.diagnostics["mcse"]["eta[1]"] == pytest.approx(200**-0.5, rel=0.3)
    assert post.diagnostics["mcse"]["x[1]"] == pytest.approx(0.1 * 4000**-0.5, rel=0.3)


def test_thinning_and_a_poor_upstream_are_reported():
    walk = {"phi": np.random.default_rng(0).normal(0, 0.02, 2000).cumsum()}
    with pytest.warns(pp.PseudopostWarning, match="Module one"):
        post = pp.cut_posterior(walk, model=program("shapes"), data=shape_data(1), draws=500)
    assert len(post.draws) == 500
    assert "500 of the 2000" in post.notes[0]


@pytest.mark.parametrize("method", ["importance", "mcmc"])
def test_a_seed_fixes_the_draws_whatever_the_workers(method, monkeypatch):
    def draws(**options):
        data, model = shape_data(2), program("shapes")
        return pp.cut_posterior(
            normal_phi(1100), model=model, data=data, method=method, **options
        ).draws

    first = draws(seed=5)
    assert not np.array_equal(draws(seed=6)["eta[1]"], first["eta[1]"])
    for pool in ThreadPoolExecutor(3), ProcessPoolExecutor(2, get_context("spawn")):
        with pool:
            pd.testing.assert_frame_equal(draws(seed=5, executor=pool), first, check_exact=True)
    monkeypatch.setenv("PSEUDOPOST_WORKERS", "1")
    pd.testing.assert_frame_equal(draws(seed=5), first, check_exact=True)


def test_discrete_shared_data_and_random_generated_quantities():
    level = np.random.default_rng(0).integers(0, 10, 2000)
    upstream = normal_phi(2000) | {"level": level}
    with pytest.warns(pp.PseudopostWarning, match=f"generated quantities of {(level == 9).sum()} "):
        post = pp.cut_posterior(
            upstream, model=program("shapes"), data=shape_data(1), shared=list(upstream)
        )
    assert_follows(post.draws["x[1]"] - level, stats.norm())
    assert_follows(post.draws["noise"][level < 9], stats.norm())
    np.testing.assert_array_equal(post.draws["count"].isna(), level == 9)


def test_modules_stack():
    """The third module shares a variable of the first that the second never saw."""
    level = np.random.default_rng(0).integers(0, 5, 2000)
    data = BIASED["data"] | {"nu2": 1}
    second = pp.cut_posterior(
        normal_phi(2000) | {"level": level}, model=pp.bundled_path("biased_normal"), data=data
    )
    third = pp.cut_posterior(
        second, model=program("shapes"), data=shape_data(1), shared=["phi", "level"]
    )
    assert third.sample.origin == "cut"
    assert_follows(third.draws["eta[1]"] - second.draws["phi"] - level, stats.norm())


def test_upstream_variables_that_are_left_out_are_named():
    rng = np.random.default_rng(0)
    others = {"long": rng.normal(size=(500, 1001)), "eta": rng.normal(size=(500, 1))}
    case = {"model": program("shapes"), "data": shape_data(1)}
    post = pp.cut_posterior(normal_phi(500) | others | {"short": rng.normal(size=500)}, **case)
    said = {finding.code: finding.text for finding in post.findings}
    assert "upstream's long:" in said["upstream_left_out"]
    assert "draws of eta are left out" in said["upstream_redrawn"]
    assert {"short", "long"} & set(post.sample.variables) == {"short"}
    kept = pp.cut_posterior(normal_phi(500) | others, **case, params="long")
    np.testing.assert_array_equal(kept.sample.values("long"), others["long"])
