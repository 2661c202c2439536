"""`Weights`: Pareto-smoothed importance weights (Vehtari et al. 2024), and when to trust them."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.importance import k_threshold, psis, systematic_resample, weights_ess
from pseudopost_py.sampling.thresholds import EVEN_SHARE, LEAST_ESS, ROUGH_SHARE, TIED_DRAWS


class Weights(NamedTuple):
    """Normalised (..., S) log weights, and for each set of S its Pareto k and effective size.

    `bounded` marks the sets that have no tail for k to measure, and need none.
    """

    log_weights: Floats
    k: Floats
    ess: Floats
    bounded: Bools

    @classmethod
    def of(cls, log_ratios: Floats, points: Floats | None = None) -> Weights:
        """Smooth the ratios. Given one set's (S, d) `points`, copies of a point count as one."""
        smoothed = psis(log_ratios)
        size = weights_ess(smoothed.log_weights)
        if points is not None:
            key = points @ np.random.default_rng(0).uniform(1, 2, size=(points.shape[1],))
            merged = np.bincount(np.unique(key, return_inverse=True)[1], smoothed.weights)
            size = np.asarray(1 / (merged**2).sum())
        top = log_ratios.max(axis=-1, keepdims=True)
        tied = ((log_ratios == top) & np.isfinite(top)).sum(axis=-1) >= TIED_DRAWS
        even = size >= EVEN_SHARE * log_ratios.shape[-1]
        return cls(smoothed.log_weights, smoothed.k, size, tied & even)

    @property
    def threshold(self) -> float:
        return k_threshold(self.log_weights.shape[-1])

    def trusted(self, needed: float = 0) -> Bools:
        """Say whether k is low, and the weights are worth the draws that are `needed`."""
        return ((self.k < self.threshold) | self.bounded) & (self.ess >= max(needed, LEAST_ESS))

    def resample(self, count: int, rng: np.random.Generator) -> Ints:
        """Return ascending rows. Copies are neighbours, so the autocorrelation counts them."""
        return systematic_resample(self.log_weights, count, rng)

    @property
    def diagnostics(self) -> dict[str, float]:
        k, size = float(self.k), float(self.ess)
        return {"pareto_k": k, "k_threshold": self.threshold, "weights_ess": size}

    def described(self, meaning: str = "") -> Finding:
        """Return the diagnostics of one set in words. `meaning` says what a high k shows."""
        high = not (self.k < self.threshold or self.bounded)
        side = "above" if high else "below" if self.k < self.threshold else "not held to"
        text = (
            f"Pareto k is {self.k:.2f}, {side} {self.threshold:.2f}, and the weights are worth "
            f"{self.ess:.0f} of {len(self.log_weights)} draws. {meaning if high else ''}"
        )
        return note("high_pareto_k" if high else "importance_weights", text.rstrip())

    def findings(self, count: int, advice: str) -> list[Finding]:
        """Return what there is to say of `count` draws that are resampled by these weights."""
        if self.ess >= ROUGH_SHARE * min(count, len(self.log_weights)):
            return [self.described()]
        text = f"The draws rest on only {self.ess:.0f} effective points, so their tails are rough."
        return [self.described(), warning("few_effective_draws", text, advice)]
