"""`cut` and `update`, and the files that carry one step to the next."""

from pathlib import Path

import numpy as np
import pytest

import pseudopost_py as pp
from pseudopost_py.draws import as_draws


@pytest.mark.parametrize("more", [{}, {"rate": 0.01}, {"gamma": 0.1}])
def test_cut_needs_only_the_suspect_outcome(run, more):
    flags = [f"--{name}={value}" for name, value in more.items()]
    done = run("cut --model hpv.stan --data hpv.json --suspect ncases --format csv", *flags)
    function = pp.semi_modular_posterior if "gamma" in more else pp.cut_posterior
    post = function(model="hpv.stan", data="hpv.json", suspect="ncases", **more)
    np.testing.assert_allclose(done.table["est"], post.table["est"], rtol=1e-12)


def test_cut_saves_all_its_draws_and_they_cannot_be_adjusted(run):
    line = "cut phi.csv --model hpv.stan --data hpv.json --method importance --draws 200 --seed 4"
    done = run(f"{line} --params eta --save-draws cut.csv --format csv")
    cut = pp.cut_posterior(
        "phi.csv", model="hpv.stan", data="hpv.json", method="importance", draws=200, seed=4
    )
    assert list(done.table["est"]) == list(
        cut.table.set_index("param")["est"][["eta[1]", "eta[2]"]]
    )
    saved = as_draws([Path("cut.csv")])
    np.testing.assert_array_equal(saved.frame(saved.variables), cut.draws)
    assert "cut posterior" in run("adjust cut.csv").err
    assert "`pseudopost cut`" in run("report cut.csv -o cut.html").err


def test_two_updates_agree_with_one(run):
    first = run("update out --model ising.stan --new-data may.json --save-draws may.csv --seed 2")
    assert "by reweighting the draws" in first.out
    saved, fit = as_draws([Path("may.csv")]), as_draws(sorted(Path("out").glob("*.csv")))
    assert (saved.origin, saved.seed) == ("update", fit.seed)
    chained = run("update may.csv --model ising.stan --new-data june.json --format csv").table
    both = pp.ising_data(pp.bundled_data("ptsd")[:20])
    once = pp.update_posterior("out", model="ising.stan", new_data=both).table
    assert (np.abs(chained["est"] - once["est"]) < 0.15 * once["se"]).all()


def test_saving_the_draws_changes_no_row_of_the_table(run):
    line = "update out --model ising.stan --new-data may.json --params log_lik beta --format csv"
    assert run(f"{line} --save-draws may.csv").table.equals(run(line).table)
