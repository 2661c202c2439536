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
    except (ComputationError, NoLikelihood):
        return []  # Its terms are unknown, which does not hinder a cut.
    observed = model.reading.observed.names.difference(shared)
    data = observed | model.reading.containers.difference(shared)
    sites = [
        s
        for s in model.rewrite.sites
        if s.flow.data & (data if not s.left_parameters else observed)
    ]
    running, eta = (
        [s for s in sites if runs[s.number]],
        set(program.parameters.variables) - {*shared},
    )
    informed = flow_of(running).parameters & eta
    if not (idle := [s for s in sites if s.flow.parameters & eta - informed]):
        return []
    # A joint program's only outcome that runs is module one's, whatever else it informs.
    is_joint = not program.parameters.variables.keys().isdisjoint(shared)
    outcomes = flow_of(running).values & observed
    if not informed or (
        is_joint and len(outcomes) == 1 and flow_of(idle).values & observed - outcomes
    ):
        raise switched_off(model, idle)
    names = listing(sorted(flow_of(idle).parameters & eta - informed))
    text = f"No data inform {names}, since {model.quoted(idle)} is switched off."
    return [warning("switched_off", text, "If that is not meant, set its rate to 1.")]
