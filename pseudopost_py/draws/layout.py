"""Put the rows and columns of a user's table in the order that `Draws` promises."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from string import digits
from typing import NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.errors import InputError, listing, option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.csv_header import approximation_in
from pseudopost_py.stan.names import BRMS_TERM, Names, bracketed, indices_of, variable_of

CHAIN = (".chain", "chain__", "chain", "Chain", "chains", "chain_id")
ITERATION = (".iteration", "iter__", ".draw", "draw__", "iteration", "Iteration", "iter", "draw")
COUNTER = ("X", "index", "draws", "sample")
"""Names of row counters, but only when they count the rows: a model may use them too."""

_FEWEST_WARMUP_STEPS = 5  # A few step sizes that occur once may be those of very short chains.
# A step size has settled if it is on this many rows, and on one in this many. Rounding makes fewer
# repeats than that among jittered ones.
_SETTLED_ROWS, _SETTLED_PART = 10, 200
_ROWS_IN_A_GROUP = 10  # Labels that have fewer rows each name draws, and not sets of draws.

_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+")
# R's read.csv turns `Sigma[1,2]` into `Sigma.1.2.`.
_DOTTED = re.compile(r"\w+(?:[.:](?:\d+|real|imag))+\.?")
_UNIT = re.compile(r"log_lik(?:\.\d+)+")
_SLOT = re.compile(r":(?=\d+(?:[\[:]|$))")  # cmdstanr keeps the colon of `pair:2[1]`


class RowOrder(NamedTuple):
    """The rows in chain order (None if they are already), and the columns that only label them."""

    order: Ints | None
    chain_lengths: tuple[int, ...]
    labels: frozenset[str]


def is_unnamed(name: str) -> bool:
    """Say whether this is what R or pandas calls a column of row names."""
    return _UNNAMED.fullmatch(name) is not None


def arrange_rows(labels: Mapping[str, Floats], count: int, where: Callable[[int], str]) -> RowOrder:
    """Sort by the chain and iteration among `labels`; `where` describes a row for messages."""
    chains = [name for name in CHAIN if name in labels]
    steps = [name for name in ITERATION if name in labels and not (labels[name] % 1 > 0).any()]
    counters = [name for name in COUNTER if name in labels and _counts_rows(labels[name])]
    for name in chains[:1] + steps[:1]:
        for row in np.flatnonzero(labels[name] % 1 != 0)[:1].tolist():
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
            f"{where(int(order[tie + 1]))} has the same `{chains[0]}` and `{steps[0]}` as an "
            "earlier row. Remove repeated draws, or give each chain its own number."
        )
    lengths = tuple(np.unique(chain, return_counts=True)[1].tolist())
    moved = (order != np.arange(count)).any()
    return RowOrder(order if moved else None, lengths, frozenset(chains + steps + counters))


def _counts_rows(values: Floats) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def check_text(
    text: Mapping[str, Collection[object]], given: Sequence[str], count: int, where: str
) -> list[Finding]:
    """Report the columns that are left out because they hold `text`, given with their labels.

    Text beside the draws is a remark or a label. But it may stand where numbers were lost, or mark
    the rows of several fits that were stacked.
    """
    if not text:
        return []
    numeric = {_stem(name) for name in given if name not in text and _stem(name) != name}
    found = []
    for name, labels in text.items():
        if is_unnamed(name) or name in CHAIN:
            continue
        if _stem(name) in numeric and _stem(name) != name:
            raise InputError(
                f"{where} has text in column `{name}` ({listing(labels, 2)}), though the columns "
                "named like it hold numbers. Restore its values."
            )
        said = f"{where} has text in column `{name}`, which was left out."
        kinds = [label for label in labels if label != ""]
        if 1 < len(kinds) == len(labels) <= count // _ROWS_IN_A_GROUP:
            advice = "If they mark different fits, or warm-up, pass only the rows of one."
            said += f" The rows labelled {listing(kinds, 4)} were pooled."
            found.append(warning("pooled_rows", said, advice))
        else:
            found.append(note("text_column", said))
    return found


def _stem(name: str) -> str:
    """Return what `V7` and `log_lik[7]` share with the columns beside them."""
    return name.partition("[")[0].rstrip(digits + ".")


def arrange_columns(given: Sequence[str], labels: frozenset[str], where: str) -> tuple[Names, Ints]:
    """Return the variables' bracketed names, in column-major order, and their places in `given`."""
    if method := approximation_in(tuple(given)):
        raise not_mcmc(where, method)
    if ".log_weight" in given:
        raise InputError(f"{where} has weighted draws. Resample them: posterior::resample_draws.")
    kept = [at for at, name in enumerate(given) if name not in labels and not is_unnamed(name)]
    if not kept:
        raise InputError(f"{where} has no named variables. Give each column a name.")
    names = _as_bracketed([given[at] for at in kept])
    if len(names.position) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"{where} has more than one column named {listing(twice)}. Keep one.")
    order = np.concatenate([_column_major(names, found) for found in names.variables.values()])
    if (np.diff(order) != 1).any():
        names = names.take(order)
    check_units(names, where)
    return names, np.array(kept)[order]


