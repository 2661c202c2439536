"""A Stan program as self-contained text, with the options that it is compiled under."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from pseudopost_py.errors import InputError, StanError
from pseudopost_py.stan.install import find_cmdstan

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

RECORD = "source.json"
_INCLUDE = re.compile(r'#include\s+[<"]?([^\s>"]+)')


@dataclass(frozen=True)
class Source:
    """All that a machine needs to build a program. Includes are already written out in `code`."""

    name: str
    code: str
    stanc_flags: tuple[str, ...] = ()
    make_flags: tuple[str, ...] = ()
    user_header: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Source":
        name, code, stanc_flags, make_flags, user_header = json.loads(text).values()
        return cls(name, code, tuple(stanc_flags), tuple(make_flags), user_header)


ModelLike = Union["CmdStanModel", Source, str, os.PathLike[str]]


def stanc(*arguments: str | Path, about: str) -> str:
    """Run the Stan compiler and return what it prints; its complaint becomes a `StanError`."""
    command = [find_cmdstan().path / "bin" / "stanc", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise StanError(f"Stan could not compile {about}:\n{done.stderr.strip()}")
    return done.stdout


def read_source(
    path: str | os.PathLike[str],
    include_paths: Sequence[str | os.PathLike[str]] = (),
    stanc_flags: Sequence[str] = (),
    cpp_options: Mapping[str, Any] | None = None,
    user_header: str | os.PathLike[str] | None = None,
) -> Source:
    """Read a `.stan` file, and the files that it includes."""
    file = Path(path).expanduser().resolve()
    code = _read(file)
    flags = (*stanc_flags, *(["--allow-undefined"] if user_header else []))
    if _INCLUDE.search(code):
        folders = ",".join([*map(str, include_paths), str(file.parent)])
        expand = ["--auto-format", "--canonicalize=includes", f"--include-paths={folders}"]
        code = stanc(*expand, *flags, file, about=str(file))
    # make treats a variable that is set to anything, even False, as switched on.
    options = sorted((cpp_options or {}).items())
    return Source(
        name=re.sub(r"\W", "_", file.stem, flags=re.ASCII),
        code=code,
        stanc_flags=flags,
        make_flags=tuple(f"{key}={value}" for key, value in options if value is not False),
        user_header=_read(Path(user_header)) if user_header else "",
    )


def as_source(model: ModelLike) -> Source:
    """Return the source of whatever a user passes as `model=`."""
    from cmdstanpy import CmdStanModel

    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike):
        return read_source(model)
    if not isinstance(model, CmdStanModel):
        raise InputError(
            f"`model` must be a CmdStanModel or a .stan path, not {type(model).__name__}."
        )
    if model.stan_file is None:
        raise InputError("`model` was made from an executable alone. Pass its .stan file instead.")
    file = Path(model.stan_file)
    if file.with_name(RECORD).exists() and file.with_name("model.o").exists():
        return Source.from_json(_read(file.with_name(RECORD)))
    return read_source(file, _include_paths(model, file))


def _include_paths(model: "CmdStanModel", file: Path) -> list[str]:
    """Recover the search path, which cmdstanpy keeps private, from the files that it found."""
    if not _INCLUDE.search(_read(file)):
        return []
    found: list[str] = model.src_info()["included_files"]
    names = [name for each in [file, *found] for name in _INCLUDE.findall(_read(Path(str(each))))]
    roots = (each[: -len(name)] for each in found for name in names if each.endswith(f"/{name}"))
    return list(dict.fromkeys(roots))


def _read(file: Path) -> str:
    try:
        # Stan allows other than ASCII in comments and strings only.
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
