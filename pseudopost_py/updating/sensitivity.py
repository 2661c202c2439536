"""Power-scaling: how a posterior moves when its prior or its likelihood is raised to a power.

The method is that of Kallioinen, Paananen, Bürkner & Vehtari (2024). The diagnosis is not.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws, FitLike
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import InputError, check_choice, listing
from pseudopost_py.findings import note, warn
from pseudopost_py.model import DataLike, Effects, Model, ModelLike, ObservedLike, Term
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.model.pointwise import Declared
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.results import Defaults, LabelsLike, Options, Params, SamplerLike, hash_of
from pseudopost_py.results.columns import kept_columns, without_rows
from pseudopost_py.results.result import table_attributes
from pseudopost_py.sampling import Density, Weights
from pseudopost_py.updating.exact import EXACT_METHODS, Exact
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.result import UpdatedPosterior, draws_wanted
from pseudopost_py.updating.thresholds import CONFLICT, NEARBY_POWERS, SENSITIVE
from pseudopost_py.updating.update import sentences


def power_sensitivity(
    fit: FitLike,
    params: Params = None,
    *,
    labels: LabelsLike = None,
    model: ModelLike | None = None,
    data: DataLike | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    name_prior: str = "lprior",
    progress: bool = True,
) -> pd.DataFrame:
    """Measure how much each quantity depends on the prior and on the likelihood, without refitting.

    Parameters
    ----------
    params
        Default: the parameters block, or without a model everything but the two densities.
    labels
        What to call them; see `Result`.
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
        It differs from that of R's priorsense, which measures a distance between distributions and
        reports a conflict whenever both powers matter. Here they must pull the mean opposite ways.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(20, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> pp.power_sensitivity(fit, "alpha", model=model, data=data).diagnosis.tolist()
    ['']
    """
    suggested: Mapping[str, Any] = {}
    options, previous = Options(params, progress=progress, labels=labels), Previous.of(fit)
    draws, findings = previous.draws, list(previous.draws.findings)
    if model is None:
        prior, likelihood = (_saved_total(draws, name) for name in (name_prior, name_lli))
        default = [name for name in draws.variables if name not in (name_prior, name_lli)]
        default, notes = without_rows(draws, default, max([1, *draws.names.shape(name_lli or "")]))
        findings += notes if params is None else []
    else:
        with (
            options.working("Power-scaling"),
            Model.open(model, data, draws.seed, observed, name_lli) as opened,
        ):
            program, sampler = opened.program, options.new_sampler()
            exact = Exact(previous, program, sampler)
            u = exact.u if previous.particles.draws is draws else unconstrain_draws(program, draws)
            opened.near(u)
            likelihood = Density([opened.checked().term(opened.likelihood)]).log_density(u)
            part = _log_prior(opened, name_prior)
            prior = Density([part]).log_density(u) if isinstance(part, Term) else part.total(u)
            default, suggested = list(program.parameters.variables), labels_in(data, program.source)
            findings += [*exact.findings, note("reading", opened.summary())]
    options = options.for_names(
        draws.names, Defaults(draws.coords, suggested, previous.labels.shown)
    )
    frame = draws.frame(options.named or default)
    values, table = frame.to_numpy(), pd.DataFrame({"param": options.naming.of(frame.columns)})
    table.attrs.update(options.naming.attributes(list(frame.columns)))
    errors = {}
    for name, density in ("prior", prior), ("likelihood", likelihood):
        slopes, errors[name] = _slopes(values, density, draws.chain_lengths)
        table[f"{name}_mean"], table[f"{name}_sd"] = slopes
    table["mcse"] = errors["prior"].max(axis=0)
    for name, density in ("prior", prior), ("likelihood", likelihood):
        weights = Weights.of(np.outer(np.subtract(NEARBY_POWERS, 1), density))
        table[f"{name}_k"] = weights.k.max()
    table["diagnosis"] = _diagnosis(table, errors["prior"], errors["likelihood"])
    table.attrs.update(k_threshold=weights.threshold, **table_attributes(findings))
    warn(findings)
    return table


def _slopes(values: Floats, density: Floats, chain_lengths: Sequence[int]) -> tuple[Floats, Floats]:
    """Return d mean / sd and d log sd by d log α, which are covariances, and their errors."""
    sd = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    z, centred = (values - values.mean(axis=0)) / sd, (density - density.mean())[:, None]
    terms = [z * centred, (z**2 - (z**2).mean(axis=0)) * centred / 2]
    return np.mean(terms, axis=1), np.array([mcse_mean(each, chain_lengths) for each in terms])


def _diagnosis(table: pd.DataFrame, prior_error: Floats, likelihood_error: Floats) -> Any:
    """Judge each slope by its size less two Monte Carlo errors."""
    prior = np.abs(table[["prior_mean", "prior_sd"]].to_numpy().T) - 2 * prior_error
    likelihood = (
        np.abs(table[["likelihood_mean", "likelihood_sd"]].to_numpy().T) - 2 * likelihood_error
    )
    matters = (prior > SENSITIVE).any(axis=0)
    # In a normal model where the prior holds a share s, prior_mean has variance s (1 − s) ≤ ¼.
    share = np.clip(-2 * table.prior_sd.to_numpy(), 0.01, 0.99)
    opposed = np.minimum(prior[0], likelihood[0]) > CONFLICT * np.sqrt(share * (1 - share))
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


def _log_prior(model: Model, name_prior: str) -> Term | Declared:
    """Return the log prior, without the Jacobian: a part of the target, or else a variable.

    A program may say which priors it means, by R's `use_priors` or by adding them up in `lprior`.
    Otherwise they are all but the densities of random effects, which belong to the model.
    """
    prior, sites = ~model.likelihood, model.rewrite.sites
    switched = prior & ["use_priors" in site.flow.data for site in sites]
    collected = prior & [name_prior in site.route.through for site in sites]
    if switched.any() or collected.any():
        prior = switched if switched.any() else collected
    elif name_prior in model.program.names.variables:
        return Declared(model.program, name_prior)
    else:
        effects = Effects(model)
        prior &= ~effects.densities_of(effects.random())
    return model.term(prior)


def power_scale(
    fit: FitLike,
    *,
    model: ModelLike,
    data: DataLike,
    prior: float = 1.0,
    likelihood: float = 1.0,
    method: str = "auto",
    draws: int | None = None,
    params: Params = None,
    labels: LabelsLike = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    name_prior: str = "lprior",
    ci_level: float = 0.90,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> UpdatedPosterior:
    """Return the posterior with the prior and the likelihood raised to the given powers.

    The prior is its density on the parameters' own scale. The rest is as in `update_posterior`,
    with any `method` but `"normal"`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(20, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> pp.power_scale(fit, model=model, data=data, prior=2).method
    'psis'
    """
    check_choice("method", method, ("auto", *EXACT_METHODS))
    for name, power in ("prior", prior), ("likelihood", likelihood):
        if not isinstance(power, Real) or not 0 < float(power) < np.inf:
            raise InputError(f"The power `{name}` must be a positive number, not {power!r}.")
    options = Options(params, draws, ci_level, executor, sampler, progress, seed, labels=labels)
    previous, nuts = Previous.of(fit), options.new_sampler()
    count = draws_wanted(options, len(previous.draws))
    with (
        options.working("Power-scaling"),
        Model.open(model, data, previous.draws.seed, observed, name_lli) as opened,
    ):
        program = opened.program
        defaults = previous.labels_for(program, program.names.variables, data)
        options = options.for_names(program.names, defaults)
        columns, exact = (
            kept_columns(program, options.named, name_lli),
            Exact(previous, program, nuts),
        )
        opened.near(exact.u[np.isfinite(previous.particles.log_weights)])
        fitted = opened.checked().term(opened.likelihood)._replace(weight=likelihood - 1)
        change = [fitted] if likelihood != 1 else []
        log_prior = _log_prior(opened, name_prior)
        if isinstance(log_prior, Term) and prior != 1:
            change.append(log_prior._replace(weight=prior - 1))
        if isinstance(log_prior, Term) or prior == 1:
            outcome = exact.update(change, opened, method, count)
        elif method in ("auto", "psis"):
            ratios = (prior - 1) * log_prior.total(exact.u) + Density([fitted]).log_density(exact.u)
            advice = "Choose a power nearer 1, or refit."
            outcome = exact.times(ratios).resampled(program, count, nuts, advice)
        else:
            raise InputError(
                f"Moving the draws needs the prior's terms, but `{name_prior}` is never added to "
                "the target. Give `name_prior` a name that the program does not have."
            )
        powers = f"the prior to the power {prior:g} and the likelihood to the power {likelihood:g}"
        outcome.findings += [
            note("powers", f"This has {powers}."),
            note("reading", opened.summary()),
        ]
        outcome.findings += previous.findings(parameters := list(program.parameters.variables))
        outcome.diagnostics |= {"prior_power": prior, "likelihood_power": likelihood}
        said = [f"We raised {powers} ($kallioinen2024).", *sentences(outcome)]
        inputs = [hash_of("model", program.source), hash_of("data", program)]
        inputs.append(previous.hash(parameters))
        title = "Power-scaled posterior"
        result = outcome.posterior(UpdatedPosterior, options, columns, title, said, inputs)
    warn(result.findings)
    return result
