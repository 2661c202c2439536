import numpy as np
import pytest
from scipy import integrate, stats

from pseudopost_py.numerics.newton import Modes
from pseudopost_py.numerics.proposals import (
    Proposal,
    metropolis_resample,
    relative_weights,
    resampling_bias,
)
from pseudopost_py.numerics.student import t_noise


def test_a_mixture_is_normalised_and_its_draws_follow_it():
    points, roots = np.array([[[-5.0], [4], [99]]]), np.array([[[[0.5]], [[2]], [[1]]]])
    modes = Modes(points, roots, np.log([[1.0, 3, 50]]), np.array([[True, True, False]]))
    proposal, grid = Proposal.at(modes), np.linspace(-300, 300, 60_001)
    assert proposal.shares[0, 2] == 0
    assert proposal.main.point.item() == 4
    density = np.exp(proposal.log_density(grid[None, :, None]))[0]
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-5)
    rng = np.random.default_rng(0)
    draws = proposal.points(t_noise(rng, (1, 20_000, 1)), rng.random((1, 20_000)))
    assert stats.kstest(draws.ravel(), lambda x: np.interp(x, grid, cdf)).pvalue > 1e-4


def test_independence_metropolis_converges_at_the_rate_that_is_stated():
    """Fair coins, toward a 90% coin. After k steps the bias is 0.4 (4/9)^(k − 1) exactly."""
    rng, count = np.random.default_rng(0), 200_000
    heads = rng.random((count, 8)) < 0.5
    states = metropolis_resample(np.log(np.where(heads, 1.8, 0.2)), rng)
    bias = 0.9 - np.take_along_axis(heads, states, axis=1).mean(axis=0)
    exact = 0.4 * (4 / 9) ** np.arange(8)
    np.testing.assert_allclose(bias, exact, atol=4 * 0.5 / np.sqrt(count))
    at_target = np.log([[1.8] * 9 + [0.2]])
    bound = resampling_bias(np.log([[1.8, 0.2]]), at_target, np.arange(1, 9))
    np.testing.assert_allclose(bound, exact)


def test_relative_weights_average_one_or_vanish():
    weights = relative_weights(np.array([[1000, 1000 + np.log(3)], [-np.inf, -np.inf]]))
    np.testing.assert_allclose(weights, [[0.5, 1.5], [0, 0]])
