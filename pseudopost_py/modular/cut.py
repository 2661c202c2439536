"""The cut posterior: φ from module one alone, then η given φ from module two."""

from collections.abc import Sequence
from concurrent.futures import Executor

from pseudopost_py.draws import FitLike, as_draws
from pseudopost_py.findings import warn
from pseudopost_py.model import DataLike, ModelLike, load_program
from pseudopost_py.modular.options import ModularOptions, shared_names
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.second_stage import check_params, second_stage, upstream_stage
from pseudopost_py.results import Params, SamplerLike


def cut_posterior(
    upstream: FitLike,
    *,
    model: ModelLike,
    data: DataLike | None,
    shared: str | Sequence[str] = ("phi",),
    method: str = "auto",
    params: Params = None,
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
        first, ArviZ data, or another result of this package.
    model, data
        The ordinary joint program, or module two alone, with its data.
    shared
        The variables that module one fixes. `model` declares each in `parameters` or in `data`.
    method
        `"laplace"`, `"importance"`, `"mcmc"`, or `"auto"` for the cheapest of them that long pilot
        chains, and then each draw's own weights, show to be right.
    draws
        By default, one for each upstream draw. More repeat the upstream draws; fewer thin them.
    params, ci_level, executor, sampler, progress, seed
        The shared options; see `Result`.

    Returns
    -------
    ModularPosterior
        The shared variables, everything that `model` writes, and upstream's other variables. With
        `params`, it keeps of the program's output only those and the parameters.

    Raises
    ------
    InputError
        If a shared variable is missing, has another shape or breaks its bounds.
    ComputationError
        If the conditional is improper, or the chosen method needs a mode that does not exist.

    Examples
    --------
    >>> import numpy as np
    >>> import pseudopost_py as pp
    >>> hpv = pp.bundled_data("hpv")
    >>> data = {**hpv.to_dict("list"), "n": 13, "nu2": 1}
    >>> phi = np.random.default_rng(1).beta(1 + hpv.nhpv, 1 + hpv.Npart - hpv.nhpv, (4000, 13))
    >>> cut = pp.cut_posterior({"phi": phi}, model=pp.bundled_model("hpv"), data=data)
    >>> cut.method, round(cut.draws["eta[2]"].mean())
    ('importance', 14)
    """
    names = shared_names(shared)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, names, method
    )
    with options.working("Cut posterior"):
        module_one = as_draws(upstream)
        with load_program(model, data, module_one.seed or seed) as program:
            check_params(program.source, module_one, options.named)
            result = second_stage(program, upstream_stage(module_one, program, options), options)
    warn(result.findings)
    return result
