"""Learning rates by information matching (Lyddon, Holmes & Walker 2019)."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pseudopost_py.arrays import Floats, Ints
from pseudopost_py.draws.loss import Loss, UnitTerms
from pseudopost_py.draws.unconstrain import unconstrain_some
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.modular.sharing import coordinates, in_data
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.stan.data import DataLike
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike


def learning_rate(
    *,
    model: ModelLike,
    data: DataLike | None,
    name_lli: str = "log_lik",
    fixed: Mapping[str, Any] | None = None,
    init: Mapping[str, Any] | None = None,
) -> float:
    """Return the rate at which a module's loss carries as much information as its data do.

    It is `tr(Σ Ψ⁻¹ Σ) / tr(Σ)`, with Σ the mean Hessian of the units' losses and Ψ the mean outer
    product of their gradients, at the loss's minimum and with the prior left out. A correct
    likelihood has a rate near 1. With several parameters the rate depends on their scales; these
    are Stan's unconstrained ones, such as the log of a positive parameter.

    Parameters
    ----------
    model, data
        The joint program, or one module alone.
    name_lli
        The generated quantity with each independent unit's negative loss, without any rate.
        Parameters that it does not involve are left out.
    fixed
        Values to hold: for module two, module one's estimate of each shared variable.
    init
        Starting values for any of the other parameters, if the loss has several minima.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> hpv = pp.bundled_data("hpv")
    >>> data = {**hpv.to_dict("list"), "n": 13, "nu2": 1}
    >>> fixed = {"phi": hpv.nhpv / hpv.Npart}
    >>> round(pp.learning_rate(model=pp.bundled_model("hpv"), data=data, fixed=fixed), 6)
    0.006284
    """
    fixed = dict(fixed or {})
    with single_threaded_blas(), Program(model, data) as whole:
        program = whole.with_data({name: fixed[name] for name in in_data(whole, list(fixed))})
        known = {
            k: v for k, v in {**(init or {}), **fixed}.items() if k not in program.info["inputs"]
        }
        free = coordinates(program, list(fixed), np.empty((1, 0)))[0]
        start = _start(program, known)
        free = _involved(UnitTerms(program, name_lli), start, free)
        try:
            loss = Loss.without_draws(program, name_lli, start, free)
            optimum = loss.optimum
            scores = loss.scores(optimum.point)
        except ComputationError as error:
            reason = re.sub(r'[^.]*estimator="ij"[^.]*\.', "", str(error))
            raise ComputationError(
                f"{reason} Information matching needs a smooth loss with one minimum. For module "
                "two, hold the shared variables with `fixed=`."
            ) from None
    inverse = np.linalg.inv(loss.frame.basis[free])
    _check_rank(scores, optimum.curvature, name_lli)
    return information_matching(
        inverse.T @ optimum.curvature @ inverse / len(scores), scores @ inverse
    )


def information_matching(sigma: Floats, scores: Floats) -> float:
    """Return tr(Σ Ψ⁻¹ Σ) / tr(Σ), from the mean Hessian Σ and the (units, d) scores."""
    psi = scores.T @ scores / len(scores)
    return float(np.trace(sigma @ np.linalg.solve(psi, sigma)) / np.trace(sigma))


def _start(program: Program, known: Mapping[str, Any]) -> Floats:
    if not known:
        return np.zeros(program.size)
    names = program.parameters
    for name, value in known.items():
        names.select(name)
        if np.shape(value) != names.shape(name):
            raise InputError(
                f"The value given for `{name}` has shape {np.shape(value)}, but the model declares "
                f"shape {names.shape(name)}."
            )
    rows = {name: np.asarray(v, float).ravel(order="F")[None] for name, v in known.items()}
    start: Floats = unconstrain_some(program, rows, np.empty((1, 0)))[0]
    return start


def _involved(units: UnitTerms, start: Floats, free: Ints) -> Ints:
    """Return the `free` coordinates that change some unit's loss."""
    point = start.copy()
    point[free] += np.random.default_rng(0).uniform(0.01, 0.1, len(free))
    at_point, involved = units.at(point[None]), []
    for coordinate in free:
        moved = point.copy()
        moved[coordinate] += 0.1
        if not np.array_equal(units.at(moved[None]), at_point):
            involved.append(coordinate)
    if not involved:
        raise InputError(f"`{units.name}` depends on no parameter that is left free by `fixed`.")
    return np.array(involved)


def _check_rank(scores: Floats, curvature: Floats, name_lli: str) -> None:
    """Refuse scores that do not vary in some direction, where the rate would be infinite."""
    ratios = np.linalg.eigvals(np.linalg.solve(curvature, scores.T @ scores)).real
    if len(scores) <= len(curvature) or ratios.min() < 1e-8 * ratios.max():
        raise ComputationError(
            f"The {len(scores)} entries of `{name_lli}` cannot show how the loss varies in all "
            f"{len(curvature)} free parameters: some parameter fits its units exactly. Give one "
            "entry for each independent unit, or hold such parameters with `fixed=`."
        )
