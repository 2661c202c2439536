"""Many updates in a row, and hierarchical ones, against one fit to everything."""

import numpy as np
import pytest
from updating.cases import (
    GLOBALS,
    assert_exact,
    by_groups,
    conjugate_data,
    exact_draws,
    gaps,
    groups_data,
    hierarchical,
    joined,
    model,
    rms,
    stan_fit,
)

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
DATA = pp.simulate_groups(21, 100, tau=0, seed=1)
BATCHES = pp.split_data(DATA, [100] * 21, rows=["X", "y"], size="N")


@pytest.fixture(scope="module")
def first():
    return stan_fit("logistic", BATCHES[0])


@pytest.fixture(scope="module")
def reference():
    return stan_fit("logistic", DATA, 10_000)


def test_twenty_updates_with_all_data(first, reference):
    result, seen, methods = first, BATCHES[0], set()
    for n in range(200, 2101, 100):
        more = DATA | {"N": n, "X": DATA["X"][:n], "y": DATA["y"][:n]}
        result = pp.update_posterior(result, model=model("logistic"), data=seen, all_data=more)
        assert result.draws.alpha.nunique() > 2000
        seen, methods = more, methods | {result.method}
    assert methods == {"psis", "importance"}
    assert (gaps(result, reference, ["alpha", "beta"]).abs() < 0.1).all(axis=None)


@pytest.mark.parametrize("method", ["normal", "auto"])
def test_twenty_updates_with_new_data(first, reference, method):
    result = first
    for batch in BATCHES[1:]:
        result = pp.update_posterior(result, model=model("logistic"), new_data=batch, method=method)
    assert (rms(gaps(result, reference, ["alpha", "beta"])) < 0.1).all()


def test_monte_carlo_errors_add_up_over_steps():
    """A batch without rows leaves the posterior as it is, so only the errors change."""
    result, errors = exact_draws(conjugate_data(2000), 1000), []
    options = {"new_data": conjugate_data(0), "method": "normal", "draws": 4000}
    for _ in range(4):
        result = pp.update_posterior(result, model=model("conjugate"), **options)
        errors.append(rms(result.diagnostics["mcse"][:6] / result.draws.std()[:6]))
        # Without its control variates, the next step adds the error of one more mean.
        result.moments = None
    assert result.diagnostics["steps"] == 4
    assert (np.diff(errors) > 0).all()
    assert errors[0] > 1 / np.sqrt(1000)


def test_the_error_stated_after_a_chain_is_that_of_repeated_chains():
    batches = [conjugate_data(300, seed) for seed in range(5)]
    means, stated = [], []
    for seed in range(16):
        result = exact_draws(batches[0], 1000, seed)
        for batch in batches[1:]:
            options = {"new_data": batch, "method": "normal"}
            result = pp.update_posterior(result, model=model("conjugate"), **options)
        means.append(result.table.est[:3])
        stated.append(result.diagnostics["mcse"][:3])
    ratios = np.std(means, axis=0, ddof=1) / np.mean(stated, axis=0)
    assert abs(np.log(ratios).mean()) < 3.5 / np.sqrt(90)


@pytest.mark.parametrize("method", ["psis", "normal"])
def test_an_informative_prior_counts_once(method):
    batches = [conjugate_data(n, seed, strength=300.0) for seed, n in enumerate([300, 10, 10])]
    result = exact_draws(batches[0])
    for batch in batches[1:]:
        result = pp.update_posterior(
            result, model=model("conjugate"), new_data=batch, method=method
        )
    assert_exact(result, joined(*batches))


def test_only_global_parameters_travel_even_when_the_shapes_match():
    data, reference = hierarchical()
    (old, new), name = by_groups(data, 2), "hierarchical_logistic"
    fit = stan_fit(name, old)
    result = pp.update_posterior(fit, model=model(name), new_data=new, shared=GLOBALS)
    assert result.method == "normal"
    assert (rms(gaps(result, reference, GLOBALS)) < 0.1).all()
    with pytest.raises(pp.InputError, match="groups that they do not belong to"):
        pp.update_posterior(fit, model=model(name), new_data=new, shared=GLOBALS, method="psis")


def test_more_rows_in_the_same_groups_leave_the_random_effects_density_out():
    data, reference = hierarchical()
    late, name = np.arange(data["N"]) % 100 == 0, "hierarchical_logistic"
    old, new = (
        data | {key: data[key][rows] for key in ("X", "y", "group")} | {"N": rows.sum()}
        for rows in (~late, late)
    )
    fit = stan_fit(name, old)
    with pytest.warns(pp.PseudopostWarning, match="same groups"):
        pp.update_posterior(fit, model=model(name), new_data=new)
    result = pp.update_posterior(fit, model=model(name), new_data=new, shared=[*GLOBALS, "z"])
    assert (rms(gaps(result, reference, [*GLOBALS, "z"])) < 0.1).all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scaled": 1},
        {"C": 1},
        {"C": 1, "scaled": 1},
        {"C": 1, "tau_max": 3.0},
        {"scaled": 1, "tau_max": 3.0},
    ],
)
def test_local_parameters_keep_their_jacobian_and_shared_ones_lose_it(changes):
    """What is taken out must be the prior of the unconstrained shared parameters, on paper."""

    from pseudopost_py.model.model import Model
    from pseudopost_py.model.sharing import Shared
    from pseudopost_py.results import Options
    from pseudopost_py.updating.batch import Batch

    data = groups_data(3, 0, **changes)
    with Model.open(model("groups"), data) as opened:
        batch, program = (
            Batch(Shared(opened, ["mu", "tau", "p"]), Options().new_sampler()),
            opened.program,
        )
        u = np.random.default_rng(0).normal(size=(5, program.size))
        found = batch.density(prior=True).log_density(u) - batch.density().log_density(u)
        values = dict(zip(program.parameters, program.constrain(u).T, strict=True))
    mu, tau, p = values["mu"], values["tau"], values.get("p[1]", 0.5)
    prior = -(mu**2) / 2 - 2 * np.log(tau) ** 2 + np.log1p(-tau / data["tau_max"])
    assert np.ptp(found - prior - 4 * np.log(p * (1 - p))) < 1e-9


def test_a_hierarchical_update_with_constraints_on_both_sides():
    data = groups_data(120, 1, C=1, scaled=1)
    old, new = pp.split_data(data, [80, 40], size="J")
    shared = ["mu", "tau", "p"]
    result = pp.update_posterior(
        stan_fit("groups", old, 8000), model=model("groups"), data=old, new_data=new, shared=shared
    )
    assert (rms(gaps(result, stan_fit("groups", data, 12_000), shared)) < 0.1).all()
