"""Take draws that were rounded for a CSV file to Stan's unconstrained scale.

Stan checks constraints to 1e-8, so it rejects most rounded simplexes, and a value that was rounded
onto its bound goes to infinity. Each is repaired here by no more than rounding can have moved it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import InputError, listing
from pseudopost_py.language.nodes import Node
from pseudopost_py.language.reading import read
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.names import Names, variable_of
from pseudopost_py.stan.program import Program, RejectedRow

ROUNDING = 1e-5
"""The relative size of the last of six significant figures, at most."""

_FAR = 30.0  # Replaces an infinite unconstrained value: exp(−30) is within rounding of the bound.
# How far toward the mean draw a rejected draw is moved. The least that Stan accepts is kept.
_NUDGES = (1e-9, 1e-7, 1e-5, 1e-3, 1e-1, 1.0)
_RANDOM_NUDGES = 30  # Each has about an even chance of crossing a bound, so all rarely fail.
# For each type whose elements have a fixed sum of powers: the power, the sum, and its axes.
_FIXED_SUMS = {
    "simplex": (1, 1.0, [-1]),
    "row_stochastic_matrix": (1, 1.0, [-1]),
    "column_stochastic_matrix": (1, 1.0, [-2]),
    "sum_to_zero_vector": (1, 0.0, [-1]),
    "sum_to_zero_matrix": (1, 0.0, [-2, -1]),
    "unit_vector": (2, 1.0, [-1]),
    "cholesky_factor_corr": (2, 1.0, [-1]),
}


class FixedSum(NamedTuple):
    """Each row of `groups` lists columns whose `power`-th powers add up to `total`."""

    groups: Ints
    power: int
    total: float


def parameter_values(program: Program, draws: Draws) -> Floats:
    """Return the draws of the program's parameters, in its order; refuse other shapes."""
    wanted = program.parameters
    for variable, columns in wanted.variables.items():
        found = draws.names.variables.get(variable)
        if found is None and "lprior" in program.names.variables and _renamed_by_brms(draws):
            raise InputError(
                f"These draws have brms's own names, and lack the parameter `{variable}`. "
                "Pass the Stan CSV files instead, which keep them: fit with "
                '`backend = "cmdstanr", output_dir = "draws"`, and pass that folder.'
            )
        if found is None:
            raise InputError(
                f"The model's parameter `{variable}` is not in the draws, which have "
                f"{listing(draws.variables)}. Is this the model that was fitted?"
            )
        if set(draws.names.take(found)) != set(wanted.take(columns)):
            raise InputError(
                f"`{variable}` ends at {draws.names[found[-1]]} in the draws, but at "
                f"{wanted[columns[-1]]} in the model. Are these the fitted model and data?"
            )
    return draws.store.columns(np.array([draws.names.position[name] for name in wanted], np.intp))


def _renamed_by_brms(draws: Draws) -> bool:
    return any(name.startswith(("b_", "sd_")) for name in draws.variables)


def unconstrain_draws(program: Program, draws: Draws) -> Floats:
    """Return the (draws, d) unconstrained parameters of a fit."""
    return unconstrain_rounded(program, parameter_values(program, draws))


def unconstrain_rounded(program: Program, values: Floats, given: Floats | None = None) -> Floats:
    """Map (rows, parameters) values to (rows, d), undoing the harm of rounding.

    Raises `InputError`, with Stan's message, for a row that rounding does not explain.
    """
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{program.parameters[column]} is {values[row, column]} in draw {row + 1}."
        )

    def given_at(rows: Ints | slice) -> Floats | None:
        return None if given is None else given[rows]

    sums = fixed_sums(program)
    u = program.unconstrain(project(values, sums), given=given, strict=False)
    # The support is convex, or the surface of a convex set, so a step toward the mean draw leads
    # into it. Where a bound depends on other parameters, that can take more than rounding allows,
    # and random steps are tried. Every step is capped at the size of the rounding error.
    inside, rng = values.mean(axis=0), np.random.default_rng(0)
    varies = np.ptp(values, axis=0) > 0
    for fraction in (*_NUDGES, *[None] * _RANDOM_NUDGES):
        bad = np.flatnonzero(~np.isfinite(u).all(axis=1))
        if not len(bad):
            return u
        sizes = np.abs(values[bad])
        cap = ROUNDING * np.maximum(sizes, np.abs(inside))
        step = fraction * (inside - values[bad]) if fraction else varies * rng.uniform(-cap, cap)
        nudged = project(values[bad] + np.clip(step, -cap, cap), sums)
        u[bad] = program.unconstrain(nudged, given=given_at(bad), strict=False)
    bad = np.flatnonzero(~np.isfinite(u).all(axis=1))[:1]
    if not len(bad):
        return u
    try:
        edge = program.unconstrain(project(values[bad], sums), given=given_at(bad))
        name = variable_of(program.layout.unconstrained[np.argmin(np.isfinite(edge[0]))])
        reason = f"`{name}` lies on its bound, perhaps for want of significant figures"
    except RejectedRow as error:
        reason = error.reason
    raise InputError(
        f"Draw {bad[0] + 1} breaks the model's constraints by more than rounding explains: "
        f"{reason}.",
        "Are these the model and data that were fitted?",
    )


