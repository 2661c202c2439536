"""The distribution of φ under a semi-modular posterior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pseudopost_py.errors import ComputationError
from pseudopost_py.findings import note
from pseudopost_py.model import Program
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.feedback import Feedback, Integral, use_power
from pseudopost_py.modular.joint import Joint, ask_for_modules
from pseudopost_py.modular.module_one import FirstStage
from pseudopost_py.modular.module_two import ModuleTwo
from pseudopost_py.modular.options import ModularOptions
from pseudopost_py.modular.rate import DataRate
from pseudopost_py.modular.sharing import condition_on
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.numerics.student import Student
from pseudopost_py.results import Options
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.sampling import Density, Sampler, Weights
from pseudopost_py.sampling.moves import MetropolisMove
from pseudopost_py.sampling.tempering import temper
from pseudopost_py.sampling.thresholds import MOST_MEMORY

_USE_JOINT = "Pass the joint program of both modules as `model`, which lets the draws move."


def power(joint: Joint, gamma: float, options: Options) -> FirstStage:
    """φ from the tempered joint program (Carmona & Nicholls 2020); η̃ is discarded."""
    count = options.draws or DEFAULT_DRAWS
    u, lengths, findings = joint.sample(gamma, count, options.new_sampler())
    return FirstStage(
        joint.draws(u, lengths).take(joint.two.shared, evenly(len(u), count)), findings
    )


def marginal(
    joint: Joint, module_two: Program | None, gamma: float, options: ModularOptions
) -> FirstStage:
    """φ from π_cut(φ|z) m(w|φ)^γ: `power` draws reweighted, or moved if the weights are uneven."""
    count, sampler = options.draws or DEFAULT_DRAWS, options.new_sampler()
    u, lengths, findings = joint.sample(gamma, max(2 * count, limits.FEWEST_PARTICLES), sampler)
    ratio, target, known = _marginal_integrals(joint, module_two, gamma, u, sampler)
    feedback = Feedback.calibrated(ratio, u, sampler.rng)
    weights = Weights.of(feedback.checked_log_values(u, sampler, use_power()) + known(u))
    findings += [*feedback.findings(use_power()), weights.described()]
    found = weights.diagnostics | feedback.diagnostics
    if weights.trusted(len(u) / 2):
        draws = joint.draws(u, lengths).take(joint.two.shared, weights.resample(count, sampler.rng))
        said = note("first_stage", "Shared variables: power draws reweighted.")
        return FirstStage(draws, [said, *findings], found | {"moves": 0})
    feedback = Feedback.calibrated(target or feedback.integrals[:-1], u, sampler.rng)

    def log_density(u: Floats) -> Floats:
        values = feedback.log_values(u, sampler) + known(u)
        return np.where(np.isfinite(values), values, -np.inf)

    move = MetropolisMove(log_density, Student.fit(u), sampler.rng)
    u, log_ratios = move.first_particles(max(count, limits.FEWEST_PARTICLES))
    u, temperatures = temper(move, u, np.zeros(len(u)), log_ratios, use_power())
    if move.memory > MOST_MEMORY:
        raise ComputationError(
            f"The marginal posterior at gamma {gamma:g} is far from the power one "
            f"(Pareto k {weights.k:.2f}), and {move.moves} moves did not reach it.",
            use_power(),
        )
    moved = f"the draws were moved {move.moves} times in {len(temperatures)} stages"
    said = note("first_stage", f"Shared variables: weights were uneven, so {moved}.")
    draws = joint.draws(u[evenly(len(u), count)], (count,))
    return FirstStage(draws, [said, *findings], found | {"moves": move.moves})


def reweighted(
    upstream: FirstStage,
    two: ModuleTwo,
    rate: DataRate,
    kind: str,
    gamma: float,
    options: ModularOptions,
) -> FirstStage:
    """φ from module one's draws, weighted by m(w|φ)^γ, or for `power` by m_γ(w|φ)."""
    sampler, rows = options.new_sampler(), two.given(upstream.draws)
    few = rows.take(evenly(len(rows), 8))
    rate.check(few, sampler.starts(few, len(few), radius=1.0, jitter=0.1))
    tempered = rate.at(rows, gamma if kind == "power" else 1)

    def at(phi: Floats) -> Density:
        return replace(tempered, fixed=phi[:, :0], given=phi, numbers=None)

    integral = Integral.of(1 if kind == "power" else gamma, at, rows.given, _USE_JOINT, sampler)
    feedback = Feedback.calibrated([integral], rows.given, sampler.rng)
    weights = Weights.of(feedback.checked_log_values(rows.given, sampler, _USE_JOINT))
    if not weights.trusted(limits.LEAST_UPSTREAM_ESS):
        cause = f"Module one's draws cannot be reweighted to gamma {gamma:g}."
        raise ComputationError(f"{cause} {weights.described()}", _USE_JOINT)
    count = options.draws or len(rows)
    draws = upstream.draws.take(upstream.draws.variables, weights.resample(count, sampler.rng))
    findings = [note("first_stage", "Shared variables: upstream draws reweighted.")]
    findings += [
        *upstream.findings,
        *weights.findings(count, _USE_JOINT),
        *feedback.findings(_USE_JOINT),
    ]
    return FirstStage(draws, findings, weights.diagnostics | feedback.diagnostics)


def _marginal_integrals(
    joint: Joint, module_two: Program | None, gamma: float, u: Floats, sampler: Sampler
) -> tuple[list[Integral], list[Integral] | None, Callable[[Floats], Floats]]:
    """Return the integrals in the log weight, those in the log target, and a known term of both.

    With Z_r(φ) the integral of the joint program at rate r, `power` draws from Z_γ and the target
    is Z_0^(1−γ) Z_1^γ. Module one's terms and the Jacobian of φ cancel in their ratio. Where no
    target is returned, it is the weight's integrals less the last.
    """

    def whole(power: float, rate: float) -> Integral:
        return Integral.of(power, lambda u: joint.rows(u, rate), u, use_power(), sampler)

    def alone(power: float, rate: float, program: Program) -> Integral:
        def rows(u: Floats) -> Density:
            phi = joint.draws(u, (len(u),))
            return joint.rate.at(condition_on(program, phi, joint.two.shared), rate)

        return Integral.of(power, rows, u, use_power(), sampler)

    def module_one(u: Floats) -> Floats:
        return (1 - gamma) * joint.module_one().log_density(u)

    def nothing(u: Floats) -> Floats:
        return np.zeros(len(u))

    if module_two is not None:
        ratio = [alone(gamma, 1, module_two), alone(-1, gamma, module_two)]
        return ratio, [*ratio, whole(1, gamma)], nothing
    if joint.separable():
        return [whole(gamma, 1), whole(-1, gamma)], None, module_one
    advice = use_power() if joint.two.partition else ask_for_modules()
    first = Integral.of(1 - gamma, joint.module_one_given, u, advice, sampler)
    return [whole(gamma, 1), first, whole(-1, gamma)], None, nothing
