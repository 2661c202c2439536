"""`AdjustedPosterior`: the table and draws of an adjustment, and what can be asked of them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.adjust.account import account_of, design_of, hashes_of, notes_of, warnings_of
from pseudopost_py.adjust.adjustment import AdjustedRows, Adjustment
from pseudopost_py.adjust.matrices import AdjustmentMatrices
from pseudopost_py.adjust.methods import IJ, Method
from pseudopost_py.adjust.wald import WaldTest, reference_for, wald_test
from pseudopost_py.draws import Draws, InMemory
from pseudopost_py.draws.summary import summary_table
from pseudopost_py.errors import (
    ComputationError,
    InputError,
    check_choice,
    check_count,
    listing,
    option,
)
from pseudopost_py.findings import Finding, warn, warning
from pseudopost_py.numerics.arrays import Bools, Floats, Ints
from pseudopost_py.numerics.maps import correlation, covariance, positive_part
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.results import Account, Hash, Params, Result
from pseudopost_py.results.multiplicity import Sampled
from pseudopost_py.results.result import Functions, check_covariance_size, table_attributes
from pseudopost_py.results.stated import record_of


class AdjustedPosterior(Result):
    """The `Result` of `PseudoPosterior.adjust`. It holds the fit's draws too.

    Methods are named by their label in the table. Where `method` is optional, the default is the
    first that is not `naive`.

    Attributes
    ----------
    table : pandas.DataFrame
        As from `adjust_pseudo_posterior`.
    draws : dict of pandas.DataFrame
        The adjusted draws of each method, a column per quantity.
    naive_draws : pandas.DataFrame
        The same quantities before the adjustment.
    ij_method : str or None
        The IJ that ran.
    unit_kind : {"unit", "group"}
        What has an influence: in a multilevel model, whole groups.
    H, J, V, Omega : pandas.DataFrame
        The default method's curvature, variance of the score, target covariance and map. With a
        model they are on Stan's unconstrained scale. `matrices` has those of any method.
    magnitude : float
        d / tr(H⁻¹ J): that of the estimator `magnitude` if it ran, or else the default method's.
    """

    def __init__(
        self,
        adjustment: Adjustment,
        grid: Sequence[Method],
        intervals: Sequence[str],
        left_out: Sequence[Finding] = (),
    ) -> None:
        self._adjustment, self._grid, self._intervals = adjustment, grid, intervals
        self.ci_level, self.seed = adjustment.choices.ci_level, adjustment.choices.seed
        self.unit_kind = adjustment.fit.unit_kind
        self._labels, in_stan = adjustment.quantities.labels, adjustment.quantities.names
        self._names, self._readable = (
            list(self._labels.of(in_stan)),
            self._labels.for_people(in_stan),
        )
        self._adjusted = [method for method in grid if method.estimator != "naive"]
        self._rows = {method: adjustment.rows(method) for method in grid}
        self.methods = {method.label(ci): method for method in grid for ci in intervals}
        self.ij_method = adjustment.estimators.ij_method if IJ in grid else None
        naive = adjustment.quantities.values.std(axis=0, ddof=1)
        parts = [self._part(method, ci, naive) for method in grid for ci in intervals]
        self.table = pd.DataFrame(
            {key: np.concatenate([p[key] for p in parts]) for key in parts[0]}
        )
        self.findings = tuple(adjustment.fit.findings)
        if self._adjusted:
            self.table.attrs["design"] = design_of(adjustment)
            readable = self.table.assign(param=self._readable * len(self.methods))
            self.findings += (
                *warnings_of(adjustment, readable),
                *notes_of(adjustment, self._adjusted, readable),
                *(replace(each, severity="note") for each in self._uncombinable(self._adjusted)),
            )
        self.findings += tuple(left_out)
        self.table.attrs.update(
            ij_method=self.ij_method, ci_level=self.ci_level, **record_of(self.table)
        )
        self.table.attrs.update(table_attributes(self.findings) | self._labels.attributes(in_stan))

    def _part(self, method: Method, ci: str, naive: Floats) -> dict[str, ArrayLike]:
        rows = self._rows[method]
        lo, hi = rows.wald if ci == "wald" else rows.quantile
        return {
            "method": [method.label(ci)] * len(naive),
            "param": self._names,
            "est": rows.est,
            "se": rows.se,
            "lo": lo,
            "hi": hi,
            "naive_se": naive,
            "mcse": rows.mcse,
            "flag": rows.flags,
            "df": rows.df,
        }

    def _sound(self, method: Method) -> Bools:
        sound: Bools = np.array(self._rows[method].flags) == ""
        return sound & ~self._adjustment.quantities.constant

    def _uncombinable(self, methods: Iterable[Method]) -> list[Finding]:
        """Say which of several sound quantities do not have the adjusted correlations."""
        alone = np.zeros(len(self._names), bool)
        for method in methods:
            alone |= self._rows[method].alone & (sound := self._sound(method)) & (sound.sum() > 1)
        text = (
            f"{listing(np.array(self._readable)[alone], 6)} could only be scaled alone, so their "
            "draws have the adjusted spread but the posterior's correlations."
        )
        advice = "For functions of several, use `derive`, `contrast` or `cov`, or take more draws."
        return [warning("scaled_alone", text, advice)] if alone.any() else []

    @cached_property
    def table_with_naive(self) -> pd.DataFrame:
        """The table, after the naive posterior's rows if it has none, as the plots show it."""
        if len(self._adjusted) < len(self._grid):
            return self.table
        naive = summary_table(self._names, self._adjustment.quantities.values, self.ci_level)
        naive = naive.assign(method="naive", naive_se=naive["se"], flag="")
        table = pd.concat([naive, self.table], ignore_index=True)
        table.attrs = self.table.attrs
        return table

    @cached_property
    def account(self) -> Account:
        flagged = self.table.loc[self.table["flag"] != "", "param"].nunique()
        return account_of(self._adjustment, self._adjusted, self._intervals, flagged)

    def hashes(self) -> Sequence[Hash]:
        return list(hashes_of(self._adjustment, self._adjusted))

    @property
    def monte_carlo_errors(self) -> pd.DataFrame:
        """For each row, `mcse_est` and `mcse_se`. The first is that of the naive draws' mean."""
        fit, quantities = self._adjustment.fit, self._adjustment.quantities
        of_means = np.tile(mcse_mean(quantities.values, fit.draws.chain_lengths), len(self.methods))
        return self.table[["method", "param"]].assign(mcse_est=of_means, mcse_se=self.table["mcse"])

    @cached_property
    def naive_draws(self) -> pd.DataFrame:
        return pd.DataFrame(self._adjustment.quantities.values, columns=self._names)

    @cached_property
    def draws(self) -> dict[str, pd.DataFrame]:
        warn(self._uncombinable(self._adjusted))
        return {
            label: pd.DataFrame(self._rows[method].draws, columns=self._names)
            for label, method in self.methods.items()
        }

    def label(self, method: str | None = None) -> str:
        """Return the label that `method` stands for; an unambiguous start is enough."""
        if method is None:
            return next(
                (name for name, m in self.methods.items() if m.estimator != "naive"),
                next(iter(self.methods)),
            )
        starting = [name for name in self.methods if name.startswith(f"{method}.")]
        unique = len({self.methods[name] for name in starting}) == 1
        return starting[0] if unique else check_choice("method", method, self.methods)

    def _chosen(self, method: str | None) -> tuple[Method, AdjustedRows]:
        found = self.methods[self.label(method)]
        return found, self._rows[found]

    def _columns(self, params: Params) -> Ints:
        names = self._adjustment.quantities.names
        return np.arange(len(names)) if params is None else self._labels.select(params, names)

    def columns_for(self, params: Params) -> list[str]:
        return [self._names[k] for k in self._columns(params)]

    def _to_test(self, params: Params, method: str | None) -> tuple[pd.DataFrame, Sampled]:
        label, columns = self.label(method), self._columns(params)
        rows, bounds = self._chosen(label)[1], self._adjustment.scale.bounds[:, columns]
        table = self.table[self.table["method"] == label].iloc[columns]
        return table, Sampled(
            rows.draws[:, columns], rows.widening[columns], bounds, label.endswith(".wald")
        )

    def as_draws(self, method: str | None = None) -> Draws:
        names, fitted = self._adjustment.quantities.names, self._adjustment.fit.draws
        chosen, rows = self._chosen(method)
        coords = {**fitted.coords, **self._labels.coords}
        draws = Draws(names, InMemory(rows.draws), fitted.chain_lengths, coords=coords)
        return replace(draws, origin="adjusted", findings=tuple(self._uncombinable([chosen])))

    def cov(self, method: str | None = None) -> pd.DataFrame:
        chosen, rows = self._chosen(method)
        check_covariance_size(len(self._names))
        matrix = covariance(rows.draws)
        if self._uncombinable([chosen]):
            sound = self._sound(chosen)
            with self._adjustment.fit.working():
                alone = self._adjustment.covariance_alone(chosen, sound)
            # Flagged quantities keep their posterior correlations with each other.
            matrix *= np.equal.outer(sound, sound)
            adjusted = correlation(positive_part(correlation(alone)))
            matrix[np.ix_(sound, sound)] = adjusted * np.outer(rows.se[sound], rows.se[sound])
        return pd.DataFrame(matrix, index=self._names, columns=self._names)

    def matrices(self, method: str | None = None) -> AdjustmentMatrices:
        """Return a method's `H`, `J`, `V` and `Omega`, which say what scale they are on.

        Examples
        --------
        >>> import pseudopost_py as pp
        >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
        >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
        >>> post = pp.PseudoPosterior(fit, model=model, data=data)
        >>> result = post.adjust(estimator=["ij", "sandwich"], bread="hessian_mle")
        >>> result.matrices("sandwich").V.loc["beta", "beta"].round(5).item()
        0.00482
        """
        chosen, rows = self._chosen(method)
        if chosen.estimator == "naive":
            raise InputError("`naive` adjusts nothing, so it has no matrices. Use `cov()`.")
        of_quantities = None if self._adjustment.fit.program else self.cov(method).to_numpy()
        return AdjustmentMatrices(self._adjustment, chosen, rows.draws, of_quantities)

    @property
    def H(self) -> pd.DataFrame:
        return self.matrices().H

    @property
    def J(self) -> pd.DataFrame:
        return self.matrices().J

    @property
    def V(self) -> pd.DataFrame:
        return self.matrices().V

    @property
    def Omega(self) -> pd.DataFrame:
        return self.matrices().Omega

    @property
    def magnitude(self) -> float:
        own = (label for label, method in self.methods.items() if method.estimator == "magnitude")
        return self.matrices(next(own, None)).magnitude

    def influence(self, method: str | None = None, params: Params = None) -> pd.DataFrame:
        """Return each unit's influence: about the estimate with it, less that without it.

        Rows are units, numbered from 1; where units are rows of the data, as those are. In a
        multilevel model they are the groups, numbered by their levels.
        """
        chosen = self._chosen(method)[0]
        if chosen.estimator == "naive":
            raise InputError(f"`naive` has no influences. Adjust with {option('estimator', 'ij')}.")
        columns = self._columns(params)
        with self._adjustment.fit.working():
            values = self._adjustment.influence(chosen, columns)
        index = pd.Index(self._adjustment.fit.unit_numbers, name=self.unit_kind)
        return pd.DataFrame(values, index, [self._names[k] for k in columns])

    def most_influential(self, count: int = 5, method: str | None = None) -> pd.DataFrame:
        """Return the `count` units or groups that move each quantity most, also in its SEs."""
        check_count("count", count, 1)
        influence, rows = self.influence(method), self._chosen(method)[1]
        values = influence.to_numpy()
        top = np.argsort(-np.abs(values), axis=0, kind="stable")[:count]
        moved, se = np.take_along_axis(values, top, axis=0), rows.se
        return pd.DataFrame(
            {
                "param": np.repeat(self._names, len(top)),
                self.unit_kind: influence.index.to_numpy()[top.T.ravel()],
                "influence": moved.T.ravel(),
                "in_se": (moved / np.where(se > 0, se, np.inf)).T.ravel(),
            }
        )

    def design_effects(self) -> pd.DataFrame:
        """Return `deff`, adjusted over naive variance, and the units or clusters behind it."""
        table = self.table
        units = [self._rows[method].effective_units for method in self.methods.values()]
        deff = (table["se"] / table["naive_se"]) ** 2
        return table[["method", "param"]].assign(
            deff=deff, effective_units=np.concatenate(units), flag=table["flag"]
        )

    def derive(self, functions: Functions) -> AdjustedPosterior:
        """Adjust functions of the quantities, by the same methods and with the same guards."""
        by_method = zip(*(rows.flags for rows in self._rows.values()), strict=True)
        adjusted = {
            key: (draws, self._rows[method].alone)
            for method in self._adjusted
            for key, draws in self._adjustment.for_deriving(method, self._rows[method]).items()
        }
        quantities = self._adjustment.quantities.derive(
            functions, [max(flags) for flags in by_method], adjusted
        )
        with self._adjustment.fit.working():
            adjustment = Adjustment(self._adjustment.estimators, quantities)
            result = AdjustedPosterior(adjustment, self._grid, self._intervals)
        warn(each for each in result.findings if each not in self.findings)
        return result

    def wald_test(
        self,
        params: Params = None,
        value: ArrayLike = 0.0,
        method: str | None = None,
    ) -> WaldTest:
        """Test that `params` (default: all) jointly equal `value`, by Hotelling's F.

        To test contrasts, call this on the result of `contrast`.
        """
        chosen, rows = self._chosen(method)
        names, columns = self._readable, self._columns(params)
        if flagged := [f"{names[k]} ({rows.flags[k]})" for k in columns if rows.flags[k]]:
            raise ComputationError(
                f"No test is valid for flagged quantities: {listing(flagged, 3)}."
            )
        if np.shape(value) not in {(), columns.shape}:
            raise InputError(
                f"`value` must be one number, or one for each of {len(columns)} quantities."
            )
        block = np.ix_(columns, columns)
        widening = rows.widening[columns]
        adjusted = self.cov(method).to_numpy()[block] * np.outer(widening, widening)
        df = rows.df[columns[0]]
        if len(columns) > 1 and chosen.estimator != "naive":
            with self._adjustment.fit.working():
                df, factor = reference_for(self._adjustment, chosen, rows, columns)
            adjusted *= factor
        naive = covariance(self._adjustment.quantities.values[:, columns])
        return wald_test(rows.est[columns] - np.asarray(value, dtype=float), adjusted, naive, df)
