"""`Draws` from Stan's CSV files and from tables of draws."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pseudopost_py.draws import layout
from pseudopost_py.draws.paths import PathLike, find_chains
from pseudopost_py.draws.same_data import check_same_data
from pseudopost_py.draws.streamed import Streamed, check_unchanged, stamp
from pseudopost_py.draws.table import ORIGIN, Draws, InMemory, Store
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
    first = headers[0]
    if not first.named or _are_whole_draws(first.columns):
        raise InputError(
            f"{first.path}, line {first.line}, has numbers where names should be. Add a row of "
            "column names."
        )
    return from_headers(headers)


def from_headers(headers: list[Header]) -> Draws:
    """Read the files whose `headers` these are. Their columns need not have names."""
    first, stamps = headers[0], tuple(stamp(header.path) for header in headers)
    text = _text_columns(headers)
    where = f"{first.path}, line {first.line},"
    names, places = layout.arrange_columns(first.columns, text - set(layout.CHAIN), where)
    held = _columns_to_hold(headers, names, places)
    values, counts = _read(headers, held)
    for header, then in zip(headers, stamps, strict=True):
        check_unchanged(header.path, then)
    rows, findings = layout.RowOrder(None, counts, frozenset()), list[Finding]()
    if not first.from_stan:
        rows, findings = _table_rows(headers, counts, values, held)
        names, places = layout.arrange_columns(first.columns, rows.labels | text, where)
    for header, count in zip(headers, counts, strict=True):
        findings += layout.check_text(header.text_columns, header.columns, count, str(header.path))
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
    about = first.seed, first.stan_version, first.settings.get(ORIGIN, "mcmc")
    draws = Draws(names, store, rows.chain_lengths, *about, reordered=moved)
    draws = replace(draws, is_table=not first.from_stan)
    return replace(draws, findings=(*findings, *check_same_data(headers, draws)))


def _text_columns(headers: list[Header]) -> frozenset[str]:
    """Name the columns of text, which must not hold numbers in another file."""
    text = frozenset(name for header in headers for name in header.text_columns if name)
    for header in headers:
        for name in sorted(text - header.text_columns.keys() - set(layout.CHAIN))[:1]:
            other = next(each.path for each in headers if name in each.text_columns)
            raise InputError(
                f"{other} has text in column `{name}`, but {header.path} has none. Restore its "
                "values, or remove the column from every file."
            )
    return text


def _are_whole_draws(columns: Sequence[str]) -> bool:
    """Say whether the names are digits, but not those that pandas gives to an array's columns."""
    named = [name for name in columns if name]
    counting = (named == [str(start + at) for at in range(len(named))] for start in (0, 1))
    return all(map(str.isdecimal, named)) and not any(counting)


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
        for name in found.keys() & header.text_columns.keys():  # A chain's name may be missing.
            empty = np.array(header.text_columns[name]) == ""
            found[name] = np.where(empty[found[name].astype(int)], np.nan, found[name])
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
