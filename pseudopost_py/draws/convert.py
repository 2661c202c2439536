"""`as_draws`: the way in for every kind of fit."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pseudopost_py.draws.from_arrays import from_frame, from_mapping
from pseudopost_py.draws.from_arviz import from_arviz
from pseudopost_py.draws.from_files import from_files
from pseudopost_py.draws.layout import not_mcmc
from pseudopost_py.draws.paths import PathLike
from pseudopost_py.draws.table import Draws, HasDraws, InMemory
from pseudopost_py.errors import InputError
from pseudopost_py.stan.names import Names

type FitLike = Any
"""What `as_draws` takes. ArviZ's types are optional, so a union cannot name them all."""

_OTHER_FITS = {
    "CmdStanMLE": "optimize",
    "CmdStanVB": "variational",
    "CmdStanLaplace": "laplace",
    "CmdStanPathfinder": "pathfinder",
    "CmdStanGQ": "generate_quantities",
}


def as_draws(fit: FitLike) -> Draws:
    """Turn a fit into `Draws`.

    Parameters
    ----------
    fit
        A `CmdStanMCMC`; CSV paths, a glob or a folder; a DataFrame; a mapping of arrays with draws
        first; an ArviZ `InferenceData` or `DataTree`; or a result of this package.

    Examples
    --------
    >>> as_draws({"beta": [[0.1, 0.2], [0.3, 0.4]]}).names
    ('beta[1]', 'beta[2]')
    """
    if isinstance(fit, Draws):
        return fit
    if isinstance(fit, pd.DataFrame):
        return from_frame(fit)
    if (paths := as_paths(fit)) is not None:
        return from_files(paths)
    for kind in type(fit).__mro__:
        if kind.__name__ == "CmdStanMCMC":
            return _from_cmdstanpy(fit)
        if kind.__name__ in _OTHER_FITS:
            raise not_mcmc(f"This {kind.__name__}", _OTHER_FITS[kind.__name__])
    if isinstance(fit, HasDraws):
        return fit.as_draws()
    if any(hasattr(fit, mark) for mark in ("posterior", "data_vars", "add_groups")):
        return from_arviz(fit)
    if isinstance(fit, Mapping):
        return from_mapping(fit)
    raise InputError(
        f"Cannot read draws from a {type(fit).__name__}. Pass a CmdStanMCMC, CSV paths, a "
        'DataFrame, a mapping such as {"beta": array}, or an ArviZ object.'
    )


def as_paths(given: Any) -> list[PathLike] | None:
    """Return `given` as a list of paths, if it is one path or several."""
    if isinstance(given, str | os.PathLike):
        return [given]
    if isinstance(given, list | tuple) and all(isinstance(p, str | os.PathLike) for p in given):
        return list(given)
    return None


def _from_cmdstanpy(fit: Any) -> Draws:
    paths = list(fit.csv_files)
    if all(Path(path).is_file() for path in paths):
        return from_files(paths)
    try:
        values = np.array(fit.draws(concat_chains=True), dtype=float, order="C")
    except OSError, ValueError:
        raise InputError(
            f"The fit's files ({paths[0]}, ...) are gone and its draws were never loaded. Sample "
            "again, and keep the files with `output_dir=`."
        ) from None
    settings = fit.config.model_dump()
    version = tuple(int(settings[f"stan_{part}_version"]) for part in ("major", "minor", "patch"))
    lengths = (len(values) // fit.chains,) * fit.chains
    seed = int(settings["random"]["seed"]) % 2**32
    return Draws(Names(fit.column_names), InMemory(values), lengths, seed, version)
