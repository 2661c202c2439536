"""The exceptions and the warning that the package raises."""

from collections.abc import Collection, Iterable
from itertools import islice


class PseudopostError(Exception):
    """Base of every error that names a cause the user can act on."""


class InputError(PseudopostError, ValueError):
    """An argument, file or data set cannot be used as given."""


class ComputationError(PseudopostError, ValueError):
    """A method cannot be computed, or trusted, for this model and data."""


class StanError(PseudopostError, RuntimeError):
    """CmdStan is missing, a build failed, or Stan rejected its input or stopped."""


class PseudopostWarning(UserWarning):
    """A result was computed, but something about it needs the user's attention."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """Join `items` for a message, cut short after `most` of them."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def check_choice(option: str, value: object, valid: Collection[str]) -> str:
    """Return `value` if it is one of `valid`; otherwise raise an error that lists them."""
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"Unknown {option} {value!r}. Choose from: {', '.join(valid)}.")
    return value


def check_level(level: float) -> float:
    """Return an interval's level if it is a probability."""
    if not 0 < level < 1:
        raise InputError(f"`ci_level` must lie strictly between 0 and 1, like 0.9; got {level}.")
    return level
