"""Which of a program's variables a posterior keeps and reports, and their values at its draws."""

from collections.abc import Collection, Sequence

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.errors import listing, option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.model import Program
from pseudopost_py.model.bounds import bounds_of
from pseudopost_py.model.variables import row_variables
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.sampling import Density
from pseudopost_py.stan.names import Names

MOST_REPORTED = 100  # elements; a longer computed variable would bury the parameters in the table.


def kept_columns(program: Program, params: Sequence[str], without: str | None = None) -> Ints:
    """Return the parameters, which a next step needs, and `params`; or else all but `without`."""
    names = program.names
    if params:
        return np.union1d(np.arange(len(program.parameters)), names.select(params))
    return np.setdiff1d(np.arange(len(names)), names.variables.get(without or "", []))


def reported_by_default(
    program: Program, names: Names, shared: Collection[str] = ()
) -> tuple[list[str], list[Finding]]:
    """Return those of `names` that a table has when there are no `params`, and a note on the rest.

    It has the parameters and the `shared` variables, and of the others those that are short.
    """
    always, by_row = {*program.parameters.variables, *shared}, row_variables(program)
    reported, left_out = list[str](), list[str]()
    for name, columns in names.variables.items():
        if name not in always and (name.startswith("log_lik") or name in ("lprior", "lp__")):
            continue
        is_long = name in by_row or len(columns) > MOST_REPORTED
        (left_out if is_long and name not in always else reported).append(name)
    text, advice = f"The table leaves out {listing(left_out)}.", f"See {option('params')}."
    return reported, [note("left_out", text, advice)] if left_out else []


def declared_bounds(program: Program, names: Names) -> dict[str, Floats]:
    """Return the lower and upper bound of each of the program's parameters that has one."""
    own = names.take(names.columns_of(program.parameters.variables))
    pairs = zip(own, bounds_of(program, own).T, strict=True)
    return {name: ends for name, ends in pairs if np.isfinite(ends).any()}


def without_rows(draws: Draws, names: Sequence[str], rows: int) -> tuple[list[str], list[Finding]]:
    """Leave out an ArviZ fit's variables with an entry for each of the data's `rows`.

    PyMC and Bambi save such deterministic quantities, as `mu`, among the parameters.
    """
    sizes = {name: map(len, draws.coords.get(name, {}).values()) for name in names}
    left_out = [name for name in names if rows in sizes[name]]
    if len(left_out) in (0, len(names)):
        return list(names), []
    text = f"The table leaves out {listing(left_out)}, with an entry for each row of the data."
    found = note("left_out", text, f"See {option('params')}.")
    return [name for name in names if name not in left_out], [found]


def output(
    density: Density, u: Floats, columns: Ints, rng: np.random.Generator
) -> tuple[Floats, list[Finding]]:
    """Run the program's blocks at the draws. As in CmdStan, failed generated quantities are NaN."""
    values = density.constrain(u, columns, rng)
    if not len(failed := np.flatnonzero(np.isnan(values[:, 0]))):
        return values, []
    earlier = columns < density.program.layout.ends[1]
    rows = density.repeated(len(u)).take(failed)
    values[failed[:, None], np.flatnonzero(earlier)] = rows.constrain(
        u[failed], columns[earlier], rng
    )
    text = (
        f"Stan rejected the generated quantities of {len(failed)} draws, first draw "
        f"{failed[0] + 1}. They are NaN there; the parameters are not affected."
    )
    return values, [warning("rejected_quantities", text)]
