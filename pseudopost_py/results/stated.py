"""The interval level and the design of a table, as far as they are known to be that table's.

pandas hands a table's `attrs` on to whatever is made from it, even when a user has replaced its
intervals. So a result records its numbers in `attrs`, and nothing is stated of other numbers.
"""

import base64
from typing import NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.results.wording import is_naive

_RECORDED = ["se", "lo", "hi"]
_ROUNDINGS = (None, *range(9))  # A table that a user has only rounded is still the same.
_DEPEND_ON_DESIGN = {*_RECORDED, "p_value", "p_adjusted", "deff"}


class Stated(NamedTuple):
    """Each is empty if it is not known. `is_altered` says that the numbers are no longer ours."""

    level: str = ""
    design: str = ""
    is_altered: bool = False


def record_of(table: pd.DataFrame) -> dict[str, str]:
    """Return the `attrs` by which `stated` knows this table's rows again.

    They are one string, since pandas copies `attrs` in every operation and saves them as JSON.
    """
    rows = np.column_stack([table[_RECORDED].to_numpy(float), ~_naive_rows(table)])
    return {"record": base64.b64encode(rows.astype("<f8").tobytes()).decode()}


def stated(table: pd.DataFrame) -> Stated:
    """Return the level, as in "90%", and the design, as in "25 clusters of 10 units"."""
    if not table.columns.is_unique or table.columns.nlevels > 1:
        return Stated()
    level, design = table.attrs.get("ci_level"), table.attrs.get("design") or ""
    is_adjusted = not _naive_rows(table).all()
    if "record" in table.attrs and (present := [name for name in _RECORDED if name in table]):
        record = np.frombuffer(base64.b64decode(table.attrs["record"]), "<f8")
        recorded = pd.DataFrame(record.reshape(-1, 4), columns=[*_RECORDED, "is_adjusted"])
        if not _are_among(table[present], recorded[present]):
            return Stated(is_altered=True)
        naive = recorded.loc[recorded["is_adjusted"] == 0, present]
        is_adjusted &= "method" in table or not _are_among(table[present], naive)
    uses_design = is_adjusted and not _DEPEND_ON_DESIGN.isdisjoint(table.columns)
    return Stated(percent(level) if isinstance(level, float) else "", str(design) * uses_design)


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def _naive_rows(table: pd.DataFrame) -> pd.Series[bool]:
    return table.get("method", pd.Series("", table.index)).astype(object).map(is_naive).astype(bool)


def _are_among(rows: pd.DataFrame, recorded: pd.DataFrame) -> bool:
    def distinct(table: pd.DataFrame) -> set[tuple[object, ...]]:
        return set(table.dropna().itertuples(index=False, name=None))

    own = distinct(rows)
    return any(own <= distinct(recorded if d is None else recorded.round(d)) for d in _ROUNDINGS)
