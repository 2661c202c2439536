"""Importance sampling of each conditional from its Laplace fit."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.thresholds import PROPOSALS, SMALL_BIAS
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.proposals import (
    Proposal,
    metropolis_resample,
    relative_weights,
    resampling_bias,
)
from pseudopost_py.numerics.student import t_noise
from pseudopost_py.sampling import Density


class Weighed(NamedTuple):
    """(rows, k, d) `points` from a proposal, with their log weights and its log density."""

    proposal: Proposal
    points: Floats
    log_weights: Floats
    log_proposal: Floats

    @classmethod
    def at(
        cls, rows: Density, proposal: Proposal, points: Floats, noise: Floats | None = None
    ) -> Weighed:
        log_proposal = proposal.log_density(points, noise)
        return cls(proposal, points, rows.log_density(points) - log_proposal, log_proposal)

    @classmethod
    def draw(
        cls, rows: Density, proposal: Proposal, count: int, rng: np.random.Generator
    ) -> Weighed:
        noise = t_noise(rng, (len(rows), count, rows.size))
        return cls.at(rows, proposal, proposal.points(noise, rng.random((len(rows), count))), noise)

    def take(self, rows: Ints) -> Weighed:
        return Weighed(self.proposal.take(rows), *(field[rows] for field in self[1:]))

    def first(self, count: int) -> Weighed:
        """Return each row's first points."""
        return Weighed(self.proposal, *(field[:, :count] for field in self[1:]))

    def then(self, more: Weighed) -> Weighed:
        """Return these points followed by `more` from the same proposal."""
        pairs = zip(self[1:], more[1:], strict=True)
        return Weighed(self.proposal, *(np.concatenate(pair, axis=1) for pair in pairs))

    def efficiency(self) -> Floats:
        """Return each row's effective sample size, as a share of k."""
        squares = (relative_weights(self.log_weights) ** 2).mean(axis=1)
        return 1 / np.where(squares > 0, squares, np.inf)

    def laplace_error(self) -> Floats:
        """Estimate the total variation between each conditional and its normal approximation."""
        log_normal = -(self.proposal.main.whitened(self.points) ** 2).sum(axis=-1) / 2
        gaps = relative_weights(self.log_weights) - relative_weights(log_normal - self.log_proposal)
        error: Floats = np.abs(gaps).mean(axis=1) / 2
        return error

    def resample(self, keep: int, rng: np.random.Generator) -> Floats:
        """Return (rows, keep, d) draws by independence Metropolis, which starts at the mode."""
        states = metropolis_resample(self.log_weights, rng)[:, -keep:]
        valid = np.isfinite(np.take_along_axis(self.log_weights, states, axis=1))
        chosen = np.take_along_axis(self.points, states[..., None], axis=1)
        return np.where(valid[..., None], chosen, self.proposal.main.point[:, None])


def enough_proposals(proposed: Weighed, at_pilot: Weighed) -> tuple[int, Floats]:
    """Return the place in `PROPOSALS` of the fewest that will do, and the bias that each leaves."""
    bias = resampling_bias(proposed.log_weights, at_pilot.log_weights, np.array(PROPOSALS))
    return min(int((bias > SMALL_BIAS).sum()), len(bias) - 1), bias
