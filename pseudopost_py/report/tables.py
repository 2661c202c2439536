"""A table as text, CSV, JSON, Markdown, LaTeX or HTML. In each, labels stay text."""

import json
import math
import re
from typing import Any

import pandas as pd

from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.report.latex import latex_of
from pseudopost_py.results import Params, Reportable
from pseudopost_py.results.display import html_of, laid_out, text_of
from pseudopost_py.results.readable import Readable, readable, with_labels
from pseudopost_py.results.result import select_rows

FORMATS = ("text", "csv", "json", "markdown", "latex", "html")

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# An index and an underscore within a word mean nothing to Markdown, and read better bare.
_MARKDOWN = re.compile(
    r"(\[(?:[^\W_]|[, .])+\](?![(\[{])|(?<=[^\W_])_(?=[^\W_]))|[\\`*_\[\]|~^$@{}<>&]"
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def format_table(
    table: Any, format: str = "text", *, params: Params = None, digits: int | None = None
) -> str:
    """Return a result's table as a string, ready to be written to a file.

    Parameters
    ----------
    table
        A result, or any DataFrame. An index of labels becomes a column.
    format : {"text", "markdown", "latex", "html", "csv", "json"}
        The first four are for people. They have plain headings, and notes that give the method and
        the design and explain any flags. `"html"` is a table to put in a page; `write_report`
        makes a whole page. CSV and JSON keep the DataFrame's columns and every digit. JSON is a
        list of rows, with `null` for what is not finite.
    params
        The variables or elements to show. Default: all the rows.
    digits
        Decimal places in the formats for people. Default: four, or what suits each row's `se`.

    Examples
    --------
    >>> import pandas as pd, pseudopost_py as pp
    >>> table = pd.DataFrame({"param": ["a|b"], "est": [1.23456], "se": [0.25]})
    >>> print(pp.format_table(table, "markdown", digits=2), end="")
    | Quantity   |   Estimate |   SE |
    |:-----------|-----------:|-----:|
    | a\\|b       |       1.23 | 0.25 |
    """
    check_choice("format", format, FORMATS)
    if digits is not None and not (isinstance(digits, int) and digits >= 0):
        raise InputError(f"`digits` must be a whole number, 0 or more; got {digits!r}.")
    rows, heading = _rows(table, params), table.heading if isinstance(table, Reportable) else ""
    if format == "csv":
        return _csv(with_labels(rows))
    if format == "json":
        return _json(with_labels(rows))
    if format == "text":
        return f"{heading}\n" * bool(heading) + text_of(readable(rows, digits)) + "\n"
    # An adjustment's notes say what it is by naming its methods.
    about = f"{heading.rstrip('.')}." if heading and "method" not in rows else ""
    write = {"markdown": _markdown_of, "latex": latex_of, "html": html_of}[format]
    return write(readable(rows, digits, about=about)) + "\n"


def _rows(given: Any, params: Params) -> pd.DataFrame:
    if isinstance(given, Reportable):
        return given.table if params is None else given.summary(params)
    table = given if isinstance(given, pd.DataFrame) else getattr(given, "table", given)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Pass a DataFrame or a result with a table, not {type(table).__name__}.")
    if params is None:
        return table
    if "param" not in (table := with_labels(table)):
        raise InputError("`params` chooses rows by the column `param`, which this table lacks.")
    return select_rows(table, params)


def _csv(table: pd.DataFrame) -> str:
    safe = table.rename(columns=_not_a_formula)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(_not_a_formula)
    return safe.to_csv(index=False, lineterminator="\n", na_rep="NaN")


def _not_a_formula(cell: Any) -> Any:
    """A leading apostrophe makes a spreadsheet take a cell as text."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", " ")  # unquoted, it would start a row
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _json(table: pd.DataFrame) -> str:
    """pandas' own writer stops at 15 decimals, which loses small numbers."""
    rows = [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in table.to_dict("records")
    ]
    return json.dumps(rows, indent=1, ensure_ascii=False, default=str) + "\n"


def _markdown_of(table: Readable) -> str:
    lines: list[list[str]] = []
    for group, rows in table.groups():
        if group:
            lines.append([f"**{_markdown(group).strip()}**", *[""] * (len(table.headings) - 1)])
        for row in rows:
            pairs = zip(row.cells, table.is_numeric, strict=True)
            lines.append([cell if numeric else _markdown(cell) for cell, numeric in pairs])
    escaped = table._replace(headings=list(map(_markdown, table.headings)))
    notes = [f"{'' if at else '*Note.* '}{_markdown(note)}" for at, note in enumerate(table.notes)]
    return "\n\n".join(["\n".join(laid_out(escaped, lines, "pipe")), *notes])


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda m: m[1] or _ENTITIES.get(m[0], "\\" + m[0]), text)
