"""Weights, tempering and the metric, on densities that need no Stan."""

import numpy as np
import pytest
from scipy import stats

from pseudopost_py.numerics.importance import weights_ess
from pseudopost_py.numerics.student import Student
from pseudopost_py.sampling.metric import metric
from pseudopost_py.sampling.moves import MetropolisMove
from pseudopost_py.sampling.tempering import TooFar, longest_step, temper
from pseudopost_py.sampling.weights import Weights

X = np.random.default_rng(0).normal(size=4000)


def test_a_shift_is_resampled_with_the_effective_size_of_theory():
    weights = Weights.of(0.5 * X)
    assert weights.trusted()
    assert not weights.trusted(needed=3500)
    assert weights.ess == pytest.approx(4000 * np.exp(-0.25), rel=0.03)
    resampled = X[weights.resample(4000, np.random.default_rng(1))]
    assert resampled.mean() == pytest.approx(0.5, abs=4 / np.sqrt(weights.ess))
    assert [each.severity for each in weights.findings(4000, "")] == ["note"]


def test_each_set_of_weights_is_judged_alone_and_a_heavy_tail_is_not_trusted():
    weights = Weights.of(np.stack([0.5 * X, 0.499 * X**2]))
    assert weights.trusted().tolist() == [True, False]
    assert Weights.of(0.499 * X**2).described().code == "high_pareto_k"


def test_weights_with_two_values_need_no_k():
    assert Weights.of(np.where(X > 0, 0.0, -1.0)).trusted()


def test_copies_of_a_point_count_once():
    copies = np.repeat(X[:40], 100)[:, None]
    weights = Weights.of(0.01 * copies[:, 0], copies)
    assert weights.ess == pytest.approx(40, rel=0.01)
    assert not weights.trusted()
    assert weights.findings(4000, "")[-1].code == "few_effective_draws"


def test_the_longest_step_leaves_just_the_effective_size_asked_for():
    step = longest_step(np.zeros(4000), 1e6 * X, 1.0, 1000)
    assert weights_ess(step * 1e6 * X) == pytest.approx(1000, rel=0.02)
    assert longest_step(np.zeros(4000), 0.1 * X, 0.4, 1000) == 0.4


def tempered(log_density):
    move = MetropolisMove(log_density, Student(np.zeros(2), np.eye(2)), np.random.default_rng(0))
    u, ratios = move.first_particles(4000)
    return temper(move, u, np.zeros(4000), ratios, "Refit.")


def test_tempering_reaches_a_distant_narrow_density():
    exact = stats.multivariate_normal([12, -7], [[0.01, 0.009], [0.009, 0.01]])
    u, temperatures = tempered(exact.logpdf)
    assert temperatures[-1] == 1
    assert (np.diff(temperatures) > 0).all()
    np.testing.assert_allclose(u.mean(axis=0), exact.mean, atol=4.5 * 0.1 / np.sqrt(2000))
    np.testing.assert_allclose(np.cov(u.T), exact.cov, rtol=4.5 * np.sqrt(2 / 2000))


def test_tempering_refuses_a_density_that_rules_out_the_draws():
    with pytest.raises(TooFar, match=r"rules out.*Refit"):
        tempered(lambda u: np.where(u[:, 0] > 50, 0, -np.inf))


def test_the_metric_keeps_a_real_correlation_and_drops_noise():
    rng = np.random.default_rng(0)
    u = rng.normal(size=(400, 30)) * np.logspace(-3, 3, 30)
    root = metric(u)
    np.testing.assert_allclose(root @ root.T / u.var(axis=0), np.eye(30), atol=1e-6)
    ridge = rng.multivariate_normal([0, 0], [[1, 0.999], [0.999, 1]], 400)
    root = metric(ridge)
    np.testing.assert_allclose(root @ root.T, np.cov(ridge.T, ddof=0), rtol=1e-6)
