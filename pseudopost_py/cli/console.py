"""What the command says on stderr: progress, notes, each warning once, and errors."""

import logging
import warnings
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Self

from pseudopost_py.errors import COMMAND_OPTIONS
from pseudopost_py.findings import Finding, PseudopostWarning
from pseudopost_py.progress import say_above_progress, showing_progress


class Console(logging.Handler):
    """While it is entered, the package's log and all warnings go through `say`.

    `findings` gathers those of every step of the command, each once.
    """

    def __init__(self, args: Namespace) -> None:
        super().__init__()
        self.args, self.quiet = args, getattr(args, "quiet", False)
        self.findings: dict[Finding, None] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", PseudopostWarning)
        warnings.showwarning = self._show_warning
        # cmdstanpy adds its own handler only to a logger that has none.
        self._attach("cmdstanpy", logging.NullHandler(), logging.CRITICAL)
        self._attach("pseudopost_py", self, logging.INFO)
        self._stack.callback(COMMAND_OPTIONS.clear)
        COMMAND_OPTIONS.update(vars(self.args))
        self._stack.enter_context(showing_progress("pseudopost", not self.quiet))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _attach(self, name: str, handler: logging.Handler, level: int) -> None:
        logger = logging.getLogger(name)
        self._stack.callback(logger.setLevel, logger.level)
        self._stack.callback(logger.removeHandler, handler)
        logger.setLevel(level)
        logger.addHandler(handler)

    def _show_warning(self, message: Any, *_: Any, **__: Any) -> None:
        if isinstance(message, PseudopostWarning):
            self.tell([message.finding])
        else:
            self.say("warning", str(message))

    def emit(self, record: logging.LogRecord) -> None:
        self.say("warning" if record.levelno >= logging.WARNING else "note", record.getMessage())

    def tell(self, findings: Iterable[Finding], aloud: bool = True) -> None:
        """Record findings, and print those that are new."""
        for finding in findings:
            # The command has no adjusted draws for the note on their correlations to be about.
            if aloud and finding not in self.findings and finding.code != "scaled_alone":
                self.say(finding.severity, str(finding))
            self.findings[finding] = None

    def say(self, kind: str, message: str) -> None:
        """Print a `note`, `warning` or `error`."""
        if not (self.quiet and kind == "note"):
            say_above_progress(f"pseudopost: {kind}: {message}")
