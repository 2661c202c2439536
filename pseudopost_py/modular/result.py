"""`ModularPosterior`: a cut or semi-modular posterior, which can revisit its conditionals."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pseudopost_py.draws.posterior import Posterior
from pseudopost_py.errors import InputError
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.model.compiling import load_program
from pseudopost_py.modular.conditional import Conditionals
from pseudopost_py.modular.diagnosis import problems
from pseudopost_py.modular.inner import draw_all
from pseudopost_py.modular.plan import make_plan
from pseudopost_py.modular.propagation import Propagation
from pseudopost_py.modular.sharing import condition_on, evenly, select_draws
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import Source

_MOST_VALUES = 1 << 27


class Recipe(NamedTuple):
    """Module two as text and data, so that a result unpickles where there is no CmdStan."""

    source: Source
    data: dict[str, Any]
    seed: int
    shared: tuple[str, ...]
    method: str

    def program(self) -> Program:
        return load_program(self.source, self.data, self.seed)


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
        params: str | Sequence[str] | None = None,
        *,
        outer: int = 1000,
        inner: int = 400,
        executor: Executor | None = None,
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
        rng = np.random.default_rng([self.seed, 2])
        with single_threaded_blas(), self.recipe.program() as program:
            rows = self.conditionals(program, outer)
            own = [v for v in rows.program.parameters.variables if v not in self.recipe.shared]
            columns = rows.program.names.select(own if params is None else params)
            if len(rows) * inner * max(len(columns), rows.size) > _MOST_VALUES:
                raise InputError(
                    f"{len(rows)} × {inner} draws of {max(len(columns), rows.size)} values pass "
                    f"the limit of {_MOST_VALUES} in memory. Lower `outer` or `inner`."
                )
            values = rows.constrain(self.inner_draws(rows, inner, rng, executor), columns, rng)
            names = rows.program.names.take(columns)
        return Propagation(self.sample.frame(self.recipe.shared).iloc[rows.numbers], names, values)

    def conditionals(self, program: Program, most: int) -> Conditionals:
        """Return module two at up to `most` of the draws of φ."""
        rows, shared = evenly(len(self.sample), min(most, len(self.sample))), self.recipe.shared
        return condition_on(program, select_draws(self.sample, shared, rows), shared, rows)

    def inner_draws(
        self, rows: Conditionals, count: int, rng: np.random.Generator, executor: Executor | None
    ) -> Floats:
        """Return (rows, count, d) unconstrained draws of η."""
        inner, plan = draw_all(rows, make_plan(rows, self.recipe.method, rng), count, rng, executor)
        for problem in problems(inner, plan):
            warnings.warn(problem, PseudopostWarning, stacklevel=3)
        return inner.eta
