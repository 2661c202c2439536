"""`AdjustedPosterior`: the table and draws of an adjustment, and what can be asked of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py import display
from pseudopost_py.adjust.adjustment import Adjustment, Rows
from pseudopost_py.adjust.flags import fit_notes
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.quantities import Function
from pseudopost_py.adjust.wald import WaldTest, wald_test
from pseudopost_py.draws.table import Draws, InMemory
from pseudopost_py.errors import ComputationError, InputError, check_choice, listing
from pseudopost_py.model.frame import MOST_DENSE
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import covariance, positive_part

NOISY = 0.1


class AdjustedPosterior:
    """What `PseudoPosterior.adjust` returns. It pickles, together with the fit's draws.

    Methods are named by their label in the table. Where `method` is optional, the default is the
    first that is not `naive`.

    Attributes
    ----------
    table : pandas.DataFrame
        As from `adjust_pseudo_posterior`.
    draws : dict of pandas.DataFrame
        The adjusted draws of each method, a column per quantity.
    ij_method : str or None
        The IJ that ran.
    warnings : tuple of str
        Problems with the sampling or with `log_lik`, and flagged rows.
    notes : tuple of str
        The warnings, then remarks on how the result was computed.
    """

    def __init__(
        self,
        adjustment: Adjustment,
        grid: Sequence[Method],
        intervals: Sequence[str],
        notes: Sequence[str] = (),
    ) -> None:
        self.adjustment, self._grid, self._intervals = adjustment, grid, intervals
        self.ci_level, self.seed = adjustment.options.ci_level, adjustment.options.seed
        self._names = list(adjustment.quantities.names)
        self._rows = {method: adjustment.rows(method) for method in grid}
        self.methods = {method.label(ci): method for method in grid for ci in intervals}
        self.ij_method = adjustment.ij_method if Method("ij") in grid else None
        naive = adjustment.quantities.values.std(axis=0, ddof=1)
        parts = [self._part(method, ci, naive) for method in grid for ci in intervals]
        self.table = pd.DataFrame(
            {key: np.concatenate([p[key] for p in parts]) for key in parts[0]}
        )
        self.warnings = (*adjustment.fit.problems, *self._warnings())
        self.notes = (*self.warnings, *notes, *self._remarks())
        self.table.attrs.update(ij_method=self.ij_method, notes=list(self.notes))

    def _part(self, method: Method, ci: str, naive: Floats) -> dict[str, ArrayLike]:
        rows = self._rows[method]
        lo, hi = rows.wald if ci == "wald" else rows.quantile
        return {
            "method": [method.label(ci)] * len(naive),
            "param": self._names,
            "est": rows.draws.mean(axis=0),
            "se": rows.draws.std(axis=0, ddof=1),
            "lo": lo,
            "hi": hi,
            "naive_se": naive,
            "mcse": rows.mcse,
            "flag": rows.flags,
        }

    def _warnings(self) -> list[str]:
        if all(method.estimator == "naive" for method in self._grid):
            return []
        notes, table = fit_notes(self.adjustment.evidence), self.table
        flagged = table["flag"].to_numpy() != ""
        if not notes and flagged.any():
            for flag, names in table[flagged].groupby("flag", sort=False)["param"]:
                notes.append(
                    f"Kept at least their posterior spread ({flag}): {listing(names.unique(), 6)}."
                )
        noisy = (table["mcse"].to_numpy() > NOISY * table["se"].to_numpy()) & ~flagged
        if noisy.any():
            notes.append(
                f"The Monte Carlo error is over {NOISY:.0%} of the SE for "
                f"{listing(table['param'][noisy].unique(), 6)}. Take more draws"
                + ("." if self.adjustment.fit.program else ", or pass `model=` and `data=`.")
            )
        if self.adjustment.repaired:
            notes.append(
                "The multi-way covariance had negative eigenvalues, which were set to zero."
            )
        return notes

    def _remarks(self) -> list[str]:
        adjustment, notes = self.adjustment, []
        adjusted = [method for method in self._grid if method.estimator != "naive"]
        notes += adjustment.fit.reading if adjusted else []
        if (
            self.ij_method == "debiased"
            and adjustment.fit.program
            and adjustment.options.ij_method == "auto"
        ):
            notes.append(
                f"The IJ is debiased, not gradient-corrected: {adjustment.jackknife.obstacle}."
            )
        if adjusted and abs((factor := adjustment.evidence.scale.value) - 1) > 1e-4:
            notes.append(
                f"The target multiplies the log-likelihood by {factor:.5g}, which is allowed for."
            )
        if not all(map(adjustment.is_joint, adjusted)):
            notes.append(
                "Each quantity was scaled alone, so the adjusted draws keep the posterior's "
                "correlations. For functions of several, use `derive`, `contrast` or `cov`."
            )
        return notes

    @cached_property
    def draws(self) -> dict[str, pd.DataFrame]:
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

    def _chosen(self, method: str | None) -> tuple[Method, Rows]:
        found = self.methods[self.label(method)]
        return found, self._rows[found]

    def as_draws(self, method: str | None = None) -> Draws:
        """Return one method's adjusted draws in the package's internal form."""
        names, fitted = self.adjustment.quantities.names, self.adjustment.fit.draws
        values = InMemory(self._chosen(method)[1].draws)
        return Draws(names, values, fitted.chain_lengths, origin="adjusted", coords=fitted.coords)

    def cov(self, method: str | None = None) -> pd.DataFrame:
        """Return the labelled covariance of the quantities; its diagonal is the squared `se`."""
        chosen, rows = self._chosen(method)
        if len(self._names) > MOST_DENSE:
            raise ComputationError(
                f"`cov` is limited to {MOST_DENSE} quantities; choose fewer `params`."
            )
        matrix = covariance(rows.draws)
        if not self.adjustment.is_joint(chosen):
            with self.adjustment.fit.working():
                alone = self.adjustment.covariance_alone(chosen)
            # Flagged quantities keep their posterior correlations with each other.
            sound = (np.array(rows.flags) == "") & ~self.adjustment.quantities.constant
            block, se = np.ix_(sound, sound), np.sqrt(np.diag(matrix)[sound])
            matrix *= np.equal.outer(sound, sound)
            matrix[block] = _correlation(positive_part(_correlation(alone[block]))) * np.outer(
                se, se
            )
        return pd.DataFrame(matrix, index=self._names, columns=self._names)

    def influence(self, method: str | None = None) -> pd.DataFrame:
        """Return each unit's influence: about the estimate with it, less that without it.

        Rows are units, numbered from 1; where units are rows of the data, as those are.
        """
        chosen = self._chosen(method)[0]
        if chosen.estimator == "naive":
            raise InputError('`naive` has no influences. Adjust with estimator="ij".')
        with self.adjustment.fit.working():
            values = self.adjustment.influence(chosen)
        units = self.adjustment.fit.units
        numbers = units.numbers if units else range(1, len(values) + 1)
        return pd.DataFrame(values, pd.Index(numbers, name="unit"), self._names)

    def most_influential(self, count: int = 5, method: str | None = None) -> pd.DataFrame:
        """Return the `count` units that move each quantity most, also in units of its SE."""
        influence, rows = self.influence(method), self._chosen(method)[1]
        values = influence.to_numpy()
        top = np.argsort(-np.abs(values), axis=0, kind="stable")[:count]
        moved, se = np.take_along_axis(values, top, axis=0), rows.draws.std(axis=0, ddof=1)
        return pd.DataFrame(
            {
                "param": np.repeat(self._names, len(top)),
                "unit": influence.index.to_numpy()[top.T.ravel()],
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

    def derive(self, functions: Mapping[str, Function]) -> "AdjustedPosterior":
        """Adjust functions of the quantities, by the same methods and with the same guards.

        Each takes a DataFrame of draws and returns one number a row, as in
        `{"odds ratio": lambda d: np.exp(d["beta[2]"])}`.
        """
        if not functions:
            raise InputError("Give at least one function, as a mapping from its name.")
        by_method = zip(*(rows.flags for rows in self._rows.values()), strict=True)
        quantities = self.adjustment.quantities.derive(
            functions, [max(flags) for flags in by_method]
        )
        with self.adjustment.fit.working():
            return AdjustedPosterior(self.adjustment.of(quantities), self._grid, self._intervals)

    def contrast(self, contrasts: Mapping[str, Mapping[str, float]]) -> "AdjustedPosterior":
        """Adjust linear combinations, as in `{"difference": {"alpha[1]": 1, "alpha[2]": -1}}`."""
        if not all(isinstance(weights, Mapping) for weights in contrasts.values()):
            raise InputError('Name each contrast: {"difference": {"a": 1, "b": -1}}.')
        return self.derive({name: partial(_combination, w) for name, w in contrasts.items()})

    def wald_test(
        self,
        params: str | Sequence[str] | None = None,
        value: ArrayLike = 0.0,
        method: str | None = None,
    ) -> WaldTest:
        """Test that `params` (default: all) jointly equal `value`; by F where clusters are few.

        To test contrasts, call this on the result of `contrast`.
        """
        chosen, rows = self._chosen(method)
        names = self.adjustment.quantities.names
        columns = np.arange(len(names)) if params is None else names.select(params)
        if flagged := [f"{names[k]} ({rows.flags[k]})" for k in columns if rows.flags[k]]:
            raise ComputationError(
                f"No test is valid for flagged quantities: {listing(flagged, 3)}."
            )
        if np.shape(value) not in {(), columns.shape}:
            raise InputError(
                f"`value` must be one number, or one for each of {len(columns)} quantities."
            )
        df = np.inf if chosen.estimator == "naive" else self.adjustment.kernel(chosen).df
        gap = rows.draws[:, columns].mean(axis=0) - np.asarray(value, dtype=float)
        return wald_test(gap, self.cov(method).to_numpy()[np.ix_(columns, columns)], df)

    @property
    def heading(self) -> str:
        draws, level = len(self.adjustment.fit.draws), 100 * self.ci_level
        jackknife = f", {self.ij_method} IJ" if self.ij_method else ""
        return f"Adjusted posterior: {draws} draws{jackknife}, {level:g}% intervals"

    def __repr__(self) -> str:
        return display.as_text(self.heading, self.table, self.notes)

    def _repr_html_(self) -> str:
        return display.as_html(self.heading, self.table, self.notes)


def _combination(weights: Mapping[str, float], draws: pd.DataFrame) -> Floats:
    return np.sum([w * draws[name.replace(" ", "")] for name, w in weights.items()], axis=0)  # type: ignore[no-any-return]


def _correlation(matrix: Floats) -> Floats:
    sd = np.sqrt(np.diag(matrix))
    return matrix / np.outer(sd, sd)  # type: ignore[no-any-return]
