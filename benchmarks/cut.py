"""Time the cut against what users do without it: one CmdStan run for each draw of φ.

Run `python benchmarks/cut.py`. The baseline is timed on a subset of the draws and scaled up.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import shortest

import pseudopost_py as pp

DRAWS = 4000
TARGETS = {("hpv", "auto"): 100, ("hpv", "mcmc"): 40}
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
        target = TARGETS.get((name, method))
        verdict = (
            f" (target {target}x: {'met' if loop / took >= target else 'MISSED'})" if target else ""
        )
        print(f"  {method:<10} ran {post.method:<10} {took:6.2f} s {loop / took:6.0f}x{verdict}")


def hpv(rng):
    data = pp.hpv_data() | {"overdispersion": 0}
    phi = rng.beta(1 + data["nhpv"], 1 + data["Npart"] - data["nhpv"], (DRAWS, data["n"]))
    joint, alone = pp.bundled_model("hpv"), pp.bundled_model("hpv_quasi")
    compare("hpv", joint, alone, data, phi, ["auto", "laplace", "importance", "mcmc"], repeats=3)


def regression(rng, n=500, d=50):
    x, exposure = rng.normal(size=(n, d)), rng.normal(size=n)
    y = rng.poisson(np.exp(x @ rng.normal(0, 0.1, d) + 0.5 * exposure))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "regression.stan")
        file.write_text(REGRESSION)
        model = pp.compile_model(file)
    data = {"n": n, "d": d, "x": x, "exposure": exposure, "y": y}
    phi = rng.normal(0.5, 0.1, DRAWS)
    compare(
        f"Poisson regression, {d} parameters", model, model, data, phi, ["auto", "mcmc"], repeats=1
    )


if __name__ == "__main__":
    hpv(np.random.default_rng(1))
    regression(np.random.default_rng(2))
