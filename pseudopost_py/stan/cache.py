"""The compile cache: one C++ compile of a program gives its sampler and its evaluator."""

import hashlib
import json
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import platformdirs
from filelock import FileLock

from pseudopost_py.errors import StanError
from pseudopost_py.stan.install import find_cmdstan, make_command
from pseudopost_py.stan.source import RECORD, Source, read_source, stanc

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

log = logging.getLogger("pseudopost_py")


class Build(NamedTuple):
    """A program's files in the cache, and what `stanc --info` says of it."""

    stan_file: Path
    sampler: Path
    evaluator: Path
    info: dict[str, Any]

    def model(self) -> "CmdStanModel":
        from cmdstanpy import CmdStanModel

        return CmdStanModel(stan_file=self.stan_file, exe_file=self.sampler)


def cache_folder() -> Path:
    """Return `$PSEUDOPOST_CACHE`, or the user's cache folder."""
    chosen = os.environ.get("PSEUDOPOST_CACHE") or platformdirs.user_cache_dir("pseudopost-py")
    return Path(chosen).expanduser().absolute()


def compile_model(
    stan_file: str | os.PathLike[str],
    *,
    include_paths: Sequence[str | os.PathLike[str]] = (),
    stanc_flags: Sequence[str] = (),
    cpp_options: Mapping[str, Any] | None = None,
    user_header: str | os.PathLike[str] | None = None,
) -> "CmdStanModel":
    """Compile a Stan program into the cache, or fetch it from there.

    Nothing is written beside `stan_file`. Editing the program or a file that it includes, or
    changing an option or CmdStan, gives a new entry.

    Parameters
    ----------
    stan_file
        The program.
    include_paths
        Folders to search for `#include`, before the program's own.
    stanc_flags
        Flags for the Stan compiler, such as `["--O1"]`.
    cpp_options
        CmdStan's make variables, such as `{"STAN_THREADS": True}`.
    user_header
        A C++ header that defines functions which the program only declares.

    Raises
    ------
    StanError
        If there is no CmdStan, or with the compiler's message if the program does not compile.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.compile_model(pp.bundled_path("ising")).name
    'ising'
    """
    source = read_source(stan_file, include_paths, stanc_flags, cpp_options, user_header)
    return build(source).model()


def build(source: Source) -> Build:
    """Return the cached build of `source`, making whatever is absent or damaged."""
    toolchain = _toolchain(source)
    entry = _Entry(cache_folder() / f"{source.name}-{_digest(toolchain, source.to_json())}")
    bridge = _Entry(cache_folder() / f"bridge-{_digest(toolchain, *_bridge().values())}")
    # Named after the bridge, so that a new release relinks programs and does not recompile them.
    evaluator = f"{bridge.folder.name}.evaluator"
    model_files = [f"{source.name}.stan", RECORD, "info.json", "model.o", source.name]
    if not entry.holds(*model_files, evaluator):
        try:
            with entry.lock(), _workshop() as work:
                if not entry.holds(*model_files, evaluator):
                    _make(source, work, entry, bridge, model_files, evaluator)
        except OSError as error:
            raise StanError(
                f"Cannot write to the compile cache {cache_folder()}: {error}. "
                "Set the PSEUDOPOST_CACHE variable to a writable folder."
            ) from error
    info = json.loads((entry.folder / "info.json").read_bytes())
    folder = entry.folder
    return Build(folder / model_files[0], folder / source.name, folder / evaluator, info)


class _Entry(NamedTuple):
    """A cache folder. A file in it counts only once a receipt shows that it is as it was left."""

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


