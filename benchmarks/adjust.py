"""Time ij + sandwich + ofs, from CSV files to table, against `numpy.loadtxt` reading those files.

python benchmarks/adjust.py

The Wenchuan workload needs PSEUDOPOST_REFERENCE_DATA; without it a simulated network stands in.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import write_stan_json
from timing import loadtxt, shortest

import pseudopost_py as pp

WORK = {"estimator": ["ij", "sandwich", "ofs"], "bread": "hessian_mle"}


def workloads():
    """Yield a name, a program, its answers, and the targets for the proxy and the default IJ."""
    yield "PTSD", "ising", pp.bundled_data("ptsd"), "1.0, 1.75"
    if folder := os.environ.get("PSEUDOPOST_REFERENCE_DATA"):
        yield "Wenchuan", "ising_network", pd.read_csv(f"{folder}/wenchuan/data.csv"), "2.7, 4.5"
    else:
        yield (
            "network",
            "ising_network",
            pp.simulate_ising(344, np.full(17, -2.0), 0.25),
            "2.7, 4.5",
        )
    yield "n 5000, p 20", "ising", pp.simulate_ising(5000, np.linspace(-2, 0, 20), 0.1), "1.0, 2.4"


def measure(name, program, x, targets, folder):
    model, data = pp.bundled_model(program), pp.ising_data(x)
    model.sample(data, chains=2, iter_warmup=500, seed=1, output_dir=folder, show_progress=False)
    files = sorted(Path(folder).glob("*.csv"))
    write_stan_json(f"{folder}/data.json", data)
    function = partial(pp.adjust_pseudo_posterior, files, model=model, data=data, **WORK)
    command = [sys.executable, "-m", "pseudopost_py", "adjust", *files, "--model", model.stan_file]
    command += [
        "--data",
        f"{folder}/data.json",
        "--bread",
        WORK["bread"],
        "--estimator",
        *WORK["estimator"],
    ]
    jobs = {
        "proxy": partial(function, ij_method="proxy"),
        "default": function,
        "object": lambda: pp.PseudoPosterior(files, model=model, data=data).adjust(**WORK),
        "no model": partial(pp.adjust_pseudo_posterior, files),
    }
    baseline, *times = shortest(partial(loadtxt, files), *jobs.values())
    ratios = {job: time / baseline for job, time in zip(jobs, times, strict=True)}
    (whole,) = shortest(
        partial(subprocess.run, command, check=True, capture_output=True), repeats=3
    )
    return {
        "workload": name,
        "loadtxt (s)": baseline,
        **ratios,
        "targets": targets,
        "command (s)": whole,
    }


def main():
    rows = []
    for workload in workloads():
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(*workload, folder))
    print("In multiples of loadtxt's time, unless marked (s)")
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
