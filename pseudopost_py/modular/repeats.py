"""`NestedPosterior`: draws of which several may have the same φ, and their Monte Carlo errors."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import pandas as pd

from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.results import Posterior
from pseudopost_py.results.result import Functions


def group_means(values: Floats, groups: Ints) -> Floats:
    """Return the mean row of each run of equal `groups`, which count up from 0."""
    counts = np.bincount(groups)
    means: Floats = np.add.reduceat(values, counts.cumsum() - counts) / counts[:, None]
    return means


class Repeats(NamedTuple):
    """The draw of φ behind each row, and the lengths of the chains that those draws came in."""

    groups: Ints
    chain_lengths: tuple[int, ...]

    def mcse(self, values: Floats) -> Floats:
        """Return the error of each mean, from the means at each φ: they hold η's noise too."""
        return mcse_mean(np.nan_to_num(group_means(values, self.groups)), self.chain_lengths)


@dataclass(eq=False, repr=False, kw_only=True)
class NestedPosterior(Posterior):
    """With `repeats`, more draws of η at the same φ do not count as more draws of φ."""

    repeats: Repeats | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repeats:
            names = self.diagnostics["mcse"].index
            values = self.sample.values(self.sample.variables)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                errors = self.repeats.mcse(values) + 0 * values.sum(axis=0)
                sizes = np.where(errors > 0, values.var(axis=0, ddof=1) / errors**2, len(values))
            self.diagnostics["mcse"] = pd.Series(errors, names, name="mcse_est")
            self.diagnostics["ess"] = pd.Series(sizes, names)

    @property
    def monte_carlo_errors(self) -> pd.DataFrame:
        table = super().monte_carlo_errors
        if self.repeats:
            values = self.sample.values(self.reported)
            sd = values.std(axis=0, ddof=1)
            of_variance = self.repeats.mcse((values - values.mean(axis=0)) ** 2)
            table["mcse_se"] = of_variance / (2 * np.where(sd > 0, sd, np.inf))
        return table

    def derive(self, functions: Functions) -> Posterior:
        derived = super().derive(functions)
        own = {each.name: getattr(derived, each.name) for each in fields(Posterior)}
        return NestedPosterior(**own, repeats=self.repeats) if self.repeats else derived
