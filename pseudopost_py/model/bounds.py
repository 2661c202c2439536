"""The bounds of a program's quantities, from its declarations and its arithmetic."""

import numpy as np

from pseudopost_py.language.flow import flow_of
from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.ranges import POSITIVE_DIAGONAL, Ranges
from pseudopost_py.language.reading import deep_recursion, read
from pseudopost_py.model.thresholds import AT_THE_BOUND, NEGLIGIBLE
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.names import Names, indices_of
from pseudopost_py.stan.program import Program


def bounds_of(program: Program, names: Names) -> Floats:
    """Return the (2, scalars) lower and upper bounds; infinite where there is none.

    If some data vary from draw to draw, as φ may in a cut, the bounds hold for all their values.
    """
    if varying := program.varying:
        program = program.with_data({}, varying=())  # One draw's data serve for the other bounds.
    fixed = {name: value for name, value in program.data.items() if name not in varying}
    variables, ranges = read(program.source, None).variables, Ranges(fixed)
    bounds = np.empty((2, len(names)))
    for name, columns in names.variables.items():
        variable, scalars = variables[name], names.take(columns)
        with deep_recursion():
            bounds[:, columns] = np.array(ranges.of(variable))[:, None]
        if variable.type.is_numeric and variable.bases[0] in POSITIVE_DIAGONAL:
            bounds[0, columns[[len(set(indices_of(each)[-2:])) == 1 for each in scalars]]] = 0
        if variable.block == "parameters" and variable.type.is_numeric:
            for side, values in _evaluated(program, variable, scalars, varying).items():
                bounds[side, columns] = values
    return bounds


def _evaluated(
    program: Program, parameter: Variable, scalars: Names, varying: tuple[str, ...]
) -> dict[int, Floats]:
    """Have Stan compute declared bounds like `min(y)`, by constraining extreme values.

    The keys are 0 for the lower bound and 1 for the upper. Bounds that change between draws are
    left out.
    """
    given = parameter.constraints
    sides = [side for side, name in enumerate(("lower", "upper")) if name in given]
    flow = flow_of(given.values())
    if not sides or flow.parameters or flow.data.intersection(varying):
        return {}
    u, extremes = np.zeros((2, program.size)), [[-AT_THE_BOUND], [AT_THE_BOUND]]
    u[:, program.layout.unconstrained.variables[parameter.name]] = extremes
    ends = np.sort(program.constrain(u, program.names.select(scalars), strict=False), axis=0)
    if np.isnan(ends).any():  # Another parameter's declaration cannot bear such a value.
        return {}
    # Stan leaves a value as it is if its bound is infinite.
    unbounded = (ends == extremes).all(axis=0) | (np.abs(ends) > 1 / NEGLIGIBLE)
    ends = np.where(unbounded, [[-np.inf], [np.inf]], ends * (np.abs(ends) > NEGLIGIBLE))
    return {side: ends[side] for side in sides}
