"""Survey designs. `log_lik` must hold the weighted contributions, as they were fitted."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.adjust.dependence import (
    Dependence,
    Kernel,
    check_length,
    codes_of,
    crossed,
    group_totals,
)
from pseudopost_py.adjust.thresholds import REPLICATE_MEAN
from pseudopost_py.errors import InputError, check_choice, listing, option
from pseudopost_py.numerics.arrays import Bools, Floats, Ints

LONELY_PSU = ("fail", "adjust", "certainty", "average")
REPLICATE_KINDS = ("JK1", "JKn", "BRR", "Fay", "bootstrap", "SDR")


class Survey(Dependence):
    """A stratified sample of primary sampling units (PSUs), by Taylor linearisation.

    Every vector has one entry for each row of the whole sample.

    Parameters
    ----------
    strata
        Stratum labels. Default: one stratum.
    psu
        PSU labels, taken as nested in strata even if they repeat. Default: each row is a PSU.
    fpc
        For the finite-population correction: the number of PSUs in the row's stratum in the
        population or, if no value exceeds 1, the fraction sampled.
    domain
        True for the rows that were fitted. `log_lik` has either those rows alone, or all rows with
        zero for the others. Pass this rather than a subset: PSUs outside the domain still count.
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
        psu: ArrayLike | None = None,
        *,
        fpc: ArrayLike | None = None,
        domain: ArrayLike | None = None,
        lonely_psu: str = "fail",
    ) -> None:
        self.labels = None if strata is None else np.asarray(strata)
        self.strata = None if strata is None else codes_of(strata, "strata")
        self.psu = None if psu is None else codes_of(psu, "psu")
        self.fpc = None if fpc is None else _numbers(fpc, "fpc")
        self.domain = None if domain is None else _mask(domain)
        self.lonely_psu = check_choice("lonely_psu", lonely_psu, LONELY_PSU)

    def kernel(self, units: int) -> Kernel:
        rows = units if self.domain is None else len(self.domain)
        strata = np.zeros(rows, np.intp) if self.strata is None else self.strata
        psu = np.arange(rows) if self.psu is None else self.psu
        check_length(strata, rows, "strata")
        check_length(psu, rows, "psu")
        psu = crossed(strata, psu)
        stratum_of = strata[np.unique(psu, return_index=True)[1]]
        sizes = np.bincount(stratum_of)
        factors = self._factors(strata, sizes)
        df = len(stratum_of) - len(sizes)
        if df < 1:
            raise InputError("Every stratum has a single PSU, so there is no variance to estimate.")
        fitted, members = _fitted_rows(self.domain, units)
        weigh = partial(_stratified, psu[fitted], stratum_of, sizes, factors)
        description = f"a survey of {len(stratum_of)} PSUs in {len(sizes)} strata"
        source = ", by Taylor linearisation ($binder1983)"
        return Kernel(weigh, description, df, [psu[fitted]], members, source)

    def _factors(self, strata: Ints, sizes: Ints) -> Floats:
        """Return (1 − f_h) n_h / (n_h − 1) for each stratum."""
        unsampled = 1 - self._fractions(strata, sizes)
        factors: Floats = unsampled * sizes / np.maximum(sizes - 1, 1)
        lonely = (sizes == 1) & (unsampled > 0)
        if lonely.any() and self.lonely_psu == "fail":
            names = [] if self.labels is None else pd.unique(self.labels[lonely[strata]])
            raise InputError(
                f"Stratum {listing(names)} has a single PSU (a lonely PSU), so its variance is "
                f"unknown. Merge it with another, or set `lonely_psu` to {listing(LONELY_PSU[1:])}."
            )
        if self.lonely_psu != "adjust":
            factors[lonely] = 0
        if self.lonely_psu == "average":
            factors *= len(sizes) / max(1, np.sum(~lonely))
        return factors

    def _fractions(self, strata: Ints, sizes: Ints) -> Floats:
        if self.fpc is None:
            return np.zeros(len(sizes))
        by_row = self.fpc if self.fpc.ndim else np.full(len(strata), self.fpc)
        check_length(by_row, len(strata), "fpc")
        given = by_row[np.unique(strata, return_index=True)[1]]
        if not np.allclose(given[strata], by_row):
            raise InputError("`fpc` must be the same for all rows of a stratum.")
        fractions: Floats = given if given.max() <= 1 else sizes / given
        if not ((fractions >= 0) & (fractions <= 1)).all():
            raise InputError(
                "`fpc` must hold sampling fractions, or population counts of PSUs that are no "
                "smaller than the number sampled in the stratum."
            )
        return fractions


def _stratified(psu: Ints, stratum_of: Ints, sizes: Ints, factors: Floats, x: Floats) -> Floats:
    """Return W x: each row gets its PSU's total, centred within the stratum, times the factor."""
    totals = np.zeros((len(stratum_of), x.shape[1]))
    totals[: psu.max() + 1] = group_totals(x, psu)
    # A lonely PSU is centred on the overall mean, which is zero.
    means = group_totals(totals, stratum_of) * ((sizes > 1) / sizes)[:, None]
    weighed: Floats = (factors[stratum_of, None] * (totals - means[stratum_of]))[psu]
    return weighed


