"""`Result`: the calls that every family's result has. `Reportable` is the part without draws."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

import pseudopost_py  # `plot` and `report` are shorthand for its functions, loaded on first use.
from pseudopost_py.draws import Draws
from pseudopost_py.draws.to_arviz import to_arviz
from pseudopost_py.errors import ComputationError, InputError, listing
from pseudopost_py.findings import Finding, doubts
from pseudopost_py.model.frame import MOST_DENSE
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.results import display
from pseudopost_py.results.hashes import Hash
from pseudopost_py.results.labels import Labels
from pseudopost_py.results.multiplicity import Sampled
from pseudopost_py.results.options import Params
from pseudopost_py.results.tests import table_of_tests
from pseudopost_py.stan.names import Names

Functions = Mapping[str, Callable[[pd.DataFrame], Any]]

STAN = "Stan ($carpenter2017)"
PSIS = "Pareto-smoothed importance sampling ($vehtari2024)"


class Account(NamedTuple):
    """What a result says of how it was made.

    Attributes
    ----------
    title, lead
        Its heading.
    methods
        Sentences for a paper. `$key` cites a work in report/references.py.
    settings
        What is needed to repeat it, such as seeds, by name.
    remarks
        What only a report says, such as the checks that passed.
    ran_stan
        Whether the version of CmdStan matters to it.
    """

    title: str
    lead: str
    methods: Sequence[str] = ()
    settings: Mapping[str, object] = {}
    remarks: Sequence[str] = ()
    ran_stan: bool = True


class Reportable(ABC):
    """A table with findings, which prints in a terminal and in a notebook, and has a report."""

    findings: tuple[Finding, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A subclass either computes it here, or sets it."""
        raise NotImplementedError

    @property
    @abstractmethod
    def account(self) -> Account: ...

    def hashes(self) -> Sequence[Hash]:
        """Return the hashes of the inputs."""
        return ()

    def details(self) -> Mapping[str, pd.DataFrame]:
        """Return the further tables of the report, by heading."""
        return {}

    @property
    def heading(self) -> str:
        return ": ".join(filter(None, self.account[:2]))

    @property
    def notes(self) -> tuple[str, ...]:
        """Every finding, in words."""
        return tuple(map(str, self.findings))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings that are more than notes, in words."""
        return tuple(map(str, doubts(self.findings)))

    def summary(self, params: Params = None) -> pd.DataFrame:
        """Return the rows of `table` for some variables or elements."""
        return select_rows(self.table, params) if "param" in self.table else self.table

    def report(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the HTML report. `options` are those of `write_report`."""
        pseudopost_py.write_report(self, path, **options)

    def _printed(self) -> pd.DataFrame:
        return self.table

    def __repr__(self) -> str:
        return display.as_text(self.heading, self._printed(), self.notes)

    def _repr_html_(self) -> str:
        return display.as_html(self.heading, self._printed(), self.notes)


