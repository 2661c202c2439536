"""Updates that are given the old data and the enlarged data, and so can be exact."""

from pseudopost_py.errors import InputError, option
from pseudopost_py.findings import note
from pseudopost_py.model import Model, Term, shape_difference
from pseudopost_py.updating.exact import Exact
from pseudopost_py.updating.result import Outcome


def enlarged_update(exact: Exact, model: Model, method: str, count: int) -> Outcome:
    """Go from the posterior on the old data to that on the data of `model`."""
    old, new = exact.old, model.program
    if method == "normal":
        raise InputError(
            f"{option('method', 'normal')} takes `new_data`: with `all_data` the old rows would "
            "count twice."
        )
    if old.parameters == new.parameters:
        return exact.update([Term(new), Term(old, -1.0)], model, method, count)
    difference = shape_difference(old.parameters, new.parameters) or "some parameters vanish"
    if method not in ("auto", "refit"):
        raise InputError(
            f"On `all_data`, {difference}, so the old draws cannot be weighted. Use "
            f"{option('method', 'refit')}; or, if the additions are new groups, pass them as "
            f"`new_data` with `shared`, for {option('method', 'normal')}."
        )
    outcome = exact.refitted(model, count)
    outcome.findings.append(note("refitted", f"Refitted, since {difference}."))
    return outcome
