"""Draw η at every φ: by one long chain each if they are few, and otherwise as a pilot plans."""

from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.findings import Finding, concerning, note
from pseudopost_py.modular import diagnosis
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.modes import find_anchors
from pseudopost_py.modular.options import METHODS
from pseudopost_py.modular.plan import make_plan
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.numerics.regression import spread_out
from pseudopost_py.sampling import Density, Run, Sampler
from pseudopost_py.sampling.improper import check_tails
from pseudopost_py.sampling.thresholds import FEWEST_ITERATIONS


class Drawn(NamedTuple):
    """(rows, keep, d) unconstrained draws of η, with the diagnostics and findings on them."""

    eta: Floats
    diagnostics: dict[str, Any]
    findings: list[Finding]


def draw_conditionals(rows: Density, keep: int, method: str, sampler: Sampler) -> Drawn:
    """Return `keep` draws for each row."""
    if not rows.size:
        return Drawn(np.empty((len(rows), keep, 0)), {"methods": dict.fromkeys(METHODS, 0)}, [])
    inner, plan = draw_all(rows, make_plan(rows, method, sampler), keep, sampler)
    found = diagnosis.diagnostics(inner, plan)
    return Drawn(inner.eta, found, diagnosis.reasons_for_distrust(inner, plan))


def draw_repeatedly(rows: Density, keep: int, method: str, sampler: Sampler) -> Drawn:
    """Like `draw_conditionals`, but a few values of φ need no pilot: their chains are as long."""
    suits = rows.size and keep >= limits.LONG_CHAIN and method in ("auto", "mcmc")
    if not suits or (run := _long_chains(rows, keep, sampler)) is None:
        return draw_conditionals(rows, keep, method, sampler)
    by_row = run.draws.reshape(len(rows), -1, rows.size)
    found = {
        "methods": dict.fromkeys(METHODS, 0) | {"mcmc": len(rows) * keep},
        "chain_rhat": float(run.verdict.rhat.max()),
        "divergences": run.verdict.divergences,
    }
    text = f"Each of the {len(rows)} values of the shared variables has a long chain of its own."
    findings = [note("long_chains", text), *concerning("Module two", run.findings())]
    return Drawn(by_row[:, evenly(by_row.shape[1], keep)], found, findings)


def _long_chains(rows: Density, keep: int, sampler: Sampler) -> Run | None:
    """Warm up once, at a central φ, and then run a chain for each.

    NUTS stays in the mode where it starts. So if a search finds several, or the chains at that
    centre disagree, this gives None, and the pilot has to plan.
    """
    spread = rows.take(spread_out(rows.conditions, 2))
    centre = spread.take(slice(1))
    check_tails(centre, sampler.starts(centre, 1, radius=1.0))
    anchors = find_anchors(spread, sampler) if rows.size <= limits.MOST_FOR_AUTO else None
    if anchors and anchors.modes.found.shape[1] > 1:
        return None
    trial = sampler.until_mixed(centre, sampler.near(centre), FEWEST_ITERATIONS)
    if not trial.verdict.mixed:
        return None
    warm = trial.end._replace(thin=trial.thin)
    # Neighbours start from different chains, and a lone φ has them all.
    each = sampler.settings.chains or -(-len(warm.starts) // len(rows))
    starts = rows.feasible(np.resize(warm.starts, (each * len(rows), rows.size)), sampler.rng)
    tuning = warm._replace(starts=starts, warmup=limits.WARMUP_FROM_CENTRE)
    return sampler.until_mixed(rows, tuning, max(FEWEST_ITERATIONS, -(-keep // each)))
