"""Stan's NUTS on a density, here or on an executor, tuned until it mixes."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import normalised, weights_ess
from pseudopost_py.numerics.mcmc import ess, rhat
from pseudopost_py.parallel import run_tasks
from pseudopost_py.stan.program import Program, RejectedRow, row_seeds
from pseudopost_py.stan.target import Chains, Target, Term

CHAINS = 4
ACCEPTANCES = (0.8, 0.95, 0.99)
RARE = 1e-3
"""The share of divergent transitions above which the step size is lowered, or a warning given."""

_MOST_DENSE = 300
_TASKS = 16


class Density(NamedTuple):
    """A target whose last coordinates, if it holds any fixed, are at `anchor`."""

    target: Target
    anchor: Floats = np.empty(0)

    @classmethod
    def of(cls, program: Program) -> "Density":
        """Return a program's own posterior."""
        return cls(Target([Term(program)]))

    def padded(self, u: Floats) -> Floats:
        return np.hstack([u, np.broadcast_to(self.anchor, (len(u), len(self.anchor)))])

    def at(self, u: Floats) -> Floats:
        """Return the log density with all its constants; −inf where Stan rejects the row."""
        return replace(self.target, constants=True).log_density(self.padded(u), strict=False)

    def gradients(self, u: Floats) -> Floats:
        return self.target.gradient(self.padded(u), strict=False)[1]


class Start(NamedTuple):
    """Where chains begin, a root of the covariance that they expect, and an acceptance level."""

    points: Floats
    scale: Floats
    caution: int = 0


class Sample(NamedTuple):
    """Unconstrained draws, chain after chain, and how to go on from them."""

    u: Floats
    chain_lengths: tuple[int, ...]
    divergences: int
    end: Start

    @classmethod
    def of(cls, draws: Floats, count: int, divergences: Floats, end: Start) -> "Sample":
        """Keep `count` of the (chains, length, d) draws, as evenly over the chains as can be."""
        lengths = tuple(len(part) for part in np.array_split(np.arange(count), len(draws)))
        kept = [chain[-length:] for chain, length in zip(draws, lengths, strict=True)]
        return cls(np.concatenate(kept), lengths, int(divergences.sum()), end)

    def problems(self, about: str = "The sampler") -> list[str]:
        """Describe frequent divergences and poor mixing."""
        found, count = [], len(self.u)
        if self.divergences > RARE * count:
            found.append(
                f"{about} had {self.divergences} divergent transitions in {count} draws, even with "
                "short steps, so it may have missed part of the posterior. Reparameterise."
            )
        size = ess(self.u, self.chain_lengths).min()
        # Many short chains have a high R-hat even when they mix; their ESS tells the same story.
        many = len(self.chain_lengths) > CHAINS
        apart = not many and np.nanmax(rhat(self.u, self.chain_lengths)) > 1.05
        if apart or size < min(count / 10, 300 if many else 100):
            found.append(
                f"{about} mixed poorly (effective sample size {size:.0f} of {count}). The "
                "posterior may have several modes or a funnel; do not rely on this result."
            )
        return found


