"""`BatchTerms`: the part of a target that a batch of data brings to the shared parameters."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.language.flow import union
from pseudopost_py.language.nodes import Variable
from pseudopost_py.language.outcomes import running
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.sharing import Shared
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.stan.target import Term


class BatchTerms(NamedTuple):
    """The likelihood, and the densities and Jacobians of the local parameters.

    It is `terms` plus `slope` · (shared coordinates). Stan gives the Jacobian of all parameters
    or of none. Where that of the shared ones is not linear, it is subtracted by evaluating the
    whole Jacobian again with the local parameters held still. `holds_local` is then true, and the
    terms take 2d coordinates: the point itself, then any feasible point to supply the held values.
    """

    sites: Bools
    terms: list[Term]
    slope: Floats
    holds_local: bool = False


def batch_terms(shared: Shared) -> BatchTerms:
    """Leave out the prior of the shared parameters, with their Jacobian."""
    model, sites = shared.model, _batch_sites(shared)
    variables, slope = model.reading.variables, np.zeros(len(shared.coordinates))
    local = set(shared.local_variables)
    own = [
        n for n in running(model.reading.blocks) if (n.kind, n.name) == ("increment", "jacobian")
    ]
    if mixed := [n for n in own if len({p in local for p in n.children[0].flow.parameters}) > 1]:
        raise InputError(
            f"{model.reading.quoted(mixed[0])} involves both shared and local parameters, so it is "
            "unclear how often it should count. Add the local part to `target` instead."
        )
    if not any(n.children[0].flow.parameters & local for n in own) and all(
        _is_linear(variables[n]) for n in local
    ):
        return BatchTerms(sites, [model.term(sites)], slope)
    whole = model.term(sites, jacobian=True)
    if not own and all(
        _is_linear(variables[n]) or _is_exponential(variables[n]) for n in shared.variables
    ):
        for name, places in shared.names.variables.items():
            slope[places] = -1 if _is_exponential(variables[name]) else 0
        return BatchTerms(sites, [whole], slope)
    # With the local coordinates held, the whole Jacobian is that of the shared parameters, plus a
    # constant, plus the widths by which those stretch the local ones.
    at = np.arange(model.program.size) + model.program.size
    at[shared.coordinates] = shared.coordinates
    nothing = np.zeros(len(sites))
    terms = [whole, model.term(nothing, jacobian=True)._replace(weight=-1.0, coordinates=at)]
    stretched = {each.name for each in model.rewrite.stretched} & local
    for name in (name for name in local if variables[name].type.slots):
        if any(bound.flow.parameters for bound in variables[name].constraints.values()):
            raise InputError(
                f"Declare the parts of the local tuple `{name}` as separate parameters."
            )
    if stretched:
        terms.append(Term(model.program, 1.0, False, at, model.rewrite.weights(nothing, stretched)))
    return BatchTerms(sites, terms, slope, holds_local=True)


def _is_linear(parameter: Variable) -> bool:
    given = parameter.constraints
    stretched = "multiplier" in given and given["multiplier"].flow.parameters
    return parameter.is_unbounded and not stretched


def _is_exponential(parameter: Variable) -> bool:
    """Say whether the log Jacobian is the sum of the coordinates, as under one finite bound."""
    given = parameter.constraints
    single = list(given) in (["lower"], ["upper"]) and parameter.type.is_numeric
    return single and next(iter(given.values())).kind == "number"


def _batch_sites(shared: Shared) -> Bools:
    """Return the likelihood, and the prior terms that involve a local parameter."""
    model, local = shared.model, set(shared.local_variables)
    effects, sites = Effects(model), model.likelihood.copy()
    for site in effects.priors:
        lefts = site.left_parameters
        if site.flow.parameters & local and lefts and not lefts & local:
            raise InputError(
                f"{model.quoted([site])} is the density of the shared {listing(sorted(lefts))}, "
                f"but involves {listing(sorted(site.flow.parameters & local))}, which `shared` "
                "omits. It would count more than once. Share all of these, or only the latter."
            )
        sites[site.number] = bool(site.flow.parameters & local)
    sites |= effects.normalisers(local)
    for site in effects.priors:
        beside = [s for s in effects.priors if s.statement is site.statement and sites[s.number]]
        involved = union(*(each.flow for each in beside)).parameters
        if not (sites[site.number] or site.left_parameters) and site.flow.parameters & involved:
            raise InputError(
                f"It is unclear whether all of {model.quoted([site])} is the density of "
                f"{listing(sorted(involved & local))}, which counts in every batch. If it is, "
                "write its constant with their number from the data, as in `J * log(tau)`. "
                "If not, give the prior of the shared parameters a statement of its own."
            )
    return sites


def omitted_findings(shared: Shared) -> list[Finding]:
    """Point out the local parameters that nothing in the program ties to a group or a row."""
    effects, variables = Effects(shared.model), shared.model.reading.variables
    grouped = effects.learned() | effects.indexed_by_data() | effects.per_row()
    names = [n for n in shared.local_variables if n not in grouped or not variables[n].type.rank]
    text = f"`shared` omits {listing(names)}, which therefore has another value in each batch."
    advice = "If it is the same for all the data, add it there."
    return [warning("not_shared", text, advice)] if names else []


def global_variables(shards: list[Shared]) -> list[str]:
    """Name what is computed from the shared parameters, and from data that all shards agree on."""
    first, found = shards[0], []
    local = {name for shard in shards for name in shard.local_variables}
    for name in first.program.names.variables:
        flow = first.model.reading.variables[name].flow
        if flow.parameters and not flow.parameters & local:
            used = flow.data | flow.counts | flow.extents
            values = ([shard.program.data.get(each, ()) for shard in shards] for each in used)
            found += [name] * all(np.array_equal(each[0], v) for each in values for v in each)
    return found
