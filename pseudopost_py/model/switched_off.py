"""Is a module two switched off by its data, where no outcome has been named as suspect?"""

from collections.abc import Collection

from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.language.flow import flow_of
from pseudopost_py.language.sites import Site
from pseudopost_py.model.likelihood import NoLikelihood
from pseudopost_py.model.model import Model
from pseudopost_py.stan.program import Program


def switched_off(model: Model, sites: list[Site]) -> InputError:
    """Return the refusal of a module two whose `sites` do not run."""
    return InputError(
        f"Module two is switched off: on these data {model.quoted(sites)} adds nothing to the "
        "target. Pass the data of the full model, with any rate at 1."
    )


def check_switched_on(program: Program, shared: Collection[str]) -> list[Finding]:
    """Refuse a program whose terms of data would inform η, but do not run; warn if only some do.

    This needs no roles, so it also covers a module two of bare losses.
    """
    model = Model(program.with_data({}, varying=()))
    try:
        runs = model.runs
    except ComputationError, NoLikelihood:
        return []  # Its terms are unknown, which does not hinder a cut.
    observed = model.reading.observed.names.difference(shared)
    data = observed | model.reading.containers.difference(shared)
    # The data in a density of parameters, unless they are observed, only set a prior.
    sites = [
        s for s in model.rewrite.sites if s.flow.data & (observed if s.left_parameters else data)
    ]
    running = flow_of(site for site in sites if runs[site.number])
    eta = frozenset(program.parameters.variables).difference(shared)
    uninformed = eta - running.parameters
    idle = [site for site in sites if site.flow.parameters & uninformed]
    if idle and uninformed == eta:
        raise switched_off(model, idle)
    # Another density of data that are in use is an alternative, and no module.
    if not (idle := [site for site in idle if site.flow.data & data - running.data]):
        return []
    # A joint program's only outcome that runs is module one's, whatever else it informs.
    is_joint = not program.parameters.variables.keys().isdisjoint(shared)
    if is_joint and len(running.values & observed) == 1 and flow_of(idle).values & observed:
        raise switched_off(model, idle)
    names = listing(sorted(flow_of(idle).parameters & uninformed))
    text = f"No data inform {names}, since {model.quoted(idle)} is switched off."
    return [warning("switched_off", text, "If that is not meant, set its rate to 1.")]
