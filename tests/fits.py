"""Shared Stan programs, and quick ways to fit them."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pseudopost_py as pp

PROGRAMS = Path(__file__).parent / "programs"
NORMAL_UNIT, NORMAL, POISSON, LOGISTIC = range(4)


@cache
def model(name):
    path = PROGRAMS / f"{name}.stan"
    return pp.compile_model(path) if path.exists() else pp.bundled_model(name)


class Case(NamedTuple):
    fit: Any
    model: Any
    data: dict

    def post(self, **options):
        return pp.PseudoPosterior(self.fit, model=self.model, data=self.data, **options)

    def adjust(self, params=None, with_model=True, **options):
        """The table, indexed by parameter."""
        given = {"model": self.model, "data": self.data} if with_model else {}
        return pp.adjust_pseudo_posterior(self.fit, params, **given | options).set_index("param")


def fitted(name, data, draws=1000, chains=2, seed=1, **options):
    options = {"iter_warmup": 400, "show_progress": False} | options
    fit = model(name).sample(data, chains=chains, iter_sampling=draws, seed=seed, **options)
    return Case(fit, model(name), data)


def glm_data(X, y, family=NORMAL, **changes):
    """Data for both `glm` and `plain`, with weak priors."""
    n, k = np.shape(X)
    data = {"n": n, "k": k, "X": X, "y": y, "family": family, "w": np.ones(n), "forget_weights": 0}
    priors = {"prior_mean": np.zeros(k), "prior_sd": np.full(k, 100.0), "use_priors": 1, "flat": 0}
    factors = {"magnitude_adj": 1.0, "rate": 1.0, "rates": [1.0, 1.0]}
    return data | priors | factors | {"extras": 0, "cutoff": -1e300} | changes


def heteroskedastic(n=400, k=3, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, k - 1))])
    return X, X @ np.arange(1.0, k + 1) + rng.normal(size=n) * (0.5 + np.abs(X[:, -1]))


def ols(X, y, **robust):
    """statsmodels' fit, by default with HC0 standard errors."""
    import statsmodels.api as sm

    return sm.OLS(y, X).fit(**robust or {"cov_type": "HC0"})


def within_error(rows, expected, slack=0.0):
    """Whether each SE is within four of its own Monte Carlo errors, plus a relative `slack`."""
    gap = np.abs(rows["se"].to_numpy() - expected)
    return (gap <= 4 * rows["mcse"].to_numpy() + slack * np.asarray(expected)).all()


def keeps_spread(rows):
    return (rows["flag"] != "").all() and (rows["se"] >= rows["naive_se"] * (1 - 1e-12)).all()
