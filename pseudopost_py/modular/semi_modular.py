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
from pseudopost_py.model import (
    DataLike,
    ModelLike,
    ObservedLike,
    Program,
    SharedLike,
    load_program,
)
from pseudopost_py.modular.first_stage import marginal, power, reweighted
from pseudopost_py.modular.joint import Joint
from pseudopost_py.modular.module_one import FirstStage, upstream_stage
from pseudopost_py.modular.module_two import ModuleTwo, open_module_two, stan_seed
from pseudopost_py.modular.options import Division, ModularOptions
from pseudopost_py.modular.rate import DataRate, Rate
from pseudopost_py.modular.result import ModularPosterior
from pseudopost_py.modular.second_stage import second_stage, with_known_params
from pseudopost_py.modular.sharing import in_data, shared_draws
from pseudopost_py.modular.upstream import refuse_by_saved_density
from pseudopost_py.results import LabelsLike, Params, SamplerLike

KINDS = ("power", "marginal")


def semi_modular_posterior(
    *,
    model: ModelLike,
    data: DataLike | None,
    suspect: ObservedLike = None,
    gamma: float = 0.1,
    shared: SharedLike = None,
    rate: str | float | None = None,
    observed: ObservedLike = None,
    kind: str = "power",
    upstream: FitLike | None = None,
    module_two: ModelLike | None = None,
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
    """Let a share `gamma` of module two's feedback reach the shared variables.

    Parameters
    ----------
    model, data, suspect
        The joint program, and the outcomes of module two. Without `suspect`, a data variable must
        multiply module two's loss. With `upstream` it may then be module two alone, with the shared
        variables in `data`; module one's draws are reweighted, which works only while the feedback
        is mild.
    rate
        With `suspect`, module two's learning rate (default 1). Without, the name of that data
        variable (default `"nu2"`).
    gamma
        From 0, the cut, to 1, the full posterior.
    kind
        `"power"` tempers module two's loss by γ; `"marginal"` tempers its marginal likelihood
        m(w|φ). In both, η is then drawn from the untempered conditional.
    upstream, module_two
        Module one's draws, and module two alone. A program with its own rate needs them only if
        it is improper at rate 0: the first for γ = 0, the second for `"marginal"`.
    draws
        By default 4000, or as many as `upstream` has where that is used.
    shared, observed, method, params, labels, ci_level, executor, sampler, progress, seed
        As in `cut_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("hpv"), pp.hpv_data()
    >>> smi = pp.semi_modular_posterior(model=model, data=data, suspect="ncases", gamma=0.1)
    >>> round(smi.draws["eta[2]"].mean())
    20
    """
    division, rate_name = divided(shared, suspect, observed, rate)
    options = ModularOptions(
        params, draws, ci_level, executor, sampler, progress, seed, method, labels=labels
    )
    gamma = check_gamma(gamma)
    with opened(model, data, division, rate_name, kind, upstream, module_two, options) as modules:
        result = second_stage(modules.two, modules.first_stage(gamma), modules.options)
    warn(result.findings)
    return result


def divided(
    shared: SharedLike, suspect: ObservedLike, observed: ObservedLike, rate: str | float | None
) -> tuple[Division, str]:
    """Return the division, and the data variable that is the rate if no outcome is suspect."""
    if suspect is None and isinstance(rate, str):
        return Division.of(shared, suspect, observed), rate
    return Division.of(shared, suspect, observed, rate), "nu2"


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

    two: ModuleTwo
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
            first = upstream_stage(self.upstream, self.two, options)
        elif self.joint is None:
            assert self.upstream is not None and isinstance(self.rate, DataRate)
            every = upstream_stage(self.upstream, self.two, replace(options, draws=None))
            first = reweighted(every, self.two, self.rate, self.kind, gamma, options)
        elif self.kind == "power" or gamma in (0, 1) or not len(self.joint.free):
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
    division: Division,
    rate_name: str,
    kind: str,
    upstream: FitLike | None,
    module_two: ModelLike | None,
    options: ModularOptions,
) -> Iterator[Modules]:
    """Check the arguments, and keep the programs' evaluators running meanwhile."""
    check_choice("kind", kind, KINDS)
    if division.suspect and module_two is not None:
        raise InputError(f"With {option('suspect')}, {option('module_two')} is not needed.")
    module_one = None if upstream is None else as_draws(upstream)
    seed, sampler = stan_seed(module_one, options), options.new_sampler(2)
    with ExitStack() as stack:
        stack.enter_context(options.working("Semi-modular posterior"))
        two = stack.enter_context(open_module_two(model, data, seed, division, options))
        options = with_known_params(options, two.program.source, module_one, data)
        rate = alone = None
        if not two.partition:
            rate = DataRate.of(two.program, rate_name)
            two = two._replace(program=two.program.with_data(rate.times(1)))
        if rate and in_data(two.program, two.shared):
            _check_alone(two.program, two.shared, "model")
            if module_one is None:
                raise InputError(
                    f"`model` has {listing(two.shared)} in its data block, so it is module two "
                    f"alone. Pass the joint program, or module one's draws as {option('upstream')}."
                )
            yield Modules(two, rate, kind, None, module_one, None, options)
            return
        if rate and module_two is not None:
            alone = stack.enter_context(load_program(module_two, data, seed))
            _check_alone(alone, two.shared, "module_two")
            DataRate.of(alone, rate_name)
            alone = alone.with_data(rate.times(1))
        joint = Joint.of(two, rate, sampler)
        if module_one is not None:
            rows = two.given(shared_draws(module_one, two.shared_in(module_one)))
            refuse_by_saved_density(two, module_one)
            if alone is None:
                joint.check_has_module_one(rows, sampler)
        yield Modules(two, joint.rate, kind, joint, module_one, alone, options)


def _check_alone(program: Program, shared: Sequence[str], option: str) -> None:
    if others := [name for name in shared if name not in in_data(program, shared)]:
        raise InputError(
            f"A program of module two alone must declare every shared variable in `data`, but "
            f"`{option}` has {listing(others)} in `parameters`."
        )
