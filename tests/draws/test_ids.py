"""Cluster ids, in memory and from a CSV column."""

import gzip

import numpy as np
import pandas as pd
import pytest
from draws.forms import COEFFICIENTS, TABLE, adjusted, jackknife_se

import pseudopost_py as pp
from pseudopost_py.draws import read_ids

CODES = np.arange(30) * 7 % 20
FORMS = {
    "integers": CODES * 10,
    "floats": CODES / 4,
    "long integers": [10**25 + int(code) for code in CODES],
    "strings": [f"école, {code}" for code in CODES],
    "pairs": [f"1,{code}" for code in CODES],
    "categories": pd.Categorical([f"s{code}" for code in CODES], [f"s{i}" for i in range(40)]),
}


def clustered(ids):
    return adjusted(TABLE, dependence=pp.Cluster(ids, small_sample=False))


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    text = pd.DataFrame({"site": FORMS[form], "y": 0.5}).to_csv(index=False, lineterminator="\r\n")
    (tmp_path / "ids.csv.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    for ids in FORMS[form], read_ids(tmp_path / "ids.csv.gz", "site"):
        np.testing.assert_allclose(clustered(ids)["se"], jackknife_se(COEFFICIENTS, CODES))


def test_wrong_length_and_gaps():
    with pytest.raises(pp.InputError, match=r"29.*30|30.*29"):
        clustered(CODES[1:])
    with pytest.raises(pp.InputError, match="unit 2"):
        clustered([1, None, *CODES[2:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,y\n1,2\n,3\n", "line 3: `site` is missing"),
        ("site,y\n1,2\nNA,3\n", "line 3: `site` is missing"),
        ("site\n1\n\n2\n", "line 3: `site` is missing"),
        ('site,y\n"1",2\n"NA",3\n', "line 3: `site` is missing"),
        ('site,y\n"EU",2\nNA,"NA"\n', "line 3: `site` is missing.*put it in quotes"),
        ("y;site\na;856\nb;1,234\n", "line 3: 1,234 is ambiguous"),
        ("y;site\n0,5;856\n1,5;1.234\n", "line 3: 1.234 is ambiguous"),
        ("y;site\na;1,5\nb;2.5\n", "line 3: 2.5 and the earlier 1,5 have different decimal"),
        ("site,y\na,2\n#REF!,3\n", "line 3: `site` is missing"),
        ("site,y\n1,2,5\n", "line 2: 3 values"),
        ("Site,y\n1,2\n", "line 1, must name the column `site` once; it has Site, y"),
        ("site\n1.1\n1.10\n", "line 3: 1.10 and the earlier 1.1"),
        ("site\n1\nsite\n2\n", "line 3, repeats"),
    ],
)
def test_refusals_name_file_and_line(tmp_path, text, message):
    (tmp_path / "ids.csv").write_text(text)
    with pytest.raises(pp.InputError, match=r"ids\.csv, " + message):
        read_ids(tmp_path / "ids.csv", "site")
