"""Real programs as their authors wrote them: are they read rightly, and what does adjusting cost?

PSEUDOPOST_REFERENCE_DATA=... python benchmarks/corpus.py [program ...]

It prints the table of docs/corpus.md. The first run compiles each program twice, for over an hour.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd

import pseudopost_py as pp
from pseudopost_py.language.reading import read
from pseudopost_py.model.model import Model
from pseudopost_py.model.traced import NoUnits
from pseudopost_py.stan.target import Target

REFERENCE = Path(os.environ["PSEUDOPOST_REFERENCE_DATA"])
OBSERVED = {
    "bones_model": "grade",
    "kronecker_gp": "y",
    "ldaK2": "w",
    "ldaK5": "w",
    "lsat_model": "r",
}
PEOPLE_ALONG = {"bones_model": 0, "irt_2pl": 1, "lsat_model": 1}
CLUSTERED = {
    "bones_model"
}  # The others' abilities are random effects, which make the people groups.
SECONDS = 60  # The longest that a program may sample.


def programs():
    folder = REFERENCE / "posteriordb"
    with (folder / "index.csv").open() as index:
        for row in csv.DictReader(index):
            name = row["program"]
            yield name, folder / "stan" / f"{name}.stan", folder / "data" / f"{row['data']}.json"
    for file in sorted(REFERENCE.glob("brms/*/model.stan")):
        yield f"brms {file.parent.name}", file, file.with_name("data.json")


def as_cmdstan_has_it(sampler, data, points, folder):
    """The log density and gradient of the original program, from its own executable."""
    (given := folder / "points.json").write_text(json.dumps({"params_r": points.tolist()}))
    command = [
        sampler.exe_file,
        "log_prob",
        f"unconstrained_params={given}",
        "data",
        f"file={data}",
    ]
    command += ["output", f"file={folder / 'density.csv'}", "sig_figs=17"]
    subprocess.run(command, check=True, capture_output=True)
    return pd.read_csv(folder / "density.csv", comment="#").to_numpy()


def relative_gap(model, sampler, data, folder):
    """Split every statement by unequal weights, add the parts up, and compare with the original."""
    weights = np.random.default_rng(0).uniform(0.1, 0.9, len(model.rewrite.sites))
    parts = [model.term(weights, jacobian=True), model.term(1 - weights)]
    for part in parts:
        part.weights[: model.rewrite.switches] = np.nan
    values, gradients = Target(parts).gradient(points := model.points[:4])
    original = as_cmdstan_has_it(sampler, data, points, folder)
    density = np.ptp(values - original[:, 0]) / (1 + np.abs(values).max())
    return max(density, np.abs(gradients - original[:, 1:]).max() / np.abs(gradients).max())


def adjusting(sampler, data, options, folder):
    """Return the seconds that sampling takes, adjusting's share of them, and the result."""
    start = time.perf_counter()
    settings = {"chains": 2, "seed": 1, "show_progress": False, "timeout": SECONDS}
    fit = sampler.sample(str(data), output_dir=folder / "draws", **settings)
    sampling = time.perf_counter() - start
    read.cache_clear()  # The program is read anew, as on a user's first call.
    start = time.perf_counter()
    post = pp.PseudoPosterior(fit, model=sampler, data=data, observed=options.get("observed"))
    result = post.adjust(dependence=options.get("dependence"))
    return sampling, (time.perf_counter() - start) / sampling, result


def of_groups(result):
    """For a multilevel program: its groups, and the least ratio of an SE to the posterior sd."""
    if result.unit_kind != "group":
        return {}
    table = result.table
    groups = len(result.influence(params=table.param[0]))
    return {"groups": str(groups), "least": (table.se / table.naive_se).min()}


def study(name, file, data, folder):
    sampler, observed = pp.compile_model(file), OBSERVED.get(name)
    row, options = {"program": name}, {"observed": observed} if observed else {}
    with Model.open(sampler, data, observed=observed) as model:
        row |= {
            "gap": relative_gap(model, sampler, data, folder),
            "outcome": ", ".join(model.outcomes),
        }
        try:
            shape = model.checked().derived.shape
        except NoUnits as reason:
            return row | {
                "units": 0,
                "remark": str(reason).split(") ")[-1].partition(", so the")[0],
            }
    row["units"] = shape[PEOPLE_ALONG.get(name, 0)]
    if name in CLUSTERED:
        options["dependence"] = pp.Cluster(np.arange(row["units"]))
    row["arguments"] = ", ".join(options)
    try:
        sampling, share, result = adjusting(sampler, data, options, folder)
    except TimeoutError:
        return row | {"remark": "samples too slowly"}
    except (pp.PseudopostError, RuntimeError) as error:
        return row | {"remark": f"failed: {error}"[:300]}
    flags = result.table.flag[~result.table.flag.str.startswith("random effect")]
    flagged = (flags != "").mean()
    return row | {"sampling": sampling, "share": share, "flagged": flagged} | of_groups(result)


def main(wanted):
    rows = []
    for name, file, data in programs():
        if name in wanted or not wanted:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(study(name, file, data, Path(folder)))
            print(rows[-1], file=sys.stderr, flush=True)
    show(rows)


def show(rows):
    columns = ["program", "outcome", "units", "groups", "arguments", "sampling", "share"]
    columns += ["flagged", "least", "remark"]
    table = pd.DataFrame(rows, columns=[*columns, "gap"])
    shown = table[columns].assign(
        sampling=table.sampling.map("{:.1f} s".format, "ignore"),
        share=table.share.map("{:.0%}".format, "ignore"),
        flagged=table.flagged.map("{:.0%}".format, "ignore"),
        least=table.least.map("{:.2f}".format, "ignore"),
    )
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for cells in shown.fillna("").astype(str).to_numpy():
        print(f"| {' | '.join(cells)} |")
    easy = (table.units > 0) & ~table.arguments.fillna("").str.contains(",")
    print(f"\nLargest relative gap to the original: {table.gap.max():.1e}")
    print(f"With units from at most one extra argument: {easy.sum()} of {len(table)}")
    print(f"Adjusted: {table.share.count()}, in a median {table.share.median():.1%} of sampling")


if __name__ == "__main__":
    cmdstanpy.disable_logging()
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    main(sys.argv[1:])
