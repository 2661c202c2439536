"""What the estimators need to know of a `MarginalFit`, where that differs from any other fit."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs import Dependence, Kernel
from pseudopost_py.adjust.estimate import Estimate
from pseudopost_py.adjust.evidence import Evidence, Scale, made_from
from pseudopost_py.adjust.jackknife import Jackknife
from pseudopost_py.adjust.model_variance import ModelVariance
from pseudopost_py.adjust.multilevel.design import group_kernel
from pseudopost_py.adjust.multilevel.fit import MarginalFit
from pseudopost_py.adjust.sandwich import Bread, Sandwich, refuse_random_effects
from pseudopost_py.errors import in_words
from pseudopost_py.findings import Finding, note
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.coordinates import Coordinates
from pseudopost_py.numerics.maps import positive_part, quadratic_forms
from pseudopost_py.numerics.regression import standardised
from pseudopost_py.stan.names import Names


class FromGroups(Evidence):
    """The groups' marginal likelihoods hold every factor, and are conditional on nothing."""

    fit: MarginalFit
    is_marginal = True
    scale = Scale(1.0, "measured")
    conditional_on = ()

    def __init__(self, fit: MarginalFit) -> None:
        super().__init__(fit, None)
        self.marginal, self.groups = fit.marginal, fit.marginal.groups

    @property
    def effects(self) -> tuple[str, ...]:
        return self.groups.local + self.groups.crossing

    @property
    def local(self) -> tuple[str, ...]:
        return self.effects

    @property
    def has_crossing_effects(self) -> bool:
        return bool(self.groups.crossing)

    def are_effects(self, names: Names) -> Bools:
        return made_from(self.fit.model, self.effects, names)

    def on_independence(self) -> list[Finding]:
        if not (self.groups.are_units and self.groups.crossing):
            return []
        text = f"Given {in_words(self.groups.crossing)}, the units are taken as independent."
        return [note("independent_units", text, "If they are not, cluster on those levels.")]

    def kernel(self, dependence: Dependence | None) -> Kernel:
        return group_kernel(dependence, self.groups, self.marginal.units, self.fit.model)

    @property
    def straightened(self) -> Coordinates | None:
        straightening = self.marginal.coordinates
        return straightening.coordinates if straightening.products.powers.any() else None

    @cached_property
    def curvatures(self) -> Floats:
        """The groups' expected information, as far as the parameters' constraints show it.

        The cross-derivative of a variance and a mean is a multiple of the mean's score. It has
        expectation zero and would pass for leverage, so it is left out.
        """
        observed = self.fit.in_frame(self.marginal.likelihood.curvatures)
        # The frame is triangular, so its first axes span the variances, which come first.
        is_dispersion = np.arange(observed.shape[1]) < self.marginal.dispersions
        expected: Floats = observed * np.equal.outer(is_dispersion, is_dispersion)
        return expected

    def model_variance(self, kernel: Kernel) -> ModelVariance | None:
        """With effects that cut across the groups: all that the groups' scores do not account for.

        If the model is right, a piece's squared score has for its mean the piece's information,
        less the posterior variance of that score. That part the effects have absorbed.
        """
        if not self.groups.crossing:
            return None
        fit, fitted = self.fit, self.marginal.likelihood
        information = fit.in_frame(fitted.curvatures.sum(axis=0))
        meats = np.array([kernel.meat(each) for each in fitted.responses.transpose(2, 0, 1)])
        with_noise, noise = meats.reshape(2, -1, *information.shape).sum(axis=1)
        absorbed = positive_part(fit.in_frame(with_noise - noise))
        rest = np.eye(len(information)) - information + absorbed
        error = fit.z @ (rest - information) + self._scatter
        return ModelVariance(self.coordinates, positive_part(rest), error)

    @cached_property
    def _scatter(self) -> Floats:
        """The series whose mean has the error of the fitted total gradient, in the frame."""
        along_y = self.marginal.at_all_draws(self.marginal.likelihood.residuals)
        loadings: Floats = along_y @ self.fit.straight_loadings
        return loadings

    def prior_curvature(self) -> Floats:
        """The model's own variance includes the prior's already."""
        return np.asarray(self.fit.prior.curvatures[0] * (not self.groups.crossing))

    def _along(self, matrix: Floats, values: Floats) -> Floats:
        return quadratic_forms(matrix, self.coordinates.loadings(standardised(values)))

    def prior_share(self, values: Floats) -> tuple[Floats, float]:
        return self._along(self.fit.prior.curvatures[0], values), len(self.marginal.used) ** -0.5

    @cached_property
    def roughness(self) -> Floats:
        """The covariance of the error of the fitted total gradient, in the frame."""
        covariance: Floats = self._scatter.T @ self._scatter / len(self._scatter) ** 2
        return covariance

    def are_rough(self, values: Floats) -> Bools:
        rough: Bools = self._along(self.roughness, values) > limits.ROUGH_MARGINAL**2
        return rough


def _scaled_noise(noise: Callable[[Floats], Floats], scaling: Floats, loadings: Floats) -> Floats:
    return noise(scaling @ loadings)


class GroupJackknife(Jackknife):
    """The gradient correction needs the whole gradient, and one that is nearly linear."""

    evidence: FromGroups

    def gradient(self, kernel: Kernel) -> Estimate:
        return self._with_tails(super().gradient(kernel))

    def from_covariances(self, kernel: Kernel, debias: bool) -> Estimate:
        return self._with_tails(super().from_covariances(kernel, debias))

    def _with_tails(self, estimate: Estimate) -> Estimate:
        """Scale the coordinates by their `tail_factors`, unless the model's variance has those."""
        if self.evidence.has_crossing_effects:
            return estimate
        axes, noise = self.evidence.coordinates.axes, estimate.noise
        assert noise is not None
        factors = self.evidence.marginal.coordinates.tail_factors(self.fit.theta)
        scaling = (axes * factors) @ np.linalg.inv(axes)
        return estimate._replace(
            influence=estimate.influence @ scaling,
            covariance=scaling.T @ estimate.covariance @ scaling,
            noise=partial(_scaled_noise, noise, scaling),
        )

    @property
    def meets_a_wall(self) -> bool:
        return not (self._has_ridges or self._is_noisy) and bool(self.obstacle)

    @property
    def _has_ridges(self) -> bool:
        marginal = self.evidence.marginal
        return bool(marginal.groups.crossing or marginal.coordinates.products.powers.any())

    @property
    def _is_noisy(self) -> bool:
        return bool(np.linalg.eigvalsh(self.evidence.roughness)[-1] > limits.NOISY_MARGINAL**2)

    @cached_property
    def obstacle(self) -> str:
        if crossing := self.evidence.groups.crossing:
            return f"the random effects {in_words(crossing)} lie within no group"
        if self._has_ridges:
            return "some global parameters are non-centred"
        if self._is_noisy:
            return "the marginal scores are too noisy"
        return self._test_steins_identity()


class GroupSandwich(Sandwich):
    """The scores are those of the quadratics. They give no Hessian at an optimum."""

    evidence: FromGroups

    def _new_bread(self, name: str) -> Bread:
        if name != "mcmc":
            refuse_random_effects(self.evidence.effects)
        return self._posterior_bread()

    def _unit_scores(self, z: Floats) -> Floats:
        frame = self.fit.frame
        scores: Floats = self.evidence.marginal.scores(frame.unconstrained(z)) @ frame.basis
        return scores
