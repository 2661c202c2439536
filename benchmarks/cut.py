"""Time the cut against what users do without it: one CmdStan run for each draw of φ.

Run `python benchmarks/cut.py`. The baseline is timed on a subset of the draws and scaled up; that
of multiple imputation is timed whole, and keeps every core busy.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import shortest

import pseudopost_py as pp
from pseudopost_py.numerics.mcmc import ess
from pseudopost_py.stan.workers import cores

DRAWS = 4000
POISSON = "Poisson regression, 50 parameters"
TARGETS = {("hpv", "auto"): 100, ("hpv", "mcmc"): 40, (POISSON, "auto"): 100}
REGRESSION = """
data {
  int n;
  int d;
  matrix[n, d] x;
  vector[n] exposure;
  array[n] int y;
  real phi;
}
parameters {
  vector[d] eta;
}
model {
  eta ~ normal(0, 1);
  y ~ poisson_log_glm(x, phi * exposure, eta);
}
"""
INTERCEPTS = """
data {
  int n;
  int groups;
  array[n] int group;
  vector[n] x;
  vector[n] y;
}
parameters {
  real mu;
  real beta;
  real<lower=0> tau;
  real<lower=0> sigma;
  vector[groups] u;
}
model {
  [mu, beta, tau, sigma] ~ normal(0, 2);
  u ~ std_normal();
  y ~ normal(mu + tau * u[group] + beta * x, sigma);
}
"""


def compiled(name, code):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.stan")
        file.write_text(code)
        return pp.compile_model(file)


def verdict(ratio, target):
    return f" (target {target}x: {'met' if ratio >= target else 'MISSED'})" if target else ""


def baseline(module_two, data, phi, subset):
    def loop():
        for seed, value in enumerate(phi[:subset]):
            fit = module_two.sample(
                data | {"phi": value},
                chains=1,
                iter_warmup=200,
                iter_sampling=10,
                seed=seed,
                show_progress=False,
            )
            fit.stan_variable("eta")

    return shortest(loop, repeats=3)[0] * len(phi) / subset


def compare(name, model, module_two, data, phi, methods, repeats):
    loop = baseline(module_two, data, phi, subset=20)
    print(f"{name}: {len(phi)} draws; one CmdStan run a draw takes {loop:.1f} s")
    for method in methods:
        job = partial(pp.cut_posterior, {"phi": phi}, model=model, data=data, method=method)
        post, (took,) = job(), shortest(job, repeats=repeats)
        said = verdict(loop / took, TARGETS.get((name, method)))
        print(f"  {method:<10} ran {post.method:<10} {took:6.2f} s {loop / took:6.0f}x{said}")


def hpv(rng):
    data = pp.hpv_data() | {"overdispersion": 0}
    phi = rng.beta(1 + data["nhpv"], 1 + data["Npart"] - data["nhpv"], (DRAWS, data["n"]))
    joint, alone = pp.bundled_model("hpv"), pp.bundled_model("hpv_quasi")
    compare("hpv", joint, alone, data, phi, ["auto", "laplace", "importance", "mcmc"], repeats=3)


def regression(rng, n=500, d=50):
    x, exposure = rng.normal(size=(n, d)), rng.normal(size=n)
    y = rng.poisson(np.exp(x @ rng.normal(0, 0.1, d) + 0.5 * exposure))
    model = compiled("regression", REGRESSION)
    data = {"n": n, "d": d, "x": x, "exposure": exposure, "y": y}
    phi = rng.normal(0.5, 0.1, DRAWS)
    compare(POISSON, model, model, data, phi, ["auto", "mcmc"], repeats=2)


def imputation(rng, n, groups, count=20):
    """Against a fit of each data set, with Stan's own warm-up and as many draws."""
    group, x = rng.integers(groups, size=n), rng.normal(size=n)
    y = 1 + rng.normal(0, 0.4, groups)[group] + x + rng.normal(size=n)
    missing, common = rng.random(n) < 0.4, {"n": n, "groups": groups, "group": group + 1, "y": y}
    sets = [
        common | {"x": np.where(missing, rng.normal((y - 1) / 2, 0.73), x)} for _ in range(count)
    ]
    model, draws = compiled("intercepts", INTERCEPTS), {}

    def fit(seed):
        settings = {"chains": 1, "iter_sampling": DRAWS // count, "show_progress": False}
        return model.sample(sets[seed], seed=seed, **settings).draws_pd()

    def loop():
        with ThreadPoolExecutor(cores()) as threads:
            draws["loop"] = pd.concat(threads.map(fit, range(count)))

    def cut():
        draws["cut"] = pp.cut_posterior(model=model, data=sets, progress=False).draws

    theirs, ours = shortest(loop, cut, repeats=3)
    print(
        f"{count} imputations of {n} rows in {groups} groups: a loop of fits takes {theirs:.2f} s"
    )
    print(f"  cut {ours:.2f} s, {theirs / ours:.1f}x{verdict(theirs / ours, 2)}")
    for name, table in draws.items():
        chains = table[["mu", "beta", "tau", "sigma"]].to_numpy().reshape(count, -1, 4)
        sizes = sum(ess(chain, [len(chain)]) for chain in chains)
        print(f"  {name}: least effective draws, summed over the data sets, {sizes.min():.0f}")


if __name__ == "__main__":
    hpv(np.random.default_rng(1))
    regression(np.random.default_rng(2))
    imputation(np.random.default_rng(3), 120, 12)
    imputation(np.random.default_rng(4), 2000, 100)
