"""Semi-modular posteriors, which lie between the cut (γ = 0) and the full posterior (γ = 1)."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

from pseudopost_py.draws import Draws, FitLike, as_draws
from pseudopost_py.errors import InputError, check_choice, listing, option
from pseudopost_py.findings import note, warn
from pseudopost_py.model import DataLike, ModelLike, Program, load_program
from pseudopost_py.modular.first_stage import marginal, power, reweighted
from pseudopost_py.modular.joint import Joint
from pseudopost_py.modular.options import ModularOptions, shared_names
from pseudopost_py.modular.rate import Rate
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.second_stage import (
    FirstStage,
    check_params,
    second_stage,
    upstream_stage,
)
from pseudopost_py.modular.sharing import condition_on, in_data, shared_draws
from pseudopost_py.results import Params, SamplerLike

KINDS = ("power", "marginal")


def semi_modular_posterior(
    *,
    model: ModelLike,
    data: DataLike | None,
    gamma: float = 0.1,
    shared: str | Sequence[str] = ("phi",),
    rate: str = "nu2",
    kind: str = "power",
    upstream: FitLike | None = None,
    module_two: ModelLike | None = None,
    method: str = "auto",
    params: Params = None,
    draws: int | None = None,
    ci_level: float = 0.9,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> ModularPosterior:
    """Let a share `gamma` of module two's feedback reach the shared variables.

    Parameters
    ----------
    model, data
        The joint program, in which the data variable `rate` multiplies module two's loss. With
        `upstream` it may be module two alone, with the shared variables in `data`; module one's
        draws are then reweighted, which works only while the feedback is mild.
    gamma
        From 0, the cut, to 1, the full posterior.
    kind
        `"power"` tempers module two's loss by γ; `"marginal"` tempers its marginal likelihood
        m(w|φ). In both, η is then drawn from the untempered conditional.
    upstream, module_two
        Module one's draws, and module two alone. A joint program needs them only if it is improper
        with its rate at 0: the first for γ = 0, the second for `"marginal"`.
    draws
        By default 4000, or as many as `upstream` has where that is used.
    shared, method, params, ci_level, executor, sampler, progress, seed
        As in `cut_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> data = {**pp.bundled_data("hpv").to_dict("list"), "n": 13, "nu2": 1}
    >>> smi = pp.semi_modular_posterior(model=pp.bundled_model("hpv"), data=data, gamma=0.1)
    >>> round(smi.draws["eta[2]"].mean())
    20
    """
    names = shared_names(shared)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, names, method
    )
    gamma = check_gamma(gamma)
    with opened(model, data, rate, kind, upstream, module_two, options) as modules:
        result = second_stage(modules.program, modules.first_stage(gamma), options)
    warn(result.findings)
    return result


def check_gamma(gamma: object) -> float:
    """Return γ if it lies in [0, 1]."""
    if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
        raise InputError(
            f"`gamma` must be one number from 0 (the cut) to 1 (the full posterior), not "
            f"{gamma!r}. `semi_modular_path` takes several."
        )
    return float(gamma)


class Modules(NamedTuple):
    """The two modules, checked once for all gammas. Without `joint` there is `upstream`."""

    program: Program
    rate: Rate
    kind: str
    joint: Joint | None
    upstream: Draws | None
    module_two: Program | None
    options: ModularOptions

    def first_stage(self, gamma: float) -> FirstStage:
        """Return the draws of φ."""
        options = self.options
        if self.upstream is not None and gamma == 0:
            first = upstream_stage(self.upstream, self.program, options)
        elif self.joint is None:
            assert self.upstream is not None
            every = upstream_stage(self.upstream, self.program, replace(options, draws=None))
            first = reweighted(every, self.program, self.rate, self.kind, gamma, options)
        elif self.kind == "power" or gamma in (0, 1):
            first = power(self.joint, gamma, options)
        else:
            first = marginal(self.joint, self.module_two, gamma, options)
        return first._replace(
            findings=(note("gamma", f"Kind {self.kind}, gamma {gamma:g}."), *first.findings),
            diagnostics={**first.diagnostics, "kind": self.kind, "gamma": gamma},
            origin="semi-modular",
        )


@contextmanager
def opened(
    model: ModelLike,
    data: DataLike | None,
    rate_name: str,
    kind: str,
    upstream: FitLike | None,
    module_two: ModelLike | None,
    options: ModularOptions,
) -> Iterator[Modules]:
    """Check the arguments, and keep the programs' evaluators running meanwhile."""
    check_choice("kind", kind, KINDS)
    shared, sampler = options.shared, options.new_sampler(2)
    module_one = None if upstream is None else as_draws(upstream)
    with ExitStack() as stack:
        stack.enter_context(options.working("Semi-modular posterior"))
        program = stack.enter_context(load_program(model, data, options.seed))
        check_params(program.source, module_one, options.named)
        rate = Rate.of(program, rate_name)
        program = program.with_data(rate.times(1))
        is_joint, alone = not in_data(program, shared), None
        if not is_joint:
            _check_alone(program, shared, "model")
            if module_one is None:
                raise InputError(
                    f"`model` has {listing(shared)} in its data block, so it is module two alone. "
                    f"Pass the joint program, or module one's draws as {option('upstream')}."
                )
        elif module_two is not None:
            alone = stack.enter_context(load_program(module_two, data, options.seed))
            _check_alone(alone, shared, "module_two")
            Rate.of(alone, rate_name)
        joint = Joint.of(program, shared, rate, sampler) if is_joint else None
        if joint and module_one is not None and alone is None:
            rows = condition_on(program, shared_draws(module_one, shared), shared)
            joint.check_has_module_one(rows.fixed, sampler)
        yield Modules(program, rate, kind, joint, module_one, alone, options)


def _check_alone(program: Program, shared: Sequence[str], option: str) -> None:
    if others := [name for name in shared if name not in in_data(program, shared)]:
        raise InputError(
            f"A program of module two alone must declare every shared variable in `data`, but "
            f"`{option}` has {listing(others)} in `parameters`."
        )
