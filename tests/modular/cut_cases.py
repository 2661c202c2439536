"""Programs, data and exact answers for the modular tests."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

from pseudopost_py.numerics.mcmc import ess

HERE = Path(__file__).parent
HPV = json.loads((HERE / "reference" / "hpv.json").read_text())
BIASED = json.loads((HERE / "reference" / "biased.json").read_text())
Z = 4.5  # Standard errors: a few thousand such checks all pass 99 times in 100.


def program(name):
    return HERE / "programs" / f"{name}.stan"


def normal_phi(count=4000, sd=1.0):
    return {"phi": np.random.default_rng(7).normal(0, sd, count)}


def shape_data(shape, a=1.0, d=1):
    return {"shape": shape, "a": a, "d": d, "level": 0}


def assert_mean(terms, exact, lengths=None):
    """The mean of `terms` is `exact`, within their own Monte Carlo error."""
    terms = np.asarray(terms, float).reshape(len(terms), -1)
    error = terms.std(axis=0) / np.sqrt(ess(terms, lengths or [len(terms)]))
    np.testing.assert_array_less(np.abs(terms.mean(axis=0) - exact), Z * error)


def assert_moments(post, names, mean, sd):
    values, lengths = post.sample.values(names), post.sample.chain_lengths
    assert_mean(values, mean, lengths)
    assert_mean((values - mean) ** 2, np.square(sd), lengths)


def assert_follows(values, exact):
    """Independent draws have the mean, sd and quantiles, out to the far tails, of `exact`."""
    values = np.ravel(values)
    for p in 0.005, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.995:
        below = np.mean(values < exact.ppf(p))
        assert abs(below - p) < Z * np.sqrt(p * (1 - p) / len(values)), (p, below)
    assert stats.kstest(values, exact.cdf).pvalue > 1e-5
    if np.isfinite(exact.stats("k")):
        assert_mean(values, exact.mean())
        assert_mean((values - exact.mean()) ** 2, exact.var())


def normal_smi(kind, gamma, *, z_mean, z_precision, w_mean, a, sigma_eta):
    """Mean and sd of φ in the biased-normal model, where `a` is the variance of the mean of w."""
    c = gamma / ((gamma if kind == "power" else 1) * sigma_eta**2 + a)
    return (z_precision * z_mean + c * w_mean) / (z_precision + c), (z_precision + c) ** -0.5
