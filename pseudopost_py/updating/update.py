"""`update_posterior`: from the posterior on some data to the posterior on more."""

import os
from concurrent.futures import Executor
from dataclasses import replace

from pseudopost_py.draws import FitLike
from pseudopost_py.errors import InputError, check_choice, listing, option
from pseudopost_py.findings import note, warn
from pseudopost_py.model import DataLike, Model, ModelLike, ObservedLike, Shared, SharedLike
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.results import PSIS, Defaults, LabelsLike, Options, Params, SamplerLike, hash_of
from pseudopost_py.results.columns import kept_columns
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.stan.names import name_list
from pseudopost_py.updating.all_data import enlarged_update
from pseudopost_py.updating.exact import Exact
from pseudopost_py.updating.new_data import NewBatch
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.prior import ParametricPrior, check_family
from pseudopost_py.updating.prior_file import load_prior
from pseudopost_py.updating.result import (
    Outcome,
    UpdatedPosterior,
    draws_wanted,
    stream_of,
)
from pseudopost_py.updating.stand_in import StandIn

METHODS = {
    "psis": f"by {PSIS} of the draws of an earlier fit",
    "importance": f"by {PSIS}, with multivariate t proposals at its mode",
    "smc": "from the draws of an earlier fit by sequential Monte Carlo ($delmoral2006), with "
    "tempering, resampling and gradient-based moves",
    "normal": "by fitting the new data alone, with a parametric approximation to the earlier "
    "posterior, on the unconstrained scale, as the prior",
    "refit": "by sampling on all the data, starting from the draws of an earlier fit",
}


