"""`ParametricPrior`: a posterior reduced to a normal or t, to serve as the prior for new data."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from pseudopost_py.draws import FitLike
from pseudopost_py.draws.unconstrain import unconstrain_draws
from pseudopost_py.errors import InputError, check_choice, in_words, listing, option
from pseudopost_py.files import write_atomically
from pseudopost_py.findings import Finding, warn, warning
from pseudopost_py.model import (
    DataLike,
    Factor,
    Model,
    ModelLike,
    ObservedLike,
    Shared,
    SharedLike,
    shape_difference,
)
from pseudopost_py.model.identity import compare_lp
from pseudopost_py.model.sharing import OTHER_GROUPS
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import ess
from pseudopost_py.numerics.student import t_log_density
from pseudopost_py.results import STAN, Account, Hash, Options, Reportable, hash_of_blocks
from pseudopost_py.sampling import Density
from pseudopost_py.stan.names import Names
from pseudopost_py.updating.moments import Approximation, approximate, check_enough
from pseudopost_py.updating.previous import Previous
from pseudopost_py.updating.thresholds import POOR_FIT, SAME_MOMENTS

FAMILIES = ("normal", "t")
_DEGREES = np.geomspace(3, 200, 30)  # The t's degrees of freedom are chosen from these.


@dataclass(eq=False, repr=False)
class ParametricPrior(Reportable):
    """A normal or t distribution on Stan's unconstrained scale, from `fit_prior` or `load_prior`.

    Pass it to `update_posterior` in place of a fit. It holds no data, draws or local parameters.

    Attributes
    ----------
    shared : list of str
        The variables that it covers.
    family, df
        `"normal"` with infinite degrees of freedom, or `"t"`.
    mean, covariance
        Of the unconstrained coordinates.
    table : pandas.DataFrame
        For each coordinate: `mean`, `sd`, the whitened draws' `skewness`, their `kurtosis` beyond
        the family's (0 unless it stands out from noise), and `distance`, the largest gap between
        their distribution function and this one's.
    distance : float
        The largest such gap, over the coordinates and the Mahalanobis distance. Noise alone
        gives about 0.02 with 4000 draws; above 0.05 the fit is poor.
    """

    scalars: Names
    history: tuple[Approximation, ...]
    df: float
    distances: Floats
    landmarks: Floats
    findings: tuple[Finding, ...] = ()

    @property
    def moments(self) -> Approximation:
        return self.history[-1]

    @property
    def shared(self) -> list[str]:
        return list(self.scalars.variables)

    @property
    def family(self) -> str:
        return "normal" if np.isinf(self.df) else "t"

    @property
    def mean(self) -> Floats:
        return self.moments.mean

    @property
    def covariance(self) -> Floats:
        return self.moments.covariance

    @property
    def distance(self) -> float:
        return float(self.distances.max())

    @cached_property
    def table(self) -> pd.DataFrame:
        moments = self.moments
        return pd.DataFrame(
            {
                "param": coordinate_labels(moments.names, self.scalars),
                "mean": moments.mean,
                "sd": moments.sd,
                "skewness": np.diag(moments.coskewness),
                "kurtosis": moments.kurtosis,
                "distance": self.distances[:-1],
            }
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior as versioned JSON, for `load_prior`."""
        from pseudopost_py.updating.prior_file import to_json

        write_atomically(path, to_json(self))

    def factor(self, shared: Shared) -> Factor:
        """Return the density for a program, having checked that it is the prior's own."""
        if difference := shape_difference(self.scalars, shared.scalars):
            raise InputError(
                f"The prior does not match the model on the new data: {difference}. {OTHER_GROUPS}"
            )
        if self.moments.names != shared.names or self.scalars != shared.scalars:
            raise InputError(
                f"The prior does not match the model: it has {len(self.mean)} coordinates for "
                f"{listing(self.shared)}, and the model {len(shared.names)} for "
                f"{listing(shared.variables)}. Declare them alike, and in the same order."
            )
        shared.check_same_constraints(_landmark_points(self.moments), self.landmarks, "the prior")
        precision = self.moments.precision / (1 - 2 / self.df)
        return Factor(shared.coordinates, self.mean, precision, self.df)

    @property
    def account(self) -> Account:
        kind = "Normal" if np.isinf(self.df) else f"Student t ({self.df:.3g} df)"
        lead = f"{kind} on the unconstrained scale, {self.distance:.3f} from its draws"
        sentence = (
            f"We approximated the posterior of {in_words(self.shared)} by a multivariate "
            f"{self.family} distribution on the unconstrained scale of {STAN}."
        )
        return Account(
            "Parametric prior", f"{lead} (over {POOR_FIT}, beyond noise, is poor)", [sentence]
        )

    def hashes(self) -> Sequence[Hash]:
        return [hash_of_blocks("prior", "mean and covariance", [self.mean, self.covariance])]


