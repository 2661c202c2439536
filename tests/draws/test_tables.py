"""Tables and mappings of draws, in memory and in files."""

import csv

import numpy as np
import pandas as pd
import pytest
import stanio
from draws.forms import (
    CHAIN,
    COEFFICIENTS,
    ITERATION,
    LOG_LIK,
    MATRIX,
    NAMES,
    TABLE,
    adjusted,
    assert_clean,
    dotted,
    stan_text,
)

import pseudopost_py as pp
from pseudopost_py.draws import as_draws, from_files

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
COUNT = np.arange(1, len(TABLE) + 1)
POSTERIOR = TABLE.assign(**{".chain": CHAIN, ".iteration": ITERATION, ".draw": COUNT})
TABLES = {
    "posterior's draws_df": POSTERIOR,
    "cmdstanpy's draws_pd": TABLE.assign(chain__=CHAIN, iter__=ITERATION, draw__=COUNT),
    "chains in the index": TABLE.assign(chain=CHAIN, draw=ITERATION).set_index(["chain", "draw"]),
    "shuffled rows": POSTERIOR.sample(frac=1, random_state=0),
    "interleaved chains": POSTERIOR.sort_values([".iteration", ".chain"]),
    "sorted columns": POSTERIOR[sorted(POSTERIOR.columns)],
    "dotted names": POSTERIOR.rename(columns=dotted),
    "through read.csv": POSTERIOR.rename(columns=lambda c: dotted(c) + "." * ("[" in c)).assign(
        X=COUNT
    ),
    "mixed names": POSTERIOR.rename(columns=lambda c: dotted(c) if "log_lik" in c else c),
    "spaces in brackets": POSTERIOR.rename(columns=lambda c: c.replace(",", ", ")),
    "missing elsewhere": POSTERIOR.assign(a=np.nan, b=np.inf, c=True),
    "nullable types": POSTERIOR.convert_dtypes(),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(tmp_path, form):
    TABLES[form].to_csv(tmp_path / "draws.csv")
    for fit in TABLES[form], tmp_path / "draws.csv":
        assert_clean(fit)
        draws = as_draws(fit)
        assert draws.chain_lengths == (200, 200)
        assert set(draws.variables) <= {"B", "log_lik", "a", "b", "c"}
        assert np.array_equal(draws.values("log_lik"), LOG_LIK)


@pytest.mark.parametrize("form", ["posterior's draws_df", "shuffled rows", "sorted columns"])
def test_large_tables(tmp_path, monkeypatch, form):
    monkeypatch.setattr(from_files, "STREAM_ABOVE", 1)
    TABLES[form].to_csv(tmp_path / "draws.csv.gz")
    assert_clean(tmp_path)
    assert as_draws(tmp_path).chain_lengths == (200, 200)


def test_as_r_writes(tmp_path):
    table = POSTERIOR.assign(a=np.nan).set_axis(COUNT.astype(str))
    table.to_csv(
        tmp_path / "a.csv", quoting=csv.QUOTE_NONNUMERIC, na_rep="NA", lineterminator="\r\n"
    )
    assert_clean(tmp_path / "a.csv")
    np.savetxt(tmp_path / "b.csv", TABLE, delimiter=",", header=",".join(TABLE), comments="")
    assert_clean(tmp_path / "b.csv")


def test_a_spreadsheet_error_is_not_a_comment(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n# remark, in words\n#DIV/0!,3\n")
    with pytest.raises(pp.InputError, match="line 4: '#DIV/0!' in column `a`"):
        as_draws(tmp_path)


def test_named_chains():
    assert as_draws(TABLE.assign(chain=np.where(CHAIN == 1, "b", "a"))).chain_lengths == (200, 200)


@pytest.mark.parametrize(
    "names",
    [
        ["b_Intercept", "b_x", "b_x.sq", "b_Sepal.Length", "b_x:z", "b_dose0.5"],
        [
            "b_x",
            "sd_g__Intercept",
            "r_g[12,Intercept]",
            "r_g[3,Intercept]",
            "r_g[12,x]",
            "r_g[3,x]",
        ],
        ["b_x", "b_x.2", "r_g[New York,x]", "r_g[St.Louis,x]", "cor_g__a__b", "b_x:z2"],
    ],
)
def test_brms_names(tmp_path, names):
    table = pd.DataFrame(COEFFICIENTS, columns=names).assign(**{".chain": CHAIN})
    table.to_csv(tmp_path / "brms.csv")
    for fit in table, tmp_path / "brms.csv":
        assert_clean(fit, None, names, log_lik=LOG_LIK)
        assert np.array_equal(as_draws(fit).values(names[2:]), COEFFICIENTS[:, 2:])


@pytest.mark.parametrize("first", [[], ["lp__", "accept_stat__", "b_Intercept"]])
@pytest.mark.parametrize(
    "names",
    [
        ["b_dose0.25"],
        ["b_dose0.1"],
        ["b_dose0.1", "b_dose0.2"],
        ["b_dose0.05", "b_dose0.1", "b_dose0.25", "b_dose1.5"],
        ["sd_site__dose0.1", "x0.5"],
    ],
)
def test_a_decimal_in_a_name_is_no_index(tmp_path, first, names):
    table = pd.DataFrame(LOG_LIK[:, : len(first + names)], columns=first + names)
    (tmp_path / "a.csv").write_text(stan_text(table))
    table.to_csv(tmp_path / "b.csv")
    for fit in table, dict(table), tmp_path / "a.csv", tmp_path / "b.csv":
        assert list(as_draws(fit).names) == first + names


def test_arrays_whose_names_end_in_a_digit():
    sampled = pd.DataFrame(
        [range(5)], columns=["accept_stat__", "b_b0.1", "sd_1.1", "x1.1", "x1.2"]
    )
    assert as_draws(sampled).names[1:] == ("b_b0[1]", "sd_1[1]", "x1[1]", "x1[2]")
    exported = pd.DataFrame([range(3)], columns=["b_x1.1.", "beta0.1", "beta0.2"])
    assert as_draws(exported).names == ("b_x1[1]", "beta0[1]", "beta0[2]")


WARMUP = np.where(ITERATION <= 50, COUNT / 1000, 0.5)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([POSTERIOR, POSTERIOR[:3]]), "(line 402|row 401) has the same `.chain`"),
        (
            POSTERIOR.assign(**{".chain": np.where(COUNT == 5, np.nan, 1)}),
            "(line 6|row 5): `.chain`",
        ),
        (pd.concat([TABLE.assign(chain=1), TABLE.assign(chain=2)]), "same chain twice"),
        (TABLE.drop(columns="log_lik[7]"), r"29 columns of `log_lik`, which runs to log_lik\[30\]"),
        (pd.concat([TABLE, TABLE["B[1,1]"]], axis=1), "more than one column named B"),
        (TABLE.assign(stepsize__=WARMUP), "includes warm-up"),
        (TABLE.assign(**{".log_weight": 0.0}), "weighted draws"),
        (TABLE.assign(log_g__=0.0), "variational"),
        (TABLE.assign(**{"log_lik[30]": "lost"}), r"text in column `log_lik\[30\]`"),
        (TABLE.assign(a=["1.5"] * 399 + ["lost"]), "column `a`"),
        (TABLE[:0], "no draws"),
    ],
)
def test_refused_tables(tmp_path, table, message):
    table.to_csv(tmp_path / "draws.csv", index=False)
    for fit in table, tmp_path / "draws.csv":
        with pytest.raises(pp.InputError, match=message):
            adjusted(fit)


