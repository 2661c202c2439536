"""The draws that `cut` and `update` save: CSV, with Stan-style comments for what is not a draw."""

import numpy as np
import pandas as pd

from pseudopost_py.draws.table import ORIGIN, Draws
from pseudopost_py.report.tables import format_table


def draws_csv(draws: Draws) -> str:
    """Return every column at full precision. The seed fixes random transformed data."""
    table = pd.DataFrame(draws.store.columns(np.arange(len(draws.names))), columns=draws.names)
    lengths = draws.chain_lengths
    table.insert(0, "chain__", np.repeat(np.arange(1, len(lengths) + 1), lengths))
    seed = "" if draws.seed is None else f"# seed = {draws.seed}\n"
    return f"# {ORIGIN} = {draws.origin}\n{seed}{format_table(table, 'csv')}"
