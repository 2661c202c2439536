"""Refuse chains that were run on different data, as when a folder holds several fits."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from pseudopost_py.draws.table import Draws
from pseudopost_py.errors import InputError, listing
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import mcse_mean
from pseudopost_py.stan.csv_header import Header
from pseudopost_py.stan.data import as_data

_MOST_COMPARED = 2000  # Elements of each variable: plenty to show other data, and quick to read
_ERRORS_APART = 7  # Monte Carlo errors; chance does not reach this among thousands of means
_ROUNDING = 1e-5  # A constant has no Monte Carlo error, but is rounded to six significant figures
_ADVICE = "Pass only the chains of one fit."


def check_same_data(headers: Sequence[Header], draws: Draws) -> list[Finding]:
    """Compare the data files that the chains name or, if those are gone, the draws.

    Names alone prove nothing: cmdstanpy writes a new temporary file for each call.
    """
    runs: dict[str, list[int]] = {}
    for chain, header in enumerate(headers):
        runs.setdefault(header.settings.get("file", ""), []).append(chain)
    if len(runs) < 2 or len(headers) != len(draws.chain_lengths):
        return []
    paths = {file: headers[chains[0]].path for file, chains in runs.items()}
    found = {file: data for file in runs if (data := _contents(file)) is not None}
    for one, other in combinations(found, 2):
        if found[one] != found[other]:
            raise InputError(
                f"{paths[one]} and {paths[other]} were run on different data, {one} and {other}. "
                f"{_ADVICE}"
            )
    if len(found) == len(runs):
        return []
    _compare_draws({paths[file]: chains for file, chains in runs.items()}, draws)
    text = (
        f"The chains name different data files ({listing(runs, 4)}), which cannot be compared. "
        "Their draws agree within Monte Carlo error, so they are pooled as one fit."
    )
    return [warning("pooled_files", text)]


def _contents(file: str) -> dict[str, Any] | None:
    with suppress(InputError):
        if Path(file).is_absolute():  # the sampler's working folder is not recorded
            return as_data(file)
    return None


def _compare_draws(runs: dict[Path, list[int]], draws: Draws) -> None:
    """Refuse runs whose posterior means differ by far more than Monte Carlo error."""
    variables = draws.names.variables
    groups = [variables[name] for name in [*draws.variables, "lp__"] if name in variables]
    columns = np.concatenate([group[:: 1 + len(group) // _MOST_COMPARED] for group in groups])
    values = draws.store.columns(columns)
    finite = np.isfinite(values).all(axis=0)
    chains = np.split(values[:, finite], np.cumsum(draws.chain_lengths)[:-1])
    means = {path: _mean([chains[at] for at in own]) for path, own in runs.items()}
    for one, other in combinations(runs, 2):
        (first, error), (second, other_error) = means[one], means[other]
        allowed = _ERRORS_APART * np.hypot(error, other_error) + _ROUNDING * np.abs(first)
        for at in np.flatnonzero(np.abs(first - second) > allowed)[:1]:
            raise InputError(
                f"{one} and {other} name different data files, and their means of "
                f"`{draws.names[columns[finite][at]]}` are {first[at]:.6g} and {second[at]:.6g}, "
                f"far beyond Monte Carlo error: the data differ, or the chains have not converged. "
                f"{_ADVICE}"
            )


def _mean(chains: list[Floats]) -> tuple[Floats, Floats]:
    values = np.concatenate(chains)
    return values.mean(axis=0), mcse_mean(values, [len(chain) for chain in chains])
