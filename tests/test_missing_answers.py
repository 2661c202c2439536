"""Missing answers in the Ising programs, against sums over all states in NumPy."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from fits import fitted, model
from model.test_unedited import stripped
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import pseudopost_py as pp
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.model import Model

PROGRAMS = ["ising", "ising_full", "ising_network", "ising_network_full"]
NAN = np.nan


def definition(name, x):
    """Return the function from the parameters to each person's log-likelihood."""
    p = x.shape[1]
    states = np.array(list(product([0, 1], repeat=p)))
    pairs = np.prod(states[:, np.triu_indices(p, 1)], axis=1)
    statistics = np.column_stack([states, pairs if "network" in name else pairs.sum(axis=1)])
    agrees = (x[:, None] == states) | np.isnan(x)[:, None]
    fits = agrees.all(axis=2)
    without = [np.delete(agrees, j, axis=2).all(axis=2) for j in range(p)]

    def log_lik(theta):
        chances = special.softmax(statistics @ theta)
        seen = np.log(fits @ chances)
        return seen if "full" in name else sum(seen - np.log(each @ chances) for each in without)

    return log_lik


def with_gaps(x, share=0.1, seed=1):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, NAN, x)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("gaps", ["none", "of every size", "in every row"])
def test_each_person_s_log_lik(name, gaps):
    rng, p = np.random.default_rng(0), 11
    x = rng.integers(0, 2, (30, p)).astype(float)
    for i, row in enumerate(x):
        count = {"none": 0, "of every size": i % (p + 1), "in every row": 1 + i % 3}[gaps]
        row[rng.permutation(p)[:count]] = NAN
    theta = rng.normal(size=p + (55 if "network" in name else 1))
    with Model.open(pp.bundled_path(name), pp.ising_data(x, 0.7)) as opened:
        u = opened.program.unconstrain(theta[None])
        opened.near(u + 0.1 * rng.normal(size=(8, u.size)))
        assert opened.agreement.scale == pytest.approx(0.7)
        assert_allclose(opened.pointwise.at(u)[0], definition(name, x)(theta), atol=1e-9)


@pytest.fixture(scope="module")
def answers():
    x = with_gaps(pp.simulate_ising(400, [-1, -0.5, 0, -1], [0.8, 0, 0.5, 1, -0.5, 0.6], seed=2))
    x[7] = NAN
    return x


@pytest.mark.parametrize("name", PROGRAMS)
def test_adjusting_and_updating(name, answers):
    log_lik, size = definition(name, answers), 10 if "network" in name else 5
    best = optimize.minimize(lambda theta: -log_lik(theta).sum(), np.zeros(size)).x
    scores = optimize.approx_fprime(best, log_lik, 1e-6)
    hessian = -optimize.approx_fprime(
        best, lambda theta: optimize.approx_fprime(theta, log_lik, 1e-5).sum(axis=0), 1e-4
    )
    influence = np.linalg.solve(hessian, scores.T)
    se = np.linalg.norm(influence, axis=1)

    case = fitted(name, pp.ising_data(answers), draws=600)
    assert set(pp.explain_model(case.model, case.data).query("role != 'prior'")["observed"]) == {
        "x"
    }
    assert_allclose(case.adjust(estimator="sandwich", bread="hessian_mle")["se"], se, rtol=2e-3)
    assert_allclose(case.adjust()["se"], se, rtol=0.12)  # The IJ feels the prior a little.
    magnitude = size / np.trace(influence @ scores)
    assert pp.magnitude_adjust(model=case.model, data=case.data) == pytest.approx(magnitude, 2e-3)

    first, last = pp.split_data(case.data, [380, 20], size="n")
    assert (last["x"] == 9).any()
    old, whole = fitted(name, first, draws=600), case.adjust(estimator="naive")
    for given in {"new_data": last}, {"all_data": case.data}:
        new = pp.update_posterior(old.fit, model=old.model, data=first, **given).table
        assert (np.abs(new["est"] - whole["est"].array) < 0.3 * whole["se"].array).all()


@pytest.mark.parametrize("name", ["ising", "ising_network"])
def test_the_model_block_alone_makes_one_unit_of_each_person(name, answers, tmp_path):
    theta = np.random.default_rng(0).normal(size=10 if "network" in name else 5)
    with Model.open(stripped(name, tmp_path), pp.ising_data(answers)) as opened:
        found = opened.pointwise.at(theta[None])[0]
    assert_allclose(found, np.delete(definition(name, answers)(theta), 7))


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_parameter_is_taken_for_a_group_s_effect(name):
    data = pp.ising_data(with_gaps(pp.simulate_ising(50, np.full(9, -3), 0.2)))
    with Model.open(pp.bundled_path(name), data) as opened:
        assert Effects(opened).random() == Effects(opened).fixed(()) == []


