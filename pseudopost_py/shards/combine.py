"""Combine separate fits of the shards, and measure how far they disagree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pseudopost_py.errors import ComputationError, option
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import (
    covariance,
    is_positive_definite,
    matrix_function,
    principal_map,
)
from pseudopost_py.shards.shard import Natural, ShardFit
from pseudopost_py.shards.thresholds import WEAKEST_SITE
from pseudopost_py.updating.moments import Approximation, whitener


def likelihood_summary(fit: ShardFit, origin: Floats, floor: float = WEAKEST_SITE) -> Natural:
    """Divide the prior out of a fit, and raise what precision is left to `floor`."""
    moments = fit.moments
    white = moments.root.T @ (moments.precision - fit.added.precision) @ moments.root
    kept = matrix_function(white, lambda values: np.maximum(values, floor))
    precision = moments.whitener @ kept @ moments.whitener.T
    return Natural(precision, -fit.added.shift).moved(moments.mean, origin)


def margins(moments: Approximation, origin: Floats) -> Natural:
    """Return the normal with these means and sds, and no correlations."""
    return Natural(np.diag(moments.sd**-2), (moments.mean - origin) / moments.sd**2)


def _with_prior(sites: Sequence[Natural], fits: Sequence[ShardFit], origin: Floats) -> Natural:
    """Multiply likelihoods by the prior, as the average of the shards' approximations to it."""
    priors = Natural.total([fit.prior.moved(fit.moments.mean, origin) for fit in fits])
    posterior = Natural.total(sites).plus(priors, 1 / len(fits))
    if not is_positive_definite(posterior.precision):
        raise ComputationError(
            "The shards are too far from normal to be combined in one pass.",
            f"Use {option('combine', 'ep')}.",
        )
    return posterior


class Heterogeneity(NamedTuple):
    """Cochran's Q and the DerSimonian–Laird variance between shards, for each coordinate."""

    q: Floats
    variance: Floats


def heterogeneity(estimates: Floats, variances: Floats) -> Heterogeneity:
    """Compare (shards, coordinates) estimates with their own variances."""
    weights = 1 / variances
    total = weights.sum(axis=0)
    q = (weights * (estimates - (weights * estimates).sum(axis=0) / total) ** 2).sum(axis=0)
    squares = (weights**2).sum(axis=0)
    spread = np.maximum(total - squares / total, 1e-12 * total)
    return Heterogeneity(q, np.maximum(q - (len(estimates) - 1), 0) / spread * (len(weights) > 1))


def _between(sites: Sequence[Natural], frame: Floats) -> Heterogeneity:
    """Compare the shards along each column of `frame`."""
    estimates = np.array([site.mean @ frame for site in sites])
    return heterogeneity(
        estimates, np.array([np.diag(frame.T @ s.covariance @ frame) for s in sites])
    )


def disagreement(sites: Sequence[Natural], labels: Sequence[str]) -> pd.DataFrame:
    """Return each unconstrained coordinate's Q with its p-value, I², and sd between shards."""
    q, variance = _between(sites, np.eye(len(labels)))
    df = len(sites) - 1
    return pd.DataFrame(
        {
            "param": labels,
            "q": q,
            "p_value": special.chdtrc(df, q) if df else 1.0,
            "i2": np.maximum(q - df, 0) / np.maximum(q, 1e-6) if df else 0.0,
            "between_sd": np.sqrt(variance),
        }
    )


def consensus(fits: Sequence[ShardFit], origin: Floats) -> Floats:
    """Return consensus Monte Carlo draws (Scott et al. 2016), matched to the pooled moments."""
    pooled = _with_prior([likelihood_summary(fit, origin, -np.inf) for fit in fits], fits, origin)
    weighted = [fit.draws @ fit.moments.precision for fit in fits if fit.draws is not None]
    return matched(np.sum(weighted, axis=0) @ pooled.covariance, pooled, origin)


def meta(fits: Sequence[ShardFit], origin: Floats) -> tuple[Natural, Floats]:
    """Return the posterior of the shards' mean under random effects, and their covariance T.

    Shard k's likelihood is for θ_k ~ N(θ, T), and the prior is for θ, once. T is diagonal in
    whitened coordinates, so that noise in it does not blur a well-determined combination.
    """
    sites = [likelihood_summary(fit, origin) for fit in fits]
    pooled = Natural.total(sites).covariance
    frame = whitener(pooled)
    root = pooled @ frame
    between = (root * _between(sites, frame).variance) @ root.T
    parts = []
    for fit in fits:
        site = likelihood_summary(fit, origin, 0)
        shrink = np.linalg.inv(np.eye(len(origin)) + site.precision @ between)
        parts.append(Natural(shrink @ site.precision, shrink @ site.shift))
    return _with_prior(parts, fits, origin), between


def seen_from(pooled: Floats, moments: Approximation, between: Floats) -> Approximation:
    """Shift a shard's normal by θ − E[θ_k], since its errors count at θ_k and not at θ."""
    own = between @ np.linalg.solve(between + moments.covariance, moments.mean - pooled)
    return replace(moments, mean=moments.mean - own)


def matched(x: Floats, normal: Natural, origin: Floats) -> Floats:
    """Map draws linearly, so that they have exactly the normal's mean and covariance."""
    transform = principal_map(normal.covariance, covariance(x))
    moved: Floats = origin + normal.mean + (x - x.mean(axis=0)) @ transform.T
    return moved
