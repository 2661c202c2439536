"""Time updates, leave-future-out and shards against CmdStan with as many effective draws.

python benchmarks/updating.py [updates] [future] [shards] [hierarchical] [dask]

The programs' `log_lik` is left out of the refits, since writing it would slow them severalfold.
Ratios are given for elapsed time and for processor time, which a busy machine disturbs less.
Lake Huron needs PSEUDOPOST_REFERENCE_DATA; without it a simulated series stands in.
"""

import os
import pickle
import sys
import tempfile
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Refit, timed

import pseudopost_py as pp

QUIET = {"seed": 1, "show_progress": False}
SLOPES, SHARED = np.linspace(-1, 1, 9), ["mu", "tau", "beta"]


def lean(name):
    lines = pp.bundled_path(name).read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"lean_{name}.stan"
        file.write_text("\n".join(line for line in lines if "log_lik =" not in line))
        return pp.compile_model(file)


def report(label, cost, baseline, target=""):
    ratio = baseline / cost
    print(
        f"{label:44} {cost[0]:7.2f} s against {baseline[0]:7.2f} s: {ratio[0]:6.1f}x, "
        f"processor {ratio[1]:6.1f}x  {target}",
        flush=True,
    )


def updates():
    model = lean("logistic")
    data = pp.simulate_groups(200, 100, tau=0, beta=SLOPES)

    def rows(start, stop):
        return data | {"N": stop - start, "X": data["X"][start:stop], "y": data["y"][start:stop]}

    old = rows(0, 10_000)
    fit = model.sample(old, **QUIET)
    refits = {n: Refit(model, rows(0, n)) for n in (10_100, 20_000)}
    for label, n, target, given in [
        ("100 rows, new_data", 10_100, 50, {"new_data": rows(10_000, 10_100)}),
        ("100 rows, all_data", 10_100, 10, {"data": old, "all_data": rows(0, 10_100)}),
        ("doubled, all_data", 20_000, 10, {"data": old, "all_data": data}),
        ("doubled, new_data", 20_000, 10, {"new_data": rows(10_000, 20_000)}),
    ]:
        result, cost = timed(pp.update_posterior, fit, model=model, repeats=3, **given)
        report(
            f"10,000 + {label} ({result.method})",
            cost,
            refits[n].cost_of(result),
            f"target {target}x",
        )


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


def shards():
    model = lean("logistic")
    for groups, target in (80, ""), (2000, "target 5x"):
        data = pp.simulate_groups(groups, 100, tau=0, beta=SLOPES)
        whole, parts = Refit(model, data), pp.split_data(data, 8, size="N")
        for combine in ("ep", "consensus") if not target else ("ep",):
            result, cost = timed(pp.fit_shards, parts, model=model, combine=combine)
            report(f"{data['N']} rows, 8 shards, {combine}", cost, whole.cost_of(result), target)


def by_groups(groups, count):
    data = pp.simulate_groups(groups, 25)
    return data, pp.split_data(data, count, size="N", by="group", group_size="J")


def hierarchical():
    model = lean("hierarchical_logistic")
    for groups, count in (80, 4), (400, 8):
        data, parts = by_groups(groups, count)
        result, cost = timed(pp.fit_shards, parts, model=model, shared=SHARED)
        label = f"{groups} groups of 25, {count} shards"
        report(label, cost, Refit(model, data).cost_of(result, SHARED), "target 1x")


class Metered(Executor):
    """Counts the bytes of each task and of its answer."""

    def __init__(self, executor):
        self.executor, self.tasks = executor, []

    def submit(self, function, /, *arguments):
        future = self.executor.submit(function, *arguments)
        self.tasks.append((len(pickle.dumps(arguments)), future))
        return future

    def kilobytes(self, shards):
        sizes = [(sent, len(pickle.dumps(future.result()))) for sent, future in self.tasks]
        return np.reshape(sizes, (-1, shards, 2)).mean(axis=1).T / 1000


def dask():
    from distributed import Client, LocalCluster

    flat = pp.split_data(pp.simulate_groups(2000, 100, tau=0, beta=SLOPES), 8, size="N")
    jobs = {
        "200,000 rows": (flat, lean("logistic"), None),
        "400 groups": (by_groups(400, 8)[1], lean("hierarchical_logistic"), SHARED),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for workers in 1, 2:
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
            client.run(lambda: pp.fit_shards and None)  # Imports are not part of the work.
            for label, (parts, model, shared) in jobs.items():
                meter = Metered(client.get_executor())
                cost = timed(pp.fit_shards, parts, model=model, shared=shared, executor=meter)[1]
                out, back = meter.kilobytes(len(parts)).round(1)
                print(f"{label}, {workers} workers: {cost[0]:.1f} s; kB out {out}, back {back}")


if __name__ == "__main__":
    for part in updates, future, shards, hierarchical, dask:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
