import multiprocessing
import pickle
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from updating.cases import (
    GLOBALS,
    assert_exact,
    assert_normal,
    by_groups,
    conjugate_data,
    gaps,
    groups_data,
    hierarchical,
    joined,
    model,
    regression_data,
    regression_posterior,
    rms,
    stan_fit,
)

import pseudopost_py as pp
from pseudopost_py.draws import as_draws

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")


def conjugate(shards, **options):
    return pp.fit_shards(shards, model=model("conjugate"), **options)


@pytest.mark.parametrize("combine", ["ep", "consensus"])
@pytest.mark.parametrize("strength", [6.0, 600.0])
def test_conjugate_shards_with_the_prior_counted_once(combine, strength):
    data = conjugate_data(1200, strength=strength)
    result = conjugate(pp.split_data(data, [200, 300, 300, 400], size="N"), combine=combine)
    assert result.method == combine
    assert list(result.draws)[-2:] == ["odds", "y_next"]
    assert_exact(result, data)


def test_ep_is_exact_where_the_posterior_is_far_from_normal():
    data = conjugate_data(12, strength=3.0) | {"count": np.zeros(12, int)}
    result = conjugate(pp.split_data(data, 4, size="N"))
    assert result.diagnostics["pareto_k"] < 0.7
    assert_exact(result, data)


def test_one_shard_is_one_fit():
    data = conjugate_data(100)
    for combine in "ep", "consensus", "meta":
        assert_exact(conjugate([data], combine=combine), data)


def test_meta_counts_the_prior_once_and_adds_nothing_for_equal_shards():
    shard = conjugate_data(300, strength=600.0)
    result = conjugate([shard] * 4, combine="meta")
    assert (result.diagnostics["heterogeneity"] == 0).all()
    assert_exact(result, joined(*[shard] * 4))


def test_disagreement_is_reported_and_meta_equals_dersimonian_laird():
    base = conjugate_data(100, strength=6.0)
    offsets = np.array([-0.6, 0, 0.1, 0.5, 0.9])
    shards = [base | {"y": base["y"] + offset} for offset in offsets]
    with pytest.warns(pp.PseudopostWarning, match="disagree about mu "):
        result = conjugate(shards)
    assert_exact(result, joined(*shards))
    row, between = result.diagnostics["disagreement"].iloc[0], offsets.var(ddof=1) - 0.01
    assert row.q == pytest.approx(400 * offsets.var(ddof=1), rel=0.01)
    assert row.between_sd == pytest.approx(between**0.5, rel=0.01)
    found = conjugate(shards, combine="meta").table.iloc[0]
    information = 5 / (between + 0.01)
    mean = (base["y"].mean() + offsets.mean()) * information / (information + 6)
    assert found.est == pytest.approx(mean, abs=0.05 * found.se)
    assert found.se == pytest.approx((information + 6) ** -0.5, rel=0.02)


def test_ep_on_eight_shards_of_a_hierarchical_model_beside_the_others():
    data, reference = hierarchical()
    options = {"model": model("hierarchical_logistic"), "shared": GLOBALS}
    shards = by_groups(data, [20] * 8)
    ep = pp.fit_shards(shards, draws=2000, **options)
    errors = {"ep": rms(gaps(ep, reference, GLOBALS))}
    for combine in "consensus", "meta":
        with warnings.catch_warnings(action="ignore", category=pp.PseudopostWarning):
            result = pp.fit_shards(shards, combine=combine, draws=500, **options)
        errors[combine] = rms(gaps(result, reference, GLOBALS))
    print(pd.DataFrame(errors))
    assert ep.diagnostics["converged"]
    assert (errors["ep"] < 0.1).all()
    assert errors["ep"]["sd"] < min(errors["consensus"]["sd"], errors["meta"]["sd"])
    assert list(ep.draws) == ["mu", "tau", "beta[1]", "beta[2]", "beta[3]", "icc"]
    alpha = np.hstack([local.draws.filter(like="alpha") for local in ep.local])
    expected = as_draws(reference).values("alpha")
    assert rms((alpha.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)) < 0.1
    assert rms(alpha.std(axis=0) / expected.std(axis=0) - 1) < 0.1


