"""The draws × units matrix of `log_lik`, which is only ever visited in blocks of draws."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, tee
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.draws.table import Store
from pseudopost_py.errors import InputError
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import CACHED_VALUES, Floats, Ints
from pseudopost_py.numerics.mcmc import ess, spread_over
from pseudopost_py.progress import stage

# An adjustment makes about four passes, and parsing or computing the entries is most of each. So
# this many are kept: 512 MB, or 16,000 units in 4000 draws.
_KEPT_VALUES = 1 << 26
_DRAWS_SAMPLED = 6  # for comparison with the model


@dataclass
class Recomputed:
    """Entries that the fit did not save, from the model."""

    units: Pointwise
    u: Floats

    def __call__(self, every: int) -> Iterator[Floats]:
        u, step = self.u[::every], self.units.rows_at_once
        yield from (self.units.at(u[at : at + step]) for at in range(0, len(u), step))


@dataclass
class Saved:
    """Entries among a fit's columns."""

    store: Store
    columns: Ints

    def __call__(self, every: int) -> Iterator[Floats]:
        return _thinned(self.store.blocks(self.columns), every)


def _thinned(blocks: Iterable[Floats], every: int) -> Iterator[Floats]:
    start = 0
    for block in blocks:
        yield block[-start % every :: every]
        start += len(block)


class Outline(NamedTuple):
    """What the first pass keeps for the checks.

    `sketch` is (draws, buckets): sums of neighbouring units, which span what `log_lik` can tell
    of the parameters. `samples` are the entries at the draws `rows`.
    """

    sketch: Floats
    mean: Floats
    sd: Floats
    rows: Ints
    samples: Floats


class LogLik:
    """Products with `log_lik`. Each is one pass over the draws."""

    def __init__(
        self,
        blocks: Callable[[int], Iterator[Floats]],
        shape: tuple[int, ...],
        name: str,
        chain_lengths: Sequence[int],
    ) -> None:
        self._blocks, self.shape, self.name = blocks, shape, name
        self.units, self.draws = int(np.prod(shape)), sum(chain_lengths)
        self._chain_lengths = chain_lengths
        self._outline: Outline | None = None
        self._kept: list[Floats] = []
        if self.units < 2:
            raise InputError(
                f"`{name}` is a single number (a scalar), but the adjustments need one entry for "
                "each independent unit. Declare it as `vector[n]` and do not sum it."
            )

    @property
    def outline(self) -> Outline:
        if self._outline is None:
            self.covariance(np.empty((self.draws, 0)))
        assert self._outline is not None
        return self._outline

    @cached_property
    def total(self) -> Floats:
        """The sum over units in each draw."""
        total: Floats = self.outline.sketch.sum(axis=1)
        return total

    @cached_property
    def correlation_time(self) -> float:
        """The autocorrelation time of the total, which is about that of the parameters' squares."""
        return self.draws / float(ess(self.total[:, None], self._chain_lengths)[0])

    def thinned(self, every: int) -> Iterator[tuple[slice, Floats]]:
        """Yield every so many draws in small blocks, each with its rows among those."""
        step = max(1, CACHED_VALUES // self.units)
        for rows, block in self._with_rows(every):
            for at in range(0, len(block), step):
                part = block[at : at + step]
                yield slice(rows.start + at, rows.start + at + len(part)), part

    def _pass(self, every: int) -> Iterator[Floats]:
        if self._kept:
            yield from _thinned(self._kept, every)
        elif self.draws * self.units > _KEPT_VALUES:
            yield from self._blocks(every)
        else:
            keeping, passing = tee(self._blocks(1))
            yield from _thinned(passing, every)
            self._kept = list(keeping)

    def _with_rows(self, every: int = 1) -> Iterator[tuple[slice, Floats]]:
        start = 0
        with stage("Log-likelihood, draw", -(-self.draws // every)) as advance:
            for block in self._pass(every):
                yield slice(start, start + len(block)), block
                start += len(block)
                advance(len(block))

    def covariance(self, x: Floats) -> Floats:
        """Return the (units, columns) covariances with centred `x`."""
        product = np.zeros((x.shape[1], self.units))
        blocks = self._with_rows() if self._outline else self._first_pass()
        for rows, block in blocks:
            product += x[rows].T @ block
        # Rounding leaves x a little off centre, which a large mean would magnify.
        product -= np.outer(x.sum(axis=0), self.outline.mean)
        return product.T / (self.draws - 1)

    def _first_pass(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the blocks, and meanwhile check them and gather the `Outline`."""
        buckets = max(
            1, min(self.units, limits.MOST_BUCKETS, self.draws // limits.DRAWS_PER_BUCKET)
        )
        edges = np.arange(buckets) * self.units // buckets
        chosen = spread_over(np.arange(self.draws), _DRAWS_SAMPLED)
        sketch, (sums, squares) = np.empty((self.draws, buckets)), np.zeros((2, self.units))
        samples = []
        for rows, block in self._with_rows():
            with np.errstate(invalid="ignore"):
                sketch[rows] = np.add.reduceat(block, edges, axis=1)
            if not np.isfinite(sketch[rows]).all():
                draw, unit = np.argwhere(~np.isfinite(block))[0]
                raise InputError(
                    f"`{self.name}` is not finite: it is {block[draw, unit]} for unit {unit + 1} "
                    f"in draw {rows.start + draw + 1}. Every entry must be finite and assigned."
                )
            sums += np.ones(len(block)) @ block
            squares += np.einsum("si,si->i", block, block)
            samples.append(
                block[chosen[(chosen >= rows.start) & (chosen < rows.stop)] - rows.start]
            )
            yield rows, block
        mean = sums / self.draws
        sd = np.sqrt(np.maximum(squares / self.draws - mean**2, 1e-14 * mean**2))
        if not np.ptp(sketch, axis=0).any():
            raise InputError(
                f"`{self.name}` is the same in every draw, so it tells of no parameter."
            )
        self._outline = Outline(sketch, mean, sd, chosen, np.concatenate(samples))

    def project(
        self,
        weights: Floats,
        x: Floats | None = None,
        each_batch: Callable[[Floats, float], None] | None = None,
    ) -> Floats:
        """Return the centred (draws, columns) product with (units, columns) `weights`.

        In the same pass `each_batch` gets `covariance(x)` within each stretch of consecutive
        draws, and that stretch's share of the draws.
        """
        out = np.empty((self.draws, weights.shape[1]))
        count = max(2, min(limits.MOST_STRETCHES, self.draws // limits.SHORTEST_STRETCH))
        edges = np.arange(count + 1) * self.draws // count
        partial = np.zeros(weights.shape[::-1])
        for rows, block in self._with_rows():
            out[rows] = block @ weights
            if x is None or each_batch is None:
                continue
            for first, last in pairwise(edges):
                start, stop = max(first, rows.start), min(last, rows.stop)
                if start < stop:
                    partial += x[start:stop].T @ block[start - rows.start : stop - rows.start]
                if start < stop == last:
                    partial -= np.outer(x[first:last].sum(axis=0), self.outline.mean)
                    share = (last - first) / self.draws
                    each_batch(partial.T / (share * (self.draws - 1)), share)
                    partial[:] = 0
        centred: Floats = out - out.mean(axis=0)
        return centred
