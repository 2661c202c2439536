"""`Streamed`: draws that stay in their files because they would not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.csv_header import Header
from pseudopost_py.stan.csv_rows import read_rows

BLOCK_BYTES = 32 << 20  # Draws held at a time: little memory, yet enough for fast matrix products
Stamp = tuple[int, int] | None


def stamp(path: Path) -> Stamp:
    """Return what changes when a file does: its size and time, or None once it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Streamed:
    """Column j is column `places[j]` of the files; `held` has the draws of some of those."""

    headers: tuple[Header, ...]
    stamps: tuple[Stamp, ...]
    rows: int
    places: Ints
    held: dict[int, Floats] = field(repr=False)

    def columns(self, columns: Ints) -> Floats:
        wanted = self.places[columns]
        values = np.empty((self.rows, len(wanted)))
        absent = np.array([place not in self.held for place in wanted.tolist()], bool)
        for at in np.flatnonzero(~absent):
            values[:, at] = self.held[int(wanted[at])]
        if absent.any():
            row = 0
            for part in self._read(wanted[absent]):
                values[row : row + len(part), absent] = part
                row += len(part)
            if values.nbytes <= BLOCK_BYTES:  # Keep small requests, which tend to be repeated.
                self.held.update(zip(wanted[absent].tolist(), values.T[absent], strict=True))
        return values

    def blocks(self, columns: Ints) -> Iterator[Floats]:
        if 8 * self.rows * len(columns) <= BLOCK_BYTES:
            yield self.columns(columns)
            return
        parts: list[Floats] = []
        size = 0
        for part in self._read(self.places[columns]):
            if parts and size + part.nbytes > BLOCK_BYTES:
                yield np.concatenate(parts)
                parts, size = [], 0
            parts.append(part)
            size += part.nbytes
        yield np.concatenate(parts)

    def _read(self, places: Ints) -> Iterator[Floats]:
        for header, then in zip(self.headers, self.stamps, strict=True):
            check_unchanged(header.path, then)
            for part in read_rows(header, places):
                check_unchanged(header.path, then)
                yield part


def check_unchanged(path: Path, then: Stamp) -> None:
    """Refuse a file that is no longer the one that was first opened."""
    if stamp(path) != then:
        raise InputError(
            f"{path} has changed or gone since it was opened. Let the sampler finish, leave the "
            "files in place, and read the fit again."
        )
