import pickle

import numpy as np
import pandas as pd
import pytest

from pseudopost_py.draws import as_draws, from_files, log_lik_matrix, streamed
from pseudopost_py.errors import InputError

VALUES = np.random.default_rng(0).standard_normal((20, 40))
TABLE = pd.DataFrame(VALUES, columns=["mu"] + [f"log_lik.{i}" for i in range(1, 40)])


def test_streamed_draws_equal_what_was_written(tmp_path, monkeypatch):
    monkeypatch.setattr(from_files, "STREAM_ABOVE", 1)
    monkeypatch.setattr(streamed, "BLOCK_BYTES", 1)
    TABLE.to_csv(tmp_path / "a.csv.gz")
    draws = pickle.loads(pickle.dumps(as_draws(tmp_path)))
    units = draws.names.select("log_lik")
    assert np.array_equal(np.vstack(list(draws.store.blocks(units))), VALUES[:, 1:])
    (tmp_path / "a.csv.gz").unlink()
    with pytest.raises(InputError, match="changed or gone"):
        draws.values("log_lik")


def test_shuffled_rows_are_sorted_and_refuse_an_unlabelled_log_lik():
    table = TABLE.assign(chain=np.repeat([1, 2], 10), draw=np.tile(range(10), 2))
    draws = as_draws(table.sample(frac=1, random_state=0))
    assert np.array_equal(draws.values(["mu", "log_lik"]), VALUES)
    with pytest.raises(InputError, match="chain order"):
        log_lik_matrix(VALUES, draws)
