"""Read the numbers in a CSV file, in batches of rows.

General table readers have an overhead for each column, and Stan's tables are wide. So the wanted
cells of a batch of lines become one long array, which Arrow converts, correctly rounded and outside
the GIL.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.csv_header import Header
from pseudopost_py.stan.sheet_draws import SPREADSHEET_ERROR, not_a_number
from pseudopost_py.stan.spreadsheet import wrong_width

BATCH_BYTES = 1 << 19  # Enough to outweigh the cost of a call, and little enough to stay in cache
_BUFFER_BYTES = 1 << 23  # Python is slow to find the end of a line that overruns its buffer
_THREADS = min(4, os.cpu_count() or 1)  # One thread reads the lines, and can feed only a few
_SPREADSHEET_ERROR = re.compile(rf"{SPREADSHEET_ERROR}(?:,|\s*$)".encode())


_NumberedLines = list[tuple[int, bytes]]


def read_rows(header: Header, columns: Ints) -> Iterator[Floats]:
    """Yield the draws after warm-up as (rows, columns) arrays, checking the file on the way."""
    if (np.diff(columns) <= 0).any():
        ascending, back = np.unique(columns, return_inverse=True)
        yield from (part[:, back] for part in read_rows(header, ascending))
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[Floats]] = deque()
        for batch in _batches(header):
            pending.append(pool.submit(_parse, batch, header, columns))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _batches(header: Header) -> Iterator[_NumberedLines]:
    batch, size = [], 0
    for number, line in draw_lines(header):
        batch.append((number, line))
        size += len(line)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def draw_lines(header: Header) -> Iterator[tuple[int, bytes]]:
    """Yield the number and text of each line that holds a draw."""
    warmup, count, finished, number = header.warmup_rows, 0, False, header.line
    for number, line in header.lines(_BUFFER_BYTES):
        if not line.lstrip(b", \t\r\n"):
            continue
        if line.startswith(b"#") and not _SPREADSHEET_ERROR.match(line):
            finished |= b"Elapsed Time" in line
            if b"Adaptation terminated" in line:
                warmup = 0
        elif header.from_stan and not line.endswith(b"\n"):
            raise _unfinished(header, number, "stops in the middle of a row")
        elif warmup:
            warmup -= 1
        else:
            count += 1
            yield number, line.rstrip()
    _check_count(header, count, number, finished=finished)


def _check_count(header: Header, count: int, last_line: int, *, finished: bool) -> None:
    promised = header.promised_rows
    if not count:
        raise _unfinished(header, last_line, "has no draws")
    if promised is None or count == promised:
        return
    found = f"has {count} draws where its settings promise {promised}"
    if count > promised:
        raise InputError(
            f"{header.path}, line {last_line}: the file {found}. Pass each chain in its own "
            "file, as Stan wrote it."
        )
    if not finished:
        raise _unfinished(header, last_line, found)
    raise InputError(
        f"{header.path}, line {last_line}: the file {found}, so rows were lost or removed. Draws "
        "picked by their values, such as the non-divergent ones, are not the posterior's. Pass the "
        "file as Stan wrote it or, if you only thinned or shortened it, delete its `#` lines."
    )


def _unfinished(header: Header, line: int, fault: str) -> InputError:
    return InputError(
        f"{header.path}, line {line}: the file {fault}, so it is truncated or still being "
        "written. Wait for the sampler to finish, or run this chain again."
    )


def _parse(batch: _NumberedLines, header: Header, columns: Ints) -> Floats:
    rows, lines = len(batch), [line for _, line in batch]
    text = b",".join([b"", *lines, b""])
    commas = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(","))
    line_ends = np.cumsum([len(line) + 1 for line in lines])
    _check_widths(np.diff(np.searchsorted(commas, line_ends), prepend=0), batch, header)
    wanted: slice | Ints = columns
    if len(columns) and columns[-1] - columns[0] == len(columns) - 1:
        wanted = slice(columns[0], columns[-1] + 1)  # far quicker than a list of columns
    before, after = (at.reshape(rows, -1)[:, wanted] for at in (commas[:-1], commas[1:]))
    cells = _cells(text, before, after)
    try:
        cast = cells.cast(pa.float64()).buffers()[1]
        values: Floats = np.frombuffer(cast, count=len(cells))[::2].copy()
    except pa.ArrowInvalid:
        values = _parse_leniently(cells.drop_null(), batch, header, columns)
    return values.reshape(rows, len(columns))


def _cells(text: bytes, before: Ints, after: Ints) -> Any:
    """Return the text between pairs of commas as the even entries of an array, without a copy.

    Arrow's entries are adjacent, so what lies between two cells is an entry too, marked null.
    """
    offsets = np.full(2 * before.size + 1, len(text), np.int64)
    pairs = offsets[:-1].reshape(*before.shape, 2)
    np.add(before, 1, out=pairs[..., 0])
    pairs[..., 1] = after
    every_other = bytes([0b01010101]) * (before.size // 4 + 1)
    buffers = [pa.py_buffer(part) for part in (every_other, offsets, text)]
    return pa.Array.from_buffers(pa.large_binary(), 2 * before.size, buffers, before.size)


def _check_widths(widths: Ints, batch: _NumberedLines, header: Header) -> None:
    width = len(header.columns)
    for row in np.flatnonzero(widths != width)[:1]:
        raise wrong_width(header.path, batch[row][0], int(widths[row]), header.line, width)


def _parse_leniently(cells: Any, batch: _NumberedLines, header: Header, columns: Ints) -> Floats:
    """Convert cells as R and pandas also write them: quoted, padded, missing or logical."""
    cells = pc.ascii_lower(pc.ascii_trim(cells.view(pa.large_string()), ' \t"'))
    for spellings, number in (["", "na"], "nan"), (["true"], "1"), (["false"], "0"):
        cells = pc.if_else(pc.is_in(cells, pa.array(spellings, cells.type)), number, cells)
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        index = _first_non_number(cells)
    row, column = divmod(index, len(columns))
    line_number, line = batch[row]
    text = line.split(b",")[columns[column]].decode(errors="replace")
    raise not_a_number(header.path, line_number, text, header.columns[columns[column]])


def _first_non_number(cells: Any) -> int:
    """Find the first cell that Arrow cannot convert, by bisection."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(pa.float64())
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
