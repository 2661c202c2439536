"""Updates that are given the old data and the enlarged data, and so can be exact."""

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.model.sharing import shape_difference
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Term
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Exact
from pseudopost_py.updating.sampling import CHAINS, Density, Sample, Sampler, Start, finite_points
from pseudopost_py.updating.smc import TooFar


def enlarged_update(exact: Exact, new: Program, method: str, count: int) -> Outcome:
    """Go from the posterior on the old data to that on the data of `new`."""
    old = exact.old
    if method == "normal":
        raise InputError(
            '`method="normal"` takes `new_data`: with `all_data` the old rows would count twice.'
        )
    if method == "refit":
        return _refitted(exact, new, count, [])
    if old.parameters != new.parameters:
        difference = shape_difference(old.parameters, new.parameters) or "some parameters vanish"
        if method == "auto":
            return _refitted(exact, new, count, [f"Refitted, since {difference}."])
        raise InputError(
            f"On `all_data`, {difference}, so the old draws cannot be weighted. Use "
            '`method="refit"` or `"auto"`; or, if the additions are new groups, pass them as '
            '`new_data` with `shared`, for `method="normal"`.'
        )
    weights = exact.towards(new)
    try:
        return exact.update(weights, [Term(new), Term(old, -1.0)], new, method, count)
    except TooFar:
        if method != "auto":
            raise
    outcome = _refitted(exact, new, count, [weights.finding, "Too far to temper, so refitted."])
    outcome.diagnostics |= weights.diagnostics
    return outcome


def _refitted(exact: Exact, new: Program, count: int, notes: list[str]) -> Outcome:
    """Run NUTS on the enlarged data, from the old draws of the variables that keep their size."""
    centre, radius = np.zeros(new.size), np.full(new.size, 2.0)
    before = exact.old.layout.unconstrained.variables
    for name, places in new.layout.unconstrained.variables.items():
        if len(before.get(name, ())) == len(places):
            draws = exact.u[:, before[name]]
            centre[places], radius[places] = draws.mean(axis=0), 2 * draws.std(axis=0) + 1e-12
    sample = fit_near(new, centre, radius, count, exact.sampler)
    outcome = Outcome.sampled("refit", new, sample)
    outcome.lp = exact.sampler.rows(Density.of(new).at, sample.u)
    outcome.notes += notes
    return outcome


def fit_near(
    program: Program, centre: Floats, radius: Floats, count: int, sampler: Sampler
) -> Sample:
    """Sample a program's posterior, starting within `radius` of `centre`."""
    density = Density.of(program)
    start = Start(finite_points(density, centre, radius, CHAINS, sampler.rng), radius / 2)
    return sampler.sample(density, sampler.settle(density, start), count)
