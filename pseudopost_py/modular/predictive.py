"""Leave-one-out prediction under a semi-modular posterior, by importance sampling.

The usual weights 1/p(wⱼ|η, φ) are wrong for module two's units: they would take out of φ a
feedback that it never had in full. Leaving a unit out changes η given φ in full, but φ only by γ.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pseudopost_py.findings import Finding
from pseudopost_py.modular.conditionals import draw_conditionals
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.scored import Scored
from pseudopost_py.modular.semi_modular import Modules
from pseudopost_py.modular.thresholds import LOO_INNER, LOO_OUTER, LOO_VALUES
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.importance import log_sum_exp, normalised
from pseudopost_py.sampling import Weights


class LeaveOneOut(NamedTuple):
    """Each unit's log predictive density, the Pareto k of its weights, and whether they hold."""

    elpd: Floats
    k: Floats
    trusted: Bools

    @classmethod
    def of(cls, values: Floats, weights: Weights) -> LeaveOneOut:
        elpd = log_sum_exp(weights.log_weights + values)
        return cls(elpd, np.asarray(weights.k), np.asarray(weights.trusted()))


def leave_one_out(
    modules: Modules, posterior: ModularPosterior, scored: Sequence[Scored]
) -> tuple[LeaveOneOut, list[Finding]]:
    """Score the units of each of `scored`, which may belong to either module."""
    gamma, sampler = posterior.diagnostics["gamma"], modules.options.new_sampler(3)
    rows, method = posterior.conditionals(modules.two, LOO_OUTER), modules.options.method
    parts, findings, inner = [], list[Finding](), list[Floats]()
    if rows.size and any(each.in_module_two for each in scored):
        tempered = [modules.rate.at(rows, gamma)] * (modules.kind == "power" and 0 < gamma < 1)
        for density in rows, *tempered:
            eta, _, doubts = draw_conditionals(density, LOO_INNER, method, sampler)
            inner, findings = [*inner, eta], findings + doubts
    for units in scored:
        if units.in_module_two and rows.size:
            for part in _slices(units.size, len(rows) * LOO_INNER):
                values = (units.given(rows, eta, part) for eta in inner)
                parts.append(_of_module_two(units.rate, gamma, *values))
            continue
        power = units.rate * (gamma if units.in_module_two else 1)
        for part in _slices(units.size, len(posterior.sample)):
            at_draws = units.at_draws(posterior.sample, part)
            parts.append(LeaveOneOut.of(at_draws, Weights.of(-power * at_draws)))
    order = np.argsort(np.concatenate([units.places for units in scored]))
    return LeaveOneOut(*(np.concatenate(f)[order] for f in zip(*parts, strict=True))), findings


def _slices(units: int, points: int) -> Iterator[slice]:
    step = max(1, LOO_VALUES // points)
    return (slice(at, at + step) for at in range(0, units, step))


def _of_module_two(
    rate: float, gamma: float, values: Floats, tempered: Floats | None = None
) -> LeaveOneOut:
    """Score (units, draws of φ, draws of η) values; `tempered` are those at η̃, for `power`."""
    inner = -rate * values
    if tempered is None:  # The unit's factor in m(w|φ), to the power −γ.
        outer = gamma * log_sum_exp(inner)
    else:  # The inverse of its factor in m_γ(w|φ).
        outer = log_sum_exp(-gamma * rate * tempered)
    elpd, k, trusted = LeaveOneOut.of(log_sum_exp(normalised(inner) + values), Weights.of(outer))
    # One φ has too few draws of η for a Pareto k, so those of a hundred are pooled.
    some = inner[:, :: max(1, inner.shape[1] // 100)]
    pooled = Weights.of((some - some.mean(axis=2, keepdims=True)).reshape(len(some), -1))
    return LeaveOneOut(elpd, np.maximum(k, pooled.k), trusted & pooled.trusted())
