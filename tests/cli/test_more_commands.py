"""Each of these commands gives what its function gives."""

import json
from pathlib import Path

import pandas as pd
import pytest
from cmdstanpy import write_stan_json

import pseudopost_py as pp

ISING = {"model": "ising.stan", "data": "data.json"}
HPV = {"model": "hpv.stan", "data": "hpv.json", "suspect": "ncases", "draws": 1000}
pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")


def typed(options):
    return " ".join(f"--{name} {value}" for name, value in options.items())


def same(run, line, expected):
    found = run(f"{line} --format csv").table
    for name in {"flag", "diagnosis"} & set(found):
        found[name] = found[name].astype(object).fillna("")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_labels_typed_or_in_a_file(run):
    labels = {"alpha": list("abcde"), "beta": "coupling, common"}
    Path("labels.json").write_text(json.dumps(labels))
    expected = pp.adjust_pseudo_posterior("out", ["alpha[c]", "b*"], labels=labels)
    assert list(expected["param"]) == ["alpha[c]", "coupling, common"]
    same(run, "adjust out --params alpha[c] b* --labels labels.json", expected)
    found = run("adjust out --format csv --labels alpha=a,b,c,d,e", "beta=the coupling").table
    assert list(found["param"])[-2:] == ["alpha[e]", "the coupling"]


def test_tests(run):
    result = pp.PseudoPosterior("pairs").adjust("beta")
    expected = result.tests(0.3, "fdr", alpha=0.2)
    same(run, "adjust pairs --params beta --tests fdr --null 0.3 --alpha 0.2", expected)
    both = run("adjust pairs --params beta --estimator naive,ij --tests --format csv").table
    assert list(both["method"].unique()) == ["naive.quant", "ij.quant"]
    assert list(both["p_adjusted"][10:]) == pytest.approx(list(result.tests()["p_adjusted"]))


def test_compare(run):
    posts = {"common": pp.PseudoPosterior("out"), "pairs": pp.PseudoPosterior("pairs")}
    school = json.loads(Path("data.json").read_text())["school"]
    line = "compare common=out pairs --data data.json"
    same(run, f"{line} --cluster school", pp.compare(posts, pp.Cluster(school)))
    programs = f"ising.stan {pp.bundled_path('ising_network')}"
    same(run, f"{line} --model {programs}", pp.compare(posts))


def test_conflict(run):
    result = pp.module_conflict(**HPV)
    same(run, f"conflict {typed(HPV)}", result.table)
    row = run(f"conflict {typed(HPV)} --summary --format csv").table
    assert row["p_value"].item() == pytest.approx(result.p_value)


def test_path(run):
    result = pp.semi_modular_path(**HPV, gammas=[0, 1], params="eta", predict="nhpv")
    line = f"path {typed(HPV)} --gammas 0,1 --params eta --predict nhpv"
    same(run, line, result.table)
    same(run, f"{line} --summary", result.criterion)


def test_shards_from_files_or_from_one_data_set(run):
    parts = pp.split_data("data.json", 2, size="n", rows="x", seed=3)
    for name, part in zip("ab", parts, strict=True):
        write_stan_json(f"{name}.json", part)
    expected = pp.fit_shards(parts, model="ising.stan", seed=3).table
    same(run, "shards a.json b.json --model ising.stan --seed 3 --save-draws all.csv", expected)
    same(run, f"shards {typed(ISING)} --shards 2 --size n --rows x --seed 3", expected)
    assert pd.read_csv("all.csv", comment="#")["beta"].mean() == pytest.approx(expected["est"][5])


def test_leave_future_out(run):
    options = {"model": "ar.stan", "data": "series.json", "size": "N", "start": 30, "ahead": 2}
    result = pp.leave_future_out(**options)
    same(run, f"leave-future-out {typed(options)}", result.table)
    row = run(f"leave-future-out {typed(options)} --summary --format csv").table
    assert list(row.iloc[0][:2]) == pytest.approx([result.elpd, result.se])


def test_power_scaling(run):
    same(run, f"sensitivity out {typed(ISING)}", pp.power_sensitivity("out", **ISING))
    expected = pp.power_scale("out", **ISING, prior=0.5, params="beta").table
    same(run, f"power-scale out {typed(ISING)} --prior 0.5 --params beta", expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("adjust out --null 1", "--null needs --tests"),
        ("adjust out --tests bh", "Choose from: holm"),
        ("adjust out --labels alpha=a,b", "has 5 elements, but --labels"),
        ("adjust out --labels none.json", "Cannot read the labels file"),
        ("compare out", "at least two"),
        ("compare a=out a=pairs", "the same name"),
        ("compare out pairs --model ising.stan ising.stan ising.stan", "one for each of the 2"),
        ("compare out pairs --data data.json", "without --model"),
        ("compare out pairs --cluster people.csv:village -o people.csv", "overwrite an input"),
        ("shards --model ising.stan --data data.json", "--shards and --size"),
        ("shards may.json june.json --model ising.stan --shards 2", "for splitting one"),
        ("shards may.json june.json --model ising.stan -o may.json", "overwrite an input"),
        ("path --model hpv.stan --gammas 0,half", "not a list of numbers"),
        ("power-scale out --model ising.stan", "--prior or --likelihood"),
    ],
)
def test_mistakes(run, line, message):
    found = run(line)
    assert (found.status, found.out) == (2, "")
    assert message in found.err
