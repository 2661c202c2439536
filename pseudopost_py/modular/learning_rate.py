"""Learning rates by information matching (Lyddon, Holmes & Walker 2019)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.model import (
    DataLike,
    Loss,
    Model,
    ModelLike,
    ObservedLike,
    Program,
    SharedLike,
    as_data,
)
from pseudopost_py.model.points import partial_point
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.modular.estimate import module_one_estimate
from pseudopost_py.modular.module_two import ModuleTwo, open_module_two
from pseudopost_py.modular.options import Division
from pseudopost_py.modular.sharing import coordinates, in_data
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.results import Options
from pseudopost_py.sampling import Density


def learning_rate(
    *,
    model: ModelLike,
    data: DataLike | None,
    suspect: ObservedLike = None,
    shared: SharedLike = None,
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
    suspect, shared
        As in `cut_posterior`. The rate is then module two's, as a factor on its terms as they
        stand. The shared parameters are held at module one's mode, or at its median if it has
        random effects.
    observed
        Without `suspect`, the module's outcomes. Default: all. Parameters that their terms do not
        involve are left out. The terms keep any factor that the program gives them, so set its own
        rate to 1.
    name_lli
        Without `suspect`: if the program has this variable, it holds the module's units instead,
        without any rate.
    fixed
        Values to hold: for module two, module one's estimate of each shared variable.
    init
        Starting values for any of the other parameters, if the loss has several minima.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> case = {"model": pp.bundled_model("hpv"), "data": pp.hpv_data(), "suspect": "ncases"}
    >>> round(pp.learning_rate(**case), 6)
    0.006284
    """
    fixed, options = dict(fixed or {}), Options(progress=progress)
    given, values = as_data(data) | fixed, {**(init or {}), **fixed}
    argument = "fixed` or `init" if init else "fixed"
    with options.working("Learning rate"):
        if suspect is not None:
            division = Division.of(shared, suspect, observed)
            with open_module_two(model, given, options.seed, division, options) as two:
                return _of_module_two(two, list(fixed), values, argument, options)
        if shared is not None:
            raise InputError(f"`shared` goes with {option('suspect')}. Otherwise use `fixed`.")
        with Model.open(model, given, None, observed, name_lli) as opened:
            start = np.nan_to_num(_point(opened.program, list(fixed), values, argument))
            units = opened.declared or opened.derived
            free = _involved(opened, units, start, coordinates(opened.program, list(fixed))[0])
            return _matched(opened, units, start, free)


def _point(program: Program, fixed: list[str], values: Mapping[str, Any], argument: str) -> Floats:
    """Return the parameters among `values` as an unconstrained point; the others are NaN."""
    inputs = in_data(program, fixed)
    known = {name: value for name, value in values.items() if name not in inputs}
    program.parameters.select(list(known))
    return partial_point(program, known, argument, np.full(program.size, np.nan), np.empty(0))


def _of_module_two(
    two: ModuleTwo, fixed: list[str], values: Mapping[str, Any], argument: str, options: Options
) -> float:
    """Return the suspect terms' rate, with φ at module one's estimate unless it is `fixed`."""
    partition = two.partition
    assert partition is not None
    model, involvement = partition.model, partition.involvement
    is_fixed = involvement.coordinates(fixed)
    free = involvement.of(model.sites(partition.loss)) & ~partition.held & ~is_fixed
    if not free.any():
        raise InputError(
            f"The likelihood of {listing(partition.suspect)} has no parameter of its own whose "
            f"information could be matched. For its rate in the shared ones, pass "
            f"{option('observed', list(partition.suspect))} in place of {option('suspect')}."
        )
    start = _point(two.program, fixed, values, argument)
    if (unknown := partition.held & ~is_fixed).any():
        estimate = module_one_estimate(two, options.new_sampler())
        start[unknown] = estimate[unknown[partition.held]]
    units = model.units_of(partition.loss)
    return _matched(model, units, np.nan_to_num(start), np.flatnonzero(free))


def _matched(model: Model, units: Pointwise, start: Floats, free: Ints) -> float:
    """Return the rate at the minimum of the loss over the `free` coordinates."""
    try:
        loss = Loss.without_draws(model, units, start, free)
        optimum = loss.optimum
        scores = loss.scores(optimum.point)
    except ComputationError as error:
        raise ComputationError(
            error.cause,
            "Information matching needs a smooth loss with one minimum. For module two, hold the "
            f"shared variables, by {option('suspect')} or `fixed=`.",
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
