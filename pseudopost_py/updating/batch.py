"""`Batch`: the program on one batch of data, as a factor in the posterior of shared parameters."""

import numpy as np

from pseudopost_py.model import Factor, Shared, Term
from pseudopost_py.model.batch import batch_terms
from pseudopost_py.model.funnels import funnels
from pseudopost_py.model.model import POINTS
from pseudopost_py.model.standardising import refuse_standardising
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.sampling import Density, Sampler
from pseudopost_py.sampling.thresholds import INIT_RADIUS

_JITTER = 0.01  # The checks need points that differ, even if the user gave `inits`.


class Batch:
    """The likelihood of a batch, with the densities and Jacobians of its local parameters.

    `centre` and `radius` say where the parameters are expected. The arguments of the same names
    are for the shared coordinates, if that is known.
    """

    def __init__(
        self,
        shared: Shared,
        sampler: Sampler,
        centre: Floats | float = 0.0,
        radius: Floats | float = INIT_RADIUS,
    ) -> None:
        shared.check_normal_approximation()
        self.shared, self.program = shared, shared.program
        self.centre, self.radius = np.outer([0, INIT_RADIUS], np.ones(self.program.size))
        self.centre[shared.coordinates], self.radius[shared.coordinates] = centre, radius
        checker = Sampler(np.random.default_rng(0), sampler.settings)
        whole = Density.of(self.program)
        self.points = checker.starts(whole, POINTS, self.centre, self.radius, _JITTER)
        shared.model.near(self.points)
        shared.model.checked()
        self._terms, self.funnels = batch_terms(shared), funnels(shared.model)
        refuse_standardising(shared.model, self._terms.sites, bool(len(shared.local)))

    def density(self, prior: bool = False, factor: Factor | None = None) -> Density:
        """Return the likelihood times `factor`, and perhaps the prior with its Jacobian."""
        if prior:
            return Density([Term(self.program)], factor)
        _, terms, slope, holds_local = self._terms
        size = len(slope)
        factor = factor or Factor(self.shared.coordinates, np.zeros(size), np.zeros((size, size)))
        held = self.points[:1, : self.program.size if holds_local else 0]
        return Density(terms, factor._replace(slope=slope), np.arange(self.program.size), held)

    def subposterior(self, share: float) -> Density:
        """Return the posterior with the prior, on the parameters' own scale, to the power `share`.

        The Jacobian stays whole: a fraction of it would give a log sd an all but flat left tail.
        """
        weights = np.where(self._terms.sites, 1.0, share)
        return Density([self.shared.model.term(weights, jacobian=True)])

    def prior_gradients(self, u: Floats, share: float = 1.0) -> Floats:
        """Return the shared gradients of what `subposterior` adds to the log-likelihood."""
        gradients = self.subposterior(share).slopes(u) - self.density().slopes(u)
        return gradients[:, self.shared.coordinates]
