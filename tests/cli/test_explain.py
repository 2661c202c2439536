"""`pseudopost explain`."""

import json

import pseudopost_py as pp


def test_explain_prints_the_reading_and_the_table(run, folder):
    data = {"n": 3, "k": 1, "X": [[1]] * 3, "y": [1, 2, 4], "tau": 0.5, "prior_scale": 1}
    (folder / "small.json").write_text(json.dumps(data))
    line, model = "explain --data small.json", ("--model", pp.bundled_path("quantile_regression"))
    assert "in 3 units: the entries of log_lik" in run(line, *model).out
    table = run(f"{line} --format csv", *model).table
    assert table[["role", "terms"]].to_numpy().tolist() == [
        ["likelihood", 3],
        ["prior", 1],
        ["prior", 1],
    ]
    assert run(f"{line} --observed z", *model).err.count("'z' is not one") == 1
    assert "not a report" in run(f"{line} -o page.html", *model).err
