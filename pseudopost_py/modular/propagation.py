"""`Propagation`: how module two's conditional posterior changes with φ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
lazy from scipy.stats import gaussian_kde

from pseudopost_py.errors import InputError, check_level
from pseudopost_py.findings import Finding
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.maps import principal_map
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.results import Account, Hash, Reportable
from pseudopost_py.stan.names import Names

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(eq=False, repr=False)
class Propagation(Reportable):
    """Draws of η at each of many draws of φ, as `ModularPosterior.propagation` returns them.

    Attributes
    ----------
    shared : pandas.DataFrame
        The draws of φ, indexed by their rows in the posterior's `draws`.
    names, values
        The quantities, and their (draws of φ, draws of η, quantities) values.
    moments : pandas.DataFrame
        `draw, param, mean, var, skew`: the conditional moments at each draw of φ, followed by a
        rough Monte Carlo error of each.
    variance, table : pandas.DataFrame
        `Var(η) = E[Var(η|φ)] + Var(E[η|φ])` as `total = within + between`, with the `share` that
        is due to φ and the Monte Carlo error of both parts.
    """

    shared: pd.DataFrame
    names: Names
    values: Floats
    findings: tuple[Finding, ...]
    inputs: Sequence[Hash]
    seed: int
    spellings: Mapping[str, Mapping[str, str]]

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.variance

    @cached_property
    def moments(self) -> pd.DataFrame:
        count = len(self.values)
        table = {"draw": np.repeat(self.shared.index, len(self.names)), "param": self.names * count}
        batches = np.array([_moments(part) for part in np.array_split(self.values, 4, axis=1)])
        errors = batches.std(axis=0, ddof=1) / np.sqrt(len(batches))
        labels = ["mean", "var", "skew", "mcse_mean", "mcse_var", "mcse_skew"]
        values = np.concatenate([_moments(self.values), errors]).reshape(len(labels), -1)
        return pd.DataFrame({**table, **dict(zip(labels, values, strict=True))})

    @cached_property
    def variance(self) -> pd.DataFrame:
        offsets = self.values - self.values.mean(axis=(0, 1))
        first, second = (half.mean(axis=1) for half in np.array_split(offsets, 2, axis=1))
        # The two halves' errors are independent, so their product is not inflated by them.
        between, count = first * second, len(first)
        within = (offsets**2).mean(axis=1) - between
        table = pd.DataFrame({"param": self.names, "within": within.mean(axis=0)})
        table["between"] = np.maximum(between.sum(axis=0) / (count - 1), 0)
        table["total"] = table["within"] + table["between"]
        table["share"] = table["between"] / table["total"]
        table["mcse_within"] = mcse_mean(within, [count])
        table["mcse_between"] = mcse_mean(between, [count])
        table.attrs.update(self.spellings)
        return table

    def covariance(self) -> Floats:
        """Return the (draws of φ, quantities, quantities) conditional covariance matrices."""
        return _covariances(self.values)

    def driver(self, param: str, by: str | None = None) -> str:
        """Return the shared scalar `by`, or else the one most correlated with E[param | φ]."""
        if by is not None:
            names = Names(self.shared.columns)
            return names[single(names, by)]
        means = self.values[..., single(self.names, param)].mean(axis=1)
        offsets = (self.shared - self.shared.mean()).to_numpy()
        lengths = np.linalg.norm(offsets, axis=0)
        slopes = (means - means.mean()) @ offsets / np.where(lengths > 0, lengths, 1)
        return str(self.shared.columns[np.abs(slopes).argmax()])

    def density(
        self, param: str, by: str | None = None, quantiles: Sequence[float] = QUANTILES
    ) -> pd.DataFrame:
        """Return kernel estimates of the conditional density at the `quantiles` of `by`.

        The columns are `draw, quantile, by, at, value, density`, where `at` is the value of `by`.
        """
        by, curves = self.driver(param, by), []
        for quantile, row in zip(quantiles, self._rows(by, quantiles), strict=True):
            draws = self.values[row, :, single(self.names, param)]
            if not np.ptp(draws) > 0:
                raise InputError(
                    f"`{param}` is constant given the shared values: it has no density."
                )
            # Within the range of the draws, so that the curve respects any bounds.
            grid = np.linspace(draws.min(), draws.max(), 200)
            curve = {"value": grid, "density": gaussian_kde(draws)(grid)}
            curves.append(self._labelled(row, quantile, by, curve))
        return pd.concat(curves, ignore_index=True)

    def ellipses(
        self,
        x: str,
        y: str,
        by: str | None = None,
        quantiles: Sequence[float] = QUANTILES,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """Return outlines of the conditional normal's χ² credible ellipses, for two scalars.

        The columns are `draw, quantile, by, at, x, y`.
        """
        radius = np.sqrt(-2 * np.log1p(-check_level(level)))
        angles = np.linspace(0, 2 * np.pi, 101)
        circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        pair = self.values[..., [single(self.names, x), single(self.names, y)]]
        by, outlines = self.driver(y, by), []
        for quantile, row in zip(quantiles, self._rows(by, quantiles), strict=True):
            outline = pair[row].mean(axis=0) + circle @ principal_map(_covariances(pair[[row]])[0])
            outlines.append(
                self._labelled(row, quantile, by, {"x": outline[:, 0], "y": outline[:, 1]})
            )
        return pd.concat(outlines, ignore_index=True)

    def _rows(self, by: str, quantiles: Sequence[float]) -> Ints:
        if not len(quantiles) or not all(0 <= quantile <= 1 for quantile in quantiles):
            raise InputError(f"`quantiles` must lie between 0 and 1; got {quantiles}.")
        order = np.argsort(self.shared[by].to_numpy(), kind="stable")
        return order[[round(quantile * (len(order) - 1)) for quantile in quantiles]]

    def _labelled(
        self, row: int, quantile: float, by: str, curve: dict[str, Floats]
    ) -> pd.DataFrame:
        labels = {"draw": self.shared.index[row], "quantile": quantile, "by": by}
        return pd.DataFrame({**labels, "at": self.shared[by].iloc[row], **curve})

    @property
    def account(self) -> Account:
        sentence = (
            "We split each posterior variance into the mean of its conditional variance and the "
            "variance of its conditional mean, given the shared variables ($frazier2025)."
        )
        lead = "{1} draws at each of {0} shared values".format(*self.values.shape)
        return Account("Propagation of uncertainty", lead, [sentence], {"Seed": self.seed})

    def hashes(self) -> Sequence[Hash]:
        return self.inputs


def single(names: Names, wanted: str) -> int:
    """Return the column of one scalar."""
    columns = names.select(wanted)
    if len(columns) > 1:
        raise InputError(
            f"`{wanted}` has {len(columns)} elements. Name one, like {names[columns[0]]}."
        )
    return int(columns[0])


def _moments(values: Floats) -> Floats:
    """Return the (3, draws of φ, quantities) means, variances and skewnesses."""
    mean = values.mean(axis=1)
    offsets = values - mean[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        skew = (offsets**2 * offsets).mean(axis=1) / (offsets**2).mean(axis=1) ** 1.5
    return np.array([mean, values.var(axis=1, ddof=1), skew])


def _covariances(values: Floats) -> Floats:
    offsets = values - values.mean(axis=1, keepdims=True)
    matrices: Floats = offsets.swapaxes(1, 2) @ offsets / (values.shape[1] - 1)
    return matrices
