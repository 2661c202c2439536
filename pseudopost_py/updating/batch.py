"""`Batch`: the program on one batch of data, as a factor in the posterior of shared parameters."""

import numpy as np

from pseudopost_py.arrays import Floats
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.target import Factor, Target, Term
from pseudopost_py.updating.jacobian import Conditional, without_shared_jacobian
from pseudopost_py.updating.likelihood import PROBES, SWITCH_ADVICE, Parts
from pseudopost_py.updating.sampling import CHAINS, Density, Start, finite_points
from pseudopost_py.updating.shared import Shared
from pseudopost_py.updating.standardising import refuse_standardising


class NoSwitch(InputError):
    """The prior of the shared parameters cannot be taken out of the program."""


class Batch:
    """The likelihood of a batch, with the densities and Jacobians of its local parameters.

    `centre` and `spread` say where the shared coordinates are expected, if that is known.
    """

    def __init__(
        self,
        shared: Shared,
        name_lli: str | None,
        centre: Floats | float = 0.0,
        spread: Floats | float = 2.0,
    ) -> None:
        shared.check_can_travel()
        self.shared, self.program = shared, shared.program
        middle, self._radius = np.zeros(self.program.size), np.full(self.program.size, 2.0)
        middle[shared.coordinates], self._radius[shared.coordinates] = centre, spread
        whole = Density.of(self.program)
        self.points = finite_points(whole, middle, self._radius, PROBES, np.random.default_rng(0))
        parts = Parts(self.program, name_lli, self.points)
        self._conditional, self._off = _conditional(shared, parts), parts.off
        refuse_standardising(parts)

    @property
    def start(self) -> Start:
        return Start(self.points[:CHAINS], self._radius / 2)

    def density(self, prior: bool = False, factor: Factor | None = None) -> Density:
        """Return the likelihood times `factor`, and perhaps the prior with its Jacobian."""
        if prior:
            return Density(Target([Term(self.program)], factor))
        terms, slope, anchored = self._conditional
        size = len(slope)
        factor = factor or Factor(self.shared.coordinates, np.zeros(size), np.zeros((size, size)))
        target = Target(terms, factor._replace(slope=slope), free=np.arange(self.program.size))
        return Density(target, self.points[0] if anchored else np.empty(0))

    def alone(self, share: float) -> Density:
        """Return the posterior with the prior, on the parameters' own scale, to the power `share`.

        The Jacobian stays whole: a fraction of it would give a log sd an all but flat left tail.
        """
        whole = Term(self.program)
        if share == 1:
            return Density(Target([whole]))
        if self._off:
            return Density(Target([Term(self.program, share), Term(self._off, 1 - share)]))
        rest = [t._replace(weight=(1 - share) * t.weight) for t in self._conditional.terms]
        return Density(Target([whole, Term(self.program, share - 1, jacobian=False), *rest]))

    def prior_gradients(self, u: Floats, share: float = 1.0) -> Floats:
        """Return the shared gradients of what `alone` adds to the log-likelihood."""
        gradients = self.alone(share).gradients(u) - self.density().gradients(u)
        return gradients[:, self.shared.coordinates]


def _conditional(shared: Shared, parts: Parts) -> Conditional:
    if parts.off is None:
        if len(shared.local) or not parts.terms:
            raise NoSwitch(
                "The model's prior cannot be switched off, so it would count more than once. "
                f"{SWITCH_ADVICE}."
            )
        return Conditional(parts.terms, np.zeros(len(shared.coordinates)))
    if omitted := [name for name in parts.switched if name not in shared.variables]:
        raise InputError(
            f"use_priors=0 removes the prior of {listing(omitted)}, which `shared` omits, so it "
            "would have none. Add it to `shared`, or move its density outside the switch."
        )
    if twice := [name for name in parts.retained if name in shared.variables]:
        rest = [name for name in shared.variables if name not in twice]
        raise NoSwitch(
            f"The density of {listing(twice)} stays with use_priors=0, so it would count more than "
            f"once. For random effects of separate groups, pass `shared={rest}`. For a prior, move "
            "it inside the switch."
        )
    if len(shared.local):
        return without_shared_jacobian(shared, parts.off)
    assert parts.terms is not None  # With nothing retained, a mismatch has raised instead.
    return Conditional(parts.terms, np.zeros(len(shared.coordinates)))
