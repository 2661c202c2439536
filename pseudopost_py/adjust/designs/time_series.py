"""Units in time order."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pseudopost_py.adjust.designs.kernel import Dependence, Kernel, Pieces
from pseudopost_py.errors import InputError, check_count
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.long_run import bartlett, cosine_count, low_frequencies


@dataclass(frozen=True)
class HAC(Dependence):
    """Units are a time series, in order.

    The default takes the variance from the series' slowest cosine waves (Lazarus, Lewis, Stock &
    Watson 2018), allows for its persistence, and uses t intervals.

    Parameters
    ----------
    lag
        For Newey & West's (1987) estimator instead: the longest lag with any Bartlett weight.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.HAC().kernel(200).df
    13
    """

    lag: int | None = None

    def __post_init__(self) -> None:
        if self.lag is not None:
            check_count("lag", self.lag, 0)

    def kernel(self, units: int) -> Kernel:
        """The pieces are stretches of time, and show what rests on one episode alone."""
        if self.lag is None:
            count = cosine_count(units)
            stretches = [Pieces(np.arange(units) * (count + 1) // units)]
            description = f"a time series, by {count} cosine transforms"
            weigh = partial(_equally_weighted_cosines, count)
            return Kernel(weigh, description, "cosines", count, stretches, source=" ($lazarus2018)")
        if self.lag >= units:
            raise InputError(f"`lag` is {self.lag}, but the series has only {units} units.")
        description = f"a time series with Bartlett weights up to lag {self.lag}"
        return Kernel(partial(bartlett, self.lag), description, "lags", source=" ($newey1987)")


def _equally_weighted_cosines(count: int, x: Floats) -> Floats:
    return len(x) / count * low_frequencies(x, count)
