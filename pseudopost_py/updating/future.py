"""Leave-future-out cross-validation (Bürkner, Gabry & Vehtari 2020)."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.errors import ComputationError, InputError, check_count
from pseudopost_py.findings import Finding, concerning, note, warn, warning
from pseudopost_py.model import (
    DataLike,
    Model,
    ModelLike,
    ObservedLike,
    Program,
    Term,
    as_data,
    shape_difference,
)
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.importance import log_sum_exp, normalised
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.progress import stage
from pseudopost_py.results import (
    PSIS,
    STAN,
    Account,
    Hash,
    Options,
    Reportable,
    SamplerLike,
    hash_of,
)
from pseudopost_py.results.options import DEFAULT_DRAWS
from pseudopost_py.sampling import Density, Weights
from pseudopost_py.updating.result import draws_wanted
from pseudopost_py.updating.rows import Variables, row_axis
from pseudopost_py.updating.thresholds import ERROR_OF_A_FORECAST, FIRST_WINDOW, LONGEST_WINDOW


@dataclass(eq=False, repr=False)
class FutureValidation(Reportable):
    """The result of `leave_future_out`.

    Attributes
    ----------
    elpd, se, mcse : float
        The summed log predictive density, its standard error, and the Monte Carlo error of `elpd`.
    pointwise, table : pandas.DataFrame
        For each forecast: `seen` (the rows before it), `elpd`, `pareto_k`, and whether the model
        was `refit` there. At a refit, k is that of the weights which were given up.
    refits : int
        Fits after the first.
    """

    pointwise: pd.DataFrame
    ahead: int
    mcse: float
    findings: tuple[Finding, ...]
    inputs: Sequence[Hash]
    seed: int

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.pointwise

    @property
    def elpd(self) -> float:
        return float(self.pointwise.elpd.sum())

    @property
    def se(self) -> float:
        """The SE of `elpd`. Overlapping forecasts share rows, so their autocovariances count."""
        centred = self.pointwise.elpd.to_numpy() - self.pointwise.elpd.mean()
        count = len(centred)
        if count <= self.ahead:
            return np.nan
        shared = sum(centred[lag:] @ centred[:-lag] for lag in range(1, self.ahead))
        return float(
            np.sqrt((centred @ centred + 2 * max(shared, 0)) * count / (count - self.ahead))
        )

    @property
    def refits(self) -> int:
        return int(self.pointwise.refit.sum())

    @property
    def account(self) -> Account:
        forecasts = f"{len(self.pointwise)} forecasts, {self.ahead} ahead"
        lead = (
            f"ELPD {self.elpd:.2f} (SE {self.se:.2f}, Monte Carlo error {self.mcse:.2f}) from "
            f"{forecasts}, with {self.refits} refits"
        )
        sentence = (
            f"We scored {forecasts}, by approximate leave-future-out cross-validation "
            f"($buerkner2020), using {PSIS} and {self.refits} refits in {STAN}."
        )
        return Account("Leave-future-out cross-validation", lead, [sentence], {"Seed": self.seed})

    def hashes(self) -> Sequence[Hash]:
        return self.inputs

    def _printed(self) -> pd.DataFrame:
        """The forecasts that began a fit, since the rest may be thousands."""
        return self.pointwise[self.pointwise.refit | (self.pointwise.index == 0)]


def leave_future_out(
    *,
    model: ModelLike,
    data: DataLike,
    start: int,
    ahead: int = 1,
    rows: Variables | None = None,
    size: str | Sequence[str] | None = None,
    exact: bool = False,
    draws: int | None = None,
    observed: ObservedLike = None,
    name_lli: str | None = "log_lik",
    executor: Executor | None = None,
    sampler: SamplerLike = None,
    progress: bool = True,
    seed: int = 0,
) -> FutureValidation:
    """Score a time-series model by forecasts from its own past, refitting only when k is high.

    Parameters
    ----------
    model, data
        The program and the whole series, in time order. The terms of row t must be its log
        density given the earlier rows. The first few rows may have none.
    start
        How many rows the first fit sees.
    ahead
        How many rows each forecast covers, jointly.
    rows, size
        The variables with an entry per time, and the one with their number; see `split_data`.
    exact
        Refit before every forecast.
    observed, name_lli
        As for `adjust_pseudo_posterior`.
    draws, executor, sampler, progress, seed
        The shared options; see `Result`. `draws` are those of each fit, by default 4000.

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> y = np.random.default_rng(0).normal(size=40)
    >>> data = {"N": 40, "P": 1, "y": y, "prior_location": 0, "prior_scale": 2}
    >>> model = pp.bundled_model("autoregression")
    >>> len(pp.leave_future_out(model=model, data=data, size="N", start=20).pointwise)
    20
    """
    options = Options(None, draws, 0.9, executor, sampler, progress, seed)
    check_count("start", start, 1)
    check_count("ahead", ahead, 1)
    data = as_data(data)
    axis = row_axis(data, rows, size)
    if start + ahead > axis.length:
        raise InputError(
            f"`start` plus `ahead` is {start + ahead}, but there are {axis.length} rows."
        )
    with (
        options.working("Leave-future-out"),
        Model.open(model, data, None, observed, name_lli) as whole,
    ):
        series = _Series(whole, axis.length, lambda t: data | axis.take(np.arange(t)))
        result = _validate(series, start, ahead, exact, options)
    warn(result.findings)
    return result


class _Series:
    """The program on the whole series, and on its first rows."""

    def __init__(self, model: Model, length: int, head: Callable[[int], Mapping[str, Any]]) -> None:
        self.model, self.whole, self.length, self._head = model, model.program, length, head
        self.units = model.checked().pointwise
        self.skipped = length - self.units.size

    def until(self, seen: int) -> Program:
        program = self.model.on(self._head(seen), f"the first {seen} rows").program
        if program.parameters != self.whole.parameters:
            difference = shape_difference(program.parameters, self.whole.parameters)
            raise InputError(
                f"As the series grows, {difference}, so earlier draws cannot score later rows. "
                "Marginalise the latent states."
            )
        return program

    def log_lik(self, u: Floats, begin: int, end: int) -> Floats:
        """Return the (rows, draws) log densities of rows `begin` to `end`, counted from 0."""
        values = self.units.at(u, slice(begin - self.skipped, end - self.skipped)).T
        return np.where(np.isnan(values), -np.inf, values)

    def power(self, first: Program, seen: int, u: Floats) -> float:
        """Return the factor on `log_lik` in the target, once it proves to be a forecast density."""
        future = np.zeros(len(u))
        if 0 <= self.skipped <= seen:
            future = self.log_lik(u, seen, self.length).sum(axis=0)
        terms = [Term(self.whole, jacobian=False), Term(first, -1.0, jacobian=False)]
        gained = Density(terms).log_density(u)
        x, y = future - future.mean(), gained - gained.mean()
        same = np.array_equal(first.constrain(u), self.whole.constrain(u))
        if same and x @ x > 0 and np.abs(y - x * (x @ y) / (x @ x)).max() < 1e-6 * np.abs(y).max():
            return float(x @ y / (x @ x))
        raise InputError(
            f"The later units ({self.units.description}) are not what the later rows add to the "
            "target. There must be one a row: that row's density given the earlier ones. Nothing "
            "may be centred or bounded by a summary of the series, which would use the future."
        )


def _validate(
    series: _Series, start: int, ahead: int, exact: bool, options: Options
) -> FutureValidation:
    count, sampler = draws_wanted(options, DEFAULT_DRAWS), options.new_sampler()
    density = Density.of(series.until(start))
    run = sampler.sample(density, sampler.near(density), count)
    power = series.power(density.program, start, run.flat(count)[0][Model.rows_checked(count)])
    seen, stop, k = start, series.length - ahead + 1, np.nan
    tables, variance, findings = [], 0.0, []
    with stage("Forecast", stop - start) as advance:
        while True:
            findings += concerning(f"The fit to the first {seen} rows", run.findings())
            (u, lengths), until = run.flat(count), seen + 1 if exact else stop
            table, influence, failed = _forecasts(series, u, seen, until, ahead, power)
            table.loc[0, ["pareto_k", "refit"]] = k, seen > start
            tables.append(table)
            variance += (count * mcse_mean(influence[:, None], lengths)[0]) ** 2
            advance(len(table))
            if (seen := seen + len(table)) == stop:
                break
            # The last fit's chains and covariance are a good start for the next.
            density, k = Density.of(series.until(seen)), failed
            starts = density.feasible(run.end.starts, sampler.rng)
            run = sampler.sample(density, run.end._replace(starts=starts), count)
    pointwise = pd.concat(tables, ignore_index=True)
    if (mcse := float(np.sqrt(variance))) > max(1, ERROR_OF_A_FORECAST * len(pointwise) ** 0.5):
        text = f"The Monte Carlo error of the ELPD is {mcse:.2g}."
        findings.append(warning("noisy_elpd", text, "Raise `draws`."))
    findings.append(note("reading", series.model.summary()))
    inputs = [hash_of("model", series.whole.source), hash_of("data", series.whole)]
    return FutureValidation(pointwise, ahead, mcse, tuple(findings), inputs, options.seed)


def _forecasts(
    series: _Series, u: Floats, seen: int, stop: int, ahead: int, power: float
) -> tuple[pd.DataFrame, Floats, float]:
    """Forecast from one fit for as long as the weights can be trusted.

    Also return each draw's influence on the summed ELPD, and the k that ended the run.
    """
    ratios, influence, window, failed = np.zeros(len(u)), np.zeros(len(u)), FIRST_WINDOW, np.nan
    tables = []
    while seen < stop and np.isnan(failed):
        width = min(window, stop - seen)
        log_lik = series.log_lik(u, seen, seen + width + ahead - 1)
        running = ratios + power * np.vstack([np.zeros(len(u)), log_lik[:width].cumsum(axis=0)])
        weights = Weights.of(running[:-1])
        log_weights, k, high = weights.log_weights, weights.k, np.flatnonzero(~weights.trusted())
        good, failed = (high[0], k[high[0]]) if len(high) else (width, np.nan)
        lagged = [log_lik[lag : lag + good] for lag in range(ahead)]
        joint = log_weights[:good] + sum(lagged)
        if not np.isfinite(elpd := log_sum_exp(joint)).all():
            row = seen + np.isfinite(elpd).argmin() + 1
            raise ComputationError(
                f"No draw gives the forecast from row {row} a finite log density."
            )
        influence += (np.exp(normalised(joint)) - np.exp(log_weights[:good])).sum(axis=0)
        columns = {"seen": seen + np.arange(good), "elpd": elpd, "pareto_k": k[:good]}
        tables.append(pd.DataFrame(columns | {"refit": np.zeros(good, bool)}))
        ratios, seen, window = running[-1], seen + int(good), min(2 * window, LONGEST_WINDOW)
    return pd.concat(tables, ignore_index=True), influence, float(failed)
