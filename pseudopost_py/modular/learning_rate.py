"""Learning rates by information matching (Lyddon, Holmes & Walker 2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.model import DataLike, Loss, Model, ModelLike, ObservedLike, as_data
from pseudopost_py.model.points import partial_point
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.modular.sharing import coordinates, in_data
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.results import Options
from pseudopost_py.sampling import Density


def learning_rate(
    *,
    model: ModelLike,
    data: DataLike | None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    fixed: Mapping[str, Any] | None = None,
    init: Mapping[str, Any] | None = None,
    progress: bool = True,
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
    with (
        Options(progress=progress).working("Learning rate"),
        Model.open(model, given, None, observed, name_lli) as opened,
    ):
        program, inputs = opened.program, in_data(opened.program, list(fixed))
        known = {k: v for k, v in {**(init or {}), **fixed}.items() if k not in inputs}
        program.parameters.select(list(known))
        argument, unknown = "fixed` or `init" if init else "fixed", np.full(program.size, np.nan)
        start = np.nan_to_num(partial_point(program, known, argument, unknown, np.empty(0)))
        units = opened.declared or opened.derived
        free = _involved(opened, units, start, coordinates(program, list(fixed))[0])
        try:
            loss = Loss.without_draws(opened, units, start, free)
            optimum = loss.optimum
            scores = loss.scores(optimum.point)
        except ComputationError as error:
            raise ComputationError(
                error.cause,
                "Information matching needs a smooth loss with one minimum. For module two, hold "
                "the shared variables with `fixed=`.",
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


def _involved(model: Model, units: Pointwise, start: Floats, free: Ints) -> Ints:
    """Return the `free` coordinates that the loss depends on."""
    if (sites := model.agreement.sites) is None:
        used = model.reading.variables[units.name].flow.parameters - set(model.agreement.integrated)
        involved = model.program.layout.unconstrained.columns_of(used)
    else:  # Away from the start, where the gradient may vanish by symmetry.
        point = start.copy()
        point[free] += np.random.default_rng(0).uniform(0.01, 0.1, len(free))
        involved = np.flatnonzero(Density([model.term(sites)]).slopes(point))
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
