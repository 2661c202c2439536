"""The draws that `cut` and `update` save: CSV, with Stan-style comments for what is not a draw."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pseudopost_py.draws import Draws, as_draws
from pseudopost_py.report.tables import format_table
from pseudopost_py.stan.csv_header import read_header

_ORIGIN = "pseudopost_origin"


def draws_csv(draws: Draws) -> str:
    """Return every column at full precision. The seed fixes random transformed data."""
    table = pd.DataFrame(draws.store.columns(np.arange(len(draws.names))), columns=draws.names)
    lengths = draws.chain_lengths
    table.insert(0, "chain__", np.repeat(np.arange(1, len(lengths) + 1), lengths))
    seed = "" if draws.seed is None else f"# seed = {draws.seed}\n"
    return f"# {_ORIGIN} = {draws.origin}\n{seed}{format_table(table, 'csv')}"


def read_fit(files: list[Path]) -> Draws | None:
    """Read chains. Saved draws keep their origin, so a cut posterior is still not adjusted."""
    if not files:
        return None
    draws = as_draws(files)
    return replace(draws, origin=read_header(files[0]).settings.get(_ORIGIN, draws.origin))
