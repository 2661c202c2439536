"""Expectation propagation over shards (Vehtari, Gelman, Sivula et al. 2020).

Site k is a normal stand-in for shard k's likelihood. The first also holds the prior, which is
thereby sampled exactly, and once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError, option
from pseudopost_py.model import Factor
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import is_positive_definite, matrix_function
from pseudopost_py.sampling import Sampler
from pseudopost_py.shards import thresholds as limits
from pseudopost_py.shards.combine import likelihood_summary
from pseudopost_py.shards.shard import Job, Natural, ShardFit
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.moments import Approximation

Fitter = Callable[[Sequence[Job], str, bool], list[ShardFit]]
"""Runs jobs under a label. The flag says that these fits may be the last."""


@dataclass
class ExpectationPropagation:
    """The sites, and the running Monte Carlo error and skewness of their product, `moments`."""

    batches: Sequence[Batch]
    fits: list[ShardFit]
    origin: Floats
    sampler: Sampler
    trace: list[dict[str, float]] = field(default_factory=list)
    converged: bool = False

    def __post_init__(self) -> None:
        own = Natural.of(self.fits[0].moments, self.origin)
        self.sites = [own, *(likelihood_summary(fit, self.origin) for fit in self.fits[1:])]
        self.moments = self._with_sites(_summed([fit.moments for fit in self.fits]))

    @property
    def product(self) -> Natural:
        return Natural.total(self.sites)

    def _with_sites(self, moments: Approximation) -> Approximation:
        product = self.product
        return replace(moments, mean=self.origin + product.mean, covariance=product.covariance)

    def _cavity(self, shard: int) -> Natural:
        """Return the other sites' product; a direction with no precision left is given a little."""
        product, moments = self.product, self.moments
        precision, shift = product.plus(self.sites[shard], -1)
        white = moments.root.T @ precision @ moments.root
        lacking = matrix_function(
            white, lambda values: np.maximum(limits.WEAKEST_CAVITY - values, 0)
        )
        added = moments.whitener @ lacking @ moments.whitener.T
        return Natural(precision + added, shift + added @ product.mean)

    def jobs(self, count: int) -> list[Job]:
        """Return the fits of each shard's likelihood times its cavity: the tilted distributions."""
        jobs, samplers = [], self.sampler.spawn(len(self.batches))
        for shard, (batch, fit) in enumerate(zip(self.batches, self.fits, strict=True)):
            cavity = self._cavity(shard)
            factor = Factor(batch.shared.coordinates, self.origin + cavity.mean, cavity.precision)
            jobs.append(Job(batch, float(shard == 0), count, samplers[shard], factor, fit.end))
        return jobs

    def run(self, fitter: Fitter, count: int, draws: int, most: int) -> None:
        """Iterate with `count` draws until the sites are close, and then with at least `draws`.

        EP has converged when such a long update is only noise. Further ones are averaged until the
        Monte Carlo error is what a share of `draws` independent draws would have. Laplace fits
        take no draws, and have no such error.
        """
        aim = 1 / (limits.EFFECTIVE_SHARE * draws) if draws else 0
        largest = max(count, limits.LONGEST_FIT * draws)
        damping, is_close = limits.DAMPING, False
        for iteration in range(1, most + 1):
            may_be_last = is_close or iteration == most
            count = max(count, draws) if may_be_last else count
            self.fits = fitter(self.jobs(count), f"EP iteration {iteration}", may_be_last)
            fresh = _summed([fit.moments for fit in self.fits])
            steps = [
                Natural.of(fit.moments, self.origin).plus(self._cavity(k), -1).plus(site, -1)
                for k, (fit, site) in enumerate(zip(self.fits, self.sites, strict=True))
            ]
            change = np.abs(self._change(Natural.total(steps)))
            noise = _variances(fresh) + _variances(self.moments)
            beyond_noise, worst = (
                (change - limits.NOISE_MARGIN * np.sqrt(noise)).max(),
                change.max(),
            )
            is_noise = bool(beyond_noise < limits.TOLERANCE)
            if (
                not is_noise
                and self.trace
                and worst > max(self.trace[-1]["change"], limits.DIVERGING)
            ):
                damping = max(damping / 2, limits.LEAST_DAMPING)
            self.converged, is_close = is_noise and is_close, bool(beyond_noise < limits.CLOSE)
            # Old and new are weighted by precision, unless the old may hold a drift.
            is_averaged = self.converged and noise.any()
            by_precision = _variances(self.moments).max() / noise.max() if is_averaged else 1
            step = self._advance(steps, fresh, min(damping, by_precision))
            error = float(_variances(self.moments).max())
            row = {"iteration": iteration, "draws": count, "change": worst, "damping": step}
            self.trace.append(row | {"error": error**0.5})
            if self.converged and error <= aim:
                return
            if is_noise and error > aim:
                needed = count * _variances(fresh).max() * (1 / aim - 1 / error)
                count = int(np.clip(limits.DRAWS_MARGIN * needed, count, largest))

    def _change(self, step: Natural) -> Floats:
        """Return what a full step does to each whitened coordinate's mean and log sd."""
        root = self.moments.root
        slope = root.T @ (step.shift - step.precision @ self.product.mean)
        return np.concatenate([slope, -np.diag(root.T @ step.precision @ root) / 2])

    def _advance(self, steps: Sequence[Natural], fresh: Approximation, step: float) -> float:
        """Take the damped step, or a shorter one, such that no variance more than quadruples."""
        floor = self.product.plus(self.product, -0.25)
        while not is_positive_definite(floor.plus(Natural.total(steps), step).precision):
            step /= 2
            if step < 1e-6:
                raise ComputationError(
                    "EP broke down.", f"Use fewer shards, or {option('combine', 'consensus')}."
                )
        self.sites = [site.plus(each, step) for site, each in zip(self.sites, steps, strict=True)]
        self.moments = self._with_sites(_summed([self.moments, fresh], [1 - step, step]))
        return step


