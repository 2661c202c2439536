"""`Readable`: what a table for people says, whichever format it is then written in."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.numerics.arrays import Bools
from pseudopost_py.results import rounding
from pseudopost_py.results.headings import Column, columns_for
from pseudopost_py.results.stated import Stated, stated
from pseudopost_py.results.wording import flag_in_words, is_method, method_names, methods_in_words

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MARKS = "†‡§¶"  # A journal's footnote marks, less the asterisk, which would suggest significance.
_FLAG_FINDINGS = ("flagged", "conditional_log_lik", "suspect_log_lik")


class ReadableRow(NamedTuple):
    """`group` is the heading that the row stands under, if the table has groups."""

    cells: Sequence[str]
    group: str = ""
    is_flagged: bool = False


class Readable(NamedTuple):
    """A table as plain text that is not yet escaped, and the paragraphs that go under it."""

    headings: Sequence[str]
    is_numeric: Sequence[bool]
    rows: Sequence[ReadableRow]
    notes: Sequence[str]

    def groups(self) -> list[tuple[str, list[ReadableRow]]]:
        return [(name, list(rows)) for name, rows in groupby(self.rows, lambda row: row.group)]


def one_line(label: object) -> str:
    """Return a label without the control characters that would break a row or steer a terminal."""
    return _CONTROL.sub(" ", str(label))


def labels_of(table: pd.DataFrame) -> Mapping[str, str]:
    """Return the names that people see in place of some of the table's `param`."""
    labels = table.attrs.get("labels")
    return labels if isinstance(labels, Mapping) else {}


def label_of(name: object, table: pd.DataFrame) -> str:
    """Return what people call one of the table's quantities."""
    return one_line(labels_of(table).get(str(name), name))


