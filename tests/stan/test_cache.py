"""The compile cache and the search for CmdStan."""

import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from cmdstanpy import CmdStanModel
from fits import PROGRAMS, model

import pseudopost_py as pp
from pseudopost_py.stan import cache, install
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import as_source

COMPILE = (
    "import logging, sys, pseudopost_py as pp; logging.basicConfig(level='INFO');"
    "pp.compile_model(sys.argv[1])"
)


class Compiled(Exception):
    pass


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache, in a path that make could not handle, holding copies of the bridge and of `glm`."""
    built, folder = cache.build(as_source(model("glm"))), tmp_path / "my caché"
    for entry in built.sampler.parent, cache.cache_folder() / built.evaluator.stem:
        shutil.copytree(entry, folder / entry.name)
    monkeypatch.setenv("PSEUDOPOST_CACHE", str(folder))
    return folder


@pytest.fixture
def no_compiling(monkeypatch):
    def refuse(*_):
        raise Compiled

    monkeypatch.setattr(cache, "_make", refuse)


def test_interrupted_and_simultaneous_compiles_leave_one_good_entry(own_cache, tmp_path):
    file = tmp_path / "user files" / "my model.stan"
    file.parent.mkdir()
    file.write_text("parameters { real<lower=2> x; } model { x ~ normal(0, 1); }")
    command = [sys.executable, "-c", COMPILE, file]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
        family = []
        while not any("++" in process.name() or "cc1" in process.name() for process in family):
            assert first.poll() is None
            time.sleep(0.2)
            family = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(signal.SIGINT)
    alive = psutil.wait_procs(family, timeout=5)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)

    pair = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    logs = [process.communicate()[1] for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert sum("Compiling" in log for log in logs) == 1
    assert list(file.parent.iterdir()) == [file]
    assert pp.compile_model(file).sample(chains=1, show_progress=False).x.min() > 2
    with Program(file) as program:
        assert program.constrain(np.zeros((1, 1))).item() == 3


def test_a_second_use_compiles_nothing_whatever_the_form(own_cache, no_compiling, tmp_path):
    copy = shutil.copytree(PROGRAMS, tmp_path / "moved") / "glm.stan"
    first = pp.compile_model(copy)
    shutil.copy(first.exe_file, copy.with_suffix(""))
    plain = CmdStanModel(stan_file=copy, exe_file=copy.with_suffix(""))
    for form in first, plain, str(copy):
        assert str(cache.build(as_source(form)).sampler) == first.exe_file


def test_an_edited_include_or_another_cmdstan_is_compiled_anew(
    own_cache, no_compiling, tmp_path, monkeypatch
):
    folder = shutil.copytree(PROGRAMS, tmp_path / "edited")
    part = folder / "parts" / "glm.stan"
    part.write_text(part.read_text().replace("-0.5", "-0.6"))
    with pytest.raises(Compiled):
        pp.compile_model(folder / "glm.stan")
    with pytest.raises(Compiled):
        pp.compile_model(PROGRAMS / "glm.stan", cpp_options={"STAN_THREADS": True})
    newer = install.find_cmdstan()._replace(version=(3, 0, 0))
    monkeypatch.setattr(cache, "find_cmdstan", lambda: newer)
    with pytest.raises(Compiled):
        pp.compile_model(PROGRAMS / "glm.stan")


def test_a_damaged_entry_is_rebuilt(own_cache, monkeypatch):
    source = as_source(PROGRAMS / "glm.stan")
    built = cache.build(source)
    whole = built.evaluator.read_bytes()
    built.evaluator.write_bytes(whole[:1000])
    assert len(cache.build(source).evaluator.read_bytes()) == len(whole)
    built.sampler.write_bytes(b"")
    monkeypatch.setattr(cache, "_make", lambda *_: pytest.fail("rebuilding", pytrace=False))
    with pytest.raises(pytest.fail.Exception, match="rebuilding"):
        cache.build(source)


def test_an_unwritable_cache_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PSEUDOPOST_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(pp.StanError, match="PSEUDOPOST_CACHE"):
        pp.compile_model(PROGRAMS / "glm.stan")


def test_a_compile_error_carries_stans_message(own_cache, tmp_path):
    (tmp_path / "bad.stan").write_text("parameters { real x; }\nmodel { x ~ normal(0, sdd); }")
    with pytest.raises(pp.StanError, match=r"(?s)bad\.stan.*line 2.*sdd"):
        pp.compile_model(tmp_path / "bad.stan")
    with pytest.raises(pp.InputError, match=r"Cannot read .*absent\.stan"):
        pp.compile_model(tmp_path / "absent.stan")


def test_no_cmdstan_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(pp.StanError, match="pseudopost install-cmdstan"):
        pp.bundled_model("ising")
    subprocess.run([sys.executable, "-c", "from pseudopost_py import *"], check=True)
    assert not (tmp_path / ".cmdstan").exists()


def test_installing_does_nothing_if_cmdstan_is_there(monkeypatch, tmp_path):
    monkeypatch.setattr(install, "_install", lambda _: pytest.fail("installed"))
    assert pp.install_cmdstan() == install.find_cmdstan().path
    monkeypatch.setenv("CMDSTAN", str(tmp_path))
    with pytest.raises(pp.StanError, match="Unset or correct"):
        pp.install_cmdstan()


def test_unknown_bundled_names_list_the_known():
    with pytest.raises(pp.InputError, match="ising, ising_full"):
        pp.bundled_model("potts")
