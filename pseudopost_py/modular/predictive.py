"""Leave-one-out prediction under a semi-modular posterior, by importance sampling.

The usual weights 1/p(wⱼ|η, φ) are wrong for module two's units: they would take out of φ a
feedback that it never had in full. Leaving a unit out changes η given φ in full, but φ only by γ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.semi_modular import Modules
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.importance import log_sum_exp, normalised, psis

OUTER = 1000
_INNER = 50
_UNITS_AT_ONCE = 128


class Pointwise(NamedTuple):
    """Each unit's log predictive density, and the Pareto k of its weights."""

    elpd: Floats
    k: Floats


def leave_one_out(
    modules: Modules, posterior: ModularPosterior, names: Sequence[str], rate_one: float
) -> Pointwise:
    """Score the entries of the generated quantities `names`, which may belong to either module."""
    gamma = posterior.diagnostics["gamma"]
    rng, executor = modules.settings.generator(3), modules.settings.executor
    rows = posterior.conditionals(modules.program, OUTER)
    columns = rows.program.names.select(names)
    second = _in_module_two(modules, rows, columns, rng)
    elpd, k = np.empty((2, len(columns)))
    if not second.all():
        values = posterior.sample.values(list(rows.program.names.take(columns[~second]))).T
        smoothed = psis(-rate_one * values)
        elpd[~second], k[~second] = log_sum_exp(smoothed.log_weights + values), smoothed.k
    if not second.any():
        return Pointwise(elpd, k)
    eta, tempered, nu = posterior.inner_draws(rows, _INNER, rng, executor), None, modules.rate.value
    if modules.kind == "power" and 0 < gamma < 1:
        tempered = posterior.inner_draws(
            rows.with_data(modules.rate.times(gamma)), _INNER, rng, executor
        )

    def log_lik(points: Floats, units: Ints) -> Floats:
        return np.moveaxis(rows.constrain(points, columns[units], rng), 2, 0)

    for units in np.array_split(np.flatnonzero(second), -(-second.sum() // _UNITS_AT_ONCE)):
        values = log_lik(eta, units)  # (units, draws of φ, draws of η)
        if tempered is None:  # The unit's factor in m(w|φ), to the power −γ.
            outer = gamma * log_sum_exp(-nu * values)
        else:  # The inverse of its factor in m_γ(w|φ).
            outer = log_sum_exp(-gamma * nu * log_lik(tempered, units))
        elpd[units], k[units] = _nested(values, -nu * values, outer)
    return Pointwise(elpd, k)


def _nested(values: Floats, inner: Floats, outer: Floats) -> tuple[Floats, Floats]:
    """Average exp(`values`) over η with `inner` log ratios, then over φ with `outer` ones."""
    given_phi, smoothed = log_sum_exp(normalised(inner) + values), psis(outer)
    some = inner[:, :: max(1, inner.shape[1] // 100)]
    pooled = (some - some.mean(axis=2, keepdims=True)).reshape(len(some), -1)
    return log_sum_exp(smoothed.log_weights + given_phi), np.maximum(smoothed.k, psis(pooled).k)


def _in_module_two(
    modules: Modules, rows: Conditionals, columns: Ints, rng: np.random.Generator
) -> Bools:
    """Say which entries move with the parameters that the rate acts on."""
    if modules.joint is None:
        return np.ones(len(columns), bool)
    probes, eta = modules.joint.probes, np.repeat(modules.joint.eta[:, None], 2, axis=1)
    eta[:, 1, modules.rate.acts_on(probes, eta)] += 0.01
    values = probes.constrain(eta, columns, rng)
    moved: Bools = np.nansum(np.abs(values[:, 1] - values[:, 0]), axis=0) > 0
    return moved
