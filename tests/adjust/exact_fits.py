"""Regressions with exact draws, and their small-sample corrections from the hat matrix."""

import numpy as np
from scipy.linalg import fractional_matrix_power


def linear_fit(X, y, w=None, known_sd=None, draws=4000, seed=0):
    """Flat-prior draws of a weighted normal regression, with `log_lik` and `lp__`."""
    rng, w = np.random.default_rng(seed), np.ones(len(y)) if w is None else w
    inverse = np.linalg.inv(X.T * w @ X)
    best = inverse @ X.T @ (w * y)
    chi_square = rng.chisquare(w.sum() - len(best), (draws, 1))
    sigma = known_sd or np.sqrt(w @ (y - X @ best) ** 2 / chi_square)
    beta = best + sigma * rng.multivariate_normal(0 * best, inverse, draws, method="cholesky")
    log_lik = w * (-0.5 * ((y - beta @ X.T) / sigma) ** 2 - np.log(sigma))
    fit = {"beta": beta, "log_lik": log_lik, "lp__": log_lik.sum(axis=1)}
    return fit if known_sd else fit | {"sigma": sigma[:, 0]}


def corrected(X, y, ids, power, contrasts=None):
    """Each contrast's SE and df, with residuals multiplied by (I − P_gg)^(−power)."""
    inverse = np.linalg.inv(X.T @ X)
    annihilator, found = np.eye(len(y)) - X @ inverse @ X.T, []
    members = [np.flatnonzero(ids == g) for g in np.unique(ids)]
    inflations = [fractional_matrix_power(annihilator[np.ix_(m, m)], -power) for m in members]
    for a in np.eye(X.shape[1]) if contrasts is None else np.array(contrasts):
        pairs = zip(members, inflations, strict=True)
        rows = np.array([a @ inverse @ X[m].T @ each.real @ annihilator[m] for m, each in pairs])
        omega = rows @ rows.T
        variance = np.sum((rows @ y) ** 2) * (a @ inverse @ a) / np.trace(omega)
        found.append([np.sqrt(variance), np.trace(omega) ** 2 / np.sum(omega**2)])
    return np.array(found).T


def trial(sizes, treated, seed=0):
    """Clusters with an intraclass correlation of a half; the first few are treated."""
    rng, ids = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x, y = rng.normal(size=(2, len(sizes)))[:, ids] + rng.normal(size=(2, len(ids)))
    return np.column_stack([np.ones(len(ids)), ids < treated, x]), y, ids
