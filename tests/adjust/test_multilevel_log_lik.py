"""Multilevel fits that have a `log_lik`, against the marginal normal-normal model."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from fits import fitted, glm_data, keeps_spread, ols, within_error

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
both_ways = pytest.mark.parametrize("with_model", [True, False])
CENTRED, NON_CENTRED = 1, 2
MARGINAL, WITH_DENSITY, BY_GROUP, BY_OBSERVATION = range(4)
GLOBALS = ["mu", "tau", "sigma"]


@cache
def case(J, m, tau, form, kind):
    rng = np.random.default_rng(J)
    # Uniform effects and heavy-tailed noise, so that the right SEs are not the naive ones.
    y = 1 + tau * rng.uniform(-(3**0.5), 3**0.5, J) + rng.laplace(0, 0.5**0.5, (m, J))
    data = {"J": J, "m": m, "y": y, "form": form, "kind": kind, "use_priors": 1}
    return fitted("multilevel", data, draws=2000 if J < 1000 else 1000, seed=2)


def marginal_se(J, m, tau, **options):
    return case(J, m, tau, 0, MARGINAL).adjust(GLOBALS, **options)["se"].to_numpy()


@both_ways
@pytest.mark.parametrize(
    ("size", "form", "kind"),
    [
        ((50, 20, 1.0), CENTRED, MARGINAL),
        ((50, 20, 1.0), CENTRED, WITH_DENSITY),
        ((50, 5, 0.7), NON_CENTRED, MARGINAL),
        ((50, 5, 0.7), NON_CENTRED, WITH_DENSITY),
        ((2000, 5, 1.0), CENTRED, MARGINAL),
        ((2000, 5, 1.0), CENTRED, WITH_DENSITY),
    ],
)
def test_a_log_lik_per_group_gives_the_marginal_ses(size, form, kind, with_model):
    rows = case(*size, form, kind).adjust([*GLOBALS, "raw", "b"], with_model)
    assert (rows["flag"][:3] == "").all()
    assert within_error(rows[:3], marginal_se(*size), slack=0.01 if kind == MARGINAL else 0.07)
    assert keeps_spread(rows[3:])


conditional = pytest.mark.parametrize(
    ("size", "form", "kind"),
    [
        ((50, 20, 1.0), CENTRED, BY_GROUP),
        ((50, 20, 1.0), CENTRED, BY_OBSERVATION),
        ((50, 20, 1.0), NON_CENTRED, BY_OBSERVATION),
        ((50, 5, 0.3), NON_CENTRED, BY_GROUP),
        ((50, 5, 0.3), NON_CENTRED, BY_OBSERVATION),
        ((10, 20, 1.0), CENTRED, BY_OBSERVATION),
        ((2000, 5, 1.0), CENTRED, BY_GROUP),
    ],
)


def by_group(size, kind):
    return pp.Cluster(np.repeat(np.arange(size[0]), size[1])) if kind == BY_OBSERVATION else None


@conditional
def test_without_a_model_a_conditional_log_lik_is_flagged(size, form, kind):
    with pytest.warns(pp.PseudopostWarning, match="conditional.*Pass `model=`"):
        rows = case(*size, form, kind).adjust(GLOBALS, False, dependence=by_group(size, kind))
    assert keeps_spread(rows)


@conditional
def test_with_a_model_a_conditional_log_lik_is_no_obstacle(size, form, kind):
    options = {"correction": "CR1", "dependence": by_group(size, kind)}
    rows = case(*size, form, kind).adjust(GLOBALS, **options)
    sound = (rows["flag"] == "").to_numpy()
    assert sound[0] and sound[2] and (sound[1] or rows["flag"].iloc[1] == "near its bound")
    assert within_error(rows[sound], marginal_se(*size, correction="CR1")[sound], slack=0.04)


@pytest.mark.parametrize(("kind", "flagged"), [(BY_GROUP, True), (WITH_DENSITY, False)])
def test_draws_without_lp_are_told_apart_too(kind, flagged):
    variables = case(50, 20, 1.0, CENTRED, kind).fit.stan_variables()
    assert ((pp.adjust_pseudo_posterior(variables, GLOBALS)["flag"] != "") == flagged).all()


@pytest.mark.parametrize(
    "others", [[], ["lp__"], ["lp__", "b"], ["lp__", "tau", "sigma", "by_group"]]
)
def test_a_marginal_log_lik_is_sound_whatever_other_columns_the_fit_has(others):
    fit = case(50, 20, 1.0, CENTRED, MARGINAL).fit
    held = fit.stan_variables() | {"lp__": fit.draws_pd()["lp__"], "by_group": fit.log_lik**2}
    draws = {name: held[name] for name in ["mu", *others]}
    rows = pp.adjust_pseudo_posterior(draws, "mu", log_lik=fit.log_lik)
    assert rows["flag"].item() == ""
    assert within_error(rows, marginal_se(50, 20, 1.0)[:1], slack=0.02)


def test_a_design_is_for_the_entries_of_a_log_lik_by_group():
    for design in pp.Cluster(np.arange(50) // 2), pp.HAC(lag=2):
        rows = case(50, 20, 1.0, CENTRED, MARGINAL).adjust(GLOBALS, dependence=design)
        assert within_error(rows, marginal_se(50, 20, 1.0, dependence=design), slack=0.03)


def test_hessian_breads_refuse_random_effects():
    with pytest.raises(pp.ComputationError, match=r"random effects \(raw\)"):
        case(50, 20, 1.0, CENTRED, MARGINAL).adjust(estimator="sandwich", bread="hessian_map")


@both_ways
def test_fixed_effects_are_not_mistaken_for_random_ones(with_model):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=600), np.kron(np.eye(20), np.ones((30, 1)))])
    y = X @ rng.normal(size=21) + rng.normal(size=600)
    rows = fitted("glm", glm_data(X, y, prior_sd=np.full(21, 10.0))).adjust("beta", with_model)
    assert (rows["flag"] == "").all()
    assert within_error(rows, ols(X, y).bse, slack=0.04)


def test_twenty_thousand_parameters_need_no_square_matrix():
    y = np.random.default_rng(0).normal(size=(2, 20_000))
    data = {"J": 20_000, "m": 2, "y": y, "form": CENTRED, "kind": MARGINAL, "use_priors": 1}
    post = fitted("multilevel", data, draws=60, chains=1, iter_warmup=60, max_treedepth=4).post()
    tracemalloc.start()
    assert len(post.adjust(GLOBALS).table) == 3
    with pytest.raises(pp.ComputationError, match=r'limited to 5000.*estimator="ij"'):
        post.adjust(GLOBALS, estimator="sandwich")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * 20_000**2
