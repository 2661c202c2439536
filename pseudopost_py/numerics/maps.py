"""Linear maps between covariance matrices, and between bounded and unbounded scales."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from pseudopost_py.numerics.arrays import Floats

# `with_variances` changes a variance by at most the first factor. It does not tell apart axes that
# are so nearly parallel that it would take a change of 1 / √(the second) times their gap.
_MOST_TOUCH, _LEAST_EFFECT = 4.0, 1e-3


def matrix_function(symmetric: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Apply `function` to the eigenvalues."""
    values, vectors = np.linalg.eigh(symmetric)
    matrix: Floats = (vectors * function(values)) @ vectors.T
    return matrix


def positive_part(symmetric: Floats) -> Floats:
    """Set the negative eigenvalues to zero."""
    return matrix_function(symmetric, lambda values: np.maximum(values, 0))


def is_positive_definite(symmetric: Floats) -> bool:
    try:
        np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        return False
    return True


def covariance(values: Floats) -> Floats:
    """Return the sample covariance of (draws, columns) values, a matrix even for one column."""
    return np.atleast_2d(np.cov(values, rowvar=False))


def correlation(matrix: Floats) -> Floats:
    """Scale a covariance matrix to a unit diagonal."""
    sd: Floats = np.sqrt(np.diag(matrix))
    return matrix / np.outer(sd, sd)


def quadratic_forms(matrix: Floats, columns: Floats) -> Floats:
    """Return aᵀ M a for each column a."""
    forms: Floats = np.einsum("dk,dk->k", columns, matrix @ columns)
    return forms


def with_variances(matrix: Floats, axes: Floats, wanted: Floats) -> Floats:
    """Change a covariance as little as can be, relative to itself, so that aᵀ V a is as `wanted`.

    Scaling the axes one by one would instead ruin every well-determined combination of collinear
    ones. Axes that want NaN, or far more than a touch, are left as they are. Nearly parallel axes
    that want different changes get a compromise, where to give each its own would make the
    variance of their difference negative.
    """
    now = quadratic_forms(matrix, axes)
    touched = (wanted > now / _MOST_TOUCH) & (wanted < now * _MOST_TOUCH)
    if not touched.any():
        return matrix
    images = matrix @ axes[:, touched] / np.sqrt(now[touched])
    correlations = axes[:, touched].T @ images / np.sqrt(now[touched])[:, None]
    values, vectors = np.linalg.eigh(correlations**2)
    root = matrix_function(correlations, lambda each: np.sqrt(np.maximum(each, 0)))
    gaps, least = wanted[touched] / now[touched] - 1, _LEAST_EFFECT
    while (kept := values > least).any():
        amounts = vectors[:, kept] @ (gaps @ vectors[:, kept] / values[kept])
        # The eigenvalues are the extreme relative changes of any combination's variance.
        if np.linalg.eigvalsh((root * amounts) @ root)[0] > -1:
            changed: Floats = matrix + (images * amounts) @ images.T
            return changed
        least = 2 * values[kept][0]
    return matrix


def whitened(points: Floats, centre: Floats, root: Floats) -> Floats:
    """Return z for (..., k, d) points that are (..., d) `centre` + `root` z."""
    z: Floats = (points - centre[..., None, :]) @ np.linalg.inv(root).swapaxes(-1, -2)
    return z


def principal_map(target: Floats, source: Floats | None = None) -> Floats:
    """Return M = (B A⁻¹)^½, so that M A Mᵀ = B, for target B and source A (default: I).

    With A = L Lᵀ it is L (L⁻¹ B L⁻ᵀ)^½ L⁻¹. Raises `LinAlgError` unless A is positive definite.
    """
    if source is None:
        return matrix_function(target, lambda values: np.sqrt(np.maximum(values, 0)))
    # Inverting on the correlation scale keeps the result free of the parameters' units.
    root = np.linalg.cholesky(source)
    sd = np.sqrt(np.diag(source))
    inverse = np.linalg.inv(root / sd[:, None]) / sd
    mapping: Floats = root @ principal_map(inverse @ target @ inverse.T) @ inverse
    return mapping


def to_unbounded(values: Floats, bounds: Floats) -> Floats:
    """Map each column from its (2, columns) `bounds` to the real line, by log or logit."""
    out = values.copy()
    for column in np.flatnonzero(np.isfinite(bounds).any(axis=0)):
        gaps = np.array(
            [values[:, column] - bounds[0, column], bounds[1, column] - values[:, column]]
        )
        is_bounded = np.isfinite(gaps)
        # A value that was rounded onto a bound goes halfway to the nearest other one.
        nearest = np.min(gaps, axis=1, keepdims=True, where=gaps > 0, initial=np.inf)
        gaps = np.maximum(gaps, nearest / 2)
        logs = np.log(gaps)
        above, below = np.where(is_bounded, logs, 0)
        out[:, column] = above - below
    return out


def from_unbounded(values: Floats, bounds: Floats) -> Floats:
    """Invert `to_unbounded`."""
    out = values.copy()
    for column in np.flatnonzero(np.isfinite(bounds).any(axis=0)):
        (lower, upper), x = bounds[:, column], values[:, column]
        if np.isinf(upper):
            out[:, column] = lower + np.exp(x)
        elif np.isinf(lower):
            out[:, column] = upper - np.exp(-x)
        else:
            out[:, column] = lower + (upper - lower) * expit(x)
    return out
