"""What a CSV file says about itself above its first row: Stan's settings and the column names."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from pseudopost_py.errors import InputError
from pseudopost_py.stan.decimals import NUMBER
from pseudopost_py.stan.sheet_draws import WORDS, PlainRows, comment_in, plain_rows
from pseudopost_py.stan.spreadsheet import SEPARATORS, Row, Sheet, opened, read_lines

_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)(?:\s*\(Default\))?[\s,]*$")
_VALUE = re.compile(f"|{NUMBER}|{WORDS}", re.IGNORECASE)
_BRACKETS = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
_PLAIN_NUMBERS = re.compile(
    rf'(?: *"?(?:[+-]?\d*\.?\d+(?:e[+-]?\d+)?|{WORDS})"?(?:,|$))++'.encode(), re.IGNORECASE
)
# An empty cell may start a column of remarks. But a file this large is no spreadsheet's, so there
# it is the NaN that pandas writes.
_LARGE_BYTES = 16 << 20
# Columns that give away an approximate method, for files and tables without Stan's comments.
_METHOD_BY_COLUMN = {"log_g__": "variational", "log_q__": "laplace", "lp_approx__": "pathfinder"}


@dataclass(frozen=True)
class Header:
    """The `columns` named on line `line` of `path`, and the `key = value` comments above them.

    If the file is not `named`, its draws start on that line and the columns are V1, V2, ...
    If its rows are not plain numbers between commas, it has been read into `sheet`.
    """

    path: Path
    line: int
    columns: tuple[str, ...]
    settings: dict[str, str]
    named: bool = True
    sheet: Sheet | None = field(default=None, repr=False)

    def lines(self, buffer: int) -> Iterator[tuple[int, bytes]]:
        """Yield the number and text of each line under the names, as Stan would spell it."""
        if self.sheet:
            yield from self._respelt.lines
            return
        with opened(self.path, buffer) as file:
            for number, line in islice(enumerate(file, 1), self._first_line - 1, None):
                yield number, line.removeprefix(BOM_UTF8)

    @property
    def text_columns(self) -> dict[str, list[str]]:
        """The labels in each column of text. In `lines`, they are numbered from 0."""
        return self._respelt.labels if self.sheet else {}

    @cached_property
    def _respelt(self) -> PlainRows:
        assert self.sheet is not None
        return plain_rows(self.sheet, self._first_line, self.line, self.columns)

    @property
    def _first_line(self) -> int:
        return self.line + 1 if self.named else self.line

    @property
    def from_stan(self) -> bool:
        return "stan_version_major" in self.settings

    @property
    def kind(self) -> str:
        """Stan's method (`sample`, `optimize`, ...), `diagnostic`, `profile` or `table`."""
        if self.columns[:3] == ("name", "thread_id", "total_time"):
            return "profile"
        if self.columns[-1].startswith("g_") and self._has_momenta():
            return "diagnostic"
        if not self.from_stan:
            return "table"
        # rstan names no method, but its samplers all write accept_stat__.
        guess = "sample" if "accept_stat__" in self.columns else "optimize"
        method = self.settings.get("method", approximation_in(self.columns) or guess)
        return "sample" if method == "sampling" else method

    def _has_momenta(self) -> bool:
        """Say whether the columns are positions, momenta and gradients, as in a diagnostic file."""
        names = [name for name in self.columns if not name.endswith("__")]
        positions = names[: len(names) // 3]
        return names == [prefix + name for prefix in ("", "p_", "g_") for name in positions]

    @property
    def seed(self) -> int | None:
        return self._integer("seed") % 2**32 if "seed" in self.settings else None

    @property
    def stan_version(self) -> tuple[int, ...] | None:
        keys = [f"stan_version_{part}" for part in ("major", "minor", "patch")]
        return tuple(self._integer(key) for key in keys) if self.from_stan else None

    @property
    def warmup_rows(self) -> int:
        """Rows of saved warm-up. The fixed-parameter sampler has no step size and writes none."""
        saved = self.settings.get("save_warmup", "1").lower() in ("1", "true")
        if self.kind != "sample" or not saved or "stepsize__" not in self.columns:
            return 0
        return self._thinned(self._integer("num_warmup", self._integer("warmup")))

    @property
    def promised_rows(self) -> int | None:
        """Rows after warm-up that the sampler was asked for."""
        if self.kind != "sample" or not {"num_samples", "iter"} & self.settings.keys():
            return None
        rstan = self._integer("iter") - self._integer("warmup")
        return self._thinned(self._integer("num_samples", rstan))

    @property
    def fitted(self) -> Header | None:
        """The header of the draws behind generated quantities, where they were or beside these."""
        named = Path(self.settings.get("fitted_params", ""))
        found = (path for path in (named, self.path.parent / named.name) if path.is_file())
        return next(map(read_header, found), None)

    def _thinned(self, iterations: int) -> int:
        return -(-iterations // max(1, self._integer("thin")))

    def _integer(self, key: str, default: int = 0) -> int:
        try:
            return int(self.settings.get(key, default))
        except ValueError:
            raise InputError(
                f"{self.path}: the setting `{key} = {self.settings[key]}` is not a whole number. "
                "Pass the file as Stan wrote it."
            ) from None


def approximation_in(columns: tuple[str, ...]) -> str | None:
    """Name the approximate method that writes one of these columns, if any does."""
    return next((method for mark, method in _METHOD_BY_COLUMN.items() if mark in columns), None)


def read_header(path: Path) -> Header:
    """Read `path` as far as its column names.

    Plain numbers between commas, as Stan, R and pandas write them, may run to gigabytes and are
    left on the disk. Any other table is read as a spreadsheet's.
    """
    if header := _plain_header(path):
        return header
    sheet = Sheet.of(path, read_lines(path), f"{SEPARATORS} ")
    return replace(_header(path, sheet.rows(), sheet.separator), sheet=sheet)


def _plain_header(path: Path) -> Header | None:
    """Return the header if the row under it is plain numbers and commas."""
    rows: list[Row] = []
    with opened(path) as file:
        for number, raw in enumerate(file, 1):
            line = raw.removeprefix(BOM_UTF8).strip()
            if b"\0" in line or b"\r" in line or not (line.isascii() or _is_utf8(line)):
                return None
            if line.strip(b","):
                text = line.decode()
                rows.append(Row(number, [text] if text[0] == "#" else _cells(text), text))
                if text[0] != "#":
                    break
        else:
            return None
        first = next((row for row in file if row.strip() and not row.startswith(b"#")), b"")
    header = _header(path, rows, ",")
    if header.from_stan and not first.endswith(b"\n"):  # The reader of rows says that it was cut.
        return header
    numbers = first if header.columns[0] else first.partition(b",")[2]  # less any row name
    if path.stat().st_size > _LARGE_BYTES:
        numbers = b",".join(filter(None, numbers.strip().split(b",")))
    fits = first.count(b",") + 1 == len(header.columns)
    return header if fits and _PLAIN_NUMBERS.fullmatch(numbers.strip()) else None


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line


def _cells(text: str) -> list[str]:
    with suppress(csv.Error):  # A long line with another separator is one overlong cell.
        return [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True))]
    return [text]


