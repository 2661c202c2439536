"""Stan data in each form reach Stan as the same numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from fits import NORMAL_UNIT, glm_data, model

import pseudopost_py as pp
from pseudopost_py.stan.data import as_data, encode
from pseudopost_py.stan.program import Program

X, Y = np.array([[1.0, 0], [1, 1], [1, 4]]), np.array([0, 1, 2])
DATA = glm_data(X, Y, NORMAL_UNIT)


def assert_reaches_stan(data):
    beta = np.array([[0.5, -0.25], [0, 0]])
    with Program(model("plain"), data) as program:
        log_lik = program.constrain(beta, program.names.select("log_lik"))
    squares = (Y - beta @ X.T) ** 2
    np.testing.assert_allclose(log_lik[0] - log_lik[1], (squares[1] - squares[0]) / 2)


@pytest.mark.parametrize(
    "changes",
    [
        {"n": np.int32(3), "X": np.asfortranarray(X, np.float32), "flat": np.False_},
        {"X": pd.DataFrame(X), "y": pd.Series(Y, index=[5, 3, 4])},
        {"X": pd.DataFrame(X).convert_dtypes(), "y": pd.Series(Y, dtype="Int64")},
        {"X": [row for row in X], "y": pd.Categorical(Y), "w": np.ones(3, bool)},  # noqa: C416
        {"y": range(3), "unused": "text"},
    ],
)
def test_numpy_and_pandas_values(changes):
    assert_reaches_stan(DATA | changes)


def test_json(tmp_path):
    plain = {name: np.asarray(value).tolist() for name, value in DATA.items()}
    text = json.dumps(plain, indent=2).replace("\n", "\r\n")
    (tmp_path / "mes données.json").write_bytes(text.encode("utf-8-sig"))
    assert_reaches_stan(tmp_path / "mes données.json")


def test_infinities_and_tuples_pass():
    assert encode("t", (["Inf", "-inf", "NaN"], 1)).replace(b" ", b"") == (
        b'"t":{"1":["Inf","-inf","NaN"],"2":1}'
    )


@pytest.mark.parametrize(
    "y", [[1, None], ["a", "b"], pd.Series([True, None], dtype="boolean"), np.ma.masked_equal(Y, 1)]
)
def test_missing_values_and_labels_are_named(y):
    with pytest.raises(pp.InputError, match=r"data variable `y`.*only numbers"):
        encode("y", y)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"n": 3,\n"y": [1, 2', "line 2"), ('{"n": 3, "n": 4}', "`n` is given 2"), ("[1]", "object")],
)
def test_refused_files(tmp_path, text, message):
    (tmp_path / "data.json").write_text(text)
    with pytest.raises(pp.InputError, match=r"data\.json .*" + message):
        as_data(tmp_path / "data.json")
