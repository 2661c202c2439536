from dataclasses import replace

import numpy as np
import pytest
from fits import NORMAL_UNIT, fitted, glm_data, heteroskedastic
from updating.cases import (
    conjugate_data,
    exact_draws,
    groups_data,
    model,
    regression_data,
    stan_fit,
)

import pseudopost_py as pp
from pseudopost_py.draws import InMemory, as_draws

OLD = conjugate_data(50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass `data`"),
        ({"all_data": OLD}, "Pass `data`"),
        ({"data": OLD, "all_data": OLD, "new_data": OLD}, "Pass `data`"),
        ({"new_data": OLD, "method": "smc"}, "takes the old data too"),
        ({"new_data": OLD, "method": "mcmc"}, "Choose from"),
        ({"data": OLD, "all_data": OLD, "method": "normal"}, "count twice"),
        ({"new_data": OLD | {"N": 3}}, "Stan rejected `new_data`"),
        ({"new_data": OLD, "draws": 10.5}, "`draws` must be"),
        ({"new_data": OLD, "family": "t", "df": 2}, "must exceed 2"),
        ({"new_data": OLD, "params": "nothing"}, "Unknown name"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.update_posterior(exact_draws(OLD), model=model("conjugate"), **options)


def test_data_that_the_fit_did_not_see():
    other = conjugate_data(200)
    options = {"model": model("conjugate"), "data": other, "all_data": other}
    with pytest.raises(pp.InputError, match="do not match the fit"):
        pp.update_posterior(stan_fit("conjugate", OLD, 400), **options)
    with pytest.warns(pp.PseudopostWarning, match="do not look like"):
        pp.update_posterior(exact_draws(OLD), **options)


def test_a_global_parameter_that_is_not_shared_is_pointed_out():
    with pytest.warns(pp.PseudopostWarning, match="omits p, share"):
        pp.update_posterior(
            exact_draws(OLD), model=model("conjugate"), new_data=OLD, shared=["mu", "rate"]
        )


def test_weights_that_log_lik_leaves_out_are_refused_or_used():
    X, y = heteroskedastic(220)
    weights = np.r_[np.ones(200), np.linspace(0.5, 2, 20)]
    old, new = (
        glm_data(X[s], y[s], NORMAL_UNIT, w=weights[s], forget_weights=1)
        for s in (slice(200), slice(200, None))
    )
    case = fitted("plain", old, draws=4000)
    with pytest.raises(pp.InputError, match=r"not what was fitted.*plain.stan, line 19"):
        pp.update_posterior(case.fit, model=case.model, new_data=new)
    result = pp.update_posterior(
        case.fit, model=case.model, new_data=new, name_lli=None, observed="y"
    )
    expected = np.linalg.solve(X.T * weights @ X, X.T * weights @ y)
    assert (
        np.abs(result.table.est[:3] - expected) < 4.5 * result.diagnostics["mcse"].to_numpy()[:3]
    ).all()


def test_an_lp_from_before_the_new_simplex_transform_is_not_compared():
    draws = as_draws(stan_fit("conjugate", OLD, 2000))
    values = draws.store.columns(np.arange(len(draws.names))).copy()
    values[:, draws.names.position["lp__"]] += np.log(draws.values("share[1]")[:, 0])
    draws = replace(draws, store=InMemory(values))
    options = {"model": model("conjugate"), "data": OLD, "all_data": OLD}
    assert pp.update_posterior(replace(draws, stan_version=(2, 36, 0)), **options).method == "psis"
    with pytest.raises(pp.InputError, match="do not match the fit"):
        pp.update_posterior(draws, **options)


def test_a_program_that_centres_its_data():
    old, new = regression_data(100, 0, centre=1), regression_data(10, 1, centre=1)
    with pytest.raises(pp.InputError, match="centres, scales or decomposes `x`"):
        pp.update_posterior(
            stan_fit("regression", old, 400), model=model("regression"), new_data=new
        )


@pytest.mark.parametrize(
    ("groups", "message"),
    [(6, "`a` has a value for each row.*`shared`"), (7, "`a` changes shape.*`shared`")],
)
def test_new_groups_without_shared(groups, message):
    fit = stan_fit("groups", groups_data(6, 0), 400)
    with pytest.raises(pp.InputError, match=message):
        pp.update_posterior(fit, model=model("groups"), new_data=groups_data(groups, 1))


@pytest.mark.parametrize(
    ("form", "cause"),
    [(1, "numbers of the rows"), (2, "numbers of the rows"), (3, "other rows of a group")],
)
def test_a_predictor_that_depends_on_the_rest_of_the_batch_is_refused(form, cause):
    data = regression_data(40, 0) | {"g": np.arange(40) % 4 + 1, "form": form}
    draws = dict(zip("ab", np.random.default_rng(0).normal(0.4, 0.1, (2, 1000)), strict=True))
    with pytest.raises(pp.InputError, match=cause):
        pp.update_posterior(draws, model=model("meanings"), new_data=data)
    with pytest.raises(pp.InputError, match=cause):
        pp.fit_shards([data, data], model=model("meanings"))
    plain = pp.update_posterior(draws, model=model("meanings"), new_data=data | {"form": 0})
    assert (plain.table.se < 0.1).all()
