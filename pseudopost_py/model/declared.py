"""Check a program's own `log_lik` against the terms of its likelihood."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.thresholds import LOG_LIK_TOLERANCE, SPARE_POINTS
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.target import Target

if TYPE_CHECKING:
    from pseudopost_py.model.model import Model


class Agreement(NamedTuple):
    """How `log_lik` relates to the terms: those of `sites` sum to `scale` · Σ log_lik + constant.

    Attributes
    ----------
    sites
        None if `log_lik` has an entry for each group of some random effects, and is no such sum.
    partial
        Whether it covers one module only, and leaves other outcomes out.
    integrated
        The random effects that it has integrated out, or whose density it includes.
    unconfirmed
        Real scalars in the data that may multiply the likelihood, if `scale` could not be measured.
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
    if not (slope > 0 and np.std(y - slope * x) < LOG_LIK_TOLERANCE * np.std(y)):
        return None
    return slope


def _coefficients(columns: Floats, total: Floats) -> Floats:
    """Return the least-squares slopes of `total` on the columns, with an intercept."""
    centred = np.nan_to_num(columns - columns.mean(axis=0), posinf=0, neginf=0)
    spread = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    fitted: Floats = np.linalg.lstsq(centred / spread, np.nan_to_num(total - total.mean()))[0]
    return fitted / spread


def held_by_log_lik(model: Model, certain: Bools, doubtful: Bools) -> Bools:
    """Return the `doubtful` sites that `log_lik` includes, by regressing its sum on theirs."""
    assert model.declared_total is not None
    totals = model.totals
    columns = np.column_stack([totals[:, certain].sum(axis=1), totals[:, doubtful]])
    held = np.abs(_coefficients(columns, model.declared_total)) * columns.std(axis=0)
    settled = np.zeros_like(certain)
    settled[doubtful] = held[1:] > LOG_LIK_TOLERANCE * model.declared_total.std()
    return settled


def agreement(model: Model, total: Floats) -> Agreement:
    """Relate a `log_lik`, whose sum at the model's points is `total`, to the likelihood.

    Refuses one that differs in any but the ways that docs/programs.md lists.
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


def _module_of(model: Model, name: str) -> Bools:
    """Return the likelihood's sites in the statements whose outcomes the variable `name` uses."""
    used, sites = model.reading.variables[name].flow.data, model.rewrite.sites
    likelihood = model.roles[0]
    own = {s.statement for s in model.sites(likelihood) if used & set(model.outcomes_of(s))}
    return likelihood & [site.statement in own for site in sites]


def _left_out(model: Model) -> list[str]:
    """Name the data whose values the likelihood uses, and `log_lik` does not."""
    if model.declared is None:
        return []
    used = model.reading.variables[model.declared.name].flow.data
    return sorted(model.flow(model.likelihood).values - used)


def _by_group(model: Model) -> Agreement | None:
    """Recognise a `log_lik` that has integrated random effects out, or includes their density.

    When only the effects vary, the first kind is constant and the second follows the joint density.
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


def _refusal(model: Model, total: Floats) -> InputError:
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
    weights = _coefficients(columns, total)
    wanted = np.array([any(model.likelihood[s.number] for s in each) for each in members])
    culprits = [
        site for site in sites if model.likelihood[site.number] and site.flow.values & left_out
    ]
    identified = len(statements) + SPARE_POINTS < len(total)
    if not culprits and identified and multiple(columns @ weights, total):
        usual = weights[wanted].max()
        gaps = np.abs(weights - usual * wanted) * columns.std(axis=0)
        odd = gaps > LOG_LIK_TOLERANCE * total.std()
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
