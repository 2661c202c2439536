"""Power-scaling: how a posterior moves when its prior or its likelihood is raised to a power."""

from collections.abc import Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.draws.table import Draws
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import InputError, check_choice, listing
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.pointwise import Declared
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.numerics.importance import k_threshold, psis
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.stan.data import DataLike
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.result import Settings, UpdatedPosterior
from pseudopost_py.updating.reweight import Exact
from pseudopost_py.updating.sampling import Density, Sampler

SENSITIVE = 0.1
_NEARBY_POWERS = np.array([[0.8], [1.25]])


def power_sensitivity(
    fit: Any,
    params: str | Sequence[str] | None = None,
    *,
    model: ModelLike | None = None,
    data: DataLike | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    name_prior: str = "lprior",
) -> pd.DataFrame:
    """Measure how much each quantity depends on the prior and on the likelihood, without refitting.

    Parameters
    ----------
    params
        Default: the parameters block, or without a model everything but the two densities.
    model, data
        What the fit saw. Without them the draws must hold `log_lik` and the log prior, `lprior`.
    observed
        The outcomes, if the program leaves that unclear; see `explain_model`.

    Returns
    -------
    pandas.DataFrame
        `prior_mean` and `likelihood_mean` are the slopes of the mean, in standard deviations, on
        the log of that power; `prior_sd` and `likelihood_sd` are those of the log sd. Data that
        decide alone give `likelihood_sd` −0.5 and zeros elsewhere. `mcse` is the largest Monte
        Carlo error of the prior's two. `prior_k` and `likelihood_k` are the worse Pareto k at
        powers 0.8 and 1.25: when high, the slopes hold only very near 1. `diagnosis` sums it up.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(20, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> pp.power_sensitivity(fit, "alpha", model=model, data=data).diagnosis.tolist()
    ['']
    """
    previous = Previous.of(fit)
    draws, notes = previous.draws, []
    if model is None:
        prior, likelihood = (_saved_total(draws, name) for name in (name_prior, name_lli))
        default = [name for name in draws.variables if name not in (name_prior, name_lli)]
    else:
        with (
            single_threaded_blas(),
            Model.open(model, data, draws.seed, observed, name_lli) as opened,
        ):
            program, sampler = opened.program, Settings().sampler()
            exact = Exact(previous, program, sampler)
            u = exact.u if previous.particles.draws is draws else unconstrain_draws(program, draws)
            opened.near(u)
            likelihood = _values(opened.checked().term(opened.likelihood), u, sampler)
            prior = _log_prior(opened, name_prior, u, sampler)[0]
            default, notes = list(program.parameters.variables), [opened.summary()]
    frame = draws.frame(default if params is None else params)
    values, table = frame.to_numpy(), pd.DataFrame({"param": frame.columns})
    errors = {}
    for name, density in ("prior", prior), ("likelihood", likelihood):
        slopes, errors[name] = _slopes(values, density, draws.chain_lengths)
        table[f"{name}_mean"], table[f"{name}_sd"] = slopes
    table["mcse"] = errors["prior"].max(axis=0)
    for name, density in ("prior", prior), ("likelihood", likelihood):
        table[f"{name}_k"] = psis((_NEARBY_POWERS - 1) * density).k.max()
    table["diagnosis"] = _diagnosis(table, errors["prior"], errors["likelihood"])
    table.attrs.update(k_threshold=k_threshold(len(values)), notes=notes)
    return table


def _slopes(values: Floats, density: Floats, chain_lengths: Sequence[int]) -> tuple[Floats, Floats]:
    """Return d mean / sd and d log sd by d log α, which are covariances, and their errors."""
    sd = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    z, centred = (values - values.mean(axis=0)) / sd, (density - density.mean())[:, None]
    terms = [z * centred, (z**2 - (z**2).mean(axis=0)) * centred / 2]
    return np.mean(terms, axis=1), np.array([mcse_mean(each, chain_lengths) for each in terms])


def _diagnosis(table: pd.DataFrame, prior_error: Floats, likelihood_error: Floats) -> Any:
    prior = np.abs(table[["prior_mean", "prior_sd"]].to_numpy().T) - 2 * prior_error
    likelihood = (
        np.abs(table[["likelihood_mean", "likelihood_sd"]].to_numpy().T) - 2 * likelihood_error
    )
    matters = (prior > SENSITIVE).any(axis=0)
    # In a normal model where the prior holds a share s, prior_mean has variance s (1 − s) ≤ ¼.
    share = np.clip(-2 * table.prior_sd.to_numpy(), 0.01, 0.99)
    opposed = np.minimum(prior[0], likelihood[0]) > 2.5 * np.sqrt(share * (1 - share))
    opposed &= (table.prior_mean * table.likelihood_mean < 0).to_numpy()
    return np.select(
        [opposed, matters & (likelihood < SENSITIVE).all(axis=0), matters],
        ["prior-data conflict", "prior decides", "prior matters"],
        "",
    )


