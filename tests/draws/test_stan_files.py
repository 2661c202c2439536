"""Stan's own CSV files: each ordinary form gives the clean table, and each fault is named."""

import gzip
import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from draws.forms import (
    FOOTER,
    HALVES,
    LOG_LIK,
    RSTAN,
    TABLE,
    UNIT_NAMES,
    adjusted,
    assert_clean,
    stan_text,
    write_chains,
)
from fits import glm_data, heteroskedastic, model

import pseudopost_py as pp
from pseudopost_py.draws import as_draws, from_files, log_lik_matrix, streamed
from pseudopost_py.stan import csv_rows

pytestmark = pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
HEADER_LINE, FIRST_ROW = 19, 23
SAMPLES = Path(__file__).parent / "samples"

FORMS = {
    "plain": {},
    "warm-up": {"saved": "true", "warmup_rows": 100},
    "2.26": {"minor": 26, "saved": "0 (Default)"},
    "2.26 with warm-up": {"minor": 26, "saved": "1", "warmup_rows": 100},
    "thinned warm-up": {"saved": "true", "thin": 3, "warmup_rows": 34, "samples": 598},
    "warm-up without adaptation": {"saved": "true", "warmup_rows": 100, "adapted": ""},
    "rstan": {"template": RSTAN, "saved": "1", "thin": 3, "warmup_rows": 34, "samples": 598},
    "rstan without warm-up": {"template": RSTAN, "saved": "0"},
    "CRLF": {"edit": lambda text: text.replace("\n", "\r\n"), "saved": "1", "warmup_rows": 100},
    "byte order mark": {"edit": lambda text: "\ufeff" + text},
    "through a spreadsheet": {
        "edit": lambda text: re.sub(r"(?<=[;\n-])(\d+)\.", r"\1,", text.replace(",", ";")),
        "saved": "1",
        "warmup_rows": 100,
    },
    "no footer": {"edit": lambda text: text.removesuffix(FOOTER)},
    "unequal chains": {"tables": [TABLE[:230], TABLE[230:]]},
    "sorted columns": {"tables": [t.sort_index(axis=1) for t in HALVES]},
    "inf and nan": {"tables": [t.assign(a=np.inf, b=-np.inf, c=np.nan) for t in HALVES]},
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_files(tmp_path, form):
    assert_clean(write_chains(tmp_path, **FORMS[form]))


def test_six_figures(tmp_path):
    assert_clean(write_chains(tmp_path, figures=6), tolerance=1e-5)


def test_gzip(tmp_path):
    for path in write_chains(tmp_path):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert_clean(tmp_path)


def test_folders_globs_and_odd_paths(tmp_path):
    folder = tmp_path / "résultats [1] 结果"
    paths = write_chains(folder, data="/gone/données 1.json")
    (folder / "chain-1_config.json").write_text("{}")
    (folder / "profile.csv").write_text("name,thread_id,total_time\nall,1,0.5\n")
    for fit in folder, str(folder), tuple(map(str, paths)), tmp_path / "r*" / "*":
        assert_clean(fit)
    assert_clean(sorted(folder.glob("*.csv")))


def test_chain_ten_follows_chain_two(tmp_path):
    write_chains(tmp_path, [TABLE[at : at + 40] for at in range(0, 400, 40)])
    assert np.array_equal(as_draws(tmp_path).values("log_lik"), LOG_LIK)


@pytest.mark.parametrize("room", [0, 1 << 20])
def test_streaming_gives_the_table_that_memory_does(tmp_path, monkeypatch, room):
    paths = write_chains(tmp_path, saved="true", warmup_rows=100)
    expected = pp.adjust_pseudo_posterior(paths)
    monkeypatch.setattr(from_files, "STREAM_ABOVE", 1)
    monkeypatch.setattr(streamed, "BLOCK_BYTES", 9000)
    monkeypatch.setattr("pseudopost_py.adjust.log_lik._KEPT_VALUES", room)
    monkeypatch.setattr(csv_rows, "BATCH_BYTES", 5000)
    draws = pickle.loads(pickle.dumps(as_draws(paths)))
    assert len(list(draws.store.blocks(draws.names.select("log_lik")))) > 5
    passes, blocks = [], streamed.Streamed.blocks
    monkeypatch.setattr(streamed.Streamed, "blocks", lambda *a: passes.append(a) or blocks(*a))
    pd.testing.assert_frame_equal(pp.adjust_pseudo_posterior(draws), expected, rtol=1e-9)
    assert (len(passes) == 1) == bool(room)  # What fits is parsed only once.
    assert_clean(draws)
    paths[1].unlink()
    with pytest.raises(pp.InputError, match=r"chain-2\.csv has changed or gone"):
        draws.values("log_lik")


def replaced(line, text):
    return lambda lines: [*lines[: line - 1], text, *lines[line:]]


FAULTS = {
    "cut within a row": (lambda x: [*x[:99], x[99][:-3]], "line 100: .*middle of a row"),
    "cut between rows": (lambda x: x[:100], "line 100: .*78 draws .*promise 200.*truncated"),
    "cut within the last number": (lambda x: [*x[:221], x[221][:-3]], "line 222: .*middle"),
    "no draws yet": (lambda x: x[:HEADER_LINE], "line 19: .*no draws"),
    "rows removed": (lambda x: x[:50] + x[60:], "line 216: .*190 draws.*removed"),
    "two chains in one": (lambda x: x + x[FIRST_ROW - 1 :], "line 430: .*400 draws"),
    "short row": (replaced(30, "1,2,3\n"), "line 30: 3 values"),
    "text": (replaced(30, "1,2,3,4,x" + ",1" * 35 + "\n"), r"line 30: 'x' in column `B\.1\.1`"),
    "other columns": (
        lambda x: replaced(19, x[18].replace("B.", "A."))(x),
        r"line 19, has `A\.1\.1`.*different models",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_refusals_name_file_and_line(tmp_path, fault):
    edit, message = FAULTS[fault]
    paths = write_chains(tmp_path)
    paths[1].write_text("".join(edit(paths[1].read_text().splitlines(keepends=True))))
    with pytest.raises(pp.InputError, match=r"chain-2\.csv, " + message):
        adjusted(paths)


def test_a_shortened_file_is_read_once_its_comments_are_gone(tmp_path):
    lines = stan_text(TABLE, samples=1000).splitlines(keepends=True)
    (tmp_path / "a.csv").write_text("".join(line for line in lines if line[0] != "#"))
    assert_clean(tmp_path)


def test_unreadable_files(tmp_path):
    with pytest.raises(pp.InputError, match="No CSV file found"):
        adjusted(tmp_path)
    (tmp_path / "a.csv").touch()
    with pytest.raises(pp.InputError, match=r"a\.csv has no column names"):
        adjusted(tmp_path)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(stan_text(TABLE).encode())[:-5000])
    with pytest.raises(pp.InputError, match=r"b\.csv\.gz is truncated"):
        adjusted(tmp_path / "b.csv.gz")


def test_another_model_with_the_same_columns(tmp_path):
    paths = write_chains(tmp_path)
    paths[1].write_text(stan_text(HALVES[1], model="other_model"))
    with pytest.raises(pp.InputError, match=r"chain-1\.csv and .*chain-2\.csv .*different models"):
        adjusted(paths)


def test_the_same_chain_twice(tmp_path):
    first, second = write_chains(tmp_path)
    with pytest.raises(pp.InputError, match=r"chain-1\.csv is given twice"):
        adjusted([first, second, first])
    shutil.copy(first, tmp_path / "copy.csv")
    with pytest.raises(pp.InputError, match=r"chain-1\.csv and .*copy\.csv hold the same chain"):
        adjusted(tmp_path)


def two_runs(folder, second=HALVES[1]):
    paths = folder / "a.csv", folder / "b.csv"
    for path, table in zip(paths, (HALVES[0], second), strict=True):
        path.write_text(stan_text(table, data=path.with_suffix(".json")))
    return paths


def test_data_files_are_compared_by_content(tmp_path):
    paths = two_runs(tmp_path)
    (tmp_path / "a.json").write_text(json.dumps({"n": 2, "y": [1, np.nan]}))
    (tmp_path / "b.json").write_text(json.dumps({"y": [1, np.nan], "n": 2}, indent=2))
    assert_clean(paths)
    (tmp_path / "b.json").write_text(json.dumps({"n": 2, "y": [1, 3]}))
    with pytest.raises(pp.InputError, match=r"a\.csv and .*b\.csv were run on different data"):
        adjusted(paths)


def test_without_the_data_files_the_draws_are_compared(tmp_path):
    with pytest.warns(pp.PseudopostWarning, match="pooled"):
        assert_clean(two_runs(tmp_path))
    # The same rows in another order: the parameters agree, but the units do not.
    shuffled = HALVES[1].copy()
    shuffled[UNIT_NAMES] = shuffled[UNIT_NAMES[::-1]].to_numpy()
    with pytest.raises(pp.InputError, match=r"b\.csv name different data files.*log_lik"):
        adjusted(two_runs(tmp_path, shuffled))


@pytest.fixture(scope="module")
def data():
    return glm_data(*heteroskedastic(40, 2))


@pytest.fixture(scope="module")
def fit(data):
    options = {"iter_warmup": 200, "iter_sampling": 601, "thin": 3, "save_warmup": True}
    return model("plain").sample(data, chains=2, seed=1, show_progress=False, **options)


def test_a_real_fit_reads_as_cmdstanpy_reads_it(fit):
    draws = as_draws(fit)
    assert draws.names == fit.column_names
    assert (draws.chain_lengths, draws.seed) == ((201, 201), 1)
    assert np.array_equal(draws.values(draws.names), fit.draws(concat_chains=True))
    expected = adjusted(fit, "beta")
    pd.testing.assert_frame_equal(adjusted(fit.draws_pd(), "beta"), expected)
    pd.testing.assert_frame_equal(
        adjusted(fit.draws_xr(), "beta").iloc[:, :6], expected.iloc[:, :6]
    )
    with pytest.raises(pp.InputError, match="includes warm-up"):
        adjusted(fit.draws_pd(inc_warmup=True).drop(columns=["iter__", "draw__"]), "beta")


def test_a_fit_outlives_its_files_once_loaded(data, tmp_path):
    options = {"chains": 2, "iter_sampling": 20, "seed": 5, "show_progress": False}
    fit = model("plain").sample(data, output_dir=tmp_path / "out", **options)
    beta = fit.stan_variable("beta")
    shutil.rmtree(tmp_path / "out")
    draws = as_draws(fit)
    assert np.array_equal(draws.values("beta"), beta)
    assert (draws.chain_lengths, draws.seed) == ((20, 20), 5)


def test_standalone_generated_quantities_serve_as_log_lik(data):
    fit = model("plain").sample(data, chains=2, iter_sampling=1000, seed=1, show_progress=False)
    generated = model("plain").generate_quantities(data, fit)
    table = adjusted({"beta": fit.stan_variable("beta")}, "beta", log_lik=generated)
    np.testing.assert_allclose(table["se"], adjusted(fit, "beta")["se"], rtol=1e-5)


def test_generated_quantities_lose_their_warmup(fit, data, tmp_path):
    generated = model("plain").generate_quantities(data, fit, gq_output_dir=tmp_path)
    for given in generated, tmp_path:
        values = log_lik_matrix(given, as_draws(fit))
        np.testing.assert_allclose(values, fit.stan_variable("log_lik"), rtol=1e-5)


@pytest.mark.parametrize("method", ["optimize", "variational", "pathfinder", "laplace_sample"])
def test_other_methods_are_not_draws(data, tmp_path, method):
    options = {"require_converged": False} if method == "variational" else {}
    other = getattr(model("plain"), method)(data, seed=1, output_dir=tmp_path, **options)
    for given in other, tmp_path:
        with pytest.raises(pp.InputError, match=r"holds .*Pass the draws from Stan's `sample`"):
            adjusted(given)


def test_files_written_by_rstan_hold_the_draws_that_r_exports():
    exported = pd.read_csv(SAMPLES / "posterior_draws_df.csv", index_col=0).iloc[:, :-3]
    for fit in SAMPLES / "rstan_[12].csv", SAMPLES / "posterior_draws_df.csv":
        draws = as_draws(fit)
        assert draws.chain_lengths == (4, 4)
        np.testing.assert_allclose(draws.values(list(exported)), exported, rtol=1e-5)
    with pytest.raises(pp.InputError, match=r"vb\.csv holds .*variational"):
        as_draws(SAMPLES / "rstan_vb.csv")


def test_a_file_written_by_cmdstan_2_26():
    draws = as_draws(SAMPLES / "cmdstan_2.26.csv")
    assert list(draws.values("theta")[:, 0]) == [0.128577, 0.444398, 0.301267, 0.386673]
    assert (draws.seed, draws.stan_version) == (3713248147, (2, 26, 1))
