"""`Draws`, and the forms of fit that users bring."""

from pseudopost_py.draws.convert import FitLike, as_draws
from pseudopost_py.draws.ids import read_ids
from pseudopost_py.draws.separate import log_lik_matrix
from pseudopost_py.draws.table import Draws, InMemory

__all__ = ["Draws", "FitLike", "InMemory", "as_draws", "log_lik_matrix", "read_ids"]
