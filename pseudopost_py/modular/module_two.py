"""`ModuleTwo`: a program with the division that says which of its parameters are η."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pseudopost_py.draws import Draws
from pseudopost_py.model import DataLike, Model, ModelLike, ModulePartition, Program, load_program
from pseudopost_py.model.model import POINTS
from pseudopost_py.model.suspects import observed_with
from pseudopost_py.modular.options import Division
from pseudopost_py.modular.sharing import condition_on
from pseudopost_py.numerics.arrays import Ints
from pseudopost_py.results import Options
from pseudopost_py.sampling import Density
from pseudopost_py.stan.source import as_source


class ModuleTwo(NamedTuple):
    """`partition` is the reading of a joint program, if the division names suspect outcomes."""

    program: Program
    division: Division
    partition: ModulePartition | None = None

    @property
    def shared(self) -> tuple[str, ...]:
        """The variables that module one fixes."""
        return self.partition.shared if self.partition else self.division.shared

    def shared_in(self, draws: Draws) -> tuple[str, ...]:
        """Return those to take from `draws`, which may lack what module two does not depend on."""
        if not self.partition:
            return self.shared
        involvement = self.partition.involvement
        needed = {*involvement.variables(self.partition.linked), *self.division.shared}
        found = tuple(name for name in self.shared if name in needed or name in draws.variables)
        return found or self.shared

    def given(self, draws: Draws, numbers: Ints | None = None) -> Density:
        """Return the conditional of η at each of module one's draws."""
        shared = self.shared_in(draws)
        if not self.partition:
            return condition_on(self.program, draws, shared, numbers)
        held = self.partition.held & self.partition.involvement.coordinates(shared)
        rows = condition_on(self.program, draws, shared, numbers, np.flatnonzero(held))
        return replace(rows, terms=[self.partition.joint(self.division.weight, ~held)])


@contextmanager
def open_module_two(
    model: ModelLike, data: DataLike | None, stan_seed: int, division: Division, options: Options
) -> Iterator[ModuleTwo]:
    """Read the program, and keep its evaluators running meanwhile."""
    if not division.suspect:
        with load_program(model, data, stan_seed) as program:
            yield ModuleTwo(program, division)
        return
    observed = observed_with(as_source(model), division.suspect, division.observed)
    with Model.open(model, data, stan_seed, observed) as opened:
        if options.sampler and options.sampler.get("inits") is not None:
            whole = Density.of(opened.program)
            opened.near(options.new_sampler(4).starts(whole, POINTS, jitter=0.1))
        yield ModuleTwo(
            opened.program, division, ModulePartition(opened, division.suspect, division.shared)
        )


def stan_seed(upstream: Draws | None, options: Options) -> int:
    """Return the seed of `transformed data`: module one's, so that both see the same data."""
    return options.seed if upstream is None or upstream.seed is None else upstream.seed
