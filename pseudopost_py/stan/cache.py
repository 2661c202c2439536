"""The compile cache: each program is compiled once, and linked as a sampler or an evaluator."""

import hashlib
import json
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from filelock import FileLock
lazy from cmdstanpy import CmdStanModel

from pseudopost_py.errors import InputError, StanError
from pseudopost_py.files import write_atomically
from pseudopost_py.progress import stage
from pseudopost_py.stan.install import find_cmdstan, make_command
from pseudopost_py.stan.source import RECORD, Source, stanc

log = logging.getLogger("pseudopost_py")

# Enough of a C++ error for its cause and the offending line; the rest lists templates.
_ERROR_LINES = 6
_ERROR_WIDTH = 400


def cache_folder() -> Path:
    """Return `$PSEUDOPOST_CACHE`, or the user's cache folder."""
    chosen = os.environ.get("PSEUDOPOST_CACHE") or platformdirs.user_cache_dir("pseudopost-py")
    return Path(chosen).expanduser().absolute()


def remembered(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gives, from the cache if it has been made for this `key` before."""
    file = cache_folder() / f"{kind}-{_digest(key)}"
    with suppress(OSError):
        digest, _, content = file.read_bytes().partition(b"\n")
        if digest == hashlib.sha256(content).hexdigest().encode():
            return content
    content = make()
    with suppress(OSError, InputError):  # The cache only saves time here.
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, hashlib.sha256(content).hexdigest().encode() + b"\n" + content)
    return content


def stanc_info(source: Source) -> dict[str, Any]:
    """Return what `stanc --info` says of a program; raise `StanError` if it is not valid Stan."""

    def ask() -> bytes:
        with _build_folder() as work:
            file = work / f"{source.name}.stan"
            file.write_text(source.code, encoding="utf-8")
            name = source.place(1).file
            flags = [*source.stanc_flags, f"--filename-in-msg={name}"]
            return stanc("--info", *flags, file, about=name).encode()

    info: dict[str, Any] = json.loads(
        remembered("info", _toolchain(source) + source.to_json(), ask)
    )
    return info


class _Entry(NamedTuple):
    """A cache folder. A file in it is valid only if its receipt has its size, mode and time."""

    folder: Path

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / ".lock")

    def holds(self, *names: str) -> bool:
        try:
            return all(self._receipt(name).read_bytes() == self._state(name) for name in names)
        except OSError:
            return False

    def keep(self, file: Path, name: str) -> None:
        """Copy a file into the entry, and then write its receipt."""
        # Replaced, never rewritten: another process may be running the old file.
        partial = self.folder / ".partial"
        shutil.copy(file, partial)
        partial.replace(self.folder / name)
        self._receipt(name).write_bytes(self._state(name))

    def _receipt(self, name: str) -> Path:
        return self.folder / f".{name}.receipt"

    def _state(self, name: str) -> bytes:
        status = (self.folder / name).stat()
        return f"{status.st_size} {status.st_mode & 0o100} {int(status.st_mtime)}".encode()


class Executable:
    """A program linked against CmdStan's `main` or, as an `evaluator`, against ours.

    `entry` caches the program, and `bridge` the object file of our `main`, which programs share.
    """

    def __init__(self, source: Source, *, evaluator: bool) -> None:
        toolchain = _toolchain(source)
        self.source, self.is_evaluator = source, evaluator
        self.entry = _Entry(
            cache_folder() / f"{source.name}-{_digest(toolchain, source.to_json())}"
        )
        self.bridge = _Entry(cache_folder() / f"bridge-{_digest(toolchain, *_bridge().values())}")
        # Named after the bridge, so that a new one relinks programs and does not recompile them.
        name = f"{self.bridge.folder.name}.evaluator" if evaluator else source.name
        self.path = self.entry.folder / name
        self.compiled_files = [f"{source.name}.stan", RECORD, "model.o"]

    @property
    def is_built(self) -> bool:
        return self.entry.holds(*self.compiled_files, self.path.name)


def build(*wanted: Executable) -> None:
    """Make whatever is absent or damaged. Different programs compile side by side."""
    if not (missing := [each for each in wanted if not each.is_built]):
        return
    try:
        with stage("Compiling"), ExitStack() as stack:
            for entry in sorted({each.entry for each in missing}):
                stack.enter_context(entry.lock())
            _make([each for each in missing if not each.is_built], stack)
    except OSError as error:
        raise StanError(
            f"Cannot write to the compile cache {cache_folder()}: {error}. "
            "Set the PSEUDOPOST_CACHE variable to a writable folder."
        ) from error


def evaluator(source: Source) -> Path:
    """Return the program's evaluator, built if need be."""
    build(executable := Executable(source, evaluator=True))
    return executable.path


def sampler(source: Source) -> CmdStanModel:
    """Return the program as cmdstanpy runs it, built if need be."""
    build(executable := Executable(source, evaluator=False))
    # cmdstanpy checks the Stan file again, even when it is given the executable.
    options = {"allow-undefined": True} if source.user_header else None
    stan_file = executable.path.with_suffix(".stan")
    return CmdStanModel(stan_file=stan_file, exe_file=executable.path, stanc_options=options)


def _make(missing: list[Executable], stack: ExitStack) -> None:
    for name in {each.source.name for each in missing if not each.entry.holds("model.o")}:
        log.info("Compiling %s.stan; later uses come from the cache.", name)
    jobs = [(each, stack.enter_context(_build_folder())) for each in missing]
    compilers = [stack.enter_context(_compiling(each, work)) for each, work in jobs]
    for (each, work), finish in zip(jobs, compilers, strict=True):
        main = _bridge_object(each, work) if each.is_evaluator else None
        finish()
        _link(each, work, main)


@contextmanager
def _compiling(executable: Executable, work: Path) -> Iterator[Callable[[], None]]:
    """Start compiling the model's object into `work`; yield the function that waits for it."""
    source, entry = executable.source, executable.entry
    stan_file = work / f"{source.name}.stan"
    cpp, compiled = stan_file.with_suffix(".hpp"), stan_file.with_suffix(".o")
    if entry.holds(*executable.compiled_files):
        shutil.copy(entry.folder / "model.o", compiled)
        yield lambda: None
        return
    stanc_info(source)
    stan_file.write_text(source.code, encoding="utf-8")
    (work / RECORD).write_text(source.to_json(), encoding="utf-8")
    stanc_flags = [*source.stanc_flags, f"--filename-in-msg={stan_file.name}"]
    flags = [*_make_variables(source), *(f"STANCFLAGS+={flag}" for flag in stanc_flags)]
    header = work / "user_header.hpp"
    header.write_text(source.user_header, encoding="utf-8")
    flags.append(f"USER_HEADER={header}")
    _run_make(flags, cpp, stan_file.name)
    # Stan's own header comes first, or its precompiled copy would go unused.
    includes = f'#include <stan/model/model_header.hpp>\n#include "{header.name}"\n'
    cpp.write_text(includes + source.relocated(cpp.read_text("utf-8")), encoding="utf-8")

    def finish() -> None:
        done()
        made = [stan_file, work / RECORD, compiled]
        for file, name in zip(made, executable.compiled_files, strict=True):
            entry.keep(file, name)

    with _running_make([f"--assume-old={cpp}", *flags], compiled, stan_file.name) as done:
        yield finish


def _link(executable: Executable, work: Path, main: Path | None) -> None:
    source = executable.source
    program = work / source.name
    flags = [f"--assume-old={program}.o", *_make_variables(source)]
    flags += [f"CMDSTAN_MAIN_O={main}", f"--assume-old={main}"] if main else []
    _run_make(flags, program, f"{source.name}.stan")
    executable.entry.keep(program, executable.path.name)


def _bridge_object(executable: Executable, work: Path) -> Path:
    """Return the object of the evaluator's `main`. It compiles once per CmdStan."""
    bridge, main = executable.bridge, work / "our-main" / "evaluator.o"
    main.parent.mkdir()
    with bridge.lock():
        if bridge.holds(main.name):
            return Path(shutil.copy(bridge.folder / main.name, main))
        for name, code in _bridge().items():
            main.with_name(name).write_text(code, encoding="utf-8")
        paths = [f"CMDSTAN_MAIN={main.with_suffix('.cpp')}", f"CMDSTAN_MAIN_O={main}"]
        _run_make([*_make_variables(executable.source), *paths], main, "the evaluator")
        bridge.keep(main, main.name)
    return main


def _make_variables(source: Source) -> list[str]:
    """Clang refuses a precompiled header that is absent, or was built under other C++ options."""
    return ["PRECOMPILED_HEADERS=false", *source.make_flags] if source.make_flags else []


@contextmanager
def _running_make(flags: list[str], goal: Path, about: str) -> Iterator[Callable[[], None]]:
    """Start make; yield the function that waits for it. Leaving early stops the compiler too."""
    output = goal.with_name(f"{goal.name}.log")
    with output.open("wb") as sink:
        # An empty STAN_TARGETS skips make's scan for dependencies, needless in a fresh folder.
        process = subprocess.Popen(
            [make_command(), *flags, "STAN_TARGETS=", goal],
            cwd=find_cmdstan().path,
            env={**os.environ, "TMPDIR": str(goal.parent), "LC_MESSAGES": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sink,
            process_group=0,
        )

    def wait() -> None:
        if process.wait():
            complaint = output.read_text(encoding="utf-8", errors="replace")
            cause = first_error(complaint.replace(f"{goal.parent}/", ""))
            raise StanError(f"CmdStan could not build {about}:\n{cause}")

    try:
        yield wait
    finally:
        if process.poll() is None:
            # On SIGTERM make deletes half-made targets, which may be CmdStan's own files.
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def _run_make(flags: list[str], goal: Path, about: str) -> None:
    with _running_make(flags, goal, about) as wait:
        wait()


def first_error(build_log: str) -> str:
    """Return the compiler's or the linker's first error, from which the later ones follow."""
    lines = build_log.splitlines()
    marks = ("error:", "undefined reference", "Undefined symbols")
    found = (at for at, line in enumerate(lines) if any(mark in line for mark in marks))
    start = next(found, max(0, len(lines) - _ERROR_LINES))
    return "\n".join(line[:_ERROR_WIDTH] for line in lines[start : start + _ERROR_LINES])


@contextmanager
def _build_folder() -> Iterator[Path]:
    """Yield a temporary folder whose path has no spaces or other characters that break make."""
    plain = all(letter.isalnum() or letter in "/._-" for letter in tempfile.gettempdir())
    with tempfile.TemporaryDirectory(
        prefix="pseudopost-", dir=None if plain else "/tmp", ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)


def _toolchain(source: Source) -> str:
    """Return the part of a cache key that identifies CmdStan and its build settings."""
    cmdstan = find_cmdstan()
    local = cmdstan.path / "make" / "local"
    settings = local.read_bytes() if local.exists() else b""
    return repr((cmdstan.path.resolve(), cmdstan.version, settings, source.make_flags))


@cache
def cpp_file(name: str) -> str:
    """Return the text of one of the package's C++ files."""
    return (resources.files("pseudopost_py.stan") / name).read_text("utf-8")


def _bridge() -> dict[str, str]:
    names = "evaluator.cpp", "nuts.hpp", "target.hpp", "wire.hpp", "terms.hpp"
    return {name: cpp_file(name) for name in names}


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
