"""The saved form of a `ParametricPrior`. docs/updating.md describes the format."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.convergence import CHAINS_COUNTED, ESS_PER_CHAIN
from pseudopost_py.numerics.maps import correlation
from pseudopost_py.stan.names import Names
from pseudopost_py.updating.moments import Approximation
from pseudopost_py.updating.prior import ParametricPrior, poor_fit

FORMAT = "pseudopost-prior"
VERSION = 1
_DIMENSIONS = {
    "mean": 1,
    "covariance": 2,
    "mean_error": 2,
    "covariance_error": 2,
    "coskewness": 2,
    "coskewness_error": 2,
    "kurtosis": 1,
}


def to_json(prior: ParametricPrior) -> str:
    """Return the text of a prior's file. Numbers keep every digit."""

    def step(moments: Approximation) -> dict[str, Any]:
        arrays = {key: getattr(moments, key).tolist() for key in _DIMENSIONS}
        return {"coordinates": list(moments.names), **arrays}

    fields = {
        "format": FORMAT,
        "version": VERSION,
        "family": prior.family,
        "df": None if np.isinf(prior.df) else prior.df,
        "parameters": list(prior.scalars),
        **step(prior.moments),
        "distances": prior.distances.tolist(),
        "landmarks": prior.landmarks.tolist(),
        "history": [step(moments) for moments in prior.history[:-1]],
    }
    lines = (f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load_prior(path: str | os.PathLike[str]) -> ParametricPrior:
    """Read a prior that `ParametricPrior.save` wrote, on any machine.

    Raises
    ------
    InputError
        If the file is not such a prior, is damaged, or comes from a newer release.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pseudopost_py as pp
    >>> model, data = pp.bundled_model("logistic"), pp.simulate_groups(20, 20)
    >>> fit = model.sample(data, seed=1, chains=2, show_progress=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "prior.json")
    ...     pp.fit_prior(fit, model=model, data=data).save(file)
    ...     pp.load_prior(file).shared
    ['alpha', 'beta']
    """
    try:
        fields = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the prior {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The prior {path} is not JSON: {error}.") from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise InputError(
            f"{path} is not a saved prior. Write one with `fit_prior(...).save(path)`."
        )
    if fields.get("version") != VERSION:
        raise InputError(
            f"The prior {path} has format version {fields.get('version')!r}, and this release "
            f"reads version {VERSION}. Upgrade, or save it again."
        )
    try:
        return _prior(fields)
    except InputError as error:
        raise InputError(f"The prior {path} is damaged: {error}. Save it again.") from error


def _prior(fields: dict[str, Any]) -> ParametricPrior:
    scalars, moments = _names(fields, "parameters"), _moments(fields)
    if not set(moments.names.variables) <= set(scalars.variables):
        raise InputError("`coordinates` and `parameters` name different variables")
    earlier = fields.get("history")
    if not isinstance(earlier, list) or not all(isinstance(step, dict) for step in earlier):
        raise InputError("`history` must be a list of earlier steps")
    history = (*map(_moments, earlier), moments)
    if not all(set(step.names) <= set(moments.names) for step in history):
        raise InputError("`history` has coordinates that the prior has not")
    df = np.inf if fields.get("df") is None else float(_array(fields, "df", ()))
    if fields.get("family") != ("normal" if np.isinf(df) else "t") or df <= 2:
        raise InputError('`family` must be "normal" with a null `df`, or "t" with `df` above 2')
    distances = _array(fields, "distances", (len(moments.names) + 1,))
    landmarks = _array(fields, "landmarks", (3, len(scalars)))
    prior = ParametricPrior(scalars, history, df, distances, landmarks)
    # The file does not say how many draws there were, so they count as the fewest that will do.
    prior.findings = poor_fit(prior, distances, ESS_PER_CHAIN * CHAINS_COUNTED)
    return prior


def _moments(fields: dict[str, Any]) -> Approximation:
    names = _names(fields, "coordinates")
    arrays = {key: _array(fields, key, (len(names),) * n) for key, n in _DIMENSIONS.items()}
    with np.errstate(all="ignore"):
        scaled = correlation(arrays["covariance"])
    if not np.allclose(scaled, scaled.T) or np.linalg.eigvalsh(scaled)[0] <= 0:
        raise InputError("`covariance` is not symmetric and positive definite")
    if any((arrays[key] < 0).any() for key in ("covariance_error", "coskewness_error")):
        raise InputError("a Monte Carlo variance is negative")
    return Approximation(names, **arrays, transform=None)


def _names(fields: dict[str, Any], key: str) -> Names:
    names = fields.get(key)
    if not isinstance(names, list) or not names or not all(isinstance(n, str) for n in names):
        raise InputError(f"`{key}` must be a list of names")
    return Names(names)


def _array(fields: dict[str, Any], key: str, shape: tuple[int, ...]) -> Floats:
    try:
        values = np.array(fields.get(key))
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "if" or values.shape != shape or not np.isfinite(values).all():
        raise InputError(f"`{key}` must hold finite numbers in the shape {shape}")
    return values.astype(np.float64)
