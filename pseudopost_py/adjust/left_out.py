"""The log predictive density of units or clusters that are left out of a fit, one at a time."""

from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust.designs import Kernel
from pseudopost_py.adjust.designs.kernel import Pieces
from pseudopost_py.adjust.log_lik import LogLik
from pseudopost_py.numerics.arrays import CACHED_VALUES, Bools, Floats
from pseudopost_py.numerics.importance import log_sum_exp
from pseudopost_py.sampling import Weights

# Pareto smoothing is slow, so the draws are thinned until it has this many values. Among so
# many pieces each has little influence, so its weights are nearly even and few draws will do.
_SMOOTHED_VALUES, _FEWEST_DRAWS = 1 << 25, 500


class LeftOut(NamedTuple):
    """`elpd` and `fitted` have an entry for each unit, and `k` and `trusted` one for each piece.

    `fitted` is the log predictive density with nothing left out.
    """

    elpd: Floats
    fitted: Floats
    k: Floats
    trusted: Bools


def pieces_of(kernel: Kernel) -> Pieces | None:
    """Return the pieces of a design that can be left out whole; None if they overlap."""
    overlap = len(kernel.pieces) > 1 or kernel.replicates or kernel.kind in ("lags", "cosines")
    return None if overlap else kernel.pieces[0]


def leave_out(log_lik: LogLik, factor: float, kernel: Kernel) -> LeftOut:
    """Predict each piece from the others. `factor` multiplies `log_lik` in the fit's target.

    Where pieces overlap, as in a time series, single units are left out. Their neighbours then
    flatter the fit by Σ_{i≠j} W_ij Cov(ℓ_i, ℓ_j), the rest of tr(H⁻¹J), which is subtracted.
    """
    whole, mean = pieces_of(kernel), log_lik.outline.mean
    pieces = whole or Pieces()
    codes = np.arange(log_lik.units) if pieces.codes is None else pieces.codes
    count, copies = int(codes.max()) + 1, np.reshape(pieces.copies, (-1, 1))
    every = max(1, log_lik.draws // max(_FEWEST_DRAWS, _SMOOTHED_VALUES // count))
    values, flattery = np.empty((count, -(-log_lik.draws // every))), np.zeros(log_lik.units)
    for rows, block in log_lik.thinned(every):
        centred = (block - mean).T
        values[:, rows] = pieces.totals(centred) / copies
        if whole is None:
            flattery += (centred * (kernel.apply(centred) - centred)).sum(axis=1) / values.shape[1]
    parts = np.array_split(values, -(-values.size // CACHED_VALUES))
    scored = (_predicted(part, factor) for part in parts if len(part))
    gain, fitted, k, trusted = map(np.concatenate, zip(*scored, strict=True))
    # A piece's units share what it gains over its mean log-likelihood, so that any design applies.
    share = copies.ravel() / np.maximum(np.bincount(codes), 1)
    elpd = mean + (gain * share)[codes] - factor * flattery
    return LeftOut(elpd, mean + (fitted * share)[codes], k, trusted)


def _predicted(values: Floats, factor: float) -> tuple[Floats, Floats, Floats, Bools]:
    """Score (pieces, draws) log-likelihoods by Pareto-smoothed weights (Vehtari et al. 2017).

    Where the weights fail they are too kind to the model, so the value for a normal log-likelihood
    is taken if it is lower.
    """
    centre = values.mean(axis=1)
    weights, fitted = Weights.of(-factor * values), log_sum_exp(values) - np.log(values.shape[1])
    elpd, trusted = log_sum_exp(weights.log_weights + values), weights.trusted()
    normal = centre + (0.5 - factor) * values.var(axis=1)
    cautious = np.minimum(elpd, normal)
    # The means are known from all the draws, so thinning need not add its error to them.
    elpd = np.where(trusted, elpd, cautious) - centre
    return elpd, fitted - centre, weights.k, trusted
