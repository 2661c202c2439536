"""The labels and numbers that describe a design, checked."""

import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.sparse import csc_array

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Bools, Floats, Ints


def codes_of(ids: ArrayLike, what: str) -> Ints:
    """Number the distinct labels from 0, keeping the shape; refuse missing and doubtful ones."""
    labels = np.asarray(ids, dtype=None if hasattr(ids, "dtype") else object)
    if not labels.ndim:
        raise InputError(f"`{what}` needs one label for each unit, not the single value {ids!r}.")
    codes, levels = pd.factorize(labels.ravel())
    as_read = [] if levels.dtype.kind in "biuf" else [_as_read(level) for level in levels]
    blank = [code for code, text in enumerate(as_read) if not text]
    if (gaps := (codes < 0) | np.isin(codes, blank)).any():
        raise InputError(
            f"`{what}` is missing for {gaps.sum()} units; the first is unit {gaps.argmax() + 1}."
        )
    first: dict[str, int] = {}
    for code, text in enumerate(as_read):
        if (twin := first.setdefault(text, code)) != code:
            a, b = (
                f"{levels.tolist()[c]!a} (unit {np.argmax(codes == c) + 1})" for c in (twin, code)
            )
            raise InputError(
                f"`{what}` has both {a} and {b}, which differ only in case, spaces, type or "
                "Unicode form. Spell them alike if they are one group, or number the groups."
            )
    return codes.reshape(labels.shape)


def _as_read(label: object) -> str:
    """Return a label without what a reader would not tell apart. Category Cf is invisible."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return "".join(c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")


def check_length(values: np.ndarray, units: int, what: str) -> None:
    """Refuse `values` unless there is one for each unit."""
    if values.shape != (units,):
        found = f"length {len(values)}" if values.ndim == 1 else f"shape {values.shape}"
        raise InputError(
            f"`{what}` has {found}, but there are {units} units; it needs one for each."
        )


def crossed(*groupings: Ints) -> Ints:
    """Return the codes of the intersections of groupings."""
    codes = groupings[0]
    for other in groupings[1:]:
        codes = pd.factorize(codes * (other.max() + 1) + other)[0]
    return codes


def group_totals(x: Floats, codes: Ints) -> Floats:
    """Return the sums of rows by group."""
    totals: Floats = csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ x
    return totals


def counted(codes: Ints, what: str, unit: str = "unit") -> str:
    """Say how many groups there are, and how large the smallest and the largest."""
    sizes = np.unique(codes, return_counts=True)[1]
    low, high = sizes.min(), sizes.max()
    size = f"{low} to {high}" if low < high else high
    return f"{len(sizes)} {what} of {size} {unit}{'s' * bool(high > 1)}"


def numbers(values: ArrayLike, what: str) -> Floats:
    try:
        found = np.asarray(values, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"`{what}` must be numbers: {error}.") from error
    if not np.isfinite(found).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(found)))[0, 0]
        raise InputError(f"`{what}` is missing or infinite in row {row + 1}.")
    return found


def domain_mask(domain: ArrayLike) -> Bools:
    values = numbers(domain, "domain")
    if values.ndim != 1 or not np.isin(values, (0, 1)).all() or not values.any():
        raise InputError(
            "`domain` must be True or False for each row of the sample, and not empty."
        )
    return values.astype(bool)


def fitted_rows(domain: Bools | None, units: int) -> tuple[Bools | slice, Floats | None]:
    """Return the design's rows that `log_lik` has, and which of its units are in the domain."""
    if domain is None:
        return slice(None), None
    if len(domain) == units:
        return slice(None), domain.astype(float)
    if domain.sum() != units:
        raise InputError(
            f"`domain` marks {domain.sum()} of {len(domain)} rows, but there are {units} units. "
            "`log_lik` needs the domain's rows, or all of them."
        )
    return domain, None
