"""Refuse a density that has infinite mass."""

import numpy as np

from pseudopost_py.errors import ComputationError, listing
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.sampling.density import Density
from pseudopost_py.sampling.thresholds import RUNAWAY

_RADII = np.array([1e30, 1e60])  # Far out in any tail, yet their squares are finite.
_AXES_AT_ONCE = 64


class Improper(ComputationError):
    """A density cannot be normalised."""


def check_tails(density: Density, points: Floats) -> None:
    """Refuse a density that falls no faster than 1/r along an axis through (rows, d) points."""
    for first in range(0, size := density.size, _AXES_AT_ONCE):
        axes = np.eye(min(_AXES_AT_ONCE, size - first), size, first)
        offsets = np.multiply.outer(np.outer([1, -1], _RADII), axes).reshape(-1, size)
        values = density.log_density(points[:, None] + offsets).reshape(-1, 2, 2, len(axes))
        near, far = np.moveaxis(values + np.log(_RADII)[:, None], 2, 0)
        level = np.isfinite(near) & np.isfinite(far) & (far > near - 1e-6)
        refuse_improper(density, level.sum(axis=1) @ axes > 0, "its density does not fall off")


def check_chains(density: Density, draws: Floats) -> None:
    """Refuse (chains, k, d) NUTS draws that ran off, or that Stan gave up on."""
    with np.errstate(invalid="ignore"):
        away: Bools = ~(np.ptp(draws, axis=1) < RUNAWAY) | ~(np.abs(draws[:, -1]) < RUNAWAY**2)
    evidence = "its chain runs off to infinity, or Stan finds no step size,"
    refuse_improper(density.repeated(len(draws)), away, evidence)


def refuse_improper(density: Density, along: Bools, evidence: str) -> None:
    """Raise for the first row that has a coordinate marked in the (rows, d) `along`."""
    if not along.any():
        return
    row = np.argwhere(along)[0, 0]
    names = density.program.layout.unconstrained.take(density.coordinates[along[row]]).variables
    raise Improper(
        f"{density.name} seems improper{density.where(int(row))}: {evidence} along "
        f"{listing(f'`{name}`' for name in names)}.",
        "Give each parameter a proper prior, or remove those that the data cannot identify.",
    )
