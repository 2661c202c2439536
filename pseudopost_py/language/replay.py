"""Replay the log of a traced run, to learn which cells of the outcomes each term comes from.

The rewritten program logs only what Python cannot know: which statements ran, and the values of
their indices. Each traced statement logs its number first. The `Step` of that number reads the
rest, and does to provenances what the statement did to values.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pseudopost_py.language.nodes import Type, Variable
from pseudopost_py.language.provenance import NOTHING, Provenance, joined
from pseudopost_py.numerics.arrays import Floats, Ints

Step = Callable[["Replay"], object]
Reader = Callable[["Replay"], Provenance]

RETURNED = sentinel("RETURNED")
"""What the step of a `return` statement returns, to end the replay of its function."""


class Emission(NamedTuple):
    """One execution of a site.

    `own` is the provenance of its terms, and `context` that of the conditions and factors around
    it. `unsplit` is the number of terms of a vectorised density that was left whole. For terms like
    `n[k] * log(p[k])` with a tally `n`, `tallied` has `n`, each term's k, and each `n[k]`.
    """

    own: Provenance
    context: Provenance
    iteration: int
    unsplit: int | None = None
    tallied: tuple[Variable, Ints, Floats] | None = None


class Tally(NamedTuple):
    """One execution of `n[element] += amount`, which depended on the cells in `source`."""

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
    """The state of a replay, which runs on construction.

    Attributes
    ----------
    variables, contexts, result
        The provenances of the traced variables, of the conditions and factors by the number of
        their step, and of the last `return`.
    remaining
        For the variable of a `for (x in container)`, the provenances of the elements yet to come.
    iterations, current
        Every pass of a loop, and the current one at each depth. Number 0 is outside all loops.
    emissions
        By position in the log, which is how the evaluator's terms refer to them.
    """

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

    def context(self, steps: Sequence[int]) -> Provenance:
        """Return the union of the conditions and factors that these steps traced."""
        return joined(NOTHING, *[self.contexts[number] for number in steps])


def logged_dims(of: Type) -> int:
    """Return how many dimensions are logged for a type. Stan gives a row vector's as (1, n)."""
    return of.rank + (of.base == "row_vector")


def _shape(dims: list[int], of: Type) -> tuple[int, ...]:
    return (*dims[:-2], dims[-1]) if of.base == "row_vector" else tuple(dims)


def outcome_shapes(
    log: Floats, outcomes: Sequence[Variable]
) -> tuple[list[tuple[int, ...]], Floats]:
    """Return the outcomes' shapes, which end the log, and the log without them."""
    types = [outcome.type for outcome in outcomes]
    start = len(log) - sum(map(logged_dims, types))
    sizes = iter(log[start:].astype(int).tolist())
    return [_shape(list(islice(sizes, logged_dims(each))), each) for each in types], log[:start]
