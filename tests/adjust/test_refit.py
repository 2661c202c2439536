"""`magnitude_adjust`'s start, and what the refit takes from the fit."""

import numpy as np
import pytest
from fits import fitted

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
MAGNITUDE = 0.94083938  # by Newton's method with analytic derivatives
SETTINGS = {"chains": 3, "iter_warmup": 150, "thin": 2, "adapt_delta": 0.9, "max_treedepth": 8}


@pytest.fixture(scope="module")
def case(ptsd):
    return fitted("ising", ptsd.data, draws=300, seed=7, **SETTINGS)


def refitted(case, fit, **options):
    given = {"model": case.model, "data": case.data, "progress": False}
    return pp.refit_magnitude_adjust(fit, **given | options)


def test_the_refit_has_the_settings_of_the_fit_or_of_its_files(case):
    for fit in case.fit, case.fit.csv_files:
        refit = refitted(case, fit, magnitude=1)
        assert np.array_equal(refit.draws(), case.fit.draws())
        assert refit.config.method_config.max_depth == 8


def test_given_settings_override_the_fit_and_the_magnitude_is_told(case):
    refit = refitted(case, case.fit, chains=1, sampler={"iter_warmup": 200}, seed=0)
    assert (refit.chains, refit.num_draws_warmup, refit.num_draws_sampling) == (1, 100, 150)
    assert refit.config.random["seed"] == 0
    assert refit.magnitude == pytest.approx(MAGNITUDE, rel=1e-5)


def test_a_table_lends_its_chains_and_draws(case):
    refit = refitted(case, case.fit.draws_pd(), magnitude=0.5)
    assert (refit.chains, refit.num_draws_sampling, refit.magnitude) == (3, 150, 0.5)


@pytest.mark.parametrize("bread", ["hessian_mle", "hessian_map"])
def test_the_priors_are_on_whatever_the_data_say(ptsd, bread):
    flat = fitted("ising", ptsd.data | {"use_priors": 0}, draws=200)
    with pytest.warns(pp.PseudopostWarning, match="priors on"):
        refit = refitted(flat, flat.fit, bread=bread)
    expected = pp.magnitude_adjust(model=ptsd.model, data=ptsd.data, bread=bread)
    assert refit.magnitude == pytest.approx(expected, rel=1e-5)
    prior = -0.5 * ((refit.alpha**2).sum(axis=1) + refit.beta**2)
    rest = refit.draws_pd()["lp__"] - refit.magnitude * refit.log_lik.sum(axis=1)
    assert np.ptp(rest - prior) < 1e-3


@pytest.mark.parametrize("bread", ["hessian_mle", "hessian_map"])
def test_the_search_starts_at_init_although_there_is_a_fit(ptsd, bread, monkeypatch):
    from pseudopost_py.model.frame import Frame

    starts, search = [], Frame.optimum

    def watched(frame, surface, program, what, start):
        starts.append(frame.unconstrained(start))
        return search(frame, surface, program, what, start)

    monkeypatch.setattr(Frame, "optimum", watched)
    given = {"model": ptsd.model, "data": ptsd.data, "bread": bread}
    found = pp.magnitude_adjust(ptsd.fit, init={"alpha": [1, 0, 0, 0, -1], "beta": 0.2}, **given)
    assert np.allclose(starts, [[1, 0, 0, 0, -1, 0.2]])
    assert found == pytest.approx(pp.magnitude_adjust(ptsd.fit, **given), rel=1e-5)
    with pytest.raises(pp.InputError, match="needs 5 values for `alpha`"):
        pp.magnitude_adjust(ptsd.fit, init={"beta": 0.2}, **given)
