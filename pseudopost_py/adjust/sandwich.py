"""Bread and meat: V = H⁻¹ J H⁻¹, in the fit's frame."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust.designs import Kernel
from pseudopost_py.adjust.estimate import Estimate, Hessian, Ingredients
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.methods import Method
from pseudopost_py.adjust.thresholds import SCORE_BATCHES
from pseudopost_py.errors import ComputationError, InputError, listing, option
from pseudopost_py.model import Loss, PointLike, Term
from pseudopost_py.model.frame import check_twice_differentiable
from pseudopost_py.model.points import whole_point
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import covariance, positive_part
from pseudopost_py.numerics.mcmc import spread_over
from pseudopost_py.progress import stage


class Bread(NamedTuple):
    """H⁻¹ for the target as it was fitted, and the point where the scores are taken."""

    inverse: Floats
    point: Floats


class Meat(NamedTuple):
    """The units' scores, J, and for `score_avg` the J of each batch of draws."""

    scores: Floats
    matrix: Floats
    batches: Floats | None = None


class Sandwich:
    """Each optimum, Hessian and score matrix, computed once. `starts` are by option name."""

    def __init__(self, evidence: Evidence, starts: dict[str, PointLike | None]) -> None:
        self.evidence, self.fit, self.starts = evidence, evidence.fit, starts
        self._breads: dict[str, Bread] = {}
        self._scores: dict[str, Floats] = {}
        self._averaged: tuple[object, Meat] | None = None

    @cached_property
    def loss(self) -> Loss:
        fit = self.fit
        fit.require_model("A sandwich, or the IJ from scores,")
        frame = fit.frame
        if fit.units is None:
            raise InputError(
                "Scores come from the model, which does not compute the `log_lik` that came with "
                f"the draws. Leave {option('log_lik')} out, and pass {option('name_lli', None)}."
            )
        self.evidence.scale  # noqa: B018  It refuses a model that was not fitted.
        return Loss(fit.model, fit.units, frame)

    def bread(self, name: str) -> Bread:
        """Return one of `methods.BREADS`."""
        if name not in self._breads:
            with stage("Bread"):
                self._breads[name] = self._new_bread(name)
        return self._breads[name]

    def _new_bread(self, name: str) -> Bread:
        loss, factor = self.loss, self.evidence.scale.value
        frame, program = loss.frame, loss.units.program
        if name == "mcmc":
            return self._posterior_bread()
        refuse_random_effects(self.evidence.effects)
        if name == "hessian_mle":
            point, curvature = loss.optimum_from(self.start("opt"))
            return Bread(np.linalg.inv(factor * curvature), point)
        posterior = frame.surface(Term(program))
        if name == "hessian_map":
            start = self.start("opt_map")
            point, curvature = frame.optimum(posterior, program, "log posterior", start)
        else:
            point, curvature = frame.origin, frame.curvature(posterior, program, "log posterior")
        return Bread(np.linalg.inv(curvature), point)

    def _posterior_bread(self) -> Bread:
        return Bread(covariance(self.fit.z), self.fit.middle)

    def _unit_scores(self, z: Floats) -> Floats:
        return self.loss.scores(z)

    def start(self, argument: str) -> Floats:
        """Return the user's start for this search, or `init`, or else the mean draw."""
        for name in argument, "init":
            if (point := self.starts.get(name)) is not None:
                return self.fit.whitened(whole_point(self.loss.units.program, point, name))
        return self.fit.middle

    def meat(self, method: Method, kernel: Kernel, score_draws: int) -> Meat:
        """Return J for the contributions m · ℓ_i."""
        factor = self.evidence.scale.value
        if method.meat == "score":
            if method.bread not in self._scores:
                self._scores[method.bread] = factor * self._unit_scores(
                    self.bread(method.bread).point
                )
            return Meat(self._scores[method.bread], kernel.meat(self._scores[method.bread]))
        if self._averaged is None or self._averaged[0] != (kernel, score_draws):
            self._averaged = (kernel, score_draws), self._average(kernel, score_draws, factor)
        return self._averaged[1]

    @stage("Scores")
    def _average(self, kernel: Kernel, score_draws: int, factor: float) -> Meat:
        """Average J over evenly spaced draws, in batches that show its Monte Carlo error."""
        z = self.fit.z
        rows = spread_over(np.arange(len(z)), score_draws)
        batches = np.array_split(rows, min(SCORE_BATCHES, len(rows)))
        mean_scores = np.zeros((self.fit.log_lik.units, z.shape[1]))
        meats = np.zeros((len(batches), z.shape[1], z.shape[1]))
        for meat, batch in zip(meats, batches, strict=True):
            for row in batch:
                scores = factor * self._unit_scores(z[row])
                mean_scores += scores / len(rows)
                meat += kernel.meat(scores) / len(batch)
        matrix = np.average(meats, axis=0, weights=[len(batch) for batch in batches])
        return Meat(mean_scores, matrix, meats if len(batches) > 1 else None)

    @cached_property
    def prior_curvature(self) -> Floats:
        """The positive part of H₀, the negative Hessian of all that is not `log_lik`, at ū."""
        if self.fit.units is None:
            return positive_part(self.evidence.prior_curvature())
        frame, prior = self.fit.frame, self.loss.tempered(-self.evidence.scale.value)
        if not prior.exact:
            check_twice_differentiable(prior, frame.origin, "log prior")
        curvature = prior.curvature(frame.origin)
        if not np.isfinite(curvature).all():
            raise ComputationError("The prior has no curvature at the posterior mean to keep.")
        return positive_part(curvature)

    def estimate(
        self, method: Method, kernel: Kernel, score_draws: int, keep_prior: bool
    ) -> Estimate:
        """Return the sandwich; `ofs` differs only in the covariance that its map starts from."""
        inverse, meat = self.bread(method.bread).inverse, self.meat(method, kernel, score_draws)
        matrix = meat.matrix
        if keep_prior:
            matrix = matrix + self.prior_curvature
            if method.bread == "hessian_mle":  # The other breads hold the prior already.
                inverse = np.linalg.inv(np.linalg.inv(inverse) + self.prior_curvature)
        from_draws, point = method.bread == "mcmc", self.bread(method.bread).point
        return Estimate(
            influence=meat.scores @ inverse,
            covariance=inverse @ matrix @ inverse,
            source=inverse if method.estimator == "ofs" and not from_draws else None,
            noise=partial(_bread_noise, self.fit.z, matrix @ inverse) if from_draws else None,
            batches=None if meat.batches is None else inverse @ meat.batches @ inverse,
            hessian=None if from_draws else Hessian(method.bread, point, np.linalg.inv(inverse)),
            in_coordinates=self.fit.joint,
            ingredients=Ingredients(inverse, matrix, point),
        )


def refuse_random_effects(effects: Sequence[str]) -> None:
    """Refuse to take a Hessian if there are any."""
    if effects:
        raise ComputationError(
            f"A Hessian over the random effects ({listing(effects)}) is not that of the "
            "marginal likelihood.",
            f"Use {option('estimator', 'ij')}, or {option('bread', 'mcmc')}.",
        )


def _bread_noise(z: Floats, meat_times_bread: Floats, loadings: Floats) -> Floats:
    """δ(C J C) = 2 δC J C, where δC is a mean over draws."""
    series: Floats = 2 * (z @ loadings) * (z @ (meat_times_bread @ loadings))
    return series
