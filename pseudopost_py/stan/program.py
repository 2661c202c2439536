"""`Program`: a compiled Stan program on one data set, evaluated on batches of rows."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.errors import StanError
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.cache import stanc_info
from pseudopost_py.stan.data import DataLike, as_data, encode
from pseudopost_py.stan.names import Names, bracketed
from pseudopost_py.stan.source import ModelLike, Source, as_source
from pseudopost_py.stan.workers import Loadable, Pool, Rejection

WEIGHTS = "pseudopost_weights"
"""The data by which a rewritten program's sampler takes its weights. An evaluator's are empty."""

_handles = itertools.count()
_State = tuple[Source, Source, dict[str, Any], dict[str, Any], int, Sequence[str]]


class RejectedRow(StanError):
    """Stan rejected one row of a batch; `row` counts from 0 and `reason` is Stan's message."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Stan rejected point {row + 1}: {reason}")
        self.row, self.reason = row, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.row, self.reason)


class Layout(NamedTuple):
    """A program's scalars. `ends` closes the parameters, transformed and generated blocks."""

    unconstrained: Names
    names: Names
    parameters: Names
    ends: tuple[int, ...]


class Fold(NamedTuple):
    """How a program's `terms` terms make sums: each row of `shares` is (term, sum, share)."""

    terms: int
    shares: Floats


