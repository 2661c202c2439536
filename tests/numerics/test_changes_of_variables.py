import numpy as np
from numpy.testing import assert_allclose
from scipy import integrate, stats

from pseudopost_py.numerics.centring import NonCentring
from pseudopost_py.numerics.power_transform import POWERS, PowerTransform, yeo_johnson

Z = np.random.default_rng(0).normal(size=(4000, 3))


def test_the_power_transform_is_that_of_scipy_and_keeps_a_density():
    for power in POWERS[::9]:
        assert_allclose(yeo_johnson(Z[:, 0], power), stats.yeojohnson(Z[:, 0], power))
    u = np.column_stack([np.log(np.abs(Z[:, 0])), Z[:, 1]])  # The log of a half-normal sd.
    transform = PowerTransform.fit(u, np.array([True, False]))
    assert stats.skew(u[:, 0]) < -1.3
    assert abs(stats.skew(transform(u)[:, 0])) < 0.3
    assert_allclose(transform(u)[:, 1], u[:, 1])
    grid = np.column_stack([np.linspace(-4, 1, 2001), np.zeros(2001)])
    length = integrate.trapezoid(np.exp(transform.log_jacobian(grid)), grid[:, 0])
    assert_allclose(length, np.ptp(transform(grid)[:, 0]), rtol=1e-4)


def test_only_the_effect_that_the_data_leave_free_is_non_centred():
    mu, log_tau = Z[:, 0] / 10, Z[:, 1]
    u = np.column_stack([mu, log_tau, mu + np.exp(log_tau) * Z[:, 2], 3 + Z[::-1, 2] / 10])
    locations, is_scale = np.array([[1.0, 0], [1, 0]]), np.array([[False, True]] * 2)
    change = NonCentring(np.arange(2, 4), np.arange(2), locations, is_scale, 0 * locations).fitted(
        u
    )
    assert_allclose(change.powers, [[0, 1], [0, 0]], atol=4 * 1.11 / np.sqrt(4000))
    assert_allclose(change.back(change.forward(u)), u, atol=1e-12)
