"""Shards on a real cluster: separate processes with a compile cache of their own, on loopback."""

import os
import signal
import threading
import time

import pytest
from updating.cases import assert_exact, conjugate_data, model

import pseudopost_py as pp
from pseudopost_py.sampling.parallel import run_tasks

distributed = pytest.importorskip("distributed")
DATA = conjugate_data(600)
SHARDS = pp.split_data(DATA, 6, size="N")


@pytest.fixture(scope="module")
def cache(request, tmp_path_factory):
    """Kept between runs where pytest has a cache, since it takes a minute to fill."""
    kept = getattr(request.config, "cache", None)
    root = kept.mkdir("dask-workers") if kept else tmp_path_factory.mktemp("dask-workers")
    return str(root)


@pytest.fixture(scope="module")
def client(cache, tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = distributed.LocalCluster(
        n_workers=2,
        env={"PSEUDOPOST_CACHE": cache},
        threads_per_worker=1,
        memory_limit=0,
        local_directory=str(tmp_path_factory.mktemp("dask")),
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )
    with cluster, distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def test_workers_compile_for_themselves_and_give_the_same_draws(client, cache):
    result = pp.fit_shards(SHARDS, model=model("conjugate"), executor=client.get_executor())
    assert_exact(result, DATA)
    assert result.draws.equals(pp.fit_shards(SHARDS, model=model("conjugate")).draws)
    assert list(client.run(os.getenv, "PSEUDOPOST_CACHE").values()) == [cache, cache]
    assert any(name.startswith("conjugate-") for name in os.listdir(cache))  # noqa: PTH208


def test_a_killed_worker_loses_no_shard(client):
    address, pid = next(iter(client.run(os.getpid).items()))
    done, killed = threading.Event(), []

    def kill_when_busy():
        while not done.is_set() and not client.processing().get(address):
            time.sleep(0.005)
        if not done.is_set():
            os.kill(pid, signal.SIGKILL)
            killed.append(pid)

    killer = threading.Thread(target=kill_when_busy)
    killer.start()
    try:
        result = pp.fit_shards(SHARDS, model=model("conjugate"), executor=client)
    finally:
        done.set()
        killer.join()
    assert killed
    assert result.draws.equals(pp.fit_shards(SHARDS, model=model("conjugate")).draws)


def test_a_shard_that_fails_on_a_worker_is_named(client):
    with pytest.raises(pp.ComputationError, match="Shard 2 of 3 failed"):
        run_tasks(int, ["1", "two", "3"], executor=client, name="Shard")
