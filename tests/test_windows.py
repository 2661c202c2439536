"""Windows, as far as another system can pretend to be it: no POSIX calls, and no CmdStan."""

import subprocess
import sys

import pandas as pd
from draws.forms import write_chains

import pseudopost_py as pp

PRETEND = """
import os, pkgutil, signal, sys
from importlib import import_module

# These choose their own code for Windows, which cannot run here.
import asyncio, concurrent.futures.process, subprocess, uuid
import chardet, cmdstanpy, filelock, matplotlib.pyplot, pandas, platformdirs, pyarrow.compute
import scipy.stats, threadpoolctl, tqdm.auto

threadpoolctl.ThreadpoolController._load_libraries = lambda self: None
for name in "fcntl grp posix pty pwd resource termios".split():
    sys.modules[name] = None
for name in (
    "chown fchown fork getgid getuid geteuid killpg mkfifo register_at_fork sched_getaffinity "
    "setsid sysconf uname"
).split():
    if hasattr(os, name):
        delattr(os, name)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE alarm pthread_kill".split():
    delattr(signal, name)
sys.platform = "win32"

import pseudopost_py as pp
from pseudopost_py.cli import main
from pseudopost_py.draws import from_files

for module in pkgutil.walk_packages(pp.__path__, "pseudopost_py."):
    if not module.name.endswith("__main__"):
        import_module(module.name)

from_files.STREAM_ABOVE = 1
for _ in "new", "replaced":
    outputs = ["--output", "a.csv", "--output", "a.tex", "--output", "a.html"]
    assert main(["adjust", "out/*.csv", "--params", "B", *outputs]) == 0
assert main(["adjust", "out", "--cluster", "ids.csv:site"]) == 0
assert main(["check", "out"]) == 0

for command in "install-cmdstan", "example ptsd", "explain --model m.stan --data d.json":
    assert main(command.split()) == 2
assert main("adjust out --model m.stan --data d.json".split()) == 2
assert main("cut --model m.stan --data d.json --suspect y".split()) == 2
assert main("update out --model m.stan --new-data d.json".split()) == 2
"""


def test_saved_draws_are_adjusted_and_a_model_asks_for_wsl(tmp_path):
    paths = write_chains(tmp_path / "out")
    (tmp_path / "ids.csv").write_text("site;y\n" + "".join(f"é{i // 2};0,5\n" for i in range(30)))
    (tmp_path / "m.stan").write_text("parameters { real x; } model { x ~ normal(0, 1); }")
    (tmp_path / "d.json").write_text("{}")
    done = subprocess.run(
        [sys.executable, "-c", PRETEND], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Run it under WSL") == 6, done.stderr
    expected = pp.adjust_pseudo_posterior(paths, "B")["se"]
    pd.testing.assert_series_equal(pd.read_csv(tmp_path / "a.csv")["se"], expected)
    assert "data:image/" in (tmp_path / "a.html").read_text()
