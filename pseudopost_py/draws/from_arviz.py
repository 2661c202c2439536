"""`Draws` from an ArviZ `InferenceData` or `DataTree`, without importing either."""

from typing import Any

import numpy as np

from pseudopost_py.draws.from_arrays import flatten, real_array
from pseudopost_py.draws.layout import check_distinct
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import InputError
from pseudopost_py.stan.names import Names

SAMPLER_COLUMNS = {
    "lp": "lp__",
    "acceptance_rate": "accept_stat__",
    "step_size": "stepsize__",
    "tree_depth": "treedepth__",
    "n_steps": "n_leapfrog__",
    "diverging": "divergent__",
    "energy": "energy__",
}


def from_arviz(tree: Any) -> Draws:
    """Read the posterior, log_likelihood and sample_stats groups, or a posterior by itself."""
    posterior = getattr(tree, "posterior", tree)
    if not {"chain", "draw"} <= set(getattr(posterior, "dims", ())) or not posterior.data_vars:
        raise InputError(
            "The ArviZ object has no `posterior` group with `chain` and `draw` dimensions. Pass "
            "what the sampler returned, without stacking its chains."
        )
    arrays = dict(posterior.data_vars)
    stats = _group(tree, "sample_stats")
    arrays |= {column: stats[name] for name, column in SAMPLER_COLUMNS.items() if name in stats}
    _add_log_likelihood(arrays, _group(tree, "log_likelihood"))
    lengths = (posterior.sizes["draw"],) * posterior.sizes["chain"]
    names, parts, coords = [], [], {}
    for name, given in arrays.items():
        array = _aligned(given, posterior, name)
        values = real_array(array.values, f"`{name}`").reshape(sum(lengths), *array.shape[2:])
        columns, part = flatten(str(name), values)
        names += columns
        parts.append(part)
        coords[str(name)] = {str(dim): array[dim].values for dim in array.dims[2:]}
    table = np.hstack(parts)
    check_distinct(table, lengths, [f"chain {label}" for label in posterior["chain"].values])
    return Draws(Names(names), InMemory(table), lengths, coords=coords)


def _group(tree: Any, name: str) -> dict[str, Any]:
    return dict(getattr(getattr(tree, name, None), "data_vars", {}))


def _add_log_likelihood(arrays: dict[str, Any], group: dict[str, Any]) -> None:
    """Add one variable as `log_lik`, and each of several as `log_lik_<name>`."""

    def unused(name: str) -> str:
        return unused(f"log_lik_{name}") if name in arrays else name

    if len(group) == 1 and "log_lik" in arrays:
        arrays[unused("posterior_log_lik")] = arrays.pop("log_lik")
    for name, array in group.items():
        arrays["log_lik" if len(group) == 1 else unused(f"log_lik_{name}")] = array


def _aligned(array: Any, posterior: Any, name: str) -> Any:
    """Select the posterior's draws by label, since one group may have been thinned or reordered."""
    try:
        for dim in "chain", "draw":
            if not np.array_equal(array[dim].values, posterior[dim].values):
                if dim not in array.coords or dim not in posterior.coords:
                    raise KeyError(dim)
                array = array.sel({dim: posterior[dim].values})
        return array.transpose("chain", "draw", ...)
    except (KeyError, ValueError):
        raise InputError(
            f"`{name}` does not have the posterior's chains and draws. Compute it from this "
            "posterior, or drop it."
        ) from None
