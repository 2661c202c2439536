import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from pseudopost_py.draws.summary import central_interval
from pseudopost_py.numerics.mcmc import ess, rank_normalised, rhat


@pytest.mark.parametrize("rho", [-0.3, 0, 0.9])
def test_ess_and_rhat_of_autoregressions(rho):
    chains = lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(40, 4, 2000)))
    values, lengths = chains.reshape(40, -1).T, [2000] * 4
    assert ess(values, lengths).mean() == pytest.approx(8000 * (1 - rho) / (1 + rho), rel=0.07)
    # ArviZ adds half of the first pair that it cuts off, which is noise of size 2 / √draws.
    times = 8000 / ess(rank_normalised(values), lengths), 8000 / array_stats.ess(chains)
    assert_allclose(*times, atol=4 / np.sqrt(8000), rtol=0.01)
    assert_allclose(rhat(values, lengths), array_stats.rhat(chains, method="split"))


def test_a_constant_has_all_its_draws():
    assert ess(np.full((200, 1), 0.1), [100, 100]) == 200


def test_intervals_equal_numpys():
    values = np.random.default_rng(0).gamma(2, size=(333, 3))
    assert_allclose(central_interval(values, 0.8), np.quantile(values, [0.1, 0.9], axis=0))
