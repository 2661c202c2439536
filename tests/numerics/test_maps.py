import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm

from pseudopost_py.numerics.maps import from_unbounded, principal_map, to_unbounded, with_variances


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 2**32 - 1), st.lists(st.integers(-8, 8), min_size=1, max_size=6))
def test_the_map_is_the_principal_root_in_any_units(seed, exponents):
    size, units = len(exponents), 10.0 ** np.array(exponents)
    a, b = (root @ root.T for root in np.random.default_rng(seed).normal(size=(2, size, size + 3)))
    scaled = principal_map(b * np.outer(units, units), a * np.outer(units, units))
    plain = scaled / units[:, None] * units
    assert_allclose(plain @ a @ plain.T, b, atol=1e-8)
    assert_allclose(plain, sqrtm(b @ np.linalg.inv(a)), atol=1e-7)


def test_a_singular_target_is_reached():
    target, source = np.outer([1.0, -2], [1, -2]), np.array([[2.0, 1], [1, 3]])
    root = principal_map(target, source)
    assert_allclose(root @ source @ root.T, target, atol=1e-7)


def test_bounded_scales():
    bounds = np.array([[-np.inf, 1, -np.inf, 1], [np.inf, np.inf, 5, 5]])
    values = np.full((1, 4), 2.0)
    assert_allclose(to_unbounded(values, bounds), [[2, 0, -np.log(3), -np.log(3)]])
    assert_allclose(from_unbounded(to_unbounded(values, bounds), bounds), values)
    on_edge = to_unbounded(np.array([[0.0], [0.2]]), np.array([[0], [np.inf]]))
    assert on_edge[0, 0] == pytest.approx(np.log(0.1))


def test_variances_are_set_where_the_axes_are_distinct():
    matrix, wanted = np.array([[4, 1, 0], [1, 1, 0.3], [0, 0.3, 2]]), np.array([5, 0.8, 2.1])
    assert_allclose(np.diag(with_variances(matrix, np.eye(3), wanted)), wanted)


@pytest.mark.parametrize("correlation", [0.9, 0.99, 0.999, 0.9999])
def test_nearly_parallel_axes_never_make_a_variance_negative(correlation):
    matrix = np.array([[1, correlation], [correlation, 1]])
    changed = with_variances(matrix, np.eye(2), np.array([0.7, 1.6]))
    assert np.linalg.eigvalsh(changed)[0] > 0
    assert ((np.diag(changed) > 0.7 - 1e-9) & (np.diag(changed) < 1.6 + 1e-9)).all()
