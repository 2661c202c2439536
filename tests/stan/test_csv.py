from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pseudopost_py.errors import InputError
from pseudopost_py.stan import csv_rows
from pseudopost_py.stan.csv_header import read_header

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
tables = arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=7))


def stan_file(values, warmup=0, figures=17):
    names = ["stepsize__", *(f"x.{k}" for k in range(1, values.shape[1]))]
    rows = [",".join(f"{value:.{figures}g}" for value in row) for row in values]
    top = ["# stan_version_major = 2", "# method = sample", f"# num_samples = {len(rows)}"]
    top += [f"# num_warmup = {warmup}", "# save_warmup = 1", ",".join(names)]
    return [*top, *[",".join("9" * len(names))] * warmup, "# Adaptation terminated", *rows]


def read(path, columns):
    return np.vstack(list(csv_rows.read_rows(read_header(path), np.array(columns))))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("csv") / "chain.csv"


@quick
@given(tables, st.integers(0, 3), st.sampled_from([6, 8, 17]), st.booleans(), st.data())
def test_any_columns_read_as_python_reads_them(path, values, warmup, figures, crlf, data):
    columns = data.draw(st.lists(st.integers(0, values.shape[1] - 1), min_size=1))
    lines = stan_file(values, warmup, figures)
    path.write_bytes("".join(line + ("\r\n" if crlf else "\n") for line in lines).encode())
    expected = np.array([list(map(float, line.split(","))) for line in lines[-len(values) :]])
    with patch.object(csv_rows, "BATCH_BYTES", data.draw(st.integers(1, 300))):
        np.testing.assert_array_equal(read(path, columns), expected[:, columns])


@quick
@given(tables, st.integers(0, 3), st.data())
def test_a_file_cut_after_its_settings_is_refused(path, values, warmup, data):
    text = "\n".join(stan_file(values, warmup)) + "\n"
    path.write_text(text[: data.draw(st.integers(text.index("stepsize__"), len(text) - 1))])
    with pytest.raises(InputError, match=r"chain\.csv.*truncated"):
        read(path, [0])


@quick
@given(tables, st.data())
def test_a_row_of_another_width_is_found_whatever_is_read(path, values, data):
    lines = stan_file(values)
    at = len(lines) - data.draw(st.integers(1, len(values)))
    lines[at] += ",0"
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match=f"line {at + 1}: {values.shape[1] + 1} values"):
        read(path, [data.draw(st.integers(0, values.shape[1] - 1))])


def test_spellings_of_stan_r_and_pandas(path):
    path.write_text('a,b,c,d,e,f,g,h,i\n+inf,-Inf,-nan,NA,,TRUE," 1e-320",+1.5E+2,1e999\n')
    expected = [np.inf, -np.inf, np.nan, np.nan, np.nan, 1, 1e-320, 150, np.inf]
    np.testing.assert_array_equal(read(path, range(9))[0], expected)
