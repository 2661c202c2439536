"""Surveys that are described by replicate weights."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.adjust.designs.ids import check_length, domain_mask, fitted_rows, numbers
from pseudopost_py.adjust.designs.kernel import Dependence, Kernel, Pieces, Replicates
from pseudopost_py.adjust.thresholds import REPLICATE_MEAN
from pseudopost_py.errors import InputError, check_choice, listing, option
from pseudopost_py.numerics.arrays import Floats

REPLICATE_KINDS = ("JK1", "JKn", "BRR", "Fay", "bootstrap", "SDR")


class ReplicateWeights(Dependence):
    """A design given by replicate weights: V = scale · Σ_r rscales_r · δ_r δ_rᵀ.

    δ_r is the change in the estimate under replicate r's weights. With a model the optimum is
    found again for each; without one, a Newton step stands in for that. Nothing is sampled again.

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
        Degrees of freedom. Default: the rank of the replicates in the domain, less one.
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
        self.changes = _multipliers(numbers(replicates, "replicates"), weights) - 1
        count = self.changes.shape[1]
        each = np.ones(count) if rscales is None else numbers(rscales, "rscales")
        if each.shape not in {(), (count,)} or (each < 0).any():
            raise InputError(f"`rscales` needs a value, 0 or more, for each of {count} replicates.")
        if kind == "JKn" and rscales is None:
            raise InputError(
                f"{option('kind', kind)} needs `rscales`: (n_h − 1)/n_h for each replicate."
            )
        self.factors = np.broadcast_to(_design_scale(kind, scale, rho, count) * each, count)
        self.domain = None if domain is None else domain_mask(domain)
        within = self.changes
        if self.domain is not None:
            check_length(self.changes[:, 0], len(self.domain), "replicates")
            within = self.changes[self.domain]
        self.df = df or max(1, int(np.linalg.matrix_rank(within + 1, rtol=1e-5)) - 1)

    def kernel(self, units: int) -> Kernel:
        rows = units if self.domain is None else len(self.domain)
        check_length(self.changes[:, 0], rows, "replicates")
        fitted, sizes = fitted_rows(self.domain, units)
        replicates = Replicates(self.changes[fitted], self.factors)
        # Rows that every replicate treats alike form a PSU.
        alike = replicates.changes.round(3) + 0.0
        psus = [Pieces(np.unique(alike, axis=0, return_inverse=True)[1].ravel())]
        weigh = partial(_replicated, replicates)
        description = f"a survey with {len(self.factors)} replicate weights"
        source = " ($rust1996)"
        return Kernel(weigh, description, "survey", self.df, psus, sizes, replicates, source)


def _replicated(replicates: Replicates, x: Floats) -> Floats:
    weighed: Floats = replicates.changes @ (replicates.factors[:, None] * replicates.totals(x))
    return weighed


def _multipliers(replicates: Floats, weights: ArrayLike | None) -> Floats:
    """Return the replicate weights as multiples of the full-sample weights."""
    if replicates.ndim != 2 or replicates.shape[1] < 2:
        raise InputError(f"`replicates` must be (rows, replicates); got shape {replicates.shape}.")
    if weights is not None:
        base = numbers(weights, "weights")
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
