"""`Loss`: the summed units as a function of the parameters, with priors and factors off."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from pseudopost_py.draws.unconstrain import unconstrain_rounded
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.model.frame import Frame
from pseudopost_py.model.model import Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.derivatives import Surface, differences, natural_scales, stencil
from pseudopost_py.numerics.optimise import Optimum, climb
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

if TYPE_CHECKING:
    from cmdstanpy import CmdStanMLE

PointLike = Union["CmdStanMLE", Mapping[str, Any]]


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
    ) -> "Loss":
        """Find a frame by climbing from `start`; coordinates that are not `free` stay there."""
        centre = np.zeros(model.program.size) if start is None else start
        if not np.isfinite(units.at(centre[None])).all():
            raise ComputationError(f"The {units.name} is not finite at the start. Pass `init=`.")
        loss = cls(model, units, Frame.along(centre, np.ones(1), free))
        loss._rescale()
        for _ in range(8):
            top = climb(loss.surface, loss.frame.origin)
            loss.frame = loss.frame._replace(centre=loss.frame.unconstrained(top))
            loss._rescale()
            if np.abs(top).max() < 1:
                break
        return loss

    def _rescale(self) -> None:
        scales = natural_scales(self.surface.value, self.frame.origin)
        self.frame = self.frame._replace(basis=self.frame.basis * scales)

    @property
    def surface(self) -> Surface:
        """The sum, with Stan's own gradient unless the units are no sum of the target's terms."""
        if self.term:
            return self.frame.surface(Target([self.term]))
        return Surface(lambda z: self.units.total(self.frame.unconstrained(z)))

    def tempered(self, extra: float) -> Surface:
        """Return the program's log density, Jacobian included, plus `extra` times the sum."""
        whole = Term(self.units.program)
        density = self.frame.surface(Target([whole]))
        if not extra:
            return density
        if self.term:
            more = self.term._replace(weight=extra * self.term.weight)
            return self.frame.surface(Target([whole, more]))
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
        if not np.isfinite(scores).all():
            unit, axis = np.argwhere(~np.isfinite(scores))[0]
            raise ComputationError(
                f"The score of unit {unit + 1} is not finite along "
                f"{self.frame.culprits(self.units.program, np.eye(len(z))[axis])}: Stan rejects "
                'nearby values, or its term is not finite there. estimator="ij" needs no scores.'
            )
        if self.term:
            gap = np.abs(scores.sum(axis=0) - self.surface.slope(z)[1])
            # One unit's worth is allowed, for a kink that lies within the step.
            allowed = 0.05 * np.linalg.norm(scores, axis=0) + np.abs(scores).max(axis=0) + 1e-6
            if (gap > allowed).any():
                raise ComputationError(
                    f"The scores of `{self.units.name}` do not add up to Stan's gradient along "
                    f"{self.frame.culprits(self.units.program, gap * (gap > allowed))}, so it is "
                    'too rough to difference. estimator="ij" needs no scores.'
                )
        return scores


def unconstrained_point(program: Program, point: PointLike, option: str) -> Floats:
    """Return the unconstrained form of an optimiser's result, or of a mapping of parameters."""
    from cmdstanpy import CmdStanMLE

    variables = point.stan_variables() if isinstance(point, CmdStanMLE) else point
    if not isinstance(variables, Mapping):
        raise InputError(f"`{option}` must be a CmdStanMLE or a mapping from parameters to values.")
    parts: list[Floats] = [np.empty(0)]
    for name, columns in program.parameters.variables.items():
        part = _flattened(variables[name]) if name in variables else np.empty(0)
        if len(part) != len(columns):
            raise InputError(
                f"`{option}` needs {len(columns)} values for `{name}`; got {len(part)}."
            )
        parts.append(part)
    u: Floats = unconstrain_rounded(program, np.concatenate(parts)[None])[0]
    return u


def _flattened(value: Any) -> Floats:
    """Return a variable's scalars in the order of a Stan CSV file."""
    if isinstance(value, tuple):
        return np.concatenate([_flattened(slot) for slot in value])
    array = np.asarray(value).ravel(order="F")
    if array.dtype == object:
        return np.concatenate([_flattened(element) for element in array])
    return array.view(float) if np.iscomplexobj(array) else array.astype(float)
