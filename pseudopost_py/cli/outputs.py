"""Where a command's result goes: checked before the work, and written after all of it."""

import stat
import tempfile
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import flags, given
from pseudopost_py.cli.options import EXTENSIONS
from pseudopost_py.errors import InputError, listing
from pseudopost_py.files import write_together
from pseudopost_py.report.tables import format_table
from pseudopost_py.results import Reportable
lazy from pseudopost_py.report.page import render_report

FAILED = 1
_SAVED = {"save_draws": ".csv", "save_prior": ".json"}


class Outputs:
    """The files and the stdout format that the options ask for."""

    def __init__(self, args: Namespace, console: Console) -> None:
        self.args, self.console = args, console
        self.inputs: Mapping[Path, str] = {}
        self.files = {path: _format_of(path) for path in args.output or ()}
        self.stdout = args.format or (None if self.files else "text")
        saved = given(args, *_SAVED)
        for option, path in saved.items():
            if not path.lower().endswith(_SAVED[option]):
                raise InputError(f"{flags([option])} writes a {_SAVED[option]} file, not {path}.")
        self.targets: dict[Path, str] = {}
        for path in [*self.files, *saved.values()]:
            if (target := _writable(path)) in self.targets:
                raise InputError(f"{path} is named for two outputs. Give each its own file.")
            self.targets[target] = path

    def spare(self, inputs: Mapping[Path, str]) -> None:
        """Refuse to write over any of `inputs`, under whatever name or link."""
        self.inputs = inputs
        for (target, path), (file, role) in product(self.targets.items(), inputs.items()):
            if target.exists() and file.exists() and target.samefile(file):
                raise InputError(
                    f"Writing {path} would overwrite an input (the {role}). Choose another name."
                )

    def deliver(self, result: Reportable, saved: Mapping[str, str] = {}) -> tuple[int, str]:
        """Write every file, once all can be made; return the exit status and stdout's text."""
        # The table of `check` holds its findings already.
        self.console.tell(result.findings, aloud=self.args.command != "check")
        refused = self.args.strict and any(f.severity == "warning" for f in self.console.findings)
        files = {} if refused else self.files
        texts = {
            kind: self._render(kind, result) for kind in {*files.values(), self.stdout} if kind
        }
        stdout = texts[self.stdout] if self.stdout else ""
        if refused:
            self.console.say("error", "--strict allows no warnings, so no file was written.")
            return FAILED, stdout
        write_together({**saved, **{path: texts[kind] for path, kind in files.items()}})
        return 0, stdout

    def _render(self, kind: str, result: Reportable) -> str:
        params = getattr(self.args, "params", None)
        if kind == "html":
            return render_report(
                result,
                params=params,
                title=self.args.title,
                inputs=[(role, path) for path, role in self.inputs.items()],
                digits=self.args.digits,
                more_findings=list(self.console.findings),
            )
        if kind == "text" and self.args.command == "check":
            return f"{result!r}\n"
        body = format_table(result.summary(params), kind, digits=self.args.digits)
        return f"{result.heading}\n{body}" if kind == "text" else body


def _format_of(path: str) -> str:
    if (suffix := Path(path).suffix.lower()) not in EXTENSIONS:
        raise InputError(
            f"The extension of --output picks the format, but {path!r} has none of "
            f"{listing(EXTENSIONS)}. To print a format, use --format."
        )
    return EXTENSIONS[suffix]


def _writable(path: str) -> Path:
    try:
        target = Path(path).expanduser().resolve()
        with suppress(FileNotFoundError):  # `exists` would also hide a name that is too long.
            if not stat.S_ISREG(target.stat().st_mode):
                raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return target
