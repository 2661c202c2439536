"""From draws of φ to a result. The cut and the semi-modular posteriors differ only before this."""

from collections.abc import Sequence

import numpy as np

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.errors import check_choice, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.model import Program, Source
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.model.switched_off import check_switched_on
from pseudopost_py.model.variables import written_variables
from pseudopost_py.modular import diagnosis
from pseudopost_py.modular.conditionals import Drawn, draw_repeatedly
from pseudopost_py.modular.feedback import use_power
from pseudopost_py.modular.imputation import NUMBER, pooling_findings
from pseudopost_py.modular.module_one import FirstStage
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.modular.options import ModularOptions
from pseudopost_py.modular.repeats import Repeats
from pseudopost_py.modular.result import ModularPosterior, Recipe, sentences
from pseudopost_py.modular.thresholds import MOST_CARRIED, WRONG_WEIGHTS
from pseudopost_py.modular.upstream import check_draws, whole_points
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.results import Defaults, Options, hash_of, hash_of_blocks
from pseudopost_py.results.columns import declared_bounds, kept_columns, output, reported_by_default
from pseudopost_py.sampling import Density
from pseudopost_py.stan.names import Names, variable_of


def with_known_params[Kind: Options](
    options: Kind, source: Source, upstream: Draws | None, data: object = None
) -> Kind:
    """Return `params` in Stan's names, and refuse an unknown variable before any work."""
    known = dict.fromkeys([*written_variables(source), *(upstream.variables if upstream else ())])
    coords = upstream.coords if upstream else {}
    options = options.in_stan_names(known, Defaults(coords, labels_in(data, source)))
    for name in *options.named, *options.naming.shapes:
        check_choice("variable", variable_of(name.strip()), known)
    return options


def second_stage(
    two: ModuleTwo, first: FirstStage, options: ModularOptions, also_kept: Sequence[str] = ()
) -> ModularPosterior:
    """Draw η for each φ, from the untempered conditional."""
    shared, rows = two.shared_in(first.draws), two.given(first.draws)
    sampler, program = options.new_sampler(1), rows.program
    columns = _columns(program, first.draws, options, also_kept)
    findings = two.partition.findings() if two.partition else check_switched_on(program, shared)
    groups = evenly(len(rows), first.wanted or len(rows))  # The draw of φ behind each row.
    drawn = draw_repeatedly(rows, int(np.bincount(groups).max()), options.method, sampler)
    findings += [*first.findings, *_checks(two, first, rows, drawn)]
    values, failures = _output(rows, drawn.eta, groups, columns, sampler.rng)
    if first.imputed:
        findings += pooling_findings(program.parameters, values, groups)
    found = {**drawn.diagnostics, **first.diagnostics, "methods": _shared_out(drawn, len(groups))}
    findings += [*diagnosis.what_ran(found), *failures, *drawn.findings]
    phi, written = first.draws.take(_kept(first, options), groups), program.names.take(columns)
    names, values = _joined(two, written, values, phi, shared)
    if first.imputed and NUMBER not in names.variables:
        names, values = Names([*names, NUMBER]), np.column_stack([values, groups + 1])
    reported, left_out = reported_by_default(program, written if first.imputed else names, shared)
    hashed = hash_of_blocks("shared draws", listing(shared), [first.draws.values(shared)])
    lengths, coords = phi.chain_lengths, phi.coords
    return ModularPosterior(
        sample=Draws(names, InMemory(values), lengths, program.seed, None, first.origin, coords),
        reported=options.named or reported,
        method=max(found["methods"], key=found["methods"].get) if rows.size else "mcmc",
        diagnostics=found,
        findings=(*findings, *([] if options.named else left_out)),
        title="Multiple imputation" if first.imputed else f"{first.origin.capitalize()} posterior",
        sentences=sentences(two.division, shared, found),
        inputs=[hash_of("model", program.source), hash_of("data", two.program), hashed],
        ci_level=options.ci_level,
        seed=options.seed,
        labels=options.naming,
        bounds=declared_bounds(program, names),
        repeats=Repeats(groups, first.chain_lengths) if len(groups) > len(rows) > 1 else None,
        recipe=Recipe.of(two, first, options),
    )


def _columns(program: Program, first: Draws, options: Options, also: Sequence[str]) -> Ints:
    """Return the program's output that the result keeps, having checked `params` and `labels`."""
    known, params = Names(dict.fromkeys([*program.names, *first.names])), options.named
    known.select(params)
    options.naming.check(known)
    own = [name for name in params if variable_of(name) in program.names.variables]
    return kept_columns(program, [*program.parameters.variables, *own, *also] if params else [])


def _output(
    rows: Density, eta: Floats, groups: Ints, columns: Ints, rng: np.random.Generator
) -> tuple[Floats, list[Finding]]:
    """Run the program's blocks at each φ of `groups`, with its draws of η in turn."""
    if not rows.size:
        return output(Density.of(rows.program), rows.fixed[groups], columns, rng)
    turns = np.arange(len(groups)) - np.searchsorted(groups, groups)
    return output(rows.take(groups), eta[groups, turns], columns, rng)


def _checks(two: ModuleTwo, first: FirstStage, rows: Density, drawn: Drawn) -> list[Finding]:
    """Make the checks on φ that need the draws of η."""
    if two.partition:
        two.partition.check_apart(whole_points(rows, drawn.eta[:, 0]))
    found = check_draws(two, rows, drawn.eta[:, 0]) if first.is_upstream else []
    if "log_m_error" in first.diagnostics and (
        drawn.diagnostics.get("importance_bias", 0) > WRONG_WEIGHTS
    ):
        text = (
            "Module two is too far from its Laplace fit for m(w|φ) to be trusted, so the shared "
            "variables may have wrong weights."
        )
        found.append(warning("log_m_error", text, use_power()))
    return found


def _shared_out(drawn: Drawn, total: int) -> dict[str, int]:
    """Return how many of the `total` draws each method made, from its share of the values of φ."""
    counts = drawn.diagnostics["methods"]
    ends: Ints = np.cumsum([0, *counts.values()]) * total // max(1, sum(counts.values()))
    return dict(zip(counts, np.diff(ends).tolist(), strict=True))


def _kept(first: FirstStage, options: ModularOptions) -> list[str]:
    """Name module one's variables that the result has. Whole imputed data sets would swamp it."""
    asked, sizes = set(map(variable_of, options.named)), first.draws.names.variables
    if not first.imputed:
        return list(sizes)
    return [name for name in sizes if name in asked or len(sizes[name]) <= MOST_CARRIED]


def _joined(
    two: ModuleTwo, names: Names, values: Floats, first: Draws, shared: tuple[str, ...]
) -> tuple[Names, Floats]:
    """Put shared data first and carried variables last. Shared values stay module one's own."""
    before = [name for name in shared if name in first.variables and name not in names.variables]
    after = [name for name in first.variables if name not in shared]
    fixed = two.partition.scalars if two.partition else names
    held = [name for name in fixed if name in first.names.position and variable_of(name) in shared]
    values[:, names.select(held)] = first.values(held)
    if not before and not after:
        return names, values
    front, back = (first.names.take(first.names.select(part)) for part in (before, after))
    return Names([*front, *names, *back]), np.hstack(
        [first.values(before), values, first.values(after)]
    )
