"""Coverage of nominal 90% intervals, on real Stan fits through the public interface.

python benchmarks/coverage.py [replications] [design ...]
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cmdstanpy
import numpy as np
import pandas as pd
from scipy.stats import norm
from tqdm import trange

import pseudopost_py as pp

REGRESSION = Path(__file__).parent / "programs" / "regression.stan"
METHODS = {
    "naive": {"estimator": "naive"},
    "ij": {},
    "ij, keep_prior": {"keep_prior": True},
    "sandwich, mle": {"estimator": "sandwich", "bread": "hessian_mle"},
    "ofs, mle": {"estimator": "ofs", "bread": "hessian_mle"},
}


class Study(NamedTuple):
    data: dict[str, Any]
    truth: list[float]
    params: Any = "beta"
    dependence: Any = None


def ptsd(rng):
    alpha, beta = [-1.5, -0.5, 0, -0.75, 0.25], 0.5
    return Study(pp.ising_data(pp.simulate_ising(250, alpha, beta, rng)), [*alpha, beta], None)


def regression_data(X, y, **more):
    return {"n": len(y), "k": X.shape[1], "X": X, "y": y, **more}


def counts(rng):
    """Negative binomial counts with about three times the Poisson variance."""
    X, beta = (
        np.column_stack([np.ones(300), rng.normal(size=300), np.arange(300) % 2]),
        [1, 0.3, 0.5],
    )
    y = rng.poisson(np.exp(X @ beta) * rng.gamma(2, 1 / 2, 300))
    return Study(regression_data(X, y, counts=1), beta)


def clusters(rng):
    """15 clusters of 20; both the covariate and the error have an intraclass correlation of 0.3."""
    ids = np.repeat(np.arange(15), 20)
    x, error = 0.3**0.5 * rng.normal(size=(2, 15))[:, ids] + 0.7**0.5 * rng.normal(size=(2, 300))
    data = regression_data(np.column_stack([np.ones(300), x]), 1 + 2 * x + error, counts=0)
    return Study(data, [1, 2], dependence=pp.Cluster(ids))


def quantile(rng):
    """The lower quartile, with a spread that grows with the covariate."""
    x, z = rng.uniform(-1, 1, 300), norm.ppf(0.25)
    y = 1 + 2 * x + (1 + 0.5 * x) * rng.normal(size=300)
    data = regression_data(
        np.column_stack([np.ones(300), x]), y, tau=0.25, prior_scale=10, use_priors=1
    )
    return Study(data, [1 + z, 2 + 0.5 * z])


DESIGNS = {
    "ptsd": (ptsd, pp.bundled_path("ising")),
    "counts": (counts, REGRESSION),
    "clusters": (clusters, REGRESSION),
    "quantile": (quantile, pp.bundled_path("quantile_regression")),
}


def replicate(design, model, seed):
    """Yield, for each method, the share of parameters covered and the share flagged."""
    study = DESIGNS[design][0](np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder:
        fit = model.sample(
            study.data, chains=1, iter_warmup=300, seed=seed, output_dir=folder, show_progress=False
        )
        full, bare = pp.PseudoPosterior(fit, model=model, data=study.data), pp.PseudoPosterior(fit)
    runs = {name: (full, options) for name, options in METHODS.items()} | {
        "ij, no model": (bare, {})
    }
    for name, (post, options) in runs.items():
        if design != "quantile" or "bread" not in options:  # The loss has no Hessian.
            rows = post.adjust(study.params, dependence=study.dependence, **options).table
            covered = (rows["lo"] <= study.truth) & (study.truth <= rows["hi"])
            yield design, name, covered.mean(), (rows["flag"] != "").mean()


def main(replications="600", *designs):
    cmdstanpy.disable_logging()
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    for design in designs or DESIGNS:
        model = pp.compile_model(DESIGNS[design][1])
        seeds = trange(int(replications), desc=design, disable=None)
        rows = [row for seed in seeds for row in replicate(design, model, seed)]
        table = pd.DataFrame(rows, columns=["design", "method", "covered", "flagged"])
        summary = table.groupby(["design", "method"], sort=False).agg(
            coverage=("covered", "mean"), error=("covered", "sem"), flagged=("flagged", "mean")
        )
        print((100 * summary).round(1), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
