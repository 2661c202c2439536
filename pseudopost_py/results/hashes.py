"""The hashes of a result's inputs. None depends on the time, or on where files lie."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from cmdstanpy import CmdStanModel

from pseudopost_py.draws import Draws, as_draws
from pseudopost_py.errors import InputError
from pseudopost_py.model import Program
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.stan.data import encode
from pseudopost_py.stan.source import Source, as_source


class Hash(NamedTuple):
    """The SHA-256 of one input."""

    role: str
    name: str
    sha256: str


def hash_of(role: str, given: Any) -> Hash:
    """Hash a file's bytes, a model's code, the JSON of data (a `Program`'s too), or a fit."""
    if isinstance(given, str | os.PathLike):
        try:
            with Path(given).expanduser().open("rb") as file:
                return Hash(role, Path(given).name, hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read {given}: {error.strerror}.") from error
    if isinstance(given, CmdStanModel | Source):
        source = as_source(given)
        return Hash(role, f"code of {source.name}", _digest([source.code.encode()]))
    if isinstance(given, Program):
        return Hash(role, f"{len(given.data)} variables", _digest(given.encoded_data()))
    if isinstance(given, Mapping) and not hasattr(given, "posterior"):
        members = (encode(name, given[name]) for name in sorted(given))
        return Hash(role, f"{len(given)} variables", _digest(members))
    draws = as_draws(given)
    return Hash(role, f"{len(draws)} × {len(draws.names)} values", _digest(_contents(draws)))


def hash_of_blocks(role: str, name: str, blocks: Iterable[Floats]) -> Hash:
    """Hash rows of numbers, however they are split into blocks."""
    return Hash(role, name, _digest(map(_bytes, blocks)))


def _contents(draws: Draws) -> Iterator[bytes]:
    yield "\n".join([*draws.names, ".".join(map(str, draws.chain_lengths))]).encode()
    yield from map(_bytes, draws.store.blocks(np.arange(len(draws.names))))


def _bytes(values: Floats) -> bytes:
    return np.asarray(values, "<f8").tobytes("C")


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
