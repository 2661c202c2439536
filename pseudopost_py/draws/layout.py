"""Put the rows and columns of a user's table in the order that `Draws` promises."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.errors import InputError, PseudopostWarning, listing
from pseudopost_py.stan.csv_header import approximation_in
from pseudopost_py.stan.names import Names, bracketed

CHAIN = (".chain", "chain__", "chain", "Chain", "chains", "chain_id")
ITERATION = (".iteration", "iter__", ".draw", "draw__", "iteration", "Iteration", "iter", "draw")
COUNTER = ("X", "index", "draws", "sample")
"""Names of row counters, but only when they count the rows: a model may use them too."""

_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")
# R's read.csv turns `Sigma[1,2]` into `Sigma.1.2.`.
_DOTTED = re.compile(r"\w+(?:[.:](?:\d+|real|imag))+\.?")
_ELEMENT = re.compile(r"[^\[.]*\[(\d+(?:,\d+)*)\]")


class Rows(NamedTuple):
    """The rows in chain order (None if they are already), and the columns that only label them."""

    order: Ints | None
    chain_lengths: tuple[int, ...]
    labels: frozenset[str]


def is_unnamed(name: str) -> bool:
    """Say whether this is what R or pandas calls a column of row names."""
    return _UNNAMED.fullmatch(name) is not None


def arrange_rows(labels: Mapping[str, Floats], count: int, where: Callable[[int], str]) -> Rows:
    """Sort by the chain and iteration among `labels`; `where` describes a row for messages."""
    chains = [name for name in CHAIN if name in labels]
    steps = [name for name in ITERATION if name in labels and not (labels[name] % 1 > 0).any()]
    counters = [name for name in COUNTER if name in labels and _counts_rows(labels[name])]
    for name in chains[:1] + steps[:1]:
        for row in np.flatnonzero(labels[name] % 1 != 0)[:1]:
            raise InputError(
                f"{where(row)}: `{name}` is {labels[name][row]}, but it labels the draws. Give "
                "every row a whole number, or rename the column if it is a variable."
            )
    chain = labels[chains[0]] if chains else np.zeros(count)
    # Without chain labels, iterations start again with each chain and cannot be sorted.
    step = labels[steps[0]] if steps and chains else np.arange(count)
    order = np.lexsort((step, chain))
    for tie in np.flatnonzero((np.diff(chain[order]) == 0) & (np.diff(step[order]) == 0))[:1]:
        raise InputError(
            f"{where(order[tie + 1])} has the same `{chains[0]}` and `{steps[0]}` as an earlier "
            "row. Remove repeated draws, or give each chain its own number."
        )
    lengths = tuple(np.unique(chain, return_counts=True)[1].tolist())
    moved = (order != np.arange(count)).any()
    return Rows(order if moved else None, lengths, frozenset(chains + steps + counters))


def _counts_rows(values: Floats) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def arrange_columns(given: Sequence[str], labels: frozenset[str], where: str) -> tuple[Names, Ints]:
    """Return the variables' bracketed names, in column-major order, and their places in `given`."""
    if method := approximation_in(tuple(given)):
        raise not_mcmc(where, method)
    if ".log_weight" in given:
        raise InputError(f"{where} has weighted draws. Resample them: posterior::resample_draws.")
    kept = [at for at, name in enumerate(given) if name not in labels and not is_unnamed(name)]
    if not kept:
        raise InputError(f"{where} has no named variables. Give each column a name.")
    names = _bracket([given[at] for at in kept])
    if len(names.position) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{where} has more than one column named {listing(twice)}. Keep one.")
    order = np.concatenate([_column_major(names, found) for found in names.variables.values()])
    return names.take(order), np.array(kept)[order]


def _bracket(given: list[str]) -> Names:
    if any("[" in name for name in given):  # then `pair.1` is a tuple's slot
        return Names(name.replace(", ", ",") for name in given)
    return Names(bracketed(name.rstrip(".")) if _DOTTED.fullmatch(name) else name for name in given)


def _column_major(names: Names, columns: Ints) -> Ints:
    keys = []
    for column in columns:
        if not (element := _ELEMENT.fullmatch(names[column])):
            return columns  # labelled elements and tuples keep the order they came in
        keys.append([int(index) for index in reversed(element[1].split(","))])
    return columns[sorted(range(len(keys)), key=keys.__getitem__)]


def not_mcmc(where: str, method: str) -> InputError:
    """Return the refusal of Stan output that is not a posterior sample."""
    what = {
        "optimize": "optimiser output, a single point (it can be passed as `opt=`)",
        "generate_quantities": "generated quantities alone (they can be passed as `log_lik=`)",
        "diagnostic": "the sampler's diagnostic output, on the unconstrained scale",
        "profile": "profiling times",
    }.get(method, f"output of Stan's {method} method, whose spread is not the posterior's")
    return InputError(f"{where} holds {what}. Pass the draws from Stan's `sample` method.")


def check_distinct(values: Floats, lengths: Sequence[int], chains: Sequence[str]) -> None:
    """Refuse a chain that repeats another, or its start: it would overstate the precision."""
    parts = np.split(values, np.cumsum(lengths)[:-1])
    for (one, first), (other, second) in combinations(zip(chains, parts, strict=True), 2):
        rows = min(len(first), len(second))
        if (
            np.array_equal(first[rows - 1], second[rows - 1], equal_nan=True)
            and np.array_equal(first[:rows], second[:rows], equal_nan=True)
            and not np.array_equal(first[0], first[rows - 1], equal_nan=True)
        ):
            raise InputError(
                f"{one} and {other} hold the same chain twice. Pass it once, and run chains with "
                "different ids or seeds."
            )


def warn_of_warmup(step_sizes: Floats, lengths: Sequence[int], where: str) -> None:
    """Warn if a table seems to include warm-up, which only Stan's own files mark."""
    # A few changes are only the ends of chains, which may be unlabelled.
    if np.count_nonzero(np.diff(step_sizes)) > len(lengths) + 20:
        warnings.warn(
            f"`stepsize__` varies within a chain of {where}. Unless it was jittered, the table "
            "includes warm-up: export it again without.",
            PseudopostWarning,
            stacklevel=2,
        )
