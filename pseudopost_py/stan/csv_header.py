"""What a CSV file says about itself above its first row: Stan's settings and the column names."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pseudopost_py.errors import InputError

_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)(?:\s*\(Default\))?[\s,]*$")
_SPACES_IN_A_NAME = 3  # A header with no comma and more spaces than this is separated by spaces.
# Columns that give away an approximate method, for files and tables without Stan's comments.
_METHOD_BY_COLUMN = {"log_g__": "variational", "log_q__": "laplace", "lp_approx__": "pathfinder"}


@contextmanager
def opened(path: Path, buffer: int = 1 << 16) -> Iterator[gzip.GzipFile | BinaryIO]:
    """Open a plain or gzipped file, turning any failure to read it into an `InputError`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffer) as file:
            yield file
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def check_separator(header: str, path: Path, line: int) -> None:
    """Refuse a header line whose names are separated by something other than commas."""
    bare = re.sub(r'"[^"]*"|\[[^\]]*\]', "", header.strip())
    spaced = "," not in bare and bare.count(" ") > _SPACES_IN_A_NAME
    for mark, name in (";", "semicolons"), ("\t", "tabs"), ("|", "bars"), (" ", "spaces"):
        if bare.count(mark) > bare.count(",") and (mark != " " or spaced):
            raise InputError(
                f"{path}, line {line}: the columns are separated by {name}. Save the table with "
                "commas between columns and a point as the decimal mark (in R, `write.csv`)."
            )


@dataclass(frozen=True)
class Header:
    """The `columns` named on line `line` of `path`, and the `key = value` comments above them."""

    path: Path
    line: int
    columns: tuple[str, ...]
    settings: dict[str, str]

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


def _split(line: str) -> list[str]:
    if "[" in line and '"' not in line:  # R's `quote = FALSE` leaves `Sigma[1,2]` bare
        return re.split(r",(?![^\[\]]*\])", line)
    return next(csv.reader([line], skipinitialspace=True))


def read_header(path: Path) -> Header:
    """Read `path` as far as its column names."""
    settings: dict[str, str] = {}
    with opened(path) as file:
        for number, raw in enumerate(file, 1):
            line = raw.decode("utf-8-sig", errors="replace").strip()
            if "\0" in line or "\r" in line:
                raise InputError(
                    f"{path}, line {number}: this is not UTF-8 text with LF or CRLF line ends. "
                    "Save it as CSV in UTF-8."
                )
            if setting := _SETTING.match(line):
                settings.setdefault(setting[1], setting[2])  # the first `file` is the data's
            elif line.strip(",") and not line.startswith("#"):
                check_separator(line, path, number)
                return Header(path, number, tuple(map(str.strip, _split(line))), settings)
    raise InputError(f"{path} has no column names: it is empty, truncated or still being written.")
