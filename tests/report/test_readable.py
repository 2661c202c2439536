"""What a table for people says, and what it must not say."""

import re

import numpy as np
import pandas as pd
import pytest

import pseudopost_py as pp
from pseudopost_py.adjust import flags, methods
from pseudopost_py.results.readable import readable
from pseudopost_py.results.wording import flag_in_words, method_names

for_people = pytest.mark.parametrize("kind", ["text", "markdown", "latex", "html"])


def said(table, kind="text", **options):
    return " ".join(pp.format_table(table, kind, **options).replace("\\%", "%").split())


@pytest.fixture
def table(draws):
    options = {"estimator": ["naive", "ij"], "dependence": pp.Cluster(np.arange(200) // 2)}
    return pp.adjust_pseudo_posterior(draws, ci_level=0.8, **options)


@for_people
def test_one_method_is_said_once_with_the_level_and_the_design(result, kind):
    text = said(result.table, kind)
    for part in "Quantity", "Estimate", "90% interval", "Design: 200 independent units":
        assert part in text
    assert text.count("jackknife") == 1
    assert not re.search(r"ij\.quant|mcse|naive.?_se|\bparam\b", text)
    row = result.table.iloc[1]
    assert f"[{row.lo:.2f}, {row.hi:.2f}]" in said(result, kind, digits=2).replace("[ ", "[")


@for_people
def test_several_methods_are_groups_and_flags_are_marked_and_explained(flagged, kind):
    text = said(flagged, kind).replace(r"$\dagger$", "†")
    order = re.findall(
        r"\(quantile intervals|\(Wald intervals|mu\[1\]|noise †|† Flagged: \w+", text
    )
    rows = ["mu[1]", "noise †"]
    assert order == ["(quantile intervals", *rows, "(Wald intervals", *rows, "† Flagged: random"]
    assert "keeps at least its posterior spread" in text


def test_csv_keeps_its_columns_and_the_frame_is_untouched(flagged):
    before = flagged.table.copy()
    assert said(flagged, "csv").startswith("method,param,est,se,lo,hi,naive_se,mcse,flag,df ")
    assert "noise" not in said(flagged, "latex", params="mu")
    pd.testing.assert_frame_equal(flagged.table, before)
    assert flagged.table.attrs == before.attrs


def test_a_flag_outlives_its_column_and_the_cut_in_printing(flagged):
    assert "has flags" in said(flagged.table[["param", "est", "lo", "hi"]])
    long = flagged.table.iloc[[0] * 30 + [3] + [0] * 30]
    assert "1 flagged that are not shown" in readable(long, most=40).notes[0]


def test_every_group_is_printed_however_long(table):
    shown = readable(table.iloc[np.repeat(np.arange(6), 20)], most=40)
    assert [len(rows) for _, rows in shown.groups()] == [21, 21]


def test_rows_keep_the_order_that_a_user_gave_them(table):
    shown = readable(table.sort_values(["param", "method"]))
    assert [tuple(row.cells[:2]) for row in shown.rows[:2]] == [
        ("Infinitesimal jackknife", "mu[1]"),
        ("Naive posterior", "mu[1]"),
    ]


def test_filtering_and_rounding_keep_the_level_and_the_design(table):
    for same in table[3:], table.round(2), table.set_index("param")[["lo", "hi"]]:
        assert all(part in said(same) for part in ("80% interval", "100 clusters of 2 units"))
    assert readable(table.round(2)).rows[0].cells[1] == f"{table.est[0]:.2f}"


def test_nothing_is_stated_of_numbers_that_are_not_ours(table):
    wider = table.assign(lo=table.est - 1.96 * table.se, hi=table.est + 1.96 * table.se)
    own = pd.DataFrame(table.to_dict())
    means = table.groupby("param")[["est", "lo", "hi"]].mean()
    for other in wider, means, own, pd.concat([table, own]):
        assert "Interval" in readable(other).headings
        assert not re.search("80%|clusters", said(other))
    assert "quantile" not in said(wider)


def test_naive_rows_have_no_design_and_no_idle_columns(table):
    assert readable(table[:3]).headings == [
        *("Quantity", "Estimate", "SE", "80% interval", "MC error of SE")
    ]
    assert "clusters" not in said(table[:3]) + said(table[:3].drop(columns="method"))


def test_pivoted_tables(table):
    wide = table.pivot(index="param", columns="method", values="se")
    assert readable(wide).headings == ["Quantity", "Infinitesimal jackknife", "Naive posterior"]
    both = table.set_index(["param", "method"])[["se", "flag"]].unstack()
    assert readable(both).headings[1:] == ["SE, Infinitesimal jackknife", "SE, Naive posterior"]


def test_a_users_own_columns_keep_their_meaning():
    own = {"method": ["OLS", "GLS"], "share": [0.5, 0.125], "flag": [True, False], "df": [3, 4]}
    shown = readable(pd.DataFrame(own | {"n": pd.array([1, None], dtype="Int64")}))
    assert shown.headings == ["Method", "share", "Flag", "df", "n"]
    assert shown.rows[1].cells == ["GLS", "0.125", "no", "4", "–"]
    assert not shown.notes


@for_people
def test_odd_frames_can_be_written(kind):
    twice = pd.DataFrame([[1.5, 2.5, "x"]], columns=["se", "se", 0])
    assert "2.5" in said(twice, kind)
    assert "Estimate" in said(pd.DataFrame({"param": [], "est": [], "flag": []}), kind)


def test_tests_have_their_caption_and_an_untested_row_has_no_verdict(flagged):
    tests = flagged.tests()
    shown = readable(tests, digits=1)
    assert shown.headings[-3:] == ["p", "Adjusted p", "Rejected"]
    assert shown.rows[1].cells[-3:] == ["<0.0001", "<0.0001", "yes"]
    assert shown.rows[3].cells[-3:] == ["–"] * 3
    assert shown.notes[0].startswith(tests.attrs["caption"])


def test_labels_name_rows_and_columns(result):
    table = result.table.copy()
    table.attrs["labels"] = {"mu[2]": "mu[dose]"}
    assert readable(table).rows[1].cells[0] == "mu[dose]"
    assert "mu[dose]" in readable(table.set_index("param")[["est"]].T).headings
    assert pp.plot_intervals(table).get_yticklabels()[1].get_text() == "mu[dose]"
    assert "mu[dose]" not in said(table, "csv")


def test_every_method_and_flag_has_words_of_its_own():
    grid = methods.grid(list(methods.ESTIMATORS), list(methods.BREADS), list(methods.MEATS))
    names = method_names(method.label(ci) for method in grid for ci in methods.INTERVALS)
    assert len(set(names.values())) == len(names)
    assert all(name[0].isupper() for name in names.values())
    for name, flag in vars(flags).items():
        if name.isupper() and isinstance(flag, str):
            assert flag_in_words(flag) != f"Flagged: {flag}."
