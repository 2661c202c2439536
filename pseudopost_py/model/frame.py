"""`Frame`: coordinates in which one unit is about one posterior standard deviation."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError, listing, option
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.derivatives import Surface, natural_scales
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

MOST_DENSE = 5000  # parameters: a d × d matrix is then 200 MB, and its root takes a minute.
MOST_WITHOUT_GRADIENT = 1000  # parameters: a Hessian is then a million evaluations.
_FLAT = 1e-8  # A whitened curvature below this is rounding error.
_NAMED_SHARE = 0.3  # Messages name the parameters that move this share of the most that any does.
_RUNNING_OFF = 3  # A failed search whose spread grew this much was on a flat or rising ridge.


class Optimum(NamedTuple):
    """A maximum and the negative Hessian there."""

    point: Floats
    curvature: Floats


class Frame(NamedTuple):
    """The unconstrained point at z is `centre + basis @ z`; `basis` is (d, free coordinates)."""

    centre: Floats
    basis: Floats

    @classmethod
    def along(cls, centre: Floats, scales: Floats, free: Ints | None = None) -> Frame:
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
        u: Floats = self.centre + z @ self.basis.T
        return u

    def surface(self, *terms: Term) -> Surface:
        """Return the sum of `terms` as a function of z."""
        target = Target(terms)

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
        return listing(
            program.parameters.take(order[moved[order] >= _NAMED_SHARE * moved.max()]), 8
        )

    def optimum(self, surface: Surface, program: Program, what: str, start: Floats) -> Optimum:
        """Maximise `surface`, called `what` in messages, or say why that cannot be done."""
        check_twice_differentiable(surface, start, what)
        point, root, _, found = surface.climb(start)
        if found:  # The search's own Hessian is from forward differences, good to four figures.
            return Optimum(point, surface.curvature(point))
        axes, lengths, _ = np.linalg.svd(np.nan_to_num(root))
        direction = axes[:, 0] if lengths[0] > _RUNNING_OFF else point - start + 1e-9
        raise ComputationError(
            f"The {what} has no maximum with a positive definite Hessian: it is flat or keeps "
            f"rising along {self.culprits(program, direction)}. The data may be separated, or the "
            "optimum does not exist because these parameters are not identified or lie on a bound.",
            f"{option('estimator', 'ij')} needs no optimum.",
        )

    def curvature(self, surface: Surface, program: Program, what: str) -> Floats:
        """Return the negative Hessian at the centre, or say why it is not positive definite."""
        check_twice_differentiable(surface, self.origin, what)
        curvature = surface.curvature(self.origin)
        values, vectors = np.linalg.eigh(np.nan_to_num(curvature, posinf=0, neginf=0))
        if np.isfinite(curvature).all() and values[0] > _FLAT * max(values[-1], 1):
            return curvature
        raise ComputationError(
            "The negative Hessian at the posterior mean is not positive definite along "
            f"{self.culprits(program, vectors[:, 0])}.",
            f"Use {option('bread', 'mcmc')}, or for the IJ {option('ij_method', 'auto')}.",
        )


def check_dense(size: int) -> None:
    """Refuse work on d × d matrices beyond the stated limit."""
    if size > MOST_DENSE:
        raise ComputationError(
            f"This method forms d × d matrices and is limited to {MOST_DENSE} parameters, but the "
            f"model has {size}.",
            f"Use {option('estimator', 'ij')}, which has no such limit.",
        )


def check_twice_differentiable(surface: Surface, point: Floats, what: str) -> None:
    """Refuse a Hessian that would mean nothing, or take too long."""
    if not surface.exact and len(point) > MOST_WITHOUT_GRADIENT:
        raise ComputationError(
            f"With a `log_lik` by group the Hessian of the {what} takes d² evaluations, and is "
            f"limited to {MOST_WITHOUT_GRADIENT} parameters; the model has {len(point)}.",
            f"Use {option('estimator', 'ij')}, without `keep_prior`.",
        )
    # A frame that spans several modes has units far longer than one mode's standard deviations.
    if not (
        surface.is_smooth(point)
        or surface.is_smooth(point, np.minimum(natural_scales(surface.value, point), 1))
    ):
        raise ComputationError(
            f"The {what} is not smooth (it has kinks, as in quantile regression), so its Hessian "
            "means nothing.",
            f"Use {option('estimator', 'ij')}, which needs none.",
        )
