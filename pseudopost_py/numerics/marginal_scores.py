"""Each group's marginal score and curvature, from draws of its conditional derivatives.

Let f_g(θ, b) be a group's log density, that of its effects b included. By Fisher's identity the
gradient of log ∫ exp f_g db is the mean of ∂f_g/∂θ given θ. So a regression of that derivative on
θ, over the draws, has the marginal score for its constant and minus the curvature for its slope.

Most of the derivative's scatter is due to b. With r = ∂f_g/∂b, the series r·v + ∂v/∂b has mean zero
given θ for any smooth v(θ, b), by Stein's identity. Such *control variates* join the regression,
and take up that scatter.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pseudopost_py.numerics.arrays import CACHED_VALUES, Floats, Ints

DRAWS_PER_REGRESSOR = 6  # Overfitting then adds a fifth to the variance of the constant.
_FEW_EFFECTS = 4  # Up to this many in a group, each is paired with the others and with θ.


class LocalDraws(NamedTuple):
    """The (effects, draws) values b and slopes r, with the group and the variable of each.

    `modifiers` (m, draws) are the functions of θ that b's conditional distribution follows most.
    """

    values: Floats
    slopes: Floats
    group: Ints
    variable: Ints
    modifiers: Floats

    def take(self, places: Ints) -> LocalDraws:
        values, slopes, group, variable, modifiers = self
        return LocalDraws(
            values[places], slopes[places], group[places], variable[places], modifiers
        )


class Quadratics(NamedTuple):
    """Functions s·y − ½ yᵀ H y, with (G, p) `scores` s and (G, p, p) `curvatures` H.

    `residuals` (draws, p) are what their sum's gradient leaves of the summed derivatives, and
    `responses` (G, p, m) are the derivatives' slopes on the m `probes`.
    """

    scores: Floats
    curvatures: Floats
    residuals: Floats
    responses: Floats

    def values(self, y: Floats) -> Floats:
        """Return (points, G)."""
        j, k = np.triu_indices(y.shape[1])
        features = np.hstack([y, -y[:, j] * y[:, k] / (1 + (j == k))])
        fitted: Floats = features @ np.hstack([self.scores, self.curvatures[:, j, k]]).T
        return fitted

    def total_gradient(self, y: Floats) -> Floats:
        gradient: Floats = self.scores.sum(axis=0) - y @ self.curvatures.sum(axis=0)
        return gradient


def marginal_quadratics(
    derivatives: NDArray[np.floating],
    y: Floats,
    local: LocalDraws | None = None,
    probes: Floats | None = None,
) -> Quadratics:
    """Fit the (G, p, draws) `derivatives` along the (draws, p) white coordinates y of θ.

    `probes` (draws, m) are white series that are uncorrelated with y.
    """
    count, size, draws = derivatives.shape
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(draws), y]))
    along, residuals = np.empty((count, size, size + 1)), np.zeros((size, draws))
    probes = y[:, :0] if probes is None else probes
    responses = np.empty((count, size, probes.shape[1]))
    for groups, controls in _with_controls(count, y, local):
        cleaned = derivatives[groups].astype(float)
        if controls.size:
            cleaned -= _coefficients(controls, cleaned, basis) @ controls
        along[groups], responses[groups] = cleaned @ basis, cleaned @ probes / draws
        # A regression both hides a share of the noise, and adds as much to its estimates.
        overfit = draws / (draws - controls.shape[1] - size - 1)
        residuals += overfit * (cleaned.sum(axis=0) - along[groups].sum(axis=0) @ basis.T)
    fitted = along @ np.linalg.inv(triangle).T
    slopes = fitted[..., 1:]
    return Quadratics(fitted[..., 0], -(slopes + slopes.swapaxes(1, 2)) / 2, residuals.T, responses)


def _coefficients(controls: Floats, responses: Floats, basis: Floats) -> Floats:
    """Regress on the controls and on the orthonormal `basis`; return the controls' slopes."""
    along = controls @ basis
    gram = controls @ controls.swapaxes(1, 2) - along @ along.swapaxes(1, 2)
    products = controls @ responses.swapaxes(1, 2) - along @ (responses @ basis).swapaxes(1, 2)
    diagonal = np.einsum("gff->gf", gram)
    diagonal += 1e-9 * diagonal + np.finfo(float).tiny  # Some controls are sums of others.
    return np.linalg.solve(gram, products).swapaxes(1, 2)


def _with_controls(
    count: int, y: Floats, local: LocalDraws | None
) -> Iterator[tuple[Ints, Floats]]:
    """Yield batches of groups with as many effects, and their (groups, controls, draws) series."""
    draws, size = y.shape
    group = local.group if local else np.empty(0, np.intp)
    sizes, order = np.bincount(group, minlength=count), np.argsort(group, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for effects in np.unique(sizes):
        alike = np.flatnonzero(sizes == effects)
        series = size + (2 * effects * len(local.modifiers) if local else 0)
        step = max(1, CACHED_VALUES // (draws * series))
        for groups in np.split(alike, range(step, len(alike), step)):
            kept: list[Floats] = [np.empty((len(groups), 0, draws))]
            room = draws // DRAWS_PER_REGRESSOR - size
            if local and effects:
                places = order[starts[groups, None] + np.arange(effects)]
                for block in _controls(local.take(places)):
                    if block.shape[1] <= room:
                        kept.append(block)
                        room -= block.shape[1]
            yield groups, np.concatenate(kept, axis=1)


def _controls(local: LocalDraws) -> Iterator[Floats]:
    """Yield blocks of control variates for (groups, effects, draws) series, the best first."""
    b, r = local.values - local.values.mean(axis=2, keepdims=True), local.slopes
    (count, effects, draws), theta = b.shape, local.modifiers

    def products(first: Floats, second: Floats) -> Floats:
        return (first[:, :, None] * second).reshape(count, -1, draws)

    if effects <= _FEW_EFFECTS:
        linear = np.concatenate([r, products(r, b[:, None]) + np.eye(effects).reshape(-1, 1)], 1)
        yield from (linear, products(r, theta), products(linear[:, effects:], theta))
    else:
        # Shifting or scaling all of a variable's effects is what a hyperparameter does.
        members = 1.0 * (local.variable[:, None] == np.unique(local.variable)[:, None])
        pooled = np.concatenate([members @ r, members @ (1 + r * local.values)], axis=1)
        yield from (pooled, r, products(pooled, theta), 1 + r * b)
    yield r * b**2 + 2 * b
