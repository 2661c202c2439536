"""From draws of φ to a result. The cut and the semi-modular posteriors differ only before this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.draws.summary import fit_findings
from pseudopost_py.errors import InputError, check_choice, listing, option
from pseudopost_py.findings import Finding, concerning, note, warning
from pseudopost_py.model import Program, Source
from pseudopost_py.model.variables import written_variables
from pseudopost_py.modular import diagnosis
from pseudopost_py.modular.feedback import use_power
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.options import ModularOptions
from pseudopost_py.modular.plan import make_plan
from pseudopost_py.modular.result import ModularPosterior, Recipe, sentences
from pseudopost_py.modular.sharing import condition_on, in_data, shared_draws
from pseudopost_py.modular.thresholds import MOST_CARRIED, WRONG_WEIGHTS
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.results import hash_of, hash_of_blocks
from pseudopost_py.results.columns import kept_columns, output, reported_by_default
from pseudopost_py.stan.names import Names, variable_of


class FirstStage(NamedTuple):
    """Draws of φ and of module one's other variables, with what is known of their quality."""

    draws: Draws
    findings: Sequence[Finding] = ()
    diagnostics: Mapping[str, Any] = {}
    origin: str = "cut"


def check_params(source: Source, upstream: Draws | None, params: Sequence[str]) -> None:
    """Refuse an unknown variable in `params` before any work."""
    known = [*written_variables(source), *(upstream.variables if upstream else ())]
    for name in params:
        check_choice("variable", variable_of(str(name).strip()), dict.fromkeys(known))


def upstream_stage(upstream: Draws, program: Program, options: ModularOptions) -> FirstStage:
    """Take the shared variables from module one, and those that a later module might share."""
    in_data(program, options.shared)
    shared_draws(upstream, options.shared)
    asked, written = set(map(variable_of, options.named)), written_variables(program.source)
    carried = [
        name
        for name in upstream.variables
        if name not in written
        if name in asked
        or (not name.startswith("log_lik") and len(upstream.names.variables[name]) <= MOST_CARRIED)
    ]
    rows = evenly(len(upstream), options.draws or len(upstream))
    if len(rows) < 2:
        raise InputError(
            "`upstream` has a single draw; arrays must have their draws first. To hold the shared "
            f"variables at one value, set {option('draws')}."
        )
    findings = concerning("Module one", fit_findings(upstream, options.shared))
    if len(rows) < len(upstream):
        text = f"Used {len(rows)} of the {len(upstream)} upstream draws, evenly spaced."
        findings.append(note("thinned", text))
    return FirstStage(upstream.take([*options.shared, *carried], rows), findings)


def second_stage(
    program: Program, first: FirstStage, options: ModularOptions, also_kept: Sequence[str] = ()
) -> ModularPosterior:
    """Draw one η for each φ, from the untempered conditional."""
    sampler, shared = options.new_sampler(1), options.shared
    conditionals = condition_on(program, first.draws, shared)
    written = conditionals.program.names
    Names([*written, *first.draws.names]).select(options.named)
    own = [name for name in options.named if variable_of(name) in written.variables]
    wanted = [*conditionals.program.parameters.variables, *own, *also_kept] if options.named else []
    columns = kept_columns(conditionals.program, wanted)
    plan = make_plan(conditionals, options.method, sampler)
    inner, plan = draw_all(conditionals, plan, 1, sampler)
    values, failures = output(conditionals, inner.eta[:, 0], columns, sampler.rng)
    names, values = _joined(written.take(columns), values, first.draws, shared)
    found = {**diagnosis.diagnostics(inner, plan), **first.diagnostics}
    findings = [*first.findings, diagnosis.what_ran(found), *failures]
    findings += diagnosis.reasons_for_distrust(inner, plan)
    if "log_m_error" in found and plan.importance_bias > WRONG_WEIGHTS:
        text = (
            "Module two is too far from its Laplace fit for m(w|φ) to be trusted, so the shared "
            "variables may have wrong weights."
        )
        findings.append(warning("log_m_error", text, use_power()))
    reported, left_out = reported_by_default(conditionals.program, names, shared)
    lengths, coords = first.draws.chain_lengths, first.draws.coords
    phi = hash_of_blocks("shared draws", listing(shared), [first.draws.values(shared)])
    return ModularPosterior(
        sample=Draws(names, InMemory(values), lengths, program.seed, None, first.origin, coords),
        reported=options.named or reported,
        method=max(found["methods"], key=found["methods"].get),
        diagnostics=found,
        findings=(*findings, *([] if options.named else left_out)),
        title=f"{first.origin.capitalize()} posterior",
        sentences=sentences(shared, found),
        inputs=[hash_of("model", program.source), hash_of("data", program), phi],
        ci_level=options.ci_level,
        seed=options.seed,
        recipe=Recipe(
            program.source, program.data, program.seed, shared, options.method, options.sampler
        ),
    )


def _joined(
    names: Names, values: Floats, first: Draws, shared: tuple[str, ...]
) -> tuple[Names, Floats]:
    """Put shared data first and carried variables last. Shared values stay module one's own."""
    before = [name for name in shared if name not in names.variables]
    after = [name for name in first.variables if name not in shared]
    for name in set(shared) - set(before):
        values[:, names.variables[name]] = first.values(name)
    if not before and not after:
        return names, values
    front, back = (first.names.take(first.names.select(part)) for part in (before, after))
    return Names([*front, *names, *back]), np.hstack(
        [first.values(before), values, first.values(after)]
    )
