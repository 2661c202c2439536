"""The magnitude adjustment (Ribatet, Cooley & Davison 2012), and the refit that applies it."""

from typing import Any

import numpy as np
lazy from cmdstanpy import CmdStanMCMC, CmdStanModel

from pseudopost_py.adjust.designs import Dependence, kernel_for
from pseudopost_py.adjust.evidence import FromProgram
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.refit_settings import settings_of
from pseudopost_py.adjust.sandwich import Sandwich, refuse_random_effects
from pseudopost_py.draws import as_draws
from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.findings import Finding, warn
from pseudopost_py.model import DataLike, Effects, Loss, Model, ModelLike, ObservedLike, PointLike
from pseudopost_py.model.compiling import cmdstan_sampler
from pseudopost_py.model.points import whole_point
from pseudopost_py.numerics.arrays import Floats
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
        Optional. It gives the search its scales and, unless there is an `init`, its start.
    bread : {"hessian_mle", "hessian_map"}
        Take H and J at the maximum without the priors, or with them.
    init
        Where the search for that maximum starts: a `CmdStanMLE` or a mapping of parameters.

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
                return _magnitude(opened, loss, loss.frame.origin, bread, dependence)
        fitted = Fit(fit, model, data, observed, name_lli, None)
        warn(fitted.draws.findings)
        with fitted.working():
            evidence = FromProgram(fitted, None)
            sandwich = Sandwich(evidence, {"init": init})
            loss = sandwich.loss
            refuse_random_effects(evidence.effects)
            return _magnitude(fitted.model, loss, sandwich.start("init"), bread, dependence)


def _magnitude(
    model: Model, loss: Loss, start: Floats, bread: str, dependence: Dependence | None
) -> float:
    program, frame, units = model.program, loss.frame, loss.units
    kernel = kernel_for(dependence, units.shape, units.name, units, model)
    # The target holds `factor` times the units, and they hold `within` times the plain likelihood.
    is_declared = units is model.declared
    factor, within = (model.agreement.scale, 1.0) if is_declared else (1.0, model.magnitude)
    if bread == "hessian_mle":
        point, curvature = loss.optimum_from(start)
    else:  # The MAP of the plain pseudo-likelihood: any factor is taken out of the target.
        posterior = loss.tempered(1 / within - factor)
        point, curvature = frame.optimum(posterior, program, "log posterior", start)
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
    seed: int | None = None,
    **sample: Any,
) -> CmdStanMCMC:
    """Sample again, with the likelihood's terms multiplied by the magnitude.

    The other arguments are those of `magnitude_adjust`. The priors keep their weight, and they are
    on even if `data` has R's `use_priors = 0`, which is meant for finding the MLE.

    Parameters
    ----------
    fit
        Optional. The refit takes its chains, iterations, thinning, seed, `adapt_delta` and
        `max_treedepth`, as far as it records them.
    magnitude
        Default: that of `magnitude_adjust`.
    sampler, sample
        Arguments for `CmdStanModel.sample`, which override the fit's.
    seed
        Default: the fit's, or else 0.

    Returns
    -------
    cmdstanpy.CmdStanMCMC
        With the factor as `.magnitude`. If the program declares R's `magnitude_adj`, that is how
        the factor was applied; to adjust the new fit, pass data with that value.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> refit = pp.refit_magnitude_adjust(fit, model=model, data=data, progress=False)
    >>> refit.chains, round(refit.magnitude, 3)
    (2, 0.941)
    """
    Options(sampler=sampler, progress=progress, seed=0 if seed is None else seed)
    if magnitude is not None and not 0 < magnitude < np.inf:
        raise InputError(f"`magnitude` must be a positive number; got {magnitude}.")
    draws = None if fit is None else as_draws(fit)
    inherited = {} if draws is None else settings_of(fit, draws)
    given = {**({} if seed is None else {"seed": seed}), **(sampler or {}), **sample}
    settings = {"seed": 0, "show_progress": progress, **inherited, **given}
    with Model.open(model, data, None, observed, name_lli) as opened:
        with_priors = opened.program.data
    if priors_off := with_priors.get("use_priors") == 0:
        with_priors = with_priors | {"use_priors": 1}
        text = "`data` has `use_priors = 0`, but the refit has the priors on."
        warn([Finding("priors_on", "warning", text, "For none, take them out of the program.")])
    if magnitude is None:
        magnitude = magnitude_adjust(
            # A fit without the priors is no fit of the posterior whose mode is wanted.
            None if priors_off and bread == "hessian_map" else draws,
            model=model,
            data=with_priors if bread == "hessian_map" else data,
            bread=bread,
            observed=observed,
            name_lli=name_lli,
            dependence=dependence,
            init=init,
            progress=progress,
        )
    with Model.open(model, with_priors, None, observed, name_lli) as opened:
        chosen, tempered = _tempered(opened, model, magnitude)
    refit = chosen.sample(tempered, **settings)
    vars(refit)["magnitude"] = float(magnitude)
    return refit


def _tempered(
    model: Model, given: ModelLike, magnitude: float
) -> tuple[CmdStanModel, dict[str, Any]]:
    """Return a program and its data, whose likelihood has the factor `magnitude`."""
    program = model.program
    if "magnitude_adj" in program.data:
        chosen = given if isinstance(given, CmdStanModel) else cmdstan_sampler(program)[0]
        return chosen, program.data | {"magnitude_adj": magnitude}
    found = model.checked().agreement
    # The magnitude of a `log_lik` takes the place of any factor that it leaves out.
    weight = magnitude / (1.0 if found.partial else found.scale)
    return cmdstan_sampler(program, model.rewrite.weights(np.where(model.likelihood, weight, 1.0)))
