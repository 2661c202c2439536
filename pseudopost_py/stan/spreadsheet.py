"""A table as a spreadsheet or any other program saves it, split into rows of text cells.

chardet finds the encoding, and Python's `csv.Sniffer` the separator.
"""

import csv
import gzip
import io
import re
import zlib
from _csv import Reader
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

lazy import chardet

from pseudopost_py.errors import InputError

# A table has too few letters to tell one 8-bit code page from another. Text in another page is
# shown wrongly, but different labels stay different.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SEPARATORS = "\t;|,"
"""In order of preference: `1,5;2,5` is two numbers, though its commas are as regular."""

_SAMPLE_LINES = 200  # Enough for the rows to outvote a few lines of titles


@contextmanager
def opened(path: Path, buffer: int = 1 << 16) -> Iterator[gzip.GzipFile | BinaryIO]:
    """Open a plain or gzipped file, turning any failure to read it into an `InputError`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffer) as file:
            yield file
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, with their ends."""
    with opened(path) as file:
        content = file.read()
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    try:
        return list(io.StringIO(content.decode(found["encoding"] or ""), newline=None))
    except LookupError, UnicodeError:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a workbook, save the "
            "sheet as CSV in UTF-8."
        ) from None


class Row(NamedTuple):
    """The `cells` of the `text` that starts on `line`."""

    line: int
    cells: list[str]
    text: str


@dataclass(frozen=True)
class Sheet:
    """The `lines` of a file, and the `separator` between their cells."""

    path: Path
    lines: list[str] = field(repr=False)
    separator: str

    @classmethod
    def of(cls, path: Path, lines: list[str], separators: str = SEPARATORS) -> Sheet:
        """Find which of `separators` the lines use."""
        filled = (line for line in lines if line.strip() and not line.startswith("#"))
        # Spaces that line the columns up count as one.
        sample = re.sub(r"(?m)^ +| +(?= )", "", "".join(islice(filled, _SAMPLE_LINES)))
        sniffer, separator = csv.Sniffer(), ","
        sniffer.preferred = list(separators)
        with suppress(csv.Error):  # One column has no separator, and ragged rows are refused later.
            separator = sniffer.sniff(sample, separators).delimiter
        return cls(path, lines, separator)

    def rows(self) -> Iterator[Row]:
        """Yield every row, empty ones too."""
        reader, done = self._reader(self.lines), 0
        try:
            for cells in reader:
                text = "".join(self.lines[done : reader.line_num])
                yield Row(done + 1, list(map(str.strip, cells)), text)
                done = reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {done + 1}: {error}. Is a quote open?") from None

    def is_quoted(self, row: Row, at: int) -> bool:
        """Say whether a cell was in quotes, which is how R tells the label "NA" from a gap."""
        emptied = row.text.replace(f'"{row.cells[at]}"', '""')
        return not next(self._reader([emptied]))[at]

    def check_width(self, row: Row, names_line: int, width: int) -> None:
        """Refuse a row that has more or fewer cells than there are names."""
        if len(row.cells) != width:
            raise wrong_width(self.path, row.line, len(row.cells), names_line, width)

    def _reader(self, lines: list[str]) -> Reader:
        padded = self.separator == " "  # Spaces may also line the columns up.
        text = (f"{line.strip()}\n" for line in lines) if padded else lines
        return csv.reader(text, delimiter=self.separator, skipinitialspace=True)


def wrong_width(path: Path, line: int, found: int, names_line: int, width: int) -> InputError:
    """Return the refusal of a row with `found` cells in a table of `width` columns."""
    cause = (
        "Is the file truncated or still being written?"
        if found < width
        else "The names must cover every column, and a value that holds the separator, such as a "
        "decimal comma between commas, must be in quotes."
    )
    values = "1 value" if found == 1 else f"{found} values"
    return InputError(
        f"{path}, line {line}: {values}, but line {names_line} has {width} columns. {cause}"
    )
