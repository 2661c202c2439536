"""The parameters that travel between batches of data, within a program that may have others."""

from collections.abc import Mapping, Sequence

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import unconstrain_some, unit_vectors
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.names import Names, variable_of
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike

SharedLike = str | Sequence[str] | None


class Shared:
    """The shared `variables` of a program, in its order; by default, all its parameters.

    Attributes
    ----------
    coordinates, local
        Places of the shared and of the other parameters on the unconstrained scale.
    names, scalars
        Names of the shared unconstrained coordinates, and of the shared constrained scalars.
    """

    def __init__(self, program: Program, variables: SharedLike = None) -> None:
        declared = list(program.info["parameters"])
        wanted = [variables] if isinstance(variables, str) else variables
        wanted = declared if wanted is None else list(wanted)
        for name in wanted:
            if name not in declared:
                raise InputError(
                    f"`shared` takes whole variables of the parameters block, which has "
                    f"{listing(declared, 40)}; {name!r} is not one."
                )
        unconstrained = program.layout.unconstrained
        self.program = program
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

    def completed(self, x: Floats, seed: int = 0) -> Floats:
        """Return whole points with shared coordinates x, and arbitrary local ones."""
        u = np.tile(np.random.default_rng(seed).uniform(-1, 1, self.program.size), (len(x), 1))
        u[:, self.coordinates] = x
        return u

    def values(self, x: Floats, seed: int = 0) -> Floats:
        """Return the shared parameters at the shared coordinates x."""
        return self.program.constrain(self.completed(x, seed), self.columns, strict=False)

    def check_can_travel(self) -> None:
        """Refuse parameters whose unconstrained coordinates mean nothing on their own."""
        if spheres := [name for name in unit_vectors(self.program) if name in self.variables]:
            raise InputError(
                f"The unit_vector `{spheres[0]}` has no normal approximation. Update with `data` "
                "and `all_data`, or parameterise it by angles."
            )
        x = np.random.default_rng(0).uniform(-1, 1, (1, len(self.coordinates)))
        if (moved := np.abs(self.values(x, 1) - self.values(x, 2))[0] > 0).any():
            name = variable_of(self.scalars[moved.argmax()])
            raise InputError(
                f"The bounds, offset or multiplier of `{name}` depend on a parameter that is not "
                "shared. Add that one to `shared`."
            )

    def unconstrain(self, draws: Draws) -> Floats:
        """Return the shared coordinates of draws that may have other local parameters, or none."""
        if difference := shape_difference(draws.names, self.scalars):
            raise InputError(
                f"The draws do not match the model on the new data: {difference}. In a "
                "hierarchical model, name only the global parameters in `shared`."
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

    def check_same_meaning(self, x: Floats, expected: Floats, other: str) -> None:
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


def on_data(
    model: ModelLike | Program, data: DataLike, about: str, seed: int | None = None
) -> Program:
    """Return a program, or one that shares its processes, on these data alone; name them if bad."""
    given = {"use_priors": 1, **as_data(data)}
    if isinstance(model, Program):
        if missing := [
            name for name in model.data if name not in given and np.size(model.data[name])
        ]:
            raise InputError(f"{about} has no {listing(missing)}, which the model needs.")
        program = model.with_data(given)
    else:
        program = Program(model, given, seed)
    try:
        program.layout  # noqa: B018 (Stan reads the data here.)
    except InputError as error:
        program.close()
        raise InputError(str(error).replace("`data`", about, 1)) from error
    return program


def with_priors(data: Mapping[str, object]) -> dict[str, object]:
    """Return data with the priors on; the methods switch them off where they must."""
    return {**data, "use_priors": 1}
