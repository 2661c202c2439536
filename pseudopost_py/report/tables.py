"""A table as text, CSV, JSON, Markdown or LaTeX. In each, labels stay text."""

import json
import math
import re
from typing import Any

import pandas as pd

from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.results.display import alignments, cells, laid_out, with_labels

FORMATS = ("text", "csv", "json", "markdown", "latex")

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# An index and an underscore within a word mean nothing to Markdown, and read better bare.
_MARKDOWN = re.compile(r"(\[[\d,]+\](?![(\[{])|(?<=[^\W_])_(?=[^\W_]))|[\\`*_\[\]|~^$@{}<>&]")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def format_table(table: Any, format: str = "text", *, digits: int | None = None) -> str:
    """Return a result's table as a string, ready to be written to a file.

    Parameters
    ----------
    table
        A DataFrame, or a result that has a `.table`. An index of labels becomes a column.
    format : {"text", "csv", "json", "markdown", "latex"}
        CSV and JSON keep every digit. JSON is a list of rows, with `null` for what is not finite.
    digits
        Decimal places in the other formats. Default: four, or what suits each row's `se`.

    Examples
    --------
    >>> import pandas as pd, pseudopost_py as pp
    >>> table = pd.DataFrame({"param": ["a|b"], "est": [1.23456], "se": [0.25]})
    >>> print(pp.format_table(table, "markdown", digits=2), end="")
    | param   |   est |   se |
    |:--------|------:|-----:|
    | a\\|b    |  1.23 | 0.25 |
    """
    check_choice("format", format, FORMATS)
    if not isinstance(table, pd.DataFrame):
        table = getattr(table, "table", table)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Pass a DataFrame or a result with a table, not {type(table).__name__}.")
    if digits is not None and not (isinstance(digits, int) and digits >= 0):
        raise InputError(f"`digits` must be a whole number, 0 or more; got {digits!r}.")
    table = with_labels(table)
    if format == "csv":
        return _csv(table)
    if format == "json":
        return _json(table)
    shown = cells(table, digits)
    align = alignments(table, shown)
    if format == "text":
        return laid_out(shown, align) + "\n"
    escape, style = (_markdown, "pipe") if format == "markdown" else (_latex, "latex_raw")
    return laid_out(shown.map(escape).rename(columns=escape), align, style) + "\n"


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


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda m: m[1] or _ENTITIES.get(m[0], "\\" + m[0]), text)


def _latex(text: str) -> str:
    if re.fullmatch(r"-\d+\.?\d*", text):
        return f"${text}$"
    # After the \\ that ends the row above, [ or * would be read as its argument.
    return "{}" * text.lstrip().startswith(("[", "*")) + text.translate(_LATEX)
