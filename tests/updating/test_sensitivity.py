import numpy as np
import pytest
from updating.cases import (
    assert_exact,
    assert_normal,
    conjugate_data,
    exact_draws,
    model,
    regression_data,
    regression_posterior,
    stan_fit,
)

import pseudopost_py as pp


@pytest.mark.parametrize(
    ("prior", "likelihood", "method"), [(1.3, 1, "psis"), (1, 0.9, "psis"), (2, 0.1, "importance")]
)
def test_power_scaled_posteriors_are_conjugate(prior, likelihood, method):
    data = conjugate_data(100, strength=15.0)
    result = pp.power_scale(
        exact_draws(data), model=model("conjugate"), data=data, prior=prior, likelihood=likelihood
    )
    assert result.method == method
    assert_exact(result, data | {"power": likelihood}, prior)


@pytest.mark.parametrize(
    ("n", "strength", "shift", "diagnosis"),
    [
        (2000, 1.0, 0, ""),
        (50, 50.0, -0.5, "prior matters"),
        (50, 50.0, 1, "prior-data conflict"),
        (1, 500.0, 0, "prior decides"),
    ],
)
def test_slopes_equal_the_normal_closed_form(n, strength, shift, diagnosis):
    data = conjugate_data(n, strength=strength, shift=shift)
    table = pp.power_sensitivity(exact_draws(data), "mu", model=model("conjugate"), data=data)
    row, share = table.iloc[0], strength / (strength + n)
    pull = share * (1 - share) * data["y"].mean() * np.sqrt(strength + n)
    assert abs(row.prior_mean + pull) < 4.5 * row.mcse
    assert abs(row.prior_sd + share / 2) < 4.5 * row.mcse
    error = 4.5 * max(row.mcse, np.sqrt(5 / 4000))
    assert abs(row.likelihood_mean - pull) < error
    assert abs(row.likelihood_sd + (1 - share) / 2) < error
    assert row.diagnosis == diagnosis


def test_saved_lprior_and_log_lik_need_no_model_or_switch():
    data = regression_data(10, 0)
    fit, given = stan_fit("regression", data), {"model": model("regression"), "data": data}
    alone, with_model = pp.power_sensitivity(fit), pp.power_sensitivity(fit, **given)
    np.testing.assert_allclose(alone.iloc[:, 1:5], with_model.iloc[:, 1:5], atol=1e-4)
    assert_normal(pp.power_scale(fit, prior=1.5, **given), *regression_posterior(data, 1.5))
    with pytest.raises(pp.ComputationError, match="Pareto k"):
        pp.power_scale(fit, likelihood=200, prior=500, method="psis", **given)
    with pytest.raises(pp.InputError, match="no `lprior`"):
        pp.power_sensitivity(exact_draws(conjugate_data(5)))
