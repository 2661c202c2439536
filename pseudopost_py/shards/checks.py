"""Refuse shards that are empty, or that do not have the same shared parameters and prior."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.model import Effects, Model, Shared, SharedLike
from pseudopost_py.model.likelihood import NoLikelihood
from pseudopost_py.sampling import Sampler
from pseudopost_py.updating.batch import Batch


def refuse_empty(shards: Sequence[Mapping[str, Any]]) -> None:
    """Raise for a shard that has none of the largest data variable."""
    sizes = [{name: _size(value) for name, value in shard.items()} for shard in shards]
    totals = {name: sum(size.get(name, 0) for size in sizes) for size in sizes for name in size}
    largest = max(totals, key=lambda name: totals[name], default="")
    for number, size in enumerate(sizes, 1):
        if not size or size.get(largest) == 0:
            raise _empty(number)


def _size(value: Any) -> int:
    return int(np.asarray(value, dtype=None if hasattr(value, "shape") else object).size)


def _empty(number: int) -> InputError:
    return InputError(
        f"Shard {number} is empty: no likelihood term runs. Drop it, or use fewer shards."
    )


def checked_batches(
    first: Model, shards: Sequence[Mapping[str, Any]], shared: SharedLike, sampler: Sampler
) -> list[Batch]:
    """Return each shard as a batch, once they all agree on the shared parameters and the prior."""
    parts = [Shared(first, shared)]
    for number, data in enumerate(shards[1:], 2):
        parts.append(Shared(first.on(data, f"shard {number}"), shared))
        parts[-1].check_same_constraints_as(parts[0], f"shard 1 (this is shard {number})")
    batches = []
    for number, part in enumerate(parts, 1):
        try:
            batches.append(Batch(part, sampler))
            if not (part.model.likelihood & part.model.runs).any():
                raise _empty(number)
        except NoLikelihood:
            raise _empty(number) from None
        except ComputationError as error:
            raise ComputationError(f"Shard {number} failed: {error}") from error
        _check_same_prior(batches[0], batches[-1], number)
    if shared is None and (effects := Effects(first).random()):
        rest = [name for name in parts[0].variables if name not in effects]
        raise InputError(
            f"It is unclear whether the shards have the same random effects {listing(effects)}. If "
            f"each has its own groups, pass `shared={rest}`. If all have the same groups, numbered "
            "alike, name every parameter there."
        )
    return batches


def _check_same_prior(first: Batch, other: Batch, number: int) -> None:
    """Compare the priors' gradients at three points, allowing for rounding in the likelihood's."""
    here, there = first.points[:3], other.points[:3].copy()
    there[:, other.shared.coordinates] = here[:, first.shared.coordinates]
    one, two = first.prior_gradients(here), other.prior_gradients(there)
    rounding = sum(
        1e-10 * np.abs(batch.subposterior(1).slopes(u)).max(axis=1, keepdims=True)
        for batch, u in ((first, here), (other, there))
    )
    if (differs := (np.abs(one - two) > 1e-8 * np.abs(one) + rounding).any(axis=0)).any():
        raise InputError(
            f"Shards 1 and {number} put different priors on "
            f"{listing(first.shared.names.take(np.flatnonzero(differs)).variables)}. Give every "
            "shard the same prior settings, and do not compute them from its data."
        )
