"""Time each method that runs Stan, as a function and as a command, on small and large data.

    python benchmarks/commands.py [small] [large]

Times are elapsed, from files to the table, and are given as multiples of one default CmdStan fit of
the same program and data. A command's time includes starting Python.
"""

import sys
import tempfile
import warnings
from contextlib import chdir

import numpy as np
from scipy.signal import lfilter
from stanio import write_stan_json
from timing import command, timed

import pseudopost_py as pp

SIZES = {"small": 1, "large": 30}


class Case:
    """A bundled program with its data in a file, and a fit in the folder `name`."""

    def __init__(self, name, data):
        self.name, self.data = name, f"{name}.json"
        self.files = {"model": pp.bundled_path(name), "data": self.data}
        write_stan_json(self.data, data)
        settings = {"seed": 1, "output_dir": name, "show_progress": False}
        self.fit_seconds = timed(pp.bundled_model(name).sample, self.data, **settings)[1][0]

    def time(self, function, *words):
        """Return the seconds of the fit, and those of `function` and of a command over them."""
        line = [*words, "--model", self.files["model"], "--data", self.data]
        seconds = timed(function, **self.files)[1][0], timed(command, *line)[1][0]
        return self.fit_seconds, *np.divide(seconds, self.fit_seconds)


def regression(scale):
    case = Case("logistic", pp.simulate_groups(10 * scale, 20, beta=np.linspace(-1, 1, 6)))

    def on_the_fit(function, **options):
        return lambda **files: function(case.name, **files, **options)

    def shards(model, data):
        pp.fit_shards(pp.split_data(data, 4, size="N"), model=model)

    def matrices(**files):
        return pp.pl_godambe(case.name, bread="hessian_mean", **files).V

    adjust, bread = ("adjust", case.name), ("--bread", "hessian_mean")
    yield "adjust", case.time(on_the_fit(pp.adjust_pseudo_posterior), *adjust)
    yield "sandwich at the mean", case.time(matrices, *adjust, "--estimator", "sandwich", *bread)
    yield "magnitude", case.time(on_the_fit(pp.pl_magnitude_adj), *adjust, "--estimator=magnitude")
    yield "sensitivity", case.time(on_the_fit(pp.power_sensitivity), "sensitivity", case.name)
    scaled = on_the_fit(pp.power_scale, prior=0.5)
    yield "power-scale", case.time(scaled, "power-scale", case.name, "--prior=0.5")
    yield "shards", case.time(shards, "shards", "--shards=4", "--size=N")


def two_modules(scale):
    rng, rows = np.random.default_rng(scale), 100 * scale
    data = {"n1": rows // 4, "z": rng.normal(size=rows // 4), "n2": rows, "nu2": 1}
    data |= {"w": rng.normal(0.5, size=rows), "sigma_eta": 0.3}
    case = Case("biased_normal", data | {"sigma_z": 1, "sigma_w": 1, "sigma_phi": 2})
    functions = {"cut": pp.cut_posterior, "conflict": pp.module_conflict}
    for name, function in (functions | {"path": pp.semi_modular_path}).items():
        yield (
            name,
            case.time(lambda f=function, **files: f(**files, suspect="w"), name, "--suspect=w"),
        )


def series(scale):
    y = lfilter([1], [1, -0.5, -0.2], np.random.default_rng(scale).normal(size=100 * scale))
    priors = {"prior_location": 0, "prior_scale": 2, "use_priors": 1}
    case = Case("autoregression", {"N": len(y), "P": 2, "y": y} | priors)
    start = len(y) // 2

    def forecasts(**files):
        pp.leave_future_out(**files, size="N", start=start)

    yield (
        "leave-future-out",
        case.time(forecasts, "leave-future-out", "--size=N", f"--start={start}"),
    )


def missing_answers(scale):
    rng, items = np.random.default_rng(scale), 6 if scale == 1 else 12
    x = pp.simulate_ising(100 + 10 * scale, np.full(items, -1.5), 3 / items, rng).astype(float)
    x[rng.random(x.shape) < 0.05] = np.nan
    for name in "ising_network", "ising_network_full":
        case = Case(name, pp.ising_data(x))

        def adjusted(name=name, **files):
            pp.adjust_pseudo_posterior(name, **files)

        yield f"adjust {name} with gaps", case.time(adjusted, "adjust", name)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    print("| Size | Job | Fit | Function | Command |")
    for family in regression, two_modules, series, missing_answers:
        for size in sys.argv[1:] or SIZES:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for job, (fit, function, line) in family(SIZES[size]):
                    print(f"| {size} | {job} | {fit:.1f} s | {function:.2f} | {line:.2f} |")
