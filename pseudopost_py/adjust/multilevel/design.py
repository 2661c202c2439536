"""From a design for the units, or for the groups, to W for the groups."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs import Cluster, Dependence, Frequency, Kernel, Survey, kernel_for
from pseudopost_py.adjust.designs.ids import group_totals
from pseudopost_py.adjust.designs.kernel import INDEPENDENT, Pieces
from pseudopost_py.errors import InputError, in_words, option
from pseudopost_py.findings import note
from pseudopost_py.model import Groups, Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Floats, Ints


class CutsGroups(InputError):
    """A design treats parts of one group as independent."""


def group_kernel(
    dependence: Dependence | None, groups: Groups, units: Pointwise, model: Model
) -> Kernel:
    """Return W for the groups, or raise `CutsGroups`."""
    if groups.are_units:
        if isinstance(dependence, Frequency) and groups.local:
            raise InputError(
                f"A row that stands for several units has one value of {in_words(groups.local)}, "
                "where each of those units would have its own.",
                "Write the rows out in full, and fit again.",
            )
        return kernel_for(dependence, units.shape, units.name, units, model)
    if dependence and model.agreement.integrated:  # The user's `log_lik` has an entry a group.
        with suppress(InputError):
            return _for_levels(dependence, groups)
    if dependence is None or isinstance(dependence, Frequency):
        # Counts within a group only weight its terms.
        kernel = Cluster(np.arange(groups.count)).kernel(groups.count)
        return replace(kernel, wording=INDEPENDENT.wording, unit="group")
    try:
        kernel = kernel_for(_with_psus(dependence, groups, units), units.shape, units.name, units)
    except InputError as refusal:
        with suppress(InputError):
            return _for_levels(dependence, groups)
        raise refusal from None
    return _gathered(kernel, groups)


def _with_psus(dependence: Dependence, groups: Groups, units: Pointwise) -> Dependence:
    """Make the groups the PSUs of a survey that names none, if it has the units for its rows."""
    if not isinstance(dependence, Survey) or dependence.psu or dependence.fpc:
        return dependence
    rows, survey = units.rows(), copy(dependence)
    has_rows = survey.domain is None or len(survey.domain) == units.size
    survey.psu = [groups.of_unit] if has_rows and (rows is None or rows.all()) else []
    return survey


def _for_levels(dependence: Dependence, groups: Groups) -> Kernel:
    """Return W from a design with a row for each level, which may include those with no data."""
    try:
        kernel = dependence.kernel(groups.count)
    except InputError:
        kernel = dependence.of_some_rows(np.isin(np.arange(1, groups.levels + 1), groups.numbers))
    return replace(kernel, unit="group")


def _gathered(kernel: Kernel, groups: Groups) -> Kernel:
    """Return W for contributions that are spread evenly over each group's units."""
    codes = groups.of_unit
    sizes, first = np.bincount(codes)[:, None], np.unique(codes, return_index=True)[1]
    replicates, advice = kernel.replicates, "If they were, leave `fpc` out."
    findings = [
        replace(f, advice=advice) if f.code == "later_stages" else f for f in kernel.findings
    ]
    if replicates:
        means = group_totals(replicates.changes, codes) / sizes
        within = np.sum((replicates.changes - means[codes]) ** 2) / np.sum(replicates.changes**2)
        if within > limits.CALIBRATED:
            raise _cutting(groups, "The replicate weights vary within groups")
        if within > limits.ROUNDED_WEIGHTS:
            text = "The replicate weights vary a little within groups, as after calibration."
            findings.append(note("averaged_replicates", f"{text} Each group's mean was used."))
        replicates = replicates._replace(changes=means)
    else:
        _refuse_cuts(kernel, groups, first)
    pieces = [
        Pieces(None if p.codes is None else np.unique(p.codes[first], return_inverse=True)[1], p[1])
        for p in kernel.pieces
    ]
    return replace(
        kernel,
        weigh=partial(_weighed_by_group, kernel, codes, sizes),
        pieces=pieces,
        sizes=None if kernel.sizes is None else 1.0 * (np.bincount(codes, kernel.sizes) > 0),
        replicates=replicates,
        findings=findings,
    )


def _weighed_by_group(kernel: Kernel, codes: Ints, sizes: Ints, x: Floats) -> Floats:
    return group_totals(kernel.weigh((x / sizes)[codes]), codes) / sizes


def _refuse_cuts(kernel: Kernel, groups: Groups, first: Ints) -> None:
    codes = groups.of_unit
    if kernel.kind in ("lags", "cosines"):
        raise _cutting(groups, "`HAC` takes the units as one series")
    for pieces in kernel.pieces:
        own = np.arange(len(codes)) if pieces.codes is None else pieces.codes
        if (apart := own != own[first][codes]).any():
            unit, kind = int(apart.argmax()), "PSUs" if kernel.kind == "survey" else "clusters"
            raise _cutting(
                groups,
                f"Units {first[codes[unit]] + 1} and {unit + 1} are in different {kind}, but both "
                f"in group {groups.numbers[codes[unit]]}",
            )
    # W must not see a change that leaves each group's total as it is.
    change = np.random.default_rng(0).normal(size=(len(codes), 1))
    change -= (group_totals(change, codes) / np.bincount(codes)[:, None])[codes]
    if np.abs(kernel.weigh(change)).max() > limits.COLLINEAR:
        raise _cutting(
            groups,
            "A later stage of the survey samples within groups",
            "Give the first stage alone, without `fpc`, which covers the later ones.",
        )


def _cutting(groups: Groups, what: str, advice: str = "") -> CutsGroups:
    return CutsGroups(
        f"The design cuts through the {groups.count} {groups.name}. {what}. A group's units share "
        "its random effects, so its parts are not independent.",
        advice
        or f"Give a design whose clusters are whole groups, or leave {option('dependence')} out.",
    )
