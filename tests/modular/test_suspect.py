"""`suspect=`: modules read from an ordinary joint program, against closed forms and quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest
from modular.cut_cases import (
    BIASED,
    HPV,
    assert_biased,
    assert_mean,
    assert_moments,
    biased,
    codes,
    joint,
    normal_smi,
)
from scipy import stats

import pseudopost_py as pp

Z_MEAN, W_MEAN = np.mean(BIASED["data"]["z"]), np.mean(BIASED["data"]["w"])
Z_VARIANCE, W_VARIANCE = 4 / 25, 1 / 50  # of those means


def module_one(prior_variance=1.0, noise=0.0):
    """The mean and sd of a parameter with a centred normal prior, which z measures."""
    precision = 1 / prior_variance + 1 / (Z_VARIANCE + noise)
    return Z_MEAN / (Z_VARIANCE + noise) / precision, precision**-0.5


def given_w(mean, sd, prior_variance):
    """The cut's mean and sd of η ~ normal(φ, ·), which w measures, for φ's `mean` and `sd`."""
    share = prior_variance / (prior_variance + W_VARIANCE)
    variance = share * W_VARIANCE + ((1 - share) * sd) ** 2
    return (1 - share) * mean + share * W_MEAN, variance**0.5


@pytest.mark.parametrize(
    ("key", "options"),
    [
        ("cut", {}),
        ("cut_at_learning_rate", {"rate": HPV["learning_rate"]["nu"]}),
        ("carmona_nicholls_0.1", {"gamma": 0.1}),
        ("marginal_smi_0.1", {"gamma": 0.1, "kind": "marginal"}),
        ("full", {"gamma": 1}),
    ],
)
def test_hpv(hpv, key, options):
    function = pp.semi_modular_posterior if "gamma" in options else pp.cut_posterior
    post, exact = function(**hpv, suspect="ncases", **options), HPV[key]
    assert_moments(post, "eta", exact["mean"], exact["sd"])
    assert_moments(post, "phi", exact["phi_mean"], exact["phi_sd"])


@pytest.mark.parametrize(("kind", "key"), [("power", "carmona_nicholls"), ("marginal", "marginal")])
@pytest.mark.parametrize("rate", [1, 0.25])
def test_biased_normal_at_every_gamma(kind, key, rate):
    exact = BIASED[key + ("" if rate == 1 else "_nu2_0.25")]
    options = {"suspect": "w", "rate": rate, "kind": kind, "name_lli": None}
    path = pp.semi_modular_path(**biased(), gammas=[0, 0.1, 0.5, 1], **options)
    for gamma, post in path.posteriors.items():
        assert_biased(post, exact[f"{gamma:g}"])


def test_the_learning_rates(hpv):
    rate = pp.learning_rate(**hpv, suspect="ncases")
    assert rate == pytest.approx(HPV["learning_rate"]["nu"], rel=1e-4)
    for form in "hierarchy", "flat prior":
        assert pp.learning_rate(**joint(form)) == pytest.approx(BIASED["learning_rate"], rel=1e-4)
    with pytest.raises(pp.InputError, match="no parameter of its own"):
        pp.learning_rate(**joint("no eta"))


def test_module_one_has_its_hyperparameters_and_its_own_nuisance():
    post, phi = pp.cut_posterior(**joint("hierarchy")), module_one(noise=0.3**2)
    assert "fixes mu, phi, psi" in post.notes[0]
    assert_moments(post, "phi", *phi)
    assert_moments(post, "mu", 0.36 * phi[0], np.hypot(0.6 * 0.8, 0.36 * phi[1]))
    assert_moments(post, "eta", *given_w(*phi, 0.25))


@pytest.mark.parametrize(
    "form",
    ["flat prior", "bounds", "truncated by hand", "written out", "difference", "multiplier"],
)
def test_nothing_feeds_back_through_the_prior_or_the_jacobian_of_eta(form):
    """Each form has a factor in φ, such as exp(φ), that would move φ by a third of an sd."""
    assert_moments(pp.cut_posterior(**joint(form)), "phi", *module_one())


def test_two_written_out_priors_each_keep_their_own_constant():
    mu = np.linspace(-4, 4, 2001)
    weights = stats.norm.pdf(mu, 0, 0.5) * stats.norm.pdf(Z_MEAN, 0, np.hypot(np.exp(mu), 0.4))
    mean = np.average(mu, weights=weights)
    sd = np.average((mu - mean) ** 2, weights=weights) ** 0.5
    assert_moments(pp.cut_posterior(**joint("both written out")), "mu", mean, sd)


def test_a_prior_on_a_difference_is_that_of_eta_when_phi_has_none():
    post, phi = pp.cut_posterior(**joint("bias of a flat phi")), module_one(np.inf)
    assert_moments(post, "phi", *phi)
    assert_moments(post, "eta", *given_w(*phi, 0.25))


def test_eta_follows_its_bounds():
    draws = pp.cut_posterior(**joint("bounds")).draws
    assert_mean(draws["below[1]"] / np.exp(draws["phi"]), 0.5)
    mean, sd = 50 * W_MEAN / 51, 51**-0.5
    exact = stats.truncnorm((draws["phi"] - mean) / sd, np.inf, mean, sd)
    assert stats.kstest(exact.cdf(draws["above[1]"]), "uniform").pvalue > 1e-4


def test_only_some_elements_are_shared():
    post, (mean, sd) = pp.cut_posterior(**joint("elements")), module_one()
    assert "fixes theta[1,2]" in post.notes[0]
    share = 1 / (1 + W_VARIANCE)
    third = share * (W_MEAN - mean), np.sqrt(share * W_VARIANCE + (share * sd) ** 2)
    assert_moments(post, "theta", [0, mean, third[0]], [1, sd, third[1]])
    assert list(post.propagation(outer=20, inner=20).shared) == ["theta[1,2]"]
    whole = pp.cut_posterior(**joint("elements"), shared="theta")
    assert_moments(whole, "theta", [0, mean, 0], [1, sd, 1])


@pytest.mark.parametrize(("kind", "gamma"), [("power", 0), ("power", 0.1), ("marginal", 0.3)])
def test_groups_of_both_modules_under_one_prior(kind, gamma):
    post = pp.semi_modular_posterior(**joint("groups of both"), gamma=gamma, kind=kind)
    mean, sd = module_one(noise=0.25)
    known = {"z_mean": mean, "z_precision": sd**-2, "w_mean": W_MEAN, "a": W_VARIANCE}
    phi = normal_smi(kind, gamma, **known, sigma_eta=0.5)
    assert_moments(post, "phi", *phi)
    assert_moments(post, "theta[1,3]", *given_w(*phi, 0.25))


@pytest.mark.parametrize("kind", ["power", "marginal"])
def test_a_module_two_without_parameters_is_a_power_prior(kind):
    path, w = (
        pp.semi_modular_path(**joint("no eta"), gammas=[0, 0.2], kind=kind),
        BIASED["data"]["w"],
    )
    for gamma, post in path.posteriors.items():
        precision = 1 + 1 / Z_VARIANCE + gamma * 50
        total = Z_MEAN / Z_VARIANCE + gamma * np.sum(w)
        assert_moments(post, "phi", total / precision, precision**-0.5)
        rest = precision - gamma
        exact = stats.norm.logpdf(w, (total - gamma * np.array(w)) / rest, np.hypot(1, rest**-0.5))
        # A score moves by its residual times the error in the mean of φ.
        allowed = 4.5 * post.diagnostics["mcse"]["phi"] * (1 + np.abs(w))
        np.testing.assert_array_less(np.abs(path.pointwise[gamma].elpd[25:] - exact), allowed)


def test_modules_that_share_nothing():
    post = pp.cut_posterior(**joint("nothing shared"))
    assert "nothing_shared" in codes(post)
    mean, sd = module_one()
    assert_moments(post, ["phi", "eta"], [mean, 50 * W_MEAN / 51], [sd, 51**-0.5])


def test_gamma_zero_is_the_cut_draw_for_draw():
    case = joint("random data") | {"seed": 3, "draws": 1000}
    cut = pp.cut_posterior(**case)
    pd.testing.assert_frame_equal(pp.semi_modular_posterior(**case, gamma=0).draws, cut.draws)
    # The random transformed data are those of upstream's seed, whatever the call's own.
    case |= {"upstream": cut, "seed": 4}
    again = pp.cut_posterior(**case)
    pd.testing.assert_frame_equal(pp.semi_modular_posterior(**case, gamma=0).draws, again.draws)
    assert_mean(again.draws["eta[1]"] - cut.draws["eta[1]"], 0)


def test_upstream_needs_only_what_module_two_depends_on():
    mean, sd = module_one(noise=0.3**2)
    phi = np.random.default_rng(0).normal(mean, sd, 4000)
    post = pickle.loads(pickle.dumps(pp.cut_posterior({"phi": phi}, **joint("hierarchy"))))
    np.testing.assert_array_equal(post.draws["phi"], phi)
    assert_moments(post, "mu", 0.36 * mean, np.hypot(0.6 * 0.8, 0.36 * sd))
    assert "other_module_one" not in codes(post)
    assert "other_module_one" in codes(pp.cut_posterior({"phi": phi - 1}, **joint("hierarchy")))
    with pytest.raises(pp.InputError, match="`phi` is not in the upstream draws"):
        pp.cut_posterior({"mu": phi[:, None]}, **joint("hierarchy"))


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("random walk", {}, r"only some elements of theta.*line \d+"),
        ("simplex", {}, "only some elements of p, but its type"),
        ("one term of both", {}, "one term of both w and z"),
        ("checked sum", {}, "rejects some of its values because of eta"),
        ("switched off", {}, "Module two is switched off"),
        ("joint prior", {}, "prior of phi, in module one, or of eta"),
        ("stray term", {}, r"`target \+= -phi;`.*normalises a prior in module two"),
        ("flat prior", {"suspect": ["w", "z"]}, "no outcome on these data is left"),
        ("flat prior", {"suspect": "n1"}, "`n1` is not an outcome.*w, z"),
        ("flat prior", {"suspect": "eta"}, "`eta` is not an outcome"),
        ("flat prior", {"suspect": []}, "`suspect` must name"),
        ("flat prior", {"suspect": None}, "Name module two's outcomes"),
        ("flat prior", {"rate": "nu2"}, "`rate` is a positive number"),
        ("flat prior", {"rate": 0}, "`rate` is a positive number"),
        ("flat prior", {"suspect": None, "rate": 0.5}, "name those too"),
        ("flat prior", {"shared": "z"}, "whole variables of the parameters block"),
    ],
)
def test_refusals(form, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.cut_posterior(**joint(form) | options)


def test_the_path_says_what_it_predicts():
    for case, said in (
        (joint("flat prior"), "the rows of z (module one) and the rows of w (module two)"),
        (joint("flat prior") | {"predict": "z"}, "the rows of z (module one)"),
        (joint("flat prior", n1=1, z=[0.0]), "the rows of w (module two)"),
        (biased() | {"suspect": "w"}, "50 entries of log_lik (module two)"),
    ):
        path = pp.semi_modular_path(**case, gammas=[0], draws=400)
        assert path.notes[0] == f"The criterion predicts {said}."
