"""Multilevel models: coverage of 90% intervals, the honesty of `mcse`, and the cost.

python benchmarks/multilevel.py coverage [replications] [design ...]
python benchmarks/multilevel.py seeds [seeds] [design ...]
python benchmarks/multilevel.py cost [groups ...]
python benchmarks/multilevel.py growth [groups ...]
"""

import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import cmdstanpy
import numpy as np
import pandas as pd
from tqdm import trange

import pseudopost_py as pp

PROGRAM = Path(__file__).parent / "programs" / "intercepts.stan"
TRUTH = {"beta[1]": 1.0, "beta[2]": 0.5, "beta[3]": -0.3}
MEANINGS = {"beta[1]": "intercept", "beta[2]": "within groups", "beta[3]": "between"}


def layout(rng, sizes):
    """An intercept, a covariate of the rows and one of the groups, and the linear predictor."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    X = np.column_stack(
        [0 * group + 1, rng.normal(size=len(group)), rng.normal(size=len(sizes))[group]]
    )
    data = {
        "N": len(group),
        "K": 3,
        "J": len(sizes),
        "X": X,
        "group": group + 1,
        "I": 0,
        "item": [],
    }
    eta = X @ list(TRUTH.values()) + 0.6 * rng.normal(size=len(sizes))[group]
    return data | {"counts": 0, "y": [], "count": []}, group, eta


def slopes(rng, groups=30, sizes=(4, 17)):
    """The slope within groups varies among them, which the model leaves out."""
    data, group, eta = layout(rng, rng.integers(*sizes, groups))
    eta += 0.6 * rng.normal(size=groups)[group] * data["X"][:, 1]
    return data | {"y": eta + rng.normal(size=len(eta))}


def counts(rng):
    """60 groups of 5 negative binomial counts, fitted as Poisson."""
    data, _, eta = layout(rng, np.full(60, 5))
    return data | {"counts": 1, "count": rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, len(eta)))}


def crossed(rng):
    """40 groups with varying slopes meet 12 items, and the last covariate is the items'."""
    data = slopes(rng, 40, (12, 13))
    item, X = np.arange(480) % 12, data["X"]
    of_items = rng.normal(size=12)[item]
    y = data["y"] + TRUTH["beta[3]"] * (of_items - X[:, 2]) + 0.5 * rng.normal(size=12)[item]
    return data | {"X": np.column_stack([X[:, :2], of_items]), "y": y, "I": 12, "item": item + 1}


DESIGNS = {
    "slopes": slopes,
    "counts": counts,
    "few": lambda rng: slopes(rng, 10),
    "crossed": crossed,
}


def adjusted(model, data, seed, **sampler):
    with tempfile.TemporaryDirectory() as folder:
        fit = model.sample(data, seed=seed, output_dir=folder, show_progress=False, **sampler)
        return pp.adjust_pseudo_posterior(fit, estimator=["naive", "ij"], model=model, data=data)


def coverage(model, replications="400", *designs):
    for design in designs or DESIGNS:
        tables = [
            adjusted(
                model, DESIGNS[design](np.random.default_rng(seed)), seed, chains=1, iter_warmup=300
            )
            for seed in trange(int(replications), desc=design, disable=None)
        ]
        rows = pd.concat(tables).query("param in @TRUTH")
        if design == "counts":  # Overdispersion moves the value that the intercept converges to.
            rows = rows[rows["param"] != "beta[1]"]
        truth = rows["param"].map(TRUTH)
        rows = rows.assign(
            covered=(rows["lo"] <= truth) & (truth <= rows["hi"]), flagged=rows["flag"] != ""
        )
        summary = rows.groupby([rows["param"].map(MEANINGS), "method"], sort=False).agg(
            coverage=("covered", "mean"), error=("covered", "sem"), flagged=("flagged", "mean")
        )
        print(design, (100 * summary).round(1), sep="\n", flush=True)


def seeds(model, count="50", *designs):
    for design in designs or DESIGNS:
        data = DESIGNS[design](np.random.default_rng(0))
        rows = pd.concat(
            adjusted(model, data, seed, chains=2, iter_warmup=300) for seed in range(int(count))
        )
        rows = rows[(rows["method"] == "ij.quant") & ~rows["flag"].str.startswith("random")]
        each = rows.groupby(["param", "flag"], sort=False)
        se, mcse = each["se"], each["mcse"].mean()
        table = {"runs": se.size(), "spread / mcse": se.std() / mcse, "mcse / se": mcse / se.mean()}
        print(design, pd.DataFrame(table).round(3), sep="\n", flush=True)


def seconds(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def cost(model, *sizes):
    for groups in map(int, sizes or [2000]):
        data = slopes(np.random.default_rng(0), groups, (3, 8))
        with tempfile.TemporaryDirectory() as folder:
            settings = {"chains": 2, "seed": 1, "output_dir": folder, "show_progress": False}
            fit, sampling = seconds(partial(model.sample, data, **settings))
            _, adjusting = seconds(partial(pp.adjust_pseudo_posterior, fit, model=model, data=data))
        print(f"{groups} groups: {adjusting:.1f} s, {adjusting / sampling:.0%} of {sampling:.0f} s")


def gibbs(data, rng, count=2000, warmup=100):
    """Draws of the normal model, much sooner than NUTS gives them. Its weak priors are ignored."""
    X, y, group = data["X"], data["y"], data["group"] - 1
    sizes, solver, root = np.bincount(group), np.linalg.pinv(X), np.linalg.inv(np.linalg.qr(X)[1])
    effects, sigma, tau, kept = np.zeros(len(sizes)), 1.0, 1.0, []
    for _ in range(warmup + count):
        beta = solver @ (y - effects[group]) + sigma * root @ rng.normal(size=3)
        residuals, precision = y - X @ beta, sizes / sigma**2 + 1 / tau**2
        means = np.bincount(group, residuals) / sigma**2 / precision
        effects = rng.normal(means, precision**-0.5)
        sigma, tau = (
            np.sqrt(each @ each / rng.chisquare(len(each) - 1))
            for each in (residuals - effects[group], effects)
        )
        kept.append((beta, [sigma], tau, effects / tau))
    columns = map(np.array, zip(*kept[warmup:], strict=True))
    return dict(zip(["beta", "sigma", "tau", "z"], columns, strict=True))


def growth(model, *sizes):
    for groups in map(int, sizes or (2000, 20_000)):
        data = slopes(rng := np.random.default_rng(0), groups, (3, 8))
        adjust = partial(pp.adjust_pseudo_posterior, gibbs(data, rng), model=model, data=data)
        table, adjusting = seconds(adjust)
        tracemalloc.start()
        adjust()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        flagged = (table["flag"] != "").sum()
        print(f"{groups} groups: {adjusting:.1f} s, {peak / 1e6:.0f} MB, {flagged} rows flagged")


if __name__ == "__main__":
    cmdstanpy.disable_logging()
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    study = {"coverage": coverage, "seeds": seeds, "cost": cost, "growth": growth}[sys.argv[1]]
    study(pp.compile_model(PROGRAM), *sys.argv[2:])
