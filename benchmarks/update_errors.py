"""Real programs, unedited: how far are updates and shards from a refit, and what do they state?

PSEUDOPOST_REFERENCE_DATA=... python benchmarks/update_errors.py [wells] [chains] [radon] [garch]

`election` runs only if it is named, since it takes a quarter of an hour.

`gap` is the largest error of a mean, in posterior sds, against 20,000 draws of CmdStan. `stated` is
the largest `approximation_error` plus three `mcse`. `speed` is against a default refit with as many
effective draws, in processor time.
"""

import json
import os
import sys
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Refit, timed

import pseudopost_py as pp
from pseudopost_py.draws import as_draws

CORPUS = Path(os.environ["PSEUDOPOST_REFERENCE_DATA"], "posteriordb")
QUIET = {"seed": 1, "show_progress": False}
RADON = [
    "radon_variable_intercept_noncentered",
    "radon_variable_intercept_slope_noncentered",
    "radon_hierarchical_intercept_centered",
]


def corpus_data(name):
    return json.loads((CORPUS / "data" / f"{name}.json").read_text())


class Study:
    def __init__(self, path, data, long=True):
        self.model, self.data = pp.compile_model(path), data
        self.refit = Refit(self.model, data)
        self.reference, options = self.refit.draws, {"iter_sampling": 5000, "adapt_delta": 0.95}
        if long:
            self.reference = as_draws(self.model.sample(data, **options, **QUIET))
        print(f"{path.stem}: a refit takes {self.refit.cost[0]:.1f} s")

    @classmethod
    def of(cls, name, data):
        return cls(CORPUS / "stan" / f"{name}.stan", corpus_data(data))

    def errors(self, result, names=None):
        expected = self.reference.frame(names or self.refit.parameters)
        found, errors = result.draws[expected.columns], result.diagnostics
        stated = (errors.get("approximation_error", 0) + 3 * errors["mcse"])[expected.columns]
        columns = {"gap": found.mean() - expected.mean(), "sd": found.std() - expected.std()}
        return pd.DataFrame(columns | {"stated": stated}).abs().div(expected.std(), axis=0)

    def run(self, label, function, first, **options):
        result, cost = timed(function, first, model=self.model, progress=False, **options)
        errors = self.errors(result, options.get("shared"))
        speed = self.refit.cost_of(result, options.get("shared"))[1] / cost[1]
        warned = [each.code for each in result.findings if each.severity == "warning"]
        figures = ", ".join(f"{name} {value:.2f}" for name, value in errors.max().items())
        figures += f" (worst {errors.gap.idxmax()}, median gap {errors.gap.median():.2f})"
        print(
            f"  {label:28} {result.method:10} {cost[0]:5.1f} s, {speed:5.1f}x; {figures} {warned}"
        )

    def more_rows(self):
        """Add 30% to the rows, at random."""
        size = self.data["N"]
        is_old = np.random.default_rng(1).permutation(size) < size / 1.3
        old, new = (self.rows(np.flatnonzero(each)) for each in (is_old, ~is_old))
        fit = self.model.sample(old, **QUIET)
        self.run("30% more, all_data", pp.update_posterior, fit, data=old, all_data=self.data)
        self.run("30% more, new_data", pp.update_posterior, fit, new_data=new)

    def rows(self, chosen):
        long = {k: np.array(v) for k, v in self.data.items() if np.shape(v) == (self.data["N"],)}
        return self.data | {key: long[key][chosen] for key in long} | {"N": len(chosen)}


def wells():
    study = Study.of("wells_interaction_model", "wells_data")
    study.more_rows()
    study.run("8 shards", pp.fit_shards, pp.split_data(study.data, 8, size="N"))


def chains(count=20):
    """Five random batches, by `auto` with and without `lp__`, and through what can be saved."""
    study, found = Study.of("wells_interaction_model", "wells_data"), {}
    options = {"model": study.model, "progress": False}
    for seed in range(count):
        batches = pp.split_data(study.data, 5, size="N", seed=seed)
        fit = study.model.sample(batches[0], **QUIET)
        bare = as_draws(fit).frame(study.refit.parameters)
        routes = {"fit": fit, "draws without lp__": bare, "saved draws": fit, "saved priors": fit}
        for route, result in routes.items():
            for seen, batch in pairwise(batches):
                start = as_draws(result) if route == "saved draws" else result
                if route == "saved priors":
                    start = pp.fit_prior(result, data=seen, **options)
                result = pp.update_posterior(start, new_data=batch, **options)
            found[route, seed] = study.errors(result)
    table = pd.concat(found).eval("share = gap / stated")
    print(table.groupby(level=0)[["gap", "stated", "share"]].agg(["median", "max"]).round(2))


def radon():
    for name in RADON:
        study = Study.of(name, "radon_mn")
        study.more_rows()
        names = study.refit.parameters
        shared = [each for each in names if study.reference.names.shape(each) != (85,)]
        by = {"size": "N", "by": "county_idx", "group_size": "J"}
        old, new = pp.split_data(study.data, [65, 20], **by)
        fit = study.model.sample(old, **QUIET)
        study.run("20 new counties", pp.update_posterior, fit, new_data=new, shared=shared)
        by_county, by_row = (
            pp.split_data(study.data, 4, **by),
            pp.split_data(study.data, 4, size="N"),
        )
        study.run("4 shards of counties", pp.fit_shards, by_county, shared=shared)
        study.run("4 shards of rows", pp.fit_shards, by_row, shared=names)


def election():
    """An eighth of the rows, against the default refit itself, which has divergences."""
    data = pp.split_data(corpus_data("election88"), 8, size="N")[0]
    study = Study(CORPUS / "stan" / "election88_full.stan", data, long=False)
    print("  divergences of the refit:", study.reference.values("divergent__").sum())
    study.more_rows()
    shards = pp.split_data(data, 4, size="N")
    study.run("4 shards of rows", pp.fit_shards, shards, shared=study.refit.parameters)


def garch():
    rng, y, variance = np.random.default_rng(0), [5.0], 0.25
    for _ in range(999):
        variance = 1.5 + 0.5 * (y[-1] - 5) ** 2 + 0.3 * variance
        y.append(rng.normal(5, variance**0.5))
    for size in 200, 1000:
        data = {"N": size, "y": y[:size], "first_sd": 0.5}
        study = Study(Path(__file__).parent / "programs" / "garch.stan", data)
        old = study.rows(np.arange(size // 2))
        fit = study.model.sample(old, **QUIET)
        study.run(f"doubled to {size}", pp.update_posterior, fit, data=old, all_data=data)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    for part in wells, chains, radon, garch, election:
        if part.__name__ in sys.argv[1:] or (len(sys.argv) == 1 and part is not election):
            part()
