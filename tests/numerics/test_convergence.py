import numpy as np
import pytest
from scipy.signal import lfilter

from pseudopost_py.numerics.convergence import MOST_CHECKED, checked_columns, judge

LENGTHS = (1000,) * 4


def chains(rho=0.0, densities=1, count=4000):
    noise = np.random.default_rng(0).normal(size=(count, densities, 2))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=0)


def test_the_autocorrelation_time_of_an_ar1():
    verdict = judge(chains(0.5, count=40_000), (10_000,) * 4)
    assert verdict.mixed
    assert verdict.time == pytest.approx((1 + 0.5) / (1 - 0.5), rel=0.15)
    assert judge(chains(0.97), LENGTHS).low_ess.all()


@pytest.mark.parametrize(("shift", "scale"), [(1, 1), (0, 4)], ids=["location", "spread"])
def test_one_chain_that_differs_is_found_in_its_own_column(shift, scale):
    values = chains()
    values[:1000, 0, 1] = shift + scale * values[:1000, 0, 1]
    assert judge(values, LENGTHS).high_rhat.tolist() == [False, True]


def test_only_chains_of_the_same_density_are_compared():
    values = chains(densities=3) + 100 * np.arange(3)[:, None]
    assert judge(values, LENGTHS).mixed
    values[:1000, 2] += 2
    assert not judge(values, LENGTHS).mixed


def test_a_constant_passes_in_a_users_fit_and_is_stuck_in_ours():
    values = chains() * [1, 0]
    assert judge(values, LENGTHS).mixed
    assert not judge(values, LENGTHS, transitions=4000).mixed


def test_any_divergence_counts_in_a_users_fit_and_only_a_real_share_in_ours():
    assert judge(chains(), LENGTHS, 1).diverges
    assert not judge(chains(), LENGTHS, 4, 4000).diverges
    assert judge(chains(), LENGTHS, 5, 4000).diverges


def test_a_long_variable_does_not_crowd_out_a_short_one():
    columns = checked_columns([np.arange(50_000), np.arange(50_000, 50_003)])
    assert len(columns) <= MOST_CHECKED + 3
    assert columns[-3:].tolist() == [50_000, 50_001, 50_002]