def _make(
    source: Source, work: Path, entry: _Entry, bridge: _Entry, files: list[str], evaluator: str
) -> None:
    program, main = work / source.name, work / "our-main" / "evaluator.o"
    model_object, stan_file = program.with_suffix(".o"), program.with_suffix(".stan")
    main.parent.mkdir()
    compiled = entry.holds(*files)
    flags = [*source.make_flags, "KEEP_OBJECT=true"]
    if not compiled:
        stan_file.write_text(source.code, encoding="utf-8")
        stanc_flags = [*source.stanc_flags, f"--filename-in-msg={stan_file.name}"]
        info = stanc("--info", *stanc_flags, stan_file, about=stan_file.name)
        (work / "info.json").write_text(info, encoding="utf-8")
        (work / RECORD).write_text(source.to_json(), encoding="utf-8")
        flags += [f"STANCFLAGS+={flag}" for flag in stanc_flags]
        if source.user_header:
            (work / "user_header.hpp").write_text(source.user_header, encoding="utf-8")
            flags += [f"USER_HEADER={work / 'user_header.hpp'}"]
            flags += [f"CXXFLAGS_PROGRAM=-include {work / 'user_header.hpp'}"]
        log.info("Compiling %s; later uses come from the cache.", stan_file.name)
    # An empty STAN_TARGETS skips make's scan for dependencies, which a fresh folder does not need.
    link = [*flags, "STAN_TARGETS=", str(program)]
    with ExitStack() as running:
        sampler = None if compiled else running.enter_context(_run_make(link, work / "model.log"))
        _bridge_object(source, bridge, main)
        if sampler:
            _finish(sampler, work / "model.log", stan_file.name)
            made = [stan_file, work / RECORD, work / "info.json", model_object, program]
            for file, name in zip(made, files, strict=True):
                entry.keep(file, name)
            program.unlink()
    shutil.copy(entry.folder / "model.o", model_object)
    relink = [f"--assume-old={model_object}", f"CMDSTAN_MAIN_O={main}", f"--assume-old={main}"]
    with _run_make([*relink, *link], work / "link.log") as linker:
        _finish(linker, work / "link.log", stan_file.name)
    entry.keep(program, evaluator)


def _bridge_object(source: Source, bridge: _Entry, main: Path) -> None:
    """Put the evaluator's `main` at `main`. It compiles once per CmdStan."""
    with bridge.lock():
        if bridge.holds(main.name):
            shutil.copy(bridge.folder / main.name, main)
            return
        for name, code in _bridge().items():
            main.with_name(name).write_text(code, encoding="utf-8")
        paths = [f"CMDSTAN_MAIN={main.with_suffix('.cpp')}", f"CMDSTAN_MAIN_O={main}", str(main)]
        with _run_make([*source.make_flags, *paths], main.with_suffix(".log")) as compiler:
            _finish(compiler, main.with_suffix(".log"), "the evaluator")
        bridge.keep(main, main.name)


@contextmanager
def _run_make(arguments: list[str], output: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Start make in its own process group, so that leaving early stops the compiler too."""
    with output.open("wb") as sink:
        process = subprocess.Popen(
            [make_command(), *arguments],
            cwd=find_cmdstan().path,
            env={**os.environ, "TMPDIR": str(output.parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=sink,
            process_group=0,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            # On SIGTERM make deletes half-made targets, which may be CmdStan's own files.
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def _finish(process: subprocess.Popen[bytes], output: Path, about: str) -> None:
    if process.wait():
        complaint = output.read_text(encoding="utf-8", errors="replace")
        raise StanError(f"CmdStan could not build {about}:\n{complaint[-4000:]}")


@contextmanager
def _workshop() -> Iterator[Path]:
    """Yield a fresh folder with a path that make can handle."""
    plain = all(letter.isalnum() or letter in "/._-" for letter in tempfile.gettempdir())
    with tempfile.TemporaryDirectory(
        prefix="pseudopost-", dir=None if plain else "/tmp", ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)


def _toolchain(source: Source) -> str:
    cmdstan = find_cmdstan()
    local = cmdstan.path / "make" / "local"
    settings = local.read_bytes() if local.exists() else b""
    return repr((cmdstan.path.resolve(), cmdstan.version, settings, source.make_flags))


@cache
def _bridge() -> dict[str, str]:
    folder = resources.files("pseudopost_py.stan")
    return {name: (folder / name).read_text("utf-8") for name in ("evaluator.cpp", "wire.hpp")}


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
