"""`AdjustmentMatrices`: one method's H, J, V and Ω, on a scale that users can name.

The estimators work in the fit's frame, whose point z is the unconstrained u = ū + B z. So a
covariance V is B V Bᵀ on Stan's scale, a curvature H is B⁻ᵀ H B⁻¹, and a map Ω is B Ω B⁻¹.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from pseudopost_py.adjust.adjustment import Adjustment
from pseudopost_py.adjust.estimate import Ingredients
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.quantities import select
from pseudopost_py.adjust.thresholds import DRAWS_PER_PARAMETER, ROUNDING_LEFT
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.findings import Finding, warn, warning
from pseudopost_py.model.unconstrained import CoordinateNames, coordinate_names
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import principal_map
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.results import Options

UNCONSTRAINED, AS_SAVED = "unconstrained", "as saved"


class AdjustmentMatrices:
    """The matrices behind one method of an `AdjustedPosterior`, as labelled DataFrames.

    With a model they are on Stan's unconstrained scale and cover all the parameters, whichever
    quantities were reported; in a multilevel model, all the global ones. So the row `sigma` of a
    positive parameter is that of log σ, and `attrs["transformed"]` lists such rows. Without a
    model they are those of the reported quantities, as the fit saved them. The name of the index
    says which. Asking for a matrix that the method does not have raises an error that says why.

    Attributes
    ----------
    H, J
        The curvature and the variance of the score, summed over the units and not averaged.
    V
        The covariance that the method aims for: H⁻¹ J H⁻¹ for a sandwich, plus any small-sample
        correction that reaches the `se`.
    Omega
        The map: an adjusted draw is mean + Ω (draw − mean).
    point : pandas.Series
        Where H was taken.
    magnitude : float
        d / tr(H⁻¹ J).
    """

    def __init__(
        self, adjustment: Adjustment, method: Method, adjusted: Floats, covariance: Floats | None
    ) -> None:
        """`adjusted` are the reported draws, and `covariance` is theirs if there is no model."""
        self._adjustment, self._method = adjustment, method
        self._adjusted, self._covariance = adjusted, covariance
        self._fit, self._estimate = (
            adjustment.fit,
            adjustment.estimators.correction(method).estimate,
        )

    def __repr__(self) -> str:
        scale = UNCONSTRAINED if self._fit.program else AS_SAVED
        return f"<H, J, V and Omega of `{self._method.estimator}`; scale: {scale}>"

    @property
    def H(self) -> pd.DataFrame:
        bread = self._ingredients("H").bread
        if self._estimate.hessian is None and not self._fit.joint:
            raise self._too_few_draws("H, the inverse of the draws' covariance,")
        return self._labelled(self._inverse.T @ np.linalg.solve(bread, self._inverse))

    @property
    def J(self) -> pd.DataFrame:
        meat = self._ingredients("J").meat
        return self._labelled(self._inverse.T @ meat @ self._inverse)

    @property
    def V(self) -> pd.DataFrame:
        if self._covariance is not None:
            return self._of_quantities(self._covariance)
        fit, estimators = self._fit, self._adjustment.estimators
        if not (fit.joint or self._estimate.ingredients):
            raise self._too_few_draws("V")
        with fit.working():
            if fit.joint:
                matrix = estimators.covariance(self._method)
            else:
                matrix = self._estimate.covariance + estimators.correction(self._method).matrix()
        warn(self._flagged)
        return self._labelled(fit.frame.basis @ matrix @ fit.frame.basis.T)

    @property
    def Omega(self) -> pd.DataFrame:
        fit = self._fit
        if not fit.program:
            return self._of_quantities(self._map_of_quantities())
        if not fit.joint:
            raise self._too_few_draws("Omega")
        with fit.working():
            target = self._adjustment.estimators.covariance(self._method)
        warn(self._flagged)
        mapping = principal_map(target, self._estimate.source)
        return self._labelled(fit.frame.basis @ mapping @ self._inverse)

    @property
    def point(self) -> pd.Series:
        z = self._ingredients("point").point
        return pd.Series(self._fit.frame.unconstrained(z)[self._order], self._index)

    @property
    def magnitude(self) -> float:
        return self._ingredients("magnitude").magnitude

    def _ingredients(self, wanted: str) -> Ingredients:
        if self._estimate.ingredients is None:
            raise InputError(
                f"The IJ has no `{wanted}`: it gets V from the draws, without a bread or a meat.",
                f"Adjust with {option('estimator', 'sandwich')}. If that is among several methods, "
                'ask for it by name: `matrices("sandwich")`.',
            )
        return self._estimate.ingredients

    def _too_few_draws(self, wanted: str) -> ComputationError:
        cause = f"there are under {DRAWS_PER_PARAMETER} draws for each, or some are collinear"
        if self._fit.unit_vectors:
            cause = f"{listing(self._fit.unit_vectors)} is a unit_vector"
        return ComputationError(
            f"{wanted} is not available, because the parameters were not mapped together: {cause}.",
            "`cov()` gives the covariance of the reported quantities.",
        )

    @cached_property
    def _inverse(self) -> Floats:
        """B⁻¹."""
        return np.linalg.inv(self._fit.frame.basis)

    @cached_property
    def _places(self) -> Ints:
        return np.arange(self._fit.u.shape[1])[self._fit.places]

    @cached_property
    def _order(self) -> Ints:
        """The frame's coordinates in the order of the parameters block."""
        return np.argsort(self._places)

    @cached_property
    def _coordinates(self) -> CoordinateNames:
        with self._fit.working():
            program = self._fit.require_model("This matrix")
            return coordinate_names(program, self._fit.u[0], self._places[self._order])

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self._shown(self._coordinates.names), name=UNCONSTRAINED)

    def _shown(self, names: Iterable[str]) -> list[str]:
        return list(self._adjustment.quantities.labels.of(names))

    def _labelled(self, matrix: Floats) -> pd.DataFrame:
        table = pd.DataFrame(matrix[np.ix_(self._order, self._order)], self._index, self._index)
        table.attrs["transformed"] = self._shown(self._coordinates.transformed)
        return table

    def _of_quantities(self, matrix: Floats) -> pd.DataFrame:
        index = pd.Index(self._shown(self._adjustment.quantities.names), name=AS_SAVED)
        return pd.DataFrame(matrix, index, index)

    def _map_of_quantities(self) -> Floats:
        """Regress the adjusted draws on the original ones, which is exact if one map made them."""
        naive = self._adjustment.quantities.values
        before, after = standardised(naive), standardised(self._adjusted)
        slopes, _, rank, _ = np.linalg.lstsq(before, after, rcond=ROUNDING_LEFT**0.5)
        if rank < len(slopes) or (after - before @ slopes).var(axis=0).max() > ROUNDING_LEFT:
            raise ComputationError(
                "No one matrix maps these quantities to their adjusted draws: others of the "
                "fit were mapped with them, or some have bounds or are functions of the rest.",
                f"Pass {option('model')} and {option('data')}.",
            )
        mapping: Floats = slopes.T * np.outer(self._adjusted.std(axis=0), 1 / naive.std(axis=0))
        return mapping

    @cached_property
    def _flagged(self) -> list[Finding]:
        """The table protects flagged parameters by a floor on their spread. V and Ω have none."""
        fit, estimators = self._fit, self._adjustment.estimators
        variables = (
            fit.require_model("This matrix").layout.unconstrained.take(self._places).variables
        )
        with fit.working():
            parameters = select(fit, Options(list(variables), seed=estimators.choices.seed), None)[
                0
            ]
            flags = np.array(Adjustment(estimators, parameters).rows(self._method).flags)
        if not (flagged := flags != "").any():
            return []
        names = listing(np.array(self._shown(parameters.names))[flagged], 6)
        text = f"V and Omega may make flagged parameters far too precise: {names}."
        return [warning("flagged", text, "Use the table or `cov()`, which keep their spread.")]
