"""Sequential Monte Carlo by tempering (Del Moral, Doucet & Jasra 2006).

The particles pass through the densities old · (new / old)^β, from β = 0 to 1. Each step reweights
them as far as their effective sample size allows, and a `Move` then resamples and spreads them.
"""

from typing import Protocol

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import weights_ess
from pseudopost_py.progress import stage
from pseudopost_py.sampling.thresholds import FEWEST_SURVIVORS, MOST_STEPS


class TooFar(ComputationError):
    """Tempering cannot get from the old density to the new one."""


class Move(Protocol):
    """Markov transitions for each β. `least_ess` is the most effective draws that they need."""

    least_ess: float

    def __call__(self, beta: float, u: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
        """Return equally weighted particles at β and, unless β is 1, log(new / old) at each."""


def temper(
    move: Move, u: Floats, log_weights: Floats, log_ratios: Floats, advice: str
) -> tuple[Floats, tuple[float, ...]]:
    """Return particles at β = 1, and the temperatures, from weighted ones at β = 0."""
    beta, temperatures = 0.0, []
    for _ in range(MOST_STEPS):
        alive = np.isfinite(log_ratios) & np.isfinite(log_weights)
        if alive.sum() < FEWEST_SURVIVORS:
            raise TooFar("The new density rules out nearly every draw of the old.", advice)
        step = longest_step(log_weights[alive], log_ratios[alive], 1 - beta, move.least_ess)
        beta = 1.0 if step == 1 - beta else beta + step
        temperatures.append(beta)
        with stage(f"Tempering, step {len(temperatures)}, at {beta:.2g} of 1"):
            u, log_ratios = move(beta, u, np.where(alive, log_weights + step * log_ratios, -np.inf))
        if beta == 1:
            return u, tuple(temperatures)
        log_weights = np.zeros(len(u))
    raise TooFar(
        f"After {MOST_STEPS} steps, tempering has come only {beta:.2g} of the way.", advice
    )


def longest_step(log_weights: Floats, log_ratios: Floats, most: float, least_ess: float) -> float:
    """Return the longest step in β, up to `most`, that leaves `least_ess` or half the ESS."""
    enough = min(least_ess, float(weights_ess(log_weights)) / 2)
    if weights_ess(log_weights + most * log_ratios) >= enough:
        return most
    low, high = most * 1e-30, most
    for _ in range(16):  # Bisection of the logarithm, to a tenth of a percent.
        middle = float(np.sqrt(low * high))
        fine = weights_ess(log_weights + middle * log_ratios) >= enough
        low, high = (middle, high) if fine else (low, middle)
    return low
