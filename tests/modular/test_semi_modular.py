"""Semi-modular posteriors against closed forms and quadrature."""

import pickle

import numpy as np
import pytest
from modular.cut_cases import (
    BIASED,
    HPV,
    Z,
    assert_biased,
    assert_mean,
    assert_moments,
    biased,
    exact_loo,
    normal_smi,
    program,
)

import pseudopost_py as pp

KINDS = {"power": "carmona_nicholls", "marginal": "marginal"}
W = np.array(BIASED["data"]["w"])


def latent(prior):
    data = {"zbar": 0, "z_se": 0.4, "n2": 50, "w": W, "prior": prior, "nu2": 1}
    return {"model": program("latent"), "data": data}


def latent_phi(kind, gamma):
    return normal_smi(
        kind, gamma, z_mean=0, z_precision=0.4**-2, w_mean=W.mean(), a=1 / 50, sigma_eta=0.5
    )


def latent_upstream(mean=0.0):
    return {"phi": np.random.default_rng(2).normal(mean, 0.4, 4000)}


@pytest.mark.parametrize("nu2", [1, 0.25])
@pytest.mark.parametrize("kind", KINDS)
def test_biased_normal_at_every_gamma(kind, nu2):
    exact = BIASED[KINDS[kind] + ("" if nu2 == 1 else "_nu2_0.25")]
    path = pp.semi_modular_path(
        **biased(nu2=nu2), gammas=map(float, exact), kind=kind, name_lli=None
    )
    for gamma, answer in exact.items():
        assert_biased(path[float(gamma)], answer)
    if nu2 == 1:
        assert_biased(path[0], BIASED["cut"])
        assert_biased(path[1], BIASED["full"])


@pytest.mark.parametrize(("kind", "mean"), [("power", 0.136), ("marginal", -0.077)])
def test_the_kinds_differ(kind, mean):
    post = pp.semi_modular_posterior(**biased(), gamma=0.1, kind=kind)
    assert post.sample.origin == "semi-modular"
    assert len(post.draws) == 4000
    assert abs(post.draws["phi"].mean() - mean) < Z * post.diagnostics["mcse"]["phi"] < 0.06


@pytest.mark.parametrize(
    ("kind", "gamma", "key"),
    [
        ("power", 0, "cut"),
        ("power", 0.1, "carmona_nicholls_0.1"),
        ("power", 0.5, "carmona_nicholls_0.5"),
        ("marginal", 0.1, "marginal_smi_0.1"),
        ("marginal", 0.5, "marginal_smi_0.5"),
        ("power", 1, "full"),
    ],
)
def test_hpv(hpv, kind, gamma, key):
    post, exact = pp.semi_modular_posterior(**hpv, gamma=gamma, kind=kind), HPV[key]
    assert_moments(post, "eta", exact["mean"], exact["sd"])
    assert_moments(post, "phi", exact["phi_mean"], exact["phi_sd"])
    for p in 5, 95:
        assert_mean(
            post.sample.values("eta") < exact[f"q{p:02}"], p / 100, post.sample.chain_lengths
        )


def test_marginal_moves_its_draws_when_the_modules_conflict():
    post = pp.semi_modular_posterior(**biased(w=W + 6), gamma=0.1, kind="marginal")
    precision = 25 / 4 + 0.01
    z_mean = np.sum(BIASED["data"]["z"]) / 4 / precision
    exact = normal_smi(
        "marginal",
        0.1,
        z_mean=z_mean,
        z_precision=precision,
        w_mean=W.mean() + 6,
        a=1 / 50,
        sigma_eta=0.5,
    )
    assert post.diagnostics["moves"] > 0
    assert_moments(post, "phi", *exact)


@pytest.mark.parametrize(("kind", "gamma"), [("power", 0), ("power", 0.2), ("marginal", 0.2)])
def test_a_prior_that_depends_on_phi_and_a_parameter_of_module_one(kind, gamma):
    post = pp.semi_modular_posterior(**latent(1), gamma=gamma, kind=kind)
    assert_moments(post, "phi", *latent_phi(kind, gamma))


@pytest.mark.parametrize("gamma", [0.05, 0.5])
def test_marginal_with_module_two_as_its_own_program(gamma):
    post = pp.semi_modular_posterior(
        **latent(1), gamma=gamma, kind="marginal", module_two=program("bias_alone")
    )
    assert_moments(post, "phi", *latent_phi("marginal", gamma))


@pytest.mark.parametrize("kind", KINDS)
def test_module_two_alone_reweights_upstream_while_it_can(kind):
    alone = {"model": program("bias_alone"), "data": latent(1)["data"], "kind": kind}
    post = pp.semi_modular_posterior(**alone, gamma=0.05, upstream=latent_upstream())
    assert_moments(post, "phi", *latent_phi(kind, 0.05))
    with pytest.raises(pp.ComputationError, match=r"Pareto k.*joint program"):
        pp.semi_modular_posterior(**alone, gamma=0.9, upstream=latent_upstream(-6))
    with pytest.raises(pp.InputError, match="upstream="):
        pp.semi_modular_posterior(**alone, gamma=0.05)