def _variances(moments: Approximation) -> Floats:
    """Return the Monte Carlo variance of each whitened coordinate's mean, then of its log sd."""
    return np.concatenate([np.diag(moments.mean_error), np.diag(moments.covariance_error) / 4])


def _summed(
    parts: Sequence[Approximation], weights: Sequence[float] | None = None
) -> Approximation:
    """Add up cumulants, and errors in squares. Tilted distributions share one whitened frame."""
    w = np.ones(len(parts)) if weights is None else np.array(weights)
    errors = ("mean_error", "covariance_error", "coskewness_error")
    powers = dict.fromkeys(errors, 2) | {"coskewness": 1, "kurtosis": 1}
    sums: dict[str, Any] = {
        key: np.tensordot(w**power, [getattr(part, key) for part in parts], 1)
        for key, power in powers.items()
    }
    return replace(parts[0], **sums)


def skewed_noise(moments: Approximation, count: int, rng: np.random.Generator) -> Floats:
    """Return draws with the product's covariance, and the skewness that the normal sites omit.

    To first order the tilted distributions' third cumulants add up to the posterior's. Each
    whitened coordinate is a shifted lognormal with as much of that as stands out from noise.
    """
    skew, noise = np.diag(moments.coskewness), np.diag(moments.coskewness_error)
    skew = np.clip(
        skew * np.maximum(1 - noise / np.maximum(skew**2, 1e-300), 0),
        -limits.MOST_SKEW,
        limits.MOST_SKEW,
    )
    variation = 2 * np.sinh(np.arcsinh(skew / 2) / 3)  # It solves v³ + 3v = skew.
    log_sd = np.where(
        np.abs(variation) > 1e-8, np.sign(variation) * np.log1p(variation**2) ** 0.5, 1e-8
    )
    z = np.expm1(log_sd * rng.standard_normal((count, len(skew))) - log_sd**2 / 2)
    white: Floats = z * np.sign(log_sd) / np.expm1(log_sd**2) ** 0.5
    points: Floats = white @ moments.root.T
    return points
