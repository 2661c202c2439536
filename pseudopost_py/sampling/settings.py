"""`NutsSettings`: the `sampler=` option, checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from pseudopost_py.errors import InputError, check_choice, check_count
from pseudopost_py.model import as_data
from pseudopost_py.sampling.thresholds import ACCEPTANCES, TREE_DEPTH


@dataclass(frozen=True)
class NutsSettings:
    """cmdstanpy's names. None leaves the choice to the method.

    `inits` is a radius on the unconstrained scale, or mappings of parameters for each chain.
    """

    chains: int | None = None
    iter_warmup: int | None = None
    adapt_delta: float = ACCEPTANCES[0]
    max_treedepth: int = TREE_DEPTH
    inits: float | tuple[Mapping[str, Any], ...] | None = None

    @classmethod
    def of(cls, sampler: Mapping[str, Any] | None) -> NutsSettings:
        if not isinstance(sampler, Mapping | None):
            raise InputError('`sampler` must be a mapping, like {"adapt_delta": 0.95}.')
        given = {key: value for key, value in (sampler or {}).items() if value is not None}
        for key in given:
            check_choice("`sampler` setting", key, [each.name for each in fields(cls)])
        for key in given.keys() & {"chains", "iter_warmup", "max_treedepth"}:
            check_count(key, given[key], 1)
        if not (isinstance(delta := given.get("adapt_delta", 0.5), Real) and 0 < float(delta) < 1):
            raise InputError(f"`adapt_delta` must lie strictly between 0 and 1; got {delta!r}.")
        if "inits" in given:
            given["inits"] = _inits(given["inits"])
        return cls(**given)

    @property
    def acceptances(self) -> tuple[float, ...]:
        """The target acceptance rates to try in turn, from the user's own."""
        return self.adapt_delta, *(rate for rate in ACCEPTANCES[1:] if rate > self.adapt_delta)


def _inits(given: Any) -> float | tuple[Mapping[str, Any], ...]:
    if isinstance(given, Real) and not isinstance(given, bool) and 0 <= float(given) < float("inf"):
        return float(given)
    each = given if isinstance(given, list | tuple) else [given]
    if not each or not all(isinstance(one, Mapping | str | os.PathLike) for one in each):
        raise InputError(
            "`inits` must be a radius of 0 or more, a mapping of parameters or a JSON path, or a "
            f"list of those for the chains; got {given!r:.60}."
        )
    return tuple(map(as_data, each))
