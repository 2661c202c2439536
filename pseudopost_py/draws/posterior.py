"""`Posterior`: what the cut, semi-modular, updating and shard functions return."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from pseudopost_py import display
from pseudopost_py.draws.summary import summary_table
from pseudopost_py.draws.table import Draws


@dataclass(eq=False, repr=False, kw_only=True)
class Posterior:
    """Equally weighted draws, with the method that made them and its diagnostics.

    It is accepted wherever a fit is, and it pickles.

    Attributes
    ----------
    table : pandas.DataFrame
        `param, est, se, lo, hi`: mean, standard deviation and central `ci_level` interval.
    draws : pandas.DataFrame
        A column per scalar.
    method : str
        What ran.
    diagnostics : dict
        Numbers and tables by name; `"mcse"` is the Monte Carlo error of each `est`.
    notes : tuple of str
        The diagnostics in plain words.
    """

    sample: Draws
    method: str
    diagnostics: dict[str, Any]
    notes: tuple[str, ...] = ()
    ci_level: float = 0.9
    seed: int = 0

    @cached_property
    def draws(self) -> pd.DataFrame:
        return self.sample.frame(self.sample.variables)

    @cached_property
    def table(self) -> pd.DataFrame:
        return summary_table(list(self.draws.columns), self.draws.to_numpy(), self.ci_level)

    def as_draws(self) -> Draws:
        """Return the draws in the package's internal form."""
        return self.sample

    @property
    def heading(self) -> str:
        origin = self.sample.origin
        kind = {"update": "Updated", "shards": "Sharded"}.get(origin, origin.capitalize())
        return (
            f"{kind} posterior by {self.method}: {len(self.sample)} draws, "
            f"{100 * self.ci_level:g}% intervals"
        )

    def __repr__(self) -> str:
        return display.as_text(self.heading, self.table, self.notes)

    def _repr_html_(self) -> str:
        return display.as_html(self.heading, self.table, self.notes)
