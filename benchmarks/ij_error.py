"""How far each IJ's standard errors move from seed to seed, and how well `mcse` says so.

python benchmarks/ij_error.py

Errors are measured from the mean of the gradient IJ. Wenchuan needs PSEUDOPOST_REFERENCE_DATA.
"""

import os

import cmdstanpy
import numpy as np
import pandas as pd

import pseudopost_py as pp


def study(name, program, x, seeds):
    model, data = pp.bundled_model(program), pp.ising_data(x)
    fits = (
        model.sample(data, chains=2, iter_warmup=500, seed=seed, show_progress=False)
        for seed in range(seeds)
    )
    posts = [pp.PseudoPosterior(fit, model=model, data=data) for fit in fits]
    centre = None
    for method in "gradient", "debiased", "proxy":
        tables = [post.adjust(ij_method=method).table for post in posts]
        se, mcse = (np.array([table[column] for table in tables]) for column in ("se", "mcse"))
        centre = se.mean(axis=0) if centre is None else centre
        spread = np.sqrt(np.mean(se.var(axis=0, ddof=1) / centre**2))
        bias, reported = np.mean(se / centre - 1), np.sqrt(np.mean((mcse / centre) ** 2))
        print(f"{name:9} {method:9} spread {spread:6.2%}  mcse {reported:6.2%}  bias {bias:+.1%}")


if __name__ == "__main__":
    cmdstanpy.disable_logging()
    study("PTSD", "ising", pp.bundled_data("ptsd"), seeds=20)
    if folder := os.environ.get("PSEUDOPOST_REFERENCE_DATA"):
        study("Wenchuan", "ising_network", pd.read_csv(f"{folder}/wenchuan/data.csv"), seeds=4)
