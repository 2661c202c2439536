"""The one NUTS driver, on a program whose shapes have known quantiles."""

import numpy as np
import pytest
from modular.cut_cases import assert_mean, program, shape_data
from scipy import special

import pseudopost_py as pp
from pseudopost_py.model import Model
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.nuts import Tuning
from pseudopost_py.sampling.settings import NutsSettings

NORMAL, LOG_GAMMA, TWO_MODES, FUNNEL, IMPROPER = 1, 2, 4, 7, 11


@pytest.fixture(scope="module")
def density():
    with Model.open(program("shapes"), shape_data(NORMAL) | {"phi": 0.0}) as model:
        yield lambda *shape: Density.of(model.program.with_data(shape_data(*shape)))


def sampler(**settings):
    return Sampler(np.random.default_rng(0), NutsSettings.of(settings))


def sampled(density, count=4000, **settings):
    driver = sampler(**settings)
    return driver.sample(density, driver.near(density), count)


def test_a_skewed_density_has_its_exact_moments(density):
    run = sampled(density(LOG_GAMMA, 2.0, 3))
    draws, lengths = run.flat(4000)
    assert (run.findings(), lengths) == ([], (1000,) * 4)
    assert_mean(draws, special.digamma(2), lengths)
    assert_mean((draws - special.digamma(2)) ** 2, special.polygamma(1, 2), lengths)


def test_a_bad_metric_is_replaced_until_the_chains_mix(density):
    wrong = Tuning(np.zeros((4, 2)), np.array([[[1.0], [1e-3]]]))
    run = sampler(max_treedepth=5).until_mixed(density(NORMAL, 1.0, 2), wrong, 500)
    draws, lengths = run.flat(2000)
    assert run.thin > 1
    assert run.findings() == []
    assert_mean(draws**2, 1, lengths)


def test_divergences_climb_the_ladder_and_those_that_remain_are_reported(density):
    run = sampled(density(FUNNEL, 3.0, 6), 1000)
    assert run.end.caution > 0
    assert {each.code for each in run.findings()} & {"divergences", "high_rhat", "low_ess"}
    assert NutsSettings.of({"adapt_delta": 0.97}).acceptances == (0.97, 0.99)


def test_chains_in_separate_modes_are_reported(density):
    run = sampled(density(TWO_MODES, 40.0), 400, inits=[{"eta": [0.0]}, {"eta": [40.0]}])
    assert "high_rhat" in [each.code for each in run.findings()]


def test_an_improper_density_is_refused(density):
    with pytest.raises(pp.ComputationError, match="improper"):
        sampled(density(IMPROPER, 1.0, 2), 400)


def test_the_settings_reach_the_chains(density):
    normal = density(NORMAL, 1.0, 2)
    assert len(sampled(normal, 600, chains=3).draws) == 3
    starts = sampler(inits=[{"eta": [1, 2]}, {"eta": [3, 4]}]).starts(normal, 3)
    assert starts.tolist() == [[1, 2], [3, 4], [1, 2]]
    with pytest.raises(pp.InputError, match="has Eta, but the parameters are eta"):
        sampler(inits={"Eta": [1, 2]}).starts(normal, 1)
    for wrong in "a", None:
        with pytest.raises(pp.InputError, match="`eta`"):
            sampler(inits={"eta": wrong}).starts(normal, 1)
    assert np.abs(sampler(inits=0.01).starts(normal, 9)).max() <= 0.01
    tuning = Tuning(np.zeros((4, 2)), np.ones((1, 2, 1)))
    bold, careful = (sampler(adapt_delta=p).chains(normal, tuning, 1) for p in (0.6, 0.99))
    assert careful.step_size.max() < bold.step_size.min()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"warmup": 5}, "Unknown `sampler` setting 'warmup'.*iter_warmup"),
        ({"chains": 0}, "`chains` must be a positive"),
        ({"adapt_delta": 95}, "between 0 and 1"),
        ({"inits": -1}, "`inits` must be"),
        ([4], "must be a mapping"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(pp.InputError, match=cause):
        NutsSettings.of(settings)