def _saved_total(draws: Draws, name: str | None) -> Floats:
    if name not in draws.names.variables:
        raise InputError(
            f"The draws have no `{name}`; they have {listing(draws.variables)}. Pass `model` and "
            "`data`, or name the log prior and log-likelihood with `name_prior` and `name_lli`."
        )
    blocks = draws.store.blocks(draws.names.variables[name])
    return np.concatenate([block.sum(axis=1) for block in blocks])


def _values(term: Term, u: Floats, sampler: Sampler) -> Floats:
    return sampler.rows(Density(Target([term])).at, u)


def _log_prior(
    model: Model, name_prior: str, u: Floats, sampler: Sampler
) -> tuple[Floats, Term | None]:
    """Return the log prior, without the Jacobian, and the term that it is, if it is one.

    A program may say which priors it means, by R's `use_priors` or by adding them up in `lprior`.
    Otherwise they are all but the densities of random effects, which belong to the model.
    """
    prior, sites = ~model.likelihood, model.rewrite.sites
    switched = prior & ["use_priors" in site.flow.data for site in sites]
    collected = prior & [name_prior in site.route.through for site in sites]
    if switched.any() or collected.any():
        prior = switched if switched.any() else collected
    elif name_prior in model.program.names.variables:
        return Declared(model.program, name_prior).total(u), None
    else:
        effects = Effects(model)
        prior &= ~effects.densities_of(effects.random())
    return _values(term := model.term(prior), u, sampler), term


def power_scale(
    fit: Any,
    *,
    model: ModelLike,
    data: DataLike,
    prior: float = 1.0,
    likelihood: float = 1.0,
    method: str = "auto",
    draws: int | None = None,
    params: str | Sequence[str] | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    name_prior: str = "lprior",
    ci_level: float = 0.90,
    executor: Executor | None = None,
    seed: int = 0,
) -> UpdatedPosterior:
    """Return the posterior with the prior and the likelihood raised to the given powers.

    The prior is its density on the parameters' own scale. `method` is `"psis"`, `"smc"` or
    `"auto"`. The rest is as in `update_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(20, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> pp.power_scale(fit, model=model, data=data, prior=2).method
    'psis'
    """
    check_choice("method", method, ("auto", "psis", "smc"))
    for name, power in ("prior", prior), ("likelihood", likelihood):
        if not isinstance(power, Real) or not 0 < float(power) < np.inf:
            raise InputError(f"The power `{name}` must be a positive number, not {power!r}.")
    settings, previous = (
        Settings(draws, params, name_lli, ci_level, executor, seed),
        Previous.of(fit),
    )
    stan_seed = previous.draws.seed
    with single_threaded_blas(), Model.open(model, data, stan_seed, observed, name_lli) as opened:
        program = opened.program
        exact = Exact(previous, program, sampler := settings.sampler())
        opened.near(exact.u[np.isfinite(previous.particles.log_weights)])
        fitted, scaled = opened.checked().term(opened.likelihood), []
        if prior != 1:
            scaled.append((prior - 1, *_log_prior(opened, name_prior, exact.u, sampler)))
        if likelihood != 1:
            scaled.append((likelihood - 1, _values(fitted, exact.u, sampler), fitted))
        weights = exact.times(
            sum((by * values for by, values, _ in scaled), np.zeros(len(exact.u)))
        )
        change = [term._replace(weight=by) for by, _, term in scaled if term]
        count = draws or len(previous.draws)
        if len(change) == len(scaled):
            outcome = exact.update(weights, change, program, method, count)
        elif method == "smc":
            raise InputError(
                f"Moving the draws needs the prior's terms, but `{name_prior}` is never added to "
                "the target. Give `name_prior` a name that the program does not have."
            )
        else:
            outcome = weights.resampled(
                program, count, sampler, "Choose a power nearer 1, or refit."
            )
        outcome.notes.append(opened.summary())
        result = outcome.posterior(UpdatedPosterior, settings)
    outcome.warn()
    return result
