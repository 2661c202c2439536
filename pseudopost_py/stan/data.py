"""Stan data, from a mapping or a JSON file."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import stanio.json

from pseudopost_py.errors import InputError

DataLike = Mapping[str, Any] | str | os.PathLike[str]

_NOT_NUMBERS = re.compile(rb'null|"[^"]*":?')
# Stan's JSON has strings only for these values, and for the slots of tuples.
_SPELT_NUMBER = re.compile(rb'"(?:nan|[+-]?inf(?:inity)?)"|"\d+":', re.IGNORECASE)


def as_data(data: DataLike | None) -> dict[str, Any]:
    """Return a new dict of the variables in a mapping or JSON file."""
    if data is None:
        return {}
    if isinstance(data, Mapping):
        return dict(data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"`data` must be a mapping or a JSON path, not {type(data).__name__}.")
    try:
        variables = json.loads(Path(data).expanduser().read_bytes(), object_pairs_hook=_once_each)
    except OSError as error:
        raise InputError(f"Cannot read the data file {data}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The data file {data} is not Stan's JSON: {error}.") from error
    if not isinstance(variables, dict):
        raise InputError(f"The data file {data} must hold one JSON object of named variables.")
    return variables


def _once_each(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated name, as Stan does; Python would keep the last value."""
    for name, count in Counter(name for name, _ in members).items():
        if count > 1:
            raise ValueError(f"`{name}` is given {count} times")
    return dict(members)


def encode(name: str, value: Any) -> bytes:
    """Return one variable as a member of a Stan JSON object."""
    value = list(value) if isinstance(value, range) else value
    advice = "Stan takes only numbers: fill in or drop missing values, and number any labels."
    try:
        text = stanio.json.dump_stan_json({name: value}).encode()[1:-1]
    except (TypeError, ValueError) as error:
        raise InputError(f"The data variable `{name}` is not numeric: {error}. {advice}") from error
    except RecursionError:  # stanio unwraps `pandas.NA` and dates for ever
        raise InputError(f"The data variable `{name}` holds NA or dates. {advice}") from None
    content = text.partition(b":")[2]
    for found in _NOT_NUMBERS.finditer(content) if b'"' in content or b"null" in content else ():
        if not _SPELT_NUMBER.fullmatch(found[0]):
            raise InputError(f"The data variable `{name}` holds {found[0].decode()[:40]}. {advice}")
    return text
