"""Is `log_lik` what was fitted, and with what factor?"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.draws.loss import UnitTerms
from pseudopost_py.draws.switches import multiple
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.mcmc import ess
from pseudopost_py.numerics.regression import Span, standardised
from pseudopost_py.stan.target import Target, Term


class Scale(NamedTuple):
    """The factor m on `log_lik`, how it is known, and any reason to doubt `log_lik`."""

    value: float
    basis: str
    doubt: str = ""


class Slope(NamedTuple):
    """The regression of the log density on the summed `log_lik`, other features held."""

    value: float
    error: float
    residual_sd: float

    def outside(self, low: float, high: float) -> bool:
        return self.value + 3 * self.error < low or self.value - 3 * self.error > high


def linear_features(values: Floats) -> Floats:
    """Return the columns, and the logarithms that Jacobians are made of."""
    positive = values[:, (values > 0).all(axis=0)]
    fractions = positive[:, (positive < 1).all(axis=0)]
    return np.hstack([values, np.log(positive), np.log1p(-fractions)])


def separable_features(values: Floats) -> Floats:
    """Return powers of each column alone, which span any smooth prior that is a sum over them."""
    base = standardised(linear_features(values))
    highest = 4 if 40 * base.shape[1] <= len(base) else 2
    square = base * base
    return np.hstack([base, square, square * base, square * square][:highest])


def slope(density: Floats, total: Floats, features: Floats, chain_lengths: Sequence[int]) -> Slope:
    """Regress `density` on `total`. The error is infinite if the features explain `total`."""
    span = Span(features)
    y, x = span.residual(np.column_stack([density, total])).T
    if span.residual_df < 20 or x.std() < 1e-3 * total.std():
        return Slope(1.0, np.inf, float(y.std()))
    value = x @ y / (x @ x)
    rest = y - value * x
    effective = ess((x * rest)[:, None], chain_lengths)[0] * span.residual_df / len(x)
    return Slope(value, np.std(x * rest) / x.var() / np.sqrt(effective), float(rest.std()))


def judge_slope(
    density: Floats, total: Floats, values: Floats, chain_lengths: Sequence[int], blur: float
) -> Scale:
    """Judge m from the draws. `values` are global quantities; `blur` is the density's rounding.

    The plain slope only hints, since priors move it. Priors that are a sum over parameters can be
    regressed out, and if nothing is then left over, the slope is m itself.
    """
    plain = slope(density, total, values[:, :0], chain_lengths)
    if abs(plain.value - 1) < 0.05:
        return Scale(1.0, f"assumed; the slope of the log density on it is {plain.value:.2f}")
    held = slope(density, total, separable_features(values), chain_lengths)
    explained = held.residual_sd < 0.005 + blur
    if explained and held.error < 0.01:
        return Scale(
            1.0 if abs(held.value - 1) < 0.005 + 3 * held.error else held.value, "measured"
        )
    if held.residual_sd > 1:  # Latent variables outside `log_lik` make the plain slope wild.
        plain = slope(density, total, linear_features(values), chain_lengths)
    agree = (plain.value - 1) * (held.value - 1) > 0 and held.residual_sd <= 1
    suspect = plain.outside(0.75, 1 / 0.75) or (agree and held.outside(0.9, 1.1))
    evidence = f"the slope of the log density on its sum is {plain.value:.2f}, where 1 is expected"
    return Scale(1.0, f"assumed; {evidence}", evidence if suspect else "")


def resample_data(units: UnitTerms, points: Floats) -> Scale | None:
    """Measure m by changing the data, which moves the likelihood and leaves the priors alone.

    Returns None if that settles nothing, as when the priors are scaled to the data.
    """
    program, count = units.program, len(units.columns)
    rng, total = np.random.default_rng(0), units.total(points)
    targets, totals = [], []
    for name in _per_unit_data(units):
        for _ in range(2):
            with suppress(InputError):  # The new values may break the variable's constraints.
                rows = rng.integers(count, size=count)
                other = program.with_data({name: np.asarray(program.data[name])[rows]})
                if other.names != program.names:
                    continue
                change = Target([Term(other), Term(program, -1)]).log_density(points, strict=False)
                moved = UnitTerms(other, units.name).total(points) - total
                if np.isfinite([change, moved]).all():
                    if not moved.any() and np.ptp(change) > 1e-6:
                        return Scale(
                            1.0,
                            "assumed",
                            f"the model block uses the data `{name}`, and it does not",
                        )
                    targets.append(change - change.mean())
                    totals.append(moved - moved.mean())
    factor = multiple(np.ravel(targets), np.ravel(totals), 1e-6) if targets else None
    return Scale(factor, "measured") if factor else None


def _per_unit_data(units: UnitTerms) -> list[str]:
    """Name the data arrays that have a row for each unit, and whose rows differ."""
    program, found = units.program, []
    for name, value in program.data.items():
        declared = program.info["inputs"][name]
        if declared["type"] in ("int", "real") and declared["dimensions"]:
            array = np.asarray(value)
            if len(array) == len(units.columns) and (array != array[0]).any():
                found.append(name)
    return found
