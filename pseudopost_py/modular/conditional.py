"""`Conditionals`: the density of η given φ, for each of many values of φ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.parallel import progress_bar
from pseudopost_py.stan.program import Program, RejectedRow, row_seeds
from pseudopost_py.stan.target import Chains, Target, Term

_VALUES_AT_ONCE = 1 << 22
_START_ATTEMPTS = 100


@dataclass(frozen=True)
class Conditionals:
    """A row for each value of φ. η is on Stan's unconstrained scale, and comes as (rows, k, d).

    Attributes
    ----------
    free, held
        The program's unconstrained coordinates that are η, and those that are φ.
    fixed, given
        For each row, the `held` coordinates and the values of the shared data variables.
    numbers
        The draw of φ that each row came from, counted from 0, for messages.
    """

    program: Program
    free: Ints
    held: Ints
    fixed: Floats
    given: Floats
    numbers: Ints

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def size(self) -> int:
        """The dimension of η."""
        return len(self.free)

    @property
    def phi(self) -> Floats:
        """All that differs between the rows."""
        return np.hstack([self.fixed, self.given])

    def take(self, rows: Ints | slice) -> "Conditionals":
        return replace(
            self, fixed=self.fixed[rows], given=self.given[rows], numbers=self.numbers[rows]
        )

    def with_data(self, changes: dict[str, Any]) -> "Conditionals":
        return replace(self, program=self.program.with_data(changes))

    def log_density(self, eta: Floats) -> Floats:
        """Return (rows, k) values that keep every term in φ; −inf where Stan rejects the point."""
        target = Target([Term(self.program)], constants=True)
        return self._map(lambda x, given: target.log_density(x, given=given, strict=False), eta)

    def gradient(self, rows: Ints, eta: Floats) -> tuple[Floats, Floats]:
        """Return values, without constants, and gradients for some of the rows."""
        target = Target([Term(self.program)], free=self.free)
        both = self.take(rows)._map(
            lambda x, given: np.column_stack(target.gradient(x, given=given, strict=False)), eta
        )
        return both[..., 0], both[..., 1:]

    def constrain(self, eta: Floats, columns: Ints, rng: np.random.Generator) -> Floats:
        """Return (rows, k, columns) of the program's output; NaN where Stan rejects the point."""
        return self._map(
            lambda x, given: self.program.constrain(
                x, columns, seeds=row_seeds(rng, len(x)), given=given, strict=False
            ),
            eta,
        )

    def nuts(
        self, starts: Floats, rng: np.random.Generator, label: str | None = None, **settings: Any
    ) -> Chains:
        """Run a chain from each of the (rows, d) `starts`. One that Stan refuses is NaN.

        With a `label`, a long run shows its progress.
        """
        x, given = self._points(starts[:, None])
        target, seeds = Target([Term(self.program)], free=self.free), row_seeds(rng, len(x))
        with progress_bar(label, len(x)) as advance:
            return target.sample(
                x, seeds=seeds, given=given, strict=False, progress=advance, **settings
            )

    def feasible(self, starts: Floats, rng: np.random.Generator, strict: bool = True) -> Floats:
        """Replace the (rows, d) `starts` that have no finite gradient by random ones that do."""
        points, rows = starts.copy(), np.arange(len(self))
        for attempt in range(_START_ATTEMPTS):
            values, slopes = self.gradient(rows, points[rows, None])
            rows = rows[~(np.isfinite(values[:, 0]) & np.isfinite(slopes[:, 0]).all(axis=1))]
            if not len(rows):
                return points
            # Near the failed start and near Stan's own in turn, at several distances.
            reach = (2.0, 0.2, 20.0, 2.0, 200.0)[attempt % 5]
            noise = rng.uniform(-reach, reach, (len(rows), self.size))
            points[rows] = noise + (starts[rows] if attempt % 2 else 0)
        if not strict:
            return points
        raise ComputationError(
            f"Module two has no finite density at draw {self.numbers[rows[0]] + 1} of the shared "
            f"variables, from any of {_START_ATTEMPTS} starting points"
            f"{self.take(rows[:1])._complaint(starts[rows[:1]])} Dropping the draw would bias the "
            "result: make the program valid wherever module one has mass, and declare its bounds."
        )

    def _complaint(self, eta: Floats) -> str:
        x, given = self._points(eta[:, None])
        try:
            Target([Term(self.program)]).log_density(x, given=given)
        except RejectedRow as error:
            return f". Stan says: {error.reason}."
        return "."

    def _points(self, eta: Floats) -> tuple[Floats, Floats]:
        count, each = eta.shape[:2]
        x = np.empty((count, each, self.program.size))
        x[..., self.held], x[..., self.free] = self.fixed[:, None], eta
        return x.reshape(count * each, self.program.size), np.repeat(self.given, each, axis=0)

    def _map(self, function: Callable[[Floats, Floats], Floats], eta: Floats) -> Floats:
        """Apply `function` to whole points, in blocks, since φ may be far longer than η."""
        width = eta.shape[1] * (self.program.size + self.given.shape[1])
        step = max(1, _VALUES_AT_ONCE // width)
        blocks = (slice(at, at + step) for at in range(0, max(1, len(self)), step))
        values = np.concatenate([function(*self.take(b)._points(eta[b])) for b in blocks])
        return values.reshape(*eta.shape[:2], *values.shape[1:])
