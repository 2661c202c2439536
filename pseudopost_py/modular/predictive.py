"""Leave-one-out prediction under a semi-modular posterior, by importance sampling.

The usual weights 1/p(wⱼ|η, φ) are wrong for module two's units: they would take out of φ a
feedback that it never had in full. Leaving a unit out changes η given φ in full, but φ only by γ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.findings import Finding
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.semi_modular import Modules
from pseudopost_py.modular.thresholds import LOO_INNER, LOO_OUTER
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.importance import log_sum_exp, normalised
from pseudopost_py.sampling import Weights

_UNITS_AT_ONCE = 128


class LeaveOneOut(NamedTuple):
    """Each unit's log predictive density, the Pareto k of its weights, and whether they hold."""

    elpd: Floats
    k: Floats
    trusted: Bools


def leave_one_out(
    modules: Modules, posterior: ModularPosterior, names: Sequence[str], rate_one: float
) -> tuple[LeaveOneOut, list[Finding]]:
    """Score the entries of the generated quantities `names`, which may belong to either module."""
    gamma, sampler = posterior.diagnostics["gamma"], modules.options.new_sampler(3)
    rows = posterior.conditionals(modules.program, LOO_OUTER)
    columns = rows.program.names.select(names)
    second = _in_module_two(modules, columns, sampler.rng)
    scores = LeaveOneOut(np.empty(len(columns)), np.empty(len(columns)), np.empty_like(second))

    def put(units: Ints | Bools, values: Floats, weights: Weights) -> None:
        scores.elpd[units] = log_sum_exp(weights.log_weights + values)
        scores.k[units], scores.trusted[units] = weights.k, weights.trusted()

    if not second.all():
        values = posterior.sample.values(list(rows.program.names.take(columns[~second]))).T
        put(~second, values, Weights.of(-rate_one * values))
    if not second.any():
        return scores, []
    (eta, findings), tempered = posterior.inner_draws(rows, LOO_INNER, sampler), None
    if modules.kind == "power" and 0 < gamma < 1:
        at_gamma = rows.with_data(modules.rate.times(gamma))
        tempered, more = posterior.inner_draws(at_gamma, LOO_INNER, sampler)
        findings += more

    def log_lik(points: Floats, units: Ints) -> Floats:
        """Return (units, draws of φ, draws of η) values."""
        return np.moveaxis(rows.constrain(points, columns[units], sampler.rng), 2, 0)

    for units in np.array_split(np.flatnonzero(second), -(-second.sum() // _UNITS_AT_ONCE)):
        values = log_lik(eta, units)
        inner = -modules.rate.value * values
        if tempered is None:  # The unit's factor in m(w|φ), to the power −γ.
            outer = gamma * log_sum_exp(inner)
        else:  # The inverse of its factor in m_γ(w|φ).
            outer = log_sum_exp(-gamma * modules.rate.value * log_lik(tempered, units))
        put(units, log_sum_exp(normalised(inner) + values), Weights.of(outer))
        # One φ has too few draws of η for a Pareto k, so those of a hundred are pooled.
        some = inner[:, :: max(1, inner.shape[1] // 100)]
        pooled = Weights.of((some - some.mean(axis=2, keepdims=True)).reshape(len(some), -1))
        scores.k[units] = np.maximum(scores.k[units], pooled.k)
        scores.trusted[units] &= pooled.trusted()
    return scores, findings


def _in_module_two(modules: Modules, columns: Ints, rng: np.random.Generator) -> Bools:
    """Say which entries move with the parameters that the rate acts on."""
    if modules.joint is None:
        return np.ones(len(columns), bool)
    probes, eta = modules.joint.probes, np.repeat(modules.joint.eta[:, None], 2, axis=1)
    eta[:, 1, modules.rate.acts_on(probes, eta[:, 0])] += 0.01
    values = probes.constrain(eta, columns, rng)
    moved: Bools = np.nansum(np.abs(values[:, 1] - values[:, 0]), axis=0) > 0
    return moved
