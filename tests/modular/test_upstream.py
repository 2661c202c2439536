"""A full fit is no `upstream`, and a module two that is switched off gives no cut."""

import numpy as np
import pytest
from modular.cut_cases import BIASED, assert_moments, biased, joint, program

import pseudopost_py as pp

FORMS = [{"shared": "phi"}, {"suspect": "w"}]


def exact_phi(key, widening=1.0):
    mean, sd = BIASED[key]["phi_mean"], widening * BIASED[key]["phi_sd"]
    return {"phi": np.random.default_rng(5).normal(mean, sd, 2000)}


@pytest.mark.parametrize("form", FORMS)
def test_a_full_fit_is_known_by_its_lp_however_weak_the_feedback(form):
    case = biased(sigma_eta=20)
    fit = pp.bundled_model("biased_normal").sample(
        case["data"], chains=1, seed=1, show_progress=False
    )
    with pytest.raises(pp.InputError, match="full joint posterior: its `lp__`"):
        pp.cut_posterior(fit, **case, **form)
    with pytest.raises(pp.InputError, match="full joint posterior"):
        pp.semi_modular_posterior(upstream=fit, gamma=0, **case, **form)
    with pytest.raises(pp.InputError, match="full joint posterior: its `lp__`"):
        pp.cut_posterior(fit, **biased(sigma_eta=20, nu2=0.3), **form)


@pytest.mark.parametrize("form", FORMS)
def test_bare_draws_of_the_full_posterior(form):
    with pytest.raises(pp.InputError, match="full joint posterior: its draws"):
        pp.cut_posterior(exact_phi("full"), **biased(), **form)


def test_feedback_that_changes_only_the_spread():
    w = np.array(BIASED["data"]["w"])
    mean, sd = BIASED["cut"]["phi_mean"], BIASED["full"]["phi_sd"]
    upstream = {"phi": np.random.default_rng(5).normal(mean, sd, 2000)}
    with pytest.raises(pp.InputError, match="full joint posterior"):
        pp.cut_posterior(upstream, **biased(w=w - w.mean() + mean))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("key", "widening"), [("cut", 1), ("cut", 1.5), ("full", 2)])
def test_module_one_or_another_program_is_accepted(form, key, widening):
    upstream = exact_phi(key, widening)
    post = pp.cut_posterior(upstream, **biased(), **form)
    np.testing.assert_array_equal(post.draws["phi"], upstream["phi"])


def test_a_full_posterior_where_module_one_has_a_parameter_of_its_own():
    data = {"zbar": 0, "z_se": 0.4, "n2": 50, "w": BIASED["data"]["w"], "prior": 1, "nu2": 1}
    case = {"model": program("latent"), "data": data}
    with pytest.raises(pp.InputError, match="full joint posterior"):
        pp.cut_posterior(pp.semi_modular_posterior(**case, gamma=1), **case)
    cut = pp.cut_posterior(pp.semi_modular_posterior(**case, gamma=0), **case)
    assert_moments(cut, "phi", 0, 0.4)
    with pytest.raises(pp.InputError, match="Module two is switched off"):
        pp.cut_posterior(cut, model=case["model"], data=data | {"nu2": 0})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("changes", [{"nu2": 0}, {"n2": 0, "w": []}])
def test_a_module_two_that_is_switched_off(form, changes):
    with pytest.raises(pp.InputError, match=r"switched off.*nu2 \* normal_lpdf"):
        pp.cut_posterior(exact_phi("cut"), **biased(**changes), **form)


def test_a_bare_loss_alone_that_is_switched_off(hpv_phi):
    data = pp.hpv_data(0) | {"overdispersion": 0}
    with pytest.raises(pp.InputError, match="Module two is switched off"):
        pp.cut_posterior(hpv_phi, model=pp.bundled_path("hpv_quasi"), data=data)


def test_a_parameter_of_both_modules_that_is_not_shared():
    case = joint("hierarchy") | {"suspect": None}
    upstream = {"psi": np.random.default_rng(0).normal(0, 0.3, (500, 1))}
    with pytest.warns(pp.PseudopostWarning, match="Both modules involve phi, which is not shared"):
        pp.cut_posterior(upstream, **case, shared="psi")
