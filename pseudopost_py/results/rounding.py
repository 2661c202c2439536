"""Numbers as a table for people shows them."""

import math
import sys
from collections.abc import Sequence

MISSING = "–"
_SMALLEST_P = 1e-4  # Below this, a p-value says more about its approximation than about the data.
_MOST_DECIMALS, _LARGEST = 6, 1e9  # Beyond these, a column reads better with exponents.


def number(value: float, se: float = math.nan, digits: int | None = None) -> str:
    """Round to four decimals, or as far as gives `se` three to five significant figures."""
    if digits is not None or not math.isfinite(value):
        return formatted(value, f".{digits or 0}f")
    if not 0 < se < math.inf:
        return f"{value:.1f}" if 1e3 <= abs(value) < _LARGEST else f"{value:z.4g}"
    place = _place(se)
    if -7 < place < 9:
        return f"{value:z.{max(0, 2 - place, min(4, 4 - place))}f}"
    extra = _place(value) - place if value else 0
    return f"{value:z.{min(15, 2 + max(0, extra))}e}"


def formatted(value: float, spec: str) -> str:
    """Apply a format such as `.2f`, with a sign for what is missing or infinite."""
    if math.isnan(value):
        return MISSING
    return f"{value:z{spec}}" if math.isfinite(value) else "∞" if value > 0 else "-∞"


def p_value(value: float) -> str:
    """Return four decimals, whatever the table's `digits`, and never a zero."""
    return f"<{_SMALLEST_P:.4f}" if value < _SMALLEST_P else formatted(value, ".4f")


def by_se(values: Sequence[float], ses: Sequence[float], digits: int | None = None) -> list[str]:
    """Round each number as suits its own row's SE."""
    if digits is None and (given := _given_decimals([*values, *ses])) <= _MOST_DECIMALS:
        digits = given
    return [number(value, se, digits) for value, se in zip(values, ses, strict=True)]


def aligned(values: Sequence[float], digits: int | None = None) -> list[str]:
    """Give numbers that have no SE the same decimals, so that their points line up.

    The largest gets four significant figures, unless that leaves the smallest fewer than two.
    """
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    if digits is None and sizes and max(sizes) < _LARGEST:
        needed = max(0, 3 - _place(max(sizes)), 1 - _place(min(sizes)))
        needed = min(needed, _given_decimals(sizes))
        digits = needed if needed <= _MOST_DECIMALS else None
    return [number(value, digits=digits) for value in values]


def _given_decimals(values: Sequence[float]) -> int:
    """Return the decimals of numbers that are rounded already; more zeros would claim too much."""
    finite = [value for value in values if math.isfinite(value)]
    if any(abs(value) >= _LARGEST for value in finite):
        return sys.maxsize
    fits = (d for d in range(_MOST_DECIMALS + 1) if all(round(v, d) == v for v in finite))
    return next(fits, sys.maxsize)


def _place(value: float) -> int:
    """Return the power of ten of the leading digit."""
    return math.floor(math.log10(abs(value)))
