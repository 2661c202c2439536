"""The magnitude adjustment (Ribatet, Cooley & Davison 2012), and the refit that applies it."""

from typing import Any

import numpy as np
from cmdstanpy import CmdStanMCMC, CmdStanModel

from pseudopost_py.adjust.dependence import Dependence, kernel_for
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.sandwich import Sandwich
from pseudopost_py.draws.loss import Loss, PointLike, unconstrained_point
from pseudopost_py.errors import ComputationError, InputError, check_choice
from pseudopost_py.stan.cache import build
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike, as_source


def magnitude_adjust(
    fit: Any = None,
    *,
    model: ModelLike,
    data: DataLike,
    bread: str = "hessian_mle",
    name_lli: str = "log_lik",
    dependence: Dependence | None = None,
    init: PointLike | None = None,
) -> float:
    """Return m = d / tr(H⁻¹ J), the factor that calibrates a pseudo-likelihood on average.

    One factor cannot calibrate every parameter; `adjust_pseudo_posterior` does. m is that of the
    unscaled `log_lik`, whatever `magnitude_adj` the data hold.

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
    if fit is None:
        with Program(model, data) as program:
            start = None if init is None else unconstrained_point(program, init, "init")
            loss = Loss.without_draws(program, name_lli, start)
            loss.require_match()
            return _magnitude(
                loss, bread, dependence, loss.likelihood.scale if loss.likelihood else 1
            )
    fitted = Fit(fit, model, data, name_lli, None)
    with fitted.working():
        evidence = Evidence(fitted, None)
        sandwich = Sandwich(evidence, {})
        if evidence.scale.doubt:
            raise ComputationError(
                f"`{name_lli}` may not be what was fitted: {evidence.scale.doubt}."
            )
        sandwich.refuse_random_effects()
        return _magnitude(sandwich.loss, bread, dependence, evidence.scale.value)


def _magnitude(loss: Loss, bread: str, dependence: Dependence | None, factor: float) -> float:
    program, frame, name = loss.units.program, loss.frame, loss.units.name
    kernel = kernel_for(dependence, program.names.shape(name), name)
    if bread == "hessian_mle":
        point, curvature = loss.optimum
    else:  # The MAP of the plain pseudo-likelihood: any factor is taken out of the target.
        posterior = loss.tempered(1 - factor)
        point, curvature = frame.optimum(posterior, program, "log posterior", frame.origin)
    return len(point) / float(np.trace(np.linalg.solve(curvature, kernel.meat(loss.scores(point)))))


def refit_magnitude_adjust(
    fit: Any = None,
    *,
    model: ModelLike,
    data: DataLike,
    magnitude: float | None = None,
    bread: str = "hessian_mle",
    name_lli: str = "log_lik",
    dependence: Dependence | None = None,
    init: PointLike | None = None,
    seed: int = 0,
    **sample: Any,
) -> CmdStanMCMC:
    """Sample again, with the data variable `magnitude_adj` set to the magnitude.

    `magnitude` defaults to that of `magnitude_adjust`, whose arguments these are. `sample` goes to
    `CmdStanModel.sample`. To adjust the new fit, pass data with that `magnitude_adj`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> pp.refit_magnitude_adjust(model=model, data=data, chains=2, show_progress=False).chains
    2
    """
    built = build(as_source(model))
    if "magnitude_adj" not in built.info["inputs"]:
        raise InputError(
            "The refit needs `real<lower=0> magnitude_adj;` in the data block, multiplying the "
            "pseudo-likelihood in the model block. See the bundled program `ising`."
        )
    if magnitude is None:
        magnitude = magnitude_adjust(
            fit,
            model=model,
            data=data,
            bread=bread,
            name_lli=name_lli,
            dependence=dependence,
            init=init,
        )
    if not 0 < magnitude < np.inf:
        raise InputError(f"`magnitude` must be a positive number; got {magnitude}.")
    if not isinstance(model, CmdStanModel):
        model = built.model()
    return model.sample({**as_data(data), "magnitude_adj": magnitude}, seed=seed, **sample)
