"""The package's exceptions, and the pieces that its messages are made of."""

from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral
from typing import Any

COMMAND_OPTIONS: set[str] = set()
"""While the `pseudopost` command runs: the keyword arguments that it has as options."""


class PseudopostError(Exception):
    """Base of every error that names a cause the user can act on.

    `advice`, if it is given apart, lets a caller keep the `cause` and advise something else.
    """

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause, self.advice = cause, advice


class InputError(PseudopostError, ValueError):
    """An argument, file or data set cannot be used as given."""


class ComputationError(PseudopostError, ValueError):
    """A method cannot be computed, or trusted, for this model and data."""


class StanError(PseudopostError, RuntimeError):
    """CmdStan is missing, a build failed, or Stan rejected its input or stopped."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join `items` for a message, cut short after `most` of them."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def in_words(items: Iterable[str], last: str = "and") -> str:
    """Return "a, b and c", each once."""
    *rest, final = dict.fromkeys(items)
    return f"{', '.join(rest)} {last} {final}" if rest else final


def option(name: str, value: str | list[str] | None = "") -> str:
    """Spell an argument as the user would type it: `method="smc"`, or `--method smc`."""
    if name in COMMAND_OPTIONS:
        words = value if isinstance(value, list) else ["none" if value is None else value]
        return " ".join([f"--{name.replace('_', '-')}", *words]).rstrip()
    typed = f'"{value}"' if isinstance(value, str) else value
    return f"`{name}={typed if value != '' else ''}`"


def check_choice(name: str, value: object, valid: Collection[str]) -> str:
    """Return `value` if it is one of `valid`; otherwise raise an error that lists them."""
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(valid)}.")
    return value


def check_count(name: str, value: Any, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        kind = "positive whole number" if least == 1 else f"whole number of at least {least}"
        raise InputError(f"`{name}` must be a {kind}, not {value!r}.")


def check_level(level: float) -> float:
    """Return an interval's level if it is a probability."""
    if not 0 < level < 1:
        raise InputError(f"`ci_level` must lie strictly between 0 and 1, like 0.9; got {level}.")
    return level
