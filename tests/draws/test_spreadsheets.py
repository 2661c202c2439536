"""Tables as spreadsheets and NumPy save them give the numbers that clean files give."""

import csv

import numpy as np
import pandas as pd
import pytest
from draws.forms import CHAIN, LOG_LIK, NAMES, TABLE, adjusted, assert_clean

import pseudopost_py as pp
from pseudopost_py.draws import as_draws, log_lik_matrix, read_ids
from pseudopost_py.draws.ids import read_numbers
from pseudopost_py.stan import csv_header
from pseudopost_py.stan.csv_header import read_header

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
GERMAN = {"sep": ";", "decimal": ","}
SAVED = {
    "clean": {},
    "semicolons": {"sep": ";"},
    "German Excel": {**GERMAN, "encoding": "cp1252", "lineterminator": "\r\n"},
    "Excel's CSV UTF-8": {**GERMAN, "encoding": "utf-8-sig"},
    "Excel's Unicode text": {"sep": "\t", "decimal": ",", "encoding": "utf-16"},
    "R's write.csv2": {**GERMAN, "quoting": csv.QUOTE_NONNUMERIC},
    "decimal commas in quotes": {"decimal": ","},
    "cp1252": {"encoding": "cp1252"},
    "old Mac": {"lineterminator": "\r"},
    "all in quotes": {"quoting": csv.QUOTE_ALL},
}
SITES = ["Zürich", "Côte d'Ivoire", "Paris, Texas", "a;b", 'the "old" mill', "São Paulo"] * 5
UNITS = pd.DataFrame({"site": SITES, "größe": np.linspace(0.25, 1500, 30), "n": range(30)})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize("form", SAVED)
def test_draws(path, form):
    table = TABLE.assign(größe=LOG_LIK[:, 0] * 1e-9, chain=CHAIN)
    table.to_csv(path, index=False, **SAVED[form])
    assert_clean(path)
    assert as_draws(path).chain_lengths == (200, 200)
    np.testing.assert_array_equal(as_draws(path).values("größe")[:, 0], table["größe"])


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("columns", [["site"], ["größe"], list(UNITS)])
@pytest.mark.parametrize("row_names", [False, True])
def test_ids_and_weights(path, form, columns, row_names):
    UNITS[columns].to_csv(path, index=row_names, **SAVED[form])
    for column in columns:
        np.testing.assert_array_equal(read_ids(path, column), UNITS[column])


@pytest.mark.parametrize("form", SAVED)
def test_replicate_weights(path, form):
    UNITS.assign(rep1=UNITS["größe"], rep2=0).to_csv(path, index=False, **SAVED[form])
    np.testing.assert_array_equal(read_numbers(path, "rep*"), np.c_[UNITS["größe"], np.zeros(30)])


@pytest.mark.parametrize("form", SAVED)
def test_log_lik_without_names(path, form):
    pd.DataFrame(LOG_LIK).to_csv(path, index=False, header=False, **SAVED[form])
    np.testing.assert_array_equal(log_lik_matrix(path, as_draws(TABLE[NAMES])), LOG_LIK)
    with pytest.raises(pp.InputError, match="line 1, has numbers where names should be"):
        as_draws(path)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("fmt", ["%.18e", "%30.16e"])
def test_numpy_savetxt(path, delimiter, fmt):
    for header in "", "the log-likelihood", delimiter.join(f"y{i}" for i in range(30)):
        np.savetxt(path, LOG_LIK, fmt, delimiter, header=header)
        np.testing.assert_array_equal(log_lik_matrix(path, as_draws(TABLE[NAMES])), LOG_LIK)
    np.savetxt(path, TABLE, fmt, delimiter, header=delimiter.join(TABLE))
    assert_clean(path)


@pytest.mark.parametrize("title", ["sep=;\n", "Study of 2024;;\n;;\n\n"])
def test_titles_and_empty_rows(path, title):
    path.write_text(title + TABLE.to_csv(index=False, **GERMAN) + ";;\n")
    assert_clean(path)
    path.write_text(title + UNITS.to_csv(index=False, **GERMAN) + ";;\n", "utf-8")
    assert list(read_ids(path, "site")) == SITES


