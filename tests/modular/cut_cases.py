"""Programs, data and exact answers for the modular tests."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

import pseudopost_py as pp
from pseudopost_py.numerics.mcmc import ess

HERE = Path(__file__).parent
HPV = json.loads((HERE / "reference" / "hpv.json").read_text())
BIASED = json.loads((HERE / "reference" / "biased.json").read_text())
Z = 4.5  # Standard errors: a few thousand such checks all pass 99 times in 100.


def program(name):
    return HERE / "programs" / f"{name}.stan"


FORMS = [
    "hierarchy",
    "flat prior",
    "bounds",
    "truncated by hand",
    "elements",
    "groups of both",
    "random walk",
    "simplex",
    "one term of both",
    "no eta",
    "nothing shared",
    "written out",
    "difference",
    "checked sum",
    "multiplier",
    "switched off",
    "random data",
    "joint prior",
    "both written out",
    "stray term",
    "bias of a flat phi",
]


def joint(form, **changes):
    """The arguments for one of the forms of joint.stan, on the biased-normal data."""
    data = {name: BIASED["data"][name] for name in ("n1", "z", "n2", "w")}
    data |= {"form": 1 + FORMS.index(form)} | changes
    return {"model": program("joint"), "data": data, "suspect": "w"}


def biased(**changes):
    data = BIASED["data"] | {"nu2": 1} | changes
    return {"model": pp.bundled_path("biased_normal"), "data": data}


def codes(result):
    return {finding.code for finding in result.findings}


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


def assert_biased(post, exact):
    mean, sd = ([exact[f"{name}_{what}"] for name in ("phi", "eta")] for what in ("mean", "sd"))
    assert_moments(post, ["phi", "eta"], mean, sd)
    scores = (post.sample.values(["phi", "eta"]) - mean) / sd
    assert_mean(scores.prod(axis=1), exact["corr"], post.sample.chain_lengths)


def exact_loo(kind, gamma, z, w, sigma_eta):
    """Refit without each unit, in closed form."""

    def phi(z, w):
        precision = len(z) / 4 + 0.01
        return normal_smi(
            kind,
            gamma,
            z_mean=z.sum() / 4 / precision,
            z_precision=precision,
            w_mean=w.mean(),
            a=1 / len(w),
            sigma_eta=sigma_eta,
        )

    scores = []
    for i in range(len(z)):
        mean, sd = phi(np.delete(z, i), w)
        scores.append(stats.norm.logpdf(z[i], mean, np.hypot(2, sd)))
    for j in range(len(w)):
        rest = np.delete(w, j)
        mean, sd = phi(z, rest)
        rho = sigma_eta**2 / (sigma_eta**2 + 1 / len(rest))
        spread = np.sqrt(1 + rho / len(rest) + (1 - rho) ** 2 * sd**2)
        scores.append(stats.norm.logpdf(w[j], (1 - rho) * mean + rho * rest.mean(), spread))
    return np.array(scores)
