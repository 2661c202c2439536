"""The work on one shard: fitting it under a share of the prior or a cavity."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.findings import Finding
from pseudopost_py.model import Factor
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.results import Posterior
from pseudopost_py.sampling import Density, Sampler, Tuning
from pseudopost_py.sampling.thresholds import TRIAL_LENGTH
from pseudopost_py.shards.thresholds import BESIDE_THE_MODE, PRIOR_DRAWS, SAME_MODE
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import Approximation, approximate
from pseudopost_py.updating.result import Outcome


class Natural(NamedTuple):
    """A normal by its natural parameters: h · x − ½ xᵀ P x, with x from an agreed origin."""

    precision: Floats
    shift: Floats

    @classmethod
    def of(cls, moments: Approximation, origin: Floats) -> Natural:
        return cls(moments.precision, moments.precision @ (moments.mean - origin))

    @classmethod
    def total(cls, parts: Sequence[Natural]) -> Natural:
        return cls(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))

    def plus(self, other: Natural, times: float = 1.0) -> Natural:
        return Natural(self.precision + times * other.precision, self.shift + times * other.shift)

    def moved(self, old: Floats, new: Floats) -> Natural:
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

    `tuning` is from its last fit. With `report`, all the shard's variables come back as a posterior
    of `reported` draws. `by_mode` asks for Laplace's approximation in place of sampling.
    """

    batch: Batch
    prior_share: float
    length: int
    sampler: Sampler
    cavity: Factor | None = None
    tuning: Tuning | None = None
    report: Callable[[Outcome], Posterior] | None = None
    reported: int = 0
    by_mode: bool = False
    keep_draws: bool = False


class ShardFit(NamedTuple):
    """What comes back from a job.

    Without a cavity there are two normal approximations, measured from `moments.mean`: to the
    whole log `prior`, and to what the job `added` to the log-likelihood.
    """

    moments: Approximation
    end: Tuning
    findings: list[Finding]
    divergences: int
    draws: Floats | None
    posterior: Posterior | None
    prior: Natural = Natural(np.empty((0, 0)), np.empty(0))
    added: Natural = prior


def fit_shard(job: Job) -> ShardFit:
    """Return the moments of a shard's shared parameters."""
    batch, share = job.batch, job.prior_share
    density = batch.density(share == 1, job.cavity) if job.cavity else batch.subposterior(share)
    fit = _at_the_mode(job, density) if job.by_mode else _sampled(job, density)
    if job.cavity:
        return fit
    u = fit.draws
    assert u is not None
    prior = _prior_near(batch, u, fit.moments, 1)
    added = prior if share == 1 else _prior_near(batch, u, fit.moments, share)
    draws = u[:, batch.shared.coordinates] if job.keep_draws else None
    return fit._replace(prior=prior, added=added, draws=draws)


def _sampled(job: Job, density: Density) -> ShardFit:
    batch, sampler = job.batch, job.sampler
    if job.tuning is None:
        tuning = sampler.near(density, batch.centre, batch.radius, batch.funnels)
        tuning = tuning._replace(warmup=TRIAL_LENGTH)
    else:
        tuning = sampler.resumed(density, job.tuning)
    run = sampler.sample(density, tuning, job.length)
    method = "ep" if job.cavity else f"this shard alone, with {job.prior_share:.3g} of the prior"
    u = run.flat(job.length)[0]
    moments = approximate(batch.shared.names, u, batch.shared.coordinates, density.slopes(u))
    posterior = job.report and job.report(Outcome.sampled(method, batch.program, run, job.reported))
    draws = None if job.cavity else u
    return ShardFit(moments, run.end, run.findings(), run.verdict.divergences, draws, posterior)


def _at_the_mode(job: Job, density: Density) -> ShardFit:
    """The first fit climbs from as many random points as NUTS has chains, to show other modes."""
    batch, sampler, size = job.batch, job.sampler, density.size
    tuning = job.tuning or Tuning(
        sampler.starts(density, sampler.chain_count, batch.centre, batch.radius), np.eye(size)[None]
    )
    count = len(tuning.starts)
    modes = density.repeated(count).climb(tuning.starts, tuning.roots.repeat(count, axis=0))
    modes = modes.take(np.flatnonzero(modes.found))
    if 2 * len(modes.point) <= count or np.abs(modes.whitened(modes.point[:1])).max() > SAME_MODE:
        raise ComputationError("It has no single mode.")
    centre, root = modes.point[0], modes.root[0]
    moments = Approximation.exact(batch.shared.names, centre, root @ root.T)
    nearby = None if job.cavity else centre + BESIDE_THE_MODE * np.vstack([root.T, -root.T])
    return ShardFit(moments, Tuning(centre[None], root[None]), [], 0, nearby, None)


def _prior_near(batch: Batch, u: Floats, moments: Approximation, share: float) -> Natural:
    """Return the normal that fits the prior where the draws are, by regressing its gradient."""
    u = u[:: max(1, len(u) // max(PRIOR_DRAWS, 4 * len(moments.mean)))]
    design = np.column_stack([np.ones(len(u)), moments.whitened(u[:, batch.shared.coordinates])])
    fitted = np.linalg.lstsq(design, batch.prior_gradients(u, share), rcond=None)[0]
    hessian = moments.whitener @ fitted[1:]
    return Natural(-(hessian + hessian.T) / 2, fitted[0])