def _as_bracketed(given: list[str]) -> Names:
    """Bring a table's column names to the form `Sigma[1,2]`, whichever tool wrote them."""
    if any("[" in name for name in given):  # then `pair.1` is a tuple's slot
        # But R's `cbind(draws, log_lik = ...)` numbers the units in that way.
        given = [bracketed(name) if _UNIT.fullmatch(name) else name for name in given]
        return Names(_SLOT.sub(".", name.replace(", ", ",")) for name in given)
    decimal = _with_decimals(given)
    return Names(
        bracketed(name.rstrip(".")) if _DOTTED.fullmatch(name) and name not in decimal else name
        for name in given
    )


def _with_decimals(given: list[str]) -> set[str]:
    """Return the names whose point is a decimal mark, as in brms's `b_dose0.25`.

    Stan's `beta0.1` looks the same, but the indices of an array count 1, 2, ... with no gap. So
    may a factor's levels, as `b_dose0.1` and `b_dose0.2` do. Those are known by brms's prefix,
    unless the columns are the sampler's own, where `b_y1.1` is an element.
    """
    ends: dict[str, set[str]] = {}
    for name in given:
        stem, _, end = name.partition(".")
        if stem[-1:].isdigit() and ":" not in stem and end.isdecimal():
            ends.setdefault(stem, set()).add(end)
    renamed = "accept_stat__" not in given or ("b_Intercept" in given and "b.1" not in given)
    return {
        f"{stem}.{end}"
        for stem, own in ends.items()
        if own != {str(at + 1) for at in range(len(own))} or (renamed and BRMS_TERM.match(stem))
        for end in own
    }


def _column_major(names: Names, columns: Ints) -> Ints:
    """Sort a variable's columns as Stan does. Labelled axes keep their order of appearance."""
    own = names.take(columns)
    stem = variable_of(own[0])
    if len(own) == 1 or all(name == f"{stem}[{at}]" for at, name in enumerate(own, 1)):
        return columns
    indices = [indices_of(name) for name in own]
    plain = all(name.endswith("]") and name.count("[") == 1 for name in own)
    if not plain or len(set(map(len, indices))) > 1 or indices[0][-1:] in ([], ["real"], ["imag"]):
        return columns  # tuples and complex numbers keep the order they came in
    numbered = all(index.isdecimal() for each in indices for index in each)
    keys = [
        np.array(axis, dtype=int) if numbered else pd.factorize(np.array(axis))[0]
        for axis in zip(*indices, strict=True)
    ]
    return columns[np.lexsort(keys)]


def check_units(names: Names, where: str, name: str = "log_lik") -> None:
    """Refuse a `log_lik` with holes: the missing units' influence would count as none."""
    if name not in names.variables:
        return
    found, shape = names.variables[name], names.shape(name)
    if len(found) != np.prod(shape):
        raise InputError(
            f"{where} has {len(found)} columns of `{name}`, which runs to {names[found[-1]]}. "
            "Keep one column for each unit, with none left out or repeated."
        )


def not_mcmc(where: str, method: str) -> InputError:
    """Return the refusal of Stan output that is not a posterior sample."""
    what = {
        "optimize": f"optimiser output, a single point (it can be passed as {option('opt')})",
        "generate_quantities": f"generated quantities alone (pass them as {option('log_lik')})",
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


def check_no_warmup(step_sizes: Floats, where: str) -> list[Finding]:
    """Refuse a table that includes warm-up, which only Stan's own files mark.

    Each warm-up draw has a step size of its own, and the rest of a chain shares one.
    """
    counts = np.unique(step_sizes, return_counts=True)[1]
    if np.count_nonzero(counts == 1) < _FEWEST_WARMUP_STEPS:
        return []
    if counts.max() >= max(_SETTLED_ROWS, len(step_sizes) // _SETTLED_PART):
        raise InputError(
            f"{where} includes warm-up: `stepsize__` changes over some draws and is fixed over "
            "others. Export the draws again without warm-up."
        )
    text = f"{where} has a `stepsize__` that never settles."
    advice = "Unless it was jittered, these are warm-up draws: export them again without."
    return [warning("unsettled_step_size", text, advice)]
