import numpy as np
import pytest
from scipy import special

from pseudopost_py.numerics.newton import chord_method, newton


def climb(density, starts):
    """`density` takes the problems' numbers and their points, and gives values and gradients."""
    starts = np.array(starts, float)
    roots = np.tile(np.eye(starts.shape[1]), (len(starts), 1, 1))
    return newton(density, starts, roots)


def test_correlated_normals_in_wildly_different_units():
    rng = np.random.default_rng(0)
    units = np.array([1e-3, 1.0, 1e3])
    roots = units[:, None] * (np.eye(3) + 0.4 * rng.normal(size=(5, 3, 3)))
    covariances, means = roots @ roots.swapaxes(1, 2), units * rng.normal(0, 20, (5, 3))

    def normal(rows, x):
        gap = x - means[rows, None]
        slopes = -gap @ np.linalg.inv(covariances[rows])
        return (slopes * gap).sum(axis=2) / 2, slopes

    modes = climb(normal, np.zeros((5, 3)))
    assert modes.found.all()
    np.testing.assert_allclose((modes.point - means) / units, 0, atol=1e-5)
    fitted = modes.root @ modes.root.swapaxes(1, 2)
    np.testing.assert_allclose((fitted - covariances) / np.outer(units, units), 0, atol=1e-4)
    exact = np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    np.testing.assert_allclose(modes.log_mass(), exact, atol=1e-4)


def test_it_is_damped_where_a_full_step_overflows():
    """The log of a gamma(a) variable has its mode at log a, and curvature a there."""
    a = np.array([0.5, 3.0, 400.0])

    def log_gamma(rows, x):
        shape = a[rows, None, None]
        return (shape * x - np.exp(x))[..., 0], shape - np.exp(x)

    modes = climb(log_gamma, [[-20.0]] * 3)
    np.testing.assert_allclose(modes.point[:, 0], np.log(a), atol=2e-3)
    np.testing.assert_allclose(np.abs(modes.root[:, 0, 0]), a**-0.5, rtol=0.03)


@pytest.mark.parametrize(
    "density",
    [
        lambda x: (special.log_expit(x).sum(axis=2), special.expit(-x)),
        lambda x: (-(x.sum(axis=2) ** 2) / 2, -x.sum(axis=2, keepdims=True) + 0 * x),
        lambda x: (-np.abs(x).sum(axis=2), -np.sign(x)),
        lambda x: (np.full(x.shape[:2], -np.inf), x),
    ],
    ids=["separation", "ridge", "kink", "no support"],
)
def test_no_mode_is_reported_where_there_is_no_normal_approximation(density):
    modes = climb(lambda _, x: density(x), [[0.3, -0.7]])
    assert not modes.found.any()
    assert modes.log_mass()[0] == -np.inf


def test_the_chord_method_needs_a_curvature_that_is_nearly_right():
    precisions = np.array([1.0, 1.2, 5.0])

    def gradient(rows, x):
        slopes = -precisions[rows, None, None] * (x - 3)
        return (slopes * (x - 3)).sum(axis=2) / 2, slopes

    modes = chord_method(gradient, np.full((3, 2), -20.0), np.tile(np.eye(2), (3, 1, 1)))
    assert list(modes.found) == [True, True, False]
    assert np.abs(modes.point[:2] - 3).max() < 0.2
