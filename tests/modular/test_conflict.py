"""The conflict between the modules. benchmarks/conflict.py calibrates the whole function."""

import pickle

import numpy as np
import pytest
from modular.cut_cases import BIASED, HPV, Z, biased, joint, program, shape_data
from scipy import special, stats

import pseudopost_py as pp
from pseudopost_py.modular.hausman import hausman

CUT, FULL = BIASED["cut"], BIASED["full"]


def assert_shifts(table, cut, full):
    exact = (np.array(full["phi_mean"]) - cut["phi_mean"]) / cut["phi_sd"]
    # The cut's sd, from about 2000 effective draws, is itself known to 2 or 3%.
    error = np.hypot(table["mcse_shift"], 0.03 * exact)
    np.testing.assert_array_less(np.abs(table["shift"] - exact), Z * error)


def test_hpv_conflicts(hpv):
    conflict = pp.module_conflict(**hpv, suspect="ncases")
    assert conflict.p_value < 0.01
    assert_shifts(conflict.table, HPV["cut"], HPV["full"])
    assert "The modules conflict" in repr(pickle.loads(pickle.dumps(conflict)))


@pytest.mark.parametrize("more_bias", [0, 0.5, 1])
def test_the_biased_normal_has_the_prior_predictive_p_value(more_bias):
    """In a normal model the test is that of w's mean against its distribution given z."""
    w = np.array(BIASED["data"]["w"]) + more_bias
    conflict = pp.module_conflict(**biased(w=w), suspect="w", draws=16_000)
    exact = (w.mean() - CUT["phi_mean"]) / np.sqrt(CUT["phi_sd"] ** 2 + 0.25 + 1 / 50)
    # The variance of the shift, 0.37 of the cut's, is a difference of two known to 1.5% each.
    assert stats.norm.isf(conflict.p_value / 2) == pytest.approx(exact, rel=Z * 0.025)
    if not more_bias:
        assert_shifts(conflict.table, CUT, FULL)


def test_a_cut_finds_its_own_conflict_from_either_form(hpv, hpv_cut):
    for cut in hpv_cut, pp.cut_posterior(**hpv, suspect="ncases"):
        conflict = cut.conflict()
        assert conflict is cut.conflict()
        np.testing.assert_allclose(conflict.table["cut_est"], cut.summary("phi")["est"])
        assert_shifts(conflict.table, HPV["cut"], HPV["full"])


def test_only_what_module_two_depends_on_is_tested():
    conflict = pp.module_conflict(**joint("hierarchy"))
    assert (conflict.df, list(conflict.table["param"])) == (1, ["mu[1]", "phi", "psi[1]"])
    chosen = pp.module_conflict(**joint("hierarchy"), params="psi")
    assert (chosen.p_value, list(chosen.table["param"])) == (conflict.p_value, ["psi[1]"])


def test_refusals():
    phi = {"phi": np.random.default_rng(0).normal(3, 1, 1000)}
    with pytest.raises(pp.InputError, match="not the posterior of this program's module one"):
        pp.module_conflict(**biased(), suspect="w", upstream=phi)
    with pytest.raises(pp.InputError, match="shares no parameter"):
        pp.module_conflict(**joint("nothing shared"))
    with pytest.raises(pp.InputError, match="from the shared phi alone, but eta"):
        pp.module_conflict(**biased(), suspect="w", params="eta")
    with pytest.raises(pp.InputError, match="needs the joint program"):
        pp.cut_posterior(phi, model=program("shapes"), data=shape_data(1)).conflict()


def normals(rng, size=5, gained=(0.9, 0.5, 0.2, 0.05, 0)):
    mean, mixing = np.sqrt(gained) * rng.normal(size=size), np.triu(np.ones((size, size)))
    full = rng.normal(mean, np.sqrt(1 - np.array(gained)), (1000, size))
    return rng.normal(size=(1000, size)) @ mixing, full @ mixing


def small_counts(rng, size=4):
    rate = rng.gamma(2, 1, size)
    z, w = rng.poisson(rate), rng.poisson(2 * rate)
    return (np.log(rng.gamma(2 + y, 1 / n, (1000, size))) for y, n in ((z, 2), (z + w, 4)))


def proportions(rng, size=4):
    p = rng.uniform(size=size)
    z, w = rng.binomial(10, p), rng.binomial(50, p)
    return (
        special.logit(rng.beta(1 + y, 1 + n - y, (1000, size))) for y, n in ((z, 10), (z + w, 60))
    )


@pytest.mark.parametrize("posteriors", [normals, small_counts, proportions])
def test_the_statistic_holds_its_level_on_exact_posteriors(posteriors):
    rng = np.random.default_rng(0)
    p_values = np.array([hausman(*posteriors(rng), 1000, 1000).p_value for _ in range(600)])
    assert 0.005 < np.mean(p_values < 0.05) <= 0.07


def test_more_coordinates_than_the_draws_can_bear_are_tested_in_blocks():
    rng = np.random.default_rng(0)
    mean, cut = 0.5**0.5 * rng.normal(size=300), rng.normal(size=(500, 300))
    full = rng.normal(mean, 0.5**0.5, cut.shape)
    assert hausman(cut, full, 500, 500).p_value > 0.01
    full[:, 7] += 8
    assert hausman(cut, full, 500, 500).p_value < 0.001
