"""Cluster, stratum and PSU ids, and weights, from the columns of a CSV file."""

from fnmatch import fnmatchcase
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pseudopost_py.draws.paths import PathLike
from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.decimals import NUMBER, as_cells, matching, with_points
from pseudopost_py.stan.spreadsheet import Row, Sheet, read_lines

# How R, pandas, Stata, SAS and spreadsheets write a gap, or a formula that failed.
_MISSING = r"|\.|-|na|n/a|#n/a|<na>|nan|null|#[a-z/0]+[!?]"


def read_ids(path: PathLike, column: str) -> NDArray[Any]:
    """Return `column` of a table: numbers if all are, and otherwise strings.

    The file may be saved by a spreadsheet, with semicolons, tabs or decimal commas.
    """
    table = _read(Path(path).expanduser(), column)
    path, top = table.sheet.path, table.top
    if top.cells.count(column) != 1:
        raise InputError(
            f"{path}, line {top.line}, must name the column `{column}` once; it has "
            f"{listing(top.cells)}."
        )
    at, rows = top.cells.index(column), table.units()
    texts = [row.cells[at] for row in rows]
    missing = matching(cells := as_cells(texts), _MISSING)
    # R writes the size of an infinite population as Inf.
    numeric = (missing | matching(cells, f"{NUMBER}|inf")).all()
    for row in compress(rows, missing):
        text = row.cells[at]
        # Among words, a quoted "NA" is Namibia or North America. Among numbers it is a gap.
        if numeric or not text.isalpha():
            raise InputError(
                f"{path}, line {row.line}: `{column}` is missing. Every unit needs one."
            )
        if not table.sheet.is_quoted(row, at):
            raise InputError(
                f"{path}, line {row.line}: `{column}` is missing. Every unit needs one. If "
                f'{text} is a label, put it in quotes: "{text}".'
            )
    if not numeric:
        return np.array(texts)
    return _as_numbers(np.array(table.with_points(rows, [at])), texts, rows, table.sheet)


def read_numbers(path: Path, pattern: str) -> Floats:
    """Return the columns whose names match a shell `pattern`, as (rows, columns)."""
    table = _read(path)
    names = table.top.cells
    chosen = [at for at, name in enumerate(names) if fnmatchcase(name, pattern)]
    if not chosen:
        raise InputError(f"No column of {path} matches `{pattern}`; it has {listing(names)}.")
    rows = table.units()
    texts = table.with_points(rows, chosen)
    values = pd.to_numeric(pd.Series(texts), errors="coerce").to_numpy(float)
    for at in np.flatnonzero(np.isnan(values))[:1].tolist():
        row, column = divmod(at, len(chosen))
        raise InputError(
            f"{path}, line {rows[row].line}: {texts[at][:40]!r} in column "
            f"`{names[chosen[column]]}` is not a number. Every unit needs one."
        )
    return values.reshape(len(rows), len(chosen))


class _Table(NamedTuple):
    """A sheet's row of names, and the rows from there to the last filled one."""

    sheet: Sheet
    top: Row
    below: list[Row]

    def units(self) -> list[Row]:
        """Return a row for each unit. Blank lines do not count, but rows of empty cells do."""
        path, names, rows = self.sheet.path, self.top.cells, []
        for row in self.below:
            if not any(row.cells):
                if len(row.cells) < len(names) > 1:
                    continue
                row = row._replace(cells=[""] * len(names))
            self.sheet.check_width(row, self.top.line, len(names))
            if row.cells == names:
                raise InputError(f"{path}, line {row.line}, repeats the column names. Remove it.")
            rows.append(row)
        if not rows:
            raise InputError(f"{path} has no rows under its column names.")
        return rows

    def with_points(self, rows: list[Row], columns: list[int]) -> list[str]:
        """Return the cells of `columns`, row after row, with their numbers spelt plainly."""
        cells = with_points(
            as_cells([row.cells[at] for row in rows for at in columns]),
            self.sheet.separator,
            lambda at: f"{self.sheet.path}, line {rows[at // len(columns)].line}",
            (cell for row in rows for cell in row.cells),
        )
        return list(cells.to_pylist())


def _read(path: Path, column: str | None = None) -> _Table:
    """Read a table whose names are in the first row that has `column`, or else is no title."""
    lines = read_lines(path)
    # Under a name that has a line to itself, commas are decimal marks or parts of labels.
    alone = any(line.strip(' "\n') == column for line in lines if line.strip())
    sheet = Sheet(path, lines, "\0") if alone else Sheet.of(path, lines)
    rows = list(sheet.rows())
    filled = [at for at, row in enumerate(rows) if any(row.cells)]
    if not filled:
        raise InputError(f"{path} is empty. It needs column names and a row for each unit.")
    named = (at for at in filled if column in rows[at].cells)
    wide = (at for at in filled if any(rows[at].cells[1:]) and rows[at].text[:2] != "# ")
    top = next(chain(named, wide, filled))
    return _Table(sheet, rows[top], rows[top + 1 : filled[-1] + 1])


def _as_numbers(
    plain: NDArray[Any], texts: list[str], rows: list[Row], sheet: Sheet
) -> NDArray[Any]:
    """Convert the ids to numbers; refuse two spellings of one, like 1 and 01."""
    try:
        numbers = plain.astype(np.int64)
    except OverflowError:  # as floats, long ids would merge
        return np.array(texts)
    except ValueError:
        if pd.to_numeric(pd.Series(plain), errors="coerce").isna().any():  # such as 1.234.567
            return np.array(texts)
        numbers = plain.astype(float)
    spelling: dict[float, str] = {}
    for row, text, number in zip(rows, texts, numbers.tolist(), strict=True):
        if spelling.setdefault(number, text) != text:
            if sheet.separator == "," and "," in text:  # such as "1,1" and "1,10", for places
                return np.array(texts)
            raise InputError(
                f"{sheet.path}, line {row.line}: {text} and the earlier {spelling[number]} are one "
                "number but two labels. Spell them alike, or add a letter to tell them apart."
            )
    return numbers
