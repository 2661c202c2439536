"""Decide, from a survey of φ and a pilot, how η is to be drawn."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.modular.anchors import Anchors, find_anchors, spread_out
from pseudopost_py.modular.chains import Tuning
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import check_axes
from pseudopost_py.modular.pilot import (
    Pilot,
    pilot_from_modes,
    pilot_from_scratch,
    robust_spread,
)
from pseudopost_py.modular.weighing import Weighed
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.proposals import Proposal, resampling_bias, whitened

METHODS = ("laplace", "importance", "mcmc")
MOST_FOR_AUTO = 100
MOST_FOR_LAPLACE = 500
EXACT_ENOUGH = 2e-3
"""The total variation from the normal approximation below which `auto` uses it."""

_SMALL_BIAS = 2e-4
_PROPOSALS = 2 ** np.arange(3, 10)
_MOST_WORTHWHILE = 128  # Beyond this many proposals NUTS is cheaper.
_PILOT_ROWS = 12


class Evidence(NamedTuple):
    """What the pilot found. The errors are total variation distances, NaN if there is no mode."""

    modes: int
    all_modes: bool
    laplace_error: float
    importance_bias: float
    rhat: float
    mixed: bool


class Plan(NamedTuple):
    """`method` is tried first; with `escalate`, a row whose own check fails moves to the next.

    Attributes
    ----------
    proposals
        Each row has this many to judge it, and as many again to draw from.
    least_efficiency
        The effective share of those below which the pilot does not speak for a row.
    """

    method: str
    escalate: bool
    anchors: Anchors | None
    proposals: int
    least_efficiency: float
    tuning: Tuning
    evidence: Evidence


def make_plan(conditionals: Conditionals, method: str, rng: np.random.Generator) -> Plan:
    """Plan for `method`, or for the cheapest one that the pilot shows to be right."""
    size, needs_mode = conditionals.size, method in METHODS[:2]
    if needs_mode and size > MOST_FOR_LAPLACE:
        raise ComputationError(
            f'method="{method}" forms a d × d Hessian for every draw and is limited to '
            f'{MOST_FOR_LAPLACE} parameters, but module two has {size}. Use method="mcmc".'
        )
    survey = conditionals.take(spread_out(conditionals.phi, 64 if size <= 20 else 24))
    few = survey.take(slice(max(1, min(_PILOT_ROWS, 500 // size))))
    check_axes(few, few.feasible(rng.uniform(-1, 1, (len(few), size)), rng))
    anchors = find_anchors(survey, rng) if needs_mode or size <= MOST_FOR_AUTO else None
    if anchors and anchors.modes.found.any(axis=1).mean() > 0.75:
        return _with_modes(survey, anchors, method, rng)
    rows = survey.take(np.resize(np.arange(len(survey)), np.clip(6000 // size, 3, _PILOT_ROWS)))
    pilot = pilot_from_scratch(rows, size > MOST_FOR_AUTO and not needs_mode, rng)
    if needs_mode:
        raise no_mode(method, "at many draws of the shared variables")
    evidence = Evidence(0, True, np.nan, np.nan, float(pilot.rhat.max()), pilot.mixed)
    return Plan("mcmc", True, None, 0, 0, Tuning.from_pilot(rows.phi, pilot, None), evidence)


def no_mode(method: str, where: str) -> ComputationError:
    """Return the error for a method that needs a mode where there is none."""
    return ComputationError(
        f'method="{method}" needs a mode with a positive definite Hessian, and module two has none '
        f'{where}. It may have a kink, a funnel or an undeclared bound. Use method="auto".'
    )


def _with_modes(
    survey: Conditionals, anchors: Anchors, method: str, rng: np.random.Generator
) -> Plan:
    found = np.flatnonzero(anchors.modes.found.any(axis=1))
    survey = survey.take(found)
    weighed = Weighed.draw(survey, Proposal.at(anchors.modes.take(found)), 32, rng)
    chosen = _pilot_rows(weighed.laplace_error())
    rows = survey.take(chosen)
    weighed = Weighed.draw(rows, weighed.proposal.take(chosen), 400, rng)
    main, modes = weighed.proposal.main, anchors.modes.found.shape[1]
    starts = weighed.resample(200, rng)[:, [0, -1]]
    pilot = pilot_from_modes(rows, starts, main.root, modes > 1, rng)
    if modes == 1 and not pilot.settled:
        pilot = pilot_from_scratch(rows, True, rng)
    at_pilot = Weighed.at(rows, weighed.proposal, pilot.draws)
    bias = resampling_bias(weighed.log_weights, at_pilot.log_weights, _PROPOSALS)
    enough = min(int((bias > _SMALL_BIAS).sum()), len(_PROPOSALS) - 1)
    errors = weighed.laplace_error()
    evidence = Evidence(
        modes=modes,
        all_modes=anchors.complete,
        # Mass that the proposals miss counts against the normal too.
        laplace_error=float(errors.mean() + bias[-1]),
        importance_bias=float(bias[enough]),
        rhat=float(pilot.rhat.max()),
        # A chain that hops between modes now and then looks unmixed, and does no harm.
        mixed=pilot.mixed or (modes > 1 and bool(bias[enough] <= _SMALL_BIAS)),
    )
    stretch = np.ones(rows.size) if modes > 1 else _stretch(pilot, weighed.proposal)
    first = method
    if method == "auto":
        worthwhile = _PROPOSALS[enough] <= _MOST_WORTHWHILE and evidence.mixed
        normal = errors.max() < EXACT_ENOUGH and bias[0] < 0.1
        first = "mcmc" if not worthwhile else "laplace" if normal else "importance"
    return Plan(
        method=first,
        escalate=method == "auto",
        anchors=None if first == "mcmc" and stretch is None else anchors,
        proposals=int(_PROPOSALS[enough]),
        least_efficiency=float(weighed.efficiency().min()) / 2,
        tuning=Tuning.from_pilot(rows.phi, pilot, stretch),
        evidence=evidence,
    )


def _pilot_rows(errors: Floats) -> Ints:
    """Return the least normal rows of the survey, and its first, which are far apart in φ."""
    worst = np.argsort(-errors)[: _PILOT_ROWS // 3]
    return np.resize(list(dict.fromkeys([*worst, *range(len(errors))])), _PILOT_ROWS)


def _stretch(pilot: Pilot, proposal: Proposal) -> Floats | None:
    """Return the draws' spread in Laplace's coordinates, unless those mislead, as in a funnel."""
    white = whitened(proposal.main, pilot.draws)
    spread = robust_spread(white, 1)
    suits = np.abs(np.log(spread)).max() < np.log(4) and np.abs(np.median(white, axis=1)).max() < 3
    return np.median(spread, axis=0) if suits else None
