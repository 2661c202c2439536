"""From draws of φ to a result. The cut and the semi-modular posteriors differ only before this."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.draws.summary import sampling_problems
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import InputError, check_choice
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.modular import diagnosis
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.plan import METHODS, make_plan
from pseudopost_py.modular.result import ModularPosterior, Recipe
from pseudopost_py.modular.sharing import condition_on, evenly, in_data, select_draws, shared_draws
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import ess
from pseudopost_py.parallel import as_executor
from pseudopost_py.stan.names import Names
from pseudopost_py.stan.program import Program

_MOST_CARRIED = 1000


class Settings(NamedTuple):
    """The options that the cut and the semi-modular posteriors have in common."""

    shared: tuple[str, ...]
    method: str
    draws: int | None
    ci_level: float
    executor: Executor | None
    seed: int

    def check(self) -> None:
        as_executor(self.executor)
        check_choice("method", self.method, ("auto", *METHODS))
        if self.draws is not None and not (isinstance(self.draws, Integral) and self.draws > 1):
            raise InputError(f"`draws` must be a whole number above 1, not {self.draws!r}.")

    def generator(self, stream: int) -> np.random.Generator:
        """Return random numbers apart from those that the user's own `default_rng(seed)` gives."""
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"`seed` must be a whole number, 0 or more, not {self.seed!r}.")
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(4099, stream)))


class FirstStage(NamedTuple):
    """Draws of φ, and of whatever travels with it, with what is known of their quality."""

    draws: Draws
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, Any] = {}
    origin: str = "cut"


def upstream_stage(upstream: Draws, program: Program, settings: Settings) -> FirstStage:
    """Take the shared variables from module one, and those that a later module might share."""
    in_data(program, settings.shared)
    shared_draws(upstream, settings.shared)
    blocks = ("parameters", "transformed parameters", "generated quantities")
    carried = [
        name
        for name in upstream.variables
        if not any(name in program.info[block] for block in blocks)
        and not name.startswith("log_lik")
        and len(upstream.names.variables[name]) <= _MOST_CARRIED
    ]
    rows = evenly(len(upstream), settings.draws or len(upstream))
    if len(rows) < 2:
        raise InputError(
            "`upstream` has a single draw; arrays must have their draws first. To hold the shared "
            "variables at one value, set `draws=`."
        )
    found = sampling_problems(upstream, {v: upstream.names.variables[v] for v in settings.shared})
    thinned = f"Used {len(rows)} of the {len(upstream)} upstream draws, evenly spaced."
    return FirstStage(
        select_draws(upstream, [*settings.shared, *carried], rows),
        problems=tuple(f"Module one: {problem}" for problem in found),
        notes=(thinned,) if len(rows) < len(upstream) else (),
    )


def second_stage(program: Program, first: FirstStage, settings: Settings) -> ModularPosterior:
    """Draw one η for each φ, from the untempered conditional."""
    rng = settings.generator(1)
    conditionals = condition_on(program, first.draws, settings.shared)
    plan = make_plan(conditionals, settings.method, rng)
    inner, plan = draw_all(conditionals, plan, 1, rng, settings.executor)
    output, failures = _output(conditionals, inner.eta, rng)
    names, values = _joined(conditionals.program.names, output, first.draws, settings.shared)
    lengths = first.draws.chain_lengths
    problems = [*first.problems, *diagnosis.problems(inner, plan), *failures]
    if "log_m_error" in first.diagnostics:
        problems += diagnosis.feedback_problems(plan)
    for problem in problems:
        warnings.warn(problem, PseudopostWarning, stacklevel=3)
    counts = diagnosis.method_counts(inner)
    return ModularPosterior(
        sample=Draws(
            names,
            InMemory(values),
            lengths,
            program.seed,
            origin=first.origin,
            coords=first.draws.coords,
        ),
        method=max(counts, key=counts.__getitem__),
        diagnostics={
            **_monte_carlo_error(names, values, lengths),
            **diagnosis.numbers(inner, plan),
            **first.diagnostics,
            "warnings": problems,
        },
        notes=(*first.notes, diagnosis.description(inner, plan), *problems),
        ci_level=settings.ci_level,
        seed=settings.seed,
        recipe=Recipe(program.source, program.data, program.seed, settings.shared, settings.method),
    )


def _output(
    conditionals: Conditionals, eta: Floats, rng: np.random.Generator
) -> tuple[Floats, list[str]]:
    """Return all that the program writes. As in CmdStan, a failed generated quantity is NaN."""
    _, transformed, generated = conditionals.program.layout.ends
    values = conditionals.constrain(eta, np.arange(generated), rng)[:, 0]
    failed: Ints = np.flatnonzero(np.isnan(values[:, 0]))
    if not len(failed):
        return values, []
    rest = conditionals.take(failed).constrain(eta[failed], np.arange(transformed), rng)
    values[failed, :transformed] = rest[:, 0]
    return values, [
        f"Stan rejected the generated quantities of {len(failed)} draws, first draw "
        f"{failed[0] + 1}. They are NaN there; the parameters are not affected."
    ]


def _joined(
    names: Names, output: Floats, first: Draws, shared: tuple[str, ...]
) -> tuple[Names, Floats]:
    """Put shared data first and carried variables last. Shared values stay module one's own."""
    before = [name for name in shared if name not in names.variables]
    after = [name for name in first.variables if name not in shared]
    for name in set(shared) - set(before):
        output[:, names.variables[name]] = first.values(name)
    if not before and not after:
        return names, output
    front, back = (first.names.take(first.names.select(part)) for part in (before, after))
    values = np.hstack([first.values(before), output, first.values(after)])
    return Names([*front, *names, *back]), values


def _monte_carlo_error(names: Names, values: Floats, lengths: tuple[int, ...]) -> dict[str, Any]:
    """The draws keep module one's order, so their autocorrelation carries its error to η."""
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = pd.Series(ess(np.nan_to_num(values), lengths), index=list(names))
        return {"mcse": values.std(axis=0, ddof=1) / np.sqrt(sizes), "ess": sizes}
