"""Find the part of a program's target that is its `log_lik`, and the factor that it carries."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.errors import InputError
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term

_MOST_SCALARS = 12
_WITH_ROUNDING = 5e-3


class Likelihood(NamedTuple):
    """`terms` add up to `scale` times the summed `log_lik`, plus a constant."""

    terms: list[Term]
    scale: float

    def times(self, factor: float) -> list[Term]:
        return [term._replace(weight=factor * term.weight) for term in self.terms]


def has_switch(program: Program) -> bool:
    """Say whether the program can turn its priors off."""
    return "use_priors" in program.info["inputs"]


def mismatch(name_lli: str) -> InputError:
    """Return the error for a `log_lik` that the switch shows not to be what was fitted."""
    return InputError(
        f"`{name_lli}` is not what was fitted: with use_priors=0 the target is not a multiple of "
        "its sum. It may leave out weights or terms, or a prior may be outside the switch. Make "
        f"`{name_lli}` hold each unit's whole contribution to the model block."
    )


def find_likelihood(
    program: Program, points: Floats, totals: Floats, same_log_lik: Callable[[Program], bool]
) -> Likelihood | None:
    """Return the likelihood within the target, if the summed `log_lik` at `points` proves it.

    `same_log_lik` says whether a program on other data still has this `log_lik`.
    """
    if not has_switch(program):
        # Flat priors. No other factor counts: a conjugate prior centred on the MLE looks the same.
        whole = [Term(program, jacobian=False)]
        if np.ptp(Target(whole).log_density(points, strict=False) - totals) < 1e-6 * np.ptp(totals):
            return Likelihood(whole, 1.0)
    for terms in _candidates(program, points, same_log_lik):
        values = Target(terms).log_density(points, strict=False)
        if scale := multiple(values, totals, _WITH_ROUNDING):
            return Likelihood(terms, scale)
    return None


def _candidates(
    program: Program, points: Floats, same_log_lik: Callable[[Program], bool]
) -> Iterator[list[Term]]:
    if has_switch(program):
        yield [Term(program.with_data({"use_priors": 0}), jacobian=False)]
        return
    whole = Term(program, jacobian=False)
    # A learning rate shows itself: halving it takes half the likelihood away, and nothing else.
    inputs = program.info["inputs"]
    reals = [name for name in program.data if inputs[name] == {"type": "real", "dimensions": 0}]
    for name in reals[:_MOST_SCALARS]:
        with suppress(InputError):  # The value may break the variable's bounds.
            half, quarter = (
                Term(program.with_data({name: float(program.data[name]) / by}), jacobian=False)
                for by in (2, 4)
            )
            bend = Target([whole, half._replace(weight=-3), quarter._replace(weight=2)])
            if same_log_lik(half.program) and np.ptp(bend.log_density(points, strict=False)) < 1e-5:
                yield [whole._replace(weight=2), half._replace(weight=-2)]


def multiple(values: Floats, totals: Floats, tolerance: float) -> float | None:
    """Return m if `values` is m · `totals` plus a constant, with m > 0."""
    if not (np.isfinite(values).all() and np.ptp(totals) > 0):
        return None
    x, y = totals - totals.mean(), values - values.mean()
    slope = float(x @ y / (x @ x))
    fits = np.std(y - slope * x) < tolerance * np.std(y) and np.std(y) > 1e-7
    return slope if slope > 0 and fits else None
