"""From whatever a user passes as `model=` to a program that is ready to be evaluated."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

lazy from cmdstanpy import CmdStanModel

from pseudopost_py.errors import StanError
from pseudopost_py.language.reading import Reading, read
from pseudopost_py.language.rewrite import Rewrite
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.progress import showing_progress
from pseudopost_py.stan.cache import Executable, build, sampler
from pseudopost_py.stan.data import DataLike, as_data
from pseudopost_py.stan.program import WEIGHTS, Program
from pseudopost_py.stan.source import ModelLike, as_source, read_source

R_CONVENTIONS = {"use_priors": 1, "magnitude_adj": 1}
"""Data that programs written for R pseudopost declare, and their values when `data` has none."""


def compile_model(
    stan_file: str | os.PathLike[str],
    *,
    include_paths: Sequence[str | os.PathLike[str]] = (),
    stanc_flags: Sequence[str] = (),
    cpp_options: Mapping[str, Any] | None = None,
    user_header: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> CmdStanModel:
    """Compile a Stan program into the cache, or fetch it from there.

    The model samples the program exactly as it is written. The evaluator, which the other
    functions use, compiles at the same time. Nothing is written beside `stan_file`. Editing the
    program or a file that it includes, or changing an option or CmdStan, gives a new entry.

    Parameters
    ----------
    stan_file
        The program.
    include_paths
        Folders to search for `#include`, before the program's own.
    stanc_flags
        Flags for the Stan compiler, such as `["--O1"]`.
    cpp_options
        CmdStan's make variables, such as `{"STAN_THREADS": True}`.
    user_header
        A C++ header that defines functions which the program only declares.

    Raises
    ------
    StanError
        If there is no CmdStan, or with the compiler's message if the program does not compile.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.compile_model(pp.bundled_path("ising")).name
    'ising'
    """
    source = read_source(stan_file, include_paths, stanc_flags, cpp_options, user_header)
    with showing_progress(source.name, progress):
        compiled(read(source, None), Executable(source, evaluator=False))
    return sampler(source)


def compiled(reading: Reading, *others: Executable) -> Rewrite:
    """Build the evaluator, and `others` beside it; return the finest rewrite that compiles."""
    try:
        build(*others, Executable(reading.fine.source, evaluator=True))
    except StanError:
        build(*others, Executable(reading.coarse.source, evaluator=True))
        return reading.coarse
    return reading.fine


def load_program(
    model: ModelLike,
    data: DataLike | None = None,
    seed: int | None = None,
    observed: tuple[str, ...] | None = None,
) -> Program:
    """Return a program on its data, rewritten into terms."""
    source = as_source(model)
    rewritten = compiled(read(source, observed)).source
    return Program(source, R_CONVENTIONS | as_data(data), seed, rewritten=rewritten)


def cmdstan_sampler(
    program: Program, weights: Floats | None = None
) -> tuple[CmdStanModel, dict[str, Any]]:
    """Return a program and its data for cmdstanpy: as written, or with `weights` on its sites."""
    if weights is None:
        return sampler(program.source), program.data
    return sampler(program.rewritten), program.data | {WEIGHTS: weights}
