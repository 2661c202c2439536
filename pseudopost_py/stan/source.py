"""A Stan program as self-contained text, with the options that it is compiled under."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Union

lazy from cmdstanpy import CmdStanModel

from pseudopost_py.errors import InputError, StanError
from pseudopost_py.stan.install import find_cmdstan

RECORD = "source.json"  # The file in a cache entry from which its `Source` can be read back
# Strings and comments are matched too, so that an `#include` inside one is skipped.
_DIRECTIVE = re.compile(
    r'"[^"\n]*"|//[^\n]*|/\*.*?\*/|#include\s+(?P<file>"[^"\n]*"|<[^>\n]*>|\S+)', re.DOTALL
)
_LOCATION = re.compile(r"'[^'\n]*', line (\d+)(, column \d+ to (?:line \d+, )?column \d+)?")


class Place(NamedTuple):
    """A line of one of the user's files."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(frozen=True)
class Source:
    """All that a machine needs to build a program.

    Includes are already written out in `code`. `places` then has the origin of each of its lines.
    """

    name: str
    code: str
    stanc_flags: tuple[str, ...] = ()
    make_flags: tuple[str, ...] = ()
    user_header: str = ""
    places: tuple[Place, ...] = ()

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Source:
        fields = json.loads(text)
        flags = tuple(fields["stanc_flags"]), tuple(fields["make_flags"])
        places = tuple(Place(*place) for place in fields["places"])
        return cls(fields["name"], fields["code"], *flags, fields["user_header"], places)

    def place(self, line: int) -> Place:
        """Return where a line of `code`, counted from 1, stands in the user's files."""
        if not self.places:
            return Place(f"{self.name}.stan", line)
        return self.places[min(line, len(self.places)) - 1]

    def relocated(self, cpp: str) -> str:
        """Return stanc's C++ with the user's own files and lines in its run-time messages."""

        def moved(found: re.Match[str]) -> str:
            file, line = self.place(int(found[1]))
            return f"'{json.dumps(file, ensure_ascii=False)[1:-1]}', line {line}"

        table, end, rest = cpp.partition('"};\n')
        return _LOCATION.sub(moved, table) + end + rest if self.places else cpp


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
    code, name = _read(file), re.sub(r"\W", "_", file.stem, flags=re.ASCII)
    flags = (*stanc_flags, *(["--allow-undefined"] if user_header else []))
    folders = [*(Path(folder).expanduser() for folder in include_paths), file.parent]
    lines: list[tuple[str, Place]] = []
    if _includes(code):
        # Check before the includes are expanded, so that Stan's message names the right file.
        search = f"--include-paths={','.join(map(str, folders))}"
        stanc("--info", search, *flags, file, about=str(file))
    if _includes(code) or f"{name}.stan" != file.name:
        lines = list(_expanded(code, file.name, folders))
        code = "\n".join(text for text, _ in lines)
    # make treats a variable that is set to anything, even False, as switched on.
    options = sorted((cpp_options or {}).items())
    return Source(
        name=name,
        code=code,
        stanc_flags=flags,
        make_flags=tuple(f"{key}={value}" for key, value in options if value is not False),
        user_header=_read(Path(user_header)) if user_header else "",
        places=tuple(place for _, place in lines),
    )


def _includes(code: str) -> list[re.Match[str]]:
    return [found for found in _DIRECTIVE.finditer(code) if found["file"]]


def _included_name(directive: re.Match[str]) -> str:
    return directive["file"].strip('"<>')


def _expanded(code: str, name: str, folders: Sequence[Path]) -> Iterator[tuple[str, Place]]:
    """Yield each line with its origin. An included file takes the place of its directive."""
    start = 0
    for directive in [*_includes(code), None]:
        first = code.count("\n", 0, start) + 1
        piece = code[start : directive.start() if directive else None]
        for number, text in enumerate(piece.split("\n"), first):
            yield text, Place(name, number)
        if directive:
            part, start = _included_name(directive), directive.end()
            found = next((f / part for f in folders if (f / part).is_file()), Path(part))
            yield from _expanded(_read(found), part, folders)


def as_source(model: ModelLike) -> Source:
    """Return the source of whatever a user passes as `model=`."""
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


def _include_paths(model: CmdStanModel, file: Path) -> list[str]:
    """Recover the search path, which cmdstanpy keeps private, from the files that it found."""
    if not _includes(_read(file)):
        return []
    found: list[str] = model.src_info()["included_files"]
    texts = [_read(each) for each in [file, *map(Path, found)]]
    names = [_included_name(directive) for text in texts for directive in _includes(text)]
    roots = (each[: -len(name)] for each in found for name in names if each.endswith(f"/{name}"))
    return list(dict.fromkeys(roots))


def _read(file: Path) -> str:
    try:
        # Stan allows other than ASCII in comments and strings only.
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
