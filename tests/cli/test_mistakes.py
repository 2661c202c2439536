"""A mistake gives one line, exit status 2, and leaves files alone."""

from pathlib import Path

import pytest

CUT = "cut phi.csv --model hpv.stan --data hpv.json"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("adjust missing/*.csv", "No CSV file found"),
        ("adjust --params beta out", "before the options"),
        ("adjust out --est ij", "unrecognized"),
        ("adjust out --params gamma", "alpha, beta"),
        ("adjust out --params ,", "at least one value"),
        ("adjust out --estimator sandwich", "Pass --model and --data, or use --estimator ij"),
        ("adjust out --ci-level 95", "between 0 and 1"),
        ("adjust out --seed -1", "whole number"),
        ("adjust out --bounds beta=low:1", "NAME=LO:HI"),
        ("adjust out --model nope.stan", "Cannot read the model file nope.stan"),
        ("adjust out --data data.json", "without `model`"),
        ("adjust out --cluster school", "there is no --data"),
        ("adjust out --data data.json --cluster schol", "--data has n, p, x"),
        ("adjust out --data data.json --cluster n", "single value"),
        ("adjust out --cluster people.csv:town", "`town`"),
        ("adjust out --cluster phi.csv:phi[1]", "250 units"),
        ("adjust out --cluster people.csv:village --hac", "different designs"),
        ("adjust out --domain people.csv:region", "needs a survey"),
        ("adjust out --kind JK1", "needs --replicates"),
        ("adjust out --replicates people.csv:w* --kind JK1", "No column"),
        ("report out", "--output"),
        ("example nope", "hpv, ptsd"),
        ("cut --model hpv.stan --data hpv.json", "module one's CSV"),
        (f"{CUT} --kind marginal", "needs --gamma"),
        (f"{CUT} --params etta", "Unknown variable 'etta'"),
        (f"{CUT} --save-draws cut.json", "writes a .csv"),
        ("update out --model ising.stan --all-data may.json", "--data"),
    ],
)
def test_one_clear_line(run, line, said):
    status, out, err = run(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("pseudopost: error: ")
    assert said in err


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("-o table.xlsx", ".csv, .json"),
        ("-o missing/table.csv", "does not exist"),
        ("-o folder.csv", "folder"),
        (f"-o {'x' * 300}.csv", "Cannot write"),
        ("-o a.csv -o ./a.csv", "two outputs"),
        ("-o data.json --data data.json", "overwrite an input (the data)"),
        ("-o link.csv", "overwrite an input (the draws)"),
        ("-o people.csv --cluster people.csv:village", "overwrite an input"),
        ("--data people.csv", "JSON"),
        ("--bread stale", "hessian_mle"),
    ],
)
def test_mistakes_are_found_before_compiling(run, options, said):
    Path("broken.stan").write_text("Compiling this would give another error.")
    Path("folder.csv").mkdir()
    Path("link.csv").symlink_to(next(Path("out").glob("*.csv")))
    done = run(f"adjust out --model broken.stan {options}")
    assert done.status == 2
    assert said in done.err


def test_a_failed_run_keeps_the_old_output(run, folder):
    Path("table.csv").write_text("old")
    before = set(folder.iterdir())
    assert run("adjust out --params gamma -o table.csv").status == 2
    assert Path("table.csv").read_text() == "old"
    assert set(folder.iterdir()) == before
