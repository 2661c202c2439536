"""The options that updates and shards have in common, and the posterior that they return."""

import warnings
import zlib
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from pseudopost_py.draws.posterior import Posterior
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import InputError, check_level, listing
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.parallel import as_executor
from pseudopost_py.stan.names import Names
from pseudopost_py.stan.program import Program, row_seeds
from pseudopost_py.updating.moments import Approximation, inherited_errors
from pseudopost_py.updating.sampling import Sample, Sampler

DEFAULT_DRAWS = 4000
LARGE_ERROR = 0.25
"""An error of the mean, in posterior standard deviations, that calls for a warning."""

_FEWEST_DRAWS = 100


@dataclass(frozen=True)
class Settings:
    """The user's options, checked."""

    draws: int | None = None
    params: str | Sequence[str] | None = None
    name_lli: str | None = "log_lik"
    ci_level: float = 0.9
    executor: Executor | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_level(self.ci_level)
        as_executor(self.executor)
        if self.draws is not None:
            check_count("draws", self.draws, _FEWEST_DRAWS)
        check_count("seed", self.seed, 0)

    def sampler(self, past: Floats | None = None) -> Sampler:
        """Mix `past` into the seed, so that the errors of chained steps are independent."""
        salt = 0 if past is None else zlib.crc32(np.ascontiguousarray(past).tobytes())
        return Sampler(np.random.default_rng([self.seed, salt]), as_executor(self.executor))

    def columns(self, program: Program) -> Ints:
        """Return the parameters and `params`; by default, everything but `log_lik`."""
        names = program.names
        if self.params is not None:
            return np.union1d(np.arange(len(program.parameters)), names.select(self.params))
        return np.setdiff1d(np.arange(len(names)), names.variables.get(self.name_lli or "", []))


def check_count(option: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"`{option}` must be a whole number of at least {least}, not {value!r}.")


class Particles(NamedTuple):
    """Draws of the parameters, and perhaps `lp__`, with unnormalised log weights."""

    draws: Draws
    log_weights: Floats


@dataclass(eq=False, repr=False, kw_only=True)
class UpdatedPosterior(Posterior):
    """The `Posterior` of an update. Pass it whole to the next one, which uses what it remembers.

    Attributes
    ----------
    particles
        After `psis`, the weighted draws before resampling, so that chains resample only once.
    moments
        The best normal approximation known, if better than the draws alone give.
    history
        The normal approximations that earlier steps rested on, whose errors remain.
    """

    particles: Particles | None = None
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()


Result = TypeVar("Result", bound=UpdatedPosterior)


@dataclass
class Outcome:
    """Unconstrained draws of a program, and all that a method has to say of them."""

    method: str
    program: Program
    u: Floats
    chain_lengths: tuple[int, ...]
    diagnostics: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    lp: Floats | None = None
    particles: Particles | None = None
    moments: Approximation | None = None
    history: tuple[Approximation, ...] = ()

    @classmethod
    def sampled(cls, method: str, program: Program, sample: Sample) -> "Outcome":
        diagnostics = {"divergences": sample.divergences}
        return cls(
            method, program, sample.u, sample.chain_lengths, diagnostics, [], sample.problems()
        )

    def errors(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the Monte Carlo error, of all steps so far, and the approximation error."""
        names = self.program.layout.unconstrained
        inherited, approximation = inherited_errors(self.history, names, self.u, values)
        return np.hypot(mcse_mean(values, self.chain_lengths), inherited), approximation

    def posterior(
        self,
        kind: type[Result],
        settings: Settings,
        origin: str = "update",
        columns: Ints | None = None,
    ) -> Result:
        """Run the program's other blocks on the draws, and put the result together."""
        columns = settings.columns(self.program) if columns is None else columns
        names, values = self.program.names.take(columns), self._values(columns, settings)
        with np.errstate(invalid="ignore", over="ignore"):
            mcse, approximation = self.errors(values)
        diagnostics = {**self.diagnostics, "mcse": pd.Series(mcse, list(names))}
        if self.history:
            diagnostics["approximation_error"] = pd.Series(approximation, list(names))
            own = columns < len(self.program.parameters)
            self._judge(names, values[:, own], mcse[own], approximation[own])
        diagnostics["warnings"] = list(self.problems)
        return kind(
            sample=table(names, values, self.lp, self.chain_lengths, self.program.seed, origin),
            method=self.method,
            diagnostics=diagnostics,
            notes=(*self.notes, *self.problems),
            ci_level=settings.ci_level,
            seed=settings.seed,
            particles=self.particles,
            moments=self.moments,
            history=self.history,
        )

    def warn(self) -> None:
        """Raise each problem as a warning in the user's code."""
        for problem in self.problems:
            warnings.warn(problem, PseudopostWarning, stacklevel=3)

    def _values(self, columns: Ints, settings: Settings) -> Floats:
        seeds = row_seeds(settings.sampler(self.u[:8]).rng, len(self.u))
        values = self.program.constrain(self.u, columns, seeds=seeds, strict=False)
        if (failed := np.isnan(values[:, 0])).any():
            before = columns < self.program.layout.ends[1]
            values[np.ix_(failed, before)] = self.program.constrain(
                self.u[failed], columns[before], strict=False
            )
            self.problems.append(
                f"Stan rejected the generated quantities of {failed.sum()} draws; they are NaN."
            )
        return values

    def _judge(self, names: Names, values: Floats, mcse: Floats, approximation: Floats) -> None:
        sd = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        noise, bias = mcse / sd, approximation / sd
        self.notes.append(
            f"Errors of the means, over all steps and in standard deviations: at most "
            f"{noise.max():.2f} from Monte Carlo and about {bias.max():.2f} from non-normality."
        )
        if (large := np.hypot(noise, bias) > LARGE_ERROR).any():
            moved = listing(names.take(np.flatnonzero(large)), 5)
            self.problems.append(
                f"The normal approximation may have moved {moved} by "
                f"{np.hypot(noise, bias).max():.2g} posterior standard deviations: it fits the "
                "draws poorly, or is used far out in its tail, or rests on too few draws. See the "
                "diagnostics `approximation_error` and `mcse`."
            )


def table(
    names: Names,
    values: Floats,
    lp: Floats | None,
    chain_lengths: tuple[int, ...],
    seed: int,
    origin: str = "update",
) -> Draws:
    """Return draws that keep their log density, by which a later update checks its `data`."""
    if lp is not None:
        names, values = Names([*names, "lp__"]), np.column_stack([values, lp])
    return Draws(names, InMemory(values), chain_lengths, seed=seed, origin=origin)