class Program:
    """A Stan program with its data.

    Evaluator processes start on first use and end on `close`, at the end of a `with` block, or
    with the object; a closed program starts them again. A program pickles as source and data,
    and builds itself in the cache of whichever machine first evaluates it.

    Parameters
    ----------
    model, data
        As users give them.
    seed
        The fit's seed, which fixes random numbers in `transformed data`.
    varying
        Data variables that change from row to row. `data` holds one valid value of each. Methods
        then need `given`: for each row, these variables side by side, each in column-major order.
        The caller must see to it that those declared `int` get whole numbers.
    rewritten
        The form of `model` that the evaluator runs, if that has been rewritten into terms.
    """

    def __init__(
        self,
        model: ModelLike,
        data: DataLike | None = None,
        seed: int | None = None,
        varying: Sequence[str] = (),
        rewritten: Source | None = None,
    ) -> None:
        source = as_source(model)
        sources = source, rewritten or source
        self.__setstate__((*sources, stanc_info(source), as_data(data), seed or 0, varying))

    def __getstate__(self) -> _State:
        return self.source, self.rewritten, self.info, self.data, self.seed, self.varying

    def __setstate__(self, state: _State) -> None:
        self.source, self.rewritten, self.info, data, self.seed, varying = state
        self.pool = Pool(self.rewritten)
        self.data: dict[str, Any] = {}
        self._encoded = {WEIGHTS: encode(WEIGHTS, [])}
        self._set_data(data, varying)

    def _set_data(self, changes: Mapping[str, Any], varying: Sequence[str]) -> None:
        used = {name: value for name, value in changes.items() if name in self.info["inputs"]}
        self.data = {**self.data, **used}
        self._encoded = {**self._encoded, **{name: encode(name, v) for name, v in used.items()}}
        self.varying = tuple(varying)
        text = b"%s\n{%s}" % (" ".join(varying).encode(), b",".join(self._encoded.values()))
        self.loadable = Loadable(next(_handles), text, self.seed % 2**32)

    def with_data(self, changes: Mapping[str, Any], varying: Sequence[str] | None = None) -> Self:
        """Return this program with some data replaced. The two share their processes."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        vars(other).pop("layout", None)
        other._set_data(changes, self.varying if varying is None else varying)
        return other

    def encoded_data(self) -> list[bytes]:
        """Return each variable of the data as a member of Stan's JSON, in order of name."""
        return [self._encoded[name] for name in sorted(self.data)]

    def close(self) -> None:
        """End the processes of this program and of those that share them."""
        self.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def layout(self) -> Layout:
        """The names of the scalars. Of `unconstrained`, trust only the variable of each."""
        counts, text = self.pool.ask("describe", self.loadable)
        size, *ends = map(int, counts[0])
        names = [bracketed(name) for name in text.split()]
        written = names[size:]
        return Layout(Names(names[:size]), Names(written), Names(written[: ends[0]]), tuple(ends))

    @property
    def has_rng(self) -> bool:
        """Whether the program draws random numbers anywhere."""
        return any(name.endswith("_rng") for name in self.info["functions"])

    @property
    def size(self) -> int:
        """The number of unconstrained parameters, d."""
        return len(self.layout.unconstrained)

    @property
    def names(self) -> Names:
        """Every scalar that the program writes."""
        return self.layout.names

    @property
    def parameters(self) -> Names:
        """The scalars of the parameters block, which come first in `names`."""
        return self.layout.parameters

    def unconstrain(
        self, values: Floats, *, given: Floats | None = None, strict: bool = True
    ) -> Floats:
        """Map (rows, parameters) values to (rows, d).

        A row that Stan rejects raises `RejectedRow`, or is NaN if not `strict`.
        """
        rows = row_inputs(values, self.layout.ends[0], given, bool(self.varying))
        shared = {"program": self.loadable.handle}
        return checked(
            self.pool.map("unconstrain", [self.loadable], rows, shared, self.size), strict
        )

    def unconstrain_partly(self, values: Floats, *, given: Floats | None = None) -> Floats:
        """Like `unconstrain`, but a row is NaN only from the first variable that Stan rejects."""
        rows = row_inputs(values, self.layout.ends[0], given, bool(self.varying))
        shared = {"program": self.loadable.handle, "partial": True}
        return self.pool.map("unconstrain", [self.loadable], rows, shared, self.size)[0]

    def constrain(
        self,
        u: Floats,
        columns: Ints | None = None,
        *,
        seeds: ArrayLike = 0,
        given: Floats | None = None,
        strict: bool = True,
    ) -> Floats:
        """Return `columns` of `names` (default: the parameters) at unconstrained points.

        Only the blocks that those columns need are run. `seeds`, one for all rows or one a row,
        fix random generated quantities: one for all keeps them out of finite differences.
        """
        ends = self.layout.ends
        columns = np.arange(ends[0]) if columns is None else columns
        blocks = int(np.searchsorted(ends, np.max(columns, initial=-1), side="right"))
        rows = row_inputs(u, self.size, given, bool(self.varying), seeds if self.has_rng else 0)
        shared = {
            "program": self.loadable.handle,
            "columns": columns,
            "blocks": blocks,
            "total": ends[blocks],
        }
        return checked(
            self.pool.map("constrain", [self.loadable], rows, shared, len(columns)), strict
        )

    def trace(self, u: Floats, weights: Floats) -> tuple[Ints, Floats]:
        """Run a rewritten program at one point; return its terms and its log.

        The terms are (terms, 3): each one's site, its position in the log, and its index there.
        """
        values, text = self.pool.ask("trace", self.loadable, points=u, weights=weights)
        if text:
            raise RejectedRow(0, text.partition(" ")[2])
        terms, log = np.split(values[0, 1:], [3 * int(values[0, 0])])
        return terms.reshape(-1, 3).astype(np.intp), log

    def sums(
        self, u: Floats, weights: Floats, width: int, fold: Fold | None = None, strict: bool = False
    ) -> Floats:
        """Return (rows, width) sums of a rewritten program's terms: by site, or as `fold` says."""
        count, shares = fold or (-1, np.empty((0, 3)))
        if fold and not len(shares):
            return np.zeros((len(u), width))
        if (
            count == len(shares) == width
            and (shares == np.c_[:count, :count, np.ones(count)]).all()
        ):
            shares = shares[:0]  # Each term is a sum by itself.
        shared = {"program": self.loadable.handle, "weights": weights}
        shared |= {"count": count, "shares": shares}
        rows = row_inputs(u, self.size, None, bool(self.varying))
        return checked(self.pool.map("sums", [self.loadable], rows, shared, width), strict)


def row_inputs(
    points: Floats, width: int, given: Floats | None, varying: bool, seeds: ArrayLike = 0
) -> dict[str, Floats]:
    """Check and name the arrays that have one row per evaluation."""
    if points.ndim != 2 or points.shape[1] != width:
        raise ValueError(f"Expected points of shape (rows, {width}), got {points.shape}.")
    if varying and given is None:
        raise ValueError("A program with varying data needs `given`.")
    count = len(points)
    given = np.empty(0) if given is None else given
    return {
        "points": points,
        "given": np.broadcast_to(given, (count, given.shape[-1])),
        "seeds": np.broadcast_to(np.asarray(seeds, np.float64), count)[:, None],
    }


def checked(outcome: tuple[Floats, Rejection | None], strict: bool) -> Floats:
    """Return a batch's values, raising for a rejected row if `strict`."""
    values, rejection = outcome
    if strict and rejection:
        raise RejectedRow(*rejection)
    return values


def row_seeds(seed: int | np.random.Generator, count: int) -> Ints:
    """Return `count` distinct seeds for Stan's generator."""
    return np.random.default_rng(seed).choice(2**32, count, replace=False)
