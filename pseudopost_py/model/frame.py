"""`Frame`: coordinates in which one unit is about one posterior standard deviation."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError, listing
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.derivatives import Surface
from pseudopost_py.numerics.optimise import NoOptimum, Optimum, maximise
from pseudopost_py.stan.names import Names
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target

MOST_DENSE = 5000
MOST_WITHOUT_GRADIENT = 1000


class Frame(NamedTuple):
    """The unconstrained point at z is `centre + basis @ z`; `basis` is (d, free coordinates)."""

    centre: Floats
    basis: Floats

    @classmethod
    def along(cls, centre: Floats, scales: Floats, free: Ints | None = None) -> "Frame":
        """Return the frame of the `free` axes (default: all), with a scale for each."""
        free = np.arange(len(centre)) if free is None else free
        check_dense(len(free))
        basis = np.zeros((len(centre), len(free)))
        basis[free, np.arange(len(free))] = scales
        return cls(centre, basis)

    @property
    def origin(self) -> Floats:
        return np.zeros(self.basis.shape[1])

    def unconstrained(self, z: Floats) -> Floats:
        return self.centre + z @ self.basis.T

    def surface(self, target: Target) -> Surface:
        """Return `target` as a function of z."""

        def exact(z: Floats) -> tuple[Floats, Floats]:
            values, gradients = target.gradient(self.unconstrained(z), strict=False)
            return values, gradients @ self.basis

        return Surface(lambda z: target.log_density(self.unconstrained(z), strict=False), exact)

    def culprits(self, program: Program, direction: Floats) -> str:
        """Name the parameters that move most, for their spread, along `direction`."""
        # Stan mislabels some unconstrained elements, so the constrained ones are watched.
        steps = np.vstack([self.origin, direction / (np.abs(direction).max() or 1)])
        probes = np.random.default_rng(0).standard_normal((40, len(direction)))
        values = program.constrain(
            self.unconstrained(0.1 * np.vstack([steps, probes])), strict=False
        )
        spread = np.nanstd(values[2:], axis=0)
        moved = np.nan_to_num(np.abs(values[1] - values[0]) / np.where(spread > 0, spread, np.inf))
        order = np.argsort(-moved)
        names: Names = program.parameters.take(order[moved[order] >= 0.3 * moved.max()])
        return listing(names, 8)

    def optimum(self, surface: Surface, program: Program, what: str, start: Floats) -> Optimum:
        """Maximise `surface`, called `what` in messages, or say why that cannot be done."""
        check_twice_differentiable(surface, self.origin, what)
        try:
            return maximise(surface, start)
        except NoOptimum as failure:
            raise ComputationError(
                f"The {what} has no maximum with a positive definite Hessian: it is flat or keeps "
                f"rising along {self.culprits(program, failure.direction)}. The data may be "
                "separated, or the optimum does not exist because these parameters are not "
                'identified or lie on a bound. estimator="ij" needs no optimum.'
            ) from None


def check_dense(size: int) -> None:
    """Refuse work on d × d matrices beyond the stated limit."""
    if size > MOST_DENSE:
        raise ComputationError(
            f"This method forms d × d matrices and is limited to {MOST_DENSE} parameters, but the "
            f'model has {size}. Use estimator="ij", which has no such limit.'
        )


def check_twice_differentiable(surface: Surface, point: Floats, what: str) -> None:
    """Refuse a Hessian that would mean nothing, or take too long."""
    if not surface.exact and len(point) > MOST_WITHOUT_GRADIENT:
        raise ComputationError(
            f"With a `log_lik` by group the Hessian of the {what} takes d² evaluations, and is "
            f"limited to {MOST_WITHOUT_GRADIENT} parameters; the model has {len(point)}. Use "
            'estimator="ij", without `keep_prior`.'
        )
    if not surface.is_smooth(point):
        raise ComputationError(
            f"The {what} is not smooth (it has kinks, as in quantile regression), so its Hessian "
            'means nothing. Use estimator="ij", which needs none.'
        )
