"""Missing answers in an Ising network: bias, coverage of nominal 90% intervals, and cost.

python benchmarks/missing.py methods [replications] [mechanism ...]   five estimators, in NumPy
python benchmarks/missing.py stan [replications]   the bundled programs, adjusted by default
python benchmarks/missing.py cost   the time of one gradient
"""

import sys
import tempfile
import warnings
from functools import partial
from itertools import product

import cmdstanpy
import numpy as np
import pandas as pd
from scipy import optimize, sparse, special, stats
from threadpoolctl import threadpool_limits
from timing import shortest

import pseudopost_py as pp
from pseudopost_py.model.model import Model
from pseudopost_py.stan.target import Target, Term

ITEMS, PEOPLE = 6, 1000
FIRST, SECOND = np.triu_indices(ITEMS, 1)
# A ring of strong couplings and one negative chord; the other eight pairs are not coupled.
COUPLINGS = 1.2 * np.isin(SECOND - FIRST, (1, 5)) - 0.6 * ((FIRST == 1) & (SECOND == 4))
TRUTH = np.concatenate([np.linspace(-1.6, -1.0, ITEMS), COUPLINGS])

# With so few items every complete row (a state), and every row with gaps, can be listed.
GAP = 2
STATES = np.array(list(product((0, 1), repeat=ITEMS)))
ROWS = np.array(list(product((0, 1, GAP), repeat=ITEMS)))
SKIPPED = ROWS == GAP
FITS = ((ROWS[:, None] == STATES) | SKIPPED[:, None]).all(axis=2).astype(float)
SUM_OVER_FITS = sparse.csr_array(FITS)
COMPLETE = sparse.csr_array(FITS * ~SKIPPED.any(axis=1, keepdims=True))
STATISTICS = np.column_stack([STATES, STATES[:, FIRST] * STATES[:, SECOND]])
# For each row and item, the row with that answer hidden; for each state, that answer reversed.
HIDDEN = np.arange(len(ROWS))[:, None] + (GAP - ROWS) * 3 ** np.arange(ITEMS)[::-1]
REVERSED = np.arange(len(STATES))[:, None] ^ 2 ** np.arange(ITEMS)[::-1]
CONTRASTS = 1.0 * (STATISTICS[:, None] - STATISTICS[REVERSED])
LESS_HIDDEN = sparse.csr_array(ITEMS * np.eye(len(ROWS)) - np.eye(len(ROWS))[HIDDEN].sum(axis=1))


def independently(chances):
    """P(row | state), if each item is skipped with its own chance in each state."""
    return FITS * np.where(SKIPPED[:, None], chances, 1 - chances).prod(axis=2)


def quitting():
    """P(row | state), if people grow likelier to stop with each symptom that they report."""
    hazard = special.expit(-4 + np.cumsum(STATES, axis=1))[:, :-1]
    reached = np.column_stack([np.ones(len(STATES)), np.cumprod(1 - hazard, axis=1)])
    stopped = reached * np.column_stack([hazard, np.ones(len(STATES))])
    answered = (~SKIPPED).sum(axis=1)
    in_order = (np.diff(SKIPPED.astype(int)) >= 0).all(axis=1) & (answered > 0)
    return FITS * in_order[:, None] * stopped.T[answered - 1]


MECHANISMS = {
    "MCAR": independently(np.full(STATES.shape, 0.08)),
    "MAR, skipping": independently(
        np.where(STATES[:, :1] & STATES[:, 1:2], 0.3, 0.04) * (np.arange(ITEMS) > 1)
    ),
    "MAR, screening": independently(np.where(STATES[:, :1], 0.02, 0.5) * (np.arange(ITEMS) > 2)),
    "MAR, quitting": quitting(),
    "not at random": independently(np.where(STATES, 0.14, 0.02)),
}


def row_chances(mechanism):
    return MECHANISMS[mechanism] @ special.softmax(STATISTICS @ TRUTH)


def given_row(values, log_weights):
    """Average `values` over the states that fit each row."""
    weights = np.exp(log_weights - log_weights.max())[:, None]
    return SUM_OVER_FITS @ (weights * values) / (SUM_OVER_FITS @ weights)


def pseudo_scores(theta):
    return np.einsum("sj,sjk->sk", special.expit(-CONTRASTS @ theta), CONTRASTS)


def complete_rows(theta):
    return COMPLETE @ pseudo_scores(theta)


def gaps_as_parameters(theta):
    """The pseudo-likelihood itself, summed over the missing answers."""
    return given_row(pseudo_scores(theta), special.log_expit(CONTRASTS @ theta).sum(axis=1))


def ising_network(theta):
    means = given_row(STATISTICS, STATISTICS @ theta)
    return LESS_HIDDEN @ means


