"""`Density`: a log density to evaluate, climb or sample, or many that differ in what is held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.model import Factor, Program, RejectedRow, Term, row_seeds
from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Floats, Ints
from pseudopost_py.numerics.newton import Modes, newton
from pseudopost_py.sampling.thresholds import INIT_RADIUS, SEARCH_FACTORS, SEARCH_ROUNDS
from pseudopost_py.stan.target import Chains, Target


def merged(*terms: Term) -> list[Term]:
    """Add up the weights of terms that are alike, so that each is evaluated once, or not at all."""
    alike: dict[object, Term] = {}
    for term in terms:
        key = term.program, term.jacobian, id(term.weights), id(term.coordinates)
        before = alike[key].weight if key in alike else 0.0
        alike[key] = term._replace(weight=before + term.weight)
    return [term for term in alike.values() if term.weight]


@dataclass(frozen=True)
class Density:
    """A sum of terms as a function of d unconstrained coordinates, in one or several *rows*.

    An ordinary posterior is one row. The conditionals of a cut are a row for each draw of φ.
    Points have shape (..., d), and their leading axes are shared out evenly among the rows, in
    order. So (k, d) is k points of a single row, and (rows, k, d) is k points for each row.

    Attributes
    ----------
    free
        The coordinates that vary. Default: all.
    fixed, given
        For each row, the other coordinates, and the data that vary by row.
    name, numbers
        For messages: what this is, and the draw of φ behind each row, counted from 0.
    """

    terms: Sequence[Term]
    factor: Factor | None = None
    free: Ints | None = None
    fixed: Floats = field(default_factory=lambda: np.empty((1, 0)))
    given: Floats = field(default_factory=lambda: np.empty((1, 0)))
    name: str = "The posterior"
    numbers: Ints | None = None

    @classmethod
    def of(cls, program: Program) -> Density:
        """Return a program's own posterior."""
        return cls([Term(program)])

    def __len__(self) -> int:
        return len(self.fixed)

    @property
    def program(self) -> Program:
        return self.terms[0].program

    @property
    def coordinates(self) -> Ints:
        """The places of the d coordinates among the program's."""
        return np.arange(self.program.size) if self.free is None else self.free

    @property
    def size(self) -> int:
        return len(self.coordinates)

    @property
    def conditions(self) -> Floats:
        """All that differs between the rows."""
        return np.hstack([self.fixed, self.given])

    def where(self, row: int) -> str:
        """Say which row a message is about, if there are several."""
        if self.numbers is None:
            return ""
        return f" at draw {self.numbers[row] + 1} of the shared variables"

    def take(self, rows: Ints | slice) -> Density:
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(self, fixed=self.fixed[rows], given=self.given[rows], numbers=numbers)

    def repeated(self, total: int) -> Density:
        """Return each row several times over, so that there is one for each of `total` points."""
        return self.take(np.repeat(np.arange(len(self)), total // len(self)))

    def with_data(self, changes: dict[str, Any]) -> Density:
        terms = [term._replace(program=term.program.with_data(changes)) for term in self.terms]
        return replace(self, terms=terms)

    def log_density(self, points: Floats) -> Floats:
        """Return the values, with all that `~` drops; −inf where Stan rejects the point."""
        target = Target(self.terms, self.factor, constants=True)
        return self._map(lambda x, given: target.log_density(x, given=given, strict=False), points)

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the values, up to a constant for each row, and the gradients."""
        target = Target(self.terms, self.factor, self.free)
        both = self._map(
            lambda x, given: np.column_stack(target.gradient(x, given=given, strict=False)), points
        )
        return both[..., 0], both[..., 1:]

    def slopes(self, points: Floats) -> Floats:
        return self.gradient(points)[1]

    def constrain(self, points: Floats, columns: Ints, rng: np.random.Generator) -> Floats:
        """Return `columns` of the program's output; NaN where Stan rejects the point."""

        def output(x: Floats, given: Floats) -> Floats:
            u, seeds = x[:, : self.program.size], row_seeds(rng, len(x))
            return self.program.constrain(u, columns, seeds=seeds, given=given, strict=False)

        return self._map(output, points)

    def climb(self, starts: Floats, roots: Floats, iterations: int = 50) -> Modes:
        """Return the mode that Newton's method finds from each row's start."""
        return newton(lambda rows, at: self.take(rows).gradient(at), starts, roots, iterations)

    def nuts(self, starts: Floats, **settings: Any) -> Chains:
        """Run a chain from each start, for `Sampler`. One that Stan gives up on is NaN."""
        x, given = self.whole(starts)
        target = Target(self.terms, self.factor, self.free)
        return target.sample(x, given=given, strict=False, **settings)

    def feasible(
        self,
        starts: Floats,
        rng: np.random.Generator,
        centre: Floats | None = None,
        radius: Floats | float = INIT_RADIUS,
        strict: bool = True,
    ) -> Floats:
        """Replace the (k, d) `starts` that have no finite gradient by random points that do.

        Those are sought around `centre` (default: the start) and around zero in turn.
        """
        each, points, rows = self.repeated(len(starts)), starts.copy(), np.arange(len(starts))
        centres = np.broadcast_to(starts if centre is None else centre, starts.shape)
        for attempt, factor in enumerate(np.repeat(SEARCH_FACTORS * SEARCH_ROUNDS, 2)):
            values, slopes = each.take(rows).gradient(points[rows])
            rows = rows[~(np.isfinite(values) & np.isfinite(slopes).all(axis=1))]
            if not len(rows):
                return points
            noise = factor * rng.uniform(-1, 1, (len(rows), self.size))
            points[rows] = INIT_RADIUS * noise if attempt % 2 else centres[rows] + radius * noise
        if not strict:
            return points
        raise ComputationError(
            f"{self.name} has no finite density{each.where(int(rows[0]))}, from any starting "
            f"point. {each.take(rows[:1])._complaint(starts[rows[:1]])}",
            "Declare the parameters' bounds, and make the program valid wherever they allow.",
        )

    def _complaint(self, point: Floats) -> str:
        x, given = self.whole(point)
        try:
            Target(self.terms, self.factor).gradient(x, given=given)
        except RejectedRow as error:
            return f"Stan says: {error.reason}."
        return "The log density or its gradient is not finite."

    def whole(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the points with their fixed coordinates put in, and the data of each."""
        x = points.reshape(-1, self.size)
        each = len(x) // max(1, len(self))
        if self.fixed.shape[1]:
            is_free = np.isin(np.arange(self.size + self.fixed.shape[1]), self.coordinates)
            x, varying = np.empty((len(x), len(is_free))), x
            x[:, is_free], x[:, ~is_free] = varying, np.repeat(self.fixed, each, axis=0)
        return x, np.repeat(self.given, each, axis=0)

    def _map(self, function: Callable[[Floats, Floats], Floats], points: Floats) -> Floats:
        """Apply `function` to whole points, a block of rows at a time, since φ may be long."""
        each = points.size // self.size // max(1, len(self))
        by_row = points.reshape(len(self), each, self.size)
        step = max(1, VALUES_AT_ONCE // max(1, each * (self.program.size + self.given.shape[1])))
        blocks = (slice(at, at + step) for at in range(0, max(1, len(self)), step))
        values = np.concatenate([function(*self.take(b).whole(by_row[b])) for b in blocks])
        return values.reshape(*points.shape[:-1], *values.shape[1:])
