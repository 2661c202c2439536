"""Stratified, multistage surveys. `log_lik` must hold the weighted contributions, as fitted."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.adjust.designs import ids
from pseudopost_py.adjust.designs.kernel import Dependence, Kernel, Pieces
from pseudopost_py.errors import InputError, check_choice, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Bools, Floats, Ints

LONELY_PSU = ("fail", "adjust", "certainty", "average")


class SamplingStage(NamedTuple):
    """Each row's sampling unit, each unit's stratum, and each stratum's size and factor.

    `is_census` marks the strata whose units were all taken.

    At a later stage the strata are the units of the stage before.
    """

    unit_of: Ints
    stratum_of: Ints
    sizes: Ints
    factors: Floats
    is_census: Bools

    def weigh(self, x: Floats) -> Floats:
        """Each row gets its unit's total, centred within the stratum, times the factor."""
        totals = np.zeros((len(self.stratum_of), x.shape[1]))
        totals[: self.unit_of.max() + 1] = ids.group_totals(x, self.unit_of)
        # A lonely PSU is centred on the overall mean, which is zero.
        means = ids.group_totals(totals, self.stratum_of) * ((self.sizes > 1) / self.sizes)[:, None]
        weighed: Floats = self.factors[self.stratum_of, None] * (totals - means[self.stratum_of])
        return weighed[self.unit_of]


class Survey(Dependence):
    """A stratified sample of primary sampling units (PSUs), by Taylor linearisation.

    Every vector has one entry for each row of the whole sample. With no arguments, it is a sample
    of single rows with sampling weights.

    Parameters
    ----------
    strata
        Stratum labels. Default: one stratum.
    psu
        PSU labels, taken as nested in strata even if they repeat. Default: each row is a PSU. For
        several stages, a list with the labels of each, such as `[district, school]`.
    fpc
        For the finite-population correction: the number of PSUs in the row's stratum in the
        population or, if no value exceeds 1, the fraction sampled. For several stages, a list with
        the same for each, within the units of the stage before. Without it PSUs are taken as drawn
        with replacement, which covers every later stage.
    domain
        True for the rows that were fitted. `log_lik` has either those rows alone, or all rows with
        zero for the others. Pass this rather than a subset: PSUs outside the domain still count
        for the variance, though not for the degrees of freedom.
    lonely_psu
        For a stratum with one PSU: `"fail"`; `"adjust"`, centre it on the overall mean;
        `"certainty"`, no variance; `"average"`, the mean variance of the other strata.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.Survey(strata=[1, 1, 2, 2, 2], psu=[1, 2, 1, 2, 3]).kernel(5).df
    3
    """

    def __init__(
        self,
        strata: ArrayLike | None = None,
        psu: ArrayLike | Sequence[ArrayLike] | None = None,
        *,
        fpc: ArrayLike | Sequence[ArrayLike] | None = None,
        domain: ArrayLike | None = None,
        lonely_psu: str = "fail",
    ) -> None:
        self.labels = None if strata is None else np.asarray(strata)
        self.strata = None if strata is None else ids.codes_of(strata, "strata")
        self.psu = [ids.codes_of(each, "psu") for each in _by_stage(psu)]
        self.fpc = [ids.numbers(each, "fpc") for each in _by_stage(fpc, len(self.psu))]
        if self.fpc and len(self.fpc) != max(1, len(self.psu)):
            raise InputError(
                f"`psu` has {max(1, len(self.psu))} stages and `fpc` {len(self.fpc)}. Give both a "
                "list with one entry a stage; a fraction of 0 means sampling with replacement."
            )
        self.domain = None if domain is None else ids.domain_mask(domain)
        self.lonely_psu = check_choice("lonely_psu", lonely_psu, LONELY_PSU)

    def kernel(self, units: int) -> Kernel:
        rows = units if self.domain is None else len(self.domain)
        stages, findings = self._stages(rows)
        psu, stratum = _first_uncertain(stages)
        if psu.max() == stratum.max():
            raise InputError("Every stratum has a single PSU, so there is no variance to estimate.")
        within = slice(None) if self.domain is None else self.domain
        psus, strata = (len(np.unique(codes[within])) for codes in (psu, stratum))
        fitted, sizes = ids.fitted_rows(self.domain, units)
        counted = ids.counted(psu[within], "PSUs", "{unit}")
        description = (
            f"a {f'{len(stages)}-stage ' * (len(stages) > 1)}survey with "
            f"{counted} in {strata} {'strata' if strata > 1 else 'stratum'}"
        )
        return Kernel(
            partial(_summed, [each._replace(unit_of=each.unit_of[fitted]) for each in stages]),
            description,
            "survey",
            max(1, psus - strata),
            [Pieces(psu[fitted], psus / max(1, psus - 1))],
            sizes,
            source=", by Taylor linearisation ($binder1983)",
            findings=findings,
        )

    def _stages(self, rows: int) -> tuple[list[SamplingStage], list[Finding]]:
        """A later stage's variance counts by the chance that its unit was sampled at all."""
        outer = np.zeros(rows, np.intp) if self.strata is None else self.strata
        ids.check_length(outer, rows, "strata")
        stages, chance = list[SamplingStage](), np.ones(outer.max() + 1)
        for number, labels in enumerate(self.psu or [np.arange(rows)]):
            ids.check_length(labels, rows, "psu")
            if not chance.any():
                continue
            unit_of = ids.crossed(outer, labels)
            stratum_of = outer[np.unique(unit_of, return_index=True)[1]]
            sizes = np.bincount(stratum_of)
            sampled = _fractions(self.fpc[number], outer, sizes) if self.fpc else 0.0 * sizes
            lonely = (sizes == 1) & (sampled < 1) & (chance > 0)
            factors = self._factors(1 - sampled, sizes, lonely, outer, number)
            stages.append(SamplingStage(unit_of, stratum_of, sizes, chance * factors, sampled == 1))
            outer, chance = unit_of, (chance * sampled)[stratum_of]
        if not chance[np.bincount(outer) > 1].any():
            return stages, []
        text = (
            "With `fpc`, each unit of the last stage is taken to be observed in full. If rows were "
            "sampled within those, the SEs are too small."
        )
        advice = (
            "Add the rows as a stage, as in `psu=[district, row], fpc=[n_districts, n_rows]`, with "
            "a fraction of 1 if all were taken; or leave `fpc` out."
        )
        return stages, [warning("later_stages", text, advice)]

    def _factors(
        self, unsampled: Floats, sizes: Ints, lonely: Bools, strata: Ints, stage: int
    ) -> Floats:
        """Return (1 − f_h) n_h / (n_h − 1) for each stratum."""
        factors: Floats = unsampled * sizes / np.maximum(sizes - 1, 1)
        if lonely.any() and self.lonely_psu == "fail":
            is_alone = lonely[strata]
            names = [] if self.labels is None else list(dict.fromkeys(self.labels[is_alone]))
            which = f"Stratum {listing(names)} has a single PSU (a lonely PSU)"
            if stage:
                row = lonely[strata].argmax() + 1
                which = f"At stage {stage + 1}, row {row}'s unit is the only one sampled of several"
            raise InputError(
                f"{which}, so its variance is unknown. Merge it with another, or set `lonely_psu` "
                f"to {listing(LONELY_PSU[1:])}."
            )
        if self.lonely_psu != "adjust":
            factors[lonely] = 0
        if self.lonely_psu == "average":
            factors *= len(sizes) / max(1, int(np.sum(~lonely)))
        return factors


