"""Decide which sites are likelihood on given data, or refuse and say what would decide it."""

from typing import TYPE_CHECKING

import numpy as np

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.language.flow import NameSet, flow_of
from pseudopost_py.language.outcomes import running
from pseudopost_py.model.compiling import R_CONVENTIONS
from pseudopost_py.model.declared import held_by_log_lik
from pseudopost_py.model.roles import Role, Roles
from pseudopost_py.numerics.arrays import Bools

if TYPE_CHECKING:
    from pseudopost_py.model.model import Model


class NoLikelihood(InputError):
    """No term of the likelihood runs on these data."""


def observed_in(model: Model) -> NameSet:
    """Return the observed variables.

    A program of bare losses shows none by itself. They are then the data that its `log_lik` uses
    or, under R pseudopost's convention, those of the losses that `use_priors` does not switch off.
    """
    reading = model.reading
    if reading.observed.names or reading.named:
        return reading.observed.names
    unswitched = np.array(["use_priors" not in s.flow.data for s in model.rewrite.sites], bool)
    bare = np.array([not site.densities for site in model.rewrite.sites], bool)
    if model.declared:
        flow = reading.variables[model.declared.name].flow
    elif model.saved is not None or not unswitched.all():
        flow = model.flow(unswitched & bare)
    else:
        return frozenset()
    return flow.data & reading.containers or flow.values - set(R_CONVENTIONS)


def find_roles(model: Model) -> tuple[Bools, Bools]:
    """Return which sites are known to be likelihood, and which of the others are in doubt."""
    _refuse_jacobians_of_outcomes(model)
    sites = model.rewrite.sites
    roles = Roles(model.reading, sites, model.sites(model.runs), model.observed)
    chosen, doubtful = (
        np.array([roles.of[site] is role for site in sites], bool)
        for role in (Role.LIKELIHOOD, Role.DOUBT)
    )
    doubtful &= model.runs | [bool(site.statement.flow.parameters) for site in sites]
    if doubtful.any() and model.declared_total is not None:
        # A doubtful term is likelihood if `log_lik` holds it. If not, it stays in doubt, unless
        # it may be the density of random effects, which a `log_lik` rightly leaves out.
        chosen |= held_by_log_lik(model, chosen, doubtful)
        doubtful &= ~chosen & [not roles.may_be_a_density_of_effects(site) for site in sites]
    if not ((chosen & model.runs).any() or (_has_no_rows(model) and not doubtful.any())):
        reversed_density = any(site.densities for site in model.sites(doubtful))
        raise unclear(model, doubtful) if reversed_density else no_likelihood(model)
    _refuse_ignored_names(model, chosen | doubtful)
    return chosen, doubtful


def _refuse_ignored_names(model: Model, likelihood: Bools) -> None:
    """Refuse a name in `observed=` that only priors use, as `x` is in `theta ~ normal(x, 1)`."""
    ignored = set(model.named or ()) - flow_of(model.sites(likelihood)).data
    if sites := [site for site in model.sites(model.runs) if site.flow.values & ignored]:
        raise InputError(
            f"`observed` names {listing(sorted(ignored))}, but {model.quoted(sites)} is a density "
            "of parameters, and so a prior. If it is likelihood, write the data on its left side."
        )


def _refuse_jacobians_of_outcomes(model: Model) -> None:
    for node in running(model.reading.blocks):
        is_jacobian = node.kind == "increment" and node.name == "jacobian"
        if is_jacobian and node.children[0].flow.elementwise & model.observed:
            raise InputError(
                f"{model.reading.quoted(node)} depends on the outcome, so it is part of the "
                "likelihood. Add it to `target` in the model block."
            )


def _has_no_rows(model: Model) -> bool:
    """Say whether the data are an empty batch, which rightly has no likelihood."""
    used = flow_of(model.rewrite.sites).data & model.reading.containers
    empty = {name for name in used if not np.size(model.program.data.get(name, ()))}
    return bool(empty) and (model.observed or model.flow(model.runs).data & used) <= empty


def no_likelihood(model: Model) -> InputError:
    """Return the refusal of a program in which no term is known to be likelihood."""
    bare = model.runs & [not site.densities for site in model.rewrite.sites]
    data = model.flow(model.runs if model.observed else bare).data
    candidates = sorted(data & model.reading.containers or data)
    if model.observed or not candidates:
        return NoLikelihood(
            f"On these data the model has no likelihood: no term that runs depends on "
            f"{listing(sorted(model.observed)) or 'an observation'}. Is it switched off, as by "
            "brms's `prior_only`?"
        )
    sites = [site for site in model.sites(bare) if site.flow.data & set(candidates)]
    return InputError(
        f"No data are on the left of a density, so it is unclear what {model.quoted(sites)} "
        f"observes. Name the outcomes with {option('observed')}, from: {listing(candidates)}."
    )


def unclear(model: Model, doubtful: Bools) -> InputError:
    """Return the refusal of terms that could be either, with the argument that settles them."""
    flow, observed = model.flow(doubtful), sorted(model.observed)
    others = sorted(
        (flow.data & model.reading.containers or flow.counts or flow.values) - model.observed
    )
    as_likelihood = f"pass {option('observed', [*observed, *others])}"
    as_prior = "write it as a density of the parameters"
    if not model.reading.named and others and observed:
        as_prior = f"pass {option('observed', observed)}"
    return InputError(
        f"It is unclear whether {model.quoted(model.sites(doubtful))} is likelihood or prior. If "
        f"it is likelihood, {as_likelihood}. If it is prior, {as_prior}."
    )
