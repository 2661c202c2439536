"""How time and memory grow with n, draws and d; two cores against one; start-up and compiling.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
import uuid
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from cmdstanpy import CmdStanModel
from timing import shortest

import pseudopost_py as pp
from pseudopost_py.model.compiling import load_program
from pseudopost_py.stan.target import Target, Term

REGRESSION = Path(__file__).parent / "programs" / "regression.stan"
GRID = {
    "estimator": ["ij", "sandwich", "ofs"],
    "bread": ["mcmc", "hessian_mle", "hessian_map"],
    "ci": ["quantile", "wald"],
}


def regression(n, draws, d):
    """Return a fit that saved no `log_lik`, and its data."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) / np.sqrt(d)
    data = {
        "n": n,
        "k": d,
        "X": X,
        "y": rng.poisson(np.exp(X @ rng.normal(0, 0.5, d))),
        "counts": 1,
    }
    with load_program(REGRESSION, data) as program:
        chains = Target([Term(program)]).sample(
            np.zeros((2, d)), seeds=[1, 2], draws=draws // 2, warmup=150
        )
    return {"beta": chains.draws.reshape(draws, d)}, data


def report(label, job):
    (seconds,) = shortest(job, repeats=2)
    tracemalloc.start()
    job()
    print(
        f"{label:58} {seconds:6.2f} s {tracemalloc.get_traced_memory()[1] / 1e6:6.0f} MB",
        flush=True,
    )
    tracemalloc.stop()


def growth():
    for n, draws, d in (2000, 2000, 10), (20_000, 2000, 10), (2000, 20_000, 10), (2000, 2000, 100):
        fit, data = regression(n, draws, d)
        adjust = partial(pp.adjust_pseudo_posterior, fit, model=REGRESSION, data=data)
        report(f"n {n}, {draws} draws, d {d}: ij", adjust)
        report(f"n {n}, {draws} draws, d {d}: 3 estimators, 3 breads", partial(adjust, **GRID))


def random_effects():
    """Exact draws of a normal-normal model with known variances, and its marginal `log_lik`."""
    rng = np.random.default_rng(0)
    for groups, params in (2000, None), (20_000, ["mu", "b[1]"]):
        y = rng.normal(0, 2**0.5, groups)
        mu = rng.normal(y.mean(), (2 / groups) ** 0.5, (2000, 1))
        fit = {
            "mu": mu[:, 0],
            "b": rng.normal((y + mu) / 2, 0.5**0.5),
            "log_lik": -((y - mu) ** 2) / 4,
        }
        label = f"{groups} random effects, reporting {'two' if params else 'all'}"
        report(label, partial(pp.adjust_pseudo_posterior, fit, params))


def cores():
    fit, data = regression(5000, 4000, 20)

    def gradients(workers):
        with (
            mock.patch.dict(os.environ, PSEUDOPOST_WORKERS=workers),
            load_program(REGRESSION, data) as program,
        ):
            Target([Term(program)]).gradient(np.tile(fit["beta"], (5, 1)))

    one, two = shortest(partial(gradients, "1"), partial(gradients, "2"), repeats=3)
    print(f"Two cores against one: {one / two:.2f} (target: at least 1.6)")


def start_up():
    scripts = [
        "import cmdstanpy",
        "import pseudopost_py",
        "from pseudopost_py import PseudoPosterior",
    ]
    base, bare, used = shortest(
        *(partial(subprocess.run, [sys.executable, "-c", s]) for s in scripts)
    )
    print(
        f"Import against cmdstanpy's: {bare / base:.2f} (target: 1.3); "
        f"with the adjustments: {used / base:.2f}"
    )
    with tempfile.TemporaryDirectory() as folder:

        def new_program():
            path = Path(folder) / f"m{uuid.uuid4().hex}.stan"
            path.write_text(REGRESSION.read_text())
            return path

        with mock.patch.dict(os.environ, PSEUDOPOST_CACHE=f"{folder}/cache"):
            plain, evaluator, both = shortest(
                lambda: CmdStanModel(new_program()),
                lambda: load_program(new_program()),
                lambda: pp.compile_model(new_program()),
                repeats=2,
            )
    print(
        f"First use against an ordinary compile: {evaluator / plain:.2f} as `model=`, "
        f"{both / plain:.2f} by compile_model (target: 1.25)"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    for part in sys.argv[1:] or ["growth", "random_effects", "cores", "start_up"]:
        globals()[part]()
