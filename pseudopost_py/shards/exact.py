"""Without local parameters, the shards' likelihoods at a draw add up to its exact weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.student import Student
from pseudopost_py.progress import stage
from pseudopost_py.sampling import Run, Sampler, Tuning, Weights
from pseudopost_py.sampling.importance import Resampled, from_the_mode
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.shards import thresholds as limits
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.surrogate import Surrogate


class Refined(NamedTuple):
    """The exact draws, the `run` that proposed them, and a row of `trace` for each round."""

    drawn: Resampled
    run: Run
    trace: list[dict[str, float]]


@dataclass
class ExactWeighting:
    """Makes `count` draws of the exact posterior. The first batch carries the prior."""

    batches: Sequence[Batch]
    count: int
    sampler: Sampler

    def log_posterior(self, u: Floats) -> Floats:
        return self._total([(batch, shard == 0, u) for shard, batch in enumerate(self.batches)])

    def of_the_mode(self, normal: Approximation) -> Resampled | None:
        """Weight proposals from Laplace's approximation, if they are good."""
        return from_the_mode(
            self.log_posterior, normal.mean, normal.root, self.count, self.sampler.rng
        )

    def of_the_moments(self, normal: Approximation) -> Resampled | Weights:
        """Weight draws from a t with EP's moments. Weights that fail come back alone."""
        proposal, rng = Student(normal.mean, normal.root), self.sampler.rng
        u = proposal.draw(limits.PROPOSALS_PER_DRAW * self.count, rng)
        values = self.log_posterior(u)
        weights = Weights.of(values - proposal.log_density(u))
        if not weights.trusted(limits.LEAST_ESS_SHARE * self.count):
            return weights
        rows = weights.resample(self.count, rng)
        return Resampled(u[rows], values[rows], weights, None)

    def of_a_surrogate(self, start: Tuning, most: int) -> Refined | None:
        """Sample the first shard times a quadratic in place of the others, until weights mend that.

        The prior stays exact, so the funnel of a multilevel model is kept. The quadratic is fitted
        to the others' log-likelihood at the latest draws, which begin as those of the first alone.
        """
        (first, *others), sampler = self.batches, self.sampler
        density, tuning, trace = first.density(True), start, list[dict[str, float]]()
        own = density
        for iteration in range(1, min(most, limits.MOST_REFINEMENTS) + 1):
            with stage(f"Round {iteration}"):
                run = sampler.sample_again(density, sampler.resumed(density, tuning), self.count)
                u = run.flat(self.count)[0]
                rest = self._total([(batch, False, u) for batch in others]) + np.zeros(len(u))
            lp = own.log_density(u) + rest
            weights = Weights.of(ratios := lp - density.log_density(u))
            trace.append({"iteration": iteration, "draws": len(u), "change": float(ratios.std())})
            if weights.trusted(len(u) / 2):
                rows = weights.resample(self.count, sampler.rng)
                return Refined(Resampled(u[rows], lp[rows], weights, None), run, trace)
            if (surrogate := Surrogate.of(first.shared.model, u, rest, quadratic=True)) is None:
                break
            density, tuning = first.density(True, surrogate.factor), run.end
        return None

    def _total(self, tasks: Sequence[tuple[Batch, bool, Floats]]) -> Floats:
        with stage("Weights"):
            parts = run_tasks(_log_factor, tasks, executor=self.sampler.executor, name="Shard")
        total: Floats = np.sum(parts, axis=0)
        return total


def _log_factor(task: tuple[Batch, bool, Floats]) -> Floats:
    """Return a shard's log-likelihood, perhaps with the log prior, at the given points."""
    batch, prior, u = task
    return batch.density(prior).log_density(u)
