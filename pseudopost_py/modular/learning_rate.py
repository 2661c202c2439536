"""Learning rates by information matching (Lyddon, Holmes & Walker 2019)."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pseudopost_py.draws.unconstrain import unconstrain_some
from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.model.loss import Loss
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.modular.sharing import coordinates, in_data
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target


def learning_rate(
    *,
    model: ModelLike,
    data: DataLike | None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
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
    observed
        The module's outcomes. Default: all. Parameters that their terms do not involve are left
        out. The terms keep any factor that the program gives them, so set its own rate to 1.
    name_lli
        If the program has this variable, it holds the module's units instead, without any rate.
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
    given = as_data(data) | fixed
    with single_threaded_blas(), Model.open(model, given, None, observed, name_lli) as opened:
        program, inputs = opened.program, in_data(opened.program, list(fixed))
        known = {k: v for k, v in {**(init or {}), **fixed}.items() if k not in inputs}
        units, start = opened.declared or opened.derived, _start(program, known)
        free = _involved(opened, units, start, coordinates(program, list(fixed))[0])
        try:
            loss = Loss.without_draws(opened, units, start, free)
            optimum = loss.optimum
            scores = loss.scores(optimum.point)
        except ComputationError as error:
            reason = re.sub(r'[^.]*estimator="ij"[^.]*\.', "", str(error))
            raise ComputationError(
                f"{reason} Information matching needs a smooth loss with one minimum. For module "
                "two, hold the shared variables with `fixed=`."
            ) from None
    inverse = np.linalg.inv(loss.frame.basis[free])
    _check_rank(scores, optimum.curvature, units.name)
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


def _involved(model: Model, units: Pointwise, start: Floats, free: Ints) -> Ints:
    """Return the `free` coordinates that the loss depends on."""
    if (sites := model.agreement.sites) is None:
        used = model.reading.variables[units.name].flow.parameters - set(model.agreement.integrated)
        involved = model.program.layout.unconstrained.columns_of(used)
    else:  # Away from the start, where the gradient may vanish by symmetry.
        point = start.copy()
        point[free] += np.random.default_rng(0).uniform(0.01, 0.1, len(free))
        involved = np.flatnonzero(
            Target([model.term(sites)]).gradient(point[None], strict=False)[1]
        )
    if not len(involved := np.intersect1d(involved, free)):
        raise InputError(f"`{units.name}` depends on no parameter that is left free by `fixed`.")
    return involved


def _check_rank(scores: Floats, curvature: Floats, name_lli: str) -> None:
    """Refuse scores that do not vary in some direction, where the rate would be infinite."""
    ratios = np.linalg.eigvals(np.linalg.solve(curvature, scores.T @ scores)).real
    if len(scores) <= len(curvature) or ratios.min() < 1e-8 * ratios.max():
        raise ComputationError(
            f"The {len(scores)} entries of `{name_lli}` cannot show how the loss varies in all "
            f"{len(curvature)} free parameters: some parameter fits its units exactly. Give one "
            "entry for each independent unit, or hold such parameters with `fixed=`."
        )
