"""The conflict between two modules: how far module two moves what module one says."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import InitVar, dataclass, replace

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws, FitLike, InMemory, as_draws
from pseudopost_py.errors import InputError, in_words, listing, option
from pseudopost_py.findings import Finding, concerning, doubts, note, warn
from pseudopost_py.model import DataLike, ModelLike, ModulePartition, ObservedLike, SharedLike
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.modular import thresholds as limits
from pseudopost_py.modular.first_stage import power
from pseudopost_py.modular.hausman import hausman
from pseudopost_py.modular.joint import Joint
from pseudopost_py.modular.module_one import upstream_stage
from pseudopost_py.modular.module_two import ModuleTwo, open_module_two, stan_seed
from pseudopost_py.modular.options import Division
from pseudopost_py.modular.upstream import module_one_identities, possible_partitions
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import ess, evenly, mcse_mean
from pseudopost_py.results import (
    Account,
    Defaults,
    Hash,
    LabelsLike,
    Options,
    Params,
    Posterior,
    Reportable,
    SamplerLike,
    hash_of,
)
from pseudopost_py.results.columns import kept_columns, output, reported_by_default
from pseudopost_py.results.options import DEFAULT_DRAWS


class NoModuleOne(InputError):
    """The program does not have the module one that the draws came from."""


@dataclass(eq=False, repr=False)
class ModuleConflict(Reportable):
    """What `module_conflict` returns.

    Attributes
    ----------
    p_value : float
        The chance of so large a shift if both modules, priors included, are right.
    statistic, df, blocks
        The χ² behind it, and its degrees of freedom. A long φ is tested in blocks; they are then
        those of the most significant, and `p_value` has Bonferroni's correction.
    table : pandas.DataFrame
        `param, cut_est, cut_se, full_est, full_se, shift, mcse_shift` for each shared quantity.
        `shift` is the full posterior's mean less the cut's, in the cut's standard deviations.
    full : Posterior
        The full posterior.
    """

    statistic: float
    df: float
    p_value: float
    blocks: int
    shifts: InitVar[pd.DataFrame]
    full: Posterior
    suspect: tuple[str, ...]
    findings: tuple[Finding, ...]

    def __post_init__(self, shifts: pd.DataFrame) -> None:
        self.table = shifts

    @property
    def verdict(self) -> str:
        """The result in words."""
        top = self.table.iloc[self.table["shift"].abs().argmax()]
        agree = "conflict" if self.p_value < limits.CONFLICT_LEVEL else "show no clear conflict"
        return (
            f"The modules {agree} ({self._test}). The likelihood of {in_words(self.suspect)} moves "
            f"{top['param']} most, by {top['shift']:+.2f} of the cut's standard deviations."
        )

    @property
    def _test(self) -> str:
        p = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        among = f" in the worst of {self.blocks} blocks" if self.blocks > 1 else ""
        return f"χ² = {self.statistic:.1f} on {self.df:.3g} df{among}, {p}"

    @property
    def account(self) -> Account:
        said = (
            "We compared the means of the shared parameters under the cut and the full posterior, "
            f"by a Hausman test ($hausman1978): {self._test}."
        )
        return Account("Conflict between the modules", self._test, [said], {"Seed": self.full.seed})

    def hashes(self) -> Sequence[Hash]:
        return self.full.inputs


def module_conflict(
    *,
    model: ModelLike,
    data: DataLike | None,
    suspect: str | Sequence[str],
    upstream: FitLike | None = None,
    shared: SharedLike = None,
    rate: float | None = None,
    observed: ObservedLike = None,
    params: Params = None,
    labels: LabelsLike = None,
    draws: int | None = None,
    ci_level: float = 0.9,
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> ModuleConflict:
    """Measure how far module two moves each shared quantity, and test whether chance explains it.

    A small p-value says that the modules disagree, and not which is wrong. A large one does not
    show that module two is right: a misfit that leaves the shared parameters alone is not sought.

    Parameters
    ----------
    model, data, suspect, shared, rate, observed
        As in `cut_posterior`.
    upstream
        The posterior of this program's module one, if it has been fitted already.
    params
        The rows of the table: anything that the program computes from the shared parameters alone.
        Default: those parameters. The test does not depend on it.
    labels, draws, ci_level, executor, sampler, progress, seed
        The shared options, for both fits; see `Result`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> case = {"model": pp.bundled_model("hpv"), "data": pp.hpv_data(), "suspect": "ncases"}
    >>> pp.module_conflict(**case).p_value < 0.01
    True
    """
    if suspect is None:
        raise InputError(f"Name module two's outcomes in {option('suspect')}.")
    division = Division.of(shared, suspect, observed, rate)
    options = Options(params, draws, ci_level, executor, sampler, progress, seed, labels=labels)
    if (draws or DEFAULT_DRAWS) < limits.FEWEST_FOR_CONFLICT:
        raise InputError(f"The test needs `draws` of at least {limits.FEWEST_FOR_CONFLICT}.")
    brought = None if upstream is None else as_draws(upstream)
    with (
        options.working("Conflict"),
        open_module_two(model, data, stan_seed(brought, options), division, options) as two,
    ):
        assert two.partition is not None
        _check_linked(two.partition)
        defaults = Defaults(brought.coords if brought else {}, labels_in(data, two.program.source))
        options = options.for_names(two.program.names, defaults)
        shown = _shown(two.partition, options.named)
        if brought is None:
            first = power(Joint.of(two, None, options.new_sampler(2)), 0, options)
        else:
            first = upstream_stage(brought, two, replace(options, draws=None))
            _check_draws(two, first.draws, from_upstream=True)
        result = _compare(two, first.draws, shown, doubts(first.findings), options)
    warn(result.findings)
    return result


def conflict_of_cut(
    two: ModuleTwo, cut: Posterior, options: Options, *, from_upstream: bool
) -> ModuleConflict:
    """Return the conflict for a cut's own draws of φ. Raises `NoModuleOne` if there is none."""
    earlier = [each for each in doubts(cut.findings) if each.where == "Module one"]
    refusal = NoModuleOne("The conflict needs the joint program of both modules as `model`.")
    for partition in possible_partitions(two):
        reading = two._replace(partition=partition)
        try:
            _check_linked(partition)
            _check_draws(reading, cut.sample, from_upstream=from_upstream)
        except NoModuleOne as error:
            refusal = error
        else:
            shown = list(partition.scalars)
            return _compare(reading, cut.sample, shown, earlier, replace(options, draws=None))
    raise refusal


