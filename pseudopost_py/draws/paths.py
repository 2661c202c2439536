"""Find the files of one fit from paths, a glob or a folder."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from pseudopost_py.draws.layout import not_mcmc
from pseudopost_py.errors import InputError
from pseudopost_py.stan.csv_header import Header, read_header

PathLike = str | os.PathLike[str]


def find_chains(given: Sequence[PathLike], kinds: Sequence[str]) -> list[Header]:
    """Return the headers of the files, which must be of `kinds` and from one model."""
    headers = [header for item in given for header in _expand(Path(item).expanduser())]
    if not headers:
        raise InputError("The list of CSV files is empty. Pass one file for each chain.")
    # A shell's `out/*.csv` also catches what CmdStan writes beside the draws.
    headers = [h for h in headers if h.kind not in ("profile", "diagnostic")] or headers
    for at, header in enumerate(headers):
        if header.kind not in kinds:
            raise not_mcmc(str(header.path), header.kind)
        if any(header.path.samefile(earlier.path) for earlier in headers[:at]):
            raise InputError(f"{header.path} is given twice: the same chain twice. Pass it once.")
        _check_same_model(headers[0], header)
    return headers


def _expand(path: Path) -> list[Header]:
    """Read the headers of a file, folder or pattern, preferring the sampler's files among many."""
    if os.path.isdir(path):  # noqa: PTH112 (Path's method raises on an overlong name)
        found = [p for p in path.iterdir() if p.name.lower().endswith((".csv", ".csv.gz"))]
        found = [p for p in found if not p.name.startswith(".")]
    elif os.path.exists(path):  # noqa: PTH110
        return [read_header(path.absolute())]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        found = [p for p in found if p.suffix not in (".json", ".txt")]  # cmdstanpy's logs
    if not found:
        raise InputError(f"No CSV file found at {path}. Check the path, folder or pattern.")
    headers = [read_header(p.absolute()) for p in sorted(found, key=_natural)]
    return [header for header in headers if header.kind == "sample"] or headers


def _natural(path: Path) -> list[str | int]:
    """Sort chain 2 before chain 10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _check_same_model(first: Header, other: Header) -> None:
    advice = "Pass only the chains of one fit."
    if first.columns != other.columns:
        pairs = zip_longest(other.columns, first.columns, fillvalue="nothing")
        found, expected = next(pair for pair in pairs if pair[0] != pair[1])
        raise InputError(
            f"{other.path}, line {other.line}, has `{found}` where {first.path} has `{expected}`: "
            f"they come from different models or data. {advice}"
        )
    models = [header.settings.get("model") for header in (first, other)]
    if all(models) and models[0] != models[1]:
        raise InputError(
            f"{first.path} and {other.path} come from different models, `{models[0]}` and "
            f"`{models[1]}`. {advice}"
        )
