"""One short NUTS chain for each φ, tuned by the pilot and checked on its own."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pseudopost_py.modular.anchors import distances
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.improper import check_axes, check_chains
from pseudopost_py.modular.pilot import Pilot, robust_spread
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.stan.target import Chains

_MOST_DENSE = 100
_CAREFUL_WARMUP = 300
_VALUES_KEPT = 10_000


class Run(NamedTuple):
    """The last (rows, k, d) `draws` of each chain, and what became of it.

    `drift` is (rows, d + 1): the sign of the change in η and in its log density over the second
    half of the chain. `divergences` is a share of the transitions.
    """

    draws: Floats
    drift: Floats
    divergences: Floats
    unsettled: Bools


class Tuning(NamedTuple):
    """How to run the chains.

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
    """

    phi: Floats
    starts: Floats
    spread: Floats
    correlation: Floats | None
    stretch: Floats | None
    warmup: int
    length: int
    adapt_metric: bool
    accept: float
    deep_trees: bool

    @classmethod
    def from_pilot(cls, phi: Floats, pilot: Pilot, stretch: Floats | None) -> "Tuning":
        spread = robust_spread(pilot.draws, 1)
        # A step size absorbs a common change of scale from one φ to the next, but no other.
        shape = np.log(spread) - np.log(spread).mean(axis=1, keepdims=True)
        adapt_metric = stretch is None and bool(np.ptp(shape, axis=0).max() > np.log(4))
        kept = np.clip(_VALUES_KEPT // spread.shape[1], 2, 64)
        return cls(
            phi=phi,
            starts=pilot.draws[:, :: pilot.draws.shape[1] // kept].copy(),
            spread=spread,
            correlation=_correlation_root(pilot.draws, spread),
            stretch=stretch,
            warmup=150 if adapt_metric else 40 if stretch is None else 20,
            length=int(np.clip(4 * pilot.time, 10, 500)),
            adapt_metric=adapt_metric,
            accept=pilot.accept,
            deep_trees=pilot.full_trees > 0.05,
        )

    def longer(self) -> "Tuning":
        return self._replace(warmup=2 * self.warmup, length=3 * self.length)

    def careful(self) -> "Tuning":
        """Return Stan's full adaptation, for a row that the pilot does not speak for."""
        return self._replace(
            warmup=max(_CAREFUL_WARMUP, self.warmup),
            length=max(50, 2 * self.length),
            adapt_metric=True,
            accept=max(0.95, self.accept),
        )

    def borrow(self, rows: Conditionals, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return starts and scales from the pilot row that is nearest to each row."""
        nearest = distances(rows.phi, self.phi).argmin(axis=1)
        starts = self.starts[nearest, rng.integers(self.starts.shape[1], size=len(rows))]
        scale = self.spread[nearest][..., None]
        return starts, scale if self.correlation is None else scale * self.correlation


def run_chains(
    rows: Conditionals,
    starts: Floats,
    scale: Floats,
    tuning: Tuning,
    keep: int,
    rng: np.random.Generator,
) -> Run:
    """Run a chain for each row, and a careful one after any that has not settled."""
    starts = rows.feasible(starts, rng)
    run = _run(rows, starts, scale, tuning, keep, rng)
    if len(again := np.flatnonzero(run.unsettled)):
        check_axes(rows.take(again), starts[again])
        ends = np.where(np.isnan(run.draws[again, -1]), starts[again], run.draws[again, -1])
        second = _run(rows.take(again), ends, scale[again], tuning.careful(), keep, rng)
        for field, values in zip(run, second, strict=True):
            field[again] = values
    check_chains(rows, run.draws)
    return run


def drifting(drift: Floats) -> bool:
    """Say whether the chains, taken together, were still on their way.

    R-hat means nothing across different φ. But two states of a stationary, reversible chain are
    exchangeable whatever its φ, so every sign in `drift` should be the toss of a fair coin.
    """
    scores = np.abs(drift.sum(axis=0)) / np.sqrt(np.maximum(np.abs(drift).sum(axis=0), 1))
    return bool(scores.max() > -ndtri(5e-4 / drift.shape[1]))


def _run(
    rows: Conditionals,
    starts: Floats,
    scale: Floats,
    tuning: Tuning,
    keep: int,
    rng: np.random.Generator,
) -> Run:
    length = tuning.length + keep
    chains: Chains = rows.nuts(
        starts,
        rng,
        scale=scale,
        warmup=tuning.warmup,
        draws=length,
        adapt_metric=tuning.adapt_metric,
        accept=tuning.accept,
    )
    marks = chains.draws[:, [0, tuning.length // 2, tuning.length]]
    heights = rows.log_density(marks)
    with np.errstate(invalid="ignore"):
        change = np.column_stack([marks[:, 2] - marks[:, 1], heights[:, 2] - heights[:, 1]])
        climbing = heights[:, 2] - heights[:, 0] > 10 + 4 * np.sqrt(rows.size)
    stuck = ~(chains.acceptance > 0.2) | ~(np.abs(marks[:, 2]).max(axis=1) < 1e15)
    slow = (chains.full_trees > length / 2) & (not tuning.deep_trees)
    unsettled = climbing | stuck | slow
    return Run(chains.draws[:, -keep:], np.sign(change), chains.divergences / length, unsettled)


def _correlation_root(draws: Floats, spread: Floats) -> Floats | None:
    size = draws.shape[-1]
    if size > _MOST_DENSE:
        return None
    scaled = (draws - np.median(draws, axis=1, keepdims=True)) / spread[:, None]
    pooled = covariance(np.clip(scaled, -5, 5).reshape(-1, size))
    return np.linalg.cholesky(pooled + 1e-3 * np.eye(size))
