"""Proposals with the curvature of a nearby φ, which saves the d gradients of each φ's own Hessian.

The weights correct for the difference, and each draw's own weights show whether it was too large.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.modes import Anchors, distances
from pseudopost_py.modular.weighing import Weighed, enough_proposals
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.newton import Modes, chord_method
from pseudopost_py.numerics.proposals import Proposal
from pseudopost_py.numerics.regression import spread_out
from pseudopost_py.sampling import Density


class Borrowing(NamedTuple):
    """Lenders at some values of φ, each with one mode, and what the pilot says of borrowing.

    Attributes
    ----------
    offset
        From the mode to the mean, where a proposal for a skewed conditional is better centred.
    is_normal
        Whether the borrowed normal is the conditional itself, so that no weights are needed.
    proposals, bias, least_efficiency
        As in `Plan`.
    """

    phi: Floats
    modes: Modes
    offset: Floats
    is_normal: bool = False
    proposals: int = 0
    bias: float = np.nan
    least_efficiency: float = 0

    @property
    def trials(self) -> int:
        """The proposals that judge a row. Few will do, since a failure only costs a Hessian."""
        return max(limits.PROPOSALS[0], self.proposals // 3)

    @property
    def cost(self) -> int:
        """The densities for each φ."""
        return self.trials + (0 if self.is_normal else self.proposals)

    def propose(self, rows: Density, gaps: Floats | None = None) -> tuple[Ints, Proposal]:
        """Return the rows whose mode the nearest lender's curvature finds, and their proposals."""
        gaps = distances(rows.conditions, self.phi) if gaps is None else gaps
        lent = self.modes.take(gaps.argmin(axis=1))
        modes = chord_method(lambda at, x: rows.take(at).gradient(x), lent.point, lent.root)
        found = np.flatnonzero(modes.found)
        modes = modes._replace(point=modes.point + self.offset).take(found[:, None])
        return found, Proposal(modes, np.ones((len(found), 1)))


def lenders(anchors: Anchors, conditionals: Density) -> Iterator[Anchors]:
    """Yield the survey's modes to borrow from, and then those at values of φ that lie closer."""
    yield anchors
    if len(conditionals) >= limits.DRAWS_PER_LENDER * limits.MORE_LENDERS:
        more = conditionals.take(spread_out(conditionals.conditions, limits.MORE_LENDERS))
        yield Anchors(more.conditions, anchors.modes_of(more))


def try_borrowing(
    rows: Density,
    own: Modes,
    draws: Floats,
    normal: bool,
    rng: np.random.Generator,
    anchors: Anchors,
) -> Borrowing | None:
    """Judge borrowing by the pilot's (rows, k, d) `draws`, whose modes are `own`.

    The pilot's rows are lenders themselves, so each borrows from its nearest other. Lenders were
    chosen far apart, so no later φ is further from one than that.
    """
    usable = np.flatnonzero(anchors.modes.found[:, 0])
    offset = (draws.mean(axis=1) - own.point).mean(axis=0) * (not normal)
    plan = Borrowing(anchors.phi[usable], anchors.modes.take((usable, 0 * usable)), offset)
    gaps = distances(rows.conditions, plan.phi)
    gaps[np.arange(len(rows)), gaps.argmin(axis=1)] = np.inf
    found, proposal = plan.propose(rows, gaps)
    if len(found) < limits.SHARE_WITH_A_MODE * len(rows):
        return None
    rows, draws = rows.take(found), draws[found]  # The others would get their own Hessians.
    weighed = Weighed.draw(rows, proposal, limits.PILOT_PROPOSALS, rng)
    count, bias = enough_proposals(weighed, Weighed.at(rows, proposal, draws))
    if bias[count] > limits.SMALL_BIAS:
        return None
    return plan._replace(
        is_normal=normal and bool(weighed.laplace_error().max() < limits.EXACT_ENOUGH),
        proposals=limits.PROPOSALS[count],
        bias=float(bias[count]),
        least_efficiency=float(weighed.efficiency().min()) / 2,
    )


def cheapest(tried: Iterable[Borrowing | None], size: int, proposals: int) -> Borrowing | None:
    """Return the best of `tried`, unless own Hessians, which need `proposals`, cost less.

    The search ends at one that needs no more proposals than they do.
    """
    best, least = None, size + max(2 * proposals, limits.PROPOSALS[0])
    for each in filter(None, tried):
        if each.cost < least:
            best, least = each, each.cost
        if each.is_normal or each.proposals <= proposals:
            break
    return best
