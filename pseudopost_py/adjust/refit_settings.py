"""The sampler settings of a fit, so that a refit can have the same."""

from typing import Any

lazy from cmdstanpy import CmdStanMCMC

from pseudopost_py.draws import Draws
from pseudopost_py.draws.convert import as_paths
from pseudopost_py.draws.paths import find_chains

_STANS_DELTA = 0.8  # Left unsaid, since cmdstanpy refuses any value if adaptation is turned off.


def settings_of(fit: Any, draws: Draws) -> dict[str, Any]:
    """Return arguments for `CmdStanModel.sample`. A table shows only its chains and draws."""
    found: dict[str, Any] = {
        "chains": len(draws.chain_lengths),
        "iter_sampling": max(draws.chain_lengths),
    }
    if draws.seed is not None:
        found["seed"] = draws.seed
    recorded = _recorded(fit)
    if "thin" in recorded:
        found["thin"] = int(recorded["thin"])
        found["iter_sampling"] *= found["thin"]
    # A fit without warm-up was given its step size and metric, which do not suit a new target.
    if warmup := int(recorded.get("num_warmup", recorded.get("warmup", 0))):
        found["iter_warmup"] = warmup
    delta = float(recorded.get("delta", recorded.get("adapt_delta", _STANS_DELTA)))
    if delta != _STANS_DELTA:
        found["adapt_delta"] = delta
    if depth := recorded.get("max_depth", recorded.get("max_treedepth")):
        found["max_treedepth"] = int(depth)
    return found


def _recorded(fit: Any) -> dict[str, Any]:
    """Return the settings that Stan wrote, by CmdStan's names or by rstan's."""
    if isinstance(fit, CmdStanMCMC):
        method = fit.config.method_config.model_dump()
        return {**method, **method.get("adapt", {})}
    paths = as_paths(fit)
    return {} if paths is None else find_chains(paths, ("sample", "table"))[0].settings
