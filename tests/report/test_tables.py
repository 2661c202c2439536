import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

import pseudopost_py as pp
from pseudopost_py.results.rounding import number

EXTREME = pd.DataFrame({"param": list("abcd"), "est": [1 / 3, 1.234567890123e-40, np.nan, -np.inf]})


def test_csv_and_json_keep_every_digit():
    text = io.StringIO(pp.format_table(EXTREME, "csv"))
    np.testing.assert_array_equal([float(row["est"]) for row in csv.DictReader(text)], EXTREME.est)
    rows = json.loads(pp.format_table(EXTREME, "json"), parse_constant=pytest.fail)
    assert [row["est"] for row in rows] == [1 / 3, 1.234567890123e-40, None, None]


@pytest.mark.parametrize(
    ("value", "se", "shown"),
    [
        (0.46091, 0.0633, "0.4609"),
        (12345.678912, 0.00123, "12345.67891"),
        (123456.789, 2345.6, "123456.8"),
        (1.234567e-9, 2e-11, "1.2346e-09"),
        (-0.00001, 0.2, "0.0000"),
        (3, 0, "3"),
    ],
)
def test_rounding_follows_the_se(value, se, shown):
    assert number(value, se) == shown


@pytest.mark.parametrize("label", ["=1+1", "+a", "-a", "@SUM(A1)", "\t=a", " =a", "\r=a"])
def test_a_spreadsheet_runs_no_label(label):
    table = pd.DataFrame({label: [label], "est": [-1.5]})
    header, row = csv.reader(io.StringIO(pp.format_table(table, "csv")))
    assert (header[0][0], row[0][0], row[1]) == ("'", "'", "-1.5")


@pytest.mark.parametrize(
    ("kind", "label", "shown"),
    [
        ("markdown", "Sigma[1,2] a_b", "Sigma[1,2] a_b"),
        ("markdown", "[1](y)|*z* _w_", r"\[1\](y)\|\*z\* \_w\_"),
        ("markdown", "<b>&\n`$`\\", r"&lt;b&gt;&amp; \`\$\`\\"),
        ("latex", r"\input{x} 5% & a_b$#", r"\textbackslash{}input\{x\} 5\% \& a\_b\$\#"),
        ("latex", "[2]<~", r"{}[2]$<$$\sim$"),
        ("latex", "β − e\u0301", r"$\beta$ $-$ é"),
        ("html", "<b>&", "&lt;b&gt;&amp;"),
        ("text", "a\x1b[2Jb\nc", "a [2Jb c"),
        ("text", "007", "007"),
    ],
)
def test_labels_stay_text(kind, label, shown):
    assert shown in pp.format_table(pd.DataFrame({"param": [label], "est": [1.0]}), kind)


def test_json_keeps_labels_exactly(awkward):
    rows = json.loads(pp.format_table(awkward, "json"))
    assert [row["param"] for row in rows] == list(awkward.table["param"])


def test_labelled_rows_keep_their_labels(result):
    assert pp.format_table(result.cov(), "csv").splitlines()[1].startswith("mu[1],")
    assert pp.format_table(result.influence(), "csv").startswith("unit,mu[1]")
    assert pp.format_table(result.table[1:], "csv").startswith("method,")


def test_a_flag_is_shown_only_if_there_is_one(result):
    assert "flag" not in pp.format_table(result).lower()
    assert "few units" in pp.format_table(result.table.assign(flag="few units"), "latex")


def test_printing_is_cut_short_and_escaped(result, awkward, draws):
    many = result.derive({f"q{i}": lambda d: d["mu[1]"] for i in range(60)})
    for text in repr(many), many._repr_html_():
        assert all(part in text for part in ("q0", "q59", "40 of 60 rows"))
        assert "q30" not in text
    assert "&lt;script&gt;" in awkward._repr_html_()
    checks = pp.check_pl_requirements(draws, name_lli="<b>")._repr_html_()
    assert "failed" in checks
    assert "<b>" not in checks
