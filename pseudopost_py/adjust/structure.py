"""Recognise random effects from the draws, and a `log_lik` that is conditional on them."""

from collections.abc import Sequence

import numpy as np

from pseudopost_py.adjust.scale import separable_features, slope
from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.numerics.regression import Span, standardised

FEWEST_GROUPS = 5
_PROBES = 7
_MOST_VARIABLES = 16
_MOST_ELEMENTS = 500


def spread_over(columns: Ints, most: int = _MOST_ELEMENTS) -> Ints:
    """Return at most `most` columns, evenly spaced."""
    return columns[np.unique(np.linspace(0, len(columns) - 1, most).astype(int))]  # type: ignore[no-any-return]


def probe_columns(variables: dict[str, Ints]) -> dict[str, Ints]:
    """Choose a few elements of each variable that is long enough to be a random effect."""
    long = [(name, columns) for name, columns in variables.items() if len(columns) >= FEWEST_GROUPS]
    return {name: spread_over(columns, _PROBES) for name, columns in long[:_MOST_VARIABLES]}


def probes(values: Floats) -> Floats:
    """Return each column and its square, since a unit's term may peak at the posterior mean."""
    first = standardised(values)
    return np.hstack([first, standardised(first**2)])


def is_local(correlations: Floats, draws: int) -> bool:
    """Say whether (units, probes) correlations are strong for a few units and nil for the rest."""
    first, second = np.split(correlations**2, 2, axis=1)
    strength = first + second
    peak = strength.max(axis=0)
    own = strength > 0.3 * peak
    # Chance alone gives each unit an exponential strength, with a mean of a few over `draws`.
    chance = np.minimum(np.median(strength, axis=0) / np.log(2), 5 / draws) * len(strength)
    held = (strength * own).sum(axis=0)
    exclusive = held > 0.75 * (strength.sum(axis=0) - chance)
    return bool(
        np.mean((peak > max(0.1, 80 / draws)) & exclusive & (own.mean(axis=0) <= 0.25)) > 0.5
    )


def is_conditional(
    effects: Floats,
    others: Floats,
    outside: Floats | None,
    total: Floats,
    sketch: Span,
    chain_lengths: Sequence[int],
) -> bool:
    """Say whether local `effects` have a population distribution that `log_lik` leaves out.

    `outside` is the log density less `total`, the summed `log_lik`; `others` are the global
    quantities. Fixed effects differ in that their prior is much wider than their spread.
    """
    if np.allclose(effects.sum(axis=1), 1, atol=1e-4) or not others.size:
        return False  # A simplex, or nothing global to get wrong.
    # A hyperparameter is one that `log_lik` knows nothing of.
    varying = others[:, np.ptp(others, axis=0) > 0]
    known = sketch.r_squared(varying).min(initial=1)
    if outside is None:
        # Minus this covariance is the share of the effects' precision that `log_lik` supplies.
        squares = np.mean(standardised(effects) ** 2, axis=1)
        products = ((squares - squares.mean()) * (total - total.mean()))[:, None]
        return known < 0.15 or 1 + products.mean() > 0.1 + 3 * mcse_mean(products, chain_lengths)[0]  # type: ignore[no-any-return]
    noise = effects.var(axis=0).mean()
    shrinkage = noise / (noise + effects.mean(axis=0).var())
    # A prior that is as tight as the effects are spread is nearly this function of them.
    scatter = effects.var(axis=1)
    population = -effects.shape[1] / 2 * scatter / scatter.mean()
    tightness = slope(outside, population, separable_features(others), chain_lengths)
    return bool(tightness.outside(-np.inf, 0.15) and (known < 0.5 or shrinkage > 0.15))


def is_global(series: Floats, others: Floats) -> bool:
    """Say whether `series` is a sum of functions of single global quantities."""
    return bool(Span(separable_features(others)).residual(series).std() < 0.01)
