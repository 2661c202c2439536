import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import pseudopost_py as pp
from pseudopost_py.files import write_atomically
from pseudopost_py.sampling.parallel import run_tasks
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.stan.workers import cores

STARTED = []


def allowed_cores(_):
    return cores()


def sample_without_end(program):
    size = program.size
    STARTED.append(program.pool._workers[0].process)
    Target([Term(program)]).sample(np.zeros((1, size)), seeds=1, draws=1, warmup=10**9)


def spawned():
    return ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("make", [ThreadPoolExecutor, spawned])
def test_results_come_in_order_and_a_failure_is_named(make):
    with make() as executor:
        assert run_tasks(abs, range(-5, 0), executor=executor) == [5, 4, 3, 2, 1]
        with pytest.raises(pp.ComputationError, match="Shard 2 of 3 failed: ValueError"):
            run_tasks(int, ["1", "two", "3"], executor=executor, name="Shard")


def test_a_dead_process_is_an_error():
    with spawned() as executor, pytest.raises(pp.ComputationError, match="Task 1 of 1 failed"):
        run_tasks(os._exit, [1], executor=executor)


def test_tasks_share_out_the_cores(monkeypatch):
    monkeypatch.setenv("PSEUDOPOST_WORKERS", "6")
    assert run_tasks(allowed_cores, range(2)) == [3, 3]
    assert run_tasks(allowed_cores, range(7)) == [1] * 7
    assert run_tasks(allowed_cores, []) == []
    with ThreadPoolExecutor(2) as executor:
        assert run_tasks(allowed_cores, range(2), executor=executor) == [1, 1]


def test_something_else_is_no_executor():
    with pytest.raises(pp.InputError, match="Executor"):
        run_tasks(abs, [1], executor=4)


def test_ctrl_c_ends_the_evaluators():
    def interrupt():
        while not STARTED:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    program = Program(pp.bundled_path("ising"), pp.ising_data(pp.bundled_data("ptsd")))
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run_tasks(sample_without_end, [program] * 4)
    assert all(process.wait(10) is not None for process in STARTED)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    write_atomically(tmp_path / "a.txt", "σ")
    assert (tmp_path / "a.txt").read_text("utf-8") == "σ"
    (tmp_path / "folder").mkdir()
    with pytest.raises(pp.InputError, match="Cannot write"):
        write_atomically(tmp_path / "folder", "x")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.txt", "folder"]
