"""The quantities that a table reports, at the draws and at whatever other points are needed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.adjust.fit import Fit
from pseudopost_py.arrays import Bools, Floats, Ints
from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.stan.names import Names
from pseudopost_py.stan.program import Program, RejectedRow, row_seeds

Bounds = Mapping[str, tuple[float | None, float | None]]
Function = Callable[[pd.DataFrame], Any]


@dataclass
class Quantities:
    """Named functions of the parameters.

    Attributes
    ----------
    values
        (draws, k), as fitted.
    limits
        (2, k) bounds that the user gave.
    random
        Those that have random numbers of their own, or may have.
    inherited
        For functions of other quantities: the flag of any that they use.
    elsewhere
        Values at other points, by what those points are for. Functions of quantities are taken of
        these too, which is how they pass through the same adjustment.
    """

    names: Names
    values: Floats
    limits: Floats
    random: Bools
    inherited: Sequence[str] = ()
    program: Program | None = None
    columns: Ints | None = None
    seed: int = 0
    elsewhere: dict[Hashable, Floats] = field(default_factory=dict)

    def at(
        self, purpose: Hashable, points: Callable[[], Floats], common_seed: bool = False
    ) -> Floats:
        """Return the values at the unconstrained points that `points` makes."""
        if purpose not in self.elsewhere:
            assert self.program is not None
            u = points()
            seeds = self.seed if common_seed else row_seeds(self.seed, len(u))
            try:
                self.elsewhere[purpose] = self.program.constrain(u, self.columns, seeds=seeds)
            except RejectedRow as error:
                raise ComputationError(
                    f"Stan rejects an adjusted draw: {error.reason}. Declare the constraint on the "
                    "parameters, or leave transformed and generated quantities out of `params`."
                ) from None
        _require_finite(self.names, self.elsewhere[purpose], "adjusted draw")
        return self.elsewhere[purpose]

    @cached_property
    def constant(self) -> Bools:
        return np.ptp(self.values, axis=0) <= 1e-13 * np.abs(self.values[0])  # type: ignore[no-any-return]

    def bounds(self, fit: Fit) -> Floats:
        """Return the user's bounds, or where there are none the ones that the model implies."""
        if self.program is None:
            return self.limits
        implied = _implied_bounds(self.program, self.columns, fit.u.mean(axis=0), self.values)
        return np.where(np.isfinite(self.limits), self.limits, implied)

    def derive(self, functions: Mapping[str, Function], flags: Sequence[str]) -> "Quantities":
        """Return functions of these quantities; `flags` are the ones that these have."""

        def apply(values: Floats) -> Floats:
            frame = pd.DataFrame(values, columns=list(self.names))
            return np.column_stack([_column(name, f, frame) for name, f in functions.items()])

        names, values = Names(functions), apply(self.values)
        _require_finite(names, values, "draw")

        def uses(columns: Bools) -> Bools:
            shuffled = np.where(columns, np.roll(self.values, 1, axis=0), self.values)
            return (apply(shuffled) != values).any(axis=0)  # type: ignore[no-any-return]

        inherited = np.full(len(names), "", dtype=object)
        for flag in filter(None, dict.fromkeys(flags)):
            inherited[uses(np.array(flags) == flag)] = flag
        elsewhere = {purpose: apply(points) for purpose, points in self.elsewhere.items()}
        limits = _limits(names, values, {})
        return Quantities(
            names, values, limits, uses(self.random), list(inherited), elsewhere=elsewhere
        )


def select(
    fit: Fit, params: str | Sequence[str] | None, bounds: Bounds | None, seed: int
) -> tuple[Quantities, list[str]]:
    """Return the quantities that `params` names, and notes on any left out of the default."""
    program, saved, notes = fit.program, fit.draws.names, []
    known = program.names if program else saved
    if program:
        fit.parameters  # noqa: B018  A model of another shape is the better error.
    wanted = list(fit.variables) if params is None else params
    columns = known.select([name for name in _listed(wanted) if not _is_empty(program, name)])
    names = known.take(columns)
    values = _values(fit, names, columns, seed)
    if params is None and not (finite := np.isfinite(values).all(axis=0)).all():
        notes.append(f"Left out, as not finite: {listing(names.take(np.flatnonzero(~finite)))}.")
        names, columns, values = (
            names.take(np.flatnonzero(finite)),
            columns[finite],
            values[:, finite],
        )
    if not names:
        raise InputError("There is nothing to report: `params` selects no values.")
    _require_finite(names, values, "draw")
    for name in bounds or {}:
        known.select(name)
    limits = _limits(names, values, bounds or {})
    random = _random(fit, columns, values)
    return Quantities(names, values, limits, random, (), program, columns, seed), notes


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _is_empty(program: Program | None, name: str) -> bool:
    """Say whether `name` is a declared variable with no elements."""
    if program is None or name in program.names.variables:
        return False
    blocks = ("parameters", "transformed parameters", "generated quantities")
    return any(name in program.info[block] for block in blocks)