@dataclass(frozen=True)
class Sampler:
    """Evaluates and samples densities. Results do not depend on `executor`."""

    rng: np.random.Generator
    executor: Executor | None = None

    def rows(self, function: Callable[[Floats], Floats], u: Floats) -> Floats:
        """Apply a picklable function of rows."""
        if self.executor is None:
            return function(u)
        parts = np.array_split(u, min(_TASKS, len(u)))
        return np.concatenate(run_tasks(function, parts, executor=self.executor))

    def chains(self, density: Density, starts: Floats, **settings: Any) -> Chains:
        """Run one chain from each start."""
        x, seeds = density.padded(starts), row_seeds(self.rng, len(starts))
        if self.executor is None:
            return _chains((density.target, x, {"seeds": seeds, **settings}))
        parts = np.array_split(np.arange(len(x)), min(_TASKS, len(x)))
        tasks = [(density.target, x[rows], {"seeds": seeds[rows], **settings}) for rows in parts]
        done = run_tasks(_chains, tasks, executor=self.executor)
        return Chains(*map(np.concatenate, zip(*done, strict=True)))

    def settle(self, density: Density, start: Start, warmup: int = 200) -> Start:
        """Warm up from afar, for as long as it takes to learn the covariance.

        Early trees are kept short: they show a narrow ridge at a fraction of the cost.
        """
        for depth in 6, 7, 8, 10:
            settings = {"draws": 100, "warmup": warmup, "max_depth": depth, "adapt_metric": True}
            run = self.chains(density, start.points, scale=start.scale, **settings)
            start, size = _continued(run, start)
            if size > 40:
                break
            warmup = max(warmup, 200)
        return start

    def sample(self, density: Density, start: Start, count: int) -> Sample:
        """Draw from a few long chains; again, with more care, while they diverge or differ."""
        mixed = True
        for _ in range(4):
            run = self.chains(
                density,
                start.points,
                draws=-(-count // CHAINS),
                warmup=100 if mixed else 500,
                adapt_metric=not mixed,
                scale=start.scale,
                accept=ACCEPTANCES[start.caution],
            )
            start, size = _continued(run, start)
            diverged = run.divergences.sum() > RARE * count and start.caution < len(ACCEPTANCES) - 1
            start, mixed = start._replace(caution=start.caution + diverged), size > count / 20
            if mixed and not diverged:
                break
        return Sample.of(run.draws, count, run.divergences, start)


def _chains(task: tuple[Target, Floats, dict[str, Any]]) -> Chains:
    target, starts, settings = task
    try:
        return target.sample(starts, **settings)
    except RejectedRow as error:
        raise ComputationError(f"NUTS could not run: {error.reason}") from error


def _continued(run: Chains, start: Start) -> tuple[Start, float]:
    """Return the start that a run suggests for the next, and the run's least ESS."""
    chains, length, size = run.draws.shape
    sizes = ess(run.draws.reshape(-1, size), [length] * chains)
    within = (run.draws - run.draws.mean(axis=1, keepdims=True)).reshape(-1, size)
    scale = refined_scale(within, start.scale, size=min(float(np.median(sizes)), len(within) / 2))
    return Start(run.draws[:, -1], scale, start.caution), float(sizes.min())


def refined_scale(
    u: Floats,
    previous: Floats | None = None,
    log_weights: Floats | None = None,
    size: float | None = None,
) -> Floats:
    """Return a root of the covariance of draws that are worth `size` independent ones.

    Correlations are measured in the `previous` root's frame, and kept where they pass noise.
    """
    log_weights = np.zeros(len(u)) if log_weights is None else log_weights
    weights, d = np.exp(normalised(log_weights)), u.shape[1]
    size = size or float(weights_ess(log_weights)) / 2
    centred = (u - weights @ u) * np.sqrt(weights)[:, None]
    scale = _lengths(centred) if previous is None else previous
    if d > _MOST_DENSE:
        return scale * _lengths(centred / scale)
    scale = np.diag(scale) if scale.ndim == 1 else scale
    z = np.linalg.solve(scale, centred.T).T
    sd, noise = _lengths(z), np.sqrt(d / size)
    values, vectors = np.linalg.eigh((z / sd).T @ (z / sd))
    # Noise alone spreads the eigenvalues over (1 ± noise)²; a low one must clear that widely.
    lowest = max(max(1 - noise, 0) ** 4, 1e-3) if len(u) > 2 * d else 0
    real = (values > (1 + noise) ** 2) | ((values < lowest) & (values > 1e-13))
    root: Floats = (vectors * np.sqrt(np.where(real, values, 1))) @ vectors.T
    return (scale * sd) @ root


def _lengths(columns: Floats) -> Floats:
    """A chain that never moved has no spread, and needs far shorter steps."""
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1e-3)


def finite_points(
    density: Density, centre: Floats, radius: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Return random points near `centre`, drawn closer if need be, where the gradient is finite."""
    found = np.empty((0, len(centre)))
    for shrink in np.repeat([1, 0.3, 0.1, 1e-2, 1e-3, 1e-5], 4):
        tried = centre + shrink * radius * rng.uniform(-1, 1, (count, len(centre)))
        values, gradients = density.target.gradient(density.padded(tried), strict=False)
        found = np.vstack([found, tried[np.isfinite(values) & np.isfinite(gradients).all(axis=1)]])
        if len(found) >= count:
            return found[:count]
    try:
        density.target.gradient(density.padded(tried))
        reason = "the log density or its gradient is not finite"
    except RejectedRow as error:
        reason = error.reason
    raise ComputationError(
        f"No starting point was found: {reason}. Declare the parameters' bounds."
    )
