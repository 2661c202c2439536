"""The `pseudopost` command. Nothing heavy is imported until the arguments have been parsed."""

import os
import sys
from collections.abc import Sequence

from pseudopost_py.cli.parser import parse
from pseudopost_py.errors import PseudopostError
lazy from pseudopost_py.cli.commands import COMMANDS
lazy from pseudopost_py.cli.console import Console

MISTAKE, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        status = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_stdout()
        return CLOSED_PIPE
    except OSError as error:
        _drop_stdout()
        print(f"pseudopost: error: Cannot write the output: {error.strerror}.", file=sys.stderr)
        return MISTAKE
    return status


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = parse(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    with Console(args) as console:
        try:
            status, text = COMMANDS[args.command]()(args, console)
        except (PseudopostError, OSError) as error:
            console.say("error", str(error))
            return MISTAKE
        except MemoryError:
            console.say("error", "Out of memory. Choose fewer --params, or thin the draws.")
            return MISTAKE
    # Results are UTF-8 like the files, whatever the locale of a cron job or a container.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.write(text)
    return status


def _drop_stdout() -> None:
    """Python flushes stdout again at exit, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