@pytest.mark.parametrize(("prior", "kind", "gamma"), [(2, "power", 0), (3, "marginal", 0.5)])
def test_an_improper_prior_asks_for_the_modules(prior, kind, gamma):
    with pytest.raises(pp.ComputationError, match=r"upstream=.*module_two="):
        pp.semi_modular_posterior(**latent(prior), gamma=gamma, kind=kind)


def test_upstream_gives_the_cut_under_an_improper_prior():
    post = pp.semi_modular_posterior(**latent(2), gamma=0, upstream=latent_upstream())
    assert_moments(post, ["phi", "eta"], [0, W.mean()], [0.4, 50**-0.5])


def test_an_upstream_that_is_not_the_programs_module_one():
    with pytest.raises(pp.InputError, match="joint program of both modules"):
        pp.semi_modular_posterior(**latent(1), gamma=0.5, upstream=latent_upstream(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": -0.1}, "`gamma` must be one number from 0"),
        ({"gamma": 1.5}, "`gamma`"),
        ({"gamma": np.nan}, "`gamma`"),
        ({"gamma": [0, 1]}, "semi_modular_path"),
        ({"rate": "nu"}, "real scalar in the data block.*nu2"),
        ({"rate": "n2"}, "real scalar in the data block"),
        ({"rate": "sigma_w"}, "does not multiply"),
        ({"kind": "half"}, "power, marginal"),
        ({"shared": ["theta"]}, "`theta` is not in the model"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.semi_modular_posterior(**biased(), **options)


def test_a_rate_of_zero_in_the_data():
    with pytest.raises(pp.InputError, match="full rate"):
        pp.semi_modular_posterior(**biased(nu2=0))


@pytest.mark.parametrize(
    "units",
    [
        {"name_lli": ["log_lik_one", "log_lik"]},
        {"name_lli": ["log_lik_one", "log_lik"], "suspect": "w"},
        {"predict": ["z", "w"], "suspect": "w"},
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_predictive_criterion_is_leave_one_out(kind, units):
    """A tight prior on the bias makes module two's predictions depend on γ as well."""
    z, w = np.array(BIASED["data"]["z"]), W[4:24]
    case = biased(n2=len(w), w=w, sigma_eta=0.15)
    path = pp.semi_modular_path(**case, gammas=[0, 0.1, 1], kind=kind, **units)
    exact = {gamma: exact_loo(kind, gamma, z, w, 0.15) for gamma in path.posteriors}
    for gamma, scores in exact.items():
        # A score moves by about its residual times the error in the mean of φ, from 1000 draws.
        error = path[gamma].draws["phi"].std() / np.sqrt(700) * (1 + np.abs([*z / 4, *(w - 0.3)]))
        np.testing.assert_array_less(np.abs(path.pointwise[gamma].elpd - scores), Z * error)
    assert path.criterion["elpd_diff"].max() == 0
    assert path.criterion["elpd"].idxmin() == np.argmin([scores.sum() for scores in exact.values()])
    assert list(pickle.loads(pickle.dumps(path)).table.columns[:2]) == ["gamma", "param"]


def test_best_passes_over_a_fit_that_did_not_converge():
    """Chains of one leapfrog step do not mix, and upstream's exact draws need none."""
    upstream = {"phi": np.random.default_rng(1).normal(-0.134, 0.4, 1000)}
    path = pp.semi_modular_path(**biased(), gammas=[0], upstream=upstream)
    assert (path.best, list(path.criterion["converged"])) == (0, [True])
    case = biased(sigma_eta=0.1, sigma_w=0.01, w=W / 100) | {"suspect": "w", "draws": 400}
    with pytest.warns(pp.PseudopostWarning):
        path = pp.semi_modular_path(
            **case, gammas=[0, 1], predict="z", sampler={"max_treedepth": 1, "adapt_delta": 0.9999}
        )
    assert not path.criterion["converged"].any()
    with pytest.raises(pp.ComputationError, match="none is the best"):
        _ = path.best
    top = path.criterion["gamma"][path.criterion["elpd"].idxmax()]
    one_failed = pp.SemiModularPath(path.posteriors, path.pointwise, (), frozenset([top]))
    with pytest.warns(pp.PseudopostWarning, match=f"did not converge at γ = {top:g}"):
        assert one_failed.best == 1 - top
    assert one_failed.criterion.query("converged")["elpd_diff"].item() == 0


def test_the_criterion_of_many_units_holds_with_thinned_draws():
    z, w = np.array(BIASED["data"]["z"]), np.random.default_rng(0).normal(0.3, size=1000)
    case = biased(n2=len(w), w=w, sigma_eta=0.15)
    path = pp.semi_modular_path(**case, gammas=[0], suspect="w", predict="w")
    exact = exact_loo("power", 0, z, w, 0.15)[len(z) :]
    # A score moves by its residual times the error in the mean, from at least 200 draws of φ.
    error = (1 + np.abs(w - 0.3)) / np.sqrt(len(w) * 200)
    np.testing.assert_array_less(np.abs(path.pointwise[0].elpd - exact), Z * error)
