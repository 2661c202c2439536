"""The files that a command reads, and the dependence design that its options describe."""

import json
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pseudopost_py.adjust.designs import (
    HAC,
    Cluster,
    Dependence,
    Frequency,
    ReplicateWeights,
    Survey,
)
from pseudopost_py.draws.ids import read_ids, read_numbers
from pseudopost_py.draws.paths import find_chains
from pseudopost_py.errors import InputError, listing
from pseudopost_py.stan.data import as_data
from pseudopost_py.stan.spreadsheet import read_lines
lazy from pseudopost_py.draws.from_files import from_files

_DESIGNS = {
    "cluster": ("cluster", "no_small_sample"),
    "hac": ("hac", "lag"),
    "frequency": ("frequency",),
    "survey": ("survey", "strata", "psu", "fpc", "lonely_psu"),
    "replicates": ("replicates", "weights", "kind", "scale", "rscales", "rho", "df"),
}


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options `names` that the user gave."""
    values = {name: getattr(args, name, None) for name in names}
    return {k: v for k, v in values.items() if v is not None and v is not False}


def flags(names: Iterable[str]) -> str:
    """Spell options for a message."""
    return listing(f"--{name.replace('_', '-')}" for name in names)


class Inputs:
    """Reads what the options name, and keeps in `files` the role of each file."""

    def __init__(self, args: Namespace) -> None:
        self.args, self.data_used = args, False
        self.files: dict[Path, str] = {}
        single = ("model", "module_two", "data", "all_data", "new_data", "opt", "opt_map", "init")
        for role, path in given(args, *single).items():
            self.add(path, role.replace("_", " "))
        if isinstance(inits := getattr(args, "inits", None), str):
            self.add(inits, "inits")
        paths = given(args, "data", "all_data", "new_data")
        self.stan_data: dict[str, Any] = {option: as_data(path) for option, path in paths.items()}

    def add(self, path: str | Path, role: str) -> Path:
        """Record a file, having checked that it can be read."""
        file = Path(path).expanduser()
        try:
            if file.exists() and not file.is_file():
                raise InputError(f"The {role} {path} is not a regular file.")
            file.open("rb").close()
        except OSError as error:
            raise InputError(f"Cannot read the {role} file {path}: {error.strerror}.") from error
        self.files.setdefault(file, role)
        return file

    def chains(self, paths: list[str], role: str = "draws") -> list[Path]:
        """Record and return the files behind paths, folders and patterns."""
        kinds = ["sample", "table", *(["generate_quantities"] if role == "log_lik" else [])]
        return [self.add(header.path, role) for header in find_chains(paths, kinds)]

    def labels(self) -> dict[str, Any] | None:
        """Return the labels in JSON files, and those typed as `NAME=TEXT` or `NAME=A,B,C`."""
        labels: dict[str, Any] = {}
        for each in self.args.labels or ():
            name, is_typed, text = each.partition("=")
            if not is_typed or Path(each).is_file():
                labels |= _labels_in(self.add(each, "labels"))
            elif "," in text and "[" not in name:
                labels[name] = [part.strip() for part in text.split(",")]
            else:
                labels[name] = text
        return labels or None

    def point(self, path: str) -> dict[str, Any]:
        """Return the parameters in a JSON file, or in the last row of the optimiser's output."""
        if not path.lower().endswith((".csv", ".csv.gz")):
            return as_data(path)
        found = from_files([path], ("optimize", "table"))
        return {
            name: found.values(name)[-1].reshape(found.names.shape(name), order="F")
            for name in found.variables
        }

    def dependence(self) -> Dependence | None:
        """Return the one design that the options describe, if any."""
        args = self.args
        used = {name: found for name, own in _DESIGNS.items() if (found := given(args, *own))}
        if len(used) > 1:
            clash = flags(next(iter(found)) for found in used.values())
            raise InputError(f"{clash} belong to different designs. Choose one.")
        design, options = next(iter(used.items()), ("", {}))
        if args.domain is not None and design not in ("survey", "replicates"):
            raise InputError("--domain needs a survey: give --strata, --psu or --replicates.")
        if design in ("cluster", "replicates") and design not in options:
            raise InputError(f"{flags(options)} needs --{design}.")
        if design == "cluster":
            return Cluster(*map(self.values, args.cluster), small_sample=not args.no_small_sample)
        if design == "hac":
            lags = {lag for lag in options.values() if lag is not True}
            if len(lags) > 1:
                raise InputError("--hac and --lag give different lags. Give one.")
            return HAC(*lags)
        if design == "frequency":
            return Frequency(self.values(args.frequency))
        options |= given(args, "domain")
        options.pop("survey", None)
        for name in options.keys() & {"strata", "weights"}:
            options[name] = self.values(options[name])
        for name in options.keys() & {"rscales", "domain"}:
            options[name] = self._numbers(options[name])
        for name in options.keys() & {"psu", "fpc"}:
            stages = list(map(self.values if name == "psu" else self._numbers, options[name]))
            options[name] = stages if len(stages) > 1 else stages[0]
        if design == "replicates":
            return ReplicateWeights(self._matrix(options.pop("replicates")), **options)
        return Survey(**options) if design else None

    def values(self, source: str) -> Any:
        """Return a variable of the Stan data, or a column of a CSV file."""
        path, column = _split(source)
        if path:
            return read_ids(self.add(path, "design"), column)
        if source in (data := self.stan_data.get("data", {})):
            self.data_used = True
            return data[source]
        known = f"--data has {listing(data, 40)}" if self.args.data else "there is no --data"
        raise InputError(
            f"Cannot find `{source}`: {known}. Name a variable of the Stan data, or a column of a "
            "CSV file as FILE.csv:COLUMN."
        )

    def _numbers(self, source: str) -> Any:
        """As `values`, but also one number, or the TRUE and FALSE that R and pandas write."""
        if source.replace(".", "", 1).isdecimal():
            return float(source)
        values = np.asarray(self.values(source), dtype=object)
        words = np.char.lower(values.astype(str))
        return words == "true" if np.isin(words, ("true", "false")).all() else values

    def _matrix(self, source: str) -> Any:
        """As `values`, but the column is a pattern; a file alone stands for all its columns."""
        path, pattern = (source, "?*") if Path(source).is_file() else _split(source)
        if not path:
            return self.values(source)
        return read_numbers(self.add(path, "design"), pattern)


def _labels_in(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads("".join(read_lines(file))))
    except (TypeError, ValueError) as error:
        raise InputError(f"The labels file {file} is not a JSON object: {error}.") from error


def _split(source: str) -> tuple[str, str]:
    """Split `FILE:COLUMN` where a file's name ends, since both may have colons of their own."""
    ends = [at for at, mark in enumerate(source) if mark == ":"]
    if not ends:
        return "", source
    end = next((at for at in ends if Path(source[:at]).expanduser().is_file()), ends[-1])
    return source[:end], source[end + 1 :]
