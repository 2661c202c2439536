"""R pseudopost's single-estimator functions and covariance maps."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pseudopost_py.adjust.methods import Choice
from pseudopost_py.adjust.pseudo_posterior import adjusted_posterior
from pseudopost_py.adjust.result import AdjustedPosterior
from pseudopost_py.draws import as_draws
from pseudopost_py.draws.convert import as_paths
from pseudopost_py.errors import InputError, listing
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.maps import covariance, principal_map
from pseudopost_py.results import Options, Params


def pl_ij(fit: Any, params: Params = None, **options: Any) -> AdjustedPosterior:
    """Adjust by the infinitesimal jackknife. `options` are those of `adjust_pseudo_posterior`.

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(0, 2, 400)  # Fitted below as if its sd were 1.
    >>> mu = rng.normal(y.mean(), 1 / 20, 4000)
    >>> result = pp.pl_ij({"mu": mu, "log_lik": -0.5 * (y - mu[:, None]) ** 2})
    >>> result.cov().round(2).loc["mu", "mu"].item()
    0.01
    """
    return adjusted_posterior(fit, params, estimator="ij", **options)


def pl_godambe(fit: Any, params: Params = None, **options: Any) -> AdjustedPosterior:
    """Adjust to the sandwich covariance. `options` are those of `adjust_pseudo_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> pp.pl_godambe(fit, "beta", bread="hessian_mle", model=model, data=data).cov().round(5)
             beta
    beta  0.00482
    """
    return adjusted_posterior(fit, params, estimator="sandwich", **options)


def pl_ofs(fit: Any, params: Params = None, **options: Any) -> AdjustedPosterior:
    """Adjust by the open-faced sandwich. `options` are those of `adjust_pseudo_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> list(pp.pl_ofs(fit, bread="hessian_mle", model=model, data=data).draws)
    ['ofs.mle.score.quant']
    """
    return adjusted_posterior(fit, params, estimator="ofs", **options)


def pl_magnitude_adj(
    fit: Any, params: Params = None, *, bread: Choice = "hessian_mle", **options: Any
) -> AdjustedPosterior:
    """Scale the draws about their mean by m^(-½), where m = d / tr(H⁻¹ J), without a refit.

    One factor cannot calibrate every parameter: some intervals stay too narrow, and others become
    too wide. A finding says by how much, and `pl_ij` has no such fault. The draws are scaled on
    Stan's unconstrained scale, so they keep their constraints; with under five draws for each
    parameter, only their bounds. The result's `magnitude` is m, on top of any factor that the fit
    had. `options` are those of `adjust_pseudo_posterior`.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("ising"), pp.ising_data(pp.bundled_data("ptsd"))
    >>> fit = model.sample(data, chains=2, seed=1, show_progress=False)
    >>> round(pp.pl_magnitude_adj(fit, model=model, data=data).magnitude, 4)
    0.9408
    """
    return adjusted_posterior(fit, params, estimator="magnitude", bread=bread, **options)


def adjust_posterior_draws(draws: Any, M: ArrayLike, params: Params = None) -> Any:
    """Return mean + M (draw − mean) for each draw. The rest is as in `transform_to_target`.

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> pp.adjust_posterior_draws(np.array([[1.0], [3.0]]), [[2.0]]).ravel()
    array([0., 4.])
    """
    draws = _chosen(draws, params, M, "M")
    values = _matrix(draws)
    mean = values.mean(axis=0)
    moved: Floats = mean + (values - mean) @ _square(M, draws, "M").T
    if isinstance(draws, pd.DataFrame):
        return pd.DataFrame(moved, draws.index, draws.columns)
    return moved.reshape(np.shape(draws))


def transform_to_target(draws: Any, target: ArrayLike, params: Params = None) -> Any:
    """Map draws linearly, keeping their mean, so that their covariance is `target`.

    The map acts on the values as they are, so it may take a draw past a bound.

    Parameters
    ----------
    draws
        A (draws, k) array or DataFrame, or any fit that `adjust_pseudo_posterior` takes.
    target
        A k × k covariance matrix. If it is a DataFrame, it is matched to the draws by its labels.
    params
        The variables or elements of a fit that `target` is for, in its order. Default: its labels.

    Returns
    -------
    numpy.ndarray or pandas.DataFrame
        An array for an array, and otherwise a column for each quantity.

    Examples
    --------
    >>> import numpy as np, pseudopost_py as pp
    >>> draws = np.random.default_rng(0).normal(size=(100, 2))
    >>> np.cov(pp.transform_to_target(draws, [[4, 1], [1, 2]]).T).round(6)
    array([[4., 1.],
           [1., 2.]])
    >>> fit = {"mu": draws[:, 0], "tau": draws[:, 1]}
    >>> pp.transform_to_target(fit, [[4]], params="tau").std().round(6).to_dict()
    {'tau': 2.0}
    """
    draws = _chosen(draws, params, target, "target")
    values, wanted = _matrix(draws), _square(target, draws, "target")
    sd = np.sqrt(np.abs(np.diag(wanted)))
    scaled = wanted / np.outer(np.where(sd > 0, sd, 1), np.where(sd > 0, sd, 1))
    if not np.allclose(scaled, scaled.T, atol=1e-8) or np.linalg.eigvalsh(scaled)[0] < -1e-8:
        raise InputError(
            "`target` must be a covariance matrix: symmetric, and positive semi-definite."
        )
    spread = values.std(axis=0)
    if not spread.all() or np.linalg.matrix_rank((values - values.mean(axis=0)) / spread) < len(sd):
        raise InputError(
            "The covariance of `draws` is singular: a column is constant or follows from the "
            "others, or there are too few draws."
        )
    return adjust_posterior_draws(draws, principal_map(wanted, covariance(values)))


def _chosen(draws: Any, params: Params, matrix: ArrayLike, name: str) -> Any:
    """Return a plain array or table as it is, and of a fit the table of `params`."""
    is_table = isinstance(draws, pd.DataFrame)
    is_array = isinstance(draws, list | tuple | np.ndarray | pd.Series) and not as_paths(draws)
    if params is None and (is_table or is_array):
        return draws
    if is_array:
        raise InputError("An array has no names for `params` to choose from. Leave `params` out.")
    fit, wanted = as_draws(draws), Options(params).named
    if isinstance(matrix, pd.DataFrame):
        wanted = wanted or list(matrix.columns)
        if other := [each for each in matrix.attrs.get("transformed", ()) if each in matrix]:
            raise InputError(
                f"`{name}` is on Stan's unconstrained scale, but the fit holds "
                f"{listing(other, 6)} on the constrained one.",
                "The result's `draws` are mapped already, and its `cov()` is on their scale.",
            )
    if not wanted:
        raise InputError(
            f"Say which quantities `{name}` is for, with `params` or by labelling it. The fit has "
            f"{listing(fit.variables, 40)}."
        )
    return fit.frame(wanted)


def _matrix(draws: ArrayLike) -> Floats:
    values = np.asarray(draws, dtype=float)
    if values.ndim not in (1, 2) or not np.isfinite(values).all():
        raise InputError(
            f"`draws` must be finite, with shape (draws, k); got shape {values.shape}."
        )
    return values.reshape(len(values), -1)


def _square(matrix: ArrayLike, draws: ArrayLike, name: str) -> Floats:
    """Return a k × k array, with a labelled matrix put in the order of labelled draws."""
    if isinstance(matrix, pd.DataFrame) and isinstance(draws, pd.DataFrame):
        if not set(matrix.index) == set(matrix.columns) == set(draws.columns):
            raise InputError(f"`{name}` must be labelled like `draws`: {listing(draws.columns)}.")
        matrix = matrix.loc[draws.columns, draws.columns]
    values, size = np.atleast_2d(np.asarray(matrix, dtype=float)), _matrix(draws).shape[1]
    if values.shape != (size, size) or not np.isfinite(values).all():
        raise InputError(f"`{name}` must be finite, with shape {size, size}; got {values.shape}.")
    return values
