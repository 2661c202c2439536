"""Replay the log of a traced run, to learn which cells of the outcomes each term comes from.

The rewritten program logs only what Python cannot know: which statements ran, and the values of
their indices. Each statement has a `Step` that reads those and does to provenances what the
statement did to values.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pseudopost_py.language.nodes import Type, Variable
from pseudopost_py.language.provenance import Provenance
from pseudopost_py.numerics.arrays import Floats, Ints

Step = Callable[["Replay"], object]
Reader = Callable[["Replay"], Provenance]

RETURNED = object()
"""What a step gives to end the function that it is in."""


class Emission(NamedTuple):
    """One run of a site.

    `own` is the provenance of its terms, and `context` that of the conditions and factors around
    it. `unsplit` is the number of terms, if they were not split apart. If the terms are linear in a
    tally, `tallied` has that variable, and each term's element of it and that element's value.
    """

    own: Provenance
    context: Provenance
    iteration: int
    unsplit: int | None = None
    tallied: tuple[Variable, Ints, Floats] | None = None


class Tally(NamedTuple):
    """`amount` was added to `element` of a variable, on account of the cells in `source`."""

    element: int
    amount: float
    source: Provenance


class Iteration(NamedTuple):
    """One pass of a loop. For an outermost loop, `value` is its variable and `last` its bound."""

    parent: int
    loop: int = 0
    value: int = 0
    last: int = 0


class Replay:
    """`emissions` are by position in the log. Iteration 0 stands for being in no loop."""

    def __init__(
        self,
        steps: Sequence[Step],
        log: Floats,
        outcomes: Mapping[Variable, Provenance],
        cells_per_row: int,
    ) -> None:
        self._steps, self._log, self.cells_per_row = steps, log, cells_per_row
        with np.errstate(invalid="ignore"):
            self._integers: list[int] = log.astype(np.int64).tolist()
        self.position = 0
        self.variables = dict(outcomes)
        self.contexts: dict[int, Provenance] = {}
        self.remaining: dict[Variable, Iterator[Provenance]] = {}
        self.current: dict[int, int] = {0: 0}
        self.iterations = [Iteration(0)]
        self.emissions: dict[int, Emission] = {}
        self.tallies: dict[Variable, list[Tally]] = defaultdict(list)
        self.result: Provenance
        self.run()

    def run(self) -> None:
        """Take steps until a function returns, or the log ends."""
        while self.position < len(self._integers):
            if self._steps[self.integer()](self) is RETURNED:
                return

    def integer(self) -> int:
        self.position += 1
        return self._integers[self.position - 1]

    def reals(self, count: int) -> Floats:
        self.position += count
        return self._log[self.position - count : self.position]

    def shape(self, of: Type) -> tuple[int, ...]:
        return _shape([self.integer() for _ in range(logged_dims(of))], of)


def logged_dims(of: Type) -> int:
    """Return how many of Stan's `dims` give a shape. A row vector's begin with its one row."""
    return of.rank + (of.base == "row_vector")


def _shape(dims: list[int], of: Type) -> tuple[int, ...]:
    return (*dims[:-2], dims[-1]) if of.base == "row_vector" else tuple(dims)


def outcome_shapes(
    log: Floats, outcomes: Sequence[Variable]
) -> tuple[list[tuple[int, ...]], Floats]:
    """Split off the end of a log, which has the outcomes' dimensions."""
    types = [outcome.type for outcome in outcomes]
    start = len(log) - sum(map(logged_dims, types))
    sizes = iter(log[start:].astype(int).tolist())
    return [_shape(list(islice(sizes, logged_dims(each))), each) for each in types], log[:start]
