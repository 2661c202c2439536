"""The infinitesimal jackknife (Giordano & Broderick 2023): ψ_i = Cov(x, ℓ_i) and V = ψᵀ W ψ."""

from functools import cached_property, partial

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs import Kernel
from pseudopost_py.adjust.estimate import Estimate, Variances
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.errors import listing, option
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import mcse_mean


class Jackknife:
    """The influences of the units on the parameters, and their correction by the gradient."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.fit = evidence, evidence.fit

    def influence(self, x: Floats) -> Floats:
        """Return (units, k) influences on centred draws x. A unit contributes m · ℓ_i."""
        return self.evidence.scale.value * self.fit.log_lik.covariance(x)

    @cached_property
    def _gradients(self) -> Floats:
        """The centred gradients in the frame."""
        gradients = self.fit.gradients @ self.fit.frame.basis
        centred: Floats = gradients - gradients.mean(axis=0)
        return centred

    @cached_property
    def _stein(self) -> Floats:
        """K = −Cov(z, g), which Stein's identity makes I in the limit."""
        stein: Floats = -self.fit.z.T @ self._gradients / (len(self.fit.z) - 1)
        return stein

    @cached_property
    def obstacle(self) -> str:
        """Why the gradient correction does not hold here; empty if it does."""
        fit = self.fit
        size, count = fit.require_model(option("ij_method", "gradient")).size, len(fit.draws)
        if fit.unit_vectors:
            return f"the unit_vector {listing(fit.unit_vectors)} has no spread along its length"
        effects = self.evidence.effects
        each = limits.DRAWS_PER_PARAMETER_WITH_EFFECTS if effects else limits.DRAWS_PER_PARAMETER
        needed = size * each
        if count < needed or not fit.joint:
            return f"{size} parameters need at least {needed} well-mixed draws; there are {count}"
        if not np.isfinite(fit.gradients).all():
            return "the gradient is not finite at some draws"
        return self._test_steins_identity()

    @property
    def meets_a_wall(self) -> bool:
        """Whether the support may have an edge that is not declared."""
        return bool(self.obstacle)

    def _test_steins_identity(self) -> str:
        """Test E[g] = 0 and K = I, which fail if the density does not vanish at its edge."""
        fit = self.fit
        raw = fit.gradients @ fit.frame.basis
        # Whitening by the draws' own covariance shrinks K's diagonal by up to d / ESS.
        shrinkage = 3 * raw.shape[1] / len(raw)
        for series, expected, slack in (raw, 0, 0), (-fit.z * self._gradients, 1, shrinkage):
            off = np.abs(series.mean(axis=0) - expected) - slack
            far = off > limits.STEIN_GAP
            errors = mcse_mean(series[:, far], fit.draws.chain_lengths)
            if (off[far] > limits.STEIN_ERRORS * errors).any():
                return (
                    "the density does not vanish at the edge of its support (a `reject` or an "
                    "undeclared bound), or the chains have not converged"
                )
        singular = np.linalg.svd(self._stein, compute_uv=False)[-1] < limits.LEAST_STEIN_GAIN
        return "some direction has almost no gradient over the draws" if singular else ""

    def from_covariances(self, kernel: Kernel, debias: bool) -> Estimate:
        """The `proxy` IJ, or the `debiased` one."""
        psi, z = self.evidence.influence, self.evidence.coordinates.z
        fitted, bias = self._second_pass(z, psi, kernel.apply(psi), kernel, debias, "ij,ik->jk")
        noise = partial(_noise, z, fitted)
        return Estimate(psi, kernel.meat(psi) - bias, noise=noise, fitted=fitted)

    def gradient(self, kernel: Kernel) -> Estimate:
        """ψ_i ← K⁻¹ ψ_i: the sampling error of K cancels most of that of ψ."""
        inverse = np.linalg.inv(self._stein)
        psi = self.evidence.influence @ inverse.T
        covariance = kernel.meat(psi)
        along = self.evidence.scale.value * self.fit.log_lik.project(kernel.apply(psi))
        along += self._gradients @ covariance
        return Estimate(psi, covariance, noise=partial(_noise, self.fit.z @ inverse.T, along))

    def variances(self, x: Floats, kernel: Kernel, debias: bool) -> Variances:
        """Return the variance of each column of centred x alone."""
        psi = self.influence(x)
        weighed = kernel.apply(psi)
        fitted, bias = self._second_pass(x, psi, weighed, kernel, debias, "ik,ik->k")
        variance = np.einsum("ik,ik->k", psi, weighed) - bias
        explained = explained_by(x, fitted, variance)
        return Variances(psi, variance, 2 * x * fitted, np.zeros_like(variance), explained)

    def covariance(self, x: Floats, kernel: Kernel, debias: bool) -> Floats:
        """Return the k × k matrix whose diagonal `variances` gives."""
        psi = self.influence(x)
        bias = self._second_pass(x, psi, psi, kernel, debias, "ij,ik->jk")[1]
        return kernel.meat(psi) - bias

    def _second_pass(
        self, x: Floats, psi: Floats, weights: Floats, kernel: Kernel, debias: bool, product: str
    ) -> tuple[Floats, Floats | float]:
        """Return m · `log_lik` @ `weights`, and the amount by which noise in ψ inflates ψᵀ W ψ.

        Stretches of draws give nearly independent estimates of ψ. Subtracting their scatter leaves
        the mean of ψ_aᵀ W ψ_b over pairs a ≠ b, in which the noise has mean zero.
        """
        factor, scatter, shares = self.evidence.scale.value, 0.0, []

        def add(covariance: Floats, share: float) -> None:
            nonlocal scatter
            error = share * (factor * covariance - psi)
            scatter += np.einsum(product, error, kernel.apply(error), optimize="jk" in product)
            shares.append(share)

        along = factor * self.fit.log_lik.project(weights, x, add if debias else None)
        return along, scatter / (1 - np.sum(np.square(shares)))


def _noise(z: Floats, along: Floats, loadings: Floats) -> Floats:
    """Return the series of `Estimate.noise`, by the delta method: δV = 2 (Wψ)ᵀ δψ.

    δψ is a mean over draws of z times `log_lik`, and `along` is `log_lik` times Wψ.
    """
    series: Floats = 2 * (z @ loadings) * (along @ loadings)
    return series


def explained_by(x: Floats, fitted: Floats, variance: Floats) -> Floats:
    """Return the R² of x on one sum of `log_lik`, whose covariance with it is its `variance`."""
    spread = x.var(axis=0) * fitted.var(axis=0) + np.finfo(float).tiny
    explained: Floats = np.maximum(variance, 0) ** 2 / spread
    return explained
