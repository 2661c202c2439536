"""Refuse a conditional that has infinite mass."""

from typing import NoReturn

import numpy as np

from pseudopost_py.arrays import Bools, Floats
from pseudopost_py.errors import ComputationError, listing
from pseudopost_py.modular.conditional import Conditionals

_RADII = np.array([1e30, 1e60])
_AXES_AT_ONCE = 64
_RUNAWAY = 1e15


class Improper(ComputationError):
    """The conditional of η given φ cannot be normalised."""


def check_axes(rows: Conditionals, points: Floats) -> None:
    """Refuse a density that falls no faster than 1/r along an axis through (rows, d) points."""
    for first in range(0, rows.size, _AXES_AT_ONCE):
        axes = np.eye(min(_AXES_AT_ONCE, rows.size - first), rows.size, first)
        offsets = np.multiply.outer(np.outer([1, -1], _RADII), axes).reshape(-1, rows.size)
        values = rows.log_density(points[:, None] + offsets).reshape(len(rows), 2, 2, len(axes))
        near, far = np.moveaxis(values + np.log(_RADII)[:, None], 2, 0)
        level = np.isfinite(near) & np.isfinite(far) & (far > near - 1e-6)
        unbounded = level[:, 0] | level[:, 1]
        if unbounded.any():
            row = int(unbounded.any(axis=1).argmax())
            _refuse(
                rows, row, axes[unbounded[row]].sum(axis=0) > 0, "its density does not fall off"
            )


def check_chains(rows: Conditionals, draws: Floats) -> None:
    """Refuse (rows, k, d) NUTS draws that ran off, or that Stan gave up on."""
    with np.errstate(invalid="ignore"):
        away = ~(np.ptp(draws, axis=1) < _RUNAWAY) | ~(np.abs(draws[:, -1]) < _RUNAWAY**2)
    if away.any():
        row = int(away.any(axis=1).argmax())
        _refuse(rows, row, away[row], "its chain runs off to infinity")


def check_wandering(rows: Conditionals, draws: Floats, lost: Bools) -> None:
    """Refuse a conditional with no mode, if its chains reach overflow or are `lost` (rows, d)."""
    columns = np.arange(len(rows.program.parameters))
    values = np.abs(rows.constrain(draws[:, -20:], columns, np.random.default_rng(0)))
    extreme = ((values > 1e100) | (values < 1e-100)).any(axis=(1, 2))
    far = extreme[:, None] & (np.abs(draws[:, -20:]).max(axis=1) > 200) | lost
    if far.any():
        row = int(far.any(axis=1).argmax())
        _refuse(rows, row, far[row], "it has no mode, and its chains wander without settling")


def _refuse(rows: Conditionals, row: int, along: Bools, evidence: str) -> NoReturn:
    names = rows.program.layout.unconstrained.take(rows.free[along]).variables
    raise Improper(
        f"Module two's conditional posterior seems improper at draw {rows.numbers[row] + 1} of the "
        f"shared variables: {evidence} along {listing(f'`{name}`' for name in names)}. Give each "
        "parameter a proper prior, or remove those that the data cannot identify."
    )
