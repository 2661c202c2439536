"""Updates that are given the old data and the enlarged data, and so can be exact."""

import numpy as np

from pseudopost_py.errors import InputError, option
from pseudopost_py.findings import note
from pseudopost_py.model import Program, Term, shape_difference
from pseudopost_py.sampling import Density
from pseudopost_py.sampling.tempering import TooFar
from pseudopost_py.sampling.thresholds import INIT_RADIUS
from pseudopost_py.updating.result import Outcome
from pseudopost_py.updating.reweight import Exact


def enlarged_update(exact: Exact, new: Program, method: str, count: int) -> Outcome:
    """Go from the posterior on the old data to that on the data of `new`."""
    old = exact.old
    if method == "normal":
        raise InputError(
            f"{option('method', 'normal')} takes `new_data`: with `all_data` the old rows would "
            "count twice."
        )
    if method == "refit":
        return _refitted(exact, new, count, "that was asked for")
    if old.parameters != new.parameters:
        difference = shape_difference(old.parameters, new.parameters) or "some parameters vanish"
        if method == "auto":
            return _refitted(exact, new, count, difference)
        raise InputError(
            f"On `all_data`, {difference}, so the old draws cannot be weighted. Use "
            f"{option('method', 'refit')}; or, if the additions are new groups, pass them as "
            f"`new_data` with `shared`, for {option('method', 'normal')}."
        )
    weighted = exact.towards(new)
    try:
        return exact.update(weighted, [Term(new), Term(old, -1.0)], new, method, count)
    except TooFar:
        if method != "auto":
            raise
    return weighted.given_up_for(_refitted(exact, new, count, "it is too far to temper"))


def _refitted(exact: Exact, new: Program, count: int, reason: str) -> Outcome:
    """Run NUTS on the enlarged data, from the old draws of the variables that keep their size."""
    centre, radius = np.zeros(new.size), np.full(new.size, INIT_RADIUS)
    before = exact.old.layout.unconstrained.variables
    for name, places in new.layout.unconstrained.variables.items():
        if len(before.get(name, ())) == len(places):
            draws = exact.u[:, before[name]]
            centre[places], radius[places] = draws.mean(axis=0), 2 * draws.std(axis=0) + 1e-12
    density, sampler = Density.of(new), exact.sampler
    run = sampler.sample(density, sampler.near(density, centre, radius), count)
    outcome = Outcome.sampled("refit", new, run, count)
    outcome.lp = sampler.map(density.log_density, outcome.u)
    outcome.findings.append(note("refitted", f"Refitted, since {reason}."))
    return outcome
