"""What ran in module two, and what is wrong with it, as numbers and in words."""

from typing import Any

import numpy as np

from pseudopost_py.modular.anchors import MOST_MODES
from pseudopost_py.modular.chains import drifting
from pseudopost_py.modular.inner import IMPORTANCE, MCMC, Inner
from pseudopost_py.modular.pilot import FEW_DIVERGENCES
from pseudopost_py.modular.plan import METHODS, Plan

_VISIBLE_ERROR = 0.03
_VISIBLE_BIAS = 0.005
_USE_AUTO = 'Use method="auto".'


def method_counts(inner: Inner) -> dict[str, int]:
    """Return the number of draws that each method made."""
    counts = np.bincount(inner.method, minlength=len(METHODS))
    return dict(zip(METHODS, map(int, counts), strict=True))


def numbers(inner: Inner, plan: Plan) -> dict[str, Any]:
    """Return the entries of `diagnostics` that concern module two."""
    found, counts = plan.evidence, method_counts(inner)
    entries: dict[str, Any] = {"methods": counts, "modes": found.modes, "pilot_rhat": found.rhat}
    if found.modes:
        entries |= {"laplace_error": found.laplace_error, "importance_bias": found.importance_bias}
    if counts["importance"]:
        efficiency = inner.efficiency[inner.method == IMPORTANCE]
        entries |= {"proposals": 2 * plan.proposals, "efficiency": float(efficiency.mean())}
    if counts["mcmc"]:
        tuning = plan.tuning if plan.method == "mcmc" else plan.tuning.careful()
        entries |= {
            "iterations": tuning.warmup + tuning.length,
            "divergent_chains": int(np.count_nonzero(inner.divergences)),
            "unsettled_chains": int(inner.unsettled.sum()),
        }
    return entries


def description(inner: Inner, plan: Plan) -> str:
    """Say what ran."""
    found, counts = plan.evidence, method_counts(inner)
    ran = ", ".join(f"{name} for {count} draws" for name, count in counts.items() if count)
    checks = [f"pilot R-hat at most {found.rhat:.2f}"]
    if found.modes:
        checks.append(f"total variation from the Laplace fit {found.laplace_error:.2g}")
    if found.modes > 1:
        checks.append(f"{found.modes} modes")
    if divergent := np.count_nonzero(inner.divergences):
        checks.append(f"a divergence in {divergent} chains")
    return f"Module two: {ran} ({'; '.join(checks)})."


def feedback_problems(plan: Plan) -> list[str]:
    """Say whether the proposal that m(w|φ) rests on misses much of the pilot's chains."""
    if plan.evidence.importance_bias < 10 * _VISIBLE_BIAS:
        return []
    return [
        "Module two is too far from its Laplace fit for m(w|φ) to be trusted, so the shared "
        'variables may have wrong weights. kind="power" on the joint program needs no m(w|φ).'
    ]


def problems(inner: Inner, plan: Plan) -> list[str]:
    """Describe each reason to distrust the draws of η."""
    found, chains = plan.evidence, int((inner.method == MCMC).sum())
    poor = np.mean((inner.method != MCMC) & (inner.efficiency < plan.least_efficiency / 2))
    by_weight = plan.method == "importance" or (found.modes > 1 and plan.method == "mcmc")
    checks = {
        f"The Laplace approximation is off by {found.laplace_error:.2f} in total variation, so "
        f"its intervals may be wrong. {_USE_AUTO}": (
            plan.method == "laplace" and found.laplace_error > _VISIBLE_ERROR
        ),
        f"Importance sampling misses about {found.importance_bias:.1%} of the conditional "
        "posterior. "
        + ("Its modes may have wrong weights." if plan.method == "mcmc" else _USE_AUTO): (
            by_weight and found.importance_bias > _VISIBLE_BIAS * (1 if found.modes == 1 else 10)
        ),
        f"The importance weights are very uneven at {poor:.1%} of the draws. {_USE_AUTO}": (
            poor > _VISIBLE_BIAS and not plan.escalate
        ),
        f"Module two has more than {MOST_MODES} modes, so some are missed. Constrain the program "
        "so that its parameters are identified.": not found.all_modes,
        f"Long chains at the same shared values disagree (R-hat {found.rhat:.2f}): module two may "
        "have several modes, a funnel or parameters that are barely identified, and its draws "
        "cannot be trusted. Reparameterise it, or tighten its priors.": not found.mixed,
        f"{inner.divergences.mean():.1%} of the transitions were divergent, so part of the "
        "conditional posterior may be missed. Reparameterise module two, and declare its bounds.": (
            inner.divergences.mean() > FEW_DIVERGENCES
        ),
        f"{inner.unsettled.sum()} of {chains} chains had not settled after a second, longer run. "
        "Their draws are kept. Reparameterise module two.": inner.unsettled.any(),
        "The chains for module two were still drifting after being lengthened, so its draws "
        "cannot be trusted. Reparameterise it.": drifting(inner.drift),
    }
    return [message for message, applies in checks.items() if applies]
