"""Leave-future-out cross-validation (Bürkner, Gabry & Vehtari 2020)."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.errors import ComputationError, InputError
from pseudopost_py.findings import PseudopostWarning
from pseudopost_py.model.model import Model, ObservedLike
from pseudopost_py.model.sharing import shape_difference
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.blas import single_threaded_blas
from pseudopost_py.numerics.importance import k_threshold, log_sum_exp, normalised, psis
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.parallel import progress_bar
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import Program
from pseudopost_py.stan.source import ModelLike
from pseudopost_py.stan.target import Target, Term
from pseudopost_py.updating.all_data import fit_near
from pseudopost_py.updating.result import DEFAULT_DRAWS, Settings, check_count
from pseudopost_py.updating.sampling import Density, Sample, Sampler
from pseudopost_py.updating.split import Variables, row_axis

_FIRST_WINDOW = 32
_LONGEST_WINDOW = 1024


@dataclass(frozen=True, repr=False)
class FutureValidation:
    """The result of `leave_future_out`.

    Attributes
    ----------
    elpd, se, mcse : float
        The summed log predictive density, its standard error, and its Monte Carlo error.
    pointwise : pandas.DataFrame
        For each forecast: `seen` (the rows before it), `elpd`, `pareto_k`, and whether the model
        was `refit` there. At a refit, k is that of the weights which were given up.
    refits : int
        Fits after the first.
    """

    pointwise: pd.DataFrame
    ahead: int
    mcse: float
    notes: tuple[str, ...] = ()

    @property
    def elpd(self) -> float:
        return float(self.pointwise.elpd.sum())

    @property
    def se(self) -> float:
        """Overlapping forecasts share rows, so their autocovariances count too."""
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

    def __repr__(self) -> str:
        heading = (
            f"Leave-future-out ELPD {self.elpd:.2f} (SE {self.se:.2f}, Monte Carlo error "
            f"{self.mcse:.2f}): {len(self.pointwise)} forecasts {self.ahead} ahead, "
            f"{self.refits} refits"
        )
        return "\n".join([heading, *self.notes])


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

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> y = np.random.default_rng(0).normal(size=40)
    >>> data = {"N": 40, "P": 1, "y": y, "prior_location": 0, "prior_scale": 2}
    >>> model = pp.bundled_model("autoregression")
    >>> len(pp.leave_future_out(model=model, data=data, size="N", start=20).pointwise)
    20
    """
    settings = Settings(draws, executor=executor, seed=seed)
    check_count("start", start, 1)
    check_count("ahead", ahead, 1)
    data = as_data(data)
    axis = row_axis(data, rows, size)
    if start + ahead > axis.length:
        raise InputError(
            f"`start` plus `ahead` is {start + ahead}, but there are {axis.length} rows."
        )
    with single_threaded_blas(), Model.open(model, data, None, observed, name_lli) as whole:
        series = _Series(whole, axis.length, lambda t: data | axis.take(np.arange(t)))
        result = _validate(series, start, ahead, exact, draws or DEFAULT_DRAWS, settings.sampler())
        reading = whole.summary()
    for note in result.notes:
        warnings.warn(note, PseudopostWarning, stacklevel=2)
    return replace(result, notes=(*result.notes, reading))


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
        gained = Target(terms, constants=True).log_density(u, strict=False)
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
    series: _Series, start: int, ahead: int, exact: bool, count: int, sampler: Sampler
) -> FutureValidation:
    program, size = series.until(start), series.whole.size
    sample = fit_near(program, np.zeros(size), np.full(size, 2.0), count, sampler)
    power = series.power(program, start, sample.u[:: count // 16])
    seen, stop, k = start, series.length - ahead + 1, np.nan
    tables, variance, problems = [], 0.0, []
    with progress_bar("Forecasts", stop - start) as advance:
        while True:
            problems += sample.problems(f"The fit to the first {seen} rows")
            until = seen + 1 if exact else stop
            table, influence, failed = _forecasts(series, sample.u, seen, until, ahead, power)
            table.loc[0, ["pareto_k", "refit"]] = k, seen > start
            tables.append(table)
            variance += (count * mcse_mean(influence[:, None], sample.chain_lengths)[0]) ** 2
            advance(len(table))
            if (seen := seen + len(table)) == stop:
                break
            sample, k = _refit(series.until(seen), sample, sampler), failed
    pointwise = pd.concat(tables, ignore_index=True)
    if (mcse := float(np.sqrt(variance))) > max(1, 0.05 * len(pointwise) ** 0.5):
        problems.append(f"The Monte Carlo error of the ELPD is {mcse:.2g}. Raise `draws`.")
    return FutureValidation(pointwise, ahead, mcse, tuple(problems))


def _forecasts(
    series: _Series, u: Floats, seen: int, stop: int, ahead: int, power: float
) -> tuple[pd.DataFrame, Floats, float]:
    """Forecast from one fit for as long as k allows.

    Also return each draw's influence on the summed ELPD, and the k that ended the run.
    """
    ratios, influence, window, failed = np.zeros(len(u)), np.zeros(len(u)), _FIRST_WINDOW, np.nan
    tables = []
    while seen < stop and np.isnan(failed):
        width = min(window, stop - seen)
        log_lik = series.log_lik(u, seen, seen + width + ahead - 1)
        running = ratios + power * np.vstack([np.zeros(len(u)), log_lik[:width].cumsum(axis=0)])
        log_weights, k = psis(running[:-1])
        high = np.flatnonzero(k >= k_threshold(len(u)))
        good, failed = (high[0], k[high[0]]) if len(high) else (width, np.nan)
        joint = log_weights[:good] + sum(log_lik[lag : lag + good] for lag in range(ahead))
        if not np.isfinite(elpd := log_sum_exp(joint)).all():
            row = seen + np.isfinite(elpd).argmin() + 1
            raise ComputationError(
                f"No draw gives the forecast from row {row} a finite log density."
            )
        influence += (np.exp(normalised(joint)) - np.exp(log_weights[:good])).sum(axis=0)
        columns = {"seen": seen + np.arange(good), "elpd": elpd, "pareto_k": k[:good]}
        tables.append(pd.DataFrame(columns | {"refit": np.zeros(good, bool)}))
        ratios, seen, window = running[-1], seen + good, min(2 * window, _LONGEST_WINDOW)
    return pd.concat(tables, ignore_index=True), influence, float(failed)


def _refit(program: Program, last: Sample, sampler: Sampler) -> Sample:
    """Run NUTS again from the last fit, whose covariance is a good first guess."""
    density = Density.of(program)
    if not np.isfinite(density.at(last.end.points)).all():
        return fit_near(program, last.u.mean(axis=0), 2 * last.u.std(axis=0), len(last.u), sampler)
    return sampler.sample(density, last.end, len(last.u))