class Result(Reportable):
    """An adjusted, cut, semi-modular, updated or sharded posterior. It pickles.

    Attributes
    ----------
    table : pandas.DataFrame
        `param, est, se, lo, hi`, a row for each of `params`. An adjustment has more columns.
    draws : pandas.DataFrame
        A column per scalar. An adjustment has one such table for each method, by its label.
    findings : tuple of Finding
        All that the method has to say. `notes` has them in words, and `warnings` the grave ones.
    monte_carlo_errors : pandas.DataFrame
        For each row of `table`: `mcse_est`, how far `est` would move with another seed, and
        `mcse_se`, how far `se` would.

    Notes
    -----
    These options mean the same in every function that takes them.

    params
        The rows of the table, in order: variables, elements, labels or patterns, such as
        `["alpha", "Sigma[1,2]", "b_*"]`.
    labels
        What to call them: a name, or a name for each element, as in
        `{"b": ["age", "dose"], "sigma": "residual sd"}`. A fit from ArviZ has its coordinates.
    draws, ci_level, seed
        How many draws to return, the level of the intervals, and what fixes all random numbers.
    executor
        A `concurrent.futures.Executor` or a Dask client. Default: this machine's cores.
    sampler
        Settings for NUTS: `chains`, `iter_warmup`, `adapt_delta`, `max_treedepth` and `inits`.
    progress
        Whether work that passes a few seconds shows a line on stderr.

    Examples
    --------
    >>> from pseudopost_py.examples.hpv import hpv_cut
    >>> hpv_cut().contrast({"sum": {"eta[1]": 1, "eta[2]": 1}}).table.est.round().item()
    12.0
    """

    ci_level: float
    seed: int

    @property
    @abstractmethod
    def monte_carlo_errors(self) -> pd.DataFrame: ...

    @abstractmethod
    def as_draws(self, method: str | None = None) -> Draws:
        """Return the draws in the package's internal form."""

    @abstractmethod
    def cov(self, method: str | None = None) -> pd.DataFrame:
        """Return the quantities' labelled covariance, with `se` squared on its diagonal."""

    @abstractmethod
    def derive(self, functions: Functions) -> Result:
        """Return the result for functions of the quantities.

        Each takes a DataFrame of draws and returns one number a row, as in
        `{"odds ratio": lambda d: np.exp(d["beta[2]"])}`.
        """

    def contrast(self, contrasts: Mapping[str, Mapping[str, float]]) -> Any:
        """Derive linear combinations, as in `{"difference": {"alpha[1]": 1, "alpha[2]": -1}}`."""
        if not isinstance(contrasts, Mapping) or not all(
            isinstance(weights, Mapping) and all(isinstance(w, Real) for w in weights.values())
            for weights in contrasts.values()
        ):
            raise InputError(
                'Name each contrast and its weights: {"difference": {"a": 1, "b": -1}}.'
            )
        found = {name: self._by_column(name, weights) for name, weights in contrasts.items()}
        return self.derive({name: partial(_combination, w) for name, w in found.items()})

    def _by_column(self, contrast: str, weights: Mapping[str, float]) -> list[tuple[str, float]]:
        """Return each weight with its column of the draws, however the user spelt that."""
        pairs = []
        for name, weight in weights.items():
            try:
                columns = self.columns_for(name)
            except InputError as error:
                raise InputError(
                    f"{contrast!r} uses {name!r}, which is not among the result's. {error}"
                ) from None
            if len(columns) > 1:
                raise InputError(
                    f"A contrast weights single quantities, but {name!r} is {listing(columns, 4)}."
                )
            pairs.append((columns[0], weight))
        return pairs

    @abstractmethod
    def columns_for(self, params: Params) -> list[str]:
        """Return the columns of `draws` that `params` means."""

    def tests(
        self,
        null: ArrayLike | Mapping[str, float] = 0,
        multiplicity: str = "holm",
        *,
        params: Params = None,
        method: str | None = None,
        alpha: float | None = None,
    ) -> pd.DataFrame:
        """Test each quantity against `null`, two-sided, and allow for the number of tests.

        Parameters
        ----------
        null
            One value, or one for each quantity: in their order, or by name.
        multiplicity : {"holm", "fdr", "simultaneous", "none"}
            `"holm"` controls the chance of any false rejection, and `"simultaneous"` does so with
            the quantities' correlations. `"fdr"` controls the share of rejections that are false.
        params
            The family of tests. Default: every row of the table.
        method
            For an adjustment. Default: the first that is not `naive`.
        alpha
            The level for `reject`. Default: 1 − `ci_level`, which goes with the intervals.

        Returns
        -------
        pandas.DataFrame
            `param, est, se, null, statistic, df, p_value, p_adjusted, reject, flag`. A flagged
            quantity is not tested, and does not count in the family.

        Examples
        --------
        >>> from pseudopost_py.examples.ptsd import analyse
        >>> analyse().result.tests(params="beta").reject.tolist()
        [True]
        """
        rows, sampled = self._to_test(params, method)

        def covariance() -> pd.DataFrame:
            return self._covariance(params, method)

        level = round(1 - self.ci_level, 12) if alpha is None else alpha
        return table_of_tests(
            rows, sampled, covariance, self._in_order(null, rows), multiplicity, level, self.seed
        )

    def _in_order(self, null: Any, rows: pd.DataFrame) -> Any:
        """Match null values that are given by name to the rows."""
        is_named = isinstance(null, pd.Series) and null.index.dtype.kind != "i"
        if not (is_named or isinstance(null, Mapping)):
            return null
        values = {column: x for name, x in null.items() for column in self.columns_for(str(name))}
        if missing := [name for name in rows["param"] if name not in values]:
            raise InputError(f"`null` has no value for {listing(missing)}. Narrow `params`.")
        return [values[name] for name in rows["param"]]

    @abstractmethod
    def _to_test(self, params: Params, method: str | None) -> tuple[pd.DataFrame, Sampled]:
        """Return one method's rows of the table, and what else their tests need."""

    def _covariance(self, params: Params, method: str | None) -> pd.DataFrame:
        """Return the covariance of at least these quantities."""
        return self.cov(method)

    def to_arviz(self, method: str | None = None) -> Any:
        """Return the draws in ArviZ's form; see the function `to_arviz`."""
        return to_arviz(self, method)

    def plot(self, params: Params = None, **options: Any) -> Axes:
        """Plot the estimates and intervals. `options` are those of `plot_intervals`."""
        return pseudopost_py.plot_intervals(self, params, **options)


def select_rows(table: pd.DataFrame, params: Params) -> pd.DataFrame:
    """Return the rows of variables or elements, in the order asked, within each method."""
    if params is None:
        return table
    shown, stan = Names(table["param"].unique()), table.attrs.get("stan_names", {})
    names = Names(stan.get(name, name) for name in shown)
    columns = Labels.of_table(table).select(params, names)
    rank = {name: at for at, name in enumerate(shown.take(columns))}
    if not rank:
        raise InputError("`params` is empty. Name a variable, or leave it out for all.")
    table = table[table["param"].isin(rank)]
    group = pd.factorize(table["method"])[0] if "method" in table else np.zeros(len(table))
    return table.iloc[np.lexsort((table["param"].map(rank), group))]


def evaluated(functions: Functions, draws: pd.DataFrame) -> Floats:
    """Return the (draws, functions) values of the functions that a user gave to `derive`."""
    if not isinstance(functions, Mapping) or not functions:
        raise InputError("Give at least one function, as a mapping from its name.")
    columns = []
    for name, function in functions.items():
        try:
            columns.append(np.asarray(function(draws), dtype=float))
        except KeyError as error:
            raise InputError(
                f"{name!r} uses {error}, which is not among the result's: {listing(draws.columns)}."
            ) from None
        if (shape := columns[-1].shape) != (len(draws),):
            raise InputError(f"{name!r} must give one number for each draw; got shape {shape}.")
    return np.column_stack(columns)


def table_attributes(findings: Sequence[Finding]) -> dict[str, Any]:
    """Return the findings as the `attrs` of a bare table, which pandas needs to be plain data."""
    return {"notes": list(map(str, findings)), "findings": list(map(asdict, findings))}


def check_covariance_size(quantities: int) -> None:
    if quantities > MOST_DENSE:
        raise ComputationError(
            f"`cov` is limited to {MOST_DENSE} quantities; choose fewer `params`."
        )


def _combination(weights: Sequence[tuple[str, float]], draws: pd.DataFrame) -> Any:
    return sum(weight * draws[name] for name, weight in weights)