def _header(path: Path, rows: Iterable[Row], separator: str) -> Header:
    """Find the names: they are under any comments and titles, or absent if numbers come first."""
    settings: dict[str, str] = {}
    titles, remark = list[Row](), ""
    for row in (row for row in rows if any(row.cells)):
        if comment := comment_in(row):
            if setting := _SETTING.match(comment):
                settings.setdefault(setting[1], setting[2])  # the first `file` is the data's
            remark = comment
        elif titles and all(map(_VALUE.fullmatch, row.cells)):
            break  # The last was no title, but the name of the only column.
        elif _are_draws(row.cells):
            return _without_names(path, row, remark, settings)
        elif any(row.cells[1:]):
            return Header(path, row.line, _names(row.cells, separator), settings)
        else:
            titles.append(row)
    if not titles:
        raise InputError(
            f"{path} has no column names: it is empty, truncated or still being written."
        )
    return Header(path, titles[-1].line, tuple(titles[-1].cells), settings)


def _are_draws(cells: list[str]) -> bool:
    """Say whether a first row is numbers. Digits alone are names, as pandas gives to an array."""
    return all(map(_VALUE.fullmatch, cells)) and not "".join(cells).isdecimal()


def _without_names(path: Path, first: Row, remark: str, settings: dict[str, str]) -> Header:
    """Take the names from the comment above the numbers, where `numpy.savetxt` puts them."""
    names = _names(re.split(r"[\s,;]+", remark.lstrip("# ")), ",")
    if remark and len(names) == len(first.cells):
        return Header(path, first.line - 1, names, settings)
    names = tuple(f"V{at}" for at in range(1, len(first.cells) + 1))
    return Header(path, first.line, names, settings, named=False)


def _names(cells: list[str], separator: str) -> tuple[str, ...]:
    """Join the cells that a name such as `Sigma[1,2]` falls into when it is not in quotes."""
    joined = _BRACKETS.sub(lambda found: found[0].replace("\0", separator), "\0".join(cells))
    return tuple(joined.split("\0"))