def with_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index as columns, unless that only counts the rows."""
    counts = table.index.dtype.kind == "i" and table.index.name is None
    return table if counts else table.reset_index(allow_duplicates=True)


def readable(
    table: pd.DataFrame, digits: int | None = None, *, about: str = "", most: int | None = None
) -> Readable:
    """Return `table` for people. `about` opens the notes, and `most` limits the rows."""
    unnamed = [None] * table.index.nlevels
    if list(table.index.names) == unnamed and table.index.dtype.kind != "i":
        table = table.rename_axis([" " * (at + 1) for at in range(len(unnamed))])
    table = with_labels(table).reset_index(drop=True)
    facts, labels, caption = stated(table), labels_of(table), table.attrs.get("caption", "")
    said, flag_notes = [about, caption], list(_lost_flags(table))
    table.attrs = {}  # pandas would copy them for every column.
    groups = marks = pd.Series("", table.index)
    if is_plain := table.columns.is_unique and table.columns.nlevels == 1:
        said += _method_and_design(table, facts)
        if "param" in table and "flag" in table and _is_text(table["flag"]):
            marks, flag_notes = _flag_marks(table.pop("flag"))
        if {"reject", "p_value"} <= set(table.columns):  # An untested row is not "not rejected".
            table["reject"] = table["reject"].astype(object).where(table["p_value"].notna(), None)
        groups = _take_groups(table)
        said += _drop_idle_columns(table)
    else:
        idle = [_parts(name)[0] == "flag" and _is_blank(cells) for name, cells in table.items()]
        table = table.loc[:, ~np.array(idle, bool)]

    known = columns_for([_parts(name)[0] for name in table.columns])
    kept = _kept(groups, most)
    columns = _columns(table[kept], known, labels, digits, facts)
    marked = list(table.columns).index("param") if marks.any() else 0
    rows, last = list[ReadableRow](), -1
    for row, at in enumerate(np.flatnonzero(kept).tolist()):
        if at > last + 1:
            rows.append(ReadableRow(["..."] * len(columns), groups.iloc[at]))
        cells, mark, last = [each.cells[row] for each in columns], marks.iloc[at], at
        if mark:
            cells[marked] += f" {mark}"
        rows.append(ReadableRow(cells, groups.iloc[at], bool(mark)))

    said += [known[name].meaning for name in table.columns if name in known]
    if is_plain and {"df", "lo", "hi", "naive_se"} <= set(table.columns) and not facts.is_altered:
        said.append("df is the degrees of freedom of the interval.")
    notes = [" ".join(dict.fromkeys(map(str, filter(None, said)))), *flag_notes]
    if not kept.all():
        hidden = (marks[~kept] != "").sum()
        flagged = f", with {hidden} flagged that are not shown" if hidden else ""
        notes.insert(0, f"[{kept.sum()} of {len(table)} rows; `.table` has them all{flagged}]")
    return Readable(
        [one_line(each.heading).strip() for each in columns],
        [each.is_numeric for each in columns],
        rows,
        [one_line(note) for note in notes if note],
    )


def _method_and_design(table: pd.DataFrame, facts: Stated) -> Iterator[str]:
    if "method" in table and _is_text(table["method"]):
        methods = table["method"].unique()
        if len(methods) == 1 or any(map(is_method, methods)):
            yield methods_in_words(methods, "lo" in table and not facts.is_altered)
    if facts.design:
        yield f"Design: {facts.design}."


def _flag_marks(flags: pd.Series) -> tuple[pd.Series, list[str]]:
    """Return each row's footnote mark, and the footnotes."""
    flags = flags.astype(object).fillna("")
    marks = {
        flag: _MARKS[at % len(_MARKS)] * (1 + at // len(_MARKS))
        for at, flag in enumerate(flags[flags != ""].unique())
    }
    notes = [f"{mark} {flag_in_words(flag)}" for flag, mark in marks.items()]
    return flags.map(marks | {"": ""}), notes


def _lost_flags(table: pd.DataFrame) -> Iterator[str]:
    """Say what was flagged, if the user has left that column out."""
    if "flag" not in table.columns.get_level_values(0):
        for finding in table.attrs.get("findings", ()):
            if finding["code"] in _FLAG_FINDINGS:
                yield f"The full table has flags. {finding['text']}"


def _take_groups(table: pd.DataFrame) -> pd.Series:
    """Remove the column by whose values the rows come in runs, and return a heading for each row.

    Rows that the user has put in another order stay so, and keep the column.
    """
    none = pd.Series("", table.index)
    if table.shape[1] < 2:
        return none
    if "method" in table and _is_text(table["method"]):
        column, methods = "method", table["method"].astype(object)
        if methods.nunique(dropna=False) == 1:
            del table[column]
            return none
        titles = methods.map(str).map(method_names(methods.unique())).map(one_line)
    elif {"gamma", "param"} <= set(table.columns) and table["gamma"].dtype.kind == "f":
        column, titles = "gamma", table["gamma"].map("γ = {:g}".format)
    else:
        return none
    if not (titles != titles.shift()).sum() == titles.nunique() < len(table):
        if column == "method":
            table[column] = titles
        return none
    del table[column]
    return titles


def _drop_idle_columns(table: pd.DataFrame) -> list[str]:
    """Remove the columns that say nothing, or one thing that a sentence can say."""
    said, names, idle = list[str](), set(table.columns), list[str]()
    idle += [name for name in ("flag", "diagnosis") if name in names and _is_blank(table[name])]
    idle += [name for name in ("mcse", "pareto_k") if name in names and table[name].isna().all()]
    if "df" in names and (table["df"].isna() | table["df"].isin([np.inf])).all():
        idle.append("df")
    for copy, original in ("naive_se", "se"), ("p_adjusted", "p_value"):
        if {copy, original} <= names and table[copy].equals(table[original]):
            idle.append(copy)
    if {"null", "p_value"} <= names and table["null"].nunique(dropna=False) == 1:
        idle.append("null")
        said.append(f"The null value is {table['null'].iloc[0]}".removesuffix(".0") + ".")
    if "diagnosis" in idle and "prior_k" in names:
        said.append("The prior matters to none of these.")
    if "naive_se" in idle and "mcse" in names - set(idle):
        table.columns = table.rename(columns={"mcse": "mcse_se"}).columns
    for name in idle if len(table) and len(idle) < len(names) else ():
        del table[name]
    return said


def _kept(groups: pd.Series, most: int | None) -> Bools:
    """Choose about `most` rows, from both ends of every group."""
    if most is None or len(groups) <= most:
        return np.ones(len(groups), bool)
    each, rows = max(1, most // (2 * groups.nunique())), groups.groupby(groups, sort=False)
    return np.asarray((rows.cumcount() < each) | (rows.cumcount(ascending=False) < each))


class _Shown(NamedTuple):
    heading: str
    is_numeric: bool
    cells: list[str]


def _columns(
    table: pd.DataFrame,
    known: Mapping[str, Column],
    labels: Mapping[str, str],
    digits: int | None,
    facts: Stated,
) -> list[_Shown]:
    """Return the columns as text, with the two ends of an interval in one."""
    parts = [part for name in table.columns for part in _parts(name)]
    words = method_names(parts) | {name: each.heading for name, each in known.items()}
    words |= labels
    shown = []
    for name, values in table.items():
        first, *_ = own = _parts(name)
        heading = ", ".join(words.get(part, part) for part in own if part)
        if is_numeric := values.dtype.kind in "iuf":
            how = known[first].rounding if first in known else ""
            cells = _numbers(values, how, table, digits)
        else:
            cells = [_text(value, labels) for value in values]
        shown.append(_Shown(heading, is_numeric, cells))
    names = list(table.columns)
    if names.count("lo") == names.count("hi") == 1:
        low, high = shown[names.index("lo")], shown[names.index("hi")]
        if low.is_numeric and high.is_numeric:
            cells = [f"[{lo}, {hi}]" for lo, hi in zip(low.cells, high.cells, strict=True)]
            heading = f"{facts.level} interval" if facts.level else "Interval"
            shown[names.index("lo")] = _Shown(heading, True, cells)
            del shown[names.index("hi")]
    return shown


def _numbers(values: pd.Series, how: str, table: pd.DataFrame, digits: int | None) -> list[str]:
    """Round a column as `Column.rounding` says."""
    if values.dtype.kind != "f":
        return [rounding.MISSING if pd.isna(value) else str(value) for value in values.tolist()]
    numbers = _floats(values)
    if how == "p":
        return [rounding.p_value(value) for value in numbers]
    if how == "g" or how.startswith("."):
        if values.name == "df":
            how = ".0f" if all(not np.isfinite(n) or n.is_integer() for n in numbers) else how
        elif digits is not None and how not in ("g", ".0f") and how.endswith("f"):
            how = f".{digits}f"
        return [rounding.formatted(value, how) for value in numbers]
    if how and list(table.columns).count(how) == 1 and table[how].dtype.kind == "f":
        return rounding.by_se(numbers, _floats(table[how]), digits)
    return rounding.aligned(numbers, digits)


def _text(value: object, labels: Mapping[str, str]) -> str:
    if isinstance(value, str):
        return one_line(labels.get(value, value))
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return rounding.number(value)
    return rounding.MISSING if value is None or value is pd.NA else one_line(value)


def _floats(values: pd.Series) -> list[float]:
    return [float(value) for value in values.to_numpy(float, na_value=np.nan)]


def _parts(name: Hashable) -> list[str]:
    """A pivoted table names a column by several parts, as in ("se", "ij.quant")."""
    return list(map(str, name)) if isinstance(name, tuple) else [str(name)]


def _is_text(values: pd.Series) -> bool:
    return all(isinstance(value, str) for value in values.dropna().unique())


def _is_blank(values: pd.Series) -> bool:
    return all(value == "" for value in values.dropna())
