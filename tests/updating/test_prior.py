import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from updating.cases import (
    GLOBALS,
    assert_exact,
    conjugate_data,
    conjugate_posterior,
    exact_draws,
    groups_data,
    joined,
    model,
    stan_fit,
)

import pseudopost_py as pp
from pseudopost_py.draws import as_draws

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
OLD, NEW = conjugate_data(200), conjugate_data(100, seed=1)
VERSION_1 = Path(__file__).parent / "prior_v1.json"


def prior_of(fit, **options):
    return pp.fit_prior(fit, model=model("conjugate"), data=OLD, **options)


def test_moments_are_those_of_the_unconstrained_posterior():
    """With the fit's own gradients they are far more precise than 4000 draws alone."""
    exact = conjugate_posterior(OLD)[0]
    shape, (a, b) = exact["rate"].args[0], exact["p"].args
    digamma, trigamma = special.digamma, lambda x: special.polygamma(1, x)
    mean = [exact["mu"].mean(), digamma(shape) - np.log(206), digamma(a) - digamma(b)]
    sd = np.sqrt([1 / 206, trigamma(shape), trigamma(a) + trigamma(b)])
    for fit, error in (exact_draws(OLD), 4.5 / np.sqrt(4000)), (stan_fit("conjugate", OLD), 0.01):
        prior = prior_of(fit)
        assert (np.abs(prior.table["mean"][:3] - mean) < error * sd).all()
        assert (np.abs(prior.table["sd"][:3] - sd) < error * sd).all()
        assert prior.distance < 0.04


def test_the_distance_shows_a_poor_fit_and_a_t_repairs_heavy_tails():
    rng = np.random.default_rng(0)
    draws = {"mu": stats.t(3.5).rvs(8000, rng)}
    with pytest.warns(pp.PseudopostWarning, match="A normal fits the draws of .* poorly"):
        normal = prior_of(draws, shared="mu")
    assert normal.table.distance[0] == pytest.approx(
        stats.kstest(stats.zscore(draws["mu"], ddof=1), "norm").statistic
    )
    heavy = prior_of(draws, shared="mu", family="t")
    assert 3 < heavy.df < 4.5
    assert heavy.distance < 0.025


def test_a_t_prior_gives_the_posterior_by_quadrature():
    data, shared = groups_data(0, 0), ["mu", "tau"]
    rng = np.random.default_rng(0)
    draws = {"mu": rng.normal(-1.5, 0.3, 4000), "tau": rng.lognormal(0, 0.1, 4000)}
    prior = pp.fit_prior(draws, model=model("groups"), data=data, shared=shared, family="t", df=4)
    new, prior_shape = groups_data(30, 1), prior.covariance / 2
    with pytest.warns(pp.PseudopostWarning, match="far out in its tail"):
        result = pp.update_posterior(prior, model=model("groups"), new_data=new)
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 300), np.linspace(-3, 2, 300)), -1).reshape(
        -1, 2
    )
    spread = np.hypot(np.exp(grid[:, 1:]), 0.5)
    density = stats.multivariate_t(prior.mean, prior_shape, df=4).logpdf(grid)
    weights = special.softmax(
        density + stats.norm(grid[:, :1], spread).logpdf(new["y"]).sum(axis=1)
    )
    mean = weights @ grid[:, 0]
    sd = np.sqrt(weights @ (grid[:, 0] - mean) ** 2)
    assert abs(result.draws.mu.mean() - mean) < 4.5 * sd / np.sqrt(1000)
    assert abs(result.draws.mu.std() / sd - 1) < 4.5 / np.sqrt(2000)


