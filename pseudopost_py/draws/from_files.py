"""`Draws` from Stan's CSV files and from tables of draws."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pseudopost_py.draws import layout
from pseudopost_py.draws.paths import PathLike, find_chains
from pseudopost_py.draws.same_data import check_same_data
from pseudopost_py.draws.streamed import Streamed, check_unchanged, stamp
from pseudopost_py.draws.table import ORIGIN_SETTING, Draws, InMemory, Store
from pseudopost_py.errors import InputError
from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.stan.csv_header import Header
from pseudopost_py.stan.csv_rows import draw_lines, read_rows
from pseudopost_py.stan.names import Names

STREAM_ABOVE = 256 << 20
"""Bytes of text above which wide variables stay in the files."""

_GZIP_RATIO = 3  # About how much gzip shrinks a table of numbers
_FEWEST_HELD = 16  # Columns that are always held: room for the sampler's own and a few scalars
_LABELS = frozenset(layout.CHAIN + layout.ITERATION + layout.COUNTER)


def from_files(paths: Sequence[PathLike], kinds: Sequence[str] = ("sample", "table")) -> Draws:
    """Read the chains of one fit."""
    headers = find_chains(paths, kinds)
    first, stamps = headers[0], tuple(stamp(header.path) for header in headers)
    names, places = _variables(first, frozenset())
    held = _columns_to_hold(headers, names, places)
    values, counts = _read(headers, held)
    for header, then in zip(headers, stamps, strict=True):
        check_unchanged(header.path, then)
    rows, findings = layout.RowOrder(None, counts, frozenset()), list[Finding]()
    if not first.from_stan:
        rows, findings = _table_rows(headers, counts, values, held)
        names, places = _variables(first, rows.labels)
    if rows.order is not None and not np.isin(places, held).all():
        held = np.sort(places)  # rows can be streamed only in the order of the file
        values = _read(headers, held)[0]
    values = values if rows.order is None else values[rows.order]
    known = InMemory(values).columns(np.searchsorted(held, places[np.isin(places, held)]))
    chains = [str(header.path) for header in headers]
    if len(rows.chain_lengths) != len(chains):
        chains = [f"chain {at + 1} of {first.path}" for at in range(len(rows.chain_lengths))]
    layout.check_distinct(known, rows.chain_lengths, chains)
    store: Store = InMemory(known)
    if known.shape[1] < len(names):
        kept = dict(zip(held.tolist(), values.T, strict=True))
        store = Streamed(tuple(headers), stamps, len(values), places, kept)
    moved = rows.order is not None
    about = first.seed, first.stan_version, first.settings.get(ORIGIN_SETTING, "mcmc")
    draws = Draws(names, store, rows.chain_lengths, *about, reordered=moved)
    draws = replace(draws, is_table=not first.from_stan)
    return replace(draws, findings=(*findings, *check_same_data(headers, draws)))


def _variables(header: Header, labels: frozenset[str]) -> tuple[Names, Ints]:
    where = f"{header.path}, line {header.line},"
    if all(_is_number(name) for name in header.columns if name) and not _are_column_numbers(
        header.columns
    ):
        raise InputError(f"{where} has numbers where names should be. Add a row of column names.")
    return layout.arrange_columns(header.columns, labels, where)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _are_column_numbers(columns: Sequence[str]) -> bool:
    """Say whether the names are those that pandas gives to the columns of an array."""
    named = [name for name in columns if name]
    return any(named == [str(start + at) for at in range(len(named))] for start in (0, 1))


def _columns_to_hold(headers: list[Header], names: Names, places: Ints) -> Ints:
    """Choose the file columns to keep in memory: all, or else those of the narrowest variables."""
    text = sum(
        h.path.stat().st_size * (_GZIP_RATIO if h.path.suffix == ".gz" else 1) for h in headers
    )
    if text <= STREAM_ABOVE:
        return np.sort(places)
    room = max(_FEWEST_HELD, len(names) * STREAM_ABOVE // (2 * text))
    chosen = [names.position[name] for name in _LABELS if name in names.position]
    for columns in sorted(names.variables.values(), key=len):
        if len(chosen) + len(columns) <= room:
            chosen.extend(columns)
    return np.unique(places[chosen or [0]])


def _read(headers: list[Header], places: Ints) -> tuple[Floats, tuple[int, ...]]:
    files = [list(read_rows(header, places)) for header in headers]
    counts = tuple(sum(map(len, parts)) for parts in files)
    return np.concatenate([part for parts in files for part in parts]), counts


def _table_rows(
    headers: list[Header], counts: tuple[int, ...], values: Floats, held: Ints
) -> tuple[layout.RowOrder, list[Finding]]:
    """Sort each table's rows by chain and iteration. Chain 1 of two files is two chains."""
    position = {headers[0].columns[place]: at for at, place in enumerate(held)}
    orders, lengths, labels, start = [], list[int](), frozenset[str](), 0
    findings = []
    for header, count in zip(headers, counts, strict=True):

        def where(row: int, header: Header = header) -> str:
            return f"{header.path}, line {next(islice(draw_lines(header), row, None))[0]}"

        part = values[start : start + count]
        found = {name: part[:, position[name]] for name in _LABELS & position.keys()}
        rows = layout.arrange_rows(found, count, where)
        order = np.arange(count) if rows.order is None else rows.order
        if "stepsize__" in position:
            findings += layout.check_no_warmup(part[:, position["stepsize__"]], str(header.path))
        orders.append(start + order)
        lengths += rows.chain_lengths
        labels |= rows.labels
        start += count
    order = np.concatenate(orders)
    moved = (np.diff(order) != 1).any()
    return layout.RowOrder(order if moved else None, tuple(lengths), labels), findings
