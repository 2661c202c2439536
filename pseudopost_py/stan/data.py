"""Stan data, from a mapping or a JSON file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import stanio.json

from pseudopost_py.errors import InputError

DataLike = Mapping[str, Any] | str | os.PathLike[str]


def as_data(data: DataLike | None) -> dict[str, Any]:
    """Return a new dict of the variables in a mapping or JSON file."""
    if data is None:
        return {}
    if isinstance(data, Mapping):
        return dict(data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"`data` must be a mapping or a JSON path, not {type(data).__name__}.")
    try:
        variables = json.loads(Path(data).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the data file {data}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The data file {data} is not JSON: {error}.") from error
    if not isinstance(variables, dict):
        raise InputError(f"The data file {data} must hold one JSON object of named variables.")
    return variables


def encode(name: str, value: Any) -> bytes:
    """Return one variable as a member of a Stan JSON object."""
    try:
        return stanio.json.dump_stan_json({name: value}).encode()[1:-1]
    except (TypeError, ValueError) as error:
        raise InputError(f"The data variable `{name}` is not numeric: {error}.") from error
