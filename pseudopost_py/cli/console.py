"""What the command says on stderr: progress, notes, each warning once, and errors."""

import logging
import os
import re
import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from typing import Any, Self

from pseudopost_py.findings import PseudopostWarning

_KEYWORD = re.compile(r'(`?)\b(\w+)=(?:"(\w+)"|(?=`))\1')
_OBSERVED = re.compile(r"`observed=\[([^]]*)\]`")
_CLUSTER = re.compile(r"`dependence=Cluster\([^)]*\)`")


class Console(logging.Handler):
    """While it is entered, the package's log and all warnings go through `say`."""

    def __init__(self, args: Namespace) -> None:
        super().__init__()
        self.options, self.quiet = set(vars(args)), getattr(args, "quiet", False)
        self.warnings: list[str] = []
        self._said: set[str] = set()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", PseudopostWarning)
        warnings.showwarning = self._show_warning
        # cmdstanpy adds its own handler only to a logger that has none.
        self._attach("cmdstanpy", logging.NullHandler(), logging.CRITICAL)
        self._attach("pseudopost_py", self, logging.INFO)
        if self.quiet and "TQDM_DISABLE" not in os.environ:
            os.environ["TQDM_DISABLE"] = "1"  # tqdm reads it when first imported
            self._stack.callback(os.environ.pop, "TQDM_DISABLE")
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _attach(self, name: str, handler: logging.Handler, level: int) -> None:
        logger = logging.getLogger(name)
        self._stack.callback(logger.setLevel, logger.level)
        self._stack.callback(logger.removeHandler, handler)
        logger.setLevel(level)
        logger.addHandler(handler)

    def _show_warning(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, PseudopostWarning):
            self.warnings.append(str(message))
        self.say("warning", str(message))

    def emit(self, record: logging.LogRecord) -> None:
        self.say("warning" if record.levelno >= logging.WARNING else "note", record.getMessage())

    def say(self, kind: str, message: str) -> None:
        """Print a `note`, `warning` or `error`, unless it has been printed already."""
        if kind != "error" and (message in self._said or (self.quiet and kind == "note")):
            return
        self._said.add(message)
        print(f"pseudopost: {kind}: {self.translated(message)}", file=sys.stderr, flush=True)

    def translated(self, message: str) -> str:
        """Spell the library's keyword arguments as this command's options."""

        def option(found: re.Match[str]) -> str:
            if found[2] not in self.options:
                return found[0]
            return f"--{found[2].replace('_', '-')} {found[3] or ''}".rstrip()

        message = _OBSERVED.sub(lambda found: "--observed " + re.sub("[',]", "", found[1]), message)
        return _KEYWORD.sub(option, _CLUSTER.sub("--cluster", message)).replace(
            "`name_lli=None`", "--name-lli none"
        )