class ReplicateWeights(Dependence):
    """A design given by replicate weights: V = scale · Σ_r rscales_r · T_r T_rᵀ.

    T_r is the change in the total of the contributions under replicate r's weights.

    Parameters
    ----------
    replicates
        (rows, replicates) weights.
    weights
        The full-sample weights, on the same scale. Omit if `replicates` multiply them.
    kind
        Sets `scale` for R replicates: `"JK1"` (R − 1)/R; `"JKn"` 1, with `rscales`; `"BRR"` 1/R;
        `"Fay"` 1/(R (1 − rho)²); `"bootstrap"` 1/(R − 1); `"SDR"` 4/R.
    scale, rscales, rho
        As the survey's documentation gives them. `scale` can replace `kind`.
    df
        Degrees of freedom. Default: the rank of the replicates, less one.
    domain
        As for `Survey`.

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> pp.ReplicateWeights((1 - np.eye(5)) * 5 / 4, kind="JK1").kernel(5).df
    4
    """

    def __init__(
        self,
        replicates: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        kind: str | None = None,
        scale: float | None = None,
        rscales: ArrayLike | None = None,
        rho: float | None = None,
        df: float | None = None,
        domain: ArrayLike | None = None,
    ) -> None:
        self.changes = _multipliers(_numbers(replicates, "replicates"), weights) - 1
        count = self.changes.shape[1]
        each = np.ones(count) if rscales is None else _numbers(rscales, "rscales")
        if each.shape not in {(), (count,)} or (each < 0).any():
            raise InputError(f"`rscales` needs a value, 0 or more, for each of {count} replicates.")
        if kind == "JKn" and rscales is None:
            raise InputError(
                f"{option('kind', kind)} needs `rscales`: (n_h − 1)/n_h for each replicate."
            )
        self.factors = np.broadcast_to(_design_scale(kind, scale, rho, count) * each, count)
        self.df = df or int(np.linalg.matrix_rank(self.changes + 1, rtol=1e-5)) - 1
        self.domain = None if domain is None else _mask(domain)

    def kernel(self, units: int) -> Kernel:
        rows = units if self.domain is None else len(self.domain)
        check_length(self.changes[:, 0], rows, "replicates")
        fitted, members = _fitted_rows(self.domain, units)
        changes = self.changes[fitted]
        # Rows that every replicate treats alike form a PSU.
        pieces = np.unique(changes.round(3) + 0.0, axis=0, return_inverse=True)[1].ravel()
        weigh = partial(_replicated, changes, self.factors)
        description = f"a survey with {len(self.factors)} replicate weights"
        return Kernel(weigh, description, self.df, [pieces], members, " ($rust1996)")


def _replicated(changes: Floats, factors: Floats, x: Floats) -> Floats:
    return changes @ (factors[:, None] * (changes.T @ x))


def _multipliers(replicates: Floats, weights: ArrayLike | None) -> Floats:
    """Return the replicate weights as multiples of the full-sample weights."""
    if replicates.ndim != 2 or replicates.shape[1] < 2:
        raise InputError(f"`replicates` must be (rows, replicates); got shape {replicates.shape}.")
    if weights is not None:
        base = _numbers(weights, "weights")
        check_length(base, len(replicates), "weights")
        base = base[:, None]
        replicates = np.divide(replicates, base, out=np.ones_like(replicates), where=base > 0)
    if (
        not 1 / REPLICATE_MEAN < replicates.mean() < REPLICATE_MEAN
        or replicates.mean(axis=1).std() > replicates.std(axis=1).mean()
    ):
        raise InputError(
            f"The replicate weights average {replicates.mean():.3g} times the full-sample weights, "
            "and should be near 1 for every row.",
            f"Pass {option('weights')} on the scale of `replicates`.",
        )
    return replicates


def _design_scale(kind: str | None, scale: float | None, rho: float | None, count: int) -> float:
    if scale is not None:
        if not scale > 0:
            raise InputError(f"`scale` must be positive; got {scale}.")
        return scale
    if kind is None:
        raise InputError(f"Give the design's `scale`, or its `kind`: {listing(REPLICATE_KINDS)}.")
    check_choice("kind", kind, REPLICATE_KINDS)
    if (kind == "Fay") != (rho is not None) or not 0 <= (rho or 0) < 1:
        raise InputError(
            f"{option('kind', 'Fay')}, and no other kind, needs `rho` between 0 and 1."
        )
    scales = {
        "JK1": (count - 1) / count,
        "JKn": 1.0,
        "bootstrap": 1 / (count - 1),
        "SDR": 4 / count,
    }
    return scales.get(kind, 1 / (count * (1 - (rho or 0)) ** 2))


def _fitted_rows(domain: Bools | None, units: int) -> tuple[Bools | slice, Bools | None]:
    """Return the design's rows that `log_lik` has, and which of its units are in the domain."""
    if domain is None or len(domain) == units:
        return slice(None), domain
    if domain.sum() != units:
        raise InputError(
            f"`domain` marks {domain.sum()} of {len(domain)} rows, but there are {units} units. "
            "`log_lik` needs the domain's rows, or all of them."
        )
    return domain, None


def _numbers(values: ArrayLike, what: str) -> Floats:
    try:
        numbers = np.asarray(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"`{what}` must be numbers: {error}.") from error
    if not np.isfinite(numbers).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(numbers)))[0, 0]
        raise InputError(f"`{what}` is missing or infinite in row {row + 1}.")
    return numbers


def _mask(domain: ArrayLike) -> Bools:
    values = _numbers(domain, "domain")
    if values.ndim != 1 or not np.isin(values, (0, 1)).all() or not values.any():
        raise InputError(
            "`domain` must be True or False for each row of the sample, and not empty."
        )
    return values.astype(bool)
