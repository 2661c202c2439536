"""Time the CSV reader, and the adjustment of fits with very many units or parameters.

Run `python benchmarks/reading.py [small] [tables] [wide] [large]`. `large` writes over 4 GB to the
temporary folder and runs only when named. On a busy machine, trust the CPU ratios more than the
wall ones.
"""

import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from timing import loadtxt

import pseudopost_py as pp
from pseudopost_py.draws import as_draws

SAMPLER = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__"


def write_fit(folder, chains, draws, parameters, units):
    """Write exact draws for a regression on the first six parameters, as CmdStan would."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(units, 6))
    y = rng.normal(size=units) * (0.5 + np.abs(x[:, 0]))
    centre, root = np.linalg.lstsq(x, y)[0], np.linalg.cholesky(np.linalg.inv(x.T @ x))
    names = [SAMPLER, *(f"beta.{k + 1}" for k in range(6))]
    names += [f"other.{k + 1}" for k in range(parameters - 6)]
    names += [f"log_lik.{i + 1}" for i in range(units)]
    paths = [Path(folder, f"chain_{chain}.csv") for chain in range(chains)]
    for path in paths:
        with path.open("w") as file:
            file.write("# stan_version_major = 2\n# stan_version_minor = 39\n# method = sample\n")
            file.write(f"# num_samples = {draws}\n# save_warmup = false\n{','.join(names)}\n")
            for _ in range(draws):
                beta, other = centre + root @ rng.normal(size=6), rng.normal(size=parameters - 6)
                log_lik = -0.9189385 - (y - x @ beta) ** 2 / 2
                lp = log_lik.sum() - other @ other / 2
                row = np.concatenate([[lp, 0.9, 0.5, 3, 7, 0, 2 - lp], beta, other, log_lik])
                # The shortest text of a float32 has about Stan's 8 figures, and is quick to make.
                cells = pa.array(row, pa.float32()).cast(pa.string())
                line = pc.binary_join(pa.ListArray.from_arrays([0, len(row)], cells), ",")
                file.write(f"{line[0].as_py()}\n")
    return paths


def timed(task, paths):
    """Return wall and CPU seconds."""
    start = np.array([time.perf_counter(), time.process_time()])
    task(paths)
    return np.array([time.perf_counter(), time.process_time()]) - start


def pandas(paths):
    for path in paths:  # `low_memory` makes wide files several times slower
        pd.read_csv(path, comment="#", engine="c", low_memory=False)


def adjust(paths):
    with warnings.catch_warnings(action="ignore", category=pp.PseudopostWarning):
        pp.adjust_pseudo_posterior(paths, "beta")


def with_peak(task, paths):
    pp.adjust_pseudo_posterior  # noqa: B018  Import before the clock starts.
    seconds = timed(task, paths)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def compare(label, seconds, baseline, base_seconds):
    wall, cpu = seconds / base_seconds
    print(
        f"  {label}: {seconds[0]:.3f} s, {wall:.2f} x {baseline} ({base_seconds[0]:.3f} s); "
        f"CPU {cpu:.2f} x"
    )


def small(folder):
    for parameters, units, repeats in (6, 250, 30), (23, 5000, 5):
        paths = write_fit(folder, 2, 1000, parameters, units)
        runs = [
            [timed(task, paths) for task in (loadtxt, as_draws, adjust)] for _ in range(repeats)
        ]
        base, reading, whole = np.min(runs, axis=0)
        print(f"2 x 1000 draws, {7 + parameters + units} columns")
        compare("reading", reading, "loadtxt", base)
        compare("adjusting", whole, "loadtxt", base)


def tables(folder):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 500)).round(6))
    path = Path(folder, "table.csv")
    for label, form in ("commas", {}), ("semicolons, decimal commas", {"sep": ";", "decimal": ","}):
        table.add_prefix("V").to_csv(path, **form)
        tasks = partial(pd.read_csv, **form), as_draws
        base, reading = np.min([[timed(task, path) for task in tasks] for _ in range(3)], axis=0)
        print(f"A table of 4000 draws and 500 columns, with {label}")
        compare("reading", reading, "pandas", base)


def against_pandas(folder, parameters, units):
    paths = write_fit(folder, 4, 1000, parameters, units)
    size = sum(path.stat().st_size for path in paths) / 1e9
    print(f"4 x 1000 draws, {parameters} parameters, {units} units, {size:.1f} GB")
    # A process each, so that the peak memory is the task's own. A spawned one would inherit ours.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        seconds, peak = pool.submit(with_peak, adjust, paths).result()
        print(f"  peak memory: {peak:.2f} GB", flush=True)
        one_file = pool.submit(with_peak, pandas, paths[:1]).result()[0]
    compare("adjusting", seconds, "pandas (one file, times 4)", 4 * one_file)


CASES = {
    "small": small,
    "tables": tables,
    "wide": lambda folder: against_pandas(folder, 20_000, 1000),
    "large": lambda folder: against_pandas(folder, 6, 100_000),
}

if __name__ == "__main__":
    for case in sys.argv[1:] or ["small", "tables", "wide"]:
        with tempfile.TemporaryDirectory() as scratch:
            CASES[case](scratch)
