"""Find the optimum again under each set of replicate weights, as R's survey package does."""

import numpy as np
lazy from scipy.optimize import minimize

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs.kernel import Replicates
from pseudopost_py.adjust.sandwich import Sandwich
from pseudopost_py.errors import ComputationError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.derivatives import differences, stencil
from pseudopost_py.progress import stage


def refitted_shifts(sandwich: Sandwich, bread: str, replicates: Replicates) -> Floats | None:
    """Return how far each replicate moves the optimum, in the fit's frame.

    That is the likelihood's maximum for the bread `hessian_mle`, and otherwise the posterior's
    mode. None if there is no smooth optimum, or the searches would cost more than sampling did.
    """
    fit, changes = sandwich.fit, replicates.changes.T
    if not (fit.program and fit.units) or len(changes) * fit.program.size > limits.MOST_REFITTED:
        return None
    try:
        inverse, optimum = sandwich.bread(bread if bread == "hessian_mle" else "hessian_map")
    except ComputationError:
        return None
    loss, factor = sandwich.loss, sandwich.evidence.scale.value
    whole, weight = (loss.surface, factor) if bread == "hessian_mle" else (loss.tempered(0), 1.0)
    root = np.linalg.cholesky(inverse)
    first_order = factor * changes @ loss.scores(optimum) @ root

    def objective(shift: Floats, change: Floats) -> tuple[float, Floats]:
        z = optimum + root @ shift
        units = loss.units.at(loss.frame.unconstrained(np.vstack([z, stencil(z)])))
        added, (value, slope) = factor * units @ change, whole.slopes(z[None])
        gradient = (weight * slope[0] + differences(added[1:])) @ root
        if not np.isfinite(gradient).all():
            return np.inf, np.zeros_like(shift)
        return -(weight * value[0] + added[0]), -gradient

    tolerance = limits.REFIT_TOLERANCE * float(np.abs(first_order).mean())
    shifts: Floats = np.empty_like(first_order)
    with stage("Replicate", len(changes)) as advance:
        for shift, start, change in zip(shifts, first_order, changes, strict=True):
            shift[:] = minimize(objective, start, (change,), "BFGS", jac=True, tol=tolerance).x
            advance(1)
    moved: Floats = shifts @ root.T
    return moved
