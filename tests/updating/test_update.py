import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from updating.cases import (
    GLOBALS,
    MOST_BIAS,
    ROWS,
    assert_exact,
    assert_normal,
    by_groups,
    conjugate_data,
    conjugate_posterior,
    exact_draws,
    gaps,
    hierarchical,
    joined,
    model,
    regression_data,
    regression_posterior,
    stan_fit,
)

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
OLD = conjugate_data(200)


@pytest.fixture(scope="module")
def fit():
    return stan_fit("conjugate", OLD)


def update(fit, **options):
    return pp.update_posterior(fit, model=model("conjugate"), **options)


@pytest.mark.parametrize(
    ("method", "form"),
    [
        ("psis", "all"),
        ("psis", "new"),
        ("importance", "all"),
        ("importance", "old and new"),
        ("smc", "all"),
        ("smc", "old and new"),
        ("normal", "new"),
        ("normal", "old and new"),
        ("refit", "all"),
        ("refit", "old and new"),
    ],
)
def test_every_method_gives_the_conjugate_posterior(fit, method, form):
    new = conjugate_data(60, seed=1)
    given = {
        "all": {"data": OLD, "all_data": joined(OLD, new)},
        "new": {"new_data": new},
        "old and new": {"data": OLD, "new_data": new},
    }
    result = update(fit, method=method, **given[form])
    assert result.method == method
    assert_exact(result, joined(OLD, new))


@pytest.mark.parametrize(
    ("rows", "shift", "method", "high_k"),
    [
        (2, 0, "psis", False),
        (200, 0, "importance", False),
        (2000, 0, "importance", True),
        (200, 1, "importance", True),
    ],
)
def test_auto_is_exact_for_any_amount_of_data_and_under_conflict(fit, rows, shift, method, high_k):
    everything = joined(OLD, conjugate_data(rows, seed=2, shift=shift))
    result = update(fit, data=OLD, all_data=everything)
    assert result.method == method
    assert (result.diagnostics["pareto_k"] > 0.7) == high_k
    assert_exact(result, everything)
    assert result.draws.mu.nunique() > 0.7 * 4000


@pytest.mark.parametrize("rows", [2, 200, 2000])
def test_auto_without_the_old_data(fit, rows):
    new = conjugate_data(rows, seed=2)
    result = update(fit, new_data=new)
    assert "pareto_k" in result.diagnostics
    assert_exact(result, joined(OLD, new))


def test_conflict_without_the_old_data_is_within_the_stated_error_and_warns(fit):
    new = conjugate_data(200, seed=2, shift=1)
    with pytest.warns(pp.PseudopostWarning, match="far out in its tail"):
        result = update(fit, new_data=new)
    assert result.method == "normal"
    assert result.diagnostics["pareto_k"] > 0.7
    # No method is accurate here, so the test is of the error that the result owns up to.
    exact = conjugate_posterior(joined(OLD, new))[0]
    errors = np.array([abs(result.draws[name].mean() - exact[name].mean()) for name in exact])
    stated = result.diagnostics["approximation_error"][list(exact)].to_numpy()
    assert (errors < stated).all()
    assert (errors / stated).max() > 1 / 3


def test_psis_refuses_a_high_k(fit):
    new = conjugate_data(200, seed=2, shift=1)
    for given in {"new_data": new}, {"data": OLD, "all_data": joined(OLD, new)}:
        with pytest.raises(pp.ComputationError, match=r"Pareto k is .* above"):
            update(fit, method="psis", **given)


def test_rows_can_be_removed_or_corrected(fit):
    fewer = OLD | {name: OLD[name][:15] for name in ROWS} | {"N": 15}
    corrected = OLD | {"y": np.r_[OLD["y"][:-1], 25]}
    for data in fewer, corrected, OLD:
        assert_exact(update(fit, data=OLD, all_data=data), data)


@pytest.mark.parametrize("method", ["auto", "refit"])
def test_a_conflict_beyond_tempering(fit, method):
    everything = OLD | {"y": OLD["y"] + 300}
    assert_exact(update(fit, data=OLD, all_data=everything, draws=1000, method=method), everything)


