"""The programs and data sets that ship in `stan_models/`."""

from importlib import resources
from pathlib import Path

import pandas as pd
lazy from cmdstanpy import CmdStanModel

from pseudopost_py.errors import check_choice
from pseudopost_py.model.compiling import compile_model
from pseudopost_py.stan.source import Source


def bundled_path(name: str) -> Path:
    """Return the path of a bundled Stan program, to read or to copy as a template.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> "log_lik" in pp.bundled_path("ising").read_text()
    True
    """
    return _bundled("bundled model", name, ".stan")


def bundled_model(name: str) -> CmdStanModel:
    """Return a bundled Stan program, compiled into the cache on first use.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.bundled_model("ising").name
    'ising'
    """
    return compile_model(bundled_path(name))


def bundled_data(name: str) -> pd.DataFrame:
    """Return a bundled data set. `SOURCES.txt`, beside the programs, gives each one's origin.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.bundled_data("ptsd").shape
    (250, 5)
    """
    return pd.read_csv(_bundled("bundled data set", name, ".csv"))


def is_bundled(source: Source) -> bool:
    """Say whether this is the text of a bundled program."""
    return any(file.read_text("utf-8") == source.code for file in _files(".stan").values())


def _bundled(kind: str, name: str, suffix: str) -> Path:
    files = _files(suffix)
    return files[check_choice(kind, name, files)]


def _files(suffix: str) -> dict[str, Path]:
    folder = Path(str(resources.files("pseudopost_py.stan_models")))
    return {file.stem: file for file in sorted(folder.glob(f"*{suffix}"))}
