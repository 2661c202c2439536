"""The download of CmdStan, from a notebook's running event loop. Nothing is really downloaded."""

import asyncio
import signal
import threading

import pytest

import pseudopost_py as pp
from pseudopost_py.stan import install


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setattr(install, "_usable", lambda: None)


def test_the_download_runs_inside_an_event_loop(monkeypatch):
    async def download(prefix):
        await asyncio.sleep(0)
        raise OSError(f"no room in {prefix.name}")

    async def cell():
        pp.install_cmdstan()

    monkeypatch.setattr(install, "_download", download)
    with pytest.raises(pp.StanError, match="no room in conda-forge"):
        asyncio.run(cell())


def test_ctrl_c_stops_the_download(monkeypatch):
    ended = []

    async def download(prefix):
        try:
            await asyncio.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            ended.append(prefix.name)

    monkeypatch.setattr(install, "_download", download)
    with pytest.raises(KeyboardInterrupt):
        pp.install_cmdstan()
    assert ended == ["conda-forge"]
