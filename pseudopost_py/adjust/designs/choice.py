"""From the `dependence` that a user gave, or did not, to W."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pseudopost_py.adjust.designs.frequency import Frequency
from pseudopost_py.adjust.designs.kernel import INDEPENDENT, Dependence, Kernel, require_vector
from pseudopost_py.errors import COMMAND_OPTIONS, InputError
from pseudopost_py.findings import warning
from pseudopost_py.model import Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.model.row_weights import RowWeights, row_weights

_SAME_COUNT = 1e-4  # Weights are measured as ratios of differences, to about this accuracy.


def kernel_for(
    dependence: Dependence | None,
    shape: tuple[int, ...],
    name: str,
    units: Pointwise | None = None,
    model: Model | None = None,
) -> Kernel:
    """Return W for a `log_lik` of this shape; by default its entries are independent.

    Where some rows of the data are not among the `units`, a design may have them or not. With
    their `model`, whole-number weights on them must be declared as counts or as something else.
    """
    kernel = _of_the_units(dependence, shape, name, units)
    if not (model and units and kernel.kind == "units"):
        return kernel
    weights = row_weights(model, units)
    if isinstance(dependence, Frequency):
        return _confirmed(kernel, weights)
    if weights and weights.are_whole:
        raise _which_kind(weights.name)
    return kernel


def _of_the_units(
    dependence: Dependence | None, shape: tuple[int, ...], name: str, units: Pointwise | None
) -> Kernel:
    if dependence is None:
        require_vector(shape, name)
        return INDEPENDENT
    if not isinstance(dependence, Dependence):
        raise InputError(
            "`dependence` must be a Cluster, HAC, Frequency, Survey or ReplicateWeights. For "
            "cluster ids, pass `dependence=Cluster(ids)`."
        )
    kept = units.rows() if units else None
    try:
        return dependence.for_shape(shape, name)
    except InputError as refusal:
        if kept is None or kept.all():
            raise
        with suppress(InputError):
            return dependence.of_some_rows(kept)
        raise refusal from None


def _which_kind(name: str) -> InputError:
    counts, sampling = f"`dependence=Frequency({name})`", "`dependence=Survey()`"
    if "frequency" in COMMAND_OPTIONS:
        counts, sampling = f"--frequency {name}", "--survey"
    return InputError(
        f"The program weights its rows by the whole numbers `{name}`. Are they counts of identical "
        "units, or sampling weights? The SEs differ widely.",
        f"For counts, pass {counts}. If each row is one unit, pass {sampling}.",
    )


def _confirmed(kernel: Kernel, weights: RowWeights | None) -> Kernel:
    """Check counts against the program: rows that are no sums of copies get too small an SE."""
    assert kernel.sizes is not None
    if weights is None:
        if kernel.sizes.max() == 1:
            return kernel
        text = "The program does not multiply its rows' terms by these counts."
        advice = (
            "Unless each row sums that many identical terms, the SEs are too small. A binomial row "
            "is one unit, and needs no `Frequency`."
        )
        return replace(kernel, findings=[warning("counts_not_weights", text, advice)])
    known = np.isfinite(weights.values)
    ratios = kernel.sizes[known] / weights.values[known]
    if np.ptp(ratios) > _SAME_COUNT * ratios.max():
        raise InputError(
            f"The counts of `Frequency` are not `{weights.name}`, which weights the program's "
            "rows. Pass that, in the order of the data."
        )
    return kernel
