"""`Posterior`: what the cut, semi-modular, updating and shard functions return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.draws.summary import summary_table
from pseudopost_py.errors import InputError
from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import covariance
from pseudopost_py.numerics.mcmc import ess, mcse_sd
from pseudopost_py.results.hashes import Hash, hash_of
from pseudopost_py.results.labels import Labels
from pseudopost_py.results.multiplicity import Sampled
from pseudopost_py.results.options import Params
from pseudopost_py.results.result import (
    STAN,
    Account,
    Functions,
    Result,
    check_covariance_size,
    evaluated,
)
from pseudopost_py.results.stated import percent, record_of
from pseudopost_py.results.wording import POSTERIOR_METHODS
from pseudopost_py.stan.names import Names

InheritedErrors = Callable[[Floats], tuple[Floats, Floats]]
"""From (draws, k) values to the noise and the bias that earlier steps left in each mean."""


@dataclass(eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """A `Result` whose draws are equally weighted. It is accepted wherever a fit is.

    Attributes
    ----------
    method : str
        What ran.
    diagnostics : dict
        Numbers and tables by name. `"mcse"` is `mcse_est` for every column of `draws`, and `"ess"`
        their effective sample size.
    """

    sample: Draws
    reported: Sequence[str]
    method: str
    diagnostics: dict[str, Any]
    findings: tuple[Finding, ...]
    title: str
    sentences: Sequence[str]
    inputs: Sequence[Hash]
    ci_level: float
    seed: int
    inherited: InheritedErrors | None = None
    labels: Labels = field(default_factory=Labels)
    bounds: Mapping[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.findings = tuple(sorted(self.findings, key=lambda each: each.severity != "note"))
        self.sample = replace(self.sample, coords={**self.sample.coords, **self.labels.coords})
        values, names = self.sample.values(self.sample.variables), list(self._named(self._all))
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = ess(np.nan_to_num(values), self.sample.chain_lengths)
            noise, bias = self.inherited(values) if self.inherited else (np.zeros(1), None)
            errors = np.hypot(values.std(axis=0, ddof=1) / np.sqrt(sizes), noise)
        self.diagnostics = self.diagnostics | {
            "mcse": pd.Series(errors, names, name="mcse_est"),
            "ess": pd.Series(sizes, names),
            "warnings": list(self.warnings),
        }
        if bias is not None:
            self.diagnostics["approximation_error"] = pd.Series(bias, names)

    @cached_property
    def draws(self) -> pd.DataFrame:
        return self._frame(self._all)

    @property
    def _all(self) -> Ints:
        return self.sample.names.select(self.sample.variables)

    def _columns(self, params: Params) -> Ints:
        names = self.sample.names
        return names.select(self.reported) if params is None else self.labels.select(params, names)

    def _named(self, columns: Ints) -> Names:
        return self.labels.of(self.sample.names.take(columns))

    def _frame(self, columns: Ints) -> pd.DataFrame:
        return pd.DataFrame(self.sample.store.columns(columns), columns=list(self._named(columns)))

    def columns_for(self, params: Params) -> list[str]:
        return list(self._named(self._columns(params)))

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.summary()

    def summary(self, params: Params = None) -> pd.DataFrame:
        """Return the rows of `table` for anything in `draws`."""
        columns = self._columns(params)
        values, names = self.sample.store.columns(columns), self.sample.names.take(columns)
        table = summary_table(self.labels.of(names), values, self.ci_level)
        table.attrs.update(
            ci_level=self.ci_level, **self.labels.attributes(names), **record_of(table)
        )
        return table

    def _to_test(self, params: Params, method: str | None) -> tuple[pd.DataFrame, Sampled]:
        draws, columns = self.as_draws(method), self._columns(params)
        bounds = [self.bounds.get(name, (-np.inf, np.inf)) for name in draws.names.take(columns)]
        sampled = Sampled(draws.store.columns(columns), np.ones(len(columns)), np.array(bounds).T)
        return self.summary(params).assign(df=np.inf, flag=""), sampled

    @property
    def monte_carlo_errors(self) -> pd.DataFrame:
        values, names = self.sample.values(self.reported), self.table["param"]
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = mcse_sd(values, self.sample.chain_lengths)
            if self.inherited:
                of_variance = self.inherited((values - values.mean(axis=0)) ** 2)[0]
                of_sd = of_variance / (2 * values.std(axis=0))
                errors = np.hypot(errors, np.nan_to_num(of_sd))
        of_means = self.diagnostics["mcse"][names].to_numpy()
        return pd.DataFrame({"param": names, "mcse_est": of_means, "mcse_se": errors})

    def as_draws(self, method: str | None = None) -> Draws:
        if method is not None:
            raise InputError("`method` chooses among the methods of an adjustment. Leave it out.")
        return self.sample

    def cov(self, method: str | None = None) -> pd.DataFrame:
        return self._covariance(None, method)

    def _covariance(self, params: Params, method: str | None) -> pd.DataFrame:
        self.as_draws(method)
        chosen = self._frame(self._columns(params))
        check_covariance_size(chosen.shape[1])
        return pd.DataFrame(covariance(chosen.to_numpy()), chosen.columns, chosen.columns)

    def derive(self, functions: Functions) -> Posterior:
        values, names = InMemory(evaluated(functions, self.draws.copy())), Names(functions)
        own: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(Posterior)}
        sample = replace(self.sample, names=names, store=values, coords={})
        own |= {"sample": sample, "reported": names, "labels": Labels(), "bounds": {}}
        return Posterior(**own)

    @property
    def account(self) -> Account:
        count, level = len(self.sample), percent(self.ci_level)
        summary = (
            f"The model was evaluated in {STAN}. We report the means, standard deviations and "
            f"{level} equal-tailed intervals of {count} draws."
        )
        return Account(
            f"{self.title} by {POSTERIOR_METHODS.get(self.method, self.method)}",
            f"{count} draws, {level} intervals",
            [*self.sentences, summary],
            {"Seed": self.seed, "Seed of Stan's transformed data": self.sample.seed},
        )

    def hashes(self) -> Sequence[Hash]:
        return [*self.inputs, hash_of("resulting draws", self.sample)]

    def details(self) -> Mapping[str, pd.DataFrame]:
        found = self.diagnostics.items()
        return {name.capitalize(): each for name, each in found if isinstance(each, pd.DataFrame)}
