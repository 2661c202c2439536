"""The evaluator against CmdStan and densities derived on paper, and its processes' lives."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from fits import NORMAL_UNIT, fitted, glm_data, heteroskedastic, model
from numpy.testing import assert_allclose, assert_array_equal

import pseudopost_py as pp
from pseudopost_py.stan.program import Program, RejectedRow, row_seeds
from pseudopost_py.stan.target import Factor, Target, Term

X, Y = heteroskedastic(n=50)
DATA = glm_data(X, Y, extras=1, cutoff=-5.0)
POINTS = np.random.default_rng(0).normal(size=(3000, 4))


def evaluators(owner=None):
    children = psutil.Process(owner).children(recursive=True)
    return [child for child in children if child.name().startswith("bridge-")]


@pytest.fixture
def program():
    with Program(model("glm"), DATA) as opened:
        yield opened


@pytest.mark.parametrize("jacobian", [True, False])
def test_gradient_equals_cmdstans(program, jacobian):
    u = POINTS[0]
    point = {"beta": u[:3], "sigma": np.exp(u[3:])}
    expected = model("glm").log_prob(point, DATA, jacobian=jacobian, sig_figs=17).to_numpy()[0]
    value, gradient = Target([Term(program, jacobian=jacobian)]).gradient(u[None])
    assert_allclose([*value, *gradient[0]], expected, rtol=1e-12)


def test_constraining_and_unconstraining(program):
    values = program.constrain(POINTS)
    assert_allclose(values, np.column_stack([POINTS[:, :3], np.exp(POINTS[:, 3])]))
    assert_allclose(program.unconstrain(values), POINTS, atol=1e-12)


def test_a_rejected_row_fails_alone_with_stans_message(program):
    points = POINTS[:100] / 10
    points[70, 0] = -6
    target = Target([Term(program)])
    assert list(np.flatnonzero(np.isinf(target.log_density(points, strict=False)))) == [70]
    with pytest.raises(RejectedRow, match=r"point 71: beta\[1\] is below the cutoff"):
        target.log_density(points)


def test_seeds_fix_generated_quantities_whatever_the_workers(program, monkeypatch):
    column, seeds = program.names.select("y_new"), row_seeds(0, len(POINTS))
    noise = program.constrain(POINTS, column, seeds=seeds)[:, 0] - POINTS[:, 0]
    assert noise.std() == pytest.approx(1, abs=4 / np.sqrt(6000))
    assert np.ptp(program.constrain(POINTS, column)[:, 0] - POINTS[:, 0]) < 1e-12
    monkeypatch.setenv("PSEUDOPOST_WORKERS", "1")
    assert_array_equal(program.constrain(POINTS, column, seeds=seeds)[:, 0] - POINTS[:, 0], noise)


def test_data_can_vary_by_row(program):
    varying = program.with_data({}, varying=["magnitude_adj", "X"])
    given = np.array([[0.5, *X.ravel("F")], [2.0, *(X + 1).ravel("F")]])
    fixed = [
        program.with_data({"magnitude_adj": 0.5}),
        program.with_data({"magnitude_adj": 2.0, "X": X + 1}),
    ]
    expected = [Target([Term(each)]).log_density(POINTS[:1])[0] for each in fixed]
    assert_allclose(Target([Term(varying)]).log_density(POINTS[[0, 0]], given=given), expected)


def test_nuts_on_a_weighted_sum_with_a_factor_and_a_held_coordinate():
    with Program(model("glm"), glm_data(X, Y, NORMAL_UNIT, use_priors=0)) as flat:
        free, prior = np.array([0, 2]), np.array([[30.0, 10], [10, 20]])
        target = Target([Term(flat, 0.5)], Factor(free, np.array([1.0, -1]), prior), free)
        chains = target.sample(
            np.full((4, 3), 2.0), seeds=row_seeds(0, 4), draws=2000, warmup=200, adapt_metric=True
        )
    covariance = np.linalg.inv(0.5 * X[:, free].T @ X[:, free] + prior)
    mean = covariance @ (0.5 * X[:, free].T @ (Y - 2 * X[:, 1]) + prior @ [1, -1])
    draws, sd = chains.draws.reshape(-1, 2), np.sqrt(np.diag(covariance))
    assert (np.abs(draws.mean(axis=0) - mean) < 4 * sd / np.sqrt(3000)).all()
    assert_allclose(draws.std(axis=0), sd, rtol=4 / np.sqrt(2 * 3000))


def test_small_jobs_start_one_process_and_closing_ends_it():
    before = len(evaluators())
    with Program(model("glm"), DATA) as small:
        small.constrain(POINTS[:2])
        assert len(evaluators()) == before + 1
    assert len(evaluators()) == before
    assert small.constrain(POINTS[:1])[0, 0] == POINTS[0, 0]
    del small
    gc.collect()
    assert len(evaluators()) == before


def test_an_evaluator_killed_mid_call_is_named_and_replaced(program):
    before = evaluators()
    target = Target([Term(program)])
    target.log_density(POINTS[:1])
    victim = next(process for process in evaluators() if process not in before)
    threading.Timer(0.3, victim.kill).start()
    with pytest.raises(pp.StanError, match="evaluator died"):
        target.sample(POINTS[:2], seeds=[1, 2], draws=1, warmup=10**8)
    assert evaluators() == before
    assert np.isfinite(target.log_density(POINTS[:1])).all()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_busy_evaluators_end_with_their_owner(program, ending):
    script = (
        "import pickle, sys;"
        "target, x = pickle.load(sys.stdin.buffer);"
        "target.sample(x, seeds=[1, 2], draws=1, warmup=10**8)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as owner:
        owner.stdin.write(pickle.dumps((Target([Term(program)]), POINTS[:2])))
        owner.stdin.close()
        while not any(sum(process.cpu_times()[:2]) > 0.1 for process in evaluators(owner.pid)):
            assert owner.poll() is None
            time.sleep(0.05)
        busy = evaluators(owner.pid)
        owner.send_signal(ending)
    alive = psutil.wait_procs(busy, timeout=5)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_threads_can_share_a_program(program):
    target = Target([Term(program)])
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(target.log_density, np.split(POINTS, 30)))
    assert_array_equal(np.concatenate(parts), target.log_density(POINTS))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_process_pool_leaves_the_parents_evaluators_alone(program, start):
    target = Target([Term(program)])
    expected = target.log_density(POINTS)
    with ProcessPoolExecutor(2, multiprocessing.get_context(start)) as pool:
        assert_array_equal(
            np.concatenate(list(pool.map(target.log_density, np.split(POINTS, 4)))), expected
        )
    assert_array_equal(target.log_density(POINTS), expected)


@pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
def test_a_thousand_calls_leak_no_process_handle_or_memory():
    case = fitted("glm", glm_data(X[:20], Y[:20]), draws=100)
    me, usage = psutil.Process(os.getpid()), []
    for calls in 50, 1000:
        for _ in range(calls):
            pp.adjust_pseudo_posterior(case.fit, model=case.model, data=case.data)
        gc.collect()
        usage.append(np.array([len(me.children()), me.num_fds(), me.memory_info().rss]))
    assert (usage[1] - usage[0] <= [0, 0, 20e6]).all()


def test_parameters_are_reported_without_running_the_generated_quantities(program):
    point = np.array([[1e9, 0, 0, 0]])  # Far too high a rate for `poisson_rng`.
    assert program.constrain(point, program.names.select(["beta", "total"]))[0, -1] == 1e9
    with pytest.raises(RejectedRow, match="poisson_rng"):
        program.constrain(point, program.names.select("log_lik"))