def test_laplace_fits_and_weights_do_without_sampling():
    data = conjugate_data(4000)
    result = conjugate(pp.split_data(data, 8, size="N"))
    assert (result.diagnostics["trace"].draws == 0).all()
    assert_exact(result, data)


def test_shards_of_the_same_groups_are_exact():
    data, reference = hierarchical()
    options = {"model": model("hierarchical_logistic"), "shared": [*GLOBALS, "z"]}
    result = pp.fit_shards(pp.split_data(data, 3, size="N"), **options)
    assert result.diagnostics["pareto_k"] < 0.7
    found = gaps(result, reference, [*GLOBALS, "alpha"])
    assert (rms(found) < 0.04).all()
    assert (found.abs() < 0.1).all(axis=None)


def test_ep_with_constraints_on_both_sides():
    data, shared = groups_data(80, 1, C=1, scaled=1), ["mu", "tau", "p"]
    shards = pp.split_data(data, 4, size="J")
    result = pp.fit_shards(shards, model=model("groups"), shared=shared)
    assert (rms(gaps(result, stan_fit("groups", data, 12_000), shared)) < 0.1).all()


def test_ep_says_when_it_has_not_converged():
    with pytest.warns(pp.PseudopostWarning, match="did not converge"):
        result = conjugate(pp.split_data(conjugate_data(40), 4, size="N"), max_iterations=1)
    assert not result.diagnostics["converged"]


def test_the_result_pickles_chains_and_does_not_depend_on_the_executor():
    data, new = conjugate_data(400), conjugate_data(20, seed=1)
    shards = pp.split_data(data, 3, size="N")
    result = pickle.loads(pickle.dumps(conjugate(shards)))
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as executor:
        assert conjugate(shards, executor=executor).draws.equals(result.draws)
    updated = pp.update_posterior(result, model=model("conjugate"), new_data=new)
    assert_exact(updated, joined(data, new))


def test_bad_shards_are_refused_by_name():
    good = conjugate_data(20)
    for shards, message in [
        ([good, conjugate_data(0), good], "Shard 2 is empty"),
        ([good, {}], "Shard 2 is empty"),
        ([good, good | {"power": 0.0}], "Shard 2 is empty"),
        ([good, good | {"N": 21}], "Stan rejected shard 2"),
        ([good, {key: good[key] for key in good if key != "y"}], "shard 2 has no y"),
        ([good, good | {"strength": 2.0}], "different priors on mu"),
        ([], "list of Stan data"),
        (good, "list of Stan data"),
    ]:
        with pytest.raises(pp.InputError, match=message):
            conjugate(shards)
    with pytest.raises(pp.ComputationError, match="Shard 2 failed"):
        conjugate([good, good | {"y": np.full(20, np.nan)}])


def test_programs_that_cannot_be_sharded_are_refused():
    data, other = pp.simulate_groups(4, 5), pp.simulate_groups(4, 5, beta=[1, 2])
    for shards, shared, message in [
        ([data, other], GLOBALS, r"differ in shape.*shard 2.*`beta`"),
        ([data, data], None, r"random effects z.*shared=\['mu', 'tau', 'beta'\]"),
        ([data, data], ["alpha"], "parameters block"),
    ]:
        with pytest.raises(pp.InputError, match=message):
            pp.fit_shards(shards, model=model("hierarchical_logistic"), shared=shared)
    bounded = [groups_data(5, 0, tau_max=top) for top in (3.0, 4.0)]
    with pytest.raises(pp.InputError, match="`tau` has other constraints"):
        pp.fit_shards(bounded, model=model("groups"), shared=["mu", "tau"])


def test_a_program_with_no_switch_counts_its_prior_once():
    data = regression_data(40, 0)
    result = pp.fit_shards(pp.split_data(data, 4, size="N"), model=model("regression"))
    assert_normal(result, *regression_posterior(data))
