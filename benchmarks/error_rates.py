"""How often `tests` rejects true nulls, and how well `compare` estimates a predictive density.

The fits are exact draws of a regression that takes heteroskedastic, clustered errors for
independent ones with sd 1. Run as `python benchmarks/error_rates.py [data sets]`.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import pseudopost_py as pp

SLOPES, DRAWS, ALPHA = 10, 2000, 0.05
DESIGNS = {"300 units": (300, 1), "60 clusters of 5": (60, 5), "15 clusters of 20": (15, 20)}
CONTROLS = "none", "holm", "simultaneous", "fdr"


def simulate(clusters, size, rng):
    """Correlated regressors, none of which matters."""
    ids = np.repeat(np.arange(clusters), size)

    def noise(columns):
        own, shared = (rng.normal(size=(n, columns)) for n in (len(ids), clusters))
        return (own + shared[ids]) / np.sqrt(2)

    x = noise(SLOPES) + noise(1)
    return np.column_stack([np.ones(len(ids)), x]), noise(1)[:, 0] * (0.6 + abs(x[:, 0]) / 3), ids


def posterior(X, y, rng):
    inverse = np.linalg.inv(X.T @ X)
    b = rng.multivariate_normal(inverse @ X.T @ y, inverse, DRAWS)
    return pp.PseudoPosterior({"b": b, "log_lik": stats.norm.logpdf(y, b @ X.T)}, progress=False)


def refitted(X, y, ids):
    """The exact log predictive density, from a refit without each cluster."""
    total = 0
    for out in (ids == each for each in np.unique(ids)):
        inverse = np.linalg.inv(X[~out].T @ X[~out])
        spread = np.eye(out.sum()) + X[out] @ inverse @ X[out].T
        mean = X[out] @ inverse @ X[~out].T @ y[~out]
        total += stats.multivariate_normal.logpdf(y[out], mean, spread)
    return total


def one_data_set(clusters, size, rng):
    X, y, ids = simulate(clusters, size, rng)
    design = pp.Cluster(ids) if size > 1 else None
    posts = {"large": posterior(X, y, rng), "small": posterior(X[:, :1], y, rng)}
    result = posts["large"].adjust(dependence=design)
    row = {c: 100 * result.tests(0, c, alpha=ALPHA)["reject"].any() for c in CONTROLS}
    table = pp.compare(posts, design, progress=False).set_index("model")
    error = table["elpd"]["large"] - refitted(X, y, ids)
    return row | {"error of elpd": error, "se_diff": table["se_diff"].max()}


if __name__ == "__main__":
    count, rng = int(sys.argv[1]) if sys.argv[1:] else 300, np.random.default_rng(1)
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    print(
        f"Percent of {count} data sets with any of {SLOPES + 1} true nulls rejected at {ALPHA:.0%}"
    )
    means = {
        name: pd.DataFrame([one_data_set(*design, rng) for _ in range(count)]).mean()
        for name, design in DESIGNS.items()
    }
    print(pd.DataFrame(means).T.round(2).to_string())
