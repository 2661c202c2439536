"""Refuse a conditional that has infinite mass."""

import numpy as np

from pseudopost_py.errors import ComputationError, listing
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.numerics.arrays import Bools, Floats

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
        _refuse(rows, level.sum(axis=1) @ axes > 0, "its density does not fall off")


def check_chains(rows: Conditionals, draws: Floats) -> None:
    """Refuse (rows, k, d) NUTS draws that ran off, or that Stan gave up on."""
    with np.errstate(invalid="ignore"):
        away: Bools = ~(np.ptp(draws, axis=1) < _RUNAWAY) | ~(np.abs(draws[:, -1]) < _RUNAWAY**2)
    _refuse(rows, away, "its chain runs off to infinity")


def check_wandering(rows: Conditionals, draws: Floats, lost: Bools) -> None:
    """Refuse a conditional with no mode, if its chains reach overflow or are `lost` (rows, d)."""
    columns = np.arange(len(rows.program.parameters))
    values = np.abs(rows.constrain(draws[:, -20:], columns, np.random.default_rng(0)))
    extreme = ((values > 1e100) | (values < 1e-100)).sum(axis=(1, 2)) > 0
    far = extreme[:, None] & (np.abs(draws[:, -20:]).max(axis=1) > 200) | lost
    _refuse(rows, far, "it has no mode, and its chains wander without settling")


def _refuse(rows: Conditionals, along: Bools, evidence: str) -> None:
    """Raise for the first row that has a coordinate marked in the (rows, d) `along`."""
    if not along.any():
        return
    row = np.argwhere(along)[0, 0]
    names = rows.program.layout.unconstrained.take(rows.free[along[row]]).variables
    raise Improper(
        f"Module two's conditional posterior seems improper at draw {rows.numbers[row] + 1} of the "
        f"shared variables: {evidence} along {listing(f'`{name}`' for name in names)}. Give each "
        "parameter a proper prior, or remove those that the data cannot identify."
    )
