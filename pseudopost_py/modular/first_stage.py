"""The distribution of φ under a semi-modular posterior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import ComputationError
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.feedback import Feedback, Part
from pseudopost_py.modular.joint import ASK_FOR_MODULES, Joint
from pseudopost_py.modular.long_chains import CHAINS
from pseudopost_py.modular.rate import Rate
from pseudopost_py.modular.second_stage import FirstStage, Settings
from pseudopost_py.modular.sharing import condition_on, evenly, select_draws
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.importance import k_threshold, psis, systematic_resample, weights_ess
from pseudopost_py.numerics.tempering import temper
from pseudopost_py.parallel import progress_bar
from pseudopost_py.stan.program import Program

DEFAULT_DRAWS = 4000
_USE_POWER = 'kind="power" needs no m(w|φ).'
_USE_JOINT = "Pass the joint program of both modules as `model`, which lets the draws move."
_LEAST_PARTICLES = 2000


class Weights(NamedTuple):
    """Smoothed importance weights on draws of φ, with their diagnostics."""

    log_weights: Floats
    diagnostics: dict[str, Any]
    problems: tuple[str, ...]


def power(joint: Joint, gamma: float, settings: Settings) -> FirstStage:
    """φ from the tempered joint program (Carmona & Nicholls 2020); η̃ is discarded."""
    count = settings.draws or DEFAULT_DRAWS
    fit = joint.sample(gamma, count, settings.generator(0))
    return FirstStage(_resampled(joint, fit.u, evenly(len(fit.u), count)), fit.problems)


def marginal(
    joint: Joint, module_two: Program | None, gamma: float, settings: Settings
) -> FirstStage:
    """φ from π_cut(φ|z) m(w|φ)^γ: `power` draws reweighted, or moved if the weights are uneven."""
    count, rng = settings.draws or DEFAULT_DRAWS, settings.generator(0)
    fit = joint.sample(gamma, 2 * max(count, _LEAST_PARTICLES // 2), rng)
    ratio, target, known = _marginal_parts(joint, module_two, gamma, fit.u, rng)
    feedback = Feedback.calibrated(ratio, fit.u, rng)
    log_ratios = feedback.log_values(fit.u, settings.executor) + known(fit.u)
    weights = _weights(log_ratios, feedback, _USE_POWER)
    problems, found = (*fit.problems, *weights.problems), weights.diagnostics
    if found["weights_ess"] > len(fit.u) * (0.5 if found["pareto_k"] < 0.5 else 0.95):
        rows = systematic_resample(weights.log_weights, count, rng)
        note = f"Shared variables: power draws reweighted (Pareto k {found['pareto_k']:.2f})."
        return FirstStage(_resampled(joint, fit.u, rows), problems, (note,), found | {"moves": 0})
    feedback = Feedback.calibrated(target or feedback.parts[:-1], fit.u, rng)
    with progress_bar("Moving the draws", None) as advance:

        def log_density(u: Floats) -> Floats:
            advance(1)
            values = feedback.log_values(u, settings.executor) + known(u)
            return np.where(np.isfinite(values), values, -np.inf)

        moved = temper(log_density, fit.u, max(count, _LEAST_PARTICLES), rng)
    if moved.memory > 0.3:
        raise ComputationError(
            f"The marginal posterior at gamma {gamma:g} is far from the power one "
            f"(Pareto k {found['pareto_k']:.2f}), and {moved.moves} moves did not reach it. "
            f"{_USE_POWER}"
        )
    note = (
        f"Shared variables: weights were uneven (Pareto k {found['pareto_k']:.2f}), so the draws "
        f"were moved {moved.moves} times in {moved.stages} stages."
    )
    draws = joint.draws(moved.points[evenly(len(moved.points), count)], (count,))
    return FirstStage(draws, problems, (note,), found | {"moves": moved.moves})


def reweighted(
    upstream: FirstStage, program: Program, rate: Rate, kind: str, gamma: float, settings: Settings
) -> FirstStage:
    """φ from module one's draws, weighted by m(w|φ)^γ, or for `power` by m_γ(w|φ)."""
    rng, every = settings.generator(0), np.arange(len(upstream.draws))
    rows = condition_on(program.with_data(rate.times(1)), upstream.draws, settings.shared)
    few = rows.take(evenly(len(rows), 8))
    rate.check(few, few.feasible(rng.uniform(-1, 1, (len(few), few.size)), rng))
    tempered = rows.with_data(rate.times(gamma if kind == "power" else 1))

    def at(phi: Floats) -> Conditionals:
        return Conditionals(
            tempered.program, rows.free, rows.held, phi[:, :0], phi, every[: len(phi)]
        )

    part = Part.of(1 if kind == "power" else gamma, at, rows.given, _USE_JOINT, rng)
    feedback = Feedback.calibrated([part], rows.given, rng)
    weights = _weights(feedback.log_values(rows.given, settings.executor), feedback, _USE_JOINT)
    k, size = weights.diagnostics["pareto_k"], weights.diagnostics["weights_ess"]
    # Few distinct values, as with discrete φ, leave no tail to fit; even weights need no k.
    if not (k < k_threshold(len(rows)) and size > 100) and size < len(rows) / 2:
        raise ComputationError(
            f"Module one's draws cannot be reweighted to gamma {gamma:g}: Pareto k is {k:.2f}, and "
            f"they are worth {size:.0f}. {_USE_JOINT}"
        )
    chosen = systematic_resample(weights.log_weights, settings.draws or len(rows), rng)
    return FirstStage(
        select_draws(upstream.draws, upstream.draws.variables, chosen),
        (*upstream.problems, *weights.problems),
        (f"Shared variables: upstream draws reweighted (Pareto k {k:.2f}, worth {size:.0f}).",),
        weights.diagnostics,
    )