def unconstrain_some(program: Program, known: Mapping[str, Floats], given: Floats) -> Floats:
    """Return unconstrained points where some parameters have `known` (rows, scalars) values.

    Stan unconstrains all parameters at once, so the others need valid values, and their bounds may
    depend on the known ones. Each round therefore keeps the known variables that Stan unconstrained
    before it failed, and constrains the others again under the new bounds.
    """
    columns = np.concatenate([program.parameters.variables[name] for name in known])
    places = np.concatenate([program.layout.unconstrained.variables[name] for name in known])
    wanted, sums = np.hstack(list(known.values())), fixed_sums(program)
    start = np.random.default_rng(0).uniform(-0.5, 0.5, program.size)
    u = np.tile(start, (len(wanted), 1))
    for _ in range(len(known) + 1):
        values = program.constrain(u, given=given, strict=False)
        values[:, columns] = wanted
        reached = program.unconstrain_partly(project(values, sums), given=given)
        if np.isfinite(reached).all():
            return reached
        part = np.nan_to_num(reached[:, places], nan=np.nan, posinf=_FAR, neginf=-_FAR)
        u[:, places] = np.where(np.isnan(part), u[:, places], part)
    # Some value is on its bound. Appending an interior point makes the mean row interior too, so
    # that `unconstrain_rounded` can step toward it.
    inside = program.constrain(start[None], given=given[:1], strict=False)
    try:
        values, given = np.vstack([values, inside]), np.vstack([given, given[:1]])
        return unconstrain_rounded(program, np.nan_to_num(values), given)[:-1]
    except InputError as error:
        first = np.isnan(reached[np.isnan(reached[:, -1])]).argmax(axis=1)
        culprits = program.layout.unconstrained.take(first).variables or known
        raise InputError(
            f"The values of {listing(f'`{name}`' for name in culprits)} lie outside the bounds "
            f"that the model declares. {error.cause}",
            "Both modules must give a shared variable the same constraints.",
        ) from None


def fixed_sums(program: Program) -> list[FixedSum]:
    """Return the simplexes, zero sums and unit norms that the parameters are declared with."""
    found, variables = [], read(program.source, None).variables
    for name in declared_as(program, *_FIXED_SUMS):
        columns = program.parameters.variables[name]
        for slots, block in _containers(program.parameters.take(columns)):
            base = _base(variables[name].declaration, slots)
            power, total, axes = _FIXED_SUMS.get(base, (0, 0, []))
            for axis in axes:
                groups = np.moveaxis(columns[block], axis, -1).reshape(-1, block.shape[axis])
                found.append(FixedSum(groups, power, total))
    return found


def declared_as(program: Program, *types: str) -> list[str]:
    """Name the parameters that have elements and are, or hold, one of these constrained types."""
    variables = read(program.source, None).variables
    return [
        name for name in program.parameters.variables if set(types) & set(variables[name].bases)
    ]


def unit_vectors(program: Program) -> list[str]:
    """Name the `unit_vector` parameters, whose unconstrained length the draws do not record."""
    return declared_as(program, "unit_vector")


def _base(declared: Node, slots: list[int]) -> str:
    """Return the declared type that is reached through these slots of tuples."""
    if declared.kind == "array_type":
        return _base(declared.children[1], slots)
    if declared.kind == "tuple_type":
        return _base(declared.children[slots[0] - 1], slots[1:])
    return declared.name


def _containers(names: Names) -> Iterator[tuple[list[int], Ints]]:
    """Yield each container in a variable: the tuple slots that lead to it, and its column numbers.

    The numbers index `names`, and are arranged in the container's shape.
    """
    members: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if name.endswith("]"):
            members.setdefault(name.rpartition("[")[0], []).append(place)
    for container, places in members.items():
        slots = [int(part.partition("[")[0]) for part in container.split(".")[1:]]
        shape = [int(size) for size in names[places[-1]].rpartition("[")[2][:-1].split(",")]
        yield slots, np.reshape(places, shape, order="F")


def project(values: Floats, sums: list[FixedSum]) -> Floats:
    """Rescale or recentre each group to its fixed sum, if it is off by no more than rounding."""
    values = values.copy() if sums else values
    for groups, power, total in sums:
        part = values[:, groups]
        reached = (part**power).sum(axis=-1, keepdims=True)
        size = np.abs(part**power).sum(axis=-1, keepdims=True)
        if total:
            with np.errstate(divide="ignore", invalid="ignore"):
                repaired = part / reached ** (1 / power)
        else:
            repaired = part - part.mean(axis=-1, keepdims=True)
        values[:, groups] = np.where(np.abs(reached - total) <= 2 * ROUNDING * size, repaired, part)
    return values