def test_a_power_on_the_likelihood_counts():
    old, new = conjugate_data(400, power=0.25), conjugate_data(100, seed=1, power=0.25)
    for method in "psis", "normal":
        assert_exact(update(exact_draws(old), new_data=new, method=method), joined(old, new))


def test_the_result_has_every_block_pickles_and_depends_on_the_seed_alone(fit):
    given = {"data": OLD, "all_data": joined(OLD, conjugate_data(200, seed=1)), "draws": 1001}
    result = update(fit, **given)
    draws = result.draws
    assert list(draws)[-2:] == ["odds", "y_next"]
    assert len(draws) == 1001
    np.testing.assert_allclose(draws.odds, draws.p / (1 - draws.p))
    assert abs((draws.y_next - draws.mu).std() - 1) < 4 / np.sqrt(2000)
    assert pickle.loads(pickle.dumps(result)).table.equals(result.table)
    with ThreadPoolExecutor(3) as executor:
        assert update(fit, executor=executor, **given).draws.equals(draws)
    assert not update(fit, seed=1, **given).draws.equals(draws)
    assert "log_lik[400]" in update(fit, params="log_lik", **given).draws


@pytest.mark.parametrize(
    ("method", "rows"), [("psis", 40), ("importance", 200), ("smc", 200), ("normal", 200)]
)
def test_the_monte_carlo_error_is_that_of_repeated_runs(method, rows):
    new = conjugate_data(rows, seed=1)
    exact = conjugate_posterior(joined(OLD, new))[0]
    given = {"new_data": new} | ({"data": OLD} if method in ("importance", "smc") else {})
    runs = [update(exact_draws(OLD, 1000, seed), method=method, **given) for seed in range(30)]
    for name in "mu", "rate", "p":
        means = [run.draws[name].mean() for run in runs]
        stated = np.mean([run.diagnostics["mcse"][name] for run in runs])
        assert abs(np.log(np.std(means, ddof=1) / stated)) < 3.5 / np.sqrt(58)
        bias = np.mean([r.diagnostics.get("approximation_error", {name: 0})[name] for r in runs])
        assert bias < MOST_BIAS * exact[name].std()
        assert abs(np.mean(means) - exact[name].mean()) < 4 * stated / np.sqrt(30) + bias


def test_a_program_without_a_switch_updates_by_log_lik_or_all_data():
    old, new = regression_data(100, 0), regression_data(20, 1)
    both = old | {name: np.r_[old[name], new[name]] for name in "xy"} | {"N": 120}
    options = {"model": model("regression")}
    result = pp.update_posterior(stan_fit("regression", old), new_data=new, **options)
    assert_normal(result, *regression_posterior(both))
    old, both = old | {"centre": 1}, both | {"centre": 1, "x": both["x"] + np.arange(120) / 60}
    result = pp.update_posterior(stan_fit("regression", old), data=old, all_data=both, **options)
    assert_normal(result, *regression_posterior(both))


def test_a_bound_that_moves_with_the_data_is_followed():
    old = regression_data(100, 0, lowest=0.5)
    wider = old | {"lowest": -1.0}
    fit = stan_fit("regression", old, adapt_delta=0.99)
    result = pp.update_posterior(fit, model=model("regression"), data=old, all_data=wider)
    assert_normal(result, *regression_posterior(wider))


def test_enlarged_data_that_add_groups_are_refitted():
    data, reference = hierarchical()
    old, name = by_groups(data, [120, 40])[0], "hierarchical_logistic"
    given = {"model": model(name), "data": old, "all_data": data}
    fit = stan_fit(name, old, 1000)
    result = pp.update_posterior(fit, draws=4000, **given)
    assert result.method == "refit"
    assert (gaps(result, reference, [*GLOBALS, "alpha"]).abs() < 0.12).all(axis=None)
    with pytest.raises(pp.InputError, match=r'`z` changes shape.*"refit"'):
        pp.update_posterior(fit, method="smc", **given)
