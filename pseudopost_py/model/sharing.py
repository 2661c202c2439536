"""The parameters that batches of data, or modules, have in common."""

from collections.abc import Collection, Sequence

import numpy as np

from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import unconstrain_some, unit_vectors
from pseudopost_py.errors import InputError, listing
from pseudopost_py.language.flow import union
from pseudopost_py.language.reading import read
from pseudopost_py.model.model import Model
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.names import Names, name_list, variable_of
from pseudopost_py.stan.program import Program

SharedLike = str | Sequence[str] | None

OTHER_GROUPS = (
    "If all the batch's groups are new, name only the global parameters in `shared`. If all are "
    "old, give them the numbers and the count that they had. If it has both, update with `data` "
    "and `all_data`."
)


class Shared:
    """The shared `variables` of a program, in its order; by default, all its parameters.

    Attributes
    ----------
    coordinates, local
        Places of the shared and of the other parameters on the unconstrained scale.
    names, scalars
        Names of the shared unconstrained coordinates, and of the shared constrained scalars.
    """

    def __init__(self, model: Model, variables: SharedLike = None) -> None:
        self.model, self.program = model, (program := model.program)
        declared = list(program.info["parameters"])
        wanted = declared if variables is None else name_list(variables)
        for name in wanted:
            if name not in declared:
                raise InputError(
                    f"`shared` takes whole variables of the parameters block, which has "
                    f"{listing(declared, 40)}; {name!r} is not one."
                )
        unconstrained = program.layout.unconstrained
        self.variables = [name for name in program.parameters.variables if name in wanted]
        self.coordinates = unconstrained.columns_of(wanted)
        self.local = np.setdiff1d(np.arange(program.size), self.coordinates)
        self.columns = program.parameters.columns_of(wanted)
        self.names = unconstrained.take(self.coordinates)
        self.scalars = program.parameters.take(self.columns)
        if not len(self.coordinates):
            raise InputError(f"No parameter is shared. Choose from: {listing(declared, 40)}.")

    @property
    def local_variables(self) -> list[str]:
        return list(self.program.layout.unconstrained.take(self.local).variables)

    def completed(self, x: Floats) -> Floats:
        """Return whole points with shared coordinates x, and arbitrary local ones."""
        u = np.tile(np.random.default_rng(0).uniform(-1, 1, self.program.size), (len(x), 1))
        u[:, self.coordinates] = x
        return u

    def values(self, x: Floats) -> Floats:
        """Return the shared parameters at the shared coordinates x."""
        return self.program.constrain(self.completed(x), self.columns, strict=False)

    def check_normal_approximation(self) -> None:
        """Refuse parameters whose unconstrained coordinates cannot have a normal prior."""
        if spheres := [name for name in unit_vectors(self.program) if name in self.variables]:
            raise InputError(
                f"The unit_vector `{spheres[0]}` has no normal approximation. Update with `data` "
                "and `all_data`, or parameterise it by angles."
            )
        check_own_constraints(self.program, self.variables)

    def unconstrain(self, draws: Draws) -> Floats:
        """Return the shared coordinates of draws that may have other local parameters, or none."""
        if difference := shape_difference(draws.names, self.scalars):
            raise InputError(
                f"The draws do not match the model on the new data: {difference}. {OTHER_GROUPS}"
            )
        known = {
            name: draws.values(self.scalars.take(columns))
            for name, columns in self.scalars.variables.items()
        }
        try:
            u = unconstrain_some(self.program, known, np.empty((len(draws), 0)))
        except InputError as error:
            raise InputError(
                f"Some draws of {listing(known)} lie outside the bounds that the model declares on "
                "the new data. Where bounds depend on the data, update with `data` and `all_data`."
            ) from error
        return u[:, self.coordinates]

    def check_same_constraints_as(self, other: Shared, name: str) -> None:
        """Refuse constraints that differ from those of the same parameters on other data."""
        if other.scalars != self.scalars:
            raise InputError(
                f"The shared parameters differ in shape: from {name}, "
                f"{shape_difference(other.scalars, self.scalars) or 'a variable vanishes'}. Name "
                "only the global parameters in `shared`, and give them the same sizes throughout."
            )
        x = np.random.default_rng(0).uniform(-1, 1, (3, len(self.names)))
        self.check_same_constraints(x, other.values(x), name)

    def check_same_constraints(self, x: Floats, expected: Floats, other: str) -> None:
        """Refuse a program that maps the coordinates x to other values than `other` did."""
        slack = 1e-6 * np.ptp(expected, axis=0) + 1e-12 * np.abs(expected).max(axis=0)
        if (differs := ~(np.abs(self.values(x) - expected) <= slack).all(axis=0)).any():
            raise InputError(
                f"`{variable_of(self.scalars[differs.argmax()])}` has other constraints here than "
                f"in {other}. Its type, bounds, offset and multiplier must be the same in both, "
                "and must not depend on the data."
            )


def shape_difference(had: Names, wanted: Names) -> str | None:
    """Describe the first variable of `wanted` that `had` lacks, or has in another shape."""
    for name, columns in wanted.variables.items():
        if name not in had.variables:
            return f"`{name}` is missing"
        if set(had.take(had.variables[name])) != set(wanted.take(columns)):
            return f"`{name}` changes shape from {had.shape(name)} to {wanted.shape(name)}"
    return None


def check_own_constraints(program: Program, shared: Collection[str]) -> None:
    """Refuse a shared parameter whose constraints depend on a parameter that is not shared."""
    variables, present = read(program.source, None).variables, program.parameters.variables
    for name in (name for name in present if name in shared):
        used = union(*(node.flow for node in variables[name].declaration.walk())).parameters
        if any(other in present and other not in shared for other in used):
            raise InputError(
                f"The bounds, offset or multiplier of the shared `{name}` depend on a parameter "
                "that is not shared. Add that one to `shared`, or put the constraint on it instead."
            )
