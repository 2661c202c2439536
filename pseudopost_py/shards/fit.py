"""`fit_shards`: fit a model to data that are too large for one run, a shard at a time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pseudopost_py.errors import InputError, check_choice, check_count, listing, option
from pseudopost_py.findings import concerning, note, warn
from pseudopost_py.model import DataLike, Model, ModelLike, ObservedLike, SharedLike, as_data
from pseudopost_py.model.batch import global_variables, omitted_findings
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.results import (
    PSIS,
    Defaults,
    Labels,
    LabelsLike,
    Options,
    Params,
    Posterior,
    SamplerLike,
    hash_of,
)
from pseudopost_py.results.columns import kept_columns
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.results.wording import POSTERIOR_METHODS
from pseudopost_py.shards.checks import checked_batches, refuse_empty
from pseudopost_py.shards.passes import Passes
from pseudopost_py.stan.names import variable_of
from pseudopost_py.updating.result import Outcome, UpdatedPosterior, draws_wanted

COMBINERS = {"ep": " ($vehtari2020)", "consensus": " ($scott2016)", "meta": ""}  # with sources
_TITLE = "Sharded posterior"


@dataclass(eq=False, repr=False, kw_only=True)
class ShardedPosterior(UpdatedPosterior):
    """The `Posterior` of the shared parameters, and of what depends on them alone.

    Attributes
    ----------
    local : tuple of Posterior
        For a model with local parameters, each shard's draws of all its variables. After `ep`
        they are informed by all the data; otherwise by that shard alone.
    """

    local: tuple[Posterior, ...] = ()


def fit_shards(
    shards: Sequence[DataLike],
    *,
    model: ModelLike,
    observed: ObservedLike = None,
    shared: SharedLike = None,
    combine: str = "ep",
    draws: int | None = None,
    max_iterations: int = 20,
    params: Params = None,
    labels: LabelsLike = None,
    name_lli: str | None = "log_lik",
    ci_level: float = 0.90,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> ShardedPosterior:
    """Fit each shard of the data, and combine the fits so that the prior counts once.

    Parameters
    ----------
    shards
        Stan data, as mappings or JSON paths, that are independent given the shared parameters.
        See `split_data`.
    model
        A `CmdStanModel` or a `.stan` path.
    shared
        The global parameters of a hierarchical model. Default: all parameters.
    combine
        `"ep"` refits the shards in the light of one another until they agree on the posterior.
        `"consensus"` fits each once and weights by precision. `"meta"` does a random-effects
        meta-analysis, which is wider where the shards disagree.
    max_iterations
        The limit for `ep`.
    observed, name_lli
        As for `update_posterior`.
    params, labels, draws, ci_level, executor, sampler, progress, seed
        The shared options; see `Result`. `draws` defaults to 4000, and more also make `ep` more
        precise. `params` that are local to a shard go to the tables of `local`.

    Returns
    -------
    ShardedPosterior
        Its diagnostics include `"disagreement"`, `"shards"`, `"mcse"`, and for `ep` `"converged"`
        and `"iterations"`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> shards = pp.split_data(pp.simulate_groups(40, 20), 4, size="N")
    >>> pp.fit_shards(shards, model=pp.bundled_model("logistic")).diagnostics["converged"]
    True
    """
    check_choice("combine", combine, COMBINERS)
    check_count("max_iterations", max_iterations, 1)
    options = Options(params, draws, ci_level, executor, sampler, progress, seed, labels=labels)
    is_list = isinstance(shards, Iterable) and not isinstance(shards, Mapping | str)
    if not (listed := list(shards) if is_list else []):
        raise InputError("`shards` must be a list of Stan data sets; `split_data` makes one.")
    refuse_empty(given := list(map(as_data, listed)))
    data = [shard | {"use_priors": 1} for shard in given]  # The prior must count, once.
    count, nuts = draws_wanted(options, DEFAULT_DRAWS), options.new_sampler()
    with (
        options.working("Shards"),
        Model.open(model, data[0], None, observed, name_lli, "shard 1") as first,
    ):
        program = first.program
        options = options.for_names(
            program.names, Defaults({}, labels_in(listed[0], program.source))
        )
        wanted = kept_columns(program, options.named, name_lli)
        batches = checked_batches(first, data, shared, nuts)
        variables = {*batches[0].shared.variables, *global_variables([b.shared for b in batches])}
        _check_labels(options.naming, variables)
        report = partial(_local_posterior, replace(options, executor=None), name_lli)
        passes = Passes(batches, count, nuts, report)
        outcome = passes.by_ep(max_iterations) if combine == "ep" else passes.in_one_pass(combine)
        outcome.findings += concerning("Shard 1", [note("reading", first.summary())])
        outcome.findings += omitted_findings(passes.shared)
        columns = np.intersect1d(wanted, program.names.columns_of(variables))
        own = [name for name in options.named if variable_of(name) in variables]
        inputs = [hash_of("model", program.source)]
        inputs += [hash_of(f"shard {k}", batch.program) for k, batch in enumerate(batches, 1)]
        said, options = _sentences(outcome, len(batches)), replace(options, params=own or None)
        result = outcome.posterior(
            ShardedPosterior, options, columns, _TITLE, said, inputs, "shards"
        )
    result.local = passes.local
    warn(result.findings)
    return result


def _check_labels(labels: Labels, shared: Collection[str]) -> None:
    whole = [
        name for name, shape in labels.shapes.items() if not shape and variable_of(name) == name
    ]
    if local := [n for n in labels.shapes if n not in whole and variable_of(n) not in shared]:
        raise InputError(
            f"{listing(local)} means something else in each shard, so {option('labels')} cannot "
            "name its elements."
        )


def _local_posterior(options: Options, name_lli: str | None, outcome: Outcome) -> Posterior:
    """Return one shard's fit. Its table is for the local variables, however long they are."""
    program = outcome.program
    columns = kept_columns(program, options.named, name_lli)
    options = replace(options, params=options.named or list(program.names.take(columns).variables))
    way = POSTERIOR_METHODS.get(outcome.method, outcome.method)
    said = [f"These are the draws of one shard of the data, by {way}."]
    inputs = [hash_of("model", program.source), hash_of("shard", program)]
    return outcome.posterior(UpdatedPosterior, options, columns, _TITLE, said, inputs, "shards")


def _sentences(outcome: Outcome, shards: int) -> list[str]:
    found = outcome.diagnostics
    way = POSTERIOR_METHODS[outcome.method] + COMBINERS[outcome.method]
    said = [f"We fitted {shards} shards of the data and combined them by {way}."]
    if "converged" in found:
        verb = "converged in" if found["converged"] else "had not converged after"
        said.append(f"It {verb} {found['iterations']} iterations.")
    if "pareto_k" in found and not outcome.history:
        said.append(f"It was corrected by {PSIS}, with Pareto k {found['pareto_k']:.2f}.")
    return said
