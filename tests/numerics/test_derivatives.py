import numpy as np
import pytest

from pseudopost_py.numerics.derivatives import Surface, natural_scales
from pseudopost_py.numerics.regression import Span, standardised

X = np.array([[1.0, 0.2], [0.5, -1], [-0.3, 0.8], [0.1, 0.4]])
TOP = np.array([0.4, -0.9])
Y = np.exp(X @ TOP)  # A Poisson regression that fits exactly, so that TOP is its maximum.


def poisson(z):
    return (Y * (z @ X.T) - np.exp(z @ X.T)).sum(axis=1)


def with_gradient(z):
    return poisson(z), (Y - np.exp(z @ X.T)) @ X


@pytest.mark.parametrize("exact", [with_gradient, None], ids=["gradient", "values alone"])
def test_the_maximum_and_hessian_of_a_poisson_regression(exact):
    surface = Surface(poisson, exact)
    top = surface.climb(np.zeros(2))
    assert top.found
    np.testing.assert_allclose(top.point, TOP, atol=1e-5)
    np.testing.assert_allclose(surface.curvature(TOP), X.T * Y @ X, rtol=1e-3)
    assert surface.is_smooth(TOP)


def test_a_sum_of_absolute_errors_is_not_smooth():
    y = np.random.default_rng(0).normal(0, 3, (40, 1, 2))
    assert not Surface(lambda z: -np.abs(y - z).sum(axis=(0, 2))).is_smooth(np.zeros(2))


def test_natural_scales_are_standard_deviations_and_one_where_flat():
    sd = np.array([3e-7, 1.0, 4e6, np.inf])
    found = natural_scales(lambda z: -((z / sd) ** 2).sum(axis=1) / 2, np.zeros(4))
    np.testing.assert_allclose(found, [*sd[:3], 1])


def test_a_span_with_constant_and_collinear_columns_is_least_squares():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 2))
    y, span = x[:, 0] + rng.normal(size=60), Span(np.c_[x, x.sum(axis=1), np.full(60, 0.1)])
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    assert span.residual_df == fit.df_resid
    np.testing.assert_allclose(span.residual(y), fit.resid, atol=1e-10)
    np.testing.assert_allclose(span.r_squared(y[:, None]), fit.rsquared_adj)
    assert not standardised(np.full((60, 1), 0.1)).any()
