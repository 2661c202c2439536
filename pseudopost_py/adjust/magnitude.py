"""The magnitude adjustment (Ribatet, Cooley & Davison 2012), and the refit that applies it."""

from typing import Any

import numpy as np
from cmdstanpy import CmdStanMCMC, CmdStanModel

from pseudopost_py.adjust.designs import Dependence, kernel_for
from pseudopost_py.adjust.evidence import FromProgram
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.sandwich import Sandwich, refuse_random_effects
from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.findings import warn
from pseudopost_py.model import DataLike, Effects, Loss, Model, ModelLike, ObservedLike, PointLike
from pseudopost_py.model.compiling import cmdstan_sampler
from pseudopost_py.model.points import whole_point
from pseudopost_py.results import Options, SamplerLike


def magnitude_adjust(
    fit: Any = None,
    *,
    model: ModelLike,
    data: DataLike,
    bread: str = "hessian_mle",
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    dependence: Dependence | None = None,
    init: PointLike | None = None,
    progress: bool = True,
) -> float:
    """Return m = d / tr(H⁻¹ J), the factor that calibrates a pseudo-likelihood on average.

    One factor cannot calibrate every parameter; `adjust_pseudo_posterior` does. m is that of the
    likelihood without any `magnitude_adj` that the data hold.

    Parameters
    ----------
    fit
        Optional. It gives the search its start and its scales.
    bread : {"hessian_mle", "hessian_map"}
        Take H and J at the maximum without the priors, or with them.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data = pp.ising_data(pp.bundled_data("ptsd"))
    >>> round(pp.magnitude_adjust(model=pp.bundled_model("ising"), data=data), 5)
    0.94084
    """
    check_choice("bread", bread, ("hessian_mle", "hessian_map"))
    with Options(progress=progress).working("Magnitude"):
        if fit is None:
            with Model.open(model, data, None, observed, name_lli) as opened:
                start = None if init is None else whole_point(opened.program, init, "init")
                units = opened.checked().pointwise
                refuse_random_effects(Effects(opened).random(units, units.shape))
                loss = Loss.without_draws(opened, units, start)
                return _magnitude(opened, loss, bread, dependence)
        fitted = Fit(fit, model, data, observed, name_lli, None)
        warn(fitted.draws.findings)
        with fitted.working():
            evidence = FromProgram(fitted, None)
            loss = Sandwich(evidence, {}).loss
            refuse_random_effects(evidence.effects)
            return _magnitude(fitted.model, loss, bread, dependence)


def _magnitude(model: Model, loss: Loss, bread: str, dependence: Dependence | None) -> float:
    program, frame, units = model.program, loss.frame, loss.units
    kernel = kernel_for(dependence, units.shape, units.name, units, model)
    # The target holds `factor` times the units, and they hold `within` times the plain likelihood.
    factor, within = model.agreement.scale, 1.0
    if units is not model.declared:
        factor = 1.0
        if "magnitude_adj" in model.flow(model.likelihood).values:
            within = float(program.data["magnitude_adj"])
    if bread == "hessian_mle":
        point, curvature = loss.optimum
    else:  # The MAP of the plain pseudo-likelihood: any factor is taken out of the target.
        posterior = loss.tempered(1 / within - factor)
        point, curvature = frame.optimum(posterior, program, "log posterior", frame.origin)
        curvature = within * curvature
    meat = kernel.meat(loss.scores(point))
    return within * len(point) / float(np.trace(np.linalg.solve(curvature, meat)))


def refit_magnitude_adjust(
    fit: Any = None,
    *,
    model: ModelLike,
    data: DataLike,
    magnitude: float | None = None,
    bread: str = "hessian_mle",
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    dependence: Dependence | None = None,
    init: PointLike | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
    **sample: Any,
) -> CmdStanMCMC:
    """Sample again, with the likelihood's terms multiplied by the magnitude.

    `magnitude` defaults to that of `magnitude_adjust`, whose arguments these are. `sampler` and
    `sample` go to `CmdStanModel.sample`. If the program declares R's `magnitude_adj`, that is set
    instead; to adjust the new fit, then pass data with that value.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> pp.refit_magnitude_adjust(model=model, data=data, chains=2, show_progress=False).chains
    2
    """
    Options(sampler=sampler, progress=progress, seed=seed)
    sample = {"seed": seed, "show_progress": progress, **(sampler or {}), **sample}
    if magnitude is None:
        magnitude = magnitude_adjust(
            fit,
            model=model,
            data=data,
            bread=bread,
            observed=observed,
            name_lli=name_lli,
            dependence=dependence,
            init=init,
            progress=progress,
        )
    if not 0 < magnitude < np.inf:
        raise InputError(f"`magnitude` must be a positive number; got {magnitude}.")
    with Model.open(model, data, None, observed, name_lli) as opened:
        program = opened.program
        if "magnitude_adj" in program.data:
            chosen = model if isinstance(model, CmdStanModel) else cmdstan_sampler(program)[0]
            return chosen.sample(program.data | {"magnitude_adj": magnitude}, **sample)
        found = opened.checked().agreement
        # The magnitude of a `log_lik` takes the place of any factor that it leaves out.
        weight = magnitude / (1.0 if found.partial else found.scale)
        weights = opened.rewrite.weights(np.where(opened.likelihood, weight, 1.0))
    chosen, weighted = cmdstan_sampler(program, weights)
    return chosen.sample(weighted, **sample)
