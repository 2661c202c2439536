"""`Estimators`: each method's corrected covariance under one set of choices."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.correction import Correction, Leverages
from pseudopost_py.adjust.designs import Dependence, Kernel
from pseudopost_py.adjust.estimate import Estimate, Variances
from pseudopost_py.adjust.jackknife import Jackknife, explained_by
from pseudopost_py.adjust.methods import IJ, Method
from pseudopost_py.adjust.model_variance import ModelVariance, satterthwaite_df
from pseudopost_py.adjust.one_factor import by_one_factor, scaled_variances
from pseudopost_py.adjust.refits import refitted_shifts
from pseudopost_py.adjust.sandwich import Sandwich
from pseudopost_py.errors import ComputationError, option
from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Floats
from pseudopost_py.numerics.maps import positive_part, quadratic_forms, with_variances


@dataclass(frozen=True)
class Choices:
    """The choices that hold for every method in a table."""

    dependence: Dependence | None = None
    ci_level: float = 0.9
    ij_method: str = "auto"
    correction: str = "auto"
    score_draws: int = 1
    keep_prior: bool = False
    seed: int = 0


class Spread(NamedTuple):
    """The sampling variance of each of k quantities, and what the table and its flags need.

    Attributes
    ----------
    variance, df
        What the `se` rests on. The interval follows `interval_variance` and `interval_df` instead,
        if they make it wider.
    plain, unclustered
        The variance without a small-sample correction, and without the design either.
    noise, other_error, explained
        As in `Variances`, with errors relative to the variance.
    support, decided
        As in `Corrected`.
    """

    variance: Floats
    df: Floats
    interval_variance: Floats
    interval_df: Floats
    plain: Floats
    unclustered: Floats
    noise: Floats
    other_error: Floats
    explained: Floats
    support: Floats
    decided: Floats


class Estimators:
    """Runs each method once, whichever quantities are reported."""

    def __init__(self, jackknife: Jackknife, sandwich: Sandwich, choices: Choices) -> None:
        self.jackknife, self.sandwich, self.choices = jackknife, sandwich, choices
        self.evidence, self.fit = jackknife.evidence, jackknife.fit
        self.repaired = False
        self._estimates: dict[tuple[Method, str, bool], Estimate] = {}
        self._refits: dict[bool, Floats | None] = {}
        self.corrections: dict[Method, Correction] = {}
        self._of_axes: dict[Method, Spread] = {}
        self._covariances: dict[Method, Floats] = {}

    @cached_property
    def default(self) -> Estimators:
        """The same with the default choices. Its IJ decides the flags of every method."""
        choices = replace(self.choices, ij_method="auto", correction="auto", keep_prior=False)
        if choices == self.choices:
            return self
        other = Estimators(self.jackknife, self.sandwich, choices)
        other.design, other.leverages = self.design, self.leverages
        other._estimates, other._refits = self._estimates, self._refits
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
        return self.evidence.kernel(self.choices.dependence)

    @cached_property
    def _model_variance(self) -> ModelVariance | None:
        return self.evidence.model_variance(self.design)

    @cached_property
    def leverages(self) -> Leverages:
        return Leverages(self.evidence, self.design)

    def is_from_draws(self, method: Method) -> bool:
        """Say whether a method's influences are covariances with `log_lik`, and not scores."""
        return method == IJ and self.ij_method != "score"

    def is_debiased(self, method: Method) -> bool:
        return method == IJ and self.ij_method == "debiased"

    def is_proxy(self, method: Method) -> bool:
        """Under every other method, a quantity's own influence is debiased."""
        return method == IJ and self.ij_method == "proxy"

    def correction(self, method: Method) -> Correction:
        """Return a method's estimate and W, with their correction."""
        if method not in self.corrections:
            kernel = self.design
            if kernel.kind == "units" and self.is_from_draws(method):
                count = self.fit.log_lik.units if kernel.sizes is None else kernel.sizes.sum()
                kernel = kernel.times(count / (count - 1))
            as_in_r = kernel.kind == "units" and (
                method != IJ or self.ij_method in ("proxy", "score")
            )
            key = method, self.ij_method if method == IJ else "", self.choices.keep_prior
            if key not in self._estimates:
                estimate, kept = self._estimate(method, kernel), self._model_variance
                self._estimates[key] = kept.added_to(estimate) if kept else estimate
            estimate = self._repaired(self._estimates[key])
            if method.estimator == "magnitude":
                scaled = by_one_factor(estimate, self.fit.z)
                found = Correction(self.leverages, kernel, scaled, None, as_in_r)
            else:
                asked, refits = self.choices.correction, self._refitted(method)
                found = Correction(self.leverages, kernel, estimate, asked, as_in_r, refits)
            self.corrections[method] = found
        return self.corrections[method]

    def _refitted(self, method: Method) -> Floats | None:
        """Return the replicates' shifts, if the method's estimate is in the fit's frame."""
        replicates = self.design.replicates
        if not replicates or (self.is_from_draws(method) and not self.fit.joint):
            return None
        if (key := method.bread == "hessian_mle") not in self._refits:
            self._refits[key] = refitted_shifts(self.sandwich, method.bread, replicates)
        return self._refits[key]

    def _estimate(self, method: Method, kernel: Kernel) -> Estimate:
        choices = self.choices
        if not self.is_from_draws(method):
            pieces = method if method.bread else Method("ij", "hessian_mean", "score_avg")
            return self.sandwich.estimate(pieces, kernel, choices.score_draws, choices.keep_prior)
        if self.ij_method == "gradient":
            estimate = self.jackknife.gradient(kernel)
        else:
            estimate = self.jackknife.from_covariances(kernel, self.is_debiased(method))
        if choices.keep_prior and self._has_prior_curvature(method):  # C H₀ C, with C = I.
            return estimate._replace(covariance=estimate.covariance + self.sandwich.prior_curvature)
        return estimate

    def _has_prior_curvature(self, method: Method) -> bool:
        if self.evidence.is_marginal or not self.is_from_draws(method):
            return True
        return self.fit.joint and not self.is_debiased(method)

    def _repaired(self, estimate: Estimate) -> Estimate:
        """Set the negative eigenvalues that inclusion and exclusion can leave to zero."""
        if len(self.design.pieces) == 1 or not estimate.covariance.size:
            return estimate
        repaired = positive_part(estimate.covariance)
        axes = self.evidence.coordinates.axes if estimate.in_coordinates else np.eye(len(repaired))
        before, after = (quadratic_forms(each, axes) for each in (estimate.covariance, repaired))
        self.repaired |= bool((after - before > limits.NOTABLE_REPAIR * after).any())
        return estimate._replace(covariance=repaired)

    def spread(self, method: Method, x: Floats, loadings: Floats | None) -> Spread:
        """Return the variances of centred columns x, forming no k × k matrix.

        They follow from the method's estimate by (d, k) `loadings`. Without those, each has its
        own influence Cov(x, ℓ_i), which is valid for any quantity.
        """
        step = max(32, VALUES_AT_ONCE // self.fit.log_lik.units)
        parts = [
            self._spread(method, x[:, some], None if loadings is None else loadings[:, some])
            for some in (slice(at, at + step) for at in range(0, x.shape[1], step))
        ]
        return Spread(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def _spread(self, method: Method, x: Floats, loadings: Floats | None) -> Spread:
        correction = self.correction(method)
        if method.estimator == "magnitude":
            return self._by_one_factor(correction, x, loadings)
        if loadings is None:
            found = self.jackknife.variances(x, correction.kernel, not self.is_proxy(method))
        else:
            found = _linearised(correction.estimate, x, loadings)
        plain, error, posterior = found.variance, found.other_error, x.var(axis=0, ddof=1)
        if kept := self._model_variance:
            own = kept.share(x) * posterior
            plain = plain + own * (loadings is None)
        elif self.choices.keep_prior and (
            loadings is None or not self._has_prior_curvature(method)
        ):
            share, share_error = self.evidence.prior_share(x)  # (C H₀ C)_kk, from the draws
            plain = plain + np.clip(share, 0, 1) * posterior
            error = np.hypot(error, share_error * posterior)
        se, interval, support, decided = correction.of(x, found.influence, loadings)
        if kept:
            # An estimate that came out small by chance does not make the rest any surer.
            whole = np.maximum(plain, posterior)
            se, interval = (
                g._replace(df=satterthwaite_df(g.df, own, whole)) for g in (se, interval)
            )
            estimated = own < limits.PRIOR_SHARE * posterior
            support, decided = np.where(estimated, support, np.inf), decided * estimated
        scale = np.where(plain > 0, plain, np.inf)
        return Spread(
            plain + se.variance,
            se.df,
            plain + interval.variance,
            interval.df,
            plain,
            np.einsum("ik,ik->k", found.influence, found.influence),
            found.noise / scale,
            error / scale,
            found.explained,
            support,
            decided,
        )

    def _by_one_factor(self, correction: Correction, x: Floats, loadings: Floats | None) -> Spread:
        """Every variance is the posterior's over m, whether or not it follows from the loadings."""
        estimate, zeros = correction.estimate, np.zeros(x.shape[1])
        if loadings is not None and estimate.in_coordinates:
            x = self.fit.z @ loadings
        variance, noise, error = scaled_variances(estimate, self.fit.z, x)
        df, scale = zeros + correction.kernel.df, np.where(variance > 0, variance, np.inf)
        errors = noise / scale, error / scale
        unjudged = zeros + 1, zeros + np.inf, zeros
        return Spread(variance, df, variance, df, variance, variance, *errors, *unjudged)

    def of_effects(self, method: Method, x: Floats, loadings: Floats | None) -> Spread:
        """Return the posterior variances of effects, with their coordinates' part adjusted."""
        assert loadings is not None
        change = self.covariance(method) - np.eye(len(loadings))
        variance = x.var(axis=0, ddof=1) + quadratic_forms(change, loadings)
        zeros, infinite = np.zeros_like(variance), np.full_like(variance, np.inf)
        unjudged = np.zeros_like(x), zeros, zeros + 1, infinite, zeros
        return Spread(variance, infinite, variance, infinite, variance, variance, *unjudged)

    def of_axes(self, method: Method) -> Spread:
        """Return the variances of the natural coordinates, such as the parameters."""
        if method not in self._of_axes:
            z, axes = self.evidence.coordinates
            self._of_axes[method] = self.spread(method, z @ axes, axes)
        return self._of_axes[method]

    def covariance(self, method: Method) -> Floats:
        """Return the corrected V that the draws are mapped to.

        Each quantity has a correction of its own, which no one matrix gives them all. This one
        gives it to the natural coordinates.
        """
        if method not in self._covariances:
            correction = self.correction(method)
            gain = correction.matrix()
            matrix = correction.estimate.covariance + gain
            if np.any(gain) or self.is_debiased(method) or self.choices != self.default.choices:
                own = self.of_axes(method)
                is_noise = own.noise.std(axis=0) > limits.MOSTLY_NOISE * np.sqrt(len(own.noise))
                sound = (own.decided < limits.DECIDED_SHARE) & (own.plain > 0) & ~is_noise
                wanted = np.where(sound, own.variance, np.nan)
                axes = self.evidence.coordinates.axes
                matrix = with_variances(positive_part(matrix), axes, wanted)
            self._covariances[method] = matrix
        return self._covariances[method]


def _linearised(estimate: Estimate, x: Floats, loadings: Floats) -> Variances:
    variance = quadratic_forms(estimate.covariance, loadings)
    noise = estimate.noise(loadings) if estimate.noise else np.zeros_like(x)
    error = explained = np.zeros_like(variance)
    if estimate.batches is not None:
        each = [quadratic_forms(matrix, loadings) for matrix in estimate.batches]
        error = np.std(each, axis=0, ddof=1) / np.sqrt(len(each))
    if estimate.fitted is not None:
        explained = explained_by(x, estimate.fitted @ loadings, variance)
    return Variances(estimate.influence @ loadings, variance, noise, error, explained)
