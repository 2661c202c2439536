"""A `Readable` table as text and as HTML, which is how results print."""

import textwrap
from collections.abc import Sequence
from html import escape

import pandas as pd
lazy from tabulate import tabulate

from pseudopost_py.results.readable import Readable, ReadableRow, one_line, readable

_MOST_ROWS = 40  # About what a terminal shows at once.
_NOTE_WIDTH = 100  # characters


def laid_out(table: Readable, rows: Sequence[Sequence[str]], style: str) -> list[str]:
    """Return the lines of `rows` under the table's headings, in one of tabulate's styles."""
    align = ["right" if numeric else "left" for numeric in table.is_numeric] if rows else None
    return tabulate(rows, table.headings, style, disable_numparse=True, colalign=align).split("\n")


def text_of(table: Readable) -> str:
    """Return the table with its notes, for a font of fixed width."""
    columns = [
        _with_commas_aligned(cells) if numeric else cells
        for numeric, *cells in zip(
            table.is_numeric, *(row.cells for row in table.rows), strict=True
        )
    ]
    head, *body = laid_out(table, list(zip(*columns, strict=True)), "plain")
    lines, remaining = [head], iter(body)
    for group, rows in table.groups():
        lines += ["", group] if group else []
        lines += [line for _, line in zip(rows, remaining, strict=False)]
    notes = [textwrap.fill(note, _NOTE_WIDTH, break_on_hyphens=False) for note in table.notes]
    return "\n".join([*lines, *([""] if notes else []), *notes])


def _with_commas_aligned(cells: Sequence[str]) -> Sequence[str]:
    """Pad a column of intervals, so that their upper ends line up as well as their lower ones."""
    if not (ends := [cell[1:-1].split(", ") for cell in cells if cell.startswith("[")]):
        return cells
    low, high = (max(map(len, side)) for side in zip(*ends, strict=True))
    padded = (f"[{lo:>{low}}, {hi:>{high}}]" for lo, hi in ends)
    return [cell if cell == "..." else next(padded) for cell in cells]


def html_table(table: Readable) -> str:
    """Return the `<table>` element, which needs no style sheet."""
    styles = [
        "text-align:right;white-space:nowrap" if numeric else "text-align:left"
        for numeric in table.is_numeric
    ]

    def line(row: ReadableRow, tag: str, scope: str = "") -> str:
        cells = zip(styles, map(escape, row.cells), strict=True)
        inner = "".join(f'<{tag}{scope} style="{style}">{text}</{tag}>' for style, text in cells)
        return f'<tr class="flagged">{inner}</tr>' if row.is_flagged else f"<tr>{inner}</tr>"

    lines = ["<table>", f"<thead>{line(ReadableRow(table.headings), 'th', ' scope="col"')}</thead>"]
    for group, rows in table.groups():
        span = f'scope="rowgroup" colspan="{len(styles)}" style="text-align:left"'
        heading = [f"<tr><th {span}>{escape(group)}</th></tr>"] if group else []
        lines += ["<tbody>", *heading, *(line(row, "td") for row in rows), "</tbody>"]
    return "\n".join([*lines, "</table>"])


def html_of(table: Readable) -> str:
    """Return the table with its notes, as part of a page."""
    notes = (f"<p><small>{escape(note)}</small></p>" for note in table.notes)
    return "\n".join([html_table(table), *notes])


def as_text(heading: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return a result for a terminal, cut short if it is long."""
    return "\n".join([heading, text_of(readable(table, most=_MOST_ROWS)), *map(one_line, notes)])


def as_html(heading: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return the same for a notebook. The classes keep MathJax away from dollar signs."""
    body = html_of(readable(table, most=_MOST_ROWS))
    remarks = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(heading)}</strong></p>{body}{remarks}</div>"
    )
