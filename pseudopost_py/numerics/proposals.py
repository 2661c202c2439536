"""Importance proposals built on the modes of many densities at once, and their resampling."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.importance import log_sum_exp, normalised
from pseudopost_py.numerics.newton import Modes
from pseudopost_py.numerics.student import Student, proposal_df, t_log_density

_LEAST_SHARE = 0.05  # of the proposals for each mode, in case Laplace's mass is far too low


class Proposal(NamedTuple):
    """For each of n densities, a mixture of t densities at its K modes; `shares` is (n, K)."""

    modes: Modes
    shares: Floats

    @classmethod
    def at(cls, modes: Modes) -> Proposal:
        """Weigh the modes by Laplace's masses."""
        shares = np.exp(normalised(modes.log_mass())) + _LEAST_SHARE * modes.found
        return cls(modes, shares / shares.sum(axis=1, keepdims=True))

    def take(self, rows: Ints) -> Proposal:
        return Proposal(self.modes.take(rows), self.shares[rows])

    @property
    def main(self) -> Modes:
        """The heaviest mode of each density."""
        return self.modes.take((np.arange(len(self.shares)), self.shares.argmax(axis=1)))

    def points(self, noise: Floats, uniform: Floats) -> Floats:
        """Turn (n, k, d) `t_noise` and (n, k) uniforms into draws."""
        each = Student(self.modes.point, self.modes.root).at(noise[:, None])
        if each.shape[1] == 1:
            return each[:, 0]
        which = (uniform[:, None] > self.shares.cumsum(axis=1)[:, :-1, None]).sum(axis=1)
        return np.take_along_axis(each, which[:, None, :, None], axis=1)[:, 0]

    def log_density(self, points: Floats, noise: Floats | None = None) -> Floats:
        """Return the normalised log density at (n, k, d) points; their `noise` saves an inverse."""
        if noise is not None and self.shares.shape[1] == 1:
            size, squares = noise.shape[-1], np.einsum("nkd,nkd->nk", noise, noise)
            volume: Floats = np.linalg.slogdet(self.modes.root)[1]
            return t_log_density(squares, size, proposal_df(size)) - volume
        each = Student(self.modes.point, self.modes.root).log_density(points[:, None])
        with np.errstate(divide="ignore"):
            each += np.log(self.shares)[..., None]
        return each[:, 0] if each.shape[1] == 1 else log_sum_exp(each.swapaxes(1, 2))


def relative_weights(log_weights: Floats) -> Floats:
    """Return weights that average one along the last axis, or zeros if all vanish."""
    with np.errstate(invalid="ignore"):
        weights: Floats = np.nan_to_num(log_weights.shape[-1] * np.exp(normalised(log_weights)))
    return weights


def metropolis_resample(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Run independence Metropolis through each row of proposals; return its state at each step.

    Picking one of k proposals by weight leaves a bias of order 1/k toward the proposal. The bias
    of this chain's last state falls geometrically in k.
    """
    count, steps = log_weights.shape
    thresholds = log_weights + rng.standard_exponential((count, steps))
    states = np.empty((count, steps), np.intp)
    state, current = np.zeros(count, np.intp), np.full(count, -np.inf)
    for step in range(steps):
        moves = thresholds[:, step] > current
        state[moves], current[moves] = step, log_weights[moves, step]
        states[:, step] = state
    return states


def resampling_bias(at_proposals: Floats, at_target: Floats, steps: Ints) -> Floats:
    """Bound the total variation that `metropolis_resample` leaves after each number of `steps`.

    By the coupling inequality: the chain is exact once a second one, started from the target, has
    accepted a proposal, so the bound is the chance that it rejects them all. That needs log weights
    at (n, k) draws from the target itself, and so sees the regions that proposals never reach.
    """
    stay = [
        1 - np.exp(np.minimum(proposed - held[:, None], 0)).mean(axis=1)
        for proposed, held in zip(at_proposals, at_target, strict=True)
    ]
    bias: Floats = (np.concatenate(stay)[:, None] ** steps).mean(axis=0)
    return bias
