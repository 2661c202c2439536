"""Expectation propagation over shards (Vehtari, Gelman, Sivula et al. 2020).

Site k is a normal stand-in for shard k's likelihood. The first also holds the prior, which is
thereby sampled exactly, and once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import matrix_function
from pseudopost_py.stan.target import Factor
from pseudopost_py.updating.batch import Batch
from pseudopost_py.updating.combine import is_proper, likelihood_summary
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.shard import Job, Natural, ShardFit

_DAMPING = 0.9
_TOLERANCE = 0.03
_WEAKEST_CAVITY = 0.01
_ERRORS = ("mean_error", "covariance_error", "coskewness_error")

Fitter = Callable[[Sequence[Job], str], list[ShardFit]]


@dataclass
class Propagation:
    """The sites, and the running Monte Carlo error and skewness of their product, `moments`."""

    batches: Sequence[Batch]
    fits: list[ShardFit]
    origin: Floats
    rng: np.random.Generator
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
        lacking = matrix_function(white, lambda values: np.maximum(_WEAKEST_CAVITY - values, 0))
        added = moments.whitener @ lacking @ moments.whitener.T
        return Natural(precision + added, shift + added @ product.mean)

    def jobs(self, count: int) -> list[Job]:
        """Return the fits of each shard's likelihood times its cavity: the tilted distributions."""
        jobs = []
        for shard, (batch, fit) in enumerate(zip(self.batches, self.fits, strict=True)):
            cavity = self._cavity(shard)
            factor = Factor(batch.shared.coordinates, self.origin + cavity.mean, cavity.precision)
            seed = int(self.rng.integers(2**63))
            jobs.append(
                Job(batch, float(shard == 0), count, seed, factor, fit.end, retune=not self.trace)
            )
        return jobs

    def run(self, fitter: Fitter, count: int, draws: int, most: int) -> None:
        """Iterate until the updates are only noise, then average them until that is small.

        The aim is a Monte Carlo error like that of a quarter of `draws` independent draws.
        """
        aim, damping, calm, largest = 4 / draws, _DAMPING, 0, max(count, 4 * draws)
        for iteration in range(1, most + 1):
            self.fits = fitter(self.jobs(count), f"EP iteration {iteration}")
            fresh = _summed([fit.moments for fit in self.fits])
            steps = [
                Natural.of(fit.moments, self.origin).plus(self._cavity(k), -1).plus(site, -1)
                for k, (fit, site) in enumerate(zip(self.fits, self.sites, strict=True))
            ]
            change = self._change(Natural.total(steps))
            noise = _variances(fresh) + _variances(self.moments)
            calm = calm + 1 if (np.abs(change) < _TOLERANCE + 3.5 * np.sqrt(noise)).all() else 0
            worst = float(np.abs(change).max())
            if not calm and self.trace and worst > max(self.trace[-1]["change"], 0.5):
                damping = max(damping / 2, 0.1)
            # Once calm, old and new are weighted by precision; the first may still hold a drift.
            step = (
                min(damping, _variances(self.moments).max() / noise.max()) if calm > 1 else damping
            )
            step = self._advance(steps, fresh, step)
            error = float(_variances(self.moments).max())
            self.trace.append(
                {
                    "iteration": iteration,
                    "draws": count,
                    "change": worst,
                    "damping": step,
                    "error": error**0.5,
                }
            )
            self.converged = calm > 1
            if self.converged and error <= aim:
                return
            if calm:
                needed = count * _variances(fresh).max() * (1 / aim - 1 / error)
                count = int(np.clip(1.2 * needed, count, largest))

    def _change(self, step: Natural) -> Floats:
        """Return what a full step does to each whitened coordinate's mean and log sd."""
        root = self.moments.root
        slope = root.T @ (step.shift - step.precision @ self.product.mean)
        return np.concatenate([slope, -np.diag(root.T @ step.precision @ root) / 2])

    def _advance(self, steps: Sequence[Natural], fresh: Approximation, step: float) -> float:
        """Take the damped step, or a shorter one, such that no variance more than quadruples."""
        floor = self.product.plus(self.product, -0.25)
        while not is_proper(floor.plus(Natural.total(steps), step)):
            step /= 2
            if step < 1e-6:
                raise ComputationError('EP broke down. Use fewer shards, or `combine="consensus"`.')
        self.sites = [site.plus(each, step) for site, each in zip(self.sites, steps, strict=True)]
        self.moments = self._with_sites(_summed([self.moments, fresh], [1 - step, step]))
        return step


def _variances(moments: Approximation) -> Floats:
    return np.concatenate([np.diag(moments.mean_error), np.diag(moments.covariance_error) / 4])


def _summed(
    parts: Sequence[Approximation], weights: Sequence[float] | None = None
) -> Approximation:
    """Add up cumulants, and errors in squares. Tilted distributions share one whitened frame."""
    w = np.ones(len(parts)) if weights is None else np.array(weights)
    powers = dict.fromkeys(_ERRORS, 2) | {"coskewness": 1, "kurtosis": 1}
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
    skew = np.clip(skew * np.maximum(1 - noise / np.maximum(skew**2, 1e-300), 0), -2, 2)
    variation = 2 * np.sinh(np.arcsinh(skew / 2) / 3)  # It solves v³ + 3v = skew.
    bend = np.where(
        np.abs(variation) > 1e-8, np.sign(variation) * np.log1p(variation**2) ** 0.5, 1e-8
    )
    z = np.expm1(bend * rng.standard_normal((count, len(skew))) - bend**2 / 2)
    return (z * np.sign(bend) / np.expm1(bend**2) ** 0.5) @ moments.root.T  # type: ignore[no-any-return]
