"""Damped Newton's method, for one log density or for many at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.maps import whitened

Gradient = Callable[[Ints, Floats], tuple[Floats, Floats]]
"""Takes m problems' numbers and (m, k, d) points; gives (m, k) values and (m, k, d) gradients."""

# Lengths are in standard deviations of the latest normal fit.
NEAR_ENOUGH = 0.03  # The default distance from the mode; one last step follows.
_STEP = 1e-4  # of the forward differences that give the Hessian
_SHORT_STEP = 1e-2  # Below this a step gains too little for noise in the density to confirm it.
_SETTLED_CURVATURE = 0.3  # The most that a whitened Hessian's entries may differ from the last's.
_MOST_GROWTH = 1e3  # of a standard deviation in one iteration, so that a flat spot can be left
_LOST = 1e30  # A standard deviation past this, or below its inverse, is no mode's.
_WORST_CONDITION = 1e10  # of the root; beyond it a ridge is flat but for rounding
_LEAST_GAIN = 0.1  # Armijo's condition: the share of the predicted gain that a step must make.
_LAST_CHORD = 1.0  # A curvature that is right to a tenth then leaves a tenth of an sd.
_SHRINKAGES = (2, 2, 2, *[8] * 21)  # of a failed step: gently at first, then by magnitudes


class Modes(NamedTuple):
    """Normal approximations: `root @ root.T` is the covariance, `height` the log density."""

    point: Floats
    root: Floats
    height: Floats
    found: Bools

    def take(self, index: Ints | tuple[Ints, Ints]) -> Modes:
        return Modes(self.point[index], self.root[index], self.height[index], self.found[index])

    def whitened(self, points: Floats) -> Floats:
        """Return (..., k, d) points in standard deviations from their (..., d) modes."""
        return whitened(points, self.point, self.root)

    def log_mass(self) -> Floats:
        """Return Laplace's approximation to the log of the integral; −inf without a mode."""
        volume = np.linalg.slogdet(self.root)[1] + self.point.shape[-1] / 2 * np.log(2 * np.pi)
        log_mass: Floats = np.where(self.found, self.height + volume, -np.inf)
        return log_mass


