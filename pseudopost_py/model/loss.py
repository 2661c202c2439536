"""`Loss`: the summed units as a function of the parameters, with priors and factors off."""

from functools import cached_property

import numpy as np

from pseudopost_py.errors import ComputationError, option
from pseudopost_py.model.frame import Frame, Optimum
from pseudopost_py.model.model import Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.derivatives import Surface, differences, natural_scales, stencil
from pseudopost_py.stan.target import Term

# Differenced scores may miss Stan's gradient by this share of their length, and by one unit's
# worth, for a kink that lies within the step.
_SCORE_ERROR = 0.05


class Loss:
    """The sum of `units` in the coordinates z of `frame`.

    A matrix A of second derivatives or score products in z is B⁻ᵀ A B⁻¹ on Stan's unconstrained
    scale, where B is the free rows of `frame.basis`.
    """

    def __init__(self, model: Model, units: Pointwise, frame: Frame) -> None:
        self.units, self.frame = units, frame
        self.term: Term | None = None
        sites, scale = model.agreement[:2] if units is model.declared else (model.likelihood, 1.0)
        if sites is not None:
            self.term = model.term(sites)._replace(weight=1 / scale)

    @classmethod
    def without_draws(
        cls, model: Model, units: Pointwise, start: Floats | None = None, free: Ints | None = None
    ) -> Loss:
        """Find a frame by climbing from `start`; coordinates that are not `free` stay there."""
        centre = np.zeros(model.program.size) if start is None else start
        if not np.isfinite(units.at(centre[None])).all():
            raise ComputationError(
                f"The {units.name} is not finite at the start. Pass {option('init')}."
            )
        loss = cls(model, units, Frame.along(centre, np.ones(1), free))
        basis = loss.frame.basis * natural_scales(loss.surface.value, loss.frame.origin)
        loss.frame = Frame(centre, basis)
        if (top := loss.surface.climb(loss.frame.origin)).found:
            loss.frame = Frame(loss.frame.unconstrained(top.point), basis @ top.root)
        return loss

    @property
    def surface(self) -> Surface:
        """The sum, with Stan's own gradient unless the units are no sum of the target's terms."""
        if self.term:
            return self.frame.surface(self.term)
        return Surface(lambda z: self.units.total(self.frame.unconstrained(z)))

    def tempered(self, extra: float) -> Surface:
        """Return the program's log density, Jacobian included, plus `extra` times the sum."""
        whole = Term(self.units.program)
        density = self.frame.surface(whole)
        if not extra:
            return density
        if self.term:
            more = self.term._replace(weight=extra * self.term.weight)
            return self.frame.surface(whole, more)
        return Surface(lambda z: density.value(z) + extra * self.surface.value(z))

    def optimum_from(self, start: Floats) -> Optimum:
        """Return the maximum, searching from `start`, and the negative Hessian there."""
        what = f"summed `{self.units.name}`"
        return self.frame.optimum(self.surface, self.units.program, what, start)

    @cached_property
    def optimum(self) -> Optimum:
        return self.optimum_from(self.frame.origin)

    def scores(self, z: Floats) -> Floats:
        """Return the (units, free) gradients of the entries, checked against Stan's total."""
        scores = differences(self.units.at(self.frame.unconstrained(stencil(z)))).T
        advice = f"{option('estimator', 'ij')} needs no scores."
        if not np.isfinite(scores).all():
            unit, axis = np.argwhere(~np.isfinite(scores))[0]
            raise ComputationError(
                f"The score of unit {unit + 1} is not finite along "
                f"{self.frame.culprits(self.units.program, np.eye(len(z))[axis])}: Stan rejects "
                "nearby values, or its term is not finite there.",
                advice,
            )
        if self.term:
            gap = np.abs(scores.sum(axis=0) - self.surface.slopes(z[None])[1][0])
            allowed = (
                _SCORE_ERROR * np.linalg.norm(scores, axis=0) + np.abs(scores).max(axis=0) + 1e-6
            )
            if (gap > allowed).any():
                raise ComputationError(
                    f"The scores of `{self.units.name}` do not add up to Stan's gradient along "
                    f"{self.frame.culprits(self.units.program, gap * (gap > allowed))}, so it is "
                    "too rough to difference.",
                    advice,
                )
        return scores
