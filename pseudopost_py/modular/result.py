"""`ModularPosterior`: a cut or semi-modular posterior, which can revisit its conditionals."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

from pseudopost_py.errors import InputError, in_words
from pseudopost_py.findings import Finding, warn
from pseudopost_py.model import Program, Source, load_program
from pseudopost_py.modular.diagnosis import reasons_for_distrust
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.plan import make_plan
from pseudopost_py.modular.propagation import Propagation
from pseudopost_py.modular.sharing import condition_on
from pseudopost_py.modular.thresholds import MOST_PROPAGATED
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.results import Options, Params, Posterior, SamplerLike
from pseudopost_py.sampling import Density, Sampler

_METHODS = {
    "laplace": "a normal approximation at its own mode",
    "importance": "importance resampling",
    "mcmc": "the no-U-turn sampler",
}
_TEMPERED = {"power": "loss ($carmona2020)", "marginal": "marginal likelihood (after $frazier2022)"}


class Recipe(NamedTuple):
    """Module two as text and data, so that a result unpickles where there is no CmdStan."""

    source: Source
    data: dict[str, Any]
    seed: int
    shared: tuple[str, ...]
    method: str
    sampler: SamplerLike


@dataclass(eq=False, repr=False, kw_only=True)
class ModularPosterior(Posterior):
    """A `Posterior` in which η was drawn from module two's conditional, once for each φ.

    `method` is the one that made most of the draws. Among the `diagnostics`, `"methods"` counts
    the draws of each, `"mcse"` and `"ess"` reflect the draws of φ, and `"warnings"` lists every
    reason for distrust.
    """

    recipe: Recipe

    def propagation(
        self,
        params: Params = None,
        *,
        outer: int = 1000,
        inner: int = 400,
        executor: Executor | None = None,
        sampler: SamplerLike = None,
        progress: bool = True,
        seed: int | None = None,
    ) -> Propagation:
        """Show how the uncertainty in φ reaches η, by sampling conditionals at length.

        Parameters
        ----------
        params
            Anything that the program writes. By default, its parameters that are not shared.
        outer
            The most draws of φ to use, evenly spaced.
        inner
            The draws of η for each.
        executor, sampler, progress, seed
            The shared options; see `Result`. `sampler` and `seed` default to the posterior's.

        Examples
        --------
        >>> import numpy as np
        >>> import pseudopost_py as pp
        >>> data = {"n1": 0, "z": [], "n2": 1, "w": [0], "nu2": 1}
        >>> data |= {f"sigma_{name}": 1 for name in ("z", "w", "phi", "eta")}
        >>> phi = {"phi": np.random.default_rng(1).normal(0, 2, 1000)}
        >>> cut = pp.cut_posterior(phi, model=pp.bundled_model("biased_normal"), data=data)
        >>> cut.propagation().variance[["param", "within", "between"]].round(1)
          param  within  between
        0   eta     0.5      1.0
        """
        if outer < 2 or inner < 8:
            raise InputError(f"`outer` must be at least 2 and `inner` 8; got {outer} and {inner}.")
        source, data, stan_seed, shared, _, usual = self.recipe
        seed = self.seed if seed is None else seed
        options = Options(params, None, self.ci_level, executor, sampler or usual, progress, seed)
        with options.working("Propagation"), load_program(source, data, stan_seed) as program:
            rows, nuts = self.conditionals(program, outer), options.new_sampler(2)
            own = [name for name in rows.program.parameters.variables if name not in shared]
            columns = rows.program.names.select(options.named or own)
            if len(rows) * inner * (width := max(len(columns), rows.size)) > MOST_PROPAGATED:
                raise InputError(
                    f"{len(rows)} × {inner} draws of {width} values pass the limit of "
                    f"{MOST_PROPAGATED} in memory. Lower `outer` or `inner`."
                )
            eta, findings = self.inner_draws(rows, inner, nuts)
            values, names = rows.constrain(eta, columns, nuts.rng), rows.program.names.take(columns)
        warn(findings)
        phi = self.sample.frame(shared).iloc[evenly(len(self.sample), len(rows))]
        doubts = (each for each in self.findings if each.severity == "warning")
        said = tuple(dict.fromkeys([*doubts, *findings]))
        return Propagation(phi, names, values, said, self.inputs, seed)

    def conditionals(self, program: Program, most: int) -> Density:
        """Return module two at up to `most` of the draws of φ."""
        rows, shared = evenly(len(self.sample), min(most, len(self.sample))), self.recipe.shared
        return condition_on(program, self.sample.take(shared, rows), shared, rows)

    def inner_draws(
        self, rows: Density, count: int, sampler: Sampler
    ) -> tuple[Floats, list[Finding]]:
        """Return (rows, count, d) unconstrained draws of η, and any reasons to distrust them."""
        inner, plan = draw_all(rows, make_plan(rows, self.recipe.method, sampler), count, sampler)
        return inner.eta, reasons_for_distrust(inner, plan)


def sentences(shared: Sequence[str], found: Mapping[str, Any], gammas: str = "") -> list[str]:
    """Say for a paper what was done, from a result's diagnostics: at its own γ, or at `gammas`."""
    names = in_words(shared)
    feedback = (
        "We computed the cut posterior ($plummer2015; $frazier2022), in which the draws of "
        f"{names} come from the first module alone, with no feedback from the second."
    )
    if "gamma" in found:
        feedback = (
            f"We computed the semi-modular posterior, in which the feedback on {names} is limited "
            f"by tempering the second module's {_TEMPERED[found['kind']]}, at γ = "
            f"{gammas or format(found['gamma'], 'g')}; 0 gives the cut and 1 the full posterior."
        )
    used = in_words(_METHODS[name] for name, count in found["methods"].items() if count)
    return [
        feedback,
        f"For each draw of {names}, the second module's parameters were drawn from their "
        f"conditional posterior{'' if gammas else f' by {used}'}.",
    ]
