import pytest
from updating.cases import (
    conjugate_data,
    exact_draws,
    groups_data,
    model,
    regression_data,
    stan_fit,
)

import pseudopost_py as pp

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
        ({"new_data": OLD, "shared": ["mu", "rate"]}, "removes the prior of p, share"),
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
    with pytest.raises(pp.InputError, match="not the model and data that it saw"):
        pp.update_posterior(stan_fit("conjugate", OLD, 400), **options)
    with pytest.warns(pp.PseudopostWarning, match="do not look like"):
        pp.update_posterior(exact_draws(OLD), **options)


def test_a_prior_that_cannot_be_switched_off():
    fit, options = stan_fit("regression", regression_data(50, 0)), {"model": model("regression")}
    with pytest.raises(pp.InputError, match=r"cannot be switched off.*use_priors"):
        pp.update_posterior(fit, new_data=regression_data(5, 1), method="normal", **options)
    with pytest.raises(pp.InputError, match=r"Pareto k is.*cannot be switched off"):
        pp.update_posterior(fit, new_data=regression_data(500, 1, slope=3), **options)
    with pytest.raises(pp.InputError, match="no `log_lik`"):
        pp.update_posterior(fit, new_data=regression_data(5, 1), name_lli=None, **options)


def test_a_program_that_centres_its_data():
    old, new = regression_data(100, 0, centre=1), regression_data(10, 1, centre=1)
    with pytest.raises(pp.InputError, match="centres, scales or decomposes `x`"):
        pp.update_posterior(
            stan_fit("regression", old, 400), model=model("regression"), new_data=new
        )


@pytest.mark.parametrize(
    ("groups", "message"), [(6, "density of a stays"), (7, "`a` changes shape.*`shared`")]
)
def test_new_groups_without_shared(groups, message):
    fit = stan_fit("groups", groups_data(6, 0), 400)
    with pytest.raises(pp.InputError, match=message):
        pp.update_posterior(fit, model=model("groups"), new_data=groups_data(groups, 1))