def _values(fit: Fit, names: Names, columns: Ints, seed: int) -> Floats:
    """Take each quantity from the fit if it was saved, and from the model if not."""
    places = np.array([fit.draws.names.position.get(name, -1) for name in names], np.intp)
    values = np.empty((len(fit.draws), len(names)))
    values[:, places >= 0] = fit.draws.store.columns(places[places >= 0])
    if fit.program and (places < 0).any():
        seeds = row_seeds(seed, len(values))
        values[:, places < 0] = fit.program.constrain(fit.u, columns[places < 0], seeds=seeds)
    return values


def _random(fit: Fit, columns: Ints, values: Floats) -> Bools:
    if fit.program is None:  # Parameters are continuous, so whole numbers were generated.
        whole = (values[:8] % 1 == 0).all(axis=0)
        whole[whole] = (values[:, whole] % 1 == 0).all(axis=0) & (np.abs(values[0, whole]) < 1e5)
        return whole  # type: ignore[no-any-return]
    generated = columns >= fit.program.layout.ends[1]
    if generated.any() and fit.program.has_rng:
        # A rare event needs many tries to show, and is given them only if it stayed hidden.
        suspects = columns[generated]
        discrete = (values[:, generated] % 1 == 0).all(axis=0).any()
        u = fit.u if discrete else fit.u[:8]
        first, second = (
            fit.program.constrain(u, suspects, seeds=row_seeds(s, len(u))) for s in (1, 2)
        )
        generated[generated] = (first != second).any(axis=0)
        return generated
    return np.zeros(len(columns), bool)


def _limits(names: Names, values: Floats, bounds: Bounds) -> Floats:
    limits = np.tile([[-np.inf], [np.inf]], len(names))
    for given, pair in bounds.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"`bounds` needs (lower, upper) for {given!r}, with None for no bound."
            )
        lower, upper = (
            free if end is None else end for end, free in zip(pair, (-np.inf, np.inf), strict=True)
        )
        key = given.replace(" ", "")
        chosen = [
            k
            for k, name in enumerate(names)
            if name == key or name.startswith((f"{key}[", f"{key}."))
        ]
        if (
            not lower < upper
            or (values[:, chosen] < lower).any()
            or (values[:, chosen] > upper).any()
        ):
            raise InputError(f"The draws of {given} do not lie within its `bounds` {tuple(pair)}.")
        limits[:, chosen] = [[lower], [upper]]
    return limits


def _implied_bounds(
    program: Program, columns: Ints | None, centre: Floats, values: Floats
) -> Floats:
    """Find the values at which quantities level off as the unconstrained parameters run away."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (8, len(centre)))
    signs = np.vstack([np.ones(len(centre)), signs])
    signs = np.vstack([signs, -signs])
    ends = []
    for reach in 40, 80:
        far = program.constrain(centre + reach * signs, columns, strict=False)
        ends.append([np.fmin.reduce(far, axis=0), np.fmax.reduce(far, axis=0)])
    with np.errstate(invalid="ignore"):
        level = np.abs(np.subtract(ends[0], ends[1])) < 1e-9 * values.std(axis=0)
    slack = 1e-5 * np.abs(ends[1])
    level &= [
        ends[1][0] - slack[0] <= values.min(axis=0),
        ends[1][1] + slack[1] >= values.max(axis=0),
    ]
    return np.where(level, ends[1], [[-np.inf], [np.inf]])


def _column(name: str, function: Function, frame: pd.DataFrame) -> Floats:
    try:
        column = np.asarray(function(frame), dtype=float)
    except KeyError as error:
        raise InputError(
            f"{name!r} uses {error}, which is not among the result's: {listing(frame.columns)}."
        ) from None
    if column.shape != (len(frame),):
        raise InputError(f"{name!r} must give one number for each draw; got shape {column.shape}.")
    return column


def _require_finite(names: Names, values: Floats, what: str) -> None:
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{names[column]} is not finite: it is {values[row, column]} in {what} {row + 1}."
        )