def _first_uncertain(stages: list[SamplingStage]) -> tuple[Ints, Ints]:
    """Return each row's PSU and stratum. A PSU that is certain is really a stratum of its units."""
    psu = stages[0].unit_of
    stratum, certain = stages[0].stratum_of[psu], np.ones(len(psu), bool)
    for outer, inner in pairwise(stages):
        certain &= outer.is_census[outer.stratum_of[outer.unit_of]]
        stratum = ids.crossed(stratum, np.where(certain, psu + 1, 0))
        psu = ids.crossed(psu, np.where(certain, inner.unit_of + 1, 0))
    return psu, stratum


def _by_stage(given: Any, stages: int = 0) -> list[ArrayLike]:
    """Tell a list of stages from a list of rows. A stage of `fpc` may be a single number."""
    if isinstance(given, pd.DataFrame):
        return [column for _, column in given.items()]
    if isinstance(given, list | tuple) and (
        1 < stages == len(given) or any(map(pd.api.types.is_list_like, given[:2]))
    ):
        return list(given)
    return [] if given is None else [given]


def _fractions(fpc: Floats, strata: Ints, sizes: Ints) -> Floats:
    by_row = fpc if fpc.ndim else np.full(len(strata), fpc)
    ids.check_length(by_row, len(strata), "fpc")
    given = by_row[np.unique(strata, return_index=True)[1]]
    if not np.allclose(given[strata], by_row):
        raise InputError(
            "`fpc` must be the same for all rows of a stratum, and at a later stage for all rows "
            "of a unit of the stage before."
        )
    fractions: Floats = given if given.max() <= 1 else sizes / given
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise InputError(
            "`fpc` must hold sampling fractions, or population counts of PSUs that are no "
            "smaller than the number sampled in the stratum."
        )
    return fractions


def _summed(stages: list[SamplingStage], x: Floats) -> Floats:
    return sum((stage.weigh(x) for stage in stages[1:]), stages[0].weigh(x))
