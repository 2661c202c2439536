"""`auto` on conditionals whose answers are known, and where Laplace is visibly wrong."""

import numpy as np
import pytest
from modular.cut_cases import assert_follows, assert_mean, normal_phi, program, shape_data
from scipy import special, stats

import pseudopost_py as pp
from pseudopost_py.draws import as_draws
from pseudopost_py.model import load_program
from pseudopost_py.modular.diagnosis import reasons_for_distrust
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.plan import make_plan
from pseudopost_py.modular.sharing import condition_on
from pseudopost_py.results import Options


def cut(data, upstream=None, **options):
    upstream = upstream or normal_phi()
    return pp.cut_posterior(
        upstream, model=program("shapes"), data=data, shared=list(upstream), **options
    )


def test_a_normal_conditional_needs_only_laplace():
    post = cut(shape_data(1, a=1e-3, d=3))
    assert post.method == "laplace"
    assert_follows(post.sample.values("x"), stats.norm(0, 1e-3))


@pytest.mark.parametrize(
    ("data", "exact"),
    [
        (shape_data(2, a=1), stats.loggamma(1)),
        (shape_data(2, a=0.1), stats.loggamma(0.1)),
        (shape_data(2, a=1, d=30), stats.loggamma(1)),
        (shape_data(3, a=5), stats.t(5)),
        (shape_data(3, a=2, d=3), stats.t(2)),
        (shape_data(3, a=1), stats.cauchy()),
    ],
    ids=["skewed", "very skewed", "wide", "t5", "t2", "cauchy"],
)
def test_auto_is_right_where_laplace_is_not(data, exact):
    upstream = normal_phi(4000 if data["d"] < 10 else 500)
    post = cut(data, upstream)
    assert post.method != "laplace"
    assert_follows(post.sample.values("x"), exact)
    with pytest.warns(pp.PseudopostWarning, match="Laplace approximation is off"):
        rough = cut(data, upstream, method="laplace")
    with pytest.raises(AssertionError):
        assert_follows(rough.sample.values("x"), exact)


@pytest.mark.parametrize("method", ["importance", "mcmc"])
def test_each_stronger_method_is_right_on_its_own(method):
    post = cut(shape_data(2, a=1, d=2), method=method)
    assert post.diagnostics["methods"][method] == 4000
    assert_follows(post.sample.values("x"), stats.loggamma(1))


def test_forced_importance_says_when_it_fails():
    with pytest.warns(pp.PseudopostWarning, match="Importance sampling misses|very uneven"):
        cut(shape_data(2, a=0.5, d=40), normal_phi(200), method="importance")


def test_a_kink_has_no_laplace_fit_but_auto_copes():
    assert_follows(cut(shape_data(5, d=2)).sample.values("x"), stats.laplace())
    with pytest.raises(pp.ComputationError, match=r"needs a mode.*kink"):
        cut(shape_data(5, d=2), method="laplace")


@pytest.mark.parametrize(("method", "sd"), [("auto", 1), ("mcmc", 1), ("auto", 500)])
def test_separate_modes_get_their_weights(method, sd):
    post = cut(shape_data(4, a=10), normal_phi(sd=sd), method=method)
    upper, weight = post.draws["x[1]"] > 6, special.expit(2 * np.sin(post.draws["phi"]) - 1)
    assert post.diagnostics["modes"] == 2
    assert_mean(np.column_stack([upper - weight, (upper - weight) * weight]), 0)
    assert_follows(post.draws["x[1]"][upper], stats.norm(10, 0.5))


def test_a_wide_component_behind_a_normal_core_is_found():
    x = cut(shape_data(10, a=30)).draws["x[1]"]
    assert_mean(np.abs(x) > 10, 0.05 * 2 * stats.norm.sf(10 / 30))


def test_rare_draws_with_another_shape_are_treated_on_their_own():
    level = (np.arange(20000) % 20 == 7).astype(int)
    post = cut(shape_data(6, a=0.3), normal_phi(20000) | {"level": level})
    assert_follows(post.draws["x[1]"][level == 1], stats.loggamma(0.3))
    assert_follows(post.draws["x[1]"][level == 0], stats.norm())


@pytest.mark.filterwarnings("ignore:.*divergent")
def test_a_funnel():
    x = cut(shape_data(7, a=0.7, d=6), normal_phi(1000)).sample.values("x")
    assert_follows(x[:, 0], stats.norm(0, 0.7))
    assert_follows(x[:, 1:] / np.exp(x[:, :1]), stats.norm())


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_scales_that_vary_by_orders_of_magnitude(method):
    post = cut(shape_data(8, a=1e3, d=3), normal_phi(1500), method=method)
    scales = np.array([1e-3, 1, 1e3]) * np.exp(np.outer(post.draws["phi"], [2, -2, 2]))
    assert_follows(post.sample.values("x") / scales, stats.logistic())


