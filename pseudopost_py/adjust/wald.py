"""Joint Wald tests."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import correlation


class WaldTest(NamedTuple):
    """The statistic W on `df` restrictions. If `denominator_df` is finite, `p_value` is from F."""

    statistic: float
    df: int
    denominator_df: float
    p_value: float


def wald_test(gap: Floats, covariance: Floats, design_df: float) -> WaldTest:
    """Return W = gapᵀ V⁻¹ gap, against χ² or, with ν design degrees of freedom, Hotelling's T²."""
    count, sd = len(gap), np.sqrt(np.diag(covariance))
    if count > design_df:
        raise ComputationError(
            f"A joint test of {count} quantities needs more clusters: the design has only "
            f"{design_df:g} degrees of freedom."
        )
    if not sd.all() or np.linalg.eigvalsh(scaled := correlation(covariance))[0] < 1e-8:
        raise ComputationError(
            "The covariance of these quantities is singular: one is constant or follows from the "
            "others, or there are too few clusters. Test fewer."
        )
    statistic = float(gap / sd @ np.linalg.solve(scaled, gap / sd))
    if np.isinf(design_df):
        return WaldTest(statistic, count, np.inf, float(special.chdtrc(count, statistic)))
    rest = design_df - count + 1
    p_value = special.fdtrc(count, rest, statistic * rest / (design_df * count))
    return WaldTest(statistic, count, rest, float(p_value))
