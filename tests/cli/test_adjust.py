"""The command gives what the library gives."""

import json
from hashlib import sha256
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pseudopost_py as pp
from pseudopost_py.cli.parser import parse
from pseudopost_py.draws import as_draws

PROGRAM = "--model ising.stan --data data.json"
ROWS = np.arange(250)
JK1 = (ROWS[:, None] // 10 != np.arange(25)) * 25 / 24


def assert_same(table, **options):
    expected = pp.adjust_pseudo_posterior("out", **options)
    assert list(table) == list(expected)
    columns = expected.columns.drop("flag")
    assert table[columns].to_dict("list") == expected[columns].to_dict("list")


def test_every_option_of_the_adjustment_arrives(run):
    Path("start.json").write_text(json.dumps({"alpha": [0] * 5, "beta": 0.1}))
    done = run(
        f"adjust out {PROGRAM} --params beta,alpha[2] --estimator ij sandwich --estimator ofs "
        "--bread hessian_mle,mcmc --meat score_avg --score-draws 20 --ci wald,quantile --ci-level "
        "0.8 --ij-method proxy --keep-prior --seed 3 --init start.json --format csv"
    )
    assert_same(
        done.table,
        params=["beta", "alpha[2]"],
        model="ising.stan",
        data="data.json",
        estimator=["ij", "sandwich", "ofs"],
        bread=["hessian_mle", "mcmc"],
        meat="score_avg",
        score_draws=20,
        ci=["wald", "quantile"],
        ci_level=0.8,
        ij_method="proxy",
        keep_prior=True,
        seed=3,
        init={"alpha": [0] * 5, "beta": 0.1},
    )


@pytest.mark.parametrize(
    ("options", "design"),
    [
        ("--data data.json --cluster school", pp.Cluster(ROWS // 5)),
        (
            "--data design.json --cluster wave,people.csv:village --no-small-sample",
            pp.Cluster(ROWS % 7, ROWS // 10, small_sample=False),
        ),
        ("--hac", pp.HAC()),
        ("--hac 0", pp.HAC(0)),
        ("--hac --lag 1", pp.HAC(1)),
        (
            "--strata people.csv:region --psu people.csv:village --fpc 0.2",
            pp.Survey(ROWS // 50, ROWS // 10, fpc=0.2),
        ),
        (
            "--psu a:b.csv:psu:id --domain a:b.csv:adult",
            pp.Survey(psu=np.arange(300) // 10, domain=np.arange(300) < 250),
        ),
        ("--replicates people.csv:rep_* --kind JK1", pp.ReplicateWeights(JK1, kind="JK1")),
        (
            "--data design.json --replicates reps --weights w --scale 0.5 --rscales each --df 9",
            pp.ReplicateWeights(2 * JK1, np.full(250, 2), scale=0.5, rscales=np.arange(25), df=9),
        ),
    ],
)
def test_each_design(run, options, design):
    data = {"wave": ROWS % 7, "reps": 2 * JK1, "w": np.full(250, 2), "each": np.arange(25)}
    Path("design.json").write_text(json.dumps({k: v.tolist() for k, v in data.items()}))
    whole = np.arange(300)
    pd.DataFrame({"psu:id": [f"é{i // 10}" for i in whole], "adult": whole < 250}).to_csv("a:b.csv")
    assert_same(run(f"adjust out --format csv {options}").table, dependence=design)


def test_a_separate_log_lik_and_bounds(run):
    draws = as_draws("out")
    draws.frame("beta").to_csv("beta.csv", index=False)
    pd.DataFrame(draws.values("log_lik")).to_csv("units.csv", index=False)
    table = run("adjust beta.csv --log-lik units.csv --bounds beta=0:1 --format csv").table
    expected = pp.adjust_pseudo_posterior("beta.csv", log_lik="units.csv", bounds={"beta": (0, 1)})
    whole = pp.adjust_pseudo_posterior("out", "beta", bounds={"beta": (0, 1)})
    assert table["se"][0] == pytest.approx(whole["se"][0], rel=0.005)
    assert table["lo"][0] == pytest.approx(expected["lo"][0], rel=1e-9)
    assert table["lo"][0] != pytest.approx(pp.adjust_pseudo_posterior("out", "beta")["lo"][0])


def test_the_optimisers_output_is_a_start(run):
    best = pp.bundled_model("ising").optimize("data.json", seed=1, output_dir="best")
    assert best.optimized_params_dict["beta"] > 0
    line = f"adjust out {PROGRAM} --estimator sandwich --bread hessian_mle --format csv --opt"
    table = run(line, *Path("best").glob("*.csv")).table
    assert table["se"].iloc[-1] == pytest.approx(0.0695, abs=1e-4)


@pytest.mark.parametrize(
    "words", [["a,S[1,2]", "b"], ["a", "S[1,", "2]", "--params", "b"], ["a, S[1,2],b,"]]
)
def test_lists(words):
    assert parse(["adjust", "x", "--params", *words]).params == ["a", "S[1,2]", "b"]


@pytest.mark.parametrize("words", [["s=0:", "S[1,2]=-1:1"], ["s=0,None,S[1,2]=-1,1"]])
def test_bounds(words):
    bounds = parse(["adjust", "x", "--bounds", *words]).bounds
    assert dict(bounds) == {"s": (0, None), "S[1,2]": (-1, 1)}


@pytest.mark.parametrize(
    ("command", "functions"),
    [
        ("adjust", [pp.adjust_pseudo_posterior, pp.Survey, pp.ReplicateWeights, pp.HAC]),
        ("check", [pp.check_pl_requirements]),
        ("cut", [pp.cut_posterior, pp.semi_modular_posterior]),
        ("update", [pp.update_posterior]),
    ],
)
def test_every_keyword_argument_is_an_option(command, functions):
    keywords = {name for function in functions for name in signature(function).parameters}
    if "sampler" in keywords:
        keywords |= {"chains", "iter_warmup", "adapt_delta", "max_treedepth", "inits"}
    otherwise = {"dependence", "executor", "sampler", "progress"}  # The last is `--quiet`.
    assert keywords - set(vars(parse([command, "x", "--model", "m"]))) <= otherwise


def test_the_extension_picks_the_format(run):
    done = run("adjust out -o t.csv -o t.JSON -o t.md -o t.tex -o t.txt")
    assert done == (0, "", "")
    assert_same(pd.DataFrame(json.loads(Path("t.JSON").read_text())))
    for name, kind in ("csv", "csv"), ("md", "markdown"), ("tex", "latex"), ("txt", "text"):
        assert Path(f"t.{name}").read_text() == run(f"adjust out --format {kind}").out


def test_each_warning_is_said_once_and_strict_refuses_it(run):
    as_draws("out").frame(["beta", "log_lik"])[:60].to_csv("short.csv")
    done = run("adjust short.csv --quiet")
    assert done.status == 0
    assert done.err.count("effective sample size") == 1
    assert "pass --model and --data" in done.err
    assert "sample size" not in done.out
    assert run("adjust short.csv --strict -o t.csv").status == 1
    assert run("check short.csv --strict").status == 1
    assert not Path("t.csv").exists()


def test_check_fails_with_its_reason(run):
    assert run(f"check out {PROGRAM}").status == 0
    done = run("check out --model ising.stan --data may.json --format json")
    assert done.status == 1
    assert json.loads(done.out)[-1]["status"] == "failed"
    assert "nope" in run("check out --name-lli nope -o check.html").err


def test_the_report_hashes_its_files_and_is_the_same_each_time(run):
    for name in "ab":
        assert run(f"report out --cluster people.csv:village --params beta -o {name}.html")[0] == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert page == Path("b.html").read_text(encoding="utf-8")
    assert "25 clusters" in page
    for file in [Path("people.csv"), *Path("out").glob("*.csv")]:
        assert sha256(file.read_bytes()).hexdigest() in page


def test_counts_stages_and_the_correction(run):
    design = {"count": ROWS % 3 + 1, "village": ROWS // 10, "row": ROWS, "n": np.full(250, 40)}
    Path("design.json").write_text(json.dumps({k: v.tolist() for k, v in design.items()}))
    for options, expected in [
        ("--frequency count", {"dependence": pp.Frequency(design["count"])}),
        (
            "--cluster village --correction CR2",
            {"dependence": pp.Cluster(ROWS // 10), "correction": "CR2"},
        ),
        (
            "--psu village row --fpc n 0.5",
            {"dependence": pp.Survey(psu=[ROWS // 10, ROWS], fpc=[40, 0.5])},
        ),
    ]:
        assert_same(run(f"adjust out --data design.json --format csv {options}").table, **expected)
    assert_same(run("adjust out --survey --format csv").table, dependence=pp.Survey())
    assert "25 clusters of 10 units" in run("adjust out --cluster people.csv:village").err
