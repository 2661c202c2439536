import io
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from pseudopost_py.cli import main

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.BytesIO(self.out.encode()), engine="pyarrow")


@pytest.fixture(scope="session")
def manual():
    """The code blocks of the manual's page, by language."""
    text = MANUAL.read_text(encoding="utf-8")
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.S)


@pytest.fixture(scope="session")
def files(tmp_path_factory, manual):
    """The files that the manual's examples run on."""
    folder = tmp_path_factory.mktemp("my résults")
    with chdir(folder):
        exec(manual("python")[0], {})
    return folder


@pytest.fixture(autouse=True)
def folder(files, tmp_path, monkeypatch):
    """A folder of the test's own, with links to those files."""
    for file in files.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command in this process. The first argument is split at spaces."""

    monkeypatch.setattr(
        "pseudopost_py.progress.QUIET_SECONDS", 3600
    )  # Whatever the machine's speed.

    def call(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Run(status, *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    """Start the command as a process."""

    def call(*arguments, python=(), **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [sys.executable, *python, "-m", "pseudopost_py", *map(str, arguments)]
        return subprocess.Popen(command, **pipes | options)

    return call
