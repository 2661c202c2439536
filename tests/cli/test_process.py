"""What only a process of its own can show."""

import os
import shlex
import signal
import subprocess
import sys
from glob import glob
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pseudopost_py.cli.commands import COMMANDS


def messages(stderr):
    """The lines without those of progress, which appear or not by the machine's speed."""
    return [line for line in stderr.splitlines() if line.strip() and not line.startswith("[")]


def test_bare_csv_files_need_no_cmdstan_and_no_compiler(spawn, folder):
    bare = {"HOME": str(folder), "PATH": "", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    process = spawn("adjust", *Path("out").glob("*.csv"), env=bare, python=["-X", "importtime"])
    out, imports = process.communicate()
    assert process.returncode == 0
    rows = {row[0]: row for row in map(str.split, out.split("\n\n")[0].splitlines()[2:])}
    assert len(rows) == 6
    draws = pd.concat(pd.read_csv(file, comment="#") for file in Path("out").glob("*.csv"))
    influence = draws.filter(like="log_lik").apply(draws["beta"].cov)
    expected = np.sqrt(len(influence) * influence.var())
    assert draws["beta"].std() != pytest.approx(expected, rel=0.03)
    # Debiasing and the jackknife each move the plain formula by about one percent.
    assert float(rows["beta"][2]) == pytest.approx(expected, rel=0.02)
    assert all(line.startswith("import time:") for line in messages(imports))
    assert "matplotlib" not in imports
    assert "jinja2" not in imports


def test_help_imports_nothing_heavy(spawn):
    out, imports = spawn("adjust", "--help", python=["-X", "importtime"]).communicate()
    assert "--cluster" in out
    assert not [name for name in ("numpy", "pandas", "cmdstanpy") if name in imports]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_that_parse(run, command):
    from pseudopost_py.cli.parser import parse

    examples = run(f"{command} --help").out.partition("examples:\n")[2].splitlines()
    assert examples
    assert all(parse(shlex.split(line)[1:]).command in COMMANDS for line in examples)


def test_install_cmdstan_prints_the_one_that_is_there(run):
    assert Path(run("install-cmdstan").out.strip(), "makefile").exists()


def test_example(run):
    assert [line.split()[0] for line in run("example").out.splitlines()] == ["hpv", "ptsd"]
    assert "0.0695" in run("example ptsd --seed 2").out


def test_a_closed_pipe_is_quiet(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("adjust", "out", "--quiet", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_ctrl_c_is_quiet(spawn):
    os.mkfifo("slow.csv")
    # A shell starts background jobs with SIGINT ignored, and children inherit that.
    process = spawn(
        "adjust", "slow.csv", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    with Path("slow.csv").open("w"):  # This returns once the command is reading.
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (out, messages(err), process.returncode) == ("", [], 130)


def test_the_manuals_commands_run(run, manual):
    lines = "".join(manual("sh")).replace("\\\n", "").splitlines()
    for line in lines:
        program, *words = shlex.split(line)
        expanded = [part for word in words for part in sorted(glob(word)) or [word]]  # noqa: PTH207
        done = run("", *expanded)
        assert (program, done.status) == ("pseudopost", 0), f"{line}\n{done.err}"
        assert done.out or "--output" in words
    assert "PTSD symptoms" in Path("report.html").read_text(encoding="utf-8")


def test_the_manuals_makefile_runs(manual):
    Path("Makefile").write_text(manual("make")[0])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["make"], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0
    assert [line.partition(" as ")[0] for line in messages(done.stderr)] == [
        "pseudopost: note: Read"
    ]
    assert "| beta " in Path("results.md").read_text()
