"""Time updates, leave-future-out and shards against CmdStan refits with as many draws.

python benchmarks/updating.py [updates] [future] [shards]

The programs' `log_lik` is left out of the refits, since writing it would slow them severalfold.
Ratios are given for elapsed time and for processor time, which a busy machine disturbs less.
Lake Huron needs PSEUDOPOST_REFERENCE_DATA; without it a simulated series stands in.
"""

import logging
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import pseudopost_py as pp
from pseudopost_py.stan.workers import cores

QUIET = {"seed": 1, "show_progress": False}


def lean(name):
    lines = pp.bundled_path(name).read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"lean_{name}.stan"
        file.write_text("\n".join(line for line in lines if "log_lik =" not in line))
        return pp.compile_model(file)


def timed(function, *arguments, repeats=1, **options):
    """Return the result, and the least elapsed and processor seconds."""
    costs = []
    for _ in range(repeats):
        before = os.times()
        result = function(*arguments, **options)
        spent = np.subtract(os.times(), before)
        costs.append([spent[4], spent[:4].sum()])
    return result, np.min(costs, axis=0)


def report(label, cost, baseline, target=""):
    ratio = baseline / cost
    print(
        f"{label:44} {cost[0]:7.2f} s against {baseline[0]:7.2f} s: {ratio[0]:6.1f}x, "
        f"processor {ratio[1]:6.1f}x  {target}",
        flush=True,
    )


def updates():
    model = lean("logistic")
    data = pp.simulate_groups(200, 100, tau=0, beta=np.linspace(-1, 1, 9))

    def rows(start, stop):
        return data | {"N": stop - start, "X": data["X"][start:stop], "y": data["y"][start:stop]}

    old = rows(0, 10_000)
    fit = model.sample(old, **QUIET)
    refits = {n: timed(model.sample, rows(0, n), **QUIET)[1] for n in (10_100, 20_000)}
    for label, n, target, given in [
        ("100 rows, new_data", 10_100, 50, {"new_data": rows(10_000, 10_100)}),
        ("100 rows, all_data", 10_100, 10, {"data": old, "all_data": rows(0, 10_100)}),
        ("doubled, all_data", 20_000, 1, {"data": old, "all_data": data, "method": "smc"}),
    ]:
        repeats = 3 if target > 1 else 1
        result, cost = timed(pp.update_posterior, fit, model=model, repeats=repeats, **given)
        report(f"10,000 + {label} ({result.method})", cost, refits[n], f"target {target}x")


def future():
    if folder := os.environ.get("PSEUDOPOST_REFERENCE_DATA"):
        y = pd.read_csv(f"{folder}/lake_huron/data.csv").level.to_numpy()
    else:
        y = 579 + np.convolve(
            np.random.default_rng(0).normal(size=107), 0.7 ** np.arange(10), "valid"
        )
    model = pp.bundled_model("autoregression")
    data = {"N": 98, "P": 4, "y": y, "prior_location": 579, "prior_scale": 2.5, "use_priors": 1}
    options = {"model": model, "data": data, "size": "N", "start": 20}
    result, cost = timed(pp.leave_future_out, **options)
    subset = range(26, 98, 13)
    refits = [timed(model.sample, data | {"N": n, "y": y[:n]}, **QUIET)[1] for n in subset]
    label = f"leave-future-out, {result.refits} refits of 77"
    report(label, cost, 78 * np.mean(refits, axis=0), f"target 15x ({len(subset)} refits timed)")


@contextmanager
def workers(count):
    before = dict(os.environ)
    os.environ["PSEUDOPOST_WORKERS"] = str(count)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def shards():
    model, data = lean("logistic"), pp.simulate_groups(80, 100, tau=0)
    whole = timed(model.sample, data, **QUIET)[1]
    most = cores()
    for combine in "consensus", "ep":
        for count, used in dict.fromkeys([(2, most), (8, most), (32, most), (8, 1)]):
            parts = pp.split_data(data, count, size="N")
            with workers(used):
                cost = timed(pp.fit_shards, parts, model=model, combine=combine)[1]
            report(f"8000 rows, {combine}, {count} shards, {used} workers", cost, whole)


if __name__ == "__main__":
    logging.getLogger("cmdstanpy").disabled = True
    for part in updates, future, shards:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
