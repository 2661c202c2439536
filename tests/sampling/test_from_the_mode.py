import numpy as np
import pytest
from scipy import special, stats

from pseudopost_py.sampling.importance import from_the_mode, has_a_valley


@pytest.mark.parametrize(("shape", "by_polynomial"), [(400.0, True), (4.0, False)])
def test_log_gammas_are_drawn_exactly(shape, by_polynomial):
    shapes, calls = shape * np.array([1, 2, 3]), []

    def log_density(u):
        calls.append(len(u))
        return (shapes * u - np.exp(u)).sum(axis=1)

    rng = np.random.default_rng(0)
    drawn = from_the_mode(log_density, np.log(shapes), np.diag(shapes**-0.5), 4000, rng)
    assert (drawn.polynomial_error is not None) == by_polynomial
    assert (sum(calls) < 400) == by_polynomial
    error = np.sqrt(special.polygamma(1, shapes) / 2000)
    assert (np.abs(drawn.u.mean(axis=0) - special.digamma(shapes)) < 4 * error).all()
    assert stats.kstest(np.exp(drawn.u[:, 0]), stats.gamma(shape).cdf).statistic < 1.95 / 2000**0.5
    assert np.ptp(drawn.lp - log_density(drawn.u)) < 0.1


def test_a_funnel_is_declined():
    def funnel(u):
        return (
            -(u[:, 0] ** 2) / 18 - (u[:, 1:] ** 2).sum(axis=1) / np.exp(u[:, 0]) / 2 - 4.5 * u[:, 0]
        )

    mode, root = np.r_[-40.5, np.zeros(9)], np.diag(np.r_[3, np.full(9, np.exp(-20.25))])
    assert from_the_mode(funnel, mode, root, 4000, np.random.default_rng(0)) is None


def test_a_valley_parts_modes_and_not_a_tail():
    def two_modes(u):
        return np.logaddexp(-((u[:, 0] - 3) ** 2) / 2, -((u[:, 0] + 3) ** 2) / 2)

    assert has_a_valley(two_modes, np.array([[-3.5], [2]]), np.array([3.0]))
    assert not has_a_valley(two_modes, np.array([[1.0], [9]]), np.array([3.0]))