def test_jittered_steps_only_warn():
    with pytest.warns(pp.PseudopostWarning, match="jittered"):
        assert_clean(TABLE.assign(stepsize__=COUNT / 1000))


def test_mappings():
    assert_clean({"B": MATRIX, "log_lik": LOG_LIK, "empty": np.empty((400, 0))})
    assert_clean({"B": MATRIX.tolist(), "log_lik": pd.DataFrame(LOG_LIK)})
    assert_clean({name: TABLE[name] for name in [*NAMES[::-1], "lp__"]}, log_lik=LOG_LIK)


@pytest.mark.parametrize("as_objects", [True, False])
def test_complex_numbers_and_tuples_as_cmdstanpy_gives_them(as_objects):
    header = {
        "z.real": "z[real]",
        "z.imag": "z[imag]",
        **{
            f"Z.{i}.{j}.{part}": f"Z[{i},{j},{part}]"
            for j in (1, 2, 3)
            for i in (1, 2)
            for part in ("real", "imag")
        },
        "t:1": "t.1",
        "t:2.1": "t.2[1]",
        "t:2.2": "t.2[2]",
        "t:3:1": "t.3.1",
        "t:3:2.real": "t.3.2[real]",
        "t:3:2.imag": "t.3.2[imag]",
        **{
            f"a.{i}.{j}:{slot}": f"a[{i},{j}].{shown}"
            for j in (1, 2)
            for i in (1, 2)
            for slot, shown in [("1", "1"), ("2.1", "2[1]"), ("2.2", "2[2]")]
        },
    }
    values = np.arange(5.0 * len(header)).reshape(5, -1)
    variables = stanio.stan_variables(
        stanio.parse_header(",".join(header)), values, object=as_objects
    )
    for fit in variables, pd.DataFrame(values, columns=list(header)):
        draws = as_draws(fit)
        assert list(draws.names) == list(header.values())
        assert np.array_equal(draws.values(["z", "Z", "t", "a"]), values)
        assert [draws.names.shape(name) for name in draws.variables] == [(), (2, 3), (), (2, 2)]


def test_slots_are_not_taken_for_indices():
    assert as_draws({"t": np.fromiter([(1, 2), (3, 4)], object)}).names == ("t.1", "t.2")
    assert as_draws(pd.DataFrame([[1, 2]], columns=["t:1", "t:2"])).names == ("t.1", "t.2")
    draws = as_draws(pd.DataFrame([[1, 2, 3]], columns=["t:1", "t:2[1]", "t:2[2]"]))
    assert draws.names == ("t.1", "t.2[1]", "t.2[2]")


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ({"B": MATRIX, "log_lik": LOG_LIK.T}, r"`log_lik` has shape \(30, 400\)"),
        ({"B": 1.0}, "same draws"),
        ({"B": [[1, 2], [3]]}, "same shape in every draw"),
        ({"B": ["a", "b"]}, "only real numbers"),
        ({}, "no draws"),
        (COEFFICIENTS, "Cannot read draws from a ndarray"),
    ],
)
def test_refused_mappings(fit, message):
    with pytest.raises(pp.InputError, match=message):
        adjusted(fit)
