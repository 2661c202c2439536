"""`Loss`: a program's `log_lik` as a function of its parameters, with priors and factors off."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.draws.frame import Frame
from pseudopost_py.draws.switches import Likelihood, find_likelihood, has_switch, mismatch
from pseudopost_py.draws.unconstrain import unconstrain_rounded
from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.numerics.derivatives import Surface, differences, natural_scales, stencil
from pseudopost_py.numerics.optimise import Optimum, climb
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

if TYPE_CHECKING:
    from cmdstanpy import CmdStanMLE

PointLike = Union["CmdStanMLE", Mapping[str, Any]]
_VALUES_AT_ONCE = 1 << 22


class UnitTerms:
    """The entries of `log_lik`, as the evaluator computes them."""

    def __init__(self, program: Program, name: str) -> None:
        if name not in program.names.variables:
            raise InputError(
                f"The model has no `{name}`; it has {listing(program.names.variables, 40)}. Add a "
                "generated quantity with each independent unit's log-likelihood, or set `name_lli`."
            )
        self.program, self.name = program, name
        self.columns = program.names.variables[name]
        self.rows_at_once = max(1, _VALUES_AT_ONCE // len(self.columns))

    def at(self, u: Floats, seed: int = 0) -> Floats:
        """Return (rows, units). Rows share a seed, so random numbers cancel in differences."""
        return self.program.constrain(u, self.columns, seeds=seed, strict=False)

    def total(self, u: Floats) -> Floats:
        """Return the sum over units; −inf where Stan rejects the row."""
        starts = range(0, len(u), self.rows_at_once)
        sums = np.concatenate(
            [self.at(u[at : at + self.rows_at_once]).sum(axis=1) for at in starts]
        )
        return np.where(np.isnan(sums), -np.inf, sums)

    def same_in(self, other: Program, u: Floats) -> bool:
        """Say whether the program on other data gives the same entries at `u`."""
        if other.names != self.program.names:
            return False
        return np.allclose(UnitTerms(other, self.name).at(u), self.at(u), rtol=1e-12, atol=0)

    def likelihood(self, points: Floats) -> Likelihood | None:
        """Return the part of the target that these entries add up to, where that can be proved."""
        return find_likelihood(
            self.program, points, self.total(points), lambda other: self.same_in(other, points[:1])
        )


class Loss:
    """The summed `log_lik` in the coordinates z of `frame`.

    A matrix A of second derivatives or score products in z is B⁻ᵀ A B⁻¹ on Stan's unconstrained
    scale, where B is the free rows of `frame.basis`.
    """

    def __init__(self, units: UnitTerms, frame: Frame, likelihood: Likelihood | None) -> None:
        self.units, self.frame, self.likelihood = units, frame, likelihood

    @classmethod
    def without_draws(
        cls, program: Program, name_lli: str, start: Floats | None = None, free: Ints | None = None
    ) -> "Loss":
        """Find a frame by climbing from `start`; coordinates that are not `free` stay there."""
        units = UnitTerms(program, name_lli)
        centre = np.zeros(program.size) if start is None else start
        if not np.isfinite(program.constrain(centre[None], units.columns)).all():
            raise ComputationError(f"`{name_lli}` is not finite at the start. Pass `init=`.")
        loss = cls(units, Frame.along(centre, np.ones(1), free), None)._rescaled()
        noise = np.random.default_rng(0).standard_normal((16, len(loss.frame.origin)))
        points = loss.frame.unconstrained(noise / np.sqrt(noise.shape[1]))
        loss.likelihood = units.likelihood(points[np.isfinite(units.total(points))])
        for _ in range(8):
            top = climb(loss.surface, loss.frame.origin)
            loss.frame = loss.frame._replace(centre=loss.frame.unconstrained(top))
            loss = loss._rescaled()
            if np.abs(top).max() < 1:
                break
        return loss

    def _rescaled(self) -> "Loss":
        scales = natural_scales(self.surface.value, self.frame.origin)
        return Loss(
            self.units, self.frame._replace(basis=self.frame.basis * scales), self.likelihood
        )

    def require_match(self) -> None:
        """Refuse a `log_lik` that `use_priors` shows not to be the program's likelihood."""
        if self.likelihood is None and has_switch(self.units.program):
            raise mismatch(self.units.name)

    @property
    def surface(self) -> Surface:
        """The sum, with Stan's own gradient where the likelihood could be found in the target."""
        if self.likelihood:
            return self.frame.surface(Target(self.likelihood.times(1 / self.likelihood.scale)))
        return Surface(lambda z: self.units.total(self.frame.unconstrained(z)))

    def tempered(self, extra: float) -> Surface:
        """Return the program's log density, Jacobian included, plus `extra` times the sum."""
        whole = Term(self.units.program)
        if self.likelihood:
            more = self.likelihood.times(extra / self.likelihood.scale)
            return self.frame.surface(Target([whole, *more]))
        density = self.frame.surface(Target([whole]))
        return (
            Surface(lambda z: density.value(z) + extra * self.surface.value(z))
            if extra
            else density
        )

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
                'nearby values, or `log_lik` is not finite there. estimator="ij" needs no scores.'
            )
        if self.likelihood:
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
