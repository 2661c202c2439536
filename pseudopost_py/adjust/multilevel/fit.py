"""`MarginalFit`: a multilevel fit, seen as a fit of its global parameters to its groups."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pseudopost_py.adjust.designs.ids import counted
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.log_lik import LogLik, Recomputed
from pseudopost_py.adjust.multilevel.marginal import Marginal
from pseudopost_py.errors import in_words
from pseudopost_py.findings import Finding, note
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.marginal_scores import Quadratics, marginal_quadratics


class MarginalFit(Fit):
    """Its frame is that of the global parameters, and its `log_lik` the groups' `marginal`."""

    unit_kind = "group"
    # The mean of a non-centred fit may lie off its ridge. `Marginal` refuses two modes.
    mean_is_typical = True

    def __init__(self, whole: Fit, marginal: Marginal) -> None:
        self.whole, self.marginal = whole, marginal
        self.draws, self.program, self.name_lli = whole.draws, whole.program, whole.name_lli
        self.model, self.u, self.variables = whole.model, whole.u, whole.variables
        self.findings, self.compared = whole.findings, whole.compared
        self.units = self.density = None

    @property
    def places(self) -> Ints:
        return self.marginal.measured

    @cached_property
    def unit_vectors(self) -> list[str]:
        effects = self.marginal.groups.local + self.marginal.groups.crossing
        return [name for name in self.whole.unit_vectors if name not in effects]

    def points(self, z: Floats) -> Floats:
        """Each draw keeps its own effects."""
        u = self.u.copy()
        u[:, self.places] = self.frame.unconstrained(z)
        return u

    @cached_property
    def log_lik(self) -> LogLik:
        marginal, lengths = self.marginal, self.draws.chain_lengths
        return LogLik(Recomputed(marginal, self.theta), marginal.shape, marginal.name, lengths)

    @property
    def unit_numbers(self) -> Sequence[int]:
        return list(self.marginal.groups.numbers)

    @cached_property
    def gradients(self) -> Floats:
        """Those of the marginal posterior. Their Monte Carlo error is that of the fitted ones."""
        marginal, coordinates = self.marginal, self.marginal.coordinates
        along_y = marginal.likelihood.total_gradient(coordinates.y)
        along_y += marginal.at_all_draws(marginal.likelihood.residuals)
        prior = self.prior.total_gradient(self.z) + marginal.at_all_draws(self.prior.residuals)
        likelihood = coordinates.pulled_back(self.theta, along_y)
        total: Floats = likelihood + prior @ np.linalg.inv(self.frame.basis)
        return total

    @cached_property
    def prior(self) -> Quadratics:
        """The global parameters' log prior, in the frame."""
        gradients = self.marginal.prior_gradients @ self.frame.basis
        return marginal_quadratics(gradients.T[None], self.z[self.marginal.used])

    @cached_property
    def reading(self) -> list[Finding]:
        groups, said = self.marginal.groups, []
        where = f", the levels of {groups.index}" * bool(groups.index)
        within = "each unit" if groups.are_units else counted(groups.of_unit, "groups") + where
        if groups.local:
            said = [f"The random effects {in_words(groups.local)} were integrated out of {within}."]
        elif not groups.are_units:
            said = [f"The units fall into {within}."]
        if groups.crossing:
            how = "cut across those" if groups.local else "are tied to each other"
            said.append(
                f"The random effects {in_words(groups.crossing)} {how}, or have too few levels, so "
                "their part of each variance is the model's own."
            )
        summary = self.model.summary(self.marginal.units)
        return [note("reading", summary), note("groups", " ".join(said))]

    @cached_property
    def straight_loadings(self) -> Floats:
        """The (p, p) regression of the marginal's coordinates y on z."""
        loadings: Floats = self.marginal.coordinates.y.T @ self.z / (len(self.z) - 1)
        return loadings

    def in_frame(self, curvatures: Floats) -> Floats:
        """Return (..., p, p) curvatures along y as curvatures along z."""
        return np.asarray(self.straight_loadings.T @ curvatures @ self.straight_loadings)
