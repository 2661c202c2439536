"""`Adjustment`: one set of options applied to one set of quantities."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from pseudopost_py.adjust import mapping
from pseudopost_py.adjust.dependence import Dependence, Kernel, independent, kernel_for
from pseudopost_py.adjust.estimate import Estimate, Variances
from pseudopost_py.adjust.flags import Guard
from pseudopost_py.adjust.jackknife import Jackknife
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.adjust.sandwich import Sandwich
from pseudopost_py.draws.summary import central_interval
from pseudopost_py.errors import ComputationError, option
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.mcmc import mcse_sd


@dataclass(frozen=True)
class Choices:
    """The choices that hold for every method in a table."""

    ci_level: float
    ij_method: str
    score_draws: int
    dependence: Dependence | None
    keep_prior: bool
    seed: int


class AdjustedRows(NamedTuple):
    """One method's draws, the Monte Carlo errors of their SEs, the flags and the intervals."""

    draws: Floats
    mcse: Floats
    flags: list[str]
    quantile: Floats
    wald: Floats
    effective_units: Floats


class Adjustment:
    """Chooses each method's route, and keeps flagged quantities at their posterior spread."""

    def __init__(
        self, jackknife: Jackknife, sandwich: Sandwich, choices: Choices, quantities: Quantities
    ) -> None:
        self.jackknife, self.sandwich, self.choices = jackknife, sandwich, choices
        self.quantities, self.evidence, self.fit = quantities, jackknife.evidence, jackknife.fit
        self.repaired = False
        self._estimates: dict[Method, Estimate | None] = {}

    def of(self, quantities: Quantities) -> "Adjustment":
        """Return the same adjustment of other quantities."""
        other = Adjustment(self.jackknife, self.sandwich, self.choices, quantities)
        other._estimates = self._estimates
        return other

    @cached_property
    def ij_method(self) -> str:
        """The IJ that runs."""
        asked = self.choices.ij_method
        if asked == "gradient" and (obstacle := self.jackknife.obstacle):
            raise ComputationError(
                f"{option('ij_method', 'gradient')} is not valid here: {obstacle}.",
                f"Use {option('ij_method', 'auto')}.",
            )
        if asked != "auto":
            return asked
        return "gradient" if self.fit.program and not self.jackknife.obstacle else "debiased"

    @cached_property
    def design(self) -> Kernel:
        log_lik = self.fit.log_lik
        return kernel_for(self.choices.dependence, log_lik.shape, log_lik.name, self.fit.units)

    def kernel(self, method: Method) -> Kernel:
        """Return W. For independent units the jackknife alone has the factor n / (n − 1)."""
        design, units = self.design, self.fit.log_lik.units
        if (
            self.choices.dependence is None
            and method.estimator == "ij"
            and self.ij_method != "score"
        ):
            return independent(units / (units - 1))
        return design

    def estimate(self, method: Method) -> Estimate | None:
        """Return V for the parameters, or None for an IJ that takes each quantity alone."""
        if method not in self._estimates:
            self._estimates[method] = self._estimate(method)
        return self._estimates[method]

    def _estimate(self, method: Method) -> Estimate | None:
        choices, kernel = self.choices, self.kernel(method)
        if method.estimator != "ij" or self.ij_method == "score":
            pieces = method if method.bread else Method("ij", "mean", "score_avg")
            return self.sandwich.estimate(pieces, kernel, choices.score_draws, choices.keep_prior)
        if self.ij_method == "debiased" or not self.fit.joint:
            return None
        run = self.jackknife.gradient if self.ij_method == "gradient" else self.jackknife.proxy
        estimate = run(kernel)
        if choices.keep_prior:  # C H₀ C, with C = I in the frame.
            return estimate._replace(covariance=estimate.covariance + self.sandwich.prior_curvature)
        return estimate

    def is_joint(self, method: Method) -> bool:
        """Say whether the adjusted draws have the adjusted correlations too."""
        return method.estimator == "naive" or (self.fit.joint and self.estimate(method) is not None)

    @cached_property
    def _unbounded(self) -> mapping.Unbounded:
        return mapping.Unbounded(self.quantities)

    @cached_property
    def _guard(self) -> Guard:
        return Guard(self.evidence, self.quantities)

    def _map(self, method: Method, widen: float) -> mapping.Mapped:
        """Return the adjusted draws; `widen` is the ratio of the t quantile to the normal's."""
        fit, kernel, estimate = self.fit, self.kernel(method), self.estimate(method)
        if estimate is None:
            found = self.jackknife.variances(
                self._unbounded.centred, kernel, self.ij_method == "debiased"
            )
            return mapping.map_alone(fit, self._unbounded, self._with_prior(found), None, widen)
        if fit.joint:
            values = np.linalg.eigvalsh(estimate.covariance)
            self.repaired |= bool(values[0] < -1e-8 * values[-1])
            return mapping.map_jointly(fit, self.quantities, estimate, kernel, widen, method)
        loadings = self._unbounded.loadings(fit)
        found = mapping.linearised(estimate, loadings, kernel, len(fit.draws))
        return mapping.map_alone(
            fit, self._unbounded, found, mapping.source_variances(estimate, loadings), widen
        )

    def _with_prior(self, found: Variances) -> Variances:
        """Add (C H₀ C)_kk, which here can come only from the draws."""
        if not self.choices.keep_prior:
            return found
        guard, posterior = self._guard, self._unbounded.variance
        return found._replace(
            variance=found.variance + np.clip(guard.share, 0, 1) * posterior,
            other_error=np.hypot(found.other_error, guard.share_error * posterior),
        )

    def _critical(self, df: float) -> float:
        tail = (1 + self.choices.ci_level) / 2
        return float(special.stdtrit(df, tail) if np.isfinite(df) else special.ndtri(tail))

    def _wald(self, draws: Floats, df: float) -> Floats:
        reach = self._critical(df) * draws.std(axis=0, ddof=1)
        ends: Floats = np.clip(
            draws.mean(axis=0) + np.outer([-1, 1], reach), *self.quantities.limits
        )
        return ends

    def rows(self, method: Method) -> AdjustedRows:
        """Run one method."""
        naive, level = self.quantities.values, self.choices.ci_level
        if method.estimator == "naive":
            error, interval = (
                mcse_sd(naive, self.fit.draws.chain_lengths),
                central_interval(naive, level),
            )
            blank = [""] * len(error)
            return AdjustedRows(
                naive, error, blank, interval, self._wald(naive, np.inf), error * np.nan
            )
        df = self.kernel(method).df
        mapped = self._map(method, self._critical(df) / self._critical(np.inf))
        constant = self.quantities.constant
        ratio = mapped.values.var(axis=0) / np.where(constant, np.inf, naive.var(axis=0))
        flags = self._guard.flags(mapped.found, ratio * (mapped.found.variance > 0))
        flagged = np.array(flags) != ""
        kept = constant | (flagged & (ratio <= 1))
        draws, mcse = mapped.values, mapped.error
        quantile = central_interval(mapped.widened, level)
        if kept.any():
            draws = np.where(kept, naive, draws)
            mcse[kept] = mcse_sd(naive[:, kept], self.fit.draws.chain_lengths)
        if (guarded := flagged | constant).any():
            posterior = central_interval(naive[:, guarded], level)
            both = np.stack([posterior, np.where(kept[guarded], posterior, quantile[:, guarded])])
            quantile[:, guarded] = both[:, 0].min(axis=0), both[:, 1].max(axis=0)
        return AdjustedRows(
            draws, mcse, flags, quantile, self._wald(draws, df), mapped.found.effective_units
        )

    def influence(self, method: Method, columns: Ints) -> Floats:
        """Return how far each unit, given more weight, moves these quantities: (units, k)."""
        estimate, values = self.estimate(method), self.quantities.values[:, columns]
        if estimate is None:
            influence = self.jackknife.influence(values - values.mean(axis=0))
        elif self.fit.joint:
            influence = estimate.influence @ mapping.regression_loadings(self.fit, values)
        else:  # From the unbounded scale back to the quantities' unbounded.
            back = values.std(axis=0, ddof=1) / np.sqrt(self._unbounded.variance[columns])
            influence = estimate.influence @ self._unbounded.loadings(self.fit)[:, columns] * back
        return self.kernel(method).centred(influence)

    def covariance_alone(self, method: Method) -> Floats:
        """Return V, on the unbounded scale, for quantities that were scaled one at a time."""
        unbounded = self._unbounded
        if estimate := self.estimate(method):
            loadings = unbounded.loadings(self.fit)
            return loadings.T @ estimate.covariance @ loadings
        found = self.jackknife.covariance(
            unbounded.centred, self.kernel(method), self.ij_method == "debiased"
        )
        if self.choices.keep_prior:
            root = unbounded.centred * np.sqrt(np.clip(self._guard.share, 0, 1))
            found += root.T @ root / (len(root) - 1)
        return found
