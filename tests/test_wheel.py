"""The package as users install it: outside the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.wheel
ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_example_runs_from_a_wheel_and_from_git(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=tmp_path)
    venv.create(tmp_path / "env", with_pip=True)
    scripts, library = tmp_path / "env" / "bin", tmp_path / "env" / "lib"
    git = [f"git+{ROOT.as_uri()}"] if (ROOT / ".git").exists() else []
    for origin in [*tmp_path.glob("*.whl"), *git]:
        run(scripts / "pip", "uninstall", "--yes", "pseudopost-py", cwd=tmp_path)
        run(scripts / "pip", "install", "--no-compile", origin, cwd=tmp_path)
        before = set(library.glob("*/*/pseudopost_py/**/*"))
        table = run(scripts / "pseudopost", "example", "ptsd", cwd=tmp_path)
        assert "Sandwich" in table and "0.2495" in table
        written = set(library.glob("*/*/pseudopost_py/**/*")) - before
        assert before and all("__pycache__" in path.parts for path in written)
