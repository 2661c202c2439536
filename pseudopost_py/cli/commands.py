"""The table of subcommands, and the small ones. Each returns its exit status and stdout's text."""

from argparse import Namespace
from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import pandas as pd

import pseudopost_py as pp
from pseudopost_py import examples
from pseudopost_py.cli import arguments
from pseudopost_py.cli.console import Console
from pseudopost_py.cli.inputs import Inputs, given
from pseudopost_py.cli.outputs import Done, Outputs
from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.results import Account, Reportable
lazy import pseudopost_py.cli.adjusting as adjusting
lazy import pseudopost_py.cli.modular as modular
lazy import pseudopost_py.cli.updating as updating


def install_cmdstan(args: Namespace, console: Console) -> Done:
    return 0, f"{pp.install_cmdstan()}\n"


def example(args: Namespace, console: Console) -> Done:
    names = [found.name for found in iter_modules(examples.__path__)]
    # Importing the others as well would only slow the usual case.
    names = [args.name] if args.name in names and _example(args.name) else names
    modules = {name: module for name in names if (module := _example(name))}
    if args.name is None:
        return 0, "".join(f"{name:6} {module.__doc__}\n" for name, module in modules.items())
    text = modules[check_choice("example", args.name, modules)].run(**given(args, "seed"))
    return 0, f"{text}\n"


def _example(name: str) -> Any:
    module = import_module(f"{examples.__name__}.{name}")
    return module if hasattr(module, "run") else None


def explain(args: Namespace, console: Console) -> Done:
    inputs, outputs = Inputs(args), Outputs(args, console)
    options = arguments.reading(args)
    options |= inputs.stan_data
    outputs.spare(inputs.files)
    if "html" in {*outputs.files.values(), outputs.stdout}:
        raise InputError("`explain` writes a table, not a report. Choose another format.")
    return outputs.deliver(_Explanation(pp.explain_model(**options)))


class _Explanation(Reportable):
    """The table of `explain_model`, under its notes."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self.findings = table, ()

    @property
    def account(self) -> Account:
        return Account("\n".join(self.table.attrs["notes"]), "")


COMMANDS: dict[str, Callable[[], Callable[[Namespace, Console], Done]]] = {
    "install-cmdstan": lambda: install_cmdstan,
    "example": lambda: example,
    "explain": lambda: explain,
    "check": lambda: adjusting.check,
    "adjust": lambda: adjusting.adjust,
    "report": lambda: adjusting.adjust,
    "compare": lambda: adjusting.compare,
    "cut": lambda: modular.cut,
    "path": lambda: modular.path,
    "conflict": lambda: modular.conflict,
    "update": lambda: updating.update,
    "shards": lambda: updating.shards,
    "leave-future-out": lambda: updating.leave_future_out,
    "sensitivity": lambda: updating.sensitivity,
    "power-scale": lambda: updating.power_scale,
}
"""Each gives its function, so that only the methods of the command that runs are imported."""
