"""Whether a program multiplies each unit's terms by a whole number from its data."""

from copy import copy
from typing import NamedTuple

import numpy as np

from pseudopost_py.errors import PseudopostError
from pseudopost_py.language.flow import flow_of
from pseudopost_py.model.model import Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Floats

_SAME_RATIO = 1e-5  # Ratios of differences between nearby points keep about this many figures.


class RowWeights(NamedTuple):
    """The data variable, and the factor that it puts on each unit; NaN for a constant unit."""

    name: str
    values: Floats

    @property
    def are_whole(self) -> bool:
        """False if the program rescales them, as it would sampling weights."""
        known = self.values[np.isfinite(self.values)]
        return bool(np.allclose(known, known.round(), _SAME_RATIO, 0) and known.max() > 1.5)


def row_weights(model: Model, units: Pointwise) -> RowWeights | None:
    """Find the whole-number data that weight the units.

    The candidates are data whose values reach a term other than as arguments of a density. One is
    a weight if setting it to 1 divides each unit by a factor that does not depend on the
    parameters.
    """
    sites = model.sites(model.likelihood & model.runs)
    outside = {n for s in sites for n in s.flow.values - flow_of(s.densities).values}
    for name in sorted(outside & model.reading.containers):
        if not model.reading.variables[name].type.is_numeric or name not in model.program.data:
            continue
        given = np.asarray(model.program.data[name], dtype=float)
        if not given.size or given.min() < 0 or given.max() < 2 or np.any(given != given.round()):
            continue
        if (factors := _factors(model, units, name, (given > 0).astype(int))) is not None:
            return RowWeights(name, factors)
    return None


def _factors(model: Model, units: Pointwise, name: str, ones: np.ndarray) -> Floats | None:
    unweighted = copy(units)
    unweighted.program = units.program.with_data({name: ones})
    try:
        with_, without = (
            np.diff(each.at(model.points[:3]), axis=0) for each in (units, unweighted)
        )
    except PseudopostError:  # The program refuses ones, or has other terms with them.
        return None
    moves = (without != 0).any(axis=0)
    if with_.shape != without.shape or not moves.any():
        return None
    factors = (with_ * without).sum(axis=0) / np.where(moves, (without**2).sum(axis=0), np.nan)
    misfit = np.abs(with_ - np.nan_to_num(factors) * without).sum(axis=0)
    return factors if (misfit <= _SAME_RATIO * np.abs(with_).sum(axis=0)).all() else None