def newton(
    gradient: Gradient,
    starts: Floats,
    roots: Floats,
    iterations: int = 50,
    tolerance: float = NEAR_ENOUGH,
) -> Modes:
    """Climb from (n, d) `starts`, with (n, d, d) `roots` as first guesses of the spread.

    Each Hessian is differenced in the coordinates that the previous one whitened, so the result
    does not depend on units. A mode counts as found once both the point and its curvature have
    settled: under separation the gradient vanishes, but the curvature keeps falling.
    """
    count, size = starts.shape
    values, slopes = gradient(np.arange(count), starts[:, None])
    state = _Ascent(gradient, starts.copy(), roots.copy(), values[:, 0], slopes[:, 0])
    found = np.zeros(count, bool)
    active = np.flatnonzero(np.isfinite(state.height) & np.isfinite(state.slope).all(axis=1))
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(iterations):
            if not len(active):
                break
            # A step costs one gradient and a Hessian d of them, so each Hessian serves several.
            for _ in range(1 + min(size // 2, max(4, size // 12))):
                state.step(active, tolerance / 3)
            change = state.rewhiten(active)
            found[active] = (change < _SETTLED_CURVATURE) & (state.distance(active) < tolerance)
            active = active[~found[active] & np.isfinite(change)]
        state.step(np.flatnonzero(found), 1e-6)
        if found.any():
            found[found] = state.has_real_curvature(np.flatnonzero(found))
    return Modes(state.point, state.root, state.height, found)


def chord_method(gradient: Gradient, starts: Floats, roots: Floats) -> Modes:
    """Take Newton's steps with the curvature of `roots` throughout, at one gradient each.

    A mode counts as found after a short step, so it is only as exact as that curvature is. It is
    given up if the steps stop shrinking. `height` is the log density before the last step.
    """
    count = len(starts)
    modes = Modes(starts.copy(), roots, np.full(count, -np.inf), np.zeros(count, bool))
    active, last = np.arange(count), np.full(count, np.inf)
    while len(active):
        values, slopes = gradient(active, modes.point[active, None])
        whitened_slope = slopes @ (root := roots[active])
        length = np.linalg.norm(whitened_slope[:, 0], axis=1)
        modes.point[active] += (whitened_slope @ root.swapaxes(1, 2))[:, 0]
        modes.height[active], modes.found[active] = values[:, 0], length < _LAST_CHORD
        goes_on = (length >= _LAST_CHORD) & (length < last / 2)
        active, last = active[goes_on], length[goes_on]
    return modes


class _Ascent(NamedTuple):
    """The state of every problem, changed in place."""

    gradient: Gradient
    point: Floats
    root: Floats
    height: Floats
    slope: Floats

    def whitened_slope(self, rows: Ints) -> Floats:
        slope: Floats = (self.slope[rows, None] @ self.root[rows])[:, 0]
        return slope

    def distance(self, rows: Ints) -> Floats:
        """Return the length of Newton's step, in standard deviations."""
        length: Floats = np.linalg.norm(self.whitened_slope(rows), axis=1)
        return length

    def step(self, rows: Ints, least: float) -> None:
        """Take Newton's step where it is longer than `least`, shortened until it gains enough."""
        rows = rows[self.distance(rows) > least]
        slope = self.whitened_slope(rows)
        move, gain = (self.root[rows] @ slope[..., None])[..., 0], (slope**2).sum(axis=1)
        short = gain < _SHORT_STEP**2
        for shrink in _SHRINKAGES:
            if not len(rows):
                return
            trial = self.point[rows] + move
            values, slopes = (out[:, 0] for out in self.gradient(rows, trial[:, None]))
            rounding = 1e-13 * np.abs(self.height[rows])
            good = np.isfinite(values) & np.isfinite(slopes).all(axis=1)
            good &= short | (values >= self.height[rows] + _LEAST_GAIN * gain - rounding)
            moved = rows[good]
            self.point[moved], self.height[moved] = trial[good], values[good]
            self.slope[moved] = slopes[good]
            rows, move, gain = rows[~good], move[~good] / shrink, gain[~good] / shrink
            short = short[~good]

    def has_real_curvature(self, rows: Ints) -> Bools:
        """Say whether the curvature is real, and not an artefact of differencing.

        On a flat ridge, rounding error at last passes for curvature. On a plateau or at a kink the
        differences' own step does, and then a longer step the other way disagrees.
        """
        root = self.root[rows]
        step = np.full(root.shape[1], -10 * _STEP)
        nearby = self.gradient(rows, (self.point[rows] + root @ step)[:, None])[1]
        misfit = np.abs(((self.slope[rows, None] - nearby) @ root)[:, 0] / step - 1).max(axis=1)
        condition = np.linalg.cond(root / np.linalg.norm(root, axis=2, keepdims=True), 1)
        real: Bools = (misfit < 0.5) & (condition < _WORST_CONDITION)
        return real

    def rewhiten(self, rows: Ints) -> Floats:
        """Fit the roots to the curvature; return how far that moved, or NaN if it is not finite."""
        root = self.root[rows]
        nearby = self.gradient(rows, self.point[rows, None] + _STEP * root.swapaxes(1, 2))[1]
        curvature = (self.slope[rows, None] - nearby) @ root / _STEP
        curvature = (curvature + curvature.swapaxes(1, 2)) / 2
        identity = np.eye(root.shape[1])
        finite = np.isfinite(curvature).all(axis=(1, 2))
        curvature[~finite] = _MOST_GROWTH**2 * identity  # The step left the support: shorten it.
        factor, definite = _inverse_root(curvature)
        self.root[rows] = root = root @ factor
        change = np.where(definite, np.abs(curvature - identity).max(axis=(1, 2)), 1.0)
        reach = np.abs(root).max(axis=(1, 2))
        kept: Floats = np.where((reach > 1 / _LOST) & (reach < _LOST), change, np.nan)
        return kept


def _inverse_root(curvature: Floats) -> tuple[Floats, Bools]:
    """Return F with F Fᵀ = |curvature|⁻¹, and whether each curvature is positive definite."""
    floor = _MOST_GROWTH**-2
    try:
        lower = np.linalg.cholesky(curvature)
        if np.diagonal(lower, axis1=1, axis2=2).min() ** 2 > floor:
            return np.linalg.inv(lower).swapaxes(1, 2), np.ones(len(curvature), bool)
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(curvature)
    return vectors / np.sqrt(np.maximum(np.abs(values), floor))[:, None], values[:, 0] > floor