def _check_linked(partition: ModulePartition) -> None:
    if not partition.linked.any():
        raise NoModuleOne(
            f"The likelihood of {listing(partition.suspect)} shares no parameter with module one, "
            "so the modules cannot conflict."
        )


def _shown(partition: ModulePartition, params: Sequence[str]) -> list[str]:
    if not params:
        return list(partition.scalars)
    names = partition.model.program.names
    chosen = names.take(names.select(params))
    if others := [name for name in chosen if not partition.fixes(name)]:
        raise InputError(
            f"`params` must be computed from the shared {listing(partition.shared)} alone, but "
            f"{listing(others, 5)} is not. `.full` has the full posterior of everything."
        )
    return list(chosen)


def _points(two: ModuleTwo, draws: Draws) -> Floats:
    """Return module one's draws as unconstrained points, with an arbitrary η."""
    assert two.partition is not None
    if missing := [name for name in two.shared if name not in draws.variables]:
        raise InputError(f"The upstream draws lack {listing(missing)}, which module one needs.")
    u: Floats = np.tile(two.partition.involvement.points[0], (len(draws), 1))
    u[:, two.partition.held] = two.given(draws).fixed
    return u


def _check_draws(two: ModuleTwo, draws: Draws, *, from_upstream: bool) -> None:
    """Refuse too few draws, or another module one's, whose gap to the full fit is no feedback."""
    assert two.partition is not None
    if len(draws) < limits.FEWEST_FOR_CONFLICT:
        raise NoModuleOne(f"The conflict needs at least {limits.FEWEST_FOR_CONFLICT} draws of φ.")
    if not from_upstream:
        return
    u = _points(two, draws)[evenly(len(draws), min(len(draws), limits.MOST_FOR_STEIN))]
    identities = module_one_identities(two.partition, u, np.flatnonzero(two.partition.held))
    if identities.fails(limits.STEIN_ERRORS):
        raise NoModuleOne(
            "The upstream draws are not the posterior of this program's module one, so they cannot "
            "be compared with its full posterior.",
            f"Call `module_conflict` without {option('upstream')}.",
        )


def _compare(
    two: ModuleTwo, cut: Draws, shown: list[str], earlier: list[Finding], options: Options
) -> ModuleConflict:
    """Fit the full posterior, and set the draws of module one against it."""
    assert two.partition is not None
    program, linked, before = two.program, two.partition.linked, _points(two, cut)
    after, full = _full_posterior(two, options)
    samples = [(before, cut.chain_lengths), (after, full.sample.chain_lengths)]
    sizes = [min(len(u), float(ess(u[:, linked], lengths).min())) for u, lengths in samples]
    test = hausman(before[:, linked], after[:, linked], *sizes)
    columns = program.names.select(shown)
    values = [program.constrain(u, columns, strict=False) for u, _ in samples]
    table = pd.DataFrame({"param": options.naming.of(shown)})
    table.attrs.update(options.naming.attributes(shown))
    for label, each in zip(("cut", "full"), values, strict=True):
        table[f"{label}_est"], table[f"{label}_se"] = each.mean(axis=0), each.std(axis=0, ddof=1)
    errors = [mcse_mean(each, lengths) for each, (_, lengths) in zip(values, samples, strict=True)]
    sd = np.where(np.ptp(values[0], axis=0) > 0, table["cut_se"], np.inf)
    table["shift"] = (table["full_est"] - table["cut_est"]) / sd
    table["mcse_shift"] = np.hypot(*errors) / sd
    result = ModuleConflict(*test, table, full, two.partition.suspect, ())
    result.findings = (note("conflict", result.verdict), *two.partition.findings(), *earlier)
    result.findings += tuple(doubts(full.findings))
    return result


def _full_posterior(two: ModuleTwo, options: Options) -> tuple[Floats, Posterior]:
    """Return the unconstrained draws of the joint program, and the result that they make."""
    program, sampler, count = two.program, options.new_sampler(5), options.draws or DEFAULT_DRAWS
    density, run = Joint.of(two, None, sampler).tempered_run(1, count, sampler)
    (u, lengths), columns = run.flat(count), kept_columns(program, [], "log_lik")
    values, failures = output(density, u, columns, sampler.rng)
    names = program.names.take(columns)
    return u, Posterior(
        sample=Draws(names, InMemory(values), lengths, program.seed),
        reported=reported_by_default(program, names)[0],
        method="mcmc",
        diagnostics={"divergences": run.verdict.divergences},
        findings=(*concerning("The full posterior", run.findings()), *failures),
        title="Full posterior",
        sentences=["We sampled the joint posterior of both modules by the no-U-turn sampler."],
        inputs=[hash_of("model", program.source), hash_of("data", program)],
        ci_level=options.ci_level,
        seed=options.seed,
        labels=options.naming,
    )