def test_a_saved_prior_gives_the_same_update_as_the_object(tmp_path):
    step = pp.update_posterior(
        exact_draws(OLD), model=model("conjugate"), new_data=NEW, method="normal"
    )
    prior, more = prior_of(step), conjugate_data(100, seed=2)
    prior.save(tmp_path / "prior.json")
    results = [
        pp.update_posterior(source, model=model("conjugate"), new_data=more)
        for source in (prior, pp.load_prior(tmp_path / "prior.json"), tmp_path / "prior.json")
    ]
    for result in results[1:]:
        assert result.draws.equals(results[0].draws)
        assert result.diagnostics["mcse"].equals(results[0].diagnostics["mcse"])
    assert results[0].diagnostics["steps"] == 2
    assert_exact(results[0], joined(OLD, NEW, more))


def test_a_version_one_file_always_loads():
    prior = pp.load_prior(VERSION_1)
    assert (prior.shared, prior.family) == (["mu", "rate", "p", "share"], "normal")
    result = pp.update_posterior(prior, model=model("conjugate"), new_data=conjugate_data(100, 2))
    assert_exact(result, joined(OLD, NEW, conjugate_data(100, 2)))


def test_neither_data_nor_local_parameters_travel(tmp_path):
    data, name = pp.simulate_groups(40, 20), "hierarchical_logistic"
    prior = pp.fit_prior(stan_fit(name, data, 1000), model=model(name), data=data, shared=GLOBALS)
    prior.save(tmp_path / "prior.json")
    text = (tmp_path / "prior.json").read_text()
    assert json.loads(text)["parameters"] == ["mu", "tau", "beta[1]", "beta[2]", "beta[3]"]
    assert len(text) < 5000
    for other, new, message in [
        (
            name,
            pp.simulate_groups(5, 5, beta=[1, 2]),
            r"`beta` changes shape from \(3,\) to \(2,\)",
        ),
        ("logistic", data, "does not match the model: it covers mu, tau"),
    ]:
        with pytest.raises(pp.InputError, match=message):
            pp.update_posterior(tmp_path / "prior.json", model=model(other), new_data=new)


def test_a_prior_for_other_bounds_is_refused():
    rng = np.random.default_rng(0)
    draws = {"mu": rng.normal(size=1000), "tau": rng.lognormal(0, 0.1, 1000)}
    prior = pp.fit_prior(draws, model=model("groups"), data=groups_data(2, 0), shared=["mu", "tau"])
    with pytest.raises(pp.InputError, match="`tau` has other constraints"):
        pp.update_posterior(prior, model=model("groups"), new_data=groups_data(5, 0, tau_max=9.0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"format": None}, "not a saved prior"),
        ({"mean": [1.0]}, "`mean` must hold"),
        ({"mean": [1, 2, 3, 4, None]}, "`mean` must hold"),
        ({"covariance": np.ones((5, 5)).tolist()}, "positive definite"),
        ({"covariance": (-np.eye(5)).tolist()}, "positive definite"),
        ({"family": "t"}, "`df` above 2"),
        ({"history": [{}]}, "`coordinates` must be"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, changes, message):
    (tmp_path / "prior.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    with pytest.raises(pp.InputError, match=message):
        pp.load_prior(tmp_path / "prior.json")


def test_draws_that_the_first_release_saved_always_load():
    file = Path(__file__).parent / "draws_v1.csv"
    draws = as_draws(file)
    assert (draws.origin, draws.seed, len(draws)) == ("update", 1, 100)
    expected = np.loadtxt(file, delimiter=",", skiprows=3)[:, 1:]
    np.testing.assert_array_equal(draws.values(["alpha", "beta"]), expected)


def test_a_saved_prior_still_warns_of_its_poor_fit(tmp_path):
    data = conjugate_data(200)
    draws = exact_draws(data)
    draws["mu"] += 0.4 * np.random.default_rng(1).choice([-1, 1], 4000)
    with pytest.warns(pp.PseudopostWarning, match="fits the draws of mu poorly"):
        pp.fit_prior(draws, model=model("conjugate"), data=data).save(tmp_path / "prior.json")
    with pytest.warns(pp.PseudopostWarning) as caught:
        pp.update_posterior(tmp_path / "prior.json", model=model("conjugate"), new_data=data)
    assert "poor_prior_fit" in [each.message.finding.code for each in caught]