def update_posterior(
    fit: FitLike,
    *,
    model: ModelLike,
    data: DataLike | None = None,
    all_data: DataLike | None = None,
    new_data: DataLike | None = None,
    observed: ObservedLike = None,
    shared: SharedLike = None,
    method: str = "auto",
    family: str = "normal",
    df: float | None = None,
    draws: int | None = None,
    params: Params = None,
    labels: LabelsLike = None,
    name_lli: str | None = "log_lik",
    ci_level: float = 0.90,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> UpdatedPosterior:
    """Update a posterior with new data, without fitting everything again.

    Parameters
    ----------
    fit
        The posterior so far: a cmdstanpy fit, CSV files, a DataFrame, a mapping of arrays, ArviZ
        data, an earlier result, a `ParametricPrior`, or the path of a saved one.
    model
        A `CmdStanModel` or a `.stan` path.
    data, all_data
        What the fit saw, and what it should have seen: with rows added, corrected or removed.
        This form is exact, and works for any program.
    new_data
        The new batch by itself, independent of the old given the parameters.
    observed
        The outcomes, such as `["y"]`, if the program leaves that unclear; see `explain_model`.
    shared
        The global parameters, when `new_data` holds new groups of a hierarchical model.
    method
        `"psis"` reweights the draws, and refuses when Pareto k is high. `"normal"` makes a prior of
        them. The others need `data`: `"importance"` weighs fresh proposals at the new mode,
        `"refit"` runs NUTS from the old draws, and `"smc"` tempers and moves them. `"auto"` takes
        the cheapest that is right.
    family, df
        The parametric prior's; see `fit_prior`.
    name_lli
        The variable with each unit's log-likelihood, if there is one; `None` leaves it unchecked.
        It is kept in `draws` only if `params` names it.
    params, labels, draws, ci_level, executor, sampler, progress, seed
        The shared options; see `Result`. `draws` defaults to as many as the fit has.

    Returns
    -------
    UpdatedPosterior
        With `.table`, `.draws`, `.method` and `.diagnostics`, among them `"pareto_k"`, `"mcse"`
        and, once a parametric prior has been used, `"approximation_error"`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(50, 20)
    >>> old, new = pp.split_data(data, [980, 20], rows=["X", "y"], size="N")
    >>> fit = model.sample(old, seed=1, chains=2, show_progress=False)
    >>> pp.update_posterior(fit, model=model, new_data=new).method
    'psis'
    """
    check_choice("method", method, ("auto", *METHODS))
    check_family(family, df)
    options = Options(params, draws, ci_level, executor, sampler, progress, seed, labels=labels)
    if (all_data is None) == (new_data is None) or (all_data is not None and data is None):
        raise InputError("Pass `data` (what the fit saw) with `all_data`, or pass `new_data`.")
    if isinstance(fit, str | os.PathLike) and os.fspath(fit).lower().endswith(".json"):
        fit = load_prior(fit)
    if isinstance(fit, ParametricPrior):
        _check_prior_call(fit, all_data, shared, method)
        if family == "t" and (fit.family != "t" or df not in (None, fit.df)):
            raise InputError("A parametric prior keeps the `family` and `df` given to `fit_prior`.")
    about, latest = ("new_data", new_data) if all_data is None else ("all_data", all_data)
    with options.working("Updating"):
        previous = None if isinstance(fit, ParametricPrior) else Previous.of(fit)
        count = draws_wanted(options, len(previous.draws) if previous else DEFAULT_DRAWS)
        stan_seed = previous.draws.seed if previous else None
        with Model.open(model, latest, stan_seed, observed, name_lli, f"`{about}`") as opened:
            program = opened.program
            chosen = Shared(opened, shared) if previous else _covered(opened, fit)
            defaults = Defaults({}, labels_in(latest, program.source))
            if previous:
                defaults = previous.labels_for(program, chosen.variables, latest)
            options = options.for_names(program.names, defaults)
            columns = kept_columns(program, options.named, name_lli)
            inputs = [hash_of("model", program.source), hash_of(about.replace("_", " "), program)]
            if previous is None:
                nuts = options.new_sampler(stream_of(fit.mean))
                outcome = StandIn(chosen, count, nuts).under(fit)
                inputs += fit.hashes()
            else:
                old = None if data is None else opened.on(data, "`data`")
                nuts = options.new_sampler(stream_of(previous.values(chosen.variables[:1])))
                if old and all_data is not None:
                    outcome = enlarged_update(
                        Exact(previous, old.program, nuts), opened, method, count
                    )
                else:
                    batch = NewBatch(previous, chosen, old, family, df, count, nuts)
                    outcome = batch.update(method, declared=shared is not None)
                if outcome.method not in ("importance", "refit"):  # Those make fresh draws.
                    outcome.findings += previous.findings(chosen.variables)
                inputs += [hash_of("data", old.program)] if old else []
                inputs += [previous.hash(chosen.variables)]
            outcome.findings += [note("reading", opened.summary())] if all_data is None else []
            result = outcome.posterior(
                UpdatedPosterior, options, columns, "Updated posterior", sentences(outcome), inputs
            )
    result.sample = replace(result.sample, coords={**defaults.coords, **result.sample.coords})
    warn(result.findings)
    return result


def sentences(outcome: Outcome) -> list[str]:
    """Say for a paper how the draws were made."""
    said = [f"The posterior was obtained {METHODS[outcome.method]}."]
    if key := {"psis": "pareto_k", "importance": "proposal_k"}.get(outcome.method):
        said.append(f"The Pareto k of the weights was {outcome.diagnostics[key]:.2f}.")
    if outcome.method == "normal" and (error := outcome.diagnostics.get("polynomial_error")):
        said.append(
            "That was the program's prior times a polynomial fit to the earlier log-likelihood, "
            f"whose error on draws that were held out was {error:.1g}."
        )
    return said


def _covered(model: Model, prior: ParametricPrior) -> Shared:
    program = model.program
    if absent := [name for name in prior.shared if name not in program.info["parameters"]]:
        raise InputError(
            f"The prior does not match the model: it covers {listing(absent)}, but the model's "
            f"parameters are {listing(program.info['parameters'], 40)}."
        )
    return Shared(model, prior.shared)


def _check_prior_call(
    prior: ParametricPrior, all_data: DataLike | None, shared: SharedLike, method: str
) -> None:
    if all_data is not None or method not in ("auto", "normal"):
        raise InputError(
            f"A parametric prior has no draws: use `new_data` and {option('method', 'normal')}."
        )
    if shared is not None and set(name_list(shared)) != set(prior.shared):
        raise InputError(f"The prior covers {listing(prior.shared)}; leave `shared` out.")
