"""Sequential Monte Carlo: temper from one density to another, resampling and moving by NUTS."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import systematic_resample, weights_ess
from pseudopost_py.parallel import progress_bar
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.sampling import (
    ACCEPTANCES,
    CHAINS,
    RARE,
    Density,
    Sample,
    Sampler,
    Start,
    refined_scale,
)

MOST_STEPS = 100
_ANCESTORS = 100
_PARTICLES = 1000
_ENOUGH_ESS = 2 * _ANCESTORS
_LONG_STEP = 0.5
_MOST_THINNING = 8


class TooFar(ComputationError):
    """Tempering cannot get from the old posterior to the new one."""


class Bridge(NamedTuple):
    """The log densities `old` + β · `change`, from β = 0 to 1."""

    old: Sequence[Term]
    change: Sequence[Term]

    def at(self, beta: float) -> Density:
        """Return one of them. A term that is in both parts is evaluated once, or not at all."""
        merged: dict[object, Term] = {}
        for terms, factor in (self.old, 1.0), (self.change, beta):
            for term in terms:
                key = term.program, term.jacobian, id(term.weights)
                before = merged[key].weight if key in merged else 0.0
                merged[key] = term._replace(weight=before + factor * term.weight)
        return Density(Target([term for term in merged.values() if term.weight]))

    @property
    def log_ratio(self) -> Density:
        return Density(Target(self.change))


def temper(
    bridge: Bridge, u: Floats, log_weights: Floats, ratios: Floats, count: int, sampler: Sampler
) -> tuple[Sample, list[float]]:
    """Return `count` draws at β = 1, and the temperatures, from weighted draws at β = 0.

    Each step resamples a hundred ancestors and keeps every state of a short chain from each. So
    no move is wasted, no two draws are copies, and the chains show whether the moves mix.
    """
    beta, temperatures, thinning = 0.0, [], 1
    start = Start(u, refined_scale(u, log_weights=log_weights))
    with progress_bar("Tempering steps", None) as advance:
        for _ in range(MOST_STEPS):
            step = next_step(log_weights, ratios, 1 - beta)
            beta = 1.0 if step == 1 - beta else beta + step
            temperatures.append(beta)
            log_weights = log_weights + step * ratios
            size = count if beta == 1 else _PARTICLES
            ancestors = _ancestors(u, log_weights, min(_ANCESTORS, size // 10), sampler.rng)
            start = Start(ancestors, refined_scale(u, start.scale, log_weights), start.caution)
            sample, thinning = _move(bridge.at(beta), start, size, thinning, beta == 1, sampler)
            if beta == 1:
                return sample, temperatures
            u, start, log_weights = sample.u, sample.end, np.zeros(size)
            ratios = sampler.rows(bridge.log_ratio.at, u)
            advance(1)
    raise TooFar(
        f"After {MOST_STEPS} steps, tempering has come only {beta:.2g} of the way: the old "
        'posterior is no help here. Use `method="refit"` with `all_data`.'
    )


def next_step(log_weights: Floats, ratios: Floats, most: float) -> float:
    """Return the longest step, up to `most`, that leaves enough effective particles."""
    possible = np.isfinite(ratios) & np.isfinite(log_weights)
    if possible.sum() < 20:
        raise TooFar(
            "The new data rule out nearly every old draw, so there is nothing to temper. Use "
            '`method="refit"` with `all_data`.'
        )
    log_weights, ratios = log_weights[possible], ratios[possible]
    enough = min(_ENOUGH_ESS, float(weights_ess(log_weights)) / 2)
    if weights_ess(log_weights + most * ratios) >= enough:
        return most
    low, high = most * 1e-30, most
    for _ in range(16):
        middle = float(np.sqrt(low * high))
        fine = weights_ess(log_weights + middle * ratios) >= enough
        low, high = (middle, high) if fine else (low, middle)
    return low


def _ancestors(u: Floats, log_weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Resample in order along the main axis, which keeps the shares of separate modes."""
    z = (u - u.mean(axis=0)) / np.maximum(u.std(axis=0), np.finfo(float).tiny)
    axis = rng.standard_normal(u.shape[1])
    for _ in range(8):
        axis = z.T @ (z @ axis) / len(z)
    order = np.argsort(z @ axis)
    return u[order[systematic_resample(log_weights[order], count, rng)]]


def _move(
    density: Density, start: Start, count: int, thinning: int, last: bool, sampler: Sampler
) -> tuple[Sample, int]:
    """Run a chain from each ancestor; again, thinned or with shorter steps, until they mix."""
    length, dropped = -(-count // len(start.points)), 4 if last else 1
    while True:
        scouts = start.points[:: max(1, len(start.points) // CHAINS)]
        accept = ACCEPTANCES[start.caution]
        pilot = sampler.chains(
            density, scouts, draws=1, warmup=40, scale=start.scale, accept=accept
        )
        step = float(np.median(pilot.step_size))
        # On the way, three long leapfrog steps mix well enough; the result gets whole trees.
        brief = not last and thinning == 1 and step > _LONG_STEP
        run = sampler.chains(
            density,
            start.points,
            draws=(dropped + length) * thinning,
            warmup=0,
            scale=start.scale,
            step_size=step,
            max_depth=2 if brief else 10,
        )
        kept = run.draws[:, thinning - 1 :: thinning][:, dropped:]
        slow = _correlation_time(kept) > min(8, 0.45 * length) and thinning < _MOST_THINNING
        divergences = run.divergences / thinning
        diverged = divergences.sum() > RARE * count * (1 if last else 10)
        diverged &= start.caution < len(ACCEPTANCES) - 1
        scale = refined_scale(kept.reshape(-1, kept.shape[2]), start.scale, size=len(kept) * 2)
        start = Start(kept[:, -1], scale, start.caution + int(diverged))
        if not slow and not diverged:
            return Sample.of(kept, count, divergences, start), thinning
        thinning *= 1 + int(slow)


def _correlation_time(chains: Floats) -> float:
    """Return the slowest coordinate's, from the spread of the chains' means."""
    total = np.maximum(chains.var(axis=(0, 1)), np.finfo(float).tiny)
    return float(chains.shape[1] * (chains.mean(axis=1).var(axis=0) / total).max())
