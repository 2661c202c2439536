"""`Evidence`: what is known of a fit's units, whichever quantities are reported."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs import Dependence, Kernel, kernel_for
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.model_variance import ModelVariance
from pseudopost_py.adjust.multilevel.straightening import Straightening, non_centred_products
from pseudopost_py.errors import InputError, in_words, listing
from pseudopost_py.findings import Finding, note
from pseudopost_py.model import Effects, Model
from pseudopost_py.numerics.arrays import Bools, Floats
from pseudopost_py.numerics.coordinates import Coordinates, free_coordinates
from pseudopost_py.numerics.mcmc import ess, spread_over
from pseudopost_py.numerics.regression import Span, are_whole_numbers, standardised
from pseudopost_py.stan.names import Names


class Scale(NamedTuple):
    """The factor m on `log_lik`, how it is known, and any reason to doubt `log_lik`."""

    value: float
    basis: str
    doubt: str = ""


class Evidence(ABC):
    """The factor on `log_lik`, the random effects behind it, and the prior's share.

    Attributes
    ----------
    is_marginal
        Whether we have integrated the effects out, so that the units are their groups.
    not_integrated
        Why we could not.
    """

    is_marginal, not_integrated = False, ""

    def __init__(self, fit: Fit, lik_scale: float | None) -> None:
        if lik_scale is not None and not 0 < lik_scale < np.inf:
            raise InputError(f"`lik_scale` must be a positive number; got {lik_scale}.")
        self.fit, self.lik_scale = fit, lik_scale

    @property
    @abstractmethod
    def scale(self) -> Scale:
        """The factor on `log_lik` in the target."""

    @property
    @abstractmethod
    def local(self) -> tuple[str, ...]:
        """The variables whose elements each concern a few units."""

    @property
    @abstractmethod
    def conditional_on(self) -> tuple[str, ...]:
        """The random effects that the units are conditional on."""

    @property
    def effects(self) -> tuple[str, ...]:
        """The parameters that are known to be random effects."""
        return ()

    def are_effects(self, names: Names) -> Bools:
        """Say which scalars are known to be random effects, or to be made from them."""
        return np.zeros(len(names), bool)

    def may_be_effects(self, names: Names) -> Bools:
        """Say which scalars only look like random effects."""
        return np.zeros(len(names), bool)

    def on_independence(self) -> list[Finding]:
        """Say what speaks against taking the units as independent."""
        return []

    def are_rough(self, values: Floats) -> Bools:
        """Say of which columns of draws the influences are too poorly known to be used."""
        return np.zeros(values.shape[1], bool)

    def kernel(self, dependence: Dependence | None) -> Kernel:
        """Return W for the entries of `log_lik`."""
        fit, log_lik = self.fit, self.fit.log_lik
        model = fit.model if fit.program else None
        return kernel_for(dependence, log_lik.shape, log_lik.name, fit.units, model)

    @property
    def curvatures(self) -> Floats | None:
        """The units' (units, d, d) curvatures in the coordinates, if they need no measuring."""
        return None

    @property
    def has_crossing_effects(self) -> bool:
        """Whether some effects lie within no group, and keep the model's own variance."""
        return False

    def model_variance(self, kernel: Kernel) -> ModelVariance | None:
        return None

    def _shortest(self, without: Sequence[str], most: int) -> Floats:
        """Return the draws of the shortest variables, up to `most` columns."""
        fit = self.fit
        groups = sorted((c for name, c in fit.variables.items() if name not in without), key=len)
        room = int(np.sum(np.cumsum([len(group) for group in groups]) <= most))
        columns = np.sort(np.concatenate([np.empty(0, np.intp), *groups[:room]]))
        values = fit.finite_values(columns)
        return values[:, ~are_whole_numbers(values)]

    def _restate_the_total(self, values: Floats) -> Bools:
        """Mark columns such as `lp` or `deviance`, which would explain all curvature away."""
        total = standardised(self.fit.log_lik.total[:, None])[:, 0]
        restating: Bools = (total @ standardised(values) / len(total)) ** 2 > limits.RESTATES_TOTAL
        return restating

    def _global_draws(self, without: Sequence[str]) -> Floats:
        """Return the draws of the shortest variables, as many as a regression can bear."""
        most = min(limits.MOST_GLOBALS, len(self.fit.draws) // limits.DRAWS_PER_GLOBAL)
        values = self._shortest(without, most)
        return values[:, ~self._restate_the_total(values)]

    @cached_property
    def _candidates(self) -> Floats:
        """The columns that may be coordinates, as many as can be mapped together."""
        log_lik = self.fit.log_lik
        affordable = max(limits.FEWEST_COORDINATES, limits.MOST_INFLUENCES // log_lik.units)
        most = min(limits.MOST_COORDINATES, affordable, log_lik.draws // limits.DRAWS_PER_PARAMETER)
        return self._shortest((), most)

    @cached_property
    def _candidates_covariance(self) -> Floats:
        return self.fit.log_lik.covariance(standardised(self._candidates))

    @cached_property
    def _frame(self) -> tuple[Coordinates, Floats]:
        """The coordinates, and their (units, d) covariances with `log_lik`."""
        fit = self.fit
        if fit.joint:
            return Coordinates(fit.z, fit.frame.basis.T), fit.log_lik.covariance(fit.z)
        covariance, free = self._candidates_covariance, ~self._restate_the_total(self._candidates)
        coordinates, weights = free_coordinates(self._candidates[:, free])
        covariance = covariance[:, free] @ weights
        if (hidden := self._hidden(coordinates.z)).size:
            z, axes = (
                np.hstack([coordinates.z, hidden]),
                block_diag(coordinates.axes, np.eye(hidden.shape[1])),
            )
            return Coordinates(z, axes), np.hstack([covariance, fit.log_lik.covariance(hidden)])
        return coordinates, covariance

    def _hidden(self, z: Floats) -> Floats:
        """Return white stand-ins for parameters that the fit leaves out, apart from z."""
        return z[:, :0]

    @property
    def coordinates(self) -> Coordinates:
        """What is mapped jointly: the unconstrained parameters, or else the global quantities."""
        return self._frame[0]

    @cached_property
    def influence(self) -> Floats:
        """The (units, d) influences on the coordinates. A unit contributes m · ℓ_i."""
        covariance = self._frame[1]
        return self.scale.value * covariance

    @property
    def straightened(self) -> Coordinates | None:
        """Coordinates in which `log_lik` is nearly quadratic, if in `coordinates` it is not.

        A non-centred coefficient c acts only as τ c, so the draws lie on a curved ridge. Along it
        each unit's term bends in proportion to its score, which would pass for leverage.
        """
        return None

    @cached_property
    def sketch(self) -> Span:
        """What `log_lik` can tell of the parameters, to first order."""
        return Span(self.fit.log_lik.outline.sketch)

    @cached_property
    def _prior_terms(self) -> list[tuple[float, Floats]]:
        """Pairs (c, f) such that the prior supplies the share c − Cov(q², f) of q's precision.

        By Stein's identity, a term f of a nearly normal log density supplies the share −Cov(q², f)
        of a standardised quantity's precision. So f may be the log prior, with c = 0, or minus the
        log-likelihood, with c = 1. Linear parts add only noise and are regressed out, and the
        series that then varies less is used. There is a pair for each scale that is tried.
        """
        fit = self.fit
        total = self.scale.value * fit.log_lik.total
        if fit.joint or not self.local:
            scales = [self.coordinates.z]
        else:  # Each random effect adds log(sd) to the density, which is no curvature of a prior.
            own = self._global_draws(self.effects or self.conditional_on)
            positive = (own > 0).all(axis=0)
            logged = np.where(positive, np.log(np.where(positive, own, 1)), own)
            scales = [free_coordinates(each)[0].z for each in (own, logged)]
        terms = []
        for scale in scales:
            options = [(1.0, -total)] + (
                [] if fit.density is None else [(0.0, fit.density - total)]
            )
            span = Span(scale)
            residuals = [(base, span.residual(series)) for base, series in options]
            terms.append(min(residuals, key=lambda term: float(term[1].std())))
        return terms

    def prior_curvature(self) -> Floats:
        """Return H₀ in the fit's frame from the draws alone, which is noisier than a Hessian."""
        (base, series), z = self._prior_terms[0], self.fit.z
        curvature: Floats = base * np.eye(z.shape[1]) - (z.T * series) @ z / len(z)
        return curvature

    def prior_share(self, values: Floats) -> tuple[Floats, float]:
        """Return (C H₀ C)_kk / C_kk for each column of draws, and its Monte Carlo error."""
        squares = standardised(np.clip(standardised(values), -4, 4)) ** 2  # Robust to outliers.
        shares = [base - series @ squares / len(series) for base, series in self._prior_terms]
        series = self._prior_terms[0][1]
        effective = ess(series[:, None], self.fit.draws.chain_lengths)[0]
        return np.min(shares, axis=0), float(series.std() * np.sqrt(2 / effective))


class FromProgram(Evidence):
    """What the program says. The first question about it refuses a model that was not fitted.

    Without `populations`, effects whose prior is fixed are taken as fixed effects.
    """

    def __init__(self, fit: Fit, lik_scale: float | None, *, populations: bool = True) -> None:
        super().__init__(fit, lik_scale)
        self.populations = populations

    @cached_property
    def scale(self) -> Scale:
        fit, given = self.fit, self.lik_scale
        fit.compared  # noqa: B018
        found = fit.model.checked().agreement
        if found.sites is None and (given or found.unconfirmed):
            doubt = f"{listing(found.unconfirmed)} may multiply it" * (not given)
            return Scale(given or 1.0, "given" if given else "assumed", doubt)
        measured = 1.0 if fit.is_derived else found.scale
        if given and abs(given / measured - 1) > limits.SAME_FACTOR:
            raise InputError(
                f"`lik_scale` is {given:g}, but the model multiplies `{fit.log_lik.name}` by "
                f"{measured:.4g}. Leave `lik_scale` out when there is a model."
            )
        return Scale(measured, "measured")

    @cached_property
    def _hierarchy(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The random effects, and those that the units are conditional on."""
        fit, model = self.fit, self.fit.model
        effects, integrated = Effects(model), model.agreement.integrated
        random = effects.random(fit.units, fit.log_lik.shape)
        if fit.units and self.populations:
            random += effects.of_a_known_population(fit.units, random)
        names = tuple(dict.fromkeys([*random, *integrated]))
        conditional = (name for name in effects.conditioning(names) if name not in integrated)
        return names, tuple(conditional)

    @property
    def effects(self) -> tuple[str, ...]:
        return self._hierarchy[0]

    @property
    def local(self) -> tuple[str, ...]:
        return self.effects

    @property
    def conditional_on(self) -> tuple[str, ...]:
        return self._hierarchy[1]

    def are_effects(self, names: Names) -> Bools:
        return made_from(self.fit.model, self.effects, names)

    @cached_property
    def straightened(self) -> Coordinates | None:
        fit = self.fit
        if not fit.joint or self.effects:
            return None
        some = fit.u[spread_over(np.arange(len(fit.u)), limits.MOST_DRAWS_USED)]
        products = non_centred_products(Effects(fit.model), (), some)
        if not products.powers.any():
            return None
        everything = np.arange(fit.u.shape[1])
        return Straightening(fit.u, everything, everything[:0], products).coordinates

    def on_independence(self) -> list[Finding]:
        effects = Effects(self.fit.model)
        if not (fixed := effects.fixed(self.effects)) or self.effects:
            return []
        text = f"The units are taken as independent, and the elements of {listing(fixed)} as fixed."
        index = in_words(effects.indices(fixed), "or")
        advice = f"If units with the same {index} are dependent, cluster on it."
        return [note("fixed_effects", text, advice)]


def made_from(model: Model, parameters: Sequence[str], names: Names) -> Bools:
    """Say which scalars are among the `parameters`, or are computed from them."""
    variables = model.reading.variables.values()
    made = {each.name for each in variables if each.flow.parameters.intersection(parameters)}
    return np.isin(np.arange(len(names)), names.columns_of(made))