def expected_pseudo_score(theta):
    """Unbiased under MAR, but the gradient of no function, so Stan cannot have it as a target."""
    return given_row(pseudo_scores(theta), STATISTICS @ theta)


def ising_network_full(theta):
    means = given_row(STATISTICS, STATISTICS @ theta)
    return means - means[-1]  # The last row has no answers.


SCORES = complete_rows, gaps_as_parameters, ising_network, expected_pseudo_score, ising_network_full


def solve(scores, counts):
    """Return the root of the summed scores, and its sandwich SEs."""

    def total(theta):
        return counts @ scores(theta)

    found = optimize.root(total, TRUTH)
    assert np.abs(found.fun).max() < 1e-3, found.message
    influence = np.linalg.solve(optimize.approx_fprime(found.x, total), scores(found.x).T)
    return found.x, np.sqrt(influence**2 @ counts)


def summary(errors, covered):
    return {
        "rmse": np.sqrt(np.mean(np.square(errors)[:, ITEMS:])),
        "coverage": 100 * np.mean(covered),
        "worst coverage": 100 * np.mean(covered, axis=0).min(),
    }


def methods(replications="200", *mechanisms):
    """Bias is the largest in an infinite sample, and rmse that of the couplings."""
    for mechanism in mechanisms or MECHANISMS:
        chances, table = row_chances(mechanism), {}
        samples = np.random.default_rng(1).multinomial(PEOPLE, chances, int(replications))
        for scores in SCORES:
            if scores is gaps_as_parameters and mechanism != "MCAR":
                continue  # It is wrong even there, and elsewhere may have no maximum.
            bias = np.abs(solve(scores, chances)[0] - TRUTH)
            est, se = np.swapaxes([solve(scores, counts) for counts in samples], 0, 1)
            table[scores.__name__] = {
                "threshold bias": bias[:ITEMS].max(),
                "coupling bias": bias[ITEMS:].max(),
                **summary(est - TRUTH, np.abs(est - TRUTH) < stats.norm.ppf(0.95) * se),
            }
        print(f"\n{mechanism}: {chances @ SKIPPED.any(axis=1):.0%} of rows are incomplete")
        print(pd.DataFrame(table).T.round(3).to_string(), flush=True)


def stan(replications="10"):
    for mechanism, name in product(list(MECHANISMS)[:2], ("ising_network", "ising_network_full")):
        model, errors, covered = pp.bundled_model(name), [], []
        for seed in range(int(replications)):
            rows = np.random.default_rng(seed).choice(len(ROWS), PEOPLE, p=row_chances(mechanism))
            data = pp.ising_data(np.where(SKIPPED, np.nan, ROWS)[rows])
            with tempfile.TemporaryDirectory() as folder:
                fit = model.sample(
                    data,
                    chains=1,
                    iter_warmup=200,
                    iter_sampling=400,
                    seed=seed,
                    output_dir=folder,
                    show_progress=False,
                )
                table = pp.adjust_pseudo_posterior(fit, model=model, data=data)
            errors.append(table["est"] - TRUTH)
            covered.append((table["lo"] <= TRUTH) & (table["hi"] >= TRUTH))
        error = 100 * stats.sem(np.mean(covered, axis=1))
        found = pd.Series(summary(errors, covered) | {"error of coverage": error})
        print(mechanism, name, found.round(3).to_dict(), flush=True)


def cost():
    """Milliseconds a gradient for 300 people; with gaps, 40% of them skip 1 to 10 items."""
    rng, table = np.random.default_rng(1), {}
    for p, gaps in product((10, 17, 20, 24), (False, True)):
        x = pp.simulate_ising(300, np.full(p, -2.0), 3 / p, rng).astype(float)
        for row in x[: 120 * gaps]:
            row[rng.permutation(p)[: min(rng.geometric(0.45), 10)]] = np.nan
        for name in "ising", "ising_full", "ising_network", "ising_network_full":
            with Model.open(pp.bundled_path(name), pp.ising_data(x)) as model:
                program = model.program
                target, u = Target([Term(program)]), rng.normal(0, 0.1, (2, program.size))
                (seconds,) = shortest(partial(target.gradient, u), repeats=25)
                table.setdefault((p, gaps), {})[name] = 1000 * seconds / len(u)
    print(pd.DataFrame(table).T.rename_axis(["items", "gaps"]).round(3).to_string())


if __name__ == "__main__":
    cmdstanpy.disable_logging()
    warnings.simplefilter("ignore", pp.PseudopostWarning)
    with threadpool_limits(1):
        {"methods": methods, "stan": stan, "cost": cost}[sys.argv[1]](*sys.argv[2:])
