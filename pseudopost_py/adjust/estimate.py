"""What an estimator hands on: a covariance for the parameters, or variances one at a time."""

from collections.abc import Callable
from typing import NamedTuple

from pseudopost_py.numerics.arrays import Floats


class Estimate(NamedTuple):
    """The sampling covariance V of the parameters, in the fit's frame.

    Attributes
    ----------
    influence
        (units, d) contributions ψ, such that V is about ψᵀ W ψ.
    source
        The covariance that the map starts from, if it is not that of the draws.
    noise
        For (d, k) loadings B: a (draws, k) series whose mean has the Monte Carlo error of
        diag(Bᵀ V B). None if V does not depend on the draws.
    replicates
        (batches, d, d) estimates of V from separate draws, whose mean it is.
    """

    influence: Floats
    covariance: Floats
    source: Floats | None = None
    noise: Callable[[Floats], Floats] | None = None
    replicates: Floats | None = None


class Variances(NamedTuple):
    """What the table and its flags need for each of k quantities.

    Attributes
    ----------
    variance
        The sampling variance, to first order. It may be negative.
    noise
        (draws, k), as for `Estimate`.
    other_error
        Monte Carlo error of `variance` that `noise` does not cover.
    effective_units
        How many independent pieces of data the variance rests on.
    explained
        A lower bound on the share of the posterior variance that `log_lik` determines.
    """

    variance: Floats
    noise: Floats
    other_error: Floats
    effective_units: Floats
    explained: Floats