def test_more_parameters_than_laplace_is_tried_on():
    post = cut(shape_data(2, a=2, d=120), normal_phi(200, sd=3))
    assert post.method == "mcmc"
    assert_follows(post.sample.values("x"), stats.loggamma(2))


@pytest.mark.filterwarnings("ignore:.*divergent")
@pytest.mark.parametrize("a", [1, 3])
def test_an_undeclared_bound_loses_no_draw(a):
    x = cut(shape_data(9, a=a), normal_phi(1000)).draws["x[1]"]
    assert len(x) == 1000
    assert_follows(x, stats.gamma(a))


@pytest.mark.parametrize("method", ["auto", "laplace"])
@pytest.mark.parametrize("shape", [11, 12, 13, 14], ids=["flat", "ridge", "separated", "with mode"])
def test_an_improper_conditional_is_refused(shape, method):
    with pytest.raises(pp.ComputationError, match=r"improper.*`eta`"):
        cut(shape_data(shape, d=2), normal_phi(200), method=method)


def test_one_improper_draw_among_many_is_named():
    level = np.zeros(2000, int)
    level[1234] = 1
    with pytest.raises(pp.ComputationError, match="improper at draw 1235 "):
        cut(shape_data(15), normal_phi(2000) | {"level": level})


def test_too_many_parameters_for_a_hessian_are_refused_at_once():
    with pytest.raises(pp.ComputationError, match=r'limited to 500.*method="mcmc"'):
        cut(shape_data(1, d=501), method="laplace")


def far_out(monkeypatch, extensions):
    """Start every chain far out, with a plan that gives it no time to come back."""
    monkeypatch.setattr("pseudopost_py.modular.thresholds.MOST_EXTENSIONS", extensions)
    sampler, phi = Options().new_sampler(), as_draws(normal_phi(1000, sd=1e-6))
    with load_program(program("shapes"), shape_data(3, a=4, d=2)) as module_two:
        rows = condition_on(module_two, phi, ["phi"])
        plan = make_plan(rows, "mcmc", sampler)
        chains = plan.chains._replace(starts=plan.chains.starts + 30, warmup=0, length=4)
        return draw_all(rows, plan._replace(anchors=None, chains=chains), 1, sampler)


def test_chains_that_are_too_short_are_lengthened(monkeypatch):
    inner, final = far_out(monkeypatch, 2)
    assert final.chains.length > 4
    assert reasons_for_distrust(inner, final) == []
    assert stats.kstest(inner.eta.ravel(), stats.t(4).cdf).pvalue > 1e-5


def test_chains_that_stay_too_short_are_reported(monkeypatch):
    inner, final = far_out(monkeypatch, 0)
    assert [each.code for each in reasons_for_distrust(inner, final)] == ["drifting_chains"]
    assert stats.kstest(inner.eta.ravel(), stats.t(4).cdf).pvalue < 1e-5


@pytest.mark.parametrize(("shape", "exact"), [(1, stats.norm(0, 30)), (2, stats.loggamma(30))])
def test_a_long_eta_borrows_its_curvature(shape, exact):
    post = pp.cut_posterior(normal_phi(), model=program("shapes"), data=shape_data(shape, 30, 20))
    assert post.method == ("laplace", "importance")[shape - 1]
    assert post.diagnostics["borrowed"] > 0.95
    assert_follows(post.sample.values("x"), exact)


def test_draws_that_no_neighbour_suits_get_their_own_curvature():
    """The scale of η is shared too, and spans four orders of magnitude."""
    upstream = normal_phi(2000) | {"a": np.random.default_rng(1).lognormal(0, 1.3, 2000)}
    post = pp.cut_posterior(
        upstream, model=program("shapes"), data=shape_data(1, d=20), shared=list(upstream)
    )
    assert_follows(post.sample.values("x") / upstream["a"][:, None], stats.norm())


def test_a_total_variation_is_at_most_one():
    with pytest.warns(pp.PseudopostWarning) as caught:
        post = pp.cut_posterior(
            normal_phi(500), model=program("shapes"), data=shape_data(7, 1, 6), method="laplace"
        )
    assert "laplace_error" in {each.message.finding.code for each in caught}
    assert 0.5 < post.diagnostics["laplace_error"] <= 1
