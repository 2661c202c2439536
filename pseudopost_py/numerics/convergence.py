"""The verdict on whether chains have converged, for users' fits and for our own runs alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.mcmc import ess, rank_normalised, rhat

HIGH_RHAT = 1.05  # Stan's own limit.
# Vehtari et al. (2021) ask for 100 effective draws in each of four chains; with fewer, R-hat and
# the ESS are themselves unreliable.
ESS_PER_CHAIN, CHAINS_COUNTED = 100, 4
# Our own runs are only as long as `draws` asks, so they are held to an autocorrelation time.
LONGEST_TIME = 10
# A chain that never moves is still worth about one draw, so many short chains must beat that.
LEAST_ESS_OF_A_CHAIN = 2.5
# R-hat² is about 1 + (half chains) / ESS even at stationarity. Short chains get this many times
# that.
RHAT_MARGIN = 5
# Our own runs have already tried shorter steps, and a share of divergences this small is noise.
RARE_DIVERGENCES = 1e-3
MOST_CHECKED = 200  # columns; more would cost as much as an adjustment, and tell little more.


class Convergence(NamedTuple):
    """Each column's R-hat and effective sample size, with the limits that they are held to."""

    rhat: Floats
    ess: Floats
    draws: int
    rhat_limit: float
    least_ess: float
    divergences: int
    diverges: bool

    @property
    def high_rhat(self) -> Bools:
        return self.rhat > self.rhat_limit

    @property
    def low_ess(self) -> Bools:
        return self.ess < self.least_ess

    @property
    def mixed(self) -> bool:
        return not (self.high_rhat.any() or self.low_ess.any())

    @property
    def time(self) -> float:
        """The autocorrelation time of the slowest column."""
        return self.draws / float(self.ess.min(initial=np.inf))


def checked_columns(variables: Iterable[Ints]) -> Ints:
    """Choose about `MOST_CHECKED` columns, evenly, and at least four of every variable."""
    groups = [np.empty(0, np.intp), *variables]
    step = 1 + sum(map(len, groups)) // MOST_CHECKED
    return np.concatenate([group[:: max(1, min(step, len(group) // 4))] for group in groups])


def judge(
    values: Floats, chain_lengths: Sequence[int], divergences: int = 0, transitions: int = 0
) -> Convergence:
    """Judge (draws, densities, columns) values, comparing only chains of the same density.

    R-hat is that of the rank-normalised draws or of their squares, whichever is higher, since
    chains may agree in location and not in spread. Over densities it is the highest, and the ESS is
    the lower quartile. `transitions` is given for a run of our own, and is the number of NUTS
    transitions behind it; the ESS of such a run covers the squares too.
    """
    count, chains, shape = len(values), len(chain_lengths), values.shape[1:]
    scores = rank_normalised(values.reshape(count, -1))
    apart = np.fmax(rhat(scores, chain_lengths), rhat(scores**2, chain_lengths))
    sizes = ess(scores, chain_lengths)
    limit, least = HIGH_RHAT, float(ESS_PER_CHAIN * min(CHAINS_COUNTED, chains))
    if transitions:
        sizes = np.minimum(sizes, ess(scores**2, chain_lengths))
        least = max(min(least, count / LONGEST_TIME), LEAST_ESS_OF_A_CHAIN * chains)
        limit = max(limit, float(np.sqrt(1 + RHAT_MARGIN * 2 * chains / least)))
    # A coordinate that never moves in our own run is stuck. In a user's fit it may be a constant.
    still = (np.ptp(scores, axis=0) == 0) | np.isnan(apart)
    apart = np.where(still, np.inf if transitions else 1.0, apart)
    sizes = np.sort(sizes.reshape(shape), axis=0)[(shape[0] - 1) // 4]
    diverges = divergences > RARE_DIVERGENCES * transitions
    return Convergence(
        apart.reshape(shape).max(axis=0), sizes, count, limit, least, divergences, diverges
    )
