"""Long chains at a few values of φ: the standard against which the short cuts are judged."""

import numpy as np

from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.sampling import Density, Run, Sampler, Tuning
from pseudopost_py.sampling.improper import refuse_improper
from pseudopost_py.sampling.thresholds import SATURATED


def pilot_from_modes(rows: Density, weighed: Weighed, sampler: Sampler) -> Run:
    """Run chains from importance draws, with each row's Laplace fit as the metric."""
    chains = sampler.settings.chains or limits.PILOT_CHAINS
    states = weighed.resample(weighed.points.shape[1] // 2, sampler.rng)
    starts = states[:, np.linspace(0, states.shape[1] - 1, chains).astype(int)].reshape(
        -1, rows.size
    )
    adapt = bool(weighed.efficiency().min() < limits.GOOD_METRIC)
    tuning = Tuning(starts, weighed.proposal.main.root, limits.PILOT_WARMUP_FROM_MODES, adapt)
    # Chains in different modes need not agree, so each is then judged as a density of its own.
    several = weighed.proposal.shares.shape[1] > 1
    density = rows.repeated(len(starts)) if several else rows
    return sampler.until_mixed(density, tuning, limits.PILOT_LENGTH)


def pilot_from_scratch(rows: Density, may_be_improper: bool, sampler: Sampler) -> Run:
    """Run chains as Stan would."""
    if may_be_improper and len(rows) > 1:  # Chains on an improper density are slow, so try one.
        pilot_from_scratch(rows.take(slice(1)), True, sampler)
    starts = sampler.starts(rows, len(rows) * (sampler.settings.chains or limits.PILOT_CHAINS))
    tuning = Tuning(starts, np.ones((1, rows.size, 1)), limits.PILOT_WARMUP_FROM_SCRATCH, True)
    run = sampler.until_mixed(rows, tuning, limits.PILOT_LENGTH)
    if may_be_improper:
        _refuse_wandering(rows, run)
    return run


def _refuse_wandering(rows: Density, run: Run) -> None:
    """Refuse chains that reach overflow, or that never mix however deep their trees."""
    draws = run.draws.reshape(len(rows), -1, rows.size)
    columns = np.arange(len(rows.program.parameters))
    values = np.abs(rows.constrain(draws[:, -20:], columns, np.random.default_rng(0)))
    overflows = ((values > 1e100) | (values < 1e-100)).sum(axis=(1, 2)) > 0
    along = overflows[:, None] & (np.abs(draws[:, -20:]).max(axis=1) > np.log(1e100))
    if run.full_trees > SATURATED and run.verdict.high_rhat.any():
        along |= (ranges := np.ptp(draws, axis=1)) > 0.1 * ranges.max()
    refuse_improper(rows, along, "it has no mode, and its chains wander without settling")