def test_only_the_exact_likelihood_is_right_when_answers_are_missing_at_random():
    truth = np.array([-1, -1, -1, 1.5, 1.5, 1.5])
    x = pp.simulate_ising(200_000, truth[:3], truth[3:], seed=1).astype(float)
    x[(x[:, 0] * x[:, 1] == 1) & (np.arange(len(x)) % 4 > 0), 2] = NAN
    rows, counts = np.unique(np.nan_to_num(x, nan=9), axis=0, return_counts=True)
    errors = {}
    for name in PROGRAMS[2:]:
        log_lik = definition(name, np.where(rows == 9, NAN, rows))
        best = optimize.minimize(lambda t, f=log_lik: -counts @ f(t) / len(x), np.zeros(6))
        errors[name] = np.abs(best.x - truth).max()
    assert errors["ising_network_full"] < 0.06 < 0.15 < errors["ising_network"]
    with pytest.warns(pp.PseudopostWarning, match="with a 1 for [ab] skipped c, against 0%"):
        pp.ising_data(pd.DataFrame(x, columns=list("abc")))


def test_completely_random_gaps_seldom_get_a_warning():
    x = pp.simulate_ising(300, np.full(17, -2), 0.2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(100):
            pp.ising_data(with_gaps(x, 0.03, seed))
    assert len(caught) <= 4  # A rate of 1% passes this once in 300 tries.


@pytest.mark.parametrize(
    ("name", "x", "said"),
    [
        ("ising_network", [[1] * 15, [0, 1] + [9] * 13], "Row 2 has 13 missing answers"),
        ("ising_network_full", np.zeros((3, 40), int), "limited to 24 items"),
        ("ising_network_full", [[1] + [9] * 23] * 17, "Leave out the items"),
        *[(name, [[0, 1], [1, 2]], "or 9 for a missing answer, but row 2") for name in PROGRAMS],
    ],
)
def test_the_programs_refuse(name, x, said):
    data = {"n": len(x), "p": len(x[0]), "x": x, "magnitude_adj": 1, "use_priors": 1}
    with pytest.raises(RuntimeError, match=said):
        model(name).sample(data, chains=1, show_progress=False)


def test_a_common_coupling_has_no_limit_on_items_or_gaps():
    x = with_gaps(pp.simulate_ising(100, np.full(40, -1.5), 0.05), 0.5)
    for name in PROGRAMS[:2]:
        with Model.open(pp.bundled_path(name), pp.ising_data(x)) as opened:
            found = opened.pointwise.at(np.append(np.full(40, -1.5), 0)[None])[0]
        assert_allclose(found, np.nansum(special.log_expit(-1.5 * (2 * x - 1)), axis=1))


@pytest.mark.parametrize(
    "x",
    [
        [[0, None], [1, 1]],
        [[False, pd.NA], [True, 1.0]],
        np.array([[0, NAN], [1, 1]]),
        np.ma.masked_equal([[0, -99], [1, 1]], -99),
        *[
            pd.DataFrame([[0, None], [1, 1]]).astype(dtype)
            for dtype in ("Int64", "boolean", "Float64", "category", "int8[pyarrow]", object)
        ],
        pd.DataFrame({"a": [False, True], "b": pd.array([None, 1], "Int64")}),
    ],
)
def test_every_way_to_write_a_gap(x):
    assert_array_equal(pp.ising_data(x)["x"], [[0, 9], [1, 1]])


@pytest.mark.parametrize(
    ("x", "said"),
    [
        ([[0, 1], [9, 1]], "is 9 in row 2, column 1. .* NaN"),
        ([[0, "yes"]], "is 'yes' in row 1, column 2"),
        (np.array([["0", "1"]]), "is '0' in row 1, column 1"),
        ([[0, np.inf]], "is inf in row 1, column 2"),
        (pd.DataFrame({"a": [0, None], "b": [1, 3]}, dtype="Int64"), r"3 in row 2, column 2 \(b\)"),
        ([[0, 1], [1]], "rows of one length"),
        ([0, 1], "shape"),
    ],
)
def test_bad_answers(x, said):
    with pytest.raises(pp.InputError, match=said):
        pp.ising_data(x)
