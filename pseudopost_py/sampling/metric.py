"""The metric of NUTS, as a root L of the covariance L Lᵀ that the chains expect.

A root is (d, d), or (d, 1) if it is diagonal.
"""

import numpy as np

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import normalised, weights_ess
from pseudopost_py.numerics.mcmc import robust_spread
from pseudopost_py.sampling.thresholds import MOST_DENSE_METRIC, OUTLIER


def metric_of_chains(draws: Floats, previous: Floats | None, effective: float) -> Floats:
    """Return the root for (chains, length, d) draws, from their spread within each chain."""
    offsets = (draws - np.median(draws, axis=1, keepdims=True)).reshape(-1, draws.shape[-1])
    reach = OUTLIER * robust_spread(offsets, 0)
    return metric(np.clip(offsets, -reach, reach), previous, effective=effective)


def metric(
    u: Floats,
    previous: Floats | None = None,
    log_weights: Floats | None = None,
    effective: float = np.inf,
) -> Floats:
    """Return the root for (draws, d) points that are worth at most `effective` independent ones.

    Correlations are measured in the frame of the `previous` root. An eigenvalue of theirs is kept
    only if it lies outside the Marchenko–Pastur range (1 ± √(d / effective))² that noise fills.
    """
    log_weights = np.zeros(len(u)) if log_weights is None else log_weights
    weights, d = np.exp(normalised(log_weights)), u.shape[1]
    noise = np.sqrt(d / min(effective, float(weights_ess(log_weights)) / 2))
    centred = (u - weights @ u) * np.sqrt(weights)[:, None]
    frame = _spreads(centred)[:, None] if previous is None else previous
    if frame.shape[1] < d and d > MOST_DENSE_METRIC:
        return frame * _spreads(centred / frame.T)[:, None]
    frame = frame * np.eye(d) if frame.shape[1] < d else frame
    z = np.linalg.solve(frame, centred.T).T
    sd = _spreads(z)
    values, vectors = np.linalg.eigh((z / sd).T @ (z / sd))
    # A variance that is too low stalls the chains, so a low eigenvalue must clear noise widely.
    lowest = max(max(1 - noise, 0) ** 4, 1e-3) if len(u) > 2 * d else 0
    real = (values > (1 + noise) ** 2) | ((values < lowest) & (values > 1e-13))
    root: Floats = (frame * sd) @ (vectors * np.sqrt(np.where(real, values, 1))) @ vectors.T
    return root


def _spreads(columns: Floats) -> Floats:
    """A chain that never moved has no spread, and needs far shorter steps."""
    lengths = np.linalg.norm(columns, axis=0)
    return np.where(lengths > 0, lengths, 1e-3)
