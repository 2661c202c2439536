"""Find CmdStan, or install conda-forge's build where cmdstanpy looks for one."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import NamedTuple

from filelock import FileLock
lazy import cmdstanpy
lazy import rattler

from pseudopost_py.errors import StanError

OLDEST = (2, 37)  # The oldest CmdStan that the package supports
_OLDEST_TEXT = ".".join(map(str, OLDEST))
_ERROR_CHARACTERS = 3000  # The end of a failed build's output, which has the cause
_POLL_SECONDS = 0.1  # How soon a download notices Ctrl-C


class CmdStan(NamedTuple):
    """An installation's folder and version."""

    path: Path
    version: tuple[int, ...]


def find_cmdstan() -> CmdStan:
    """Return the CmdStan that cmdstanpy would use, or raise `StanError` saying how to get one."""
    _refuse_windows()
    advice = "Run `pseudopost install-cmdstan`, or point the CMDSTAN variable at an installation."
    try:
        path = Path(cmdstanpy.cmdstan_path())
    except ValueError as error:
        where = f" at {os.environ['CMDSTAN']}" if os.environ.get("CMDSTAN") else ""
        raise StanError(f"No CmdStan was found{where}. {advice}") from error
    found = re.search(rb"CMDSTAN_VERSION := (\d+)\.(\d+)\.(\d+)", (path / "makefile").read_bytes())
    version = tuple(map(int, found.groups())) if found else ()
    if version < OLDEST:
        raise StanError(f"The CmdStan at {path} is older than {_OLDEST_TEXT}. {advice}")
    if not (path / "bin" / "stanc").exists():
        raise StanError(f"The CmdStan at {path} has not been built: it has no stanc. {advice}")
    return CmdStan(path, version)


def _refuse_windows() -> None:
    if sys.platform == "win32":
        raise StanError(
            "This needs a Stan program to be compiled, which the package cannot do on Windows "
            "itself. Run it under WSL (https://learn.microsoft.com/windows/wsl/install). Without "
            "a model, saved draws with a `log_lik` can be adjusted here."
        )


def make_command() -> str:
    """Return the `make` that cmdstanpy would run."""
    _refuse_windows()
    make = shutil.which(os.environ.get("MAKE", "make"))
    if make is None:
        raise StanError("CmdStan needs `make`, which is not on the PATH. Install it first.")
    return make


def install_cmdstan() -> Path:
    """Install CmdStan and a C++ compiler under `~/.cmdstan`, unless a usable one is there.

    Returns
    -------
    pathlib.Path
        The CmdStan folder.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> (pp.install_cmdstan() / "makefile").exists()
    True
    """
    chosen = os.environ.get("CMDSTAN")
    if usable := _usable():
        return usable
    home = Path.home() / ".cmdstan"
    if chosen and Path(chosen).parent != home:
        raise StanError(
            f"The CMDSTAN variable points at {chosen}, which is not a built CmdStan "
            f"{_OLDEST_TEXT} or later with a C++ compiler, and it would hide a new "
            "installation. Unset or correct it, and try again."
        )
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "install.lock"):
        # cmdstanpy remembers its last find in this variable.
        os.environ.pop("CMDSTAN", None)
        if not _usable():
            os.environ["CMDSTAN"] = str(_install(home))
    return find_cmdstan().path


def _usable() -> Path | None:
    """Return the CmdStan folder, if there is one and its C++ compiler exists."""
    make = make_command()
    try:
        path = find_cmdstan().path
    except StanError:
        return None
    asked = subprocess.run([make, "-s", "print-CXX"], cwd=path, capture_output=True, text=True)
    compiler = asked.stdout.partition("=")[2].split()
    return path if compiler and shutil.which(compiler[0]) else None


def _install(home: Path) -> Path:
    logging.getLogger("pseudopost_py").info("Installing CmdStan in %s; allow a few minutes.", home)
    prefix = home / "conda-forge"
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        version = _in_own_loop(_download(prefix))
    except Exception as error:  # The errors of rattler share no base class.
        raise StanError(f"Could not install CmdStan from conda-forge: {error}") from error
    cmdstan = prefix / "bin" / "cmdstan"
    compiler = min([*prefix.glob("bin/*-g++"), *prefix.glob("bin/*-clang++")])
    local = cmdstan / "make" / "local"
    settings = local.read_text(encoding="utf-8")
    local.unlink()  # It may be a hard link into the package cache.
    # The objects that ship with this build link only under its own compiler.
    local.write_text(f"{settings}\nCXX={compiler}\nPRECOMPILED_HEADERS=true\n", encoding="utf-8")
    # The header halves every later compile. Built now, it cannot be built by two compiles at once.
    rule = "header: $(PRECOMPILED_MODEL_HEADER)"
    command = [make_command(), "-f", "makefile", "-f", "-", "header"]
    built = subprocess.run(command, input=rule, cwd=cmdstan, capture_output=True, text=True)
    if built.returncode:
        raise StanError(f"The new CmdStan cannot compile:\n{built.stderr[-_ERROR_CHARACTERS:]}")
    # The link comes last, so cmdstanpy never sees half an installation.
    link = home / f"cmdstan-{version}"
    if link.is_symlink():
        link.unlink()
    elif link.exists():
        link.rename(home / f"unusable-{link.name}")
    link.symlink_to(cmdstan)
    return link


def _in_own_loop[T](work: Coroutine[None, None, T]) -> T:
    """Run `work` on another thread, since this one may have a running event loop, as in Jupyter."""

    async def until_stopped() -> T:
        task = asyncio.create_task(work)
        while not task.done() and not stop.is_set():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        return task.result()

    stop = Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, until_stopped()).result()
        finally:
            stop.set()  # After Ctrl-C, the download must not go on.


async def _download(prefix: Path) -> str:
    records = await rattler.solve(
        ["conda-forge"],
        [f"cmdstan>={_OLDEST_TEXT}"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)
    return next(str(record.version) for record in records if record.name.normalized == "cmdstan")
