"""What the benchmarks share."""

import time

import cmdstanpy
import numpy as np

cmdstanpy.disable_logging()


def shortest(*jobs, repeats=7):
    """Return each job's shortest time. The jobs take turns, so other work disturbs them alike."""
    times = np.empty((repeats, len(jobs)))
    for repeat, number in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[number]()
        times[repeat, number] = time.perf_counter() - start
    return times.min(axis=0)


def loadtxt(files):
    """Read Stan CSV files with NumPy alone."""
    for name in files:
        with open(name) as file:  # noqa: PTH123
            while file.readline().startswith("#"):
                pass
            np.loadtxt(file, delimiter=",")
