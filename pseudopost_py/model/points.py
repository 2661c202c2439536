"""Values of the parameters that a user gives, as points on Stan's unconstrained scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from cmdstanpy import CmdStanMLE

from pseudopost_py.draws.unconstrain import unconstrain_rounded, unconstrain_some
from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.program import Program

type PointLike = CmdStanMLE | Mapping[str, Any]


def whole_point(program: Program, point: PointLike, argument: str) -> Floats:
    """Return an optimiser's result, or a mapping with every parameter, unconstrained."""
    values = point.stan_variables() if isinstance(point, CmdStanMLE) else point
    if not isinstance(values, Mapping):
        raise InputError(f"`{argument}` must be a CmdStanMLE or a mapping of parameters.")
    names = program.parameters.variables
    scalars = [_scalars(program, name, values.get(name, ()), argument) for name in names]
    u: Floats = unconstrain_rounded(program, np.concatenate([np.empty(0), *scalars])[None])[0]
    return u


def partial_point(
    program: Program, values: Mapping[str, Any], argument: str, beside: Floats, given: Floats
) -> Floats:
    """Return the point `beside` with the parameters that `values` names set to those values.

    A NaN in `beside` is a coordinate of no concern. The others are held, as bounds may use them.
    """
    places, u = program.layout.unconstrained.variables, beside.copy()
    if values and not values.keys() & {*program.parameters.variables, *program.data}:
        raise InputError(
            f"`{argument}` has {listing(values)}, but the parameters are {listing(places)}."
        )
    named = [name for name in places if name in values and np.isnan(u[places[name]]).all()]
    held = program.constrain(np.nan_to_num(u)[None], given=given[None], strict=False)
    known = {
        name: held[:, program.parameters.variables[name]]
        for name in places
        if not np.isnan(u[places[name]]).any()
    }
    known |= {name: _scalars(program, name, values[name], argument)[None] for name in named}
    if named:
        columns = program.layout.unconstrained.columns_of(named)
        u[columns] = unconstrain_some(program, known, given[None])[0, columns]
    return u


def _scalars(program: Program, name: str, value: Any, argument: str) -> Floats:
    """Return one parameter's scalars in the order of a Stan CSV file, if they have its shape."""
    try:
        scalars = _flattened(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{argument}` must give numbers for `{name}`: {error}.") from None
    shape = program.parameters.shape(name)
    count = len(program.parameters.variables[name])
    is_plain = count == np.prod(shape)  # Tuples and complex numbers have more scalars.
    if len(scalars) != count or (is_plain and len(shape) > 1 and np.shape(value) != shape):
        got = f"shape {np.shape(value)}" if is_plain else f"{len(scalars)} values"
        raise InputError(
            f"`{argument}` gives {got}, but needs {count} values for `{name}`, in shape {shape}."
        )
    return scalars


def _flattened(value: Any) -> Floats:
    if isinstance(value, tuple):
        return np.concatenate([np.empty(0), *map(_flattened, value)])
    array = np.asarray(value).ravel(order="F")
    if array.dtype == object and np.ndim(value):
        return np.concatenate([_flattened(element) for element in array])
    return array.view(float) if np.iscomplexobj(array) else array.astype(float)
