"""Draw from a posterior that is nearly normal, by importance sampling from its mode.

That takes about one density a draw, where NUTS takes seven gradients or more. With few parameters
it takes less: the log density is then so nearly a polynomial that a pilot determines it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.findings import Finding, note
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import log_sum_exp, normalised
from pseudopost_py.numerics.polynomial import DEGREE, nested_fits, of_degrees, term_count
from pseudopost_py.numerics.student import Student, proposal_df
from pseudopost_py.sampling import thresholds as limits
from pseudopost_py.sampling.weights import Weights

LogDensity = Callable[[Floats], Floats]


class Resampled(NamedTuple):
    """Draws that were resampled by `weights`, with their log density `lp`.

    `polynomial_error` is that of the polynomial which stood in for the density, if one did.
    """

    u: Floats
    lp: Floats
    weights: Weights
    polynomial_error: float | None

    @property
    def diagnostics(self) -> dict[str, Any]:
        error = self.polynomial_error
        return {} if error is None else {"polynomial_error": error}

    @property
    def findings(self) -> list[Finding]:
        if self.polynomial_error is None:
            return []
        text = (
            "A polynomial stood in for the log density. At points that were held out it was off "
            f"by {self.polynomial_error:.1g}, and moves a mean by at most as many sds."
        )
        return [note("polynomial", text)]


def from_the_mode(
    log_density: LogDensity, centre: Floats, root: Floats, count: int, rng: np.random.Generator
) -> Resampled | None:
    """Return `count` draws, or None unless weights can correct this normal approximation.

    `root @ root.T` is its covariance. `log_density` is called at most twice.
    """
    size = len(centre)
    degree = _affordable_degree(size, count)
    heavy = Student(np.zeros(size), np.eye(size))
    z = heavy.draw(limits.PILOT_POINTS + limits.POINTS_PER_TERM * term_count(size, degree), rng)

    def exact(z: Floats) -> Floats:
        return log_density(centre + z @ root.T)

    values = exact(z)
    if not np.isfinite(values).any():
        return None
    log_weights = normalised(values - heavy.log_density(z))
    proposal, efficiency = _best_tails(heavy, z, log_weights)
    if efficiency < limits.LEAST_EFFICIENCY:
        return None
    attempts: list[tuple[LogDensity, float | None, float]] = [(exact, None, 1.0)]
    if degree and np.isfinite(values).all():
        tiers = [of_degrees(range(size), *range(degree + 1))]
        fit = nested_fits(z, values, tiers, np.arange(limits.PILOT_POINTS), np.exp(log_weights))[0]
        if fit.error < limits.POLYNOMIAL_ERROR:
            attempts.insert(0, (fit.__call__, fit.error, limits.CHEAP_PROPOSALS))
    for function, error, surplus in attempts:
        z = proposal.draw(int(surplus * max(count, limits.FEWEST_PROPOSALS) / efficiency), rng)
        values = function(z)
        weights = Weights.of(values - proposal.log_density(z))
        if weights.trusted(count / 2):
            rows = weights.resample(count, rng)
            return Resampled(centre + z[rows] @ root.T, values[rows], weights, error)
    return None


def _affordable_degree(size: int, count: int) -> int:
    """Return the degree of a polynomial that takes far fewer densities than draws, or else 0."""
    if term_count(size, DEGREE) <= limits.PILOT_POINTS:
        return DEGREE
    return 3 if limits.POINTS_PER_TERM * term_count(size, 3) <= count / 2 else 0


def _best_tails(heavy: Student, z: Floats, log_weights: Floats) -> tuple[Student, float]:
    """Return the t whose weights would be worth the largest share of its draws, and that share.

    For a proposal q it is 1 / E[p² / (q · heavy)] over the pilot's draws z from `heavy`.
    """
    shares = {}
    for factor in limits.LIGHTER_TAILS:
        df = factor * proposal_df(heavy.size)
        gain = heavy.log_density(z) - heavy._replace(df=df).log_density(z)
        shares[df] = min(1.0, float(np.exp(-log_sum_exp(2 * log_weights + gain))) / len(z))
    best = max(shares, key=shares.__getitem__)
    return heavy._replace(df=best), shares[best]


def has_a_valley(log_density: LogDensity, points: Floats, top: Floats) -> bool:
    """Say whether the density dips on the way from any of the points to its mode `top`.

    Such a point may lie at another mode, which no proposal from this one would reach.
    """
    shares = np.linspace(0, 1, limits.VALLEY_STEPS, endpoint=False)[:, None, None]
    path = points + shares * (top - points)
    heights = log_density(path.reshape(-1, len(top))).reshape(len(path), -1)
    return bool((heights < np.maximum.accumulate(heights) - limits.VALLEY_DEPTH).any())
