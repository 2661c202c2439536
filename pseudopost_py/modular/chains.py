"""One short NUTS chain for each φ, tuned by the pilot and checked on its own."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.modes import distances
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.sampling import Density, Run, Sampler, Tuning
from pseudopost_py.sampling.improper import check_chains, check_tails
from pseudopost_py.sampling.metric import metric_of_chains
from pseudopost_py.sampling.thresholds import RUNAWAY

_VALUES_KEPT = 10_000  # of the pilot's draws at each φ, since every task carries a copy


class ChainEnds(NamedTuple):
    """The last (rows, k, d) `draws` of each chain, and what became of it.

    `drift` is (rows, d + 1): the sign of the change in η and in its log density over the second
    half of the chain. `divergences` is a share of the transitions.
    """

    draws: Floats
    drift: Floats
    divergences: Floats
    unsettled: Bools


class ShortChains(NamedTuple):
    """What the pilot has taught about running a chain for any φ.

    Attributes
    ----------
    phi, starts, spread
        The pilot's values of φ, with some of its draws at each and their spread.
    correlation
        A root of their correlation matrix, unless that is too large.
    stretch
        Their spread in Laplace's coordinates, if those suit the conditional.
    warmup, length
        Iterations that adapt, and iterations after them that are discarded too.
    adapt_metric, caution
        As in `Tuning`.
    """

    phi: Floats
    starts: Floats
    spread: Floats
    correlation: Floats | None
    stretch: Floats | None
    warmup: int
    length: int
    adapt_metric: bool
    caution: int
    deep_trees: bool

    @classmethod
    def from_pilot(cls, rows: Density, pilot: Run, stretch: Floats | None) -> ShortChains:
        draws = pilot.draws.reshape(len(rows), -1, rows.size)
        spread = robust_spread(draws, 1)
        # A step size absorbs a common change of scale from one φ to the next, but no other.
        shape = np.log(spread) - np.log(spread).mean(axis=1, keepdims=True)
        adapt = stretch is None and bool(np.ptp(shape, axis=0).max() > np.log(limits.SCALE_FACTOR))
        warmup = limits.WARMUP_FROM_PILOT if stretch is None else limits.WARMUP_FROM_MODE
        length = limits.TIMES_TO_FORGET * pilot.verdict.time * pilot.thin
        is_small = rows.size <= limits.MOST_FOR_AUTO
        return cls(
            phi=rows.conditions,
            starts=draws[:, :: draws.shape[1] // np.clip(_VALUES_KEPT // rows.size, 2, 64)].copy(),
            spread=spread,
            correlation=metric_of_chains(draws / spread[:, None], None, np.inf)
            if is_small
            else None,
            stretch=stretch,
            warmup=limits.WARMUP_FOR_METRIC if adapt else warmup,
            length=int(np.clip(length, limits.SHORTEST_CHAIN, limits.LONGEST_CHAIN)),
            adapt_metric=adapt,
            caution=pilot.end.caution,
            deep_trees=pilot.full_trees > limits.DEEP_TREES,
        )

    def longer(self) -> ShortChains:
        return self._replace(warmup=2 * self.warmup, length=3 * self.length)

    def careful(self) -> ShortChains:
        """Return Stan's full adaptation, for a row that is unlike the pilot's."""
        warmup, length = max(limits.CAREFUL_WARMUP, self.warmup), max(50, 2 * self.length)
        caution = max(1, self.caution)
        return self._replace(warmup=warmup, length=length, adapt_metric=True, caution=caution)

    def from_nearest(self, rows: Density, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return a start and a metric for each row, from the pilot's nearest φ."""
        nearest = distances(rows.conditions, self.phi).argmin(axis=1)
        starts = self.starts[nearest, rng.integers(self.starts.shape[1], size=len(rows))]
        scale = self.spread[nearest][..., None]
        return starts, scale if self.correlation is None else scale * self.correlation

    def run(
        self, rows: Density, starts: Floats, roots: Floats, keep: int, sampler: Sampler
    ) -> ChainEnds:
        """Run a chain for each row, and a careful one after any that has not settled."""
        starts = rows.feasible(starts, sampler.rng)
        ends = self._run_once(rows, starts, roots, keep, sampler)
        if len(again := np.flatnonzero(ends.unsettled)):
            check_tails(rows.take(again), starts[again])
            last = np.where(np.isnan(ends.draws[again, -1]), starts[again], ends.draws[again, -1])
            second = self.careful()._run_once(rows.take(again), last, roots[again], keep, sampler)
            for field, values in zip(ends, second, strict=True):
                field[again] = values
        check_chains(rows, ends.draws)
        return ends

    def _run_once(
        self, rows: Density, starts: Floats, roots: Floats, keep: int, sampler: Sampler
    ) -> ChainEnds:
        tuning = Tuning(starts, roots, self.warmup, self.adapt_metric, self.caution)
        chains = sampler.chains(rows, tuning, total := self.length + keep)
        marks = chains.draws[:, [0, self.length // 2, self.length]]
        heights = rows.log_density(marks)
        with np.errstate(invalid="ignore"):
            change = np.column_stack([marks[:, 2] - marks[:, 1], heights[:, 2] - heights[:, 1]])
            most = limits.CLIMB + limits.CLIMB_IN_SDS * np.sqrt(rows.size)
            climbing = heights[:, 2] - heights[:, 0] > most
        stuck = ~(chains.acceptance > limits.STUCK) | ~(np.abs(marks[:, 2]).max(axis=1) < RUNAWAY)
        slow = (chains.full_trees > total / 2) & (not self.deep_trees)
        divergences, unsettled = chains.divergences / total, climbing | stuck | slow
        return ChainEnds(chains.draws[:, -keep:], np.sign(change), divergences, unsettled)


def drifting(drift: Floats) -> bool:
    """Say by a sign test whether the chains, taken together, were still on their way.

    R-hat means nothing across different φ. But two states of a stationary, reversible chain are
    exchangeable whatever its φ, so every sign in `drift` should be the toss of a fair coin.
    """
    scores = np.abs(drift.sum(axis=0)) / np.sqrt(np.maximum(np.abs(drift).sum(axis=0), 1))
    return bool(scores.max() > -ndtri(limits.DRIFT_LEVEL / 2 / drift.shape[1]))
