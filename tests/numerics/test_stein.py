import numpy as np
import pytest

from pseudopost_py.numerics.stein import Stein


def log_gamma_draws(shape):
    return np.log(np.random.default_rng(0).gamma(shape, size=(4000, len(shape))))


def test_draws_of_a_skewed_density_pass():
    shape = np.array([1.0, 6.0])
    u = log_gamma_draws(shape)
    assert not Stein.of(shape - np.exp(u), u).fails(4)


@pytest.mark.parametrize(
    ("shift", "scale", "expected"), [(0.3, 1, [0, -0.3, 0, 0]), (0, 0.8, [0, 0, 0, 1 - 0.8**2])]
)
def test_a_shift_and_a_wrong_spread_each_break_their_own_identity(shift, scale, expected):
    u = np.random.default_rng(1).normal([0, shift], [1, scale], (4000, 2))
    found = Stein.of(-u, u)
    assert (np.abs(found.mean - expected) < 4 * found.error).all()
    assert found.fails(4)
    assert not found.fails(4, slack=0.4)
