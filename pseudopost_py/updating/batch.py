"""`Batch`: the program on one batch of data, as a factor in the posterior of shared parameters."""

import numpy as np

from pseudopost_py.model.batch import batch_terms
from pseudopost_py.model.model import POINTS
from pseudopost_py.model.sharing import Shared
from pseudopost_py.model.standardising import refuse_standardising
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.target import Factor, Target, Term
from pseudopost_py.updating.sampling import CHAINS, Density, Start, finite_points


class Batch:
    """The likelihood of a batch, with the densities and Jacobians of its local parameters.

    `centre` and `spread` say where the shared coordinates are expected, if that is known.
    """

    def __init__(
        self,
        shared: Shared,
        centre: Floats | float = 0.0,
        spread: Floats | float = 2.0,
    ) -> None:
        shared.check_can_travel()
        self.shared, self.program = shared, shared.program
        middle, self._radius = np.zeros(self.program.size), np.full(self.program.size, 2.0)
        middle[shared.coordinates], self._radius[shared.coordinates] = centre, spread
        whole = Density.of(self.program)
        self.points = finite_points(whole, middle, self._radius, POINTS, np.random.default_rng(0))
        shared.model.near(self.points)
        shared.model.checked()
        self._terms = batch_terms(shared)
        refuse_standardising(shared.model, self._terms.sites)

    @property
    def start(self) -> Start:
        return Start(self.points[:CHAINS], self._radius / 2)

    def density(self, prior: bool = False, factor: Factor | None = None) -> Density:
        """Return the likelihood times `factor`, and perhaps the prior with its Jacobian."""
        if prior:
            return Density(Target([Term(self.program)], factor))
        _, terms, slope, needs_anchor = self._terms
        size = len(slope)
        factor = factor or Factor(self.shared.coordinates, np.zeros(size), np.zeros((size, size)))
        target = Target(terms, factor._replace(slope=slope), free=np.arange(self.program.size))
        return Density(target, self.points[0] if needs_anchor else np.empty(0))

    def alone(self, share: float) -> Density:
        """Return the posterior with the prior, on the parameters' own scale, to the power `share`.

        The Jacobian stays whole: a fraction of it would give a log sd an all but flat left tail.
        """
        weights = np.where(self._terms.sites, 1.0, share)
        return Density(Target([self.shared.model.term(weights, jacobian=True)]))

    def prior_gradients(self, u: Floats, share: float = 1.0) -> Floats:
        """Return the shared gradients of what `alone` adds to the log-likelihood."""
        gradients = self.alone(share).gradients(u) - self.density().gradients(u)
        return gradients[:, self.shared.coordinates]
