"""What the benchmarks share."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import cmdstanpy
import numpy as np

from pseudopost_py.draws import as_draws
from pseudopost_py.numerics.mcmc import ess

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


def timed(function, *arguments, repeats=1, **options):
    """Return the result, and the least elapsed and processor seconds."""
    costs = []
    for _ in range(repeats):
        before = os.times()
        result = function(*arguments, **options)
        spent = np.subtract(os.times(), before)
        costs.append([spent[4], spent[:4].sum()])
    return result, np.min(costs, axis=0)


def command(*words):
    """Run `pseudopost` as a user would, in a new process."""
    line = [sys.executable, "-m", "pseudopost_py", *words, "-q"]
    subprocess.run(line, check=True, capture_output=True)


class Refit:
    """A CmdStan fit with its defaults: four chains, on all the cores."""

    def __init__(self, model, data):
        self.fit, self.cost = timed(model.sample, data, seed=2, show_progress=False)
        self.draws, self.parameters = as_draws(self.fit), list(model.src_info()["parameters"])
        footers = (Path(name).read_text()[-200:] for name in self.fit.csv_files)
        seconds = np.array([re.findall(r"([\d.e-]+) seconds", each) for each in footers], float)
        self.sampling_share = seconds[:, 1].sum() / seconds[:, 2].sum()

    def cost_of(self, result, names=None):
        """Return the cost if it sampled until its worst mean was as precise as that of `result`."""
        frame = self.draws.frame(names or self.parameters)
        ours = ((result.draws.std() / result.diagnostics["mcse"]) ** 2)[frame.columns].min()
        theirs = ess(frame.to_numpy(), self.draws.chain_lengths).min()
        return self.cost * (1 + self.sampling_share * (ours / theirs - 1))
