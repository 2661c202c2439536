"""The quantities that a table reports, at the draws and at whatever other points are needed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.thresholds import MOST_EFFECTS_SHOWN
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.model import Program, RejectedRow, row_seeds
from pseudopost_py.model.bounds import bounds_of
from pseudopost_py.model.variables import random_variables, written_variables
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.regression import are_whole_numbers, varies
from pseudopost_py.results import Labels, Options
from pseudopost_py.results.columns import without_rows
from pseudopost_py.results.result import Functions, evaluated
from pseudopost_py.stan.names import Names, variable_of

Bounds = Mapping[str, tuple[float | None, float | None]]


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
        these too, and of each method's adjusted draws; NaN where those cannot be combined.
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
    labels: Labels = field(default_factory=Labels)

    def at(self, purpose: Hashable, points: Callable[[], Floats]) -> Floats:
        """Return the values at the unconstrained points that `points` makes, with one seed."""
        if purpose not in self.elsewhere:
            self.elsewhere[purpose] = self.recomputed(points(), self.seed)
        _require_finite(self.names, self.elsewhere[purpose], "adjusted draw")
        return self.elsewhere[purpose]

    def recomputed(self, u: Floats, seed: int | None = None, strict: bool = True) -> Floats:
        """Return the values at unconstrained points, each with its own seed unless one is given."""
        assert self.program is not None
        seeds = row_seeds(self.seed, len(u)) if seed is None else seed
        try:
            return self.program.constrain(u, self.columns, seeds=seeds, strict=strict)
        except RejectedRow as error:
            raise ComputationError(
                f"Stan rejects an adjusted draw: {error.reason}. Declare the constraint on the "
                "parameters, or leave transformed and generated quantities out of `params`."
            ) from None

    @property
    def are_free(self) -> bool:
        """Whether all are parameters, with no constraint that ties scalars together."""
        assert self.program is not None and self.columns is not None
        return len(self.program.parameters) == self.program.size > int(self.columns.max())

    @property
    def can_be_recomputed(self) -> bool:
        return bool(self.program or self.inherited)

    @cached_property
    def discrete(self) -> Bools:
        return are_whole_numbers(self.values)

    @cached_property
    def constant(self) -> Bools:
        return ~varies(np.ptp(self.values, axis=0), self.values[0])

    def bounds(self) -> Floats:
        """Return the user's bounds, or where there are none the ones that the model implies."""
        if self.program is None:
            return self.limits
        implied = bounds_of(self.program, self.names)
        return np.where(np.isfinite(self.limits), self.limits, implied)

    def derive(
        self,
        functions: Functions,
        flags: Sequence[str],
        adjusted: Mapping[Hashable, tuple[Floats, Bools]],
    ) -> Quantities:
        """Return functions of these quantities, which have these `flags`.

        `adjusted` has sets of adjusted draws, and which of their columns were scaled alone.
        """

        shown = list(self.labels.of(self.names))

        def apply(values: Floats) -> Floats:
            return evaluated(functions, pd.DataFrame(values, columns=shown))

        values, names = apply(self.values), Names(functions)
        _require_finite(names, values, "draw")

        def uses(columns: Bools) -> Bools:
            """Say which functions change when these quantities are taken from another draw."""
            if not columns.any():
                return np.zeros(len(names), bool)
            shuffled = np.where(columns, np.roll(self.values, 1, axis=0), self.values)
            changed: Bools = (apply(shuffled) != values).any(axis=0)
            return changed

        inherited = np.full(len(names), "", dtype=object)
        for flag in filter(None, dict.fromkeys(flags)):
            inherited[uses(np.array(flags) == flag)] = flag
        elsewhere = {key: apply(at) for key, at in self.elsewhere.items() if key not in adjusted}
        random, limits = uses(self.random), _limits(names, values, {}, {})
        for key, (draws, alone) in adjusted.items():
            with np.errstate(all="ignore"):  # Without a model, draws may pass an unknown bound.
                elsewhere[key] = np.where(apart := uses(alone), np.nan, apply(draws))
            random |= apart & are_whole_numbers(values)
        return Quantities(names, values, limits, random, list(inherited), elsewhere=elsewhere)


