"""The work on one shard: checking it, and fitting it under a share of the prior or a cavity."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.likelihood import NoLikelihood
from pseudopost_py.model.model import Model
from pseudopost_py.model.sharing import Shared, SharedLike, shape_difference
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.target import Factor
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import Approximation, approximate
from pseudopost_py.updating.result import Outcome, Settings, UpdatedPosterior
from pseudopost_py.updating.sampling import Sampler, Start

_PRIOR_DRAWS = 400


class Natural(NamedTuple):
    """The log density h · x − ½ xᵀ P x, where x is measured from an agreed origin."""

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
    """A fit of one shard. With `settings`, all its variables come back as a posterior."""

    batch: Batch
    prior_share: float
    length: int
    seed: int
    cavity: Factor | None = None
    start: Start | None = None
    settings: Settings | None = None
    keep_draws: bool = False
    retune: bool = True


class ShardFit(NamedTuple):
    """What comes back from a job.

    Without a cavity there are two normal approximations, measured from `moments.mean`: to the
    whole log `prior`, and to what the job `added` to the log-likelihood.
    """

    moments: Approximation
    prior: Natural
    added: Natural
    end: Start
    problems: list[str]
    divergences: int
    draws: Floats | None
    posterior: UpdatedPosterior | None


def fit_shard(job: Job) -> ShardFit:
    """Sample a shard, and return the moments of its shared parameters."""
    batch, sampler = job.batch, Sampler(np.random.default_rng(job.seed))
    shared, share, start = batch.shared, job.prior_share, job.start or batch.start
    density = batch.density(share == 1, job.cavity) if job.cavity else batch.alone(share)
    if job.retune:
        start = sampler.settle(density, start, 100 if job.start else 200)
    sample = sampler.sample(density, start, job.length)
    moments = approximate(shared.names, sample.u, shared.coordinates, density.gradients(sample.u))
    prior = added = Natural(np.empty((0, 0)), np.empty(0))
    if not job.cavity:
        prior, added = (_prior_near(batch, sample.u, moments, power) for power in (1, share))
    posterior = None
    if job.settings:
        method = "ep" if job.cavity else f"this shard alone, with {share:.3g} of the prior"
        outcome = Outcome.sampled(method, batch.program, sample)
        posterior = outcome.posterior(UpdatedPosterior, job.settings, "shards")
    draws = sample.u[:, shared.coordinates] if job.keep_draws else None
    problems = sample.problems("its sampler")
    return ShardFit(
        moments, prior, added, sample.end, problems, sample.divergences, draws, posterior
    )


def _prior_near(batch: Batch, u: Floats, moments: Approximation, share: float) -> Natural:
    """Regress the log prior's gradient on the draws."""
    u = u[:: max(1, len(u) // max(_PRIOR_DRAWS, 4 * len(moments.mean)))]
    design = np.column_stack([np.ones(len(u)), moments.whitened(u[:, batch.shared.coordinates])])
    fitted = np.linalg.lstsq(design, batch.prior_gradients(u, share), rcond=None)[0]
    hessian = moments.whitener @ fitted[1:]
    return Natural(-(hessian + hessian.T) / 2, fitted[0])


def log_factor(task: tuple[Batch, bool, Floats]) -> Floats:
    """Return a shard's log-likelihood, perhaps with the log prior, at the given points."""
    batch, prior, u = task
    return batch.density(prior).at(u)


def refuse_empty(shards: Sequence[Mapping[str, Any]]) -> None:
    """Raise for a shard that has none of the largest data variable."""
    sizes = [{name: _size(value) for name, value in shard.items()} for shard in shards]
    totals = {name: sum(size.get(name, 0) for size in sizes) for size in sizes for name in size}
    largest = max(totals, key=lambda name: totals[name], default="")
    for number, size in enumerate(sizes, 1):
        if not size or size.get(largest) == 0:
            raise _empty(number)


def _size(value: Any) -> int:
    return int(np.asarray(value, dtype=None if hasattr(value, "shape") else object).size)


def _empty(number: int) -> InputError:
    return InputError(
        f"Shard {number} is empty: no likelihood term runs. Drop it, or use fewer shards."
    )


def checked_batches(
    first: Model, shards: Sequence[Mapping[str, Any]], shared: SharedLike
) -> list[Batch]:
    """Return each shard as a batch, once they all agree on the shared parameters and the prior."""
    parts = [Shared(first, shared)]
    x = np.random.default_rng(0).uniform(-1, 1, (3, len(parts[0].names)))
    for number, data in enumerate(shards[1:], 2):
        parts.append(Shared(first.on(data, f"shard {number}"), shared))
        if parts[-1].scalars != parts[0].scalars:
            ends = parts[0].scalars, parts[-1].scalars
            raise InputError(
                f"The shared parameters differ in shape: from shard 1 to shard {number}, "
                f"{shape_difference(*ends) or 'a variable vanishes'}. Name only the global "
                "parameters in `shared`, and give them the same sizes in every shard."
            )
        parts[-1].check_same_meaning(x, parts[0].values(x), f"shard 1 (this is shard {number})")
    batches = []
    for number, part in enumerate(parts, 1):
        try:
            batches.append(Batch(part))
            if not (part.model.likelihood & part.model.runs).any():
                raise _empty(number)
        except NoLikelihood:
            raise _empty(number) from None
        except ComputationError as error:
            raise ComputationError(f"Shard {number} failed: {error}") from error
        _check_same_prior(batches[0], batches[-1], number)
    if shared is None and (effects := Effects(first).random()):
        rest = [name for name in parts[0].variables if name not in effects]
        raise InputError(
            f"It is unclear whether the shards have the same random effects {listing(effects)}. If "
            f"each has its own groups, pass `shared={rest}`. If all have the same groups, numbered "
            "alike, name every parameter there."
        )
    return batches


def _check_same_prior(first: Batch, other: Batch, number: int) -> None:
    here, there = first.points[:3], other.points[:3].copy()
    there[:, other.shared.coordinates] = here[:, first.shared.coordinates]
    one, two = first.prior_gradients(here), other.prior_gradients(there)
    rounding = sum(
        1e-10 * np.abs(batch.alone(1).gradients(u)).max(axis=1, keepdims=True)
        for batch, u in ((first, here), (other, there))
    )
    if (differs := (np.abs(one - two) > 1e-8 * np.abs(one) + rounding).any(axis=0)).any():
        raise InputError(
            f"Shards 1 and {number} put different priors on "
            f"{listing(first.shared.names.take(np.flatnonzero(differs)).variables)}. Give every "
            "shard the same prior settings, and do not compute them from its data."
        )
