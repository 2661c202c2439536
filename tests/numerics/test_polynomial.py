import numpy as np
from numpy.testing import assert_allclose

from pseudopost_py.numerics.polynomial import nested_fits, of_degrees

Z = np.random.default_rng(0).normal(size=(4000, 3))
SLOPE, PRECISION = np.array([1.0, -2, 0.5]), np.array([[2.0, 0.3, 0], [0.3, 1, -0.4], [0, -0.4, 3]])


def quadratic(z):
    return z @ SLOPE - ((z @ PRECISION) * z).sum(axis=1) / 2


def test_each_tier_states_the_sd_of_what_it_leaves_out():
    tiers = [of_degrees(range(3), 0, 1, 2), of_degrees(range(3), 3)]
    values = 7 + quadratic(Z) + 0.1 * Z.prod(axis=1)
    second, third = nested_fits(Z, values, tiers, np.arange(2000))
    # The product of three normals has sd 1 and kurtosis 27.
    assert_allclose(second.error, 0.1, rtol=4 * np.sqrt(26 / 4 / 2000))
    assert third.error < 1e-9
    assert np.ptp(third(Z + 2) - quadratic(Z + 2) - 0.1 * (Z + 2).prod(axis=1)) < 1e-8


def test_a_quadratic_gives_back_its_slope_and_precision():
    (fit,) = nested_fits(Z, quadratic(Z), [of_degrees(range(3), 0, 1, 2)], np.arange(100))
    slope, precision = fit.quadratic(3)
    assert_allclose(slope, SLOPE, atol=1e-9)
    assert_allclose(precision, PRECISION, atol=1e-9)


def test_the_error_grows_away_from_the_fitted_points_as_the_next_term_does():
    def cubic(z):
        return 0.01 * (z**3 - 3 * z).sum(axis=1)

    (fit,) = nested_fits(Z, cubic(Z), [of_degrees(range(3), 0, 1, 2)], np.arange(2000))
    far = Z / 2 + [4, 0, -3]
    assert 0.7 < fit.error_at(far) / np.std(cubic(far) - fit(far)) < 1.4
