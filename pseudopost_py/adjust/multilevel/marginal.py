"""`Marginal`: each group's marginal log-likelihood, as a quadratic in the global parameters."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.multilevel.straightening import Straightening, non_centred_products
from pseudopost_py.errors import in_words
from pseudopost_py.model import Effects, Groupings, Groups, NoGroups
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Floats, Ints
from pseudopost_py.numerics.coordinates import have_two_modes
from pseudopost_py.numerics.marginal_scores import (
    DRAWS_PER_REGRESSOR,
    LocalDraws,
    marginal_quadratics,
)
from pseudopost_py.numerics.mcmc import evenly
from pseudopost_py.progress import stage
from pseudopost_py.stan.names import variable_of


class Marginal(Pointwise):
    """Takes the derivatives at some of a fit's draws, and fits the quadratics to them.

    Raises `NoGroups` if that cannot be done. Its points are values of the `measured` coordinates.

    Attributes
    ----------
    measured
        The unconstrained coordinates of the global parameters. The `dispersions` come first.
    used
        The draws at which derivatives were taken.
    likelihood
        The groups' quadratics.
    prior_gradients
        Those of the global parameters' own prior and Jacobian, at the `used` draws.
    """

    def __init__(self, fit: Fit, groupings: Groupings, groups: Groups) -> None:
        program, variables = fit.model.program, fit.model.reading.variables
        super().__init__(program, "marginal log-likelihood", (groups.count,), "the groups")
        self.groups, self.units, names = groups, groupings.units, program.layout.unconstrained
        others = [name for name in names.variables if name not in groups.local + groups.crossing]
        bounded = names.columns_of([name for name in others if not variables[name].is_unbounded])
        self.measured: Ints = np.r_[bounded, np.setdiff1d(names.columns_of(others), bounded)]
        self.dispersions, following = len(bounded), names.columns_of(groups.crossing)
        self._check_sizes(len(fit.draws), len(following))
        self.used = evenly(len(fit.draws), self._draws_needed(len(fit.draws), len(following)))
        u = fit.u[self.used]
        products = non_centred_products(Effects(fit.model), groups.local, u)
        try:
            self.coordinates = Straightening(fit.u, self.measured, following, products)
        except np.linalg.LinAlgError:
            raise NoGroups("the draws of the global parameters are collinear") from None
        if (switching := have_two_modes(fit.u[:, self.measured])).any():
            raise NoGroups(
                f"{variable_of(names[self.measured[switching.argmax()]])} has two modes. If its "
                "sign or its labels switch, fix them by a constraint"
            )
        slopes = fit.target.slopes(u)
        derivatives, rest = self._derivatives(groupings.summing(groups), u, slopes)
        y, local = self.coordinates.y[self.used], self._local(u, slopes)
        self.likelihood = marginal_quadratics(derivatives, y, local, self.coordinates.probes(u))
        self.prior_gradients = self.coordinates.pulled_back(u[:, self.measured], rest)

    def _check_sizes(self, draws: int, following: int) -> None:
        size, crossing = len(self.measured), self.groups.crossing
        if following > limits.MOST_CROSSING * self.units.size:
            raise NoGroups(
                f"{in_words(crossing)} {'fall' if crossing[1:] else 'falls'} into no independent "
                f"groups, with {following} elements for {self.units.size} units"
            )
        if not size:
            raise NoGroups("there is no global parameter")
        needed = max(limits.DRAWS_PER_PARAMETER * (size + following), self._fewest_draws)
        if draws < needed:
            raise NoGroups(
                f"{size + following} parameters outside the groups need at least {needed} draws, "
                f"and there are {draws}"
            )
        if max(self._fewest_draws, 2 * following) * size * self.size > limits.MOST_DERIVATIVES:
            raise NoGroups(f"{size} global parameters are too many for {self.size} groups")

    @property
    def _fewest_draws(self) -> int:
        return DRAWS_PER_REGRESSOR * (len(self.measured) + limits.FEWEST_CONTROLS)

    def _draws_needed(self, draws: int, following: int) -> int:
        """Return how many draws to use: as few as cost little, but enough for large groups."""
        size, of_place = len(self.measured), self.groups.of_place
        largest = np.bincount(of_place[of_place < self.size], minlength=1).max()
        controls = limits.USUAL_CONTROLS + int(largest) if largest else limits.FEWEST_CONTROLS
        each = size * self.size
        cheap = min(
            draws // limits.THINNING, limits.MOST_DRAWS_USED, limits.FEW_DERIVATIVES // each
        )
        wanted = max(cheap, DRAWS_PER_REGRESSOR * (size + controls))
        # The crossing effects are regressors too, and so are as many series of noise.
        needed = size + 1 + 2 * following
        return min(draws, max(needed, min(wanted, limits.MOST_DERIVATIVES // each)))

    def _derivatives(
        self, sums: Callable[[Floats], Floats], u: Floats, slopes: Floats
    ) -> tuple[NDArray[np.float32], Floats]:
        """Return the groups' (G, p, draws) derivatives along y, and the prior's (draws, p)."""
        size, spread = len(self.measured), u.std(axis=0)
        derivatives = np.empty((self.size, size, len(u)), np.float32)
        prior = np.empty((len(u), size))
        count = max(1, VALUES_AT_ONCE // ((size + 1) * max(u.shape[1], self.size)))
        with stage("Marginal scores, draw", len(u)) as advance:
            for some in (slice(at, at + count) for at in range(0, len(u), count)):
                points = np.repeat(u[None, some], size + 1, axis=0)
                steps = np.empty((size, points.shape[1], 1))
                for axis, step in enumerate(steps):
                    places, rates = self.coordinates.tangent(u[some], axis)
                    in_sds = rates / spread[places]
                    fastest = np.abs(in_sds).max(axis=1)
                    step[:, 0] = limits.SCORE_STEP / fastest
                    points[axis + 1][:, places] += step * rates
                    prior[some, axis] = (slopes[some, places] * rates).sum(axis=1)
                values = sums(points.reshape(-1, u.shape[1])).reshape(size + 1, -1, self.size + 1)
                differences = (values[1:] - values[0]) / steps
                derivatives[:, :, some] = differences[..., :-1].transpose(2, 0, 1)
                prior[some] -= differences.sum(axis=2).T
                advance(values.shape[1])
        return derivatives, prior

    def _local(self, u: Floats, slopes: Floats) -> LocalDraws:
        groups, names = self.groups, self.program.layout.unconstrained
        has_data = groups.of_place < groups.count
        places = groups.places[has_data]
        ends: Ints = np.array([columns[-1] for columns in names.variables.values()])
        labels = groups.of_place[has_data], np.searchsorted(ends, places)
        local = LocalDraws(u.T[places], slopes.T[places], *labels, self.coordinates.modifiers(u).T)
        if not np.isfinite(slopes).all() or _meets_a_wall(local):
            raise NoGroups(
                f"the density of {in_words(groups.local)} does not vanish at the edge of its "
                "support (a `reject` or an undeclared bound), or the chains have not converged"
            )
        return local

    def at(self, u: Floats, part: slice = slice(None)) -> Floats:
        return self.likelihood.values(self.coordinates.at(u))[:, part]

    def scores(self, theta: Floats) -> Floats:
        """Return the groups' (G, p) gradients at one point."""
        y = self.coordinates.at(theta[None])[0]
        along_y = self.likelihood.scores - self.likelihood.curvatures @ y
        return self.coordinates.pulled_back(theta[None], along_y)

    def at_all_draws(self, residuals: Floats) -> Floats:
        """Return a series over all draws with the same mean, and mean's error, as these have."""
        series = np.zeros_like(self.coordinates.y)
        series[self.used] = residuals * len(series) / len(self.used)
        return series


def _meets_a_wall(local: LocalDraws) -> bool:
    """Test Stein's identity, Cov(b, r) = −1, on each variable's effects together."""
    centred = local.values - local.values.mean(axis=1, keepdims=True)
    for variable in np.unique(local.variable):
        own = local.variable == variable
        series = 1 + np.einsum("es,es->s", centred[own], local.slopes[own]) / own.sum()
        error = series.std() / np.sqrt(len(series))
        if abs(series.mean()) > max(limits.STEIN_GAP, limits.STEIN_ERRORS * error):
            return True
    return False
