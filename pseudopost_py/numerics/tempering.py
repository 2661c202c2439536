"""Sequential Monte Carlo for a density that has no gradient, from draws that are near it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import systematic_resample, weights_ess
from pseudopost_py.numerics.maps import covariance

_DF = 10
_MOST_STAGES = 200
_MOST_MOVES = 60


class Particles(NamedTuple):
    """Equally weighted points. `memory` is their correlation with their last resampled copies."""

    points: Floats
    stages: int
    moves: int
    memory: float


class _Student(NamedTuple):
    centre: Floats
    root: Floats

    @classmethod
    def fit(cls, points: Floats) -> "_Student":
        spread = covariance(points)
        return cls(
            points.mean(axis=0), np.linalg.cholesky(spread + 1e-9 * np.diag(np.diag(spread)))
        )

    def squares(self, points: Floats) -> Floats:
        squares: Floats = (((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(axis=1)
        return squares

    def log_density(self, points: Floats) -> Floats:
        return -(_DF + len(self.centre)) / 2 * np.log1p(self.squares(points) / _DF)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((count, len(self.centre))) @ self.root.T
        return self.centre + noise / np.sqrt(rng.chisquare(_DF, (count, 1)) / _DF)

    def step(self, points: Floats, length: float, rng: np.random.Generator) -> Floats:
        """Take an autoregressive step that is reversible for this t; length 1 forgets the point."""
        variance = (_DF + self.squares(points)) / rng.chisquare(_DF + len(self.centre), len(points))
        noise = np.sqrt(variance)[:, None] * rng.standard_normal(points.shape) @ self.root.T
        moved: Floats = (
            self.centre + np.sqrt(1 - length**2) * (points - self.centre) + length * noise
        )
        return moved


def temper(
    log_density: Callable[[Floats], Floats], near: Floats, count: int, rng: np.random.Generator
) -> Particles:
    """Move `count` draws of a t fitted to `near` to the density, in steps that halve their ESS."""
    start = _Student.fit(near)
    points = start.draw(count, rng)
    ratios = log_density(points) - start.log_density(points)
    remaining, length, moves = 1.0, 1.0, 0
    for stage in range(1, _MOST_STAGES + 1):
        step = _next_step(ratios, remaining)
        kept, remaining = systematic_resample(step * ratios, count, rng), remaining - step
        points, ratios = points[kept], ratios[kept]
        copies, guide = points.copy(), _Student.fit(points)
        for _ in range(_MOST_MOVES):
            trial = guide.step(points, length, rng)
            new = log_density(trial) - start.log_density(trial)
            gain = (
                (1 - remaining) * (new - ratios)
                + start.log_density(trial)
                - start.log_density(points)
            )
            gain += guide.log_density(points) - guide.log_density(trial)
            accepted = gain > -rng.standard_exponential(count)
            points[accepted], ratios[accepted] = trial[accepted], new[accepted]
            length, moves = min(1.0, length * np.exp(2 * (accepted.mean() - 0.25))), moves + 1
            memory = _correlation(points, copies)
            if memory < (0.4 if remaining else 0.05):
                break
        if not remaining:
            return Particles(points, stage, moves, memory)
    return Particles(points, _MOST_STAGES, moves, np.inf)


def _next_step(ratios: Floats, remaining: float) -> float:
    wanted, step = np.isfinite(ratios).sum() / 2, remaining
    while weights_ess(step * ratios) < wanted:
        step *= 0.85
    return step


def _correlation(now: Floats, then: Floats) -> float:
    """Return the highest over coordinates, less what chance alone would give."""
    a, b = ((x - x.mean(axis=0)) / x.std(axis=0) for x in (now, then))
    return float((a * b).mean(axis=0).max() - np.sqrt(2 * np.log(a.shape[1]) / len(a)))
