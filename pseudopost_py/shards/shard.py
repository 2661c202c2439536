"""The work on one shard: fitting it under a share of the prior or a cavity."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.findings import Finding
from pseudopost_py.model import Factor
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.results import Posterior
from pseudopost_py.sampling import Sampler, Tuning
from pseudopost_py.shards.thresholds import PRIOR_DRAWS
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import Approximation, approximate
from pseudopost_py.updating.result import Outcome


class Natural(NamedTuple):
    """A normal by its natural parameters: h · x − ½ xᵀ P x, with x from an agreed origin."""

    precision: Floats
    shift: Floats

    @classmethod
    def of(cls, moments: Approximation, origin: Floats) -> "Natural":
        return cls(moments.precision, moments.precision @ (moments.mean - origin))

    @classmethod
    def total(cls, parts: Sequence["Natural"]) -> "Natural":
        return cls(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))

    def plus(self, other: "Natural", times: float = 1.0) -> "Natural":
        return Natural(self.precision + times * other.precision, self.shift + times * other.shift)

    def moved(self, old: Floats, new: Floats) -> "Natural":
        """Return the same density, measured from a new origin."""
        return Natural(self.precision, self.shift + self.precision @ (old - new))

    @property
    def mean(self) -> Floats:
        return np.linalg.solve(self.precision, self.shift)

    @property
    def covariance(self) -> Floats:
        inverse = np.linalg.inv(self.precision)
        return (inverse + inverse.T) / 2


class Job(NamedTuple):
    """A fit of one shard, with `length` draws.

    `tuning` is from its last fit, and `is_warm` says that it needs no new warm-up. With `report`,
    all the shard's variables come back as a posterior.
    """

    batch: Batch
    prior_share: float
    length: int
    sampler: Sampler
    cavity: Factor | None = None
    tuning: Tuning | None = None
    is_warm: bool = False
    report: Callable[[Outcome], Posterior] | None = None
    keep_draws: bool = False


class ShardFit(NamedTuple):
    """What comes back from a job.

    Without a cavity there are two normal approximations, measured from `moments.mean`: to the
    whole log `prior`, and to what the job `added` to the log-likelihood.
    """

    moments: Approximation
    prior: Natural
    added: Natural
    end: Tuning
    findings: list[Finding]
    divergences: int
    draws: Floats | None
    posterior: Posterior | None


def fit_shard(job: Job) -> ShardFit:
    """Sample a shard, and return the moments of its shared parameters."""
    batch, sampler, share = job.batch, job.sampler, job.prior_share
    density = batch.density(share == 1, job.cavity) if job.cavity else batch.subposterior(share)
    if job.tuning is None:
        tuning = sampler.near(density, batch.centre, batch.radius)
    else:
        tuning = job.tuning if job.is_warm else sampler.warm_up(density, job.tuning)
    run = sampler.sample(density, tuning, job.length)
    method = "ep" if job.cavity else f"this shard alone, with {share:.3g} of the prior"
    outcome = Outcome.sampled(method, batch.program, run, job.length)
    u, shared = outcome.u, batch.shared.coordinates
    moments = approximate(batch.shared.names, u, shared, density.slopes(u))
    prior = added = Natural(np.empty((0, 0)), np.empty(0))
    if not job.cavity:
        prior, added = (_prior_near(batch, u, moments, power) for power in (1, share))
    draws, posterior = (
        u[:, shared] if job.keep_draws else None,
        job.report(outcome) if job.report else None,
    )
    divergences = run.verdict.divergences
    return ShardFit(moments, prior, added, run.end, outcome.findings, divergences, draws, posterior)


def _prior_near(batch: Batch, u: Floats, moments: Approximation, share: float) -> Natural:
    """Return the normal that fits the prior where the draws are, by regressing its gradient."""
    u = u[:: max(1, len(u) // max(PRIOR_DRAWS, 4 * len(moments.mean)))]
    design = np.column_stack([np.ones(len(u)), moments.whitened(u[:, batch.shared.coordinates])])
    fitted = np.linalg.lstsq(design, batch.prior_gradients(u, share), rcond=None)[0]
    hessian = moments.whitener @ fitted[1:]
    return Natural(-(hessian + hessian.T) / 2, fitted[0])


def log_factor(task: tuple[Batch, bool, Floats]) -> Floats:
    """Return a shard's log-likelihood, perhaps with the log prior, at the given points."""
    batch, prior, u = task
    return batch.density(prior).log_density(u)
