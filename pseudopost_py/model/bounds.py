"""The bounds of a program's quantities, from its declarations and its arithmetic."""

import numpy as np

from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.ranges import POSITIVE_DIAGONAL, Ranges
from pseudopost_py.language.reading import deep_recursion, read
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.names import Names, indices_of
from pseudopost_py.stan.program import Program

_AT_THE_BOUND = 800.0  # An unconstrained value whose exponential, or its inverse, underflows.


def bounds_of(program: Program, names: Names) -> Floats:
    """Return the (2, scalars) lower and upper bounds; infinite where there is none."""
    variables, ranges = read(program.source, None).variables, Ranges(program.data)
    bounds = np.empty((2, len(names)))
    for name, columns in names.variables.items():
        variable, scalars = variables[name], names.take(columns)
        with deep_recursion():
            bounds[:, columns] = np.array(ranges.of(variable))[:, None]
        if variable.type.is_numeric and variable.bases[0] in POSITIVE_DIAGONAL:
            bounds[0, columns[[len(set(indices_of(each)[-2:])) == 1 for each in scalars]]] = 0
        if variable.block == "parameters" and variable.type.is_numeric:
            for side, values in _evaluated(program, variable, scalars).items():
                bounds[side, columns] = values
    return bounds


def _evaluated(program: Program, parameter: Variable, scalars: Names) -> dict[int, Floats]:
    """Have Stan compute the declared bounds that are fixed by the data, such as `min(y)`."""
    given, found = parameter.constraints, {}
    for side, name in enumerate(("lower", "upper")):
        if name in given and not any(bound.flow.parameters for bound in given.values()):
            u = np.zeros((2, program.size))
            u[:, program.layout.unconstrained.variables[parameter.name]] = [
                [-_AT_THE_BOUND],
                [_AT_THE_BOUND],
            ]
            ends = np.sort(
                program.constrain(u, program.names.select(scalars), strict=False), axis=0
            )
            # Stan leaves a value as it is if its bound is infinite.
            free = np.isnan(ends[side]) | (ends == [[-_AT_THE_BOUND], [_AT_THE_BOUND]]).all(axis=0)
            found[side] = np.where(free, (-np.inf, np.inf)[side], ends[side])
    return found
