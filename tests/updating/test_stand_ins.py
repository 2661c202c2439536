"""Updates without the old data, where a plain normal would be too rough."""

import warnings

import fits
import numpy as np
import pytest
from scipy import stats
from updating.cases import (
    GLOBALS,
    assert_exact,
    conjugate_data,
    conjugate_posterior,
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
from pseudopost_py.cli.saved import draws_csv
from pseudopost_py.draws import as_draws
from pseudopost_py.model import Model, Shared
from pseudopost_py.results import Options
from pseudopost_py.shards.shard import Job, fit_shard
from pseudopost_py.updating.batch import Batch

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")


def codes(result):
    return {finding.code for finding in result.findings}


def test_a_third_more_rows_in_the_same_groups():
    data, reference = hierarchical()
    name, names = "hierarchical_logistic", [*GLOBALS, "z"]
    late = np.random.default_rng(0).random(data["N"]) < 0.25
    old, new = (
        data | {key: data[key][rows] for key in ("X", "y", "group")} | {"N": rows.sum()}
        for rows in (~late, late)
    )
    result = pp.update_posterior(stan_fit(name, old), model=model(name), new_data=new, shared=names)
    assert "polynomial" in codes(result)
    found = gaps(result, reference, [*names, "alpha"])
    assert (rms(found) < 0.04).all()
    assert (found.abs() < 0.1).all(axis=None)


def test_lp_follows_a_batch_five_sds_away_and_survives_a_saved_file(tmp_path):
    batches = [conjugate_data(200), *(conjugate_data(200, seed, shift=0.3) for seed in (1, 2))]
    options = {"model": model("conjugate"), "method": "normal"}
    first = pp.update_posterior(stan_fit("conjugate", batches[0]), new_data=batches[1], **options)
    assert_exact(first, joined(*batches[:2]))
    assert_exact(pp.update_posterior(first, new_data=batches[2], **options), joined(*batches))
    near = [batches[0], conjugate_data(200, 1), conjugate_data(200, 2)]
    first = pp.update_posterior(stan_fit("conjugate", near[0]), new_data=near[1], **options)
    (file := tmp_path / "draws.csv").write_text(draws_csv(first.sample))
    second = pp.update_posterior(file, new_data=near[2], **options)
    assert "polynomial" in codes(second)
    assert_exact(second, joined(*near))
    given = {"model": model("conjugate"), "data": joined(*near[:2]), "all_data": joined(*near)}
    assert_exact(pp.update_posterior(first, **given), joined(*near))


def test_an_lp_that_is_another_function_or_too_rough_is_not_used():
    old, new = conjugate_data(200), conjugate_data(200, 1)
    draws = as_draws(stan_fit("conjugate", old)).frame(["mu", "rate", "p", "share", "lp__"])
    saved = draws.lp__.to_numpy()
    for lp in -saved, 2 * saved, saved + 10 * draws.mu, saved[::-1], saved.round():
        given = {"model": model("conjugate"), "new_data": new, "method": "normal"}
        result = pp.update_posterior(draws.assign(lp__=lp), **given)
        assert "polynomial" not in codes(result)
        assert_exact(result, joined(old, new))


@pytest.mark.parametrize("seed", range(6))
def test_stated_errors_bound_those_of_a_chain_of_saved_priors(seed):
    batches = [conjugate_data(60, 10 * seed + k, shift=0.1 * (k > 0)) for k in range(5)]
    result, options = exact_draws(batches[0], 4000, seed), {"model": model("conjugate")}
    for batch in batches[1:]:
        with warnings.catch_warnings(action="ignore", category=pp.PseudopostWarning):
            prior = pp.fit_prior(result, data=batch, **options)
            result = pp.update_posterior(prior, new_data=batch, **options)
    bound = result.diagnostics["approximation_error"] + 3 * result.diagnostics["mcse"]
    for name, exact in conjugate_posterior(joined(*batches))[0].items():
        assert abs(result.draws[name].mean() - exact.mean()) < bound[name] < 1.5 * exact.std()


def test_a_skewed_posterior_is_transformed():
    """With no counts, the rate is gamma(2), whose logarithm has skewness −0.8."""
    old, new = (conjugate_data(n, n, strength=2.0) | {"count": np.zeros(n, int)} for n in (300, 5))
    given = {"model": model("conjugate"), "new_data": new, "method": "normal"}
    result = pp.update_posterior(exact_draws(old, 8000), **given)
    assert "power_transform" in codes(result)
    exact, found = conjugate_posterior(joined(old, new))[0]["rate"], result.draws.rate
    # A plain normal gives an sd that is 30% too large.
    assert abs(found.std() / exact.std() - 1) < 0.06
    assert stats.kstest(found, exact.cdf).statistic < 0.03


def test_a_centred_funnel_is_followed_to_its_neck():
    """The marginal posterior of mu and tau is known on a grid, and tau may be near zero."""
    old = groups_data(30, 0) | {"y": np.random.default_rng(0).normal(0.5, 0.5, 30)}
    fit = stan_fit("groups", old | {"scaled": 1})
    everything = old | {"y": old["y"] * 0.3}
    draws = as_draws(fit).frame(["mu", "tau", "a"])
    given = {"model": model("groups"), "data": old, "all_data": everything, "method": "refit"}
    result = pp.update_posterior(draws, **given)
    mu, tau = np.meshgrid(np.linspace(-1, 1, 201), np.linspace(0.01, 1.5, 299))
    log_p = stats.norm.logpdf(everything["y"][:, None, None], mu, np.hypot(tau, 0.5)).sum(axis=0)
    weights = np.exp(log_p + stats.norm.logpdf(mu) + stats.lognorm.logpdf(tau, 0.5))
    for name, values in ("mu", mu), ("tau", tau):
        mean = np.average(values, weights=weights)
        sd = np.average((values - mean) ** 2, weights=weights) ** 0.5
        assert abs(result.draws[name].mean() - mean) < 4 * result.diagnostics["mcse"][name]
        assert abs(result.draws[name].std() / sd - 1) < 4 / np.sqrt(2000)
    assert result.diagnostics["ess"]["tau"] > 1500  # Centred chains have under a third of that.


def test_several_modes_are_never_taken_for_one():
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 200))
    y = np.random.default_rng(1).permutation(y)
    old, everything = {"n": 100, "y": y[:100]}, {"n": 400, "y": y}
    inits = [{"mu": [-3 * sign, 3 * sign], "w": 0.5} for sign in (1, -1)]
    case = fits.fitted("mixture", old, inits=inits)
    with warnings.catch_warnings(action="ignore", category=pp.PseudopostWarning):
        result = pp.update_posterior(case.fit, model=case.model, data=old, all_data=everything)
    assert result.method == "smc"
    assert any("several modes" in text for text in result.warnings)
    assert abs((result.draws["mu[1]"] > 0).mean() - 0.5) < 4 * 0.5 / np.sqrt(200)
    with Model.open(case.model, old) as opened, pytest.raises(pp.ComputationError, match="mode"):
        sampler = Options(sampler={"chains": 8}).new_sampler()
        fit_shard(Job(Batch(Shared(opened), sampler), 1.0, 0, sampler, by_mode=True))
