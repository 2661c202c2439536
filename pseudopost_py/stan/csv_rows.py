"""The numbers in a CSV file, in batches of rows.

Table readers pay for each column, and Stan's tables are wide. So Arrow splits a batch of lines
into one long array of cells and converts that, correctly rounded and outside the GIL.
"""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.errors import InputError
from pseudopost_py.stan.csv_header import Header, opened

BATCH_BYTES = 1 << 19
_THREADS = min(4, os.cpu_count() or 1)
_SPREADSHEET_ERROR = re.compile(rb"#[A-Z/0]+[!?]?(?:,|\s*$)")  # such as #N/A: a row, not a comment


class Batch(NamedTuple):
    """Lines of draws, with their line numbers."""

    lines: list[bytes]
    numbers: list[int]


def read_rows(header: Header, columns: Ints) -> Iterator[Floats]:
    """Yield the draws after warm-up as (rows, columns) arrays, checking the file on the way."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[Floats]] = deque()
        for batch in _batches(header):
            pending.append(pool.submit(_parse, batch, header, columns))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _batches(header: Header) -> Iterator[Batch]:
    batch, size = Batch([], []), 0
    for number, line in draw_lines(header):
        batch.lines.append(line)
        batch.numbers.append(number)
        size += len(line)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = Batch([], []), 0
    if batch.lines:
        yield batch


def draw_lines(header: Header) -> Iterator[tuple[int, bytes]]:
    """Yield the number and text of each line that holds a draw."""
    warmup, count, finished, number = header.warmup_rows, 0, False, 0
    with opened(header.path) as file:
        for number, line in enumerate(file, 1):
            if number <= header.line or not line.lstrip(b", \t\r\n"):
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


def _parse(batch: Batch, header: Header, columns: Ints) -> Floats:
    width = len(header.columns)
    needed = min(width, int(columns.max(initial=0)) + 2)  # the rest of a line stays in one piece
    lines = pa.array(batch.lines, pa.large_binary())
    rows = pc.split_pattern(lines, ",", max_splits=-1 if needed == width else needed - 1)
    if needed == width:
        _check_widths(np.diff(rows.offsets.to_numpy()), batch, header)
    else:
        commas = [np.count_nonzero(np.frombuffer(x, np.uint8) == ord(",")) for x in batch.lines]
        _check_widths(np.array(commas) + 1, batch, header)
    cells = rows.values
    if len(columns) and (np.diff(columns) == 1).all():
        if len(columns) < needed:  # slices are free, and `take` is not
            starts = range(int(columns[0]), len(cells), needed)
            cells = pa.concat_arrays([cells.slice(start, len(columns)) for start in starts])
    else:
        cells = cells.take((needed * np.arange(len(lines))[:, None] + columns).ravel())
    try:
        values: Floats = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        values = _parse_spelt(cells, batch, header, columns)
    return values.reshape(len(lines), len(columns))


def _check_widths(widths: Ints, batch: Batch, header: Header) -> None:
    width = len(header.columns)
    for row in np.flatnonzero(widths != width)[:1]:
        cause = (
            "Is the file truncated or still being written?"
            if widths[row] < width
            else "The names must come first and cover every column, and decimals need a point."
        )
        raise InputError(
            f"{header.path}, line {batch.numbers[row]}: {widths[row]} comma-separated values, but "
            f"line {header.line} names {width} columns. {cause}"
        )


def _parse_spelt(cells: Any, batch: Batch, header: Header, columns: Ints) -> Floats:
    """Convert cells as R and pandas also write them: quoted, padded, missing or logical."""
    cells = pc.ascii_lower(pc.ascii_trim(cells.view(pa.large_string()), ' \t"'))
    for spellings, number in (["", "na"], "nan"), (["true"], "1"), (["false"], "0"):
        cells = pc.if_else(pc.is_in(cells, pa.array(spellings, cells.type)), number, cells)
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        index = _first_non_number(cells)
    row, column = divmod(index, len(columns))
    text = batch.lines[row].split(b",")[columns[column]].decode(errors="replace")
    raise InputError(
        f"{header.path}, line {batch.numbers[row]}: {text[:40]!r} in column "
        f"`{header.columns[columns[column]][:60]}` is not a number. Draws are plain numbers such "
        "as -1.25, separated by commas; remove any other rows and columns."
    )


def _first_non_number(cells: Any) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(pa.float64())
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
