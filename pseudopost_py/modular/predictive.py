"""Leave-one-out prediction under a semi-modular posterior, by importance sampling.

The usual weights 1/p(wⱼ|η, φ) are wrong for module two's units: they would take out of φ a
feedback that it never had in full. Leaving a unit out changes η given φ in full, but φ only by γ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.findings import Finding
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.conditionals import draw_conditionals
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.scored import Scored
from pseudopost_py.modular.semi_modular import Modules
from pseudopost_py.numerics.arrays import CACHED_VALUES, Bools, Floats
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.sampling import Density, Weights


class LeaveOneOut(NamedTuple):
    """Each unit's log predictive density, the Pareto k of its weights, and whether they hold."""

    elpd: Floats
    k: Floats
    trusted: Bools

    @classmethod
    def of(cls, values: Floats, log_ratios: Floats) -> LeaveOneOut:
        """Average (units, draws) log densities under the ratios that leave each unit out."""
        weights = Weights.of(log_ratios)
        return cls(log_sum_exp(weights.log_weights + values), weights.k, weights.trusted())


def leave_one_out(
    modules: Modules, posterior: ModularPosterior, scored: Sequence[Scored]
) -> tuple[LeaveOneOut, list[Finding]]:
    """Score the units of each of `scored`, which may belong to either module."""
    gamma, sampler = posterior.diagnostics["gamma"], modules.options.new_sampler(3)
    second = sum(each.size for each in scored if each.in_module_two)
    outer = _affordable(second * limits.LOO_INNER, limits.LOO_FEWEST_OUTER, limits.LOO_OUTER)
    rows, method = posterior.conditionals(modules.two, outer), modules.options.method
    parts, findings, inner = [], list[Finding](), list[Floats]()
    if rows.size and second:
        tempered = [modules.rate.at(rows, gamma)] * (modules.kind == "power" and 0 < gamma < 1)
        for density in rows, *tempered:
            eta, _, found = draw_conditionals(density, limits.LOO_INNER, method, sampler)
            inner, findings = [*inner, eta], findings + found
    for units in scored:
        if units.in_module_two and rows.size:
            parts.append(_of_module_two(units, gamma, rows, *inner))
            continue
        total = len(posterior.sample)
        count = _affordable(units.size, limits.LOO_FEWEST_DRAWS, total)
        values = units.at_draws(posterior.sample, evenly(total, count))
        power = units.rate * (gamma if units.in_module_two else 1)
        parts.append(LeaveOneOut.of(values, -power * values))
    order = np.argsort(np.concatenate([units.places for units in scored]))
    return LeaveOneOut(*(np.concatenate(f)[order] for f in zip(*parts, strict=True))), findings


def _affordable(values_a_draw: int, fewest: int, most: int) -> int:
    """Return how many draws to take. Among many units each has little influence, so few will do."""
    return min(most, max(fewest, limits.LOO_VALUES // max(1, values_a_draw)))


def _of_module_two(
    units: Scored, gamma: float, rows: Density, eta: Floats, tempered: Floats | None = None
) -> LeaveOneOut:
    """Score by (draws of φ, draws of η, d) points; `tempered` are those of η̃, for `power`."""
    predicted, outer = np.empty((2, units.size, len(rows)))
    # One φ has too few draws of η for a Pareto k, so those of several are pooled.
    pooled, is_pooled = [], np.arange(len(rows)) % limits.LOO_POOLED_EVERY == 0
    step = max(1, CACHED_VALUES // (units.size * eta.shape[1]))
    for some in (slice(at, at + step) for at in range(0, len(rows), step)):
        values = units.given(rows.take(some), eta[some])
        inner = -units.rate * values
        total = log_sum_exp(inner)
        predicted[:, some] = log_sum_exp(inner + values) - total
        if tempered is None:  # The unit's factor in m(w|φ), to the power −γ.
            outer[:, some] = gamma * total
        else:  # The inverse of its factor in m_γ(w|φ).
            at_tempered = units.given(rows.take(some), tempered[some])
            outer[:, some] = log_sum_exp(-gamma * units.rate * at_tempered)
        kept = inner[:, is_pooled[some]]
        pooled.append(kept - kept.mean(axis=2, keepdims=True))
    elpd, k, trusted = LeaveOneOut.of(predicted, outer)
    within = Weights.of(np.hstack(pooled).reshape(units.size, -1))
    return LeaveOneOut(elpd, np.maximum(k, within.k), trusted & within.trusted())
