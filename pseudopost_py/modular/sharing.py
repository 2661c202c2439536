"""Match module one's draws to the variables of module two's program."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.draws.unconstrain import unconstrain_some
from pseudopost_py.errors import InputError, listing
from pseudopost_py.model import Program, RejectedRow, Term
from pseudopost_py.model.sharing import check_own_constraints
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.sampling import Density

MODULE_TWO = "Module two's conditional posterior"


def in_data(program: Program, shared: Sequence[str]) -> list[str]:
    """Return the shared variables that are data; refuse any that is not a parameter either."""
    info = program.info
    for name in shared:
        if name in info["transformed parameters"] or name in info["generated quantities"]:
            raise InputError(
                f"The model computes the shared variable `{name}`, so it cannot be held fixed. "
                "Share the parameters that it is made from, or declare it in `data`."
            )
        if name not in info["inputs"] and name not in info["parameters"]:
            raise InputError(
                f"The shared variable `{name}` is not in the model, whose parameters are "
                f"{listing(info['parameters'], 40)} and whose data are "
                f"{listing(info['inputs'], 40)}."
            )
    return [name for name in shared if name in info["inputs"]]


def coordinates(program: Program, shared: Sequence[str]) -> tuple[Ints, Ints]:
    """Return the unconstrained coordinates of η and of φ, having checked that φ can be held."""
    held = program.layout.unconstrained.columns_of(shared)
    if len(held) == program.size:
        raise InputError(
            f"The model has no parameter besides the shared {listing(shared)}, so module two has "
            "nothing to infer. List in `shared` only what module one fixes."
        )
    check_own_constraints(program, shared)
    return np.setdiff1d(np.arange(program.size), held), held.astype(np.intp)


def shared_draws(upstream: Draws, shared: Sequence[str]) -> Draws:
    """Return module one's shared variables; refuse any that is missing or not finite."""
    for name in shared:
        if name not in upstream.names.variables:
            raise InputError(
                f"The shared variable `{name}` is not in the upstream draws, which have "
                f"{listing(upstream.variables, 40)}. It needs the same name in both modules."
            )
    phi = upstream.take(shared, np.arange(len(upstream)))
    values = phi.values(shared)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"The shared {phi.names[column]} is {values[row, column]} in draw {row + 1}."
        )
    return phi


def condition_on(
    program: Program,
    upstream: Draws,
    shared: Sequence[str],
    numbers: Ints | None = None,
    held: Ints | None = None,
) -> Density:
    """Return module two's conditional at each draw of the shared variables.

    `held` has the coordinates of φ, where those are not simply all of the shared parameters'.
    """
    data_names = in_data(program, shared)
    values = {name: upstream.values(name) for name in shared}
    given = np.hstack([np.empty((len(upstream), 0)), *(values[name] for name in data_names)])
    if data_names:
        for name in data_names:
            _check_type(program, name, values[name])
        first = {name: _as_stan(values[name][0], upstream.names.shape(name)) for name in data_names}
        program = program.with_data(first, varying=data_names)
        _check_given(program, given)
    held = coordinates(program, shared)[1] if held is None else held
    free = np.setdiff1d(np.arange(program.size), held)
    parameters = {name: values[name] for name in shared if name not in data_names}
    for name in parameters:
        _check_shape(program, upstream, name)
    fixed = unconstrain_some(program, parameters, given)[:, held] if parameters else given[:, :0]
    numbers = np.arange(len(upstream)) if numbers is None else numbers
    return Density([Term(program)], None, free, fixed, given, MODULE_TWO, numbers)


def _check_shape(program: Program, upstream: Draws, name: str) -> None:
    theirs, ours = upstream.names, program.parameters
    empty = np.empty(0, np.intp)
    if theirs.take(theirs.variables[name]) != ours.take(ours.variables.get(name, empty)):
        shape = ours.shape(name) if name in ours.variables else (0,)
        raise InputError(
            f"The shared variable `{name}` has shape {theirs.shape(name)} in the upstream draws, "
            f"but shape {shape} in the model. Check the declarations and the sizes in `data`."
        )


def _whole(values: Floats) -> Bools:
    whole: Bools = ((values == values.round()) & (np.abs(values) < 2e9)).all(axis=-1)
    return whole


def _check_type(program: Program, name: str, values: Floats) -> None:
    if program.info["inputs"][name]["type"] == "int" and not (whole := _whole(values)).all():
        raise InputError(
            f"The model declares `{name}` as int, but upstream draw {whole.argmin() + 1} of it is "
            "not a whole number. Both modules must give it the same type."
        )


def _as_stan(scalars: Floats, shape: tuple[int, ...]) -> Any:
    """Return one draw as Stan data. Whole numbers become integers, which suit either type."""
    return (scalars.astype(int) if _whole(scalars) else scalars).reshape(shape, order="F").tolist()


def _check_given(program: Program, given: Floats) -> None:
    """Refuse the first draw that the `data` block does not accept."""
    names = listing(f"`{name}`" for name in program.varying)
    nothing = np.empty(0, np.intp)
    # Building the model anew at every draw is slow, and bounds are broken at the extremes.
    extremes = given[np.union1d(given.argmin(axis=0), given.argmax(axis=0))]
    with suppress(InputError, RejectedRow):
        program.constrain(np.full((len(extremes), program.size), 0.1), nothing, given=extremes)
        return
    try:
        u = np.full((len(given), program.size), 0.1)
        program.constrain(u, nothing, given=given)
    except InputError as error:
        raise InputError(
            f"{error}. That is with the first upstream draw of {names}: check its shape, type and "
            "bounds against the declaration, and the other data."
        ) from None
    except RejectedRow as error:
        raise InputError(
            f"Upstream draw {error.row + 1} of {names} breaks the bounds that the model "
            f"declares: {error.reason}. Both modules must give it the same constraints."
        ) from None
