"""Central differences of functions that take a batch of points.

Coordinates must be whitened, so that one unit is about one posterior standard deviation: the
steps below are then fractions of the posterior spread, whatever the parameters' units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.newton import Modes, newton

Batched = Callable[[Floats], Floats]

STEP = 1e-3  # Central differences then err by about 1e-6, well above rounding.
VALUES_STEP = 1e-2  # Second differences lose twice the digits, so they need a longer step.
# A smooth function's curvature changes by less over a tenth of a standard deviation.
_KINKED = 0.05
_AT_THE_TOP = 1e-3  # Newton's last step then leaves an error of about its square.
_MOST_HESSIANS = 30  # A search that needs more is running off to infinity.


def stencil(point: Floats, step: float = STEP) -> Floats:
    """Return the 2d points a step up, then a step down, along each axis."""
    offsets = step * np.eye(len(point))
    return np.concatenate([point + offsets, point - offsets])


def differences(values: Floats, step: float = STEP) -> Floats:
    """Return the (d, ...) derivatives from values on a `stencil`."""
    up, down = np.split(values, 2)
    return (up - down) / (2 * step)


@dataclass(frozen=True)
class Surface:
    """A function to maximise. `exact` gives values and gradients, where those are to be had."""

    value: Batched
    exact: Callable[[Floats], tuple[Floats, Floats]] | None = None

    def slopes(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the values and gradients at (k, d) points."""
        if self.exact:
            return self.exact(points)
        gradients = [differences(self.value(stencil(point))) for point in points]
        return self.value(points), np.array(gradients)

    def climb(self, start: Floats) -> Modes:
        """Return the maximum with the normal approximation there, or where the search ended."""

        def gradient(_: Ints, points: Floats) -> tuple[Floats, Floats]:
            values, slopes = self.slopes(points[0])
            return values[None], slopes[None]

        modes = newton(gradient, start[None], np.eye(len(start))[None], _MOST_HESSIANS, _AT_THE_TOP)
        return Modes(*(field[0] for field in modes))

    def curvature(self, point: Floats) -> Floats:
        """Return the negative Hessian."""
        if self.exact:
            hessian = differences(self.exact(stencil(point))[1])
        else:
            hessian = second_differences(self.value, point)[1]
        return -(hessian + hessian.T) / 2

    def is_smooth(self, point: Floats, scales: Floats | float = 1.0) -> bool:
        """Say whether curvature is the same over short and long steps, as it is without kinks."""
        directions = np.random.default_rng(0).standard_normal((8, len(point)))
        directions *= scales / np.linalg.norm(directions, axis=1, keepdims=True)
        # Off centre, since a kink at the very point, such as a prior's at zero, proves nothing.
        centres = point + 0.3 * directions[::-1]
        short, long = (self._along(centres, directions, step) for step in (2 * STEP, 0.1))
        return not np.abs(short - long).sum() > _KINKED * np.abs(long).sum() + 1e-4

    def _along(self, centres: Floats, directions: Floats, step: float) -> Floats:
        """Return the second derivative along each direction, by differences over `step`."""
        up, down = centres + step * directions, centres - step * directions
        if self.exact:
            change = differences(self.exact(np.vstack([up, down]))[1], step)
            second: Floats = np.sum(change * directions, axis=1)
            return second
        above, middle, below = np.split(self.value(np.vstack([up, centres, down])), 3)
        return (above - 2 * middle + below) / step**2


def second_differences(
    value: Batched, point: Floats, step: float = VALUES_STEP, most_rows: int = 1 << 12
) -> tuple[Floats, Floats]:
    """Return the (d, ...) gradient and the (d, d, ...) Hessian from values alone.

    f(x + v) + f(x − v) − 2 f(x) is vᵀ H v, and v runs along each axis and each sum of two axes.
    """
    size, (j, k) = len(point), np.triu_indices(len(point), 1)
    axes, at_once = step * np.eye(size), max(1, most_rows // 2)
    values = value(np.vstack([stencil(point, step), point]))
    middle = values[-1]
    diagonal = (values[:size] + values[size:-1] - 2 * middle) / step**2
    hessian = np.empty((size, *diagonal.shape))
    hessian[np.diag_indices(size)] = diagonal
    for at in range(0, len(j), at_once):
        a, b = j[at : at + at_once], k[at : at + at_once]
        offsets = axes[a] + axes[b]
        up, down = np.split(value(np.vstack([point + offsets, point - offsets])), 2)
        both = (up + down - 2 * middle) / step**2
        hessian[a, b] = hessian[b, a] = (both - diagonal[a] - diagonal[b]) / 2
    return differences(values[:-1], step), hessian


def natural_scales(value: Batched, point: Floats) -> Floats:
    """Return, for unwhitened coordinates, the step along each that lowers `value` by about ½."""
    steps = 10.0 ** np.arange(-10, 11)
    middle = value(point[None])[0]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        drops = np.abs([sum(np.split(value(stencil(point, h)), 2)) - 2 * middle for h in steps])
        miss = np.nan_to_num(np.abs(np.log(drops)), nan=np.inf, posinf=np.inf)
        best = np.argmin(miss, axis=0)
        found = steps[best] / np.sqrt(np.clip(drops[best, np.arange(len(point))], 1e-2, 1e2))
    trusted: Floats = np.where(miss.min(axis=0) < 10, found, 1.0)
    return trusted
