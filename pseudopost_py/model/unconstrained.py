"""Names for the coordinates of Stan's unconstrained scale."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.program import Program

_STEP = 0.01  # Enough to change a constrained value visibly, and too little to overflow one.


class CoordinateNames(NamedTuple):
    """A name for each coordinate, and those of the coordinates that are not a parameter itself."""

    names: list[str]
    transformed: list[str]


def coordinate_names(program: Program, u: Floats, wanted: Ints) -> CoordinateNames:
    """Name the `wanted` coordinates after the first element that each moves, at a valid point u.

    Stan's own names are out of order in arrays of vectors. A variable with fewer coordinates than
    elements, such as a simplex, has them numbered instead: `share (free 1)`.
    """
    unconstrained, names, plain = program.layout.unconstrained, dict[int, str](), set[int]()
    for variable in unconstrained.take(wanted).variables:
        places, columns = unconstrained.variables[variable], program.parameters.variables[variable]
        points = np.tile(u, (len(places) + 1, 1))
        points[np.arange(len(places)), places] += _STEP
        values = program.constrain(points, columns, strict=False)
        first = (values[:-1] != values[-1]).argmax(axis=1)
        if len(set(first)) == len(places) == len(columns):
            names.update(zip(places, program.parameters.take(columns[first]), strict=True))
            plain.update(places[values[-1, first] == u[places]])
        else:
            names.update({at: f"{variable} (free {k})" for k, at in enumerate(places, 1)})
    return CoordinateNames(
        [names[at] for at in wanted], [names[at] for at in wanted if at not in plain]
    )
