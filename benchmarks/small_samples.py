"""Coverage of nominal 90% intervals in small samples, and the size of joint tests at the 5% level.

python benchmarks/small_samples.py [replications] [design ...]

Tests get half as many replications.
Stan fits would be too slow for so many, so the draws are exact for linear regressions, and from the
normal approximation at the maximum for the others. There is no model, so this is the debiased IJ.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from threadpoolctl import threadpool_limits

import pseudopost_py as pp

DRAWS = 2000
UNEQUAL = np.geomspace(10, 200, 10).round().astype(int)


class Study(NamedTuple):
    """`params` are all zero in truth. `released` is the design as it is taken with CR1."""

    fit: dict[str, Any]
    params: list[str]
    dependence: Any = None
    released: Any = None


def linear(X, y, rng):
    inverse = np.linalg.inv(X.T @ X)
    best = inverse @ X.T @ y
    sigma = np.sqrt(np.sum((y - X @ best) ** 2) / rng.chisquare(len(y) - len(best), (DRAWS, 1)))
    beta = best + sigma * rng.multivariate_normal(0 * best, inverse, DRAWS)
    log_lik = -0.5 * ((y - beta @ X.T) / sigma) ** 2 - np.log(sigma)
    return {"beta": beta, "sigma": sigma[:, 0], "log_lik": log_lik, "lp__": log_lik.sum(axis=1)}


def canonical(X, y, rng, logistic):
    best = np.zeros(X.shape[1])
    for _ in range(25):
        mean = expit(X @ best) if logistic else np.exp(X @ best)
        curvature = (X.T * (mean * (1 - mean) if logistic else mean)) @ X
        best += np.linalg.solve(curvature, X.T @ (y - mean))
    beta = rng.multivariate_normal(best, np.linalg.inv(curvature), DRAWS)
    eta = beta @ X.T
    return {"beta": beta, "log_lik": y * eta - (np.logaddexp(0, eta) if logistic else np.exp(eta))}


def correlated(ids, rng, count=1):
    """Standard normal columns with an intraclass correlation of 0.3."""
    between = rng.normal(size=(ids.max() + 1, count))[ids]
    return 0.3**0.5 * between + 0.7**0.5 * rng.normal(size=between.shape)


def clustered(sizes, family, rng, treated=0, slopes=1):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    X = np.column_stack(
        [np.ones(len(ids)), ids < treated if treated else correlated(ids, rng, slopes)]
    )
    if family == "linear":
        fit = linear(X, correlated(ids, rng)[:, 0], rng)
    elif family == "logistic":
        fit = canonical(X, correlated(ids, rng)[:, 0] > 0, rng, logistic=True)
    else:
        rates = 3 * rng.gamma(10, 1 / 10, len(sizes))[ids]
        fit = canonical(X, rng.poisson(rates), rng, logistic=False)
    return Study(fit, [f"beta[{k + 2}]" for k in range(slopes)], pp.Cluster(ids))


def lognormal(rng):
    """The error's standard deviation is the regressor."""
    x = rng.lognormal(size=50)
    return Study(
        linear(np.column_stack([np.ones(50), x]), x * rng.normal(size=50), rng), ["beta[2]"]
    )


def autoregression(length, rho, rng):
    noise = rng.normal(size=length)
    noise[0] /= np.sqrt(1 - rho**2)
    fit = linear(np.ones((length, 1)), lfilter([1], [1, -rho], noise), rng)
    return Study(fit, ["beta[1]"], pp.HAC(), pp.HAC(int(4 * (length / 100) ** (2 / 9))))


def many_slopes(rng):
    X = np.column_stack([np.ones(150), rng.normal(size=(150, 20))])
    return Study(linear(X, rng.normal(size=150), rng), [f"beta[{k}]" for k in range(2, 22)])


def ising(people, items, rng):
    """All couplings are equal, so their differences from the first are zero."""
    x = np.asarray(pp.simulate_ising(people, np.full(items, -0.1 * (items - 1)), 0.2, rng), float)
    pairs = list(combinations(range(items), 2))
    design = np.zeros((people, items, items + len(pairs)))
    design[:, np.arange(items), np.arange(items)] = 1
    for at, (j, k) in enumerate(pairs, items):
        design[:, j, at], design[:, k, at] = x[:, k], x[:, j]
    design[..., items] = design[..., items:].sum(axis=2)
    fit = canonical(design.reshape(people * items, -1), x.ravel(), rng, logistic=True)
    fit["log_lik"] = fit["log_lik"].reshape(DRAWS, people, items).sum(axis=2)
    return Study(fit, [f"beta[{k}]" for k in range(items + 2, design.shape[2] + 1)])


FAMILIES = "linear", "logistic", "Poisson"
INTERVALS = {
    "15 equal clusters": partial(clustered, [20] * 15, "linear"),
    "6 equal clusters": partial(clustered, [20] * 6, "linear"),
    **{f"unequal clusters, {f}": partial(clustered, UNEQUAL, f) for f in FAMILIES},
    **{f"3 of 20 treated, {f}": partial(clustered, [20] * 20, f, treated=3) for f in FAMILIES},
    "2 of 20 treated": partial(clustered, [20] * 20, "linear", treated=2),
    "1 of 30 treated": partial(clustered, [20] * 30, "linear", treated=1),
    "lognormal regressor": lognormal,
    **{
        f"AR(1), {length}, {rho}": partial(autoregression, length, rho)
        for length, rho in [(200, 0.5), (200, 0.8), (200, 0.9), (1000, 0.9), (1000, 0.97)]
    },
}
TESTS = {
    "test: 65 couplings, 316 people": partial(ising, 316, 12),
    "test: 14 couplings, 250 people": partial(ising, 250, 6),
    "test: 4 slopes, 15 clusters": partial(clustered, [20] * 15, "linear", slopes=4),
    "test: 12 slopes, 15 clusters": partial(clustered, [20] * 15, "linear", slopes=12),
    "test: 20 slopes, 150 rows": many_slopes,
}


def replicate(design, seed):
    """Say for each correction whether the interval covered, or the test rejected."""
    study, found = (INTERVALS | TESTS)[design](np.random.default_rng(seed)), {}
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", pp.PseudopostWarning)
        post = pp.PseudoPosterior(study.fit, lik_scale=1, progress=False)
        for correction in ("CR1", "CR2", "auto") if design in INTERVALS else ("CR1", "auto"):
            dependence = (correction == "CR1" and study.released) or study.dependence
            result = post.adjust(study.params, dependence=dependence, correction=correction)
            row, flagged = result.table.iloc[0], result.table.flag.any()
            if design in INTERVALS:
                found[correction] = row.lo < 0 < row.hi
            else:
                found[correction] = np.nan if flagged else result.wald_test().p_value < 0.05
    return found | {"flagged": flagged, "in flagged rows": found["auto"] if flagged else np.nan}


def main(replications="1000", *designs):
    with ProcessPoolExecutor() as pool:
        for design in INTERVALS | TESTS:
            if not designs or any(part in design for part in designs):
                done = pool.map(
                    partial(replicate, design),
                    range(int(replications) // (1 + (design in TESTS))),
                    chunksize=20,
                )
                percent = 100 * pd.DataFrame(done, dtype=float).mean()
                print(f"{design:32}", percent.dropna().round(1).to_dict(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
