import numpy as np
import pytest
from scipy import stats

from pseudopost_py.numerics.student import Student, proposal_df

ROOT = np.array([[2.0, 0, 0], [1.5, 0.3, 0], [-1, 0.2, 5]])
T = Student(np.array([1.0, -2, 30]), ROOT)
EXACT = stats.multivariate_t(T.centre, ROOT @ ROOT.T, proposal_df(3))


def assert_follows_the_t(points):
    assert stats.kstest(T.squares(points) / 3, stats.f(3, EXACT.df).cdf).pvalue > 1e-4
    for axis in range(3):
        marginal = stats.t(EXACT.df, T.centre[axis], np.linalg.norm(ROOT[axis]))
        assert stats.kstest(points[:, axis], marginal.cdf).pvalue > 1e-4


def test_the_density_is_scipys_for_one_centre_or_several():
    points = EXACT.rvs(50, random_state=0)
    np.testing.assert_allclose(T.log_density(points), EXACT.logpdf(points))
    two = Student(np.stack([T.centre, 2 * T.centre]), np.stack([ROOT, 2 * ROOT]))
    expected = EXACT.logpdf(points) - [[0], [3 * np.log(2)]]
    np.testing.assert_allclose(two.log_density(np.stack([points, 2 * points])), expected)


def test_draws_follow_the_density():
    assert_follows_the_t(T.draw(20_000, np.random.default_rng(0)))


@pytest.mark.parametrize("length", [0.3, 1.0])
def test_crank_nicolson_steps_leave_the_t_invariant(length):
    rng, points = np.random.default_rng(1), EXACT.rvs(20_000, random_state=1)
    start = points
    for _ in range(5):
        points = T.crank_nicolson(points, length, rng)
    assert_follows_the_t(points)
    kept = stats.spearmanr(start[:, 0], points[:, 0]).statistic
    assert kept == pytest.approx((1 - length**2) ** 2.5, abs=0.05)


def test_a_fit_to_collinear_points_still_has_a_density():
    x = np.random.default_rng(0).normal(size=(100, 1))
    assert np.isfinite(Student.fit(x * [1, 2]).log_density(x * [1, 2])).all()
