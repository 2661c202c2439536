"""Where a command's result goes: checked before the work, and written after all of it."""

import stat
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, flags, given
from pseudopost_py.cli.options import EXTENSIONS
from pseudopost_py.cli.saved import draws_csv
from pseudopost_py.draws import as_draws
from pseudopost_py.errors import InputError, check_choice, listing
from pseudopost_py.files import write_together
from pseudopost_py.report.tables import format_table
from pseudopost_py.results import Posterior, Reportable, Result
from pseudopost_py.results.multiplicity import CONTROLS
lazy from pseudopost_py.report.contents import BareTable
lazy from pseudopost_py.report.page import render_report

Done = tuple[int, str]
"""A command's exit status, and the text for stdout."""

FAILED = 1
_SAVED = {"save_draws": ".csv", "save_prior": ".json"}


class Outputs:
    """The files and the stdout format that the options ask for."""

    def __init__(self, args: Namespace, console: Console) -> None:
        self.args, self.console = args, console
        self.inputs: Mapping[Path, str] = {}
        self.files = {path: _format_of(path) for path in args.output or ()}
        self.stdout = args.format or (None if self.files else "text")
        if tests := getattr(args, "tests", None):
            check_choice("--tests", tests, CONTROLS)
        elif stray := given(args, "null", "alpha"):
            raise InputError(f"{flags(stray)} needs --tests.")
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

    def deliver(
        self,
        result: Reportable | pd.DataFrame,
        saved: Mapping[str, str] = {},
        *,
        table: pd.DataFrame | None = None,
        below: Iterable[pd.DataFrame] = (),
    ) -> Done:
        """Write every file, once all can be made.

        `table` takes the place of the result's own, but for the report. Text also shows `below`.
        """
        if isinstance(result, pd.DataFrame):
            table = result
            result = BareTable(table)
        if isinstance(result, Posterior) and self.args.save_draws:
            saved = {**saved, self.args.save_draws: draws_csv(result.sample)}
        tables = [self._tests(result) if table is None else table, *below]
        # The table of `check` holds its findings already.
        self.console.tell(result.findings, aloud=self.args.command != "check")
        refused = self.args.strict and any(f.severity == "warning" for f in self.console.findings)
        files = {} if refused else self.files
        texts = {
            kind: self._render(kind, result, tables)
            for kind in {*files.values(), self.stdout}
            if kind
        }
        stdout = texts[self.stdout] if self.stdout else ""
        if refused:
            self.console.say("error", "--strict allows no warnings, so no file was written.")
            return FAILED, stdout
        write_together({**saved, **{path: texts[kind] for path, kind in files.items()}})
        return 0, stdout

    def _tests(self, result: Reportable) -> pd.DataFrame | None:
        args = self.args
        if not (isinstance(result, Result) and args.tests):
            return None
        nulls, params = args.null or [0], args.params
        null = nulls if len(nulls) > 1 else nulls[0]
        tables = {
            method: result.tests(null, args.tests, params=params, method=method, alpha=args.alpha)
            for method in getattr(result, "methods", [None])
        }
        if len(tables) == 1:
            return tables.popitem()[1]
        joined: pd.DataFrame = pd.concat(tables, names=["method"]).reset_index("method")
        return joined.reset_index(drop=True)

    def _render(self, kind: str, result: Reportable, tables: list[pd.DataFrame | None]) -> str:
        params, digits = getattr(self.args, "params", None), self.args.digits
        if kind == "html":
            return render_report(
                result,
                params=params,
                title=self.args.title,
                inputs=[(role, path) for path, role in self.inputs.items()],
                digits=digits,
                more_findings=list(self.console.findings),
            )
        if kind == "text" and self.args.command == "check":
            return f"{result!r}\n"
        texts = (
            format_table(result, kind, params=params, digits=digits)
            if table is None
            else format_table(table, kind, digits=digits)
            for table in tables
        )
        return "\n".join(texts) if kind == "text" else next(texts)


def read_draws(inputs: Inputs, console: Console) -> tuple[Any, Outputs]:
    """Read the draws, but only once the outputs are known to be writable."""
    args = inputs.args
    outputs = Outputs(args, console)
    outputs.spare({Path(path): "draws" for path in args.fit})  # as by a second `out/*.csv`
    files = inputs.chains(args.fit) if args.fit else []
    outputs.spare(inputs.files)
    return as_draws(files) if files else None, outputs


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
