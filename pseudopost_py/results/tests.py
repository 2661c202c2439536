"""The table of `Result.tests`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import correlation
from pseudopost_py.numerics.regression import are_whole_numbers
from pseudopost_py.results.multiplicity import CONTROLS, Sampled, adjusted_p, statistics, two_sided
from pseudopost_py.results.stated import percent

CONSTANT, DISCRETE, ON_A_BOUND = "constant", "discrete", "null is on or past its bound"


def table_of_tests(
    rows: pd.DataFrame,
    sampled: Sampled,
    covariance: Callable[[], pd.DataFrame],
    null: ArrayLike,
    control: str,
    alpha: float,
    seed: int,
) -> pd.DataFrame:
    """Test the `rows` of a result's table that have no flag, as one family."""
    check_choice("multiplicity", control, CONTROLS)
    if not 0 < alpha < 1:
        raise InputError(f"`alpha` must lie strictly between 0 and 1, like 0.05; got {alpha}.")
    est, se, df = rows[["est", "se", "df"]].to_numpy().T
    nulls, (lower, upper) = _nulls(null, len(rows)), sampled.bounds
    reasons = [
        rows["flag"] != "",
        ~(se > 0),
        are_whole_numbers(sampled.draws),
        (nulls <= lower) | (nulls >= upper),
    ]
    flags = np.select(reasons, [rows["flag"].to_numpy(str), CONSTANT, DISCRETE, ON_A_BOUND], "")
    tested, family = flags == "", rows["param"][flags == ""]
    statistic = np.where(tested, statistics(est, se, nulls, sampled), np.nan)
    p, adjusted = two_sided(statistic, df), np.full(len(rows), np.nan)
    adjusted[tested] = adjusted_p(
        p[tested], control, lambda: correlation(covariance().loc[family, family].to_numpy()), seed
    )
    table = rows[["param", "est", "se"]].reset_index(drop=True)
    table = table.assign(null=nulls, statistic=statistic, df=df, p_value=p, p_adjusted=adjusted)
    table = table.assign(reject=adjusted <= alpha, flag=flags)
    rule = CONTROLS[control].format(percent(alpha))
    table.attrs.pop("ci_level", None)
    table.attrs.update(multiplicity=control, alpha=alpha)
    table.attrs["caption"] = f"Two-sided tests, {len(family)} in all. {rule}."
    return table


def _nulls(null: ArrayLike, count: int) -> Floats:
    values = np.asarray(null)
    if values.dtype.kind not in "iuf" or values.shape not in {(), (count,)}:
        raise InputError(f"`null` must be one number, or one for each of the {count} quantities.")
    if not np.isfinite(values).all():
        raise InputError("`null` must be finite.")
    return np.broadcast_to(values, count).astype(float)
