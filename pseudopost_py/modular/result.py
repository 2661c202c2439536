"""`ModularPosterior`: a cut or semi-modular posterior, which can revisit its conditionals."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws
from pseudopost_py.errors import InputError, in_words
from pseudopost_py.findings import doubts, warn
from pseudopost_py.model import Source
from pseudopost_py.modular.conditionals import draw_conditionals
from pseudopost_py.modular.conflict import ModuleConflict, conflict_of_cut
from pseudopost_py.modular.module_one import FirstStage
from pseudopost_py.modular.module_two import ModuleTwo, open_module_two
from pseudopost_py.modular.options import Division, ModularOptions
from pseudopost_py.modular.propagation import Propagation
from pseudopost_py.modular.repeats import NestedPosterior
from pseudopost_py.modular.thresholds import MOST_PROPAGATED
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.results import Options, Params, SamplerLike
from pseudopost_py.sampling import Density

_METHODS = {
    "laplace": "a normal approximation at its own mode",
    "importance": "importance resampling",
    "mcmc": "the no-U-turn sampler",
}
_TEMPERED = {"power": "loss ($carmona2020)", "marginal": "marginal likelihood (after $frazier2025)"}


class Recipe(NamedTuple):
    """Module two as text and data, so that a result unpickles where there is no CmdStan.

    `imputations` are the draws of φ if they are data sets, which the result does not repeat.
    """

    source: Source
    data: dict[str, Any]
    seed: int
    division: Division
    shared: tuple[str, ...]
    options: ModularOptions
    imputations: Draws | None
    from_upstream: bool

    @classmethod
    def of(cls, two: ModuleTwo, first: FirstStage, options: ModularOptions) -> Recipe:
        return cls(
            source=two.program.source,
            data=two.program.data,
            seed=two.program.seed,
            division=two.division,
            shared=two.shared_in(first.draws),
            options=replace(options, executor=None),
            imputations=first.draws if first.imputed else None,
            from_upstream=first.is_upstream,
        )

    def open(self) -> AbstractContextManager[ModuleTwo]:
        return open_module_two(self.source, self.data, self.seed, self.division, self.options)


@dataclass(eq=False, repr=False, kw_only=True)
class ModularPosterior(NestedPosterior):
    """A `Posterior` in which η was drawn from module two's conditional, once for each φ.

    `method` is the one that made most of the draws. Among the `diagnostics`, `"methods"` counts
    the draws of each, `"mcse"` and `"ess"` reflect the draws of φ, and `"warnings"` lists every
    reason for distrust.
    """

    recipe: Recipe

    def conflict(self) -> ModuleConflict:
        """Return how far module two would move the shared quantities of this cut.

        This is `module_conflict` on the draws at hand. The first call fits the full posterior, so
        the cut must have been made from the joint program.
        """
        warn(self._conflict.findings)
        return self._conflict

    @cached_property
    def _conflict(self) -> ModuleConflict:
        if self.diagnostics.get("gamma"):
            raise InputError("The conflict is measured from the cut. Use `module_conflict`.")
        options = self.recipe.options
        with options.working("Conflict"), self.recipe.open() as two:
            return conflict_of_cut(two, self, options, from_upstream=self.recipe.from_upstream)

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
        recipe, seed = self.recipe, self.seed if seed is None else seed
        settings = sampler or recipe.options.sampler
        options = Options(params, None, self.ci_level, executor, settings, progress, seed)
        with options.working("Propagation"), recipe.open() as two:
            rows, nuts = self.conditionals(two, outer), options.new_sampler(2)
            if not rows.size:
                raise InputError("Module two has no parameter of its own for φ to propagate to.")
            fixed = two.partition.scalars if two.partition else self._phi.names
            own = [name for name in rows.program.parameters if name not in fixed.position]
            known = rows.program.names
            columns = (
                self.labels.select(options.named, known) if options.named else known.select(own)
            )
            if len(rows) * inner * (width := max(len(columns), rows.size)) > MOST_PROPAGATED:
                raise InputError(
                    f"{len(rows)} × {inner} draws of {width} values pass the limit of "
                    f"{MOST_PROPAGATED} in memory. Lower `outer` or `inner`."
                )
            eta, _, findings = draw_conditionals(rows, inner, recipe.options.method, nuts)
            values, names = rows.constrain(eta, columns, nuts.rng), rows.program.names.take(columns)
        warn(findings)
        elements = [name for name in self._phi.names if name in fixed.position]
        phi = self._phi.frame(elements).iloc[evenly(len(self._phi), len(rows))]
        phi.columns = pd.Index(self.labels.of(phi.columns))
        said = tuple(dict.fromkeys([*doubts(self.findings), *findings]))
        shown, spellings = self.labels.of(names), self.labels.attributes(names)
        return Propagation(phi, shown, values, said, self.inputs, seed, spellings)

    @cached_property
    def _phi(self) -> Draws:
        draws = self.recipe.imputations or self.sample
        return draws.take(self.recipe.shared, np.arange(len(draws)))

    def conditionals(self, two: ModuleTwo, most: int) -> Density:
        """Return module two at up to `most` of the draws of φ."""
        rows = evenly(len(self._phi), min(most, len(self._phi)))
        return two.given(self._phi.take(self.recipe.shared, rows), rows)


def sentences(
    division: Division, shared: Sequence[str], found: Mapping[str, Any], gammas: str = ""
) -> list[str]:
    """Say for a paper what was done, from a result's diagnostics: at its own γ, or at `gammas`."""
    names, methods = in_words(shared), [_METHODS[k] for k, n in found["methods"].items() if n]
    if "imputations" in found:
        return [
            f"We fitted the model to each of {found['imputations']} imputations of {names}, by "
            f"{in_words(methods)}, and pooled the draws. This is a cut posterior ($plummer2015): "
            "the analysis does not feed back into the imputations."
        ]
    said = []
    if division.suspect:
        rate = "" if division.weight == 1 else f", at a learning rate of {division.weight:.3g}"
        said.append(f"The second module is the likelihood of {in_words(division.suspect)}{rate}.")
    if "gamma" in found:
        said.insert(
            0,
            f"We computed the semi-modular posterior, in which the feedback on {names} is limited "
            f"by tempering the second module's {_TEMPERED[found['kind']]}, at γ = "
            f"{gammas or format(found['gamma'], 'g')}; 0 gives the cut and 1 the full posterior.",
        )
    else:
        said.insert(
            0,
            "We computed the cut posterior ($plummer2015; $frazier2025), in which the draws of "
            f"{names} come from the first module alone, with no feedback from the second.",
        )
    if methods:
        said.append(
            f"For each draw of {names}, the second module's parameters were drawn from their "
            f"conditional posterior{'' if gammas else f' by {in_words(methods)}'}."
        )
    return said
