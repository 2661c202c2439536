"""Numbers as a spreadsheet shows them: with a decimal comma, or with marks between thousands.

The cells are Arrow arrays of text, since a table of draws has millions.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Bools

type Cells = Any

_OTHER = {".": ",", ",": "."}
_GAPS = " \u00a0\u202f'’"  # What else may stand between thousands
_EITHER_WAY = r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is about one, or about a thousand.
_SEARCHED_AT_ONCE = 1 << 15  # Patterns are slow, and the first cells nearly always show the mark.


def as_cells(texts: Iterable[str]) -> Cells:
    """Return texts as an Arrow array."""
    return pa.array(texts, pa.large_string())


def matching(cells: Cells, pattern: str) -> Bools:
    """Mark the cells that are `pattern` from start to end, in either case."""
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True))


def _number(mark: str) -> str:
    """Return the pattern of a number whose decimal mark is `mark`."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_GAPS}]\d{{3}})+)"
    return rf"[+\-−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"


NUMBER = f"{_number('.')}|{_number(',')}"
"""The pattern of a number, with either decimal mark."""


def like_numbers(cells: Cells) -> Bools:
    """Mark the cells that are not text: numbers, also in such dress as `(1.5)` or `15%`."""
    return matching(cells, rf"[^\pL\pN]*(?:{NUMBER})[^\pL\pN]*")


def with_points(
    cells: Cells, separator: str, where: Callable[[int], str], others: Iterable[str] = ()
) -> Cells:
    """Respell the numbers among `cells` like -1234.5, and leave the other cells as they are.

    `where` describes a cell for messages. `others` are the file's other cells.
    """
    mark = _decimal_mark(cells, separator, where, others)
    plain, text = cells, bytes(cells.buffers()[2] or b"")
    for old, new in {**dict.fromkeys(_OTHER[mark] + _GAPS, ""), mark: ".", "−": "-"}.items():
        if old != new and old.encode() in text:
            plain = pc.replace_substring(plain, old, new)
    return cells if plain is cells else pc.if_else(matching(cells, _number(mark)), plain, cells)


def _decimal_mark(
    cells: Cells, separator: str, where: Callable[[int], str], others: Iterable[str]
) -> str:
    """Return the mark that the cells show to be decimal; refuse if they do not settle it."""
    advice = "Save the numbers with one decimal mark and with no marks between thousands."
    if len(shown := _marks_shown(cells)) > 1:
        first, second = sorted(shown.values())
        raise InputError(
            f"{where(second)}: {cells[second]} and the earlier {cells[first]} have different "
            f"decimal marks. {advice}"
        )
    if shown:
        return next(iter(shown))
    doubtful = np.flatnonzero(matching(cells, _EITHER_WAY))
    marks: set[str] = {text[-4] for text in cells.take(doubtful).to_pylist()}
    # Only the programs that write decimal commas put points between thousands, and they separate
    # cells by semicolons or tabs.
    if not marks or (marks == {"."} and separator in ", "):
        return "."
    if len(marks) == 1 and marks == _marks_shown(as_cells(list(others))).keys():
        return marks.pop()
    at = int(doubtful[0])
    text = str(cells[at])
    raise InputError(
        f"{where(at)}: {text} is ambiguous, since its `{text[-4]}` may be a decimal mark or stand "
        "between thousands. Save the numbers without marks between thousands, or with other than "
        "three decimals."
    )


def _marks_shown(cells: Cells) -> dict[str, int]:
    """Return each mark that can only be a decimal one somewhere, and the first such cell."""
    shown = {}
    for mark in _OTHER:
        for start in range(0, len(cells), _SEARCHED_AT_ONCE):
            part = cells[start : start + _SEARCHED_AT_ONCE]
            having = np.flatnonzero(np.asarray(pc.match_substring(part, mark)))
            some = part.take(having)
            if len(sure := having[matching(some, _number(mark)) & ~matching(some, _EITHER_WAY)]):
                shown[mark] = start + int(sure[0])
                break
    return shown
