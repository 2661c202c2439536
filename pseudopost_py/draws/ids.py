"""Cluster, stratum and PSU ids from a column of a CSV file."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pseudopost_py.draws.paths import PathLike
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.csv_header import check_separator, opened

_MISSING = frozenset({"", ".", "-", "na", "n/a", "#n/a", "<na>", "nan", "null"})


def read_ids(path: PathLike, column: str) -> NDArray[Any]:
    """Return `column` of a comma-separated table: numbers if all are, and otherwise strings."""
    path = Path(path).expanduser()
    (top, names), *rows = _records(path)
    if names.count(column) != 1:
        raise InputError(
            f"{path}, line {top}, must name the column `{column}` once; it has {listing(names)}."
        )
    at, ids = names.index(column), {}
    for line, row in rows:
        if not any(row) and len(row) < len(names) > 1:
            continue
        if any(row) and len(row) != len(names):
            raise InputError(
                f"{path}, line {line}: {len(row)} values, but line {top} names {len(names)} "
                "columns. Separate values by commas, and write decimals with a point."
            )
        if row == names:
            raise InputError(f"{path}, line {line}, repeats the column names. Remove it.")
        if not any(row) or row[at].lower() in _MISSING:
            raise InputError(f"{path}, line {line}: `{column}` is missing. Every unit needs one.")
        ids[line] = row[at]
    if not ids:
        raise InputError(f"{path} has no rows under its column names.")
    return _typed(ids, path)


def _records(path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and cells of each row, from the first filled one to the last."""
    with opened(path) as file:
        lines = list(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
        reader = csv.reader(lines, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    filled = [at for at, (_, row) in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{path} is empty. It needs column names and a row for each unit.")
    top = rows[filled[0]][0]
    check_separator(lines[top - 1], path, top)
    return rows[filled[0] : filled[-1] + 1]


def _typed(ids: dict[int, str], path: Path) -> NDArray[Any]:
    """Convert the ids to numbers if all are; refuse two spellings of one, like 1 and 01."""
    texts = np.array(list(ids.values()))
    if pd.to_numeric(pd.Series(texts), errors="coerce").isna().any():
        return texts
    try:
        numbers = texts.astype(np.int64)
    except OverflowError:  # as floats, long ids would merge
        return texts
    except ValueError:
        numbers = texts.astype(float)
    spelling: dict[float, str] = {}
    for (line, text), number in zip(ids.items(), numbers.tolist(), strict=True):
        if spelling.setdefault(number, text) != text:
            raise InputError(
                f"{path}, line {line}: {text} and the earlier {spelling[number]} are one number "
                "but two labels. Spell them alike, or add a letter to tell them apart."
            )
    return numbers
