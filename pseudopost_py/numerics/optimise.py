"""The maximum of a surface in whitened coordinates, and proof that it is one."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.derivatives import Surface

_FLAT = 1e-8
_SETTLED = 1e-5


class Optimum(NamedTuple):
    """A maximum and the negative Hessian there."""

    point: Floats
    curvature: Floats


class NoOptimum(Exception):
    """The surface is flat, curves upward or keeps rising along `direction` from `point`."""

    def __init__(self, point: Floats, direction: Floats) -> None:
        super().__init__(point, direction)
        self.point, self.direction = point, direction


def climb(surface: Surface, start: Floats) -> Floats:
    """Return a point near the maximum, by L-BFGS."""
    from scipy.optimize import minimize

    floor = -surface.slope(start)[0]

    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = surface.slope(point)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient
        # SciPy's line search backs off from a high finite value, but gives up on an infinite one.
        return floor + abs(floor) + 1e3, np.zeros_like(point)

    options = {"gtol": 1e-5, "ftol": 1e-15, "maxiter": 2000, "maxcor": 30}
    return minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload,no-any-return]


def check_positive(curvature: Floats, point: Floats) -> None:
    """Raise `NoOptimum` unless the negative Hessian is clearly positive definite."""
    if not np.isfinite(curvature).all():
        raise NoOptimum(point, 1.0 * ~np.isfinite(np.diag(curvature)))
    values, vectors = np.linalg.eigh(curvature)
    if values[0] <= _FLAT * max(values[-1], 1):
        raise NoOptimum(point, vectors[:, 0])


def maximise(surface: Surface, start: Floats) -> Optimum:
    """Climb, then take Newton steps until they vanish.

    A small gradient is no proof: under separation it fades while Newton's step stays long.
    """
    point = climb(surface, start)
    for _ in range(5):
        curvature = surface.curvature(point)
        check_positive(curvature, point)
        step = np.linalg.solve(curvature, surface.slope(point)[1])
        if not np.isfinite(step).all():
            break
        point = point + step
        if np.abs(step).max() < 10 * _SETTLED:
            return Optimum(point, curvature)
    raise NoOptimum(point, np.nan_to_num(step, nan=1.0))
