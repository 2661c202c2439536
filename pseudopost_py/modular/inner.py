"""Draw η for every φ, as planned."""

from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.batches import in_batches
from pseudopost_py.modular.chains import drifting, run_chains
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import check_axes
from pseudopost_py.modular.plan import EXACT_ENOUGH, METHODS, MOST_FOR_AUTO, Plan, no_mode
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.proposals import Proposal

LAPLACE, IMPORTANCE, MCMC = range(len(METHODS))
_FEW_PROPOSALS = 8
_MOST_EXTENSIONS = 2


class Inner(NamedTuple):
    """(rows, keep, d) draws of η. The rest describes each row; `method` indexes `METHODS`."""

    eta: Floats
    method: Ints
    efficiency: Floats
    drift: Floats
    divergences: Floats
    unsettled: Bools


def draw_all(
    conditionals: Conditionals,
    plan: Plan,
    keep: int,
    rng: np.random.Generator,
    executor: Executor | None,
) -> tuple[Inner, Plan]:
    """Return the draws and the final plan, whose chains are longer if the first were too short."""
    size = conditionals.size
    matrices = size * plan.evidence.modes if plan.anchors else size * (size <= MOST_FOR_AUTO)
    for attempt in range(1 + _MOST_EXTENSIONS):
        if attempt:
            plan = plan._replace(tuning=plan.tuning.longer())
        points = keep + (plan.tuning.length if plan.method == "mcmc" else 2 * plan.proposals)
        draw, width = partial(_draw_batch, plan, keep), size * (points + matrices)
        parts = in_batches(draw, conditionals, width, rng, executor, "Module two")
        inner = Inner(*(np.concatenate(field) for field in zip(*parts, strict=True)))
        if not drifting(inner.drift):
            break
    return inner, plan


def _draw_batch(plan: Plan, keep: int, rows: Conditionals, rng: np.random.Generator) -> Inner:
    count, size = len(rows), rows.size
    inner = Inner(
        eta=np.empty((count, keep, size)),
        method=np.full(count, MCMC),
        efficiency=np.full(count, np.nan),
        drift=np.zeros((count, size + 1)),
        divergences=np.zeros(count),
        unsettled=np.zeros(count, bool),
    )
    if plan.anchors is None:
        _by_nuts(inner, np.arange(count), rows, plan, *plan.tuning.borrow(rows, rng), rng)
        return inner
    modes = plan.anchors.modes_of(rows)
    has_mode = modes.found.any(axis=1)
    if len(lost := np.flatnonzero(~has_mode)):
        _without_modes(inner, lost, rows.take(lost), plan, rng)
    if len(found := np.flatnonzero(has_mode)):
        _from_modes(inner, found, rows.take(found), plan, Proposal.at(modes.take(found)), rng)
    return inner


def _without_modes(
    inner: Inner, places: Ints, rows: Conditionals, plan: Plan, rng: np.random.Generator
) -> None:
    starts, scale = plan.tuning.borrow(rows, rng)
    check_axes(rows, rows.feasible(starts, rng))
    if plan.method != "mcmc" and not plan.escalate:
        raise no_mode(plan.method, f"at draw {rows.numbers[0] + 1} of the shared variables")
    _by_nuts(inner, places, rows, plan._replace(tuning=plan.tuning.careful()), starts, scale, rng)


def _from_modes(
    inner: Inner,
    places: Ints,
    rows: Conditionals,
    plan: Plan,
    proposal: Proposal,
    rng: np.random.Generator,
) -> None:
    keep, main = inner.eta.shape[1], proposal.main
    # NUTS does not cross between modes, so its start must pick one with the right probability.
    few = plan.method != "importance" and plan.evidence.modes == 1
    trial = Weighed.draw(rows, proposal, _FEW_PROPOSALS if few else plan.proposals, rng)
    inner.efficiency[places] = efficiency = trial.efficiency()
    # Judging a row by the proposals that it is drawn from would select on the outcome.
    method = np.full(len(rows), METHODS.index(plan.method))
    if plan.escalate and plan.method == "laplace":
        method[trial.laplace_error() > EXACT_ENOUGH] = IMPORTANCE
    if plan.escalate:
        method[(method == IMPORTANCE) & (efficiency < plan.least_efficiency)] = MCMC
    inner.method[places] = method
    if len(at := np.flatnonzero(method == LAPLACE)):
        noise = rng.standard_normal((len(at), keep, rows.size))
        inner.eta[places[at]] = main.point[at, None] + noise @ main.root[at].swapaxes(1, 2)
    if len(at := np.flatnonzero(method == IMPORTANCE)):
        fresh = Weighed.draw(rows.take(at), proposal.take(at), plan.proposals + keep - 1, rng)
        inner.eta[places[at]] = trial.take(at).then(fresh).resample(keep, rng)
    if len(at := np.flatnonzero(method == MCMC)):
        tuning = plan.tuning if plan.method == "mcmc" else plan.tuning.careful()
        scale = main.root[at] * (1 if tuning.stretch is None else tuning.stretch)
        starts = trial.take(at).resample(1, rng)[:, 0]
        _by_nuts(inner, places[at], rows.take(at), plan._replace(tuning=tuning), starts, scale, rng)


def _by_nuts(
    inner: Inner,
    places: Ints,
    rows: Conditionals,
    plan: Plan,
    starts: Floats,
    scale: Floats,
    rng: np.random.Generator,
) -> None:
    run = run_chains(rows, starts, scale, plan.tuning, inner.eta.shape[1], rng)
    inner.eta[places], inner.drift[places] = run.draws, run.drift
    inner.divergences[places], inner.unsettled[places] = run.divergences, run.unsettled
