"""What ran in module two, and what is wrong with it, as numbers and as findings."""

from typing import Any

import numpy as np

from pseudopost_py.errors import option
from pseudopost_py.findings import Finding, note, warning
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.chains import drifting
from pseudopost_py.modular.inner import IMPORTANCE, MCMC, Inner
from pseudopost_py.modular.options import METHODS
from pseudopost_py.modular.plan import Plan
from pseudopost_py.numerics.convergence import RARE_DIVERGENCES


def diagnostics(inner: Inner, plan: Plan) -> dict[str, Any]:
    """Return the entries of `diagnostics` that concern module two."""
    counts = dict(
        zip(METHODS, np.bincount(inner.method, minlength=len(METHODS)).tolist(), strict=True)
    )
    entries = {"methods": counts, "modes": plan.modes, "pilot_rhat": float(plan.pilot.rhat.max())}
    if plan.modes:
        entries |= {"laplace_error": plan.laplace_error, "importance_bias": plan.importance_bias}
    if counts["importance"]:
        efficiency = inner.efficiency[inner.method == IMPORTANCE]
        entries |= {"proposals": 2 * plan.proposals, "efficiency": float(efficiency.mean())}
    if plan.borrowing:
        entries["borrowed"] = float(inner.borrowed.mean())
        if counts["importance"] and not plan.borrowing.is_normal:
            bias = max(plan.importance_bias, plan.borrowing.bias)
            entries |= {"proposals": plan.borrowing.cost, "importance_bias": bias}
    if counts["mcmc"]:
        chains = plan.chains if plan.method == "mcmc" else plan.chains.careful()
        entries |= {
            "iterations": chains.warmup + chains.length,
            "divergent_chains": int(np.count_nonzero(inner.divergences)),
            "unsettled_chains": int(inner.unsettled.sum()),
        }
    return entries


def what_ran(found: dict[str, Any]) -> list[Finding]:
    """Put those diagnostics into words."""
    ran = [f"{name} for {count} draws" for name, count in found["methods"].items() if count]
    checks = [
        f"{whose} R-hat at most {found[key]:.2f}"
        for key, whose in (("pilot_rhat", "pilot"), ("chain_rhat", "split"))
        if key in found
    ]
    if found.get("modes"):
        checks.append(f"total variation from the Laplace fit {found['laplace_error']:.2g}")
    if found.get("modes", 0) > 1:
        checks.append(f"{found['modes']} modes")
    if found.get("divergent_chains"):
        checks.append(f"a divergence in {found['divergent_chains']} chains")
    text = f"Module two: {', '.join(ran)} ({'; '.join(checks)})."
    return [note("module_two", text)] if ran else []


def reasons_for_distrust(inner: Inner, plan: Plan) -> list[Finding]:
    """Return each reason to distrust the draws of η."""
    found, use_auto = [], f"Use {option('method', 'auto')}."
    if plan.method == "laplace" and plan.laplace_error > limits.VISIBLE_ERROR:
        text = f"The Laplace approximation is off by {plan.laplace_error:.2f} in total variation"
        found.append(warning("laplace_error", f"{text}, so its intervals may be wrong.", use_auto))
    by_weight = plan.method == "importance" or (plan.modes > 1 and plan.method == "mcmc")
    allowed = limits.VISIBLE_BIAS if plan.modes == 1 else limits.WRONG_WEIGHTS
    if by_weight and plan.importance_bias > allowed:
        text = f"Importance sampling misses about {plan.importance_bias:.1%} of the conditional."
        advice = "Its modes may have wrong weights." if plan.method == "mcmc" else use_auto
        found.append(warning("importance_bias", text, advice))
    own = (inner.method != MCMC) & ~inner.borrowed
    poor = np.mean(own & (inner.efficiency < plan.least_efficiency / 2))
    if poor > limits.VISIBLE_BIAS and not plan.escalate:
        text = f"The importance weights are very uneven at {poor:.1%} of the draws."
        found.append(warning("uneven_weights", text, use_auto))
    if not plan.all_modes:
        text = f"Module two has more than {limits.MOST_MODES} modes, so some are missed."
        found.append(warning("many_modes", text, "Constrain it so that it is identified."))
    if not plan.mixed:
        text = (
            f"Long chains at the same shared values disagree (R-hat {plan.pilot.rhat.max():.2f}, "
            f"ESS {plan.pilot.ess.min():.0f}): module two may have several modes, a funnel or "
            "parameters that are barely identified, and its draws cannot be trusted."
        )
        found.append(warning("pilot_not_mixed", text, "Reparameterise it, or tighten its priors."))
    if (share := inner.divergences.mean()) > RARE_DIVERGENCES:
        text = (
            f"{share:.1%} of the transitions were divergent, so part of module two may be missed."
        )
        found.append(warning("divergences", text, "Reparameterise it, and declare its bounds."))
    if unsettled := inner.unsettled.sum():
        text = (
            f"{unsettled} chains had not settled after a second, longer run. Their draws are kept."
        )
        found.append(warning("unsettled_chains", text, "Reparameterise module two."))
    if drifting(inner.drift):
        text = "Module two's chains still drifted when lengthened, so its draws cannot be trusted."
        found.append(warning("drifting_chains", text, "Reparameterise it."))
    return found