def coordinate_labels(names: Names, scalars: Names) -> list[str]:
    """Name coordinates after their scalars, where those are certain to correspond."""
    labels = []
    for variable, places in names.variables.items():
        own = scalars.take(scalars.variables[variable])
        plain = len(own) == len(places) and len(scalars.shape(variable)) < 2
        labels += list(own) if plain else [f"{variable}:{i + 1}" for i in range(len(places))]
    return labels


def fit_prior(
    fit: FitLike,
    *,
    model: ModelLike,
    data: DataLike,
    observed: ObservedLike = None,
    shared: SharedLike = None,
    family: str = "normal",
    df: float | None = None,
    progress: bool = True,
) -> ParametricPrior:
    """Fit a normal or t to a posterior's unconstrained draws, to be the prior for later data.

    Parameters
    ----------
    fit
        The posterior, in any form that `update_posterior` takes.
    model, data
        What the fit saw. Any data that give the shared parameters their shapes will do, but the
        fit's own allow far more precise moments.
    observed
        As for `update_posterior`. It changes nothing here, but saves a compile.
    shared
        The global parameters of a hierarchical model. Default: all parameters.
    family, df
        `"t"` has the same covariance and heavier tails, so it yields to data that conflict with
        it. Its degrees of freedom, above 2, are estimated unless given.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("hierarchical_logistic"), pp.simulate_groups(40, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> pp.fit_prior(fit, model=model, data=data, shared=["mu", "tau", "beta"]).table.param.tolist()
    ['mu', 'tau', 'beta[1]', 'beta[2]', 'beta[3]']
    """
    previous = Previous.of(fit)
    with (
        Options(progress=progress).working("Fitting the prior"),
        Model.open(model, data, previous.draws.seed, observed) as opened,
    ):
        chosen = Shared(opened, shared)
        prior = parametric_prior(previous, chosen, family, df, own_data=True)
    prior.findings = (*previous.findings(chosen.variables), *prior.findings)
    warn(prior.findings)
    return prior


def check_family(family: str, df: float | None) -> None:
    """Refuse degrees of freedom that the family cannot have."""
    if check_choice("family", family, FAMILIES) == "normal" and df is not None:
        raise InputError(f"`df` belongs to {option('family', 't')}.")
    if df is not None and not df > 2:
        raise InputError(f"`df` must exceed 2, so that the prior has a covariance; got {df}.")


def parametric_prior(
    previous: Previous, shared: Shared, family: str, df: float | None, own_data: bool
) -> ParametricPrior:
    """Fit the prior. `own_data` says that `shared` may be on the very data that the fit saw."""
    check_family(family, df)
    check_enough(len(previous.draws), len(shared.names))
    shared.check_normal_approximation()
    x = shared.unconstrain(previous.draws)
    moments = (
        _remembered(previous, shared, x)
        or (_from_gradients(previous, shared) if own_data else None)
        or approximate(shared.names, x, np.arange(x.shape[1]))
    )
    return fitted_to(previous, shared, x, moments, family, df)


