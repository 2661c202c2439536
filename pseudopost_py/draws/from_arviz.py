"""`Draws` from an ArviZ `InferenceData` or `DataTree`, without importing either."""

from typing import Any

import numpy as np

from pseudopost_py.draws.from_arrays import element_names, flatten, side_by_side
from pseudopost_py.draws.layout import check_distinct
from pseudopost_py.draws.table import ORIGIN, Draws, InMemory
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.convergence import checked_columns
from pseudopost_py.numerics.regression import standardised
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
"""ArviZ's names and Stan's."""

_CLEARLY = 0.2  # a correlation; noise in a few hundred effective draws stays below it.


INDEX = "_stan_index"
"""The suffix of a coordinate that keeps the indices of an axis that is not simply 1, 2, ..."""


def from_arviz(tree: Any) -> Draws:
    """Read the posterior, log_likelihood and sample_stats groups, or a posterior by itself."""
    posterior = getattr(tree, "posterior", tree)
    if not {"chain", "draw"} <= set(getattr(posterior, "dims", ())) or not posterior.data_vars:
        raise InputError(
            "The ArviZ object has no `posterior` group with `chain` and `draw` dimensions. Pass "
            "what the sampler returned, without stacking its chains."
        )
    if hasattr(posterior, "children"):  # Only a Dataset numbers the dimensions that have no labels.
        posterior = posterior.to_dataset()
    arrays = dict(posterior.data_vars)
    stats = _group(tree, "sample_stats")
    if "logp" in stats:  # nutpie's name
        stats.setdefault("lp", stats["logp"])
    arrays |= {column: stats[name] for name, column in SAMPLER_COLUMNS.items() if name in stats}
    _add_log_likelihood(arrays, _group(tree, "log_likelihood"))
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    parts, coords = [], {}
    for name, given in arrays.items():
        array = _aligned(given, posterior, name)
        names, part = flatten(str(name), array.values.reshape(count, *array.shape[2:]))
        exported = _exported_names(str(name), array)
        parts.append((exported or names, part))
        if not exported:  # coordinates are looked up by index
            coords[str(name)] = {str(dim): array[dim].values for dim in array.dims[2:]}
    names, table = side_by_side(parts)
    table, lengths = _unpadded(table, posterior.sizes["chain"])
    check_distinct(table, lengths, [f"chain {label}" for label in posterior["chain"].values])
    origin = posterior.attrs.get(ORIGIN, "mcmc")
    draws = Draws(Names(names), InMemory(table), lengths, origin=origin, coords=coords)
    if "lp" in stats and _is_potential_energy(draws, list(map(str, posterior.data_vars))):
        table[:, draws.names.position["lp__"]] *= -1
    return draws


def _is_potential_energy(draws: Draws, variables: list[str]) -> bool:
    """Say whether `lp` is minus the log density, as several versions of ArviZ store NumPyro's.

    A log density falls as the Hamiltonian rises, and as a draw lies further from the mean.
    """
    known = draws.names.variables
    with np.errstate(invalid="ignore"):
        if "energy__" in known:
            rising = draws.values("energy__")
        else:
            columns = checked_columns(known[name] for name in variables if name in known)
            squares = standardised(draws.store.columns(columns)) ** 2
            rising = np.nansum(squares, axis=1, keepdims=True)
        return bool(np.mean(standardised(rising) * standardised(draws.values("lp__"))) > _CLEARLY)


def _exported_names(name: str, array: Any) -> list[str]:
    """Return the element names that `to_arviz` kept in `INDEX` coordinates; [] if none."""
    marks = [array.coords.get(f"{dim}{INDEX}") for dim in array.dims[2:]]
    if all(mark is None for mark in marks):
        return []
    axes = [
        range(1, size + 1) if mark is None else mark.values
        for mark, size in zip(marks, array.shape[2:], strict=True)
    ]
    return element_names(name, axes)


def _unpadded(table: Floats, chains: int) -> tuple[Floats, tuple[int, ...]]:
    """Drop the rows of NaN that fill up shorter chains."""
    padding = np.isnan(table).all(axis=1).reshape(chains, -1)
    padding = np.logical_and.accumulate(padding[:, ::-1], axis=1)[:, ::-1]
    lengths = tuple((~padding).sum(axis=1).tolist())
    if not all(lengths):
        raise InputError("A chain of the ArviZ object has no draws. Select the other chains.")
    return table[~padding.ravel()] if padding.any() else table, lengths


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
    except KeyError, ValueError:
        raise InputError(
            f"`{name}` does not have the posterior's chains and draws. Compute it from this "
            "posterior, or drop it."
        ) from None
