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
from pseudopost_py.language.reading import read
from pseudopost_py.model.compiling import load_program
from pseudopost_py.stan import cache, install
from pseudopost_py.stan.source import as_source, read_source

COMPILE = (
    "import logging, sys, pseudopost_py as pp; logging.basicConfig(level='INFO');"
    "pp.compile_model(sys.argv[1])"
)


class Compiled(Exception):
    pass


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache, in a path that make could not handle, holding copies of the bridge and of `glm`."""
    source, folder = as_source(model("glm")), tmp_path / "my caché"
    evaluator = cache.Executable(read(source, None).fine.source, evaluator=True)
    for (entry,) in (
        evaluator.entry,
        evaluator.bridge,
        cache.Executable(source, evaluator=False).entry,
    ):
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
    assert sum("later uses come from the cache" in log for log in logs) == 1
    assert list(file.parent.iterdir()) == [file]
    assert pp.compile_model(file).sample(chains=1, show_progress=False).x.min() > 2
    with load_program(file) as program:
        assert program.constrain(np.zeros((1, 1))).item() == 3


def test_a_second_use_compiles_nothing_whatever_the_form(own_cache, no_compiling, tmp_path):
    copy = shutil.copytree(PROGRAMS, tmp_path / "moved") / "glm.stan"
    first = pp.compile_model(copy)
    shutil.copy(first.exe_file, copy.with_suffix(""))
    plain = CmdStanModel(stan_file=copy, exe_file=copy.with_suffix(""))
    for form in first, plain, str(copy):
        assert cache.sampler(as_source(form)).exe_file == first.exe_file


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
    evaluator = cache.evaluator(read(source, None).fine.source)
    whole = evaluator.read_bytes()
    evaluator.write_bytes(whole[:1000])
    assert len(cache.evaluator(read(source, None).fine.source).read_bytes()) == len(whole)
    cache.Executable(source, evaluator=False).path.write_bytes(b"")
    monkeypatch.setattr(cache, "_make", lambda *_: pytest.fail("rebuilding", pytrace=False))
    with pytest.raises(pytest.fail.Exception, match="rebuilding"):
        cache.sampler(source)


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


def test_errors_name_the_included_file_and_its_line(tmp_path):
    (tmp_path / "main.stan").write_text(
        "// #include nothing.stan\nfunctions {\n#include part.stan\n}\ndata { int k; }\n"
        "parameters { real x; }\nmodel {\n  x ~ normal(pick(k), 1);\n  1 ~ poisson(-k);\n}"
    )
    part = "// Two lines\n// of comment.\nreal pick(int k) {\n  return [1, 2][k];\n}"
    (tmp_path / "part.stan").write_text(part.replace("[k]", "[j]"))
    with pytest.raises(pp.StanError, match=r"part\.stan', line 4"):
        pp.compile_model(tmp_path / "main.stan")
    (tmp_path / "part.stan").write_text(part)
    compiled = pp.compile_model(tmp_path / "main.stan")
    with pytest.raises(RuntimeError, match=r"'part\.stan', line 4"):
        compiled.sample({"k": 3}, chains=1, show_progress=False)
    for k, place in (3, r"'part\.stan', line 4"), (1, r"'main\.stan', line 9"):
        with pytest.raises(pp.ComputationError, match=place):
            pp.explain_model(compiled, {"k": k})


def test_a_user_header_works_and_its_first_error_is_shown(tmp_path):
    (file := tmp_path / "external.stan").write_text(
        "functions { real half(real x); } data { vector[3] y; } parameters { real x; }"
        "model { y ~ normal(half(x), 1); }"
    )
    code = "template <typename T> T half(const T& x, std::ostream*) { return x / 2; }\n"
    (header := tmp_path / "half.hpp").write_text(code)
    compiled, data = pp.compile_model(file, user_header=header), {"y": [0, 1, 2]}
    fit = compiled.sample(data, chains=1, seed=1, show_progress=False)
    found = pp.pointwise_log_lik(fit, model=compiled, data=data)[:, 0]
    np.testing.assert_allclose(found, -(fit.x**2) / 8 - np.log(2 * np.pi) / 2)
    header.write_text("\nint first = unknown_name;\n" + "int again = also_unknown;\n" * 200)
    with pytest.raises(pp.StanError, match=r"stan:\n\S*user_header.hpp:2:.*unknown_name"):
        pp.compile_model(file, user_header=header)


def test_clang_is_given_no_precompiled_header_under_other_options(tmp_path):
    (file := tmp_path / "options.stan").write_text("parameters { real x; }")
    (clang := tmp_path / "clang++").write_text('#!/bin/sh\necho "$@" > "$0.asked"\nexit 1\n')
    clang.chmod(0o755)
    with pytest.raises(pp.StanError, match="could not build"):
        cache.sampler(read_source(file, cpp_options={"CXX": clang, "STAN_THREADS": True}))
    asked = (tmp_path / "clang++.asked").read_text()
    assert "-DSTAN_THREADS" in asked and "options.hpp" in asked and "-include-pch" not in asked
