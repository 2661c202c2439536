"""What an estimator hands on: a covariance for the parameters, or variances one at a time."""

from collections.abc import Callable
from typing import NamedTuple

from pseudopost_py.numerics.arrays import Floats


class Hessian(NamedTuple):
    """The bread of this `name`: a point in the fit's frame, and the negative Hessian there."""

    name: str
    point: Floats
    curvature: Floats


class Ingredients(NamedTuple):
    """A sandwich's H⁻¹ and J in the fit's frame, and the bread's point there."""

    bread: Floats
    meat: Floats
    point: Floats

    @property
    def magnitude(self) -> float:
        """m = d / tr(H⁻¹ J)."""
        return len(self.bread) / float((self.bread * self.meat).sum())


class Estimate(NamedTuple):
    """The sampling covariance V of the parameters, before any small-sample correction.

    Attributes
    ----------
    influence
        (units, d) contributions ψ, such that V is about ψᵀ W ψ.
    source
        The covariance that the map starts from, if it is not that of the draws.
    noise
        For (d, k) loadings B: a (draws, k) series whose mean has the Monte Carlo error of
        diag(Bᵀ V B). None if V does not depend on the draws. It is pickled with the result.
    batches
        (batches, d, d) estimates of V from separate draws, whose mean it is.
    in_coordinates
        Whether it is in the whitened `Evidence.coordinates`. With too few draws for that, a
        sandwich is in the fit's frame, which is only scaled.
    fitted
        (draws, d) sums of `log_lik` whose covariance with the coordinates is V, if they are known.
    ingredients
        None for an IJ from the draws, which has no bread or meat.
    """

    influence: Floats
    covariance: Floats
    source: Floats | None = None
    noise: Callable[[Floats], Floats] | None = None
    batches: Floats | None = None
    hessian: Hessian | None = None
    in_coordinates: bool = True
    fitted: Floats | None = None
    ingredients: Ingredients | None = None


class Variances(NamedTuple):
    """The same for each of k quantities.

    Attributes
    ----------
    influence
        (units, k).
    variance
        The sampling variance, to first order. It may be negative.
    noise
        (draws, k), as for `Estimate`.
    other_error
        Monte Carlo error of `variance` that `noise` does not cover.
    explained
        A lower bound on the share of the posterior variance that `log_lik` determines.
    """

    influence: Floats
    variance: Floats
    noise: Floats
    other_error: Floats
    explained: Floats
