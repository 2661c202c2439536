"""Take the Jacobian of the shared parameters out of a log density, and leave that of the others.

Stan's switch is for all parameters at once, so each variable's transform is probed to find a sum
of terms that does it.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Term
from pseudopost_py.updating.shared import Shared


class Conditional(NamedTuple):
    """`terms` plus `slope` · (shared coordinates). If `anchored`, they need a second point."""

    terms: list[Term]
    slope: Floats
    anchored: bool = False


def without_shared_jacobian(shared: Shared, program: Program) -> Conditional:
    """Return the density of `program`, which has the parameters of `shared`, less that Jacobian."""
    slope = np.zeros(len(shared.coordinates))
    probe = _Probe(shared.program)
    everywhere = np.arange(program.size)
    if all(probe.is_steady(name, everywhere) for name in shared.local_variables):
        return Conditional([Term(program, jacobian=False)], slope)
    curved = []
    for name, places in shared.names.variables.items():
        if probe.is_exponential(name):
            slope[places] = -1
        elif not probe.is_steady(name, everywhere):
            curved.append(name)
    if not curved:
        return Conditional([Term(program)], slope)
    # The whole Jacobian, at a point where only these variables move, is theirs plus a constant.
    for names in curved, list(shared.names.variables):
        places = np.concatenate([shared.names.variables[name] for name in names])
        moving = shared.coordinates[places]
        if all(probe.is_steady(name, moving) for name in shared.local_variables) and all(
            probe.is_steady(name, np.setdiff1d(everywhere, moving)) for name in names
        ):
            slope[places] = 0
            at = everywhere + program.size
            at[moving] = moving
            jacobian = [Term(program, -1, True, at), Term(program, 1, False, at)]
            return Conditional([Term(program), *jacobian], slope, anchored=True)
    raise InputError(
        f"The bounds or multiplier of a local parameter ({listing(shared.local_variables)}) depend "
        f"on {listing(curved)}, whose own Jacobian therefore cannot be taken out. Declare the "
        "local parameter without them, and rescale it in `transformed parameters`."
    )


class _Probe:
    """Watches a variable's values as its own unconstrained coordinates take a step."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.here, self.there, self.step = np.random.default_rng(0).uniform(
            0.1, 1, (3, program.size)
        )

    def _values(self, name: str, points: Floats, step: Floats) -> Floats:
        moved = points.copy()
        own = self.program.layout.unconstrained.variables[name]
        moved[:, own] += step[..., own]
        return self.program.constrain(moved, self.program.parameters.variables[name], strict=False)

    def is_steady(self, name: str, coordinates: Ints) -> bool:
        """Say whether the variable's Jacobian is free of `coordinates`."""
        points = np.array([self.here, self.here])
        points[1, coordinates] = -self.there[coordinates]
        first, second = self._values(name, points, self.step) - self._values(
            name, points, 0 * self.step
        )
        return _equal(first, second)

    def is_exponential(self, name: str) -> bool:
        """Say whether the log Jacobian is the sum of the coordinates, as for a single bound."""
        steps = np.arange(3.0)[:, None] * np.ones(self.program.size)
        first, second = np.diff(self._values(name, np.tile(self.here, (3, 1)), steps), axis=0)
        own = self.program.layout.unconstrained.variables[name]
        return len(own) == len(first) and _equal(np.e * first, second)


def _equal(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-5, atol=1e-9 * np.abs(first).max()))
