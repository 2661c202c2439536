"""Respell a spreadsheet's rows of draws as Stan would have written them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudopost_py.errors import InputError
from pseudopost_py.stan.decimals import Cells, as_cells, like_numbers, matching, with_points
from pseudopost_py.stan.spreadsheet import Row, Sheet

WORDS = r"[+-]?(?:nan|inf|infinity)|na|true|false"
"""The pattern of the values that Stan, R and pandas write without digits."""

SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]?"
"""The pattern of a cell such as #N/A, which starts a row and not a comment."""


class PlainRows(NamedTuple):
    """Numbered `lines` of plain numbers and comments, and the columns that held text instead.

    `labels` has each text column's labels, in order of appearance, with "" for an empty cell. In
    `lines`, a label's place in that order stands for it.
    """

    lines: list[tuple[int, bytes]]
    labels: dict[str, list[str]]


def comment_in(row: Row) -> str | None:
    """Return the row's text if it is a comment, less the quotes and padding of a spreadsheet."""
    if not row.cells[0].startswith("#") or re.fullmatch(SPREADSHEET_ERROR, row.cells[0]):
        return None
    return row.text.strip(' \t\n;,|"')


def plain_rows(sheet: Sheet, first: int, names_line: int, names: Sequence[str]) -> PlainRows:
    """Return the lines from line `first` on."""
    comments, numbers, rows = [], [], []
    for row in sheet.rows():
        if row.line < first or not any(row.cells):
            continue
        if comment := comment_in(row):
            comments.append((row.line, comment.encode()))
        else:
            sheet.check_width(row, names_line, len(names))
            numbers.append(row.line)
            rows.append(as_cells(row.cells))
    if not rows:
        return PlainRows(comments, {})
    width = len(names)
    cells, labels = _number_the_text(pa.concat_arrays(rows), names)
    cells = with_points(
        cells, sheet.separator, lambda at: f"{sheet.path}, line {numbers[at // width]}"
    )
    # The reader of plain rows finds the other cells that are no numbers, but these would split.
    for at in np.flatnonzero(np.asarray(pc.match_substring(cells, ",")))[:1].tolist():
        raise not_a_number(sheet.path, numbers[at // width], str(cells[at]), names[at % width])
    table = pa.LargeListArray.from_arrays(np.arange(0, len(cells) + 1, width), cells)
    joined = pc.binary_join(table, pa.scalar(",", cells.type)).to_pylist()
    lines = [(line, f"{text}\n".encode()) for line, text in zip(numbers, joined, strict=True)]
    return PlainRows(sorted(comments + lines), labels)


def _number_the_text(cells: Cells, names: Sequence[str]) -> tuple[Cells, dict[str, list[str]]]:
    """Number the labels in each column that has no name, or has text and not a single number."""
    width = len(names)
    labels, places, codes = {}, [], []
    for column in np.flatnonzero(~like_numbers(cells[:width]) | (np.array(names) == "")).tolist():
        own = np.arange(column, len(cells), width)
        texts = cells.take(own)
        if names[column] and not _are_text(texts):
            continue
        coded = texts.dictionary_encode()
        labels[names[column]] = coded.dictionary.to_pylist()
        places.append(own)
        codes.append(np.asarray(coded.indices))
    if labels:
        numbered = np.full(len(cells), -1)
        numbered[np.concatenate(places)] = np.concatenate(codes)
        chosen = numbered >= 0
        cells = pc.replace_with_mask(cells, chosen, pa.array(numbered[chosen]).cast(cells.type))
    return cells, labels


def _are_text(cells: Cells) -> bool:
    gaps = matching(cells, f"|{WORDS}|{SPREADSHEET_ERROR}")
    return not (gaps.all() or like_numbers(cells).any())


def not_a_number(path: Path, line: int, text: str, column: str) -> InputError:
    """Return the refusal of a cell in a column of draws."""
    return InputError(
        f"{path}, line {line}: {text[:40]!r} in column `{column[:60]}` is not a number. Restore "
        "the value, or remove the row if it is not a draw."
    )
