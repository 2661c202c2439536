"""Draw η for every φ, as planned."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.borrowing import Borrowing
from pseudopost_py.modular.chains import ChainEnds, drifting
from pseudopost_py.modular.options import METHODS
from pseudopost_py.modular.plan import Plan, no_mode
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.newton import Modes
from pseudopost_py.numerics.proposals import Proposal
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.batches import in_batches
from pseudopost_py.sampling.improper import check_tails

LAPLACE, IMPORTANCE, MCMC = range(len(METHODS))


class Inner(NamedTuple):
    """(rows, keep, d) draws of η, and for each row what `ChainEnds` has if NUTS made them.

    `method` indexes `METHODS`, and `efficiency` is the effective share of the row's proposals.
    `borrowed` says whether those had another row's curvature.
    """

    eta: Floats
    drift: Floats
    divergences: Floats
    unsettled: Bools
    method: Ints
    efficiency: Floats
    borrowed: Bools

    def put(self, places: Ints, ends: ChainEnds) -> None:
        for field, values in zip(self, ends, strict=False):
            field[places] = values


def draw_all(conditionals: Density, plan: Plan, keep: int, sampler: Sampler) -> tuple[Inner, Plan]:
    """Return the draws and the final plan, whose chains are longer if the first were too short."""
    size = conditionals.size
    matrices = size * (plan.modes if plan.anchors else size <= limits.MOST_FOR_AUTO)
    for attempt in range(1 + limits.MOST_EXTENSIONS):
        if attempt:
            plan = plan._replace(chains=plan.chains.longer())
        points = keep + (plan.chains.length if plan.method == "mcmc" else 2 * plan.proposals)
        draw, width = partial(_draw_batch, plan, keep), size * (points + matrices)
        with stage("Module two"):
            parts = in_batches(draw, conditionals, width, sampler)
        inner = Inner(*(np.concatenate(field) for field in zip(*parts, strict=True)))
        if not drifting(inner.drift):
            break
    return inner, plan


def _draw_batch(plan: Plan, keep: int, rows: Density, sampler: Sampler) -> Inner:
    count, size = len(rows), rows.size
    inner = Inner(
        eta=np.empty((count, keep, size)),
        drift=np.zeros((count, size + 1)),
        divergences=np.zeros(count),
        unsettled=np.zeros(count, bool),
        method=np.full(count, MCMC),
        efficiency=np.full(count, np.nan),
        borrowed=np.zeros(count, bool),
    )
    if plan.anchors is None:
        starts, roots = plan.chains.from_nearest(rows, sampler.rng)
        inner.put(np.arange(count), plan.chains.run(rows, starts, roots, keep, sampler))
        return inner
    if plan.borrowing:
        _from_neighbours(inner, rows, plan.borrowing, sampler)
    if not len(rest := np.flatnonzero(~inner.borrowed)):
        return inner
    modes = plan.anchors.modes_of(rows.take(rest))
    has_mode = modes.found.any(axis=1)
    if len(lost := rest[~has_mode]):
        inner.put(lost, _without_modes(rows.take(lost), plan, keep, sampler))
    if len(found := rest[has_mode]):
        proposal = Proposal.at(modes.take(np.flatnonzero(has_mode)))
        _from_modes(inner, found, rows.take(found), plan, proposal, sampler)
    return inner


def _from_neighbours(inner: Inner, rows: Density, borrowing: Borrowing, sampler: Sampler) -> None:
    """Draw the rows that a borrowed proposal suits, as its first few points show."""
    keep, rng = inner.eta.shape[1], sampler.rng
    found, proposal = borrowing.propose(rows)
    if not len(found):
        return
    count = borrowing.cost + (0 if borrowing.is_normal else keep - 1)
    weighed = Weighed.draw(rows.take(found), proposal, count, rng)
    trial = weighed.first(borrowing.trials)
    if borrowing.is_normal:
        suits, eta = trial.laplace_error() < limits.EXACT_ENOUGH, _normal(proposal.main, keep, rng)
    else:
        suits, eta = trial.efficiency() >= borrowing.least_efficiency, weighed.resample(keep, rng)
    done = found[suits]
    inner.eta[done], inner.efficiency[done] = eta[suits], weighed.efficiency()[suits]
    inner.method[done], inner.borrowed[done] = LAPLACE if borrowing.is_normal else IMPORTANCE, True


def _normal(modes: Modes, keep: int, rng: np.random.Generator) -> Floats:
    noise = rng.standard_normal((len(modes.point), keep, modes.point.shape[1]))
    points: Floats = modes.point[:, None] + noise @ modes.root.swapaxes(1, 2)
    return points


def _without_modes(rows: Density, plan: Plan, keep: int, sampler: Sampler) -> ChainEnds:
    starts, roots = plan.chains.from_nearest(rows, sampler.rng)
    check_tails(rows, rows.feasible(starts, sampler.rng))
    if plan.method != "mcmc" and not plan.escalate:
        raise no_mode(plan.method, rows.where(0))
    return plan.chains.careful().run(rows, starts, roots, keep, sampler)


def _from_modes(
    inner: Inner, places: Ints, rows: Density, plan: Plan, proposal: Proposal, sampler: Sampler
) -> None:
    """Judge each row by a first set of proposals, and draw by the method that it calls for."""
    keep, main, rng = inner.eta.shape[1], proposal.main, sampler.rng
    # NUTS does not cross between modes, so its start must pick one with the right probability.
    few = plan.method != "importance" and plan.modes == 1
    trial = Weighed.draw(rows, proposal, limits.PROPOSALS[0] if few else plan.proposals, rng)
    inner.efficiency[places] = efficiency = trial.efficiency()
    method = np.full(len(rows), METHODS.index(plan.method))
    if plan.escalate and plan.method == "laplace":
        method[trial.laplace_error() > limits.EXACT_ENOUGH] = IMPORTANCE
    if plan.escalate:
        method[(method == IMPORTANCE) & (efficiency < plan.least_efficiency)] = MCMC
    inner.method[places] = method
    if len(at := np.flatnonzero(method == LAPLACE)):
        inner.eta[places[at]] = _normal(main.take(at), keep, rng)
    if len(at := np.flatnonzero(method == IMPORTANCE)):
        # Drawing from only the proposals that judged the row would select on the outcome.
        fresh = Weighed.draw(rows.take(at), proposal.take(at), plan.proposals + keep - 1, rng)
        inner.eta[places[at]] = trial.take(at).then(fresh).resample(keep, rng)
    if len(at := np.flatnonzero(method == MCMC)):
        chains = plan.chains if plan.method == "mcmc" else plan.chains.careful()
        roots = main.root[at] * (1 if chains.stretch is None else chains.stretch)
        starts = trial.take(at).resample(1, rng)[:, 0]
        inner.put(places[at], chains.run(rows.take(at), starts, roots, keep, sampler))
