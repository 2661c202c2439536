"""Lists, bounds and numbers as they are typed on a command line."""

import re
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

_OUTSIDE_BRACKETS = r"(?![^\[]*\]|[^(]*\))"
_BEFORE_A_BOUND = re.compile(r",(?=[^\W\d][\w.]*(?:\[.*?\]|\(.*?\))?=)")
_BOUND = re.compile(r"(.+)=\(?([^:,]*)[:,]([^:,)]*)\)?")


class Listed(Action):
    """Collects repeated, space-separated and comma-separated values.

    `Sigma[1,2]` is one value, and so is NONMEM's `OMEGA(1,1)`.
    """

    def __init__(self, option_strings: list[str], dest: str, **settings: Any) -> None:
        super().__init__(option_strings, dest, nargs="+", **settings)

    def split(self, text: str) -> list[Any]:
        return [part.strip() for part in re.split("," + _OUTSIDE_BRACKETS, text) if part.strip()]

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None
    ) -> None:
        # The shell splits an unquoted `Sigma[1, 2]` in two.
        words = re.split("\0" + _OUTSIDE_BRACKETS, "\0".join(values))
        found = [part for word in words for part in self.split(word.replace("\0", ""))]
        if not found:
            raise ArgumentError(self, "expected at least one value")
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or []), *found])


class Sources(Listed):
    """Data variables or `FILE:COLUMN`s. A comma in the name of a file does not split it."""

    def split(self, text: str) -> list[Any]:
        return [text] if Path(text.rpartition(":")[0]).is_file() else super().split(text)


class Numbers(Listed):
    """Numbers, with spaces or commas between them."""

    def split(self, text: str) -> list[Any]:
        try:
            return list(map(float, super().split(text)))
        except ValueError:
            raise ArgumentError(self, f"{text!r} is not a list of numbers") from None


class BoundsList(Listed):
    """`NAME=LO:HI`, where an empty end is open."""

    def split(self, text: str) -> list[Any]:
        return [self._bound(part) for part in _BEFORE_A_BOUND.split(text)]

    def _bound(self, text: str) -> tuple[str, tuple[float | None, ...]]:
        mistake = ArgumentError(self, f"{text!r} is not NAME=LO:HI, as in sigma=0: or rho=-1:1")
        if not (found := _BOUND.fullmatch(text)):
            raise mistake
        try:
            return found[1], (_end(found[2]), _end(found[3]))
        except ValueError:
            raise mistake from None


def _end(text: str) -> float | None:
    return None if text.strip().lower() in ("", "none") else float(text)


def count(text: str) -> int:
    """Parse a whole number that is not negative."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
