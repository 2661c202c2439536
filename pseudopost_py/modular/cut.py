"""The cut posterior: φ from module one alone, then η given φ from module two."""

from concurrent.futures import Executor
from typing import Any, cast

from pseudopost_py.draws import FitLike, as_draws
from pseudopost_py.errors import InputError, option
from pseudopost_py.findings import warn
from pseudopost_py.model import DataLike, ModelLike, ObservedLike, SharedLike
from pseudopost_py.modular.first_stage import power
from pseudopost_py.modular.imputation import DataSets, Imputations, are_data_sets
from pseudopost_py.modular.joint import Joint
from pseudopost_py.modular.module_one import upstream_stage
from pseudopost_py.modular.module_two import open_module_two, stan_seed
from pseudopost_py.modular.options import Division, ModularOptions
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.second_stage import second_stage, with_known_params
from pseudopost_py.results import LabelsLike, Params, SamplerLike


def cut_posterior(
    upstream: FitLike | DataSets | None = None,
    *,
    model: ModelLike,
    data: DataLike | DataSets | None = None,
    suspect: ObservedLike = None,
    shared: SharedLike = None,
    rate: float | None = None,
    observed: ObservedLike = None,
    method: str = "auto",
    params: Params = None,
    labels: LabelsLike = None,
    draws: int | None = None,
    ci_level: float = 0.9,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> ModularPosterior:
    """Draw module two's parameters for each draw of module one's, with no feedback.

    Parameters
    ----------
    upstream
        Module one's draws: a CmdStan fit, CSV files, a data frame, a mapping of arrays with draws
        first, ArviZ data, or another result of this package. With `suspect` it is optional, and
        module one is fitted if it is left out. For multiple imputation, a list of data sets.
    model, data
        The ordinary joint program, or module two alone, with its data. The list of imputed data
        sets may be given as `data` instead: mappings, data frames or JSON files.
    suspect
        The outcomes of module two, in a joint program. The rest is read from the program.
    shared
        The variables that module one fixes; `model` declares each in `parameters` or in `data`.
        Default: `"phi"`, or what differs between data sets. With `suspect`, parameters that it is
        to fix besides those that it needs.
    rate
        With `suspect`, a factor on module two's terms, such as `learning_rate` gives.
    observed
        With `suspect`, all the outcomes, if the program leaves that unclear.
    method
        `"laplace"`, `"importance"`, `"mcmc"`, or `"auto"` for the cheapest of them that long pilot
        chains, and then each draw's own weights, show to be right.
    draws
        By default, one for each upstream draw; 4000 without `upstream`, or for imputations. More
        repeat the upstream draws; fewer thin them.
    params, labels, ci_level, executor, sampler, progress, seed
        The shared options; see `Result`.

    Returns
    -------
    ModularPosterior
        The shared variables, everything that `model` writes, and upstream's other variables. With
        `params`, it keeps of the program's output only those and the parameters.

    Raises
    ------
    InputError
        If a shared variable is missing, has another shape or breaks its bounds; if `upstream` is
        the full posterior; if module two is switched off; or if the modules cannot be told apart.
    ComputationError
        If the conditional is improper, or the chosen method needs a mode that does not exist.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> cut = pp.cut_posterior(model=pp.bundled_model("hpv"), data=pp.hpv_data(), suspect="ncases")
    >>> cut.method, round(cut.draws["eta[2]"].mean())
    ('importance', 14)
    """
    division = Division.of(shared, suspect, observed, rate)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, method, labels=labels
    )
    with options.working("Cut posterior"):
        if imputed := _imputations(upstream, data, model, division):
            upstream, data = imputed
            division = Division(tuple(imputed.draws.variables))
        elif upstream is None and suspect is None:
            raise InputError(
                f"Name module two's outcomes in {option('suspect')}, or pass module one's draws or "
                "a list of imputed data sets."
            )
        module_one = None if upstream is None else as_draws(upstream)
        one_set, its_seed = cast(DataLike | None, data), stan_seed(module_one, options)
        with open_module_two(model, one_set, its_seed, division, options) as two:
            options = with_known_params(options, two.program.source, module_one, data)
            if module_one is None:
                first = power(Joint.of(two, None, options.new_sampler(2)), 0, options)
            else:
                first = upstream_stage(module_one, two, options, imputed=bool(imputed))
            result = second_stage(two, first, options)
    warn(result.findings)
    return result


def _imputations(
    upstream: Any, data: Any, model: ModelLike, division: Division
) -> Imputations | None:
    """Return the data sets, if either argument is a list of them."""
    as_data = isinstance(data, list | tuple)
    if not (as_data or (are_data_sets(upstream) and upstream)):
        return None
    if division.suspect or (as_data and upstream is not None):
        raise InputError(
            "A list of data sets takes the place of module one, so it cannot go with "
            f"{option('suspect') if division.suspect else 'upstream draws'}."
        )
    return Imputations.of(data, None, model) if as_data else Imputations.of(upstream, data, model)
