"""Show how a program is read, and give each unit's log-likelihood."""

import numpy as np
import pandas as pd

from pseudopost_py.draws import FitLike, as_draws
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.findings import warn
from pseudopost_py.language.sites import Site
from pseudopost_py.model import identity
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.model.traced import NoUnits
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.progress import showing_progress
from pseudopost_py.stan.data import DataLike
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target, Term

COLUMNS = ["line", "statement", "role", "observed", "terms"]


def explain_model(
    model: ModelLike,
    data: DataLike | None = None,
    *,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    progress: bool = True,
) -> pd.DataFrame:
    """Say which statements of a program are likelihood and which are prior, on these data.

    Parameters
    ----------
    model, data
        The program (a `CmdStanModel` or a path) and its data (a mapping or a JSON path).
    observed
        The outcomes, if the program leaves that unclear.
    name_lli
        The variable that declares the units, if the program has it.

    Returns
    -------
    pandas.DataFrame
        A row for each statement that adds to the target, or two if it has terms of both roles:
        its `line`, the `statement`, its `role`, what it has `observed`, and how many `terms` it
        makes. For a program with `#include`, a `file` column follows. `attrs` holds the number of
        `units`, or None if there are none, and `notes` that say what they are, or why not.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> table = pp.explain_model(pp.bundled_model("logistic"), pp.simulate_groups(5, 20))
    >>> table[["role", "observed", "terms"]]
             role observed  terms
    0  likelihood        y    100
    1       prior               1
    2       prior               3
    """
    with (
        showing_progress("Reading the program", progress),
        Model.open(model, data, None, observed, name_lli) as opened,
    ):
        table = _statements(opened.checked())
        try:
            units = opened.pointwise
            table.attrs.update(units=units.size, notes=[opened.summary()])
        except NoUnits as reason:
            table.attrs.update(units=None, notes=[opened.summary(), str(reason)])
    return table


def _statements(model: Model) -> pd.DataFrame:
    source, counts = model.program.source, model.traced.counts
    groups: dict[tuple[int, tuple[int, int], bool], list[Site]] = {}
    for site in model.sites(model.runs & (counts > 0)):
        key = site.statement.line, site.statement.span, bool(model.likelihood[site.number])
        groups.setdefault(key, []).append(site)
    rows = []
    for (line, _, is_likelihood), sites in sorted(groups.items()):
        outcomes = dict.fromkeys(
            n for site in sites if is_likelihood for n in model.outcomes_of(site)
        )
        role, place = "likelihood" if is_likelihood else "prior", source.place(line)
        text, terms = model.reading.text(sites[0].statement), sum(counts[s.number] for s in sites)
        rows.append((place.line, text, role, ", ".join(outcomes), terms, place.file))
    table = pd.DataFrame(rows, columns=[*COLUMNS, "file"])
    return table if len({place.file for place in source.places}) > 1 else table[COLUMNS]


def pointwise_log_lik(
    fit: FitLike,
    *,
    model: ModelLike,
    data: DataLike | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    progress: bool = True,
) -> Floats:
    """Return each unit's log-likelihood in each draw, as loo and ArviZ want it.

    The values come from the model block, with their constants, weights and factors. If the program
    has a `log_lik`, that is checked against the model block and returned; `name_lli=None` ignores
    it. The arguments are those of `adjust_pseudo_posterior`.

    Returns
    -------
    numpy.ndarray
        (draws, units), chain after chain. Where the units are the cells of a table, that table's
        axes take the place of the second.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(5, 20)
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> pp.pointwise_log_lik(fit, model=model, data=data, name_lli=None).shape
    (2000, 100)
    """
    draws = as_draws(fit)
    if draws.origin == "adjusted":
        raise InputError("These draws are adjusted. Pass the original fit.")
    warn(draws.findings)
    with (
        showing_progress("Log-likelihood", progress),
        Model.open(model, data, draws.seed, observed, name_lli) as opened,
    ):
        program, u = opened.program, unconstrain_draws(opened.program, draws)
        if identity.compare_lp(program, draws, u) is None and draws.origin == "mcmc":
            gradients = Target([Term(program)]).gradient(u, strict=False)[1]
            identity.compare_gradient(program, draws, gradients)
        opened.near(u)
        return _in_shape(opened.pointwise, u)


def _in_shape(units: Pointwise, u: Floats) -> Floats:
    values = units.at(u)
    if (rejected := np.isnan(values).any(axis=1)).any():
        raise ComputationError(f"The log-likelihood is undefined in draw {rejected.argmax() + 1}.")
    shape = [size for size in units.shape if size > 1] or [1]
    return values.reshape(len(u), *shape, order="F")
