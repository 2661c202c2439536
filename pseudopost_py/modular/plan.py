"""Decide, from a survey of φ and a pilot, how η is to be drawn."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError, option
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.borrowing import Borrowing, cheapest, lenders, try_borrowing
from pseudopost_py.modular.chains import ShortChains
from pseudopost_py.modular.modes import Anchors, find_anchors
from pseudopost_py.modular.pilot import pilot_from_modes, pilot_from_scratch
from pseudopost_py.modular.weighing import Weighed, enough_proposals
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.convergence import Convergence
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.numerics.proposals import Proposal
from pseudopost_py.numerics.regression import spread_out
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.improper import check_tails


class Plan(NamedTuple):
    """`method` is tried first; with `escalate`, a row whose own check fails moves to the next.

    Attributes
    ----------
    pilot, mixed
        The verdict on the pilot's chains, and whether they agree as far as the method needs.
    modes, all_modes
        How many modes the conditional has, 0 if there is no Laplace fit; and whether that is all.
    laplace_error, importance_bias
        Total variation distances from the conditional.
    proposals
        Each row has this many to judge it, and as many again to draw from.
    least_efficiency
        The effective share of those below which a row is unlike the pilot's.
    borrowing
        If that is cheaper, each row first tries a proposal with a neighbour's curvature.
    """

    method: str
    escalate: bool
    chains: ShortChains
    pilot: Convergence
    mixed: bool
    anchors: Anchors | None = None
    modes: int = 0
    all_modes: bool = True
    laplace_error: float = np.nan
    importance_bias: float = np.nan
    proposals: int = 0
    least_efficiency: float = 0
    borrowing: Borrowing | None = None


def make_plan(conditionals: Density, method: str, sampler: Sampler) -> Plan:
    """Plan for `method`, or for the cheapest one that the pilot shows to be right."""
    size, needs_mode = conditionals.size, method in ("laplace", "importance")
    if needs_mode and size > limits.MOST_FOR_LAPLACE:
        raise ComputationError(
            f"{option('method', method)} forms a d × d Hessian for every draw and is limited to "
            f"{limits.MOST_FOR_LAPLACE} parameters, but module two has {size}.",
            f"Use {option('method', 'mcmc')}.",
        )
    # The longer η is, the fewer values of φ each step can afford.
    count = limits.SURVEY if size <= 20 else 2 * limits.PILOT_ROWS
    survey = conditionals.take(spread_out(conditionals.conditions, count))
    few = survey.take(slice(max(1, min(limits.PILOT_ROWS, 500 // size))))
    check_tails(few, sampler.starts(few, len(few), radius=1.0))
    searched = needs_mode or size <= limits.MOST_FOR_AUTO
    anchors = find_anchors(survey, sampler) if searched else None
    with stage("Pilot"):
        if anchors and anchors.modes.found.any(axis=1).mean() > limits.SHARE_WITH_A_MODE:
            return _with_modes(conditionals, survey, anchors, method, sampler)
        count = np.clip(6000 // size, 3, limits.PILOT_ROWS)
        rows = survey.take(np.resize(np.arange(len(survey)), count))
        pilot = pilot_from_scratch(rows, searched, sampler)
    if needs_mode:
        raise no_mode(method, " at many draws of the shared variables")
    chains = ShortChains.from_pilot(rows, pilot, None)
    return Plan("mcmc", True, chains, pilot.verdict, pilot.verdict.mixed)


def no_mode(method: str, where: str) -> ComputationError:
    """Return the error for a method that needs a mode where there is none."""
    return ComputationError(
        f"{option('method', method)} needs a mode with a positive definite Hessian, and module two "
        f"has none{where}. It may have a kink, a funnel or an undeclared bound.",
        f"Use {option('method', 'auto')}.",
    )


def _with_modes(
    conditionals: Density, survey: Density, anchors: Anchors, method: str, sampler: Sampler
) -> Plan:
    found, rng = np.flatnonzero(anchors.modes.found.any(axis=1)), sampler.rng
    survey = survey.take(found)
    weighed = Weighed.draw(survey, Proposal.at(anchors.modes.take(found)), 32, rng)
    chosen = _pilot_rows(weighed.laplace_error())
    rows = survey.take(chosen)
    weighed = Weighed.draw(rows, weighed.proposal.take(chosen), limits.PILOT_PROPOSALS, rng)
    pilot, modes = pilot_from_modes(rows, weighed, sampler), anchors.modes.found.shape[1]
    draws = pilot.draws.reshape(len(rows), -1, rows.size)
    enough, bias = enough_proposals(weighed, Weighed.at(rows, weighed.proposal, draws))
    # A chain that hops between modes now and then looks unmixed, and does no harm.
    mixed = pilot.verdict.mixed or (modes > 1 and bool(bias[enough] <= limits.SMALL_BIAS))
    stretch = np.ones(rows.size) if modes > 1 else _stretch(draws, weighed.proposal)
    errors, first = weighed.laplace_error(), method
    if method == "auto":
        worthwhile = limits.PROPOSALS[enough] <= limits.MOST_WORTHWHILE and mixed
        normal = errors.max() < limits.EXACT_ENOUGH and bias[0] < limits.MISSED_TAIL
        first = "mcmc" if not worthwhile else "laplace" if normal else "importance"
    borrowing, normal = None, first == "laplace"
    may_borrow = modes == 1 and mixed and len(survey) > 1 and rows.size >= limits.FEWEST_TO_BORROW
    if may_borrow and method != "laplace" and first != "mcmc":
        judge = partial(try_borrowing, rows, weighed.proposal.main, draws, normal, rng)
        tried = map(judge, lenders(anchors, conditionals))
        borrowing = cheapest(tried, rows.size, 0 if normal else limits.PROPOSALS[enough])
    return Plan(
        borrowing=borrowing,
        method=first,
        escalate=method == "auto",
        chains=ShortChains.from_pilot(rows, pilot, stretch),
        pilot=pilot.verdict,
        mixed=mixed,
        anchors=None if first == "mcmc" and stretch is None else anchors,
        modes=modes,
        all_modes=anchors.complete,
        # Mass that the proposals miss counts against the normal too.
        laplace_error=min(1.0, float(errors.mean() + bias[-1])),
        importance_bias=float(bias[enough]),
        proposals=limits.PROPOSALS[enough],
        least_efficiency=float(weighed.efficiency().min()) / 2,
    )


def _pilot_rows(errors: Floats) -> Ints:
    """Return the least normal rows of the survey, and its first, which are far apart in φ."""
    worst = np.argsort(-errors)[: limits.PILOT_ROWS // 3]
    return np.resize(list(dict.fromkeys([*worst, *range(len(errors))])), limits.PILOT_ROWS)


def _stretch(draws: Floats, proposal: Proposal) -> Floats | None:
    """Return the draws' spread in Laplace's coordinates, unless those mislead, as in a funnel."""
    white = proposal.main.whitened(draws)
    spread, centre = robust_spread(white, 1), np.median(white, axis=1)
    in_scale = np.abs(np.log(spread)).max() < np.log(limits.SCALE_FACTOR)
    suits = in_scale and np.abs(centre).max() < limits.FAR_OFF_CENTRE
    return np.median(spread, axis=0) if suits else None