def fitted_to(
    previous: Previous,
    shared: Shared,
    x: Floats,
    moments: Approximation,
    family: str,
    df: float | None,
) -> ParametricPrior:
    """Return the prior with these `moments`, judged against the draws x."""
    radii = (moments.whitened(x) ** 2).sum(axis=1)
    df = np.inf if family == "normal" else float(df or _likeliest_df(radii, x.shape[1]))
    distances = _distances((x - moments.mean) / moments.sd, radii, df)
    # Only the kurtosis that the family leaves out is an error. A t has 6 / (df − 4).
    covered = np.clip(moments.kurtosis, 0, 6 / (df - 4) if df > 4 else np.inf)
    moments, names = replace(moments, kurtosis=moments.kurtosis - covered), set(shared.names)
    earlier = [step.marginal(names) for step in previous.history if names & set(step.names)]
    landmarks = shared.values(_landmark_points(moments))
    prior = ParametricPrior(shared.scalars, (*earlier, moments), df, distances, landmarks)
    size = ess(np.column_stack([x, radii]), previous.draws.chain_lengths)
    # A t may be chosen for its tails alone, so a normal that fits excuses it.
    nearest = np.minimum(distances, _distances((x - moments.mean) / moments.sd, radii, np.inf))
    prior.findings = poor_fit(prior, nearest, size)
    return prior


def poor_fit(prior: ParametricPrior, distances: Floats, size: Floats | int) -> tuple[Finding, ...]:
    """Warn of `distances` that noise in `size` effective draws does not explain."""
    poor = distances > POOR_FIT + 1.5 / np.sqrt(size)  # Kolmogorov's 2% point allows for noise.
    labels = np.array([*prior.table.param, "the Mahalanobis distance"])
    text = (
        f"A {prior.family} fits the draws of {listing(labels[poor], 5)} poorly (distance "
        f"{prior.distance:.2f}), so it is a rough stand-in for that posterior."
    )
    advice = "Keep the old data, and update with `all_data`, until the posterior is nearer normal."
    return (warning("poor_prior_fit", text, advice),) if poor.any() else ()


def _remembered(previous: Previous, shared: Shared, x: Floats) -> Approximation | None:
    """Return the last update's own moments, if they are of these coordinates."""
    if previous.moments is None or not set(shared.names) <= set(previous.moments.names):
        return None
    moments = previous.moments.marginal(set(shared.names))
    if moments.names != shared.names:
        return None
    z = moments.whitened(x)
    return moments if np.abs([z.mean(axis=0), np.log(z.std(axis=0))]).max() < SAME_MOMENTS else None


def _from_gradients(previous: Previous, shared: Shared) -> Approximation | None:
    """Use control variates, if `lp__` proves that the draws are of this very density."""
    if previous.history or previous.particles.draws is not previous.draws:
        return None
    with suppress(InputError):
        u = unconstrain_draws(shared.program, previous.draws)
        if compare_lp(shared.program, previous.draws, u) is not None:
            gradients = Density.of(shared.program).slopes(u)
            return approximate(shared.names, u, shared.coordinates, gradients)
    return None


def _landmark_points(moments: Approximation) -> Floats:
    """Points whose constrained values identify the map from the unconstrained scale."""
    return moments.mean + np.outer([-2.0, 0, 2], moments.sd)


def _likeliest_df(radii: Floats, d: int) -> float:
    """Maximise the likelihood of a t with the fitted covariance, from squared distances."""

    def log_likelihood(df: float) -> float:
        widen = df / (df - 2)  # The covariance is this many times the scale matrix.
        return float(t_log_density(widen * radii, d, df).mean() + d / 2 * np.log(widen))

    return float(max(_DEGREES, key=log_likelihood))


def _distances(standardised: Floats, radii: Floats, df: float) -> Floats:
    """Return Kolmogorov distances: of each coordinate, then of the squared Mahalanobis one."""
    count, d = standardised.shape
    if np.isinf(df):
        levels = [special.ndtr(standardised), special.chdtr(d, radii)]
    else:
        widen = df / (df - 2)
        levels = [
            special.stdtr(df, standardised * widen**0.5),
            special.fdtr(d, df, radii * widen / d),
        ]
    gaps = np.sort(np.column_stack(levels), axis=0) - ((np.arange(count) + 0.5) / count)[:, None]
    distances: Floats = np.abs(gaps).max(axis=0) + 0.5 / count
    return distances