def _marginal_parts(
    joint: Joint, module_two: Program | None, gamma: float, u: Floats, rng: np.random.Generator
) -> tuple[list[Part], list[Part] | None, Callable[[Floats], Floats]]:
    """Return the parts of the log weight, those of the log target, and a known term of both.

    With Z_r(φ) the integral of the joint program at rate r, `power` draws from Z_γ and the target
    is Z_0^(1−γ) Z_1^γ. Module one's terms and the Jacobian of φ cancel in their ratio.
    """

    def whole(power: float, rate: float, advice: str = _USE_POWER) -> Part:
        return Part.of(power, lambda u: joint.rows(u, rate), u, advice, rng)

    def alone(power: float, rate: float, program: Program) -> Part:
        def rows(u: Floats) -> Conditionals:
            return condition_on(tempered, joint.draws(u, (len(u),)), joint.shared)

        tempered = program.with_data(joint.rate.times(rate))
        return Part.of(power, rows, u, _USE_POWER, rng)

    def module_one(u: Floats) -> Floats:
        eta = np.broadcast_to(joint.eta[0], (len(u), 1, joint.probes.size))
        return (1 - gamma) * joint.rows(u, 0).log_density(eta)[:, 0]

    def nothing(u: Floats) -> Floats:
        return np.zeros(len(u))

    if module_two is not None:
        ratio = [alone(gamma, 1, module_two), alone(-1, gamma, module_two)]
        return ratio, [*ratio, whole(1, gamma)], nothing
    if joint.separable():
        return [whole(gamma, 1), whole(-1, gamma)], None, module_one
    return [whole(gamma, 1), whole(1 - gamma, 0, ASK_FOR_MODULES), whole(-1, gamma)], None, nothing


def _weights(log_ratios: Floats, feedback: Feedback, advice: str) -> Weights:
    if np.isnan(log_ratios).any() or not feedback.error < 0.5:
        raise ComputationError(
            "m(w|φ) cannot be computed at every draw of the shared variables: module two has no "
            f"mode there, or is far from normal. {advice}"
        )
    smoothed = psis(log_ratios)
    diagnostics = {
        "pareto_k": float(smoothed.k),
        "weights_ess": float(weights_ess(smoothed.log_weights)),
        "log_m_error": feedback.error,
        "log_m_laplace_error": feedback.laplace_error,
    }
    problem = (
        f"The log weights have an error of about {feedback.error:.2f}, as module two is far from "
        f"normal; means may be off by that many standard deviations. {advice}"
    )
    return Weights(smoothed.log_weights, diagnostics, (problem,) if feedback.error > 0.1 else ())


def _resampled(joint: Joint, u: Floats, rows: Ints) -> Draws:
    every = joint.draws(u, (len(u) // CHAINS,) * CHAINS)
    return select_draws(every, joint.shared, rows)
