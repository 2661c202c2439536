"""Programs, data and exact answers for the tests of updating and shards."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import pseudopost_py as pp
from pseudopost_py.draws import as_draws
from pseudopost_py.stan.cache import sampler
from pseudopost_py.stan.source import read_source

GLOBALS = ["mu", "tau", "beta"]
ROWS = ["y", "count", "hit", "kind"]
# In posterior sds: the error of a mean of 400 effective draws, and a bias that costs no coverage.
MOST_NOISE, MOST_BIAS = 0.05, 0.1
MOST_BOUND = 2 * MOST_BIAS  # `approximation_error` is twice the estimate of a bias.


@cache
def model(name):
    path = Path(__file__).parent / "programs" / f"{name}.stan"
    return pp.compile_model(path) if path.exists() else pp.bundled_model(name)


@cache
def lean_model(name):
    """A bundled program less its `log_lik`, which takes longer to write out than to sample."""
    lines = pp.bundled_path(name).read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"lean_{name}.stan"
        file.write_text("\n".join(line for line in lines if "log_lik =" not in line))
        return sampler(read_source(file))


def stan_fit(name, data, draws=4000, **options):
    options = {"seed": 1, "iter_warmup": 400, "show_progress": False} | options
    chosen = lean_model(name) if name.endswith("logistic") else model(name)
    return chosen.sample(data, chains=2, iter_sampling=draws // 2, **options)


def conjugate_data(n, seed=0, shift=0.0, strength=6.0, power=1.0):
    rng = np.random.default_rng(seed)
    return {
        "N": n,
        "y": rng.normal(0.5 + shift, 1, n),
        "count": rng.poisson(2 * np.exp(shift), n),
        "hit": rng.binomial(1, 0.3 + shift / 3, n),
        "kind": rng.choice([1, 2, 3], n, p=[0.2, 0.3, 0.5]),
        "strength": strength,
        "power": power,
        "use_priors": 1,
    }


def joined(*batches):
    rows = {name: np.concatenate([batch[name] for batch in batches]) for name in ROWS}
    return batches[0] | rows | {"N": len(rows["y"])}


def conjugate_posterior(data, prior=1.0):
    """The marginals and the Dirichlet parameters, with the prior raised to a power."""
    s, w, n = data["strength"], data["power"], data["N"]

    def scaled(shape):
        return prior * (shape - 1) + 1

    precision, hits = prior * s + w * n, np.sum(data["hit"])
    alpha = scaled(s / 3) + w * np.bincount(data["kind"], minlength=4)[1:]
    marginals = {
        "mu": stats.norm(w * np.sum(data["y"]) / precision, precision**-0.5),
        "rate": stats.gamma(scaled(s) + w * np.sum(data["count"]), scale=1 / precision),
        "p": stats.beta(scaled(s / 2) + w * hits, scaled(s / 2) + w * (n - hits)),
    }
    shares = {f"share[{i + 1}]": stats.beta(a, alpha.sum() - a) for i, a in enumerate(alpha)}
    return marginals | shares, alpha


def exact_draws(data, count=4000, seed=0):
    rng, (marginals, alpha) = np.random.default_rng(seed), conjugate_posterior(data)
    draws = {name: marginals[name].rvs(count, rng) for name in ("mu", "rate", "p")}
    return draws | {"share": rng.dirichlet(alpha, count)}


def assert_exact(result, data, prior=1.0):
    """Means, sds and interval ends within 4.5 of the stated errors, which must be small."""
    table, errors = result.table.set_index("param"), result.diagnostics
    for name, exact in conjugate_posterior(data, prior)[0].items():
        row, sd = table.loc[name], exact.std()
        # Weights or antithetic chains can help the mean, but not the spread or the quantiles.
        noise = max(errors["mcse"][name], sd * np.sqrt(2 / len(result.draws)))
        bound = errors["approximation_error"][name] if "approximation_error" in errors else 0
        assert noise < MOST_NOISE * sd, name
        assert bound < MOST_BOUND * sd, name
        assert abs(row.est - exact.mean()) < 4.5 * errors["mcse"][name] + bound, name
        assert abs(row.se - sd) < (4.5 * noise + bound) / np.sqrt(2), name
        ends = np.abs([row.lo, row.hi] - exact.ppf([0.05, 0.95]))
        assert (ends < 2.1 * (4.5 * noise + bound)).all(), name


def gaps(result, reference, names):
    """Errors of the means, in sds, and relative errors of the sds, against a cmdstanpy fit."""
    expected = as_draws(reference).frame(names)
    found = result.draws[expected.columns]
    mean = (found.mean() - expected.mean()) / expected.std()
    return pd.DataFrame({"mean": mean, "sd": found.std() / expected.std() - 1})


def rms(frame):
    return np.sqrt((frame**2).mean())


def by_groups(data, shards):
    return pp.split_data(data, shards, rows=["X", "y"], size="N", by="group", group_size="J")


@cache
def hierarchical():
    """Data on 160 groups, and one long fit to them all."""
    data = pp.simulate_groups(160, 15, seed=3)
    return data, stan_fit("hierarchical_logistic", data, 6000)


def groups_data(groups, seed, **changes):
    rng = np.random.default_rng(seed)
    y, count = rng.normal(0.5, np.hypot(1, 0.5), groups), rng.poisson(rng.gamma(3, 1, groups))
    options = {"scaled": 0, "tau_max": np.inf, "C": 0, "use_priors": 1} | changes
    return {"J": groups, "y": y, "count": count, **options}


def regression_data(n, seed, slope=0.5, **changes):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1, n)
    data = {"N": n, "x": x, "y": rng.normal(0.3 + slope * x), "centre": 0, "lowest": -np.inf}
    return data | changes


def regression_posterior(data, prior=1.0):
    design = np.column_stack([np.ones(data["N"]), data["x"] - data["centre"] * np.mean(data["x"])])
    covariance = np.linalg.inv(design.T @ design + 4 * prior * np.eye(2))
    return covariance @ design.T @ data["y"], covariance


def assert_normal(result, mean, covariance):
    sd, noise = np.sqrt(np.diag(covariance)), result.diagnostics["mcse"].to_numpy()[:2]
    assert (noise < MOST_NOISE * sd).all()
    assert (np.abs(result.table.est[:2] - mean) < 4.5 * noise).all()
    assert (np.abs(result.table.se[:2] - sd) < 4.5 * np.maximum(noise, sd / 50)).all()
