"""Tables for people to read: rounding, and the text and HTML that results print as."""

import math
import re
from collections.abc import Sequence
from html import escape

import pandas as pd
lazy from tabulate import tabulate

_IN_UNITS_OF_SE = (
    "est",
    "se",
    "lo",
    "hi",
    "naive_se",
    "mcse_est",
    "mcse_se",
    "approximation_error",
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MOST_ROWS = 40  # About what a terminal shows at once.


def one_line(label: object) -> str:
    """Return a label without the control characters that would break a row or steer a terminal."""
    return _CONTROL.sub(" ", str(label))


def number(value: float, se: float = math.nan, digits: int | None = None) -> str:
    """Round to four decimals, or as far as gives `se` three to five significant figures."""
    if digits is not None:
        return f"{value:z.{digits}f}"
    if not (0 < se < math.inf and math.isfinite(value)):
        return f"{value:.1f}" if 1e3 <= abs(value) < 1e9 else f"{value:z.4g}"
    place = math.floor(math.log10(se))
    if -7 < place < 9:
        return f"{value:z.{max(0, 2 - place, min(4, 4 - place))}f}"
    extra = math.floor(math.log10(abs(value))) - place if value else 0
    return f"{value:z.{min(15, 2 + max(0, extra))}e}"


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index as columns, unless that only counts the rows."""
    counts = table.index.dtype.kind == "i" and table.index.name is None
    return table if counts else table.reset_index()


def cells(table: pd.DataFrame, digits: int | None = None) -> pd.DataFrame:
    """Return `table` as rounded strings, without a `flag` column that is empty.

    An adjustment's `mcse` is headed `mcse_se`, since elsewhere that name means the error of `est`.
    """
    if "naive_se" in table:
        table = table.rename(columns={"mcse": "mcse_se"})
    if "flag" in table and not table["flag"].fillna("").any():
        table = table.drop(columns="flag")
    shown = {}
    for name, column in table.items():
        if name == "df" and "naive_se" in table:
            texts = [f"{value:.1f}" for value in column]
        elif column.dtype.kind == "f":
            scaled = name in _IN_UNITS_OF_SE and "se" in table
            scales = table["se"] if scaled else [math.nan] * len(table)
            texts = [number(value, se, digits) for value, se in zip(column, scales, strict=True)]
        else:
            texts = [one_line(value) for value in column]
        shown[one_line(name)] = texts
    return pd.DataFrame(shown, dtype=object)


def alignments(table: pd.DataFrame, shown: pd.DataFrame) -> list[str]:
    """Return `"right"` for each numeric column of `table` that is `shown`, else `"left"`."""
    numeric = {"mcse_se", *map(one_line, table.select_dtypes("number").columns)}
    return ["right" if name in numeric else "left" for name in shown.columns]


def laid_out(shown: pd.DataFrame, align: Sequence[str], style: str = "plain") -> str:
    """Return strings as a table, in one of tabulate's styles."""
    rows, names = shown.to_numpy().tolist(), list(shown.columns)
    return tabulate(rows, names, style, disable_numparse=True, colalign=align if rows else None)


def as_text(heading: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return a result for a terminal, cut short if it is long."""
    shown, omission = _shortened(table)
    body = laid_out(shown, alignments(table, shown))
    return "\n".join([heading, body, *omission, *map(one_line, notes)])


def as_html(heading: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Return the same for a notebook. The classes keep MathJax away from dollar signs."""
    shown, omission = _shortened(table)
    with pd.option_context("display.max_colwidth", None):
        body = shown.to_html(index=False, border=0)
    remarks = "".join(f"<p>{escape(note)}</p>" for note in (*omission, *notes))
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(heading)}</strong></p>{body}{remarks}</div>"
    )


def _shortened(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    if len(table) <= _MOST_ROWS:
        return cells(table), []
    half = _MOST_ROWS // 2
    shown = cells(pd.concat([table.head(half + 1), table.tail(half)]))
    shown.iloc[half] = "..."
    return shown, [f"[{_MOST_ROWS} of {len(table)} rows; `.table` has them all]"]
