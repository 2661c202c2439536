"""A table of yes-or-no answers with gaps, and whether its gaps look completely random."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy import stats

from pseudopost_py.errors import InputError
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Ints

MISSING = 9
"""The programs' code for a missing answer. Data coded ±1, or 1 and 2, cannot be mistaken for it."""

FALSE_ALARMS = 0.01
"""At most this share of tables whose gaps are completely random get a warning about them."""


def item_names(x: object) -> list[str] | None:
    """Return a data frame's column names, if they are more than positions and tell items apart."""
    if not isinstance(x, pd.DataFrame) or pd.api.types.is_integer_dtype(x.columns):
        return None
    names = [str(name) for name in x.columns]
    return names if len(set(names)) == len(names) and all(map(str.strip, names)) else None


def coded_answers(x: ArrayLike | pd.DataFrame) -> Ints:
    """Return the (people, items) answers as 0, 1 or `MISSING`."""
    # As objects, a list's numbers stay numbers beside a text, and uneven rows show in the shape.
    table = np.ma.asarray(x, dtype=None if hasattr(x, "shape") else object)
    if table.ndim != 2:
        raise InputError(
            f"`x` must have shape (people, items), with rows of one length; got {table.shape}."
        )
    missing = np.ma.getmaskarray(table) | pd.isna(table.data)
    values = np.where(missing, 0, table.data if table.dtype.kind in "biuf" else table.astype("O"))
    if (wrong := (values != 0) & (values != 1)).any():
        row, column = np.argwhere(wrong)[0]
        names = item_names(x)
        raise InputError(
            f"`x` must be 0 or 1, but is {values.item(row, column)!r} in row {row + 1}, column "
            f"{column + 1}{f' ({names[column]})' if names else ''}. Recode the answers as numbers, "
            "with NaN or None for a missing one."
        )
    return np.where(missing, MISSING, values == 1)


def gap_findings(answers: Ints, names: Sequence[str] | None) -> list[Finding]:
    """Test that no answer predicts the skipping of another item, or of any other.

    Each is Fisher's exact test among those who gave the answer, with Bonferroni's correction.
    """
    skipped = answers == MISSING
    if not skipped.any():
        return []
    gaps = np.column_stack([skipped, skipped.any(axis=1)]).astype(float)
    asked, yes = (~skipped).T, (answers == 1).T
    people, agreed = asked.sum(axis=1, keepdims=True), yes.sum(axis=1, keepdims=True)
    skipping, both = asked @ gaps, yes @ gaps
    testable = (skipping > 0) & (skipping < people) & (agreed > 0) & (agreed < people)
    if not testable.any():
        return []
    law = stats.hypergeom(people, agreed, skipping)
    p_values = np.where(testable, 2 * np.minimum(law.cdf(both), law.sf(both - 1)), np.inf)
    if p_values.min() * testable.sum() > FALSE_ALARMS:
        return []
    item, gap = np.unravel_index(p_values.argmin(), p_values.shape)
    called = [*(names or (f"item {at + 1}" for at in range(len(yes)))), "some other item"]
    after_yes = both[item, gap] / agreed[item, 0]
    after_no = (skipping - both)[item, gap] / (people - agreed)[item, 0]
    text = (
        f"Answers are not missing completely at random: {after_yes:.0%} of those with a 1 for "
        f"{called[item]} skipped {called[gap]}, against {after_no:.0%} of those with a 0."
    )
    advice = (
        "`ising` and `ising_network` can then be biased, and so can dropping rows. Fit "
        "`ising_full` or `ising_network_full`, which allow for it."
    )
    return [warning("gaps_depend_on_answers", text, advice)]
