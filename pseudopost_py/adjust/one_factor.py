"""The magnitude adjustment of finished draws: V = C / m, with m = d / tr(H⁻¹ J).

Raising the likelihood to the power m would divide a nearly normal posterior's covariance C by m.
Scaling the draws about their mean by m^(-½) does the same without a refit.
"""

import numpy as np

from pseudopost_py.adjust.estimate import Estimate
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import covariance


def by_one_factor(sandwich: Estimate, z: Floats) -> Estimate:
    """Replace a sandwich's V by the covariance of the draws z over its magnitude."""
    assert sandwich.ingredients is not None
    return sandwich._replace(covariance=covariance(z) / sandwich.ingredients.magnitude, noise=None)


def scaled_variances(estimate: Estimate, z: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    """Return Var(x) / m for centred columns x, and its `noise` and `other_error` (`Variances`)."""
    parts, posterior = estimate.ingredients, x.var(axis=0, ddof=1)
    assert parts is not None
    noise, error, size = x**2 / parts.magnitude, np.zeros_like(posterior), z.shape[1]
    if estimate.hessian is None:  # Then tr(H⁻¹ J) = tr(C J), the mean of zᵀ J z over the draws.
        noise += np.outer(((z @ parts.meat) * z).sum(axis=1) / size, posterior)
    if estimate.batches is not None:  # Each batch has its own V, and tr(H V) = tr(H⁻¹ J).
        traces = np.einsum("ij,bij->b", np.linalg.pinv(parts.bread), estimate.batches)
        error = posterior * traces.std(ddof=1) / np.sqrt(len(traces)) / size
    return posterior / parts.magnitude, noise, error