def test_plain_tables_stay_on_the_disk(path, monkeypatch):
    for options in {}, {"index": False}, {"quoting": csv.QUOTE_NONNUMERIC, "na_rep": "NA"}:
        TABLE.assign(σ=1e-20, flag=True).to_csv(path, **options)
        assert read_header(path).sheet is None
    monkeypatch.setattr(csv_header, "_LARGE_BYTES", 1000)
    TABLE.assign(a=np.nan, b=1, c=np.nan).to_csv(path)
    assert read_header(path).sheet is None


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1.234", "−1.234,5"], [1234, -1234.5]),
        (["1\u00a0234,5", "1,5E-03"], [1234.5, 0.0015]),
    ],
)
def test_the_other_numbers_settle_what_a_mark_means(path, cells, expected):
    path.write_text("a;b\n" + "".join(f"{cell};1\n" for cell in cells), "utf-8")
    np.testing.assert_array_equal(as_draws(path).values("a")[:, 0], expected)
    np.testing.assert_array_equal(read_ids(path, "a"), expected)


def test_three_decimals_between_commas_are_decimals(path):
    path.write_text('weight,answers\n1.234,"1,2"\n2.500,"2,3"\n')
    np.testing.assert_array_equal(read_ids(path, "weight"), [1.234, 2.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,234;2\n5,678;3\n", "line 2: 1,234 is ambiguous"),
        ("a;b\n0,5;2\n0.5;3\n", "line 3: 0.5 and the earlier 0,5 have different decimal marks"),
        # A German spreadsheet makes this of 1.234567.
        ("a;b\n0.5;2\n1.234.567;3\n", "line 3: '1.234.567' in column `a` is not a number"),
        ("a;b\n0,5;2\n#DIV/0!;3\n", "line 3: '#DIV/0!' in column `a`"),
        ("a;b\n0,5;2\n1,2,3;3\n", "line 3: '1,2,3' in column `a`"),
        ("a,b\n(0.5),2\n(1.5),3\n", r"line 2: '\(0.5\)' in column `a`"),
        ("a,b\n0,5,2,5\n1,5,2,5\n", "line 2: 4 values.*decimal comma"),
        ("a\n0,5\n1,5\n", "line 2: 2 values.*decimal comma"),
        ("chain;a\nx;0,5\n;1,5\n", "line 3: `chain` is nan"),
    ],
)
def test_doubtful_numbers_are_refused(path, text, message):
    path.write_text(text)
    with pytest.raises(pp.InputError, match=r"table\.csv, " + message):
        as_draws(path)


def test_a_workbook_is_not_text(path):
    path.write_bytes(b"PK\x03\x04" + bytes(range(256)))
    with pytest.raises(pp.InputError, match="save the sheet as CSV"):
        as_draws(path)


def test_text_among_the_draws(path):
    remarks = ["", "odd, this", *[""] * 398]
    table = TABLE.assign(model="first", remark=remarks, chain=np.where(CHAIN == 1, "b", "a"))
    table.to_csv(path, index=False)
    for fit in table, path:
        assert_clean(fit)
        draws = as_draws(fit)
        assert (draws.chain_lengths, draws.variables) == ((200, 200), ["B", "log_lik"])
        assert [found.code for found in draws.findings] == ["text_column"] * 2


def test_text_that_marks_several_fits_is_a_warning(path):
    table = TABLE.assign(model=np.where(CHAIN == 1, "small", "large"))
    table.to_csv(path, index=False)
    for fit in table, path:
        with pytest.warns(pp.PseudopostWarning, match="labelled small, large were pooled"):
            adjusted(fit)


def test_a_quoted_na_is_a_label(path):
    path.write_text('"","region","y"\n"1","EU",NA\n"2","NA",NA\n')
    assert list(read_ids(path, "region")) == ["EU", "NA"]