def select(
    fit: Fit, options: Options, bounds: Bounds | None, effects: Sequence[str] = ()
) -> tuple[Quantities, list[Finding]]:
    """Return the quantities that `params` names, and notes on any left out of the default."""
    program, saved, notes = fit.program, fit.draws.names, list[Finding]()
    known = program.names if program else saved
    if program:
        fit.parameters  # noqa: B018  A model of another shape is the better error.
    params, labels, seed = options.named, options.naming, options.seed
    wanted = params
    if not params:
        wanted, notes = _by_default(fit)
        wanted, more = _effects_last(fit, wanted, effects)
        notes += more
    columns = known.select([name for name in wanted if not _is_empty(program, name)])
    names = known.take(columns)
    values = _values(fit, names, columns, seed)
    if not params and not (finite := np.isfinite(values).all(axis=0)).all():
        notes.append(_left_out(fit, names.take(np.flatnonzero(~finite)), values[:, ~finite]))
        names, columns, values = known.take(columns[finite]), columns[finite], values[:, finite]
    if not names:
        why = " ".join(each.text for each in notes) or f"{option('params')} selects no values."
        raise InputError(f"There is nothing to report. {why}")
    _require_finite(names, values, "draw")
    chosen = {given: known.take(labels.select(given, known)) for given in bounds or {}}
    limits = _limits(names, values, bounds or {}, chosen)
    random = _random(program, names, values)
    return Quantities(names, values, limits, random, (), program, columns, seed, {}, labels), notes


def _left_out(fit: Fit, names: Names, values: Floats) -> Finding:
    """Account for columns that are not always finite. A gap in a table is a lost value."""
    partly = np.isfinite(values).any(axis=0)
    if (gaps := np.isnan(values) & partly).any() and fit.draws.is_table:
        row, column = np.argwhere(gaps)[0]
        raise InputError(
            f"{names[column]} is missing in draw {row + 1}. Restore the value, or name the "
            f"quantities that you want in {option('params')}."
        )
    text = f"Left out, as not finite: {listing(names)}."
    return warning("not_finite", text) if partly.any() else note("left_out", text)


def _is_empty(program: Program | None, name: str) -> bool:
    """Say whether `name` is a declared variable with no elements."""
    return bool(
        program
        and name in written_variables(program.source)
        and name not in program.names.variables
    )


def _values(fit: Fit, names: Names, columns: Ints, seed: int) -> Floats:
    """Take each quantity from the fit if it was saved, and from the model if not."""
    places = np.array([fit.draws.names.position.get(name, -1) for name in names], np.intp)
    values = np.empty((len(fit.draws), len(names)))
    values[:, places >= 0] = fit.draws.store.columns(places[places >= 0])
    if fit.program and (places < 0).any():
        seeds = row_seeds(seed, len(values))
        values[:, places < 0] = fit.program.constrain(fit.u, columns[places < 0], seeds=seeds)
    return values


def _by_default(fit: Fit) -> tuple[list[str], list[Finding]]:
    """Name the parameters, and the intercepts that brms reports in place of its centred ones."""
    if fit.program is None:
        names = [name for name in fit.variables if name != "lprior"]
        is_arviz = fit.draws.coords and (fit.log_lik_is_apart or fit.name_lli in fit.draws.coords)
        return without_rows(fit.draws, names, max(fit.log_lik.shape)) if is_arviz else (names, [])
    generated = fit.program.info["generated quantities"]
    intercepts = [n for n in generated if n.startswith("b_") and n.endswith("_Intercept")]
    return [*fit.variables, *intercepts], []


def _effects_last(
    fit: Fit, names: list[str], effects: Sequence[str]
) -> tuple[list[str], list[Finding]]:
    """Put the random effects after the other variables, or leave them out if they are many."""
    first, last = ([name for name in names if (name in effects) == kind] for kind in (False, True))
    count = sum(len(fit.variables[name]) for name in last)
    if count <= MOST_EFFECTS_SHOWN or not first:
        return first + last, []
    text = f"Left out: the {count} random effects {listing(last)}."
    return first, [note("left_out", text, f"Name them in {option('params')} to see them.")]


def _random(program: Program | None, names: Names, values: Floats) -> Bools:
    if program is None:
        return are_whole_numbers(values)
    random = random_variables(program)
    return np.array([variable_of(name) in random for name in names])


def _limits(names: Names, values: Floats, bounds: Bounds, meant: Mapping[str, Names]) -> Floats:
    """Return the (2, k) bounds that the user gave for the scalars `meant`, if the draws agree."""
    limits = np.tile([[-np.inf], [np.inf]], len(names))
    for given, pair in bounds.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"`bounds` needs (lower, upper) for {given!r}, with None for no bound."
            )
        lower, upper = (
            free if end is None else end for end, free in zip(pair, (-np.inf, np.inf), strict=True)
        )
        chosen = [names.position[name] for name in meant[given] if name in names.position]
        if (
            not lower < upper
            or (values[:, chosen] < lower).any()
            or (values[:, chosen] > upper).any()
        ):
            raise InputError(f"The draws of {given} do not lie within its `bounds` {tuple(pair)}.")
        limits[:, chosen] = [[lower], [upper]]
    return limits


def _require_finite(names: Names, values: Floats, what: str) -> None:
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"{names[column]} is not finite: it is {values[row, column]} in {what} {row + 1}."
        )
