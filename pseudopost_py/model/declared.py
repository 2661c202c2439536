"""Check a program's own `log_lik` against the terms of its likelihood."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model.effects import Effects
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.target import Target

if TYPE_CHECKING:
    from pseudopost_py.model.model import Model

# The share of a sum's spread by which another may differ from it: enough for the rounding of a
# saved `log_lik`, or for `Phi_approx` in place of `Phi`, and too little to move a standard error.
_TOLERANCE = 5e-3


class Agreement(NamedTuple):
    """The terms of `sites` add up to `scale` times the summed units, plus a constant.

    Attributes
    ----------
    sites
        None if the units have an entry for each group of some random effects, and are no such sum.
    partial
        Whether the units are one module's, and leave other outcomes out.
    integrated
        The random effects that the units have integrated out, or hold the density of.
    unconfirmed
        Data that may multiply the likelihood, where the factor could not be measured.
    """

    sites: Bools | None
    scale: float = 1.0
    partial: bool = False
    integrated: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()


def multiple(values: Floats, totals: Floats) -> float | None:
    """Return m if `values` is m · `totals` plus a constant, with m > 0."""
    finite = np.isfinite(values)
    if not (finite.any() and np.isfinite(totals[finite]).all() and np.ptp(totals[finite]) > 0):
        return None
    x, y = (each[finite] - each[finite].mean() for each in (totals, values))
    slope = float(x @ y / (x @ x))
    if not (slope > 0 and np.std(y - slope * x) < _TOLERANCE * np.std(y)):
        return None
    return slope


def _coefficients(columns: Floats, total: Floats) -> Floats:
    """Regress `total` on the columns; return coefficients that add up to it, if any do."""
    centred = np.nan_to_num(columns - columns.mean(axis=0), posinf=0, neginf=0)
    spread = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    fitted: Floats = np.linalg.lstsq(centred / spread, np.nan_to_num(total - total.mean()))[0]
    return fitted / spread


def held_by_log_lik(model: "Model", certain: Bools, doubtful: Bools) -> Bools:
    """Return those of the `doubtful` sites that `log_lik` holds, beside the `certain` ones."""
    assert model.declared_total is not None
    totals = model.totals
    columns = np.column_stack([totals[:, certain].sum(axis=1), totals[:, doubtful]])
    held = np.abs(_coefficients(columns, model.declared_total)) * columns.std(axis=0)
    settled = np.zeros_like(certain)
    settled[doubtful] = held[1:] > _TOLERANCE * model.declared_total.std()
    return settled


def agreement(model: "Model", total: Floats) -> Agreement:
    """Return how a `log_lik` with this `total` at the model's points stands to the likelihood.

    Refuses one that differs in any but the documented ways.
    """
    likelihood, doubtful = model.roles
    if scale := multiple(model.totals[:, likelihood].sum(axis=1), total):
        return Agreement(likelihood, scale, partial=bool(doubtful.any()))
    if model.declared:
        module = _module_of(model, model.declared.name)
        if scale := multiple(model.totals[:, module].sum(axis=1), total):
            return Agreement(module, scale, partial=True)
    if found := _by_group(model):
        return found
    raise _refusal(model, total)


def _module_of(model: "Model", name: str) -> Bools:
    """Return the likelihood's statements whose outcomes the variable `name` depends on."""
    used, sites = model.reading.variables[name].flow.data, model.rewrite.sites
    likelihood = model.roles[0]
    own = {s.statement for s in model.sites(likelihood) if used & set(model.outcomes_of(s))}
    return likelihood & [site.statement in own for site in sites]


def _left_out(model: "Model") -> list[str]:
    """Name the data whose values the likelihood uses, and `log_lik` does not."""
    if model.declared is None:
        return []
    used = model.reading.variables[model.declared.name].flow.data
    return sorted(model.flow(model.likelihood).values - used)


def _by_group(model: "Model") -> Agreement | None:
    """Recognise a `log_lik` that has integrated random effects out, or holds their density.

    As the effects alone move, the first stays still, and the second changes as the target does.
    """
    effects, declared = Effects(model), model.declared
    left_out = _left_out(model)
    if set(left_out) & model.reading.containers:
        return None
    if declared is None:  # Only the saved values are at hand, so the effects cannot be moved.
        names = effects.conditioning(effects.random())
        return Agreement(None, integrated=tuple(names)) if names else None
    integrated, scale = [], None
    columns = model.program.layout.unconstrained.variables
    for name in effects.conditioning(effects.random(declared, declared.shape)):
        u = np.tile(model.points[0], (len(model.points), 1))
        u[:, columns[name]] = model.points[:, columns[name]]
        entries = declared.total(u)
        conditional, joint = (
            Target([model.term(sites)], constants=True).log_density(u, strict=False)
            for sites in (model.likelihood, np.ones(len(model.likelihood), bool))
        )
        if not np.ptp(entries) or (scale := multiple(joint, entries)):
            integrated.append(name)
        elif not multiple(conditional, entries):
            return None
    if not integrated:
        return None
    data = model.program.data
    factors = [
        n for n in left_out if model.reading.variables[n].type.base == "real" and data[n] != 1
    ]
    return Agreement(None, scale or 1.0, False, tuple(integrated), () if scale else tuple(factors))


def _refusal(model: "Model", total: Floats) -> InputError:
    """Name the statements that `log_lik` gives another weight than the rest of the likelihood."""
    sites, count = model.sites(model.runs), model.declared.size if model.declared else 0
    left_out = {
        name for name in _left_out(model) if np.size(model.program.data.get(name, ())) >= count
    }
    statements = list(dict.fromkeys(site.statement for site in sites))
    members = [[site for site in sites if site.statement is each] for each in statements]
    columns = np.column_stack(
        [model.totals[:, [s.number for s in each]].sum(axis=1) for each in members]
    )
    weights, wanted = (
        _coefficients(columns, total),
        np.array([any(model.likelihood[s.number] for s in each) for each in members]),
    )
    culprits = [
        site for site in sites if model.likelihood[site.number] and site.flow.values & left_out
    ]
    if not culprits and len(statements) + 2 < len(total) and multiple(columns @ weights, total):
        usual = weights[wanted].max()
        odd = np.abs(weights - usual * wanted) * columns.std(axis=0) > _TOLERANCE * total.std()
        culprits = [each[0] for each, differs in zip(members, odd, strict=True) if differs]
    name = model.name_lli or "log_lik"
    data = f", which uses {listing(sorted(left_out))}" if left_out else ""
    advice = f"pass {option('name_lli', None)}" if model.declared else "leave it out"
    return InputError(
        f"`{name}` is not what was fitted: it differs from "
        f"{model.quoted(culprits or model.sites(model.likelihood & model.runs))}{data}. Make it "
        f"hold each unit's whole share of the likelihood and no prior, or {advice} to take the "
        "units from the model block."
    )
