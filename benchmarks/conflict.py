"""How often `module_conflict` rejects, when both modules are right and when one is wrong.

Run `python benchmarks/conflict.py [data sets]`. A right model's parameters are drawn from their
priors, except where those are vague: they then have plausible values.
"""

import sys
import warnings
from functools import partial

import numpy as np

import pseudopost_py as pp

LEVEL, MOST = 0.05, 0.07


def biased(rng, sigma_eta=0.5, bias=0.0):
    phi, eta = rng.normal(0, 10), rng.normal(bias, sigma_eta)
    data = {"n1": 25, "z": rng.normal(phi, 2, 25), "n2": 50, "w": rng.normal(phi + eta, 1, 50)}
    data |= {"sigma_z": 2, "sigma_w": 1, "sigma_phi": 10, "sigma_eta": sigma_eta, "nu2": 1}
    return "biased_normal", data, "w"


def hpv(rng, tested=None, overdispersion=0.0):
    """With `tested` women a survey, any prevalence and few cases; or else as in the real data."""
    data = pp.hpv_data()
    phi, slope = (1 + data["nhpv"]) / (2 + data["Npart"]), 14
    if tested:
        phi, slope, data["Npart"] = rng.uniform(size=13), 2, np.full(13, tested)
        data["Npop"] = np.full(13, 30_000)
    log_rate = -1.7 + slope * phi + rng.normal(0, overdispersion, 13)
    data["nhpv"] = rng.binomial(data["Npart"], phi)
    data["ncases"] = rng.poisson(np.exp(log_rate) * data["Npop"] / 1000)
    return "hpv", data, "ncases"


def groups(rng, n=12, size=8, outlier=0.0):
    effects = rng.normal(rng.normal(), abs(rng.normal()), n) + outlier * (np.arange(n) == 0)
    y = rng.normal(effects, rng.lognormal(0, 0.5, n), (size, n))
    data = {"n": n, "size": np.full(n, size), "ybar": y.mean(0), "squares": size * y.var(0)}
    return "random_effects", data | {"prior_scale": 1, "robust": 0, "kappa": 5, "nu2": 1}, "ybar"


RIGHT = {
    "normal, with a bias of sd 0.5": biased,
    "normal, with a bias of sd 0.05": partial(biased, sigma_eta=0.05),
    "HPV, real sizes and prevalences": hpv,
    "HPV, 10 women and about 15 cases": partial(hpv, tested=10),
    "12 groups' variances": groups,
}
WRONG = {
    "normal, with a bias 4 prior sds out": partial(biased, bias=2),
    "HPV, overdispersed by 0.7": partial(hpv, overdispersion=0.7),
    "12 groups, one of them 10 sds out": partial(groups, outlier=10),
}


def p_values(simulate, count):
    for seed in range(count):
        name, data, suspect = simulate(np.random.default_rng(seed))
        case = {"model": pp.bundled_path(name), "data": data, "suspect": suspect}
        yield pp.module_conflict(**case, seed=seed, progress=False).p_value


if __name__ == "__main__":
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    total = int(sys.argv[1]) if sys.argv[1:] else 400
    for label, simulate in (RIGHT | WRONG).items():
        count = total if label in RIGHT else total // 8
        share = np.mean(np.fromiter(p_values(simulate, count), float) < LEVEL)
        said = f" (at most {MOST:.0%}: {'met' if share <= MOST else 'MISSED'})" * (label in RIGHT)
        error = np.sqrt(share * (1 - share) / count)
        print(f"{label:<38} rejects {share:6.1%} ± {error:.1%} of {count}{said}", flush=True)
