"""What docs/results.md promises of every family."""

import pickle
import warnings
from functools import cache

import numpy as np
import pytest
from matplotlib import pyplot
from updating.cases import conjugate_data, exact_draws, joined, model

import pseudopost_py as pp

OLD, NEW = conjugate_data(200), conjugate_data(40, seed=1)


def adjusted(draws=2000, **options):
    fit = exact_draws(OLD, draws)
    post = pp.PseudoPosterior(fit, model=model("conjugate"), data=OLD)
    return post.adjust(**options)


def cut(draws=2000, **options):
    data = pp.hpv_data()
    shape = 1 + data["nhpv"], 1 + data["Npart"] - data["nhpv"]
    phi = np.random.default_rng(0).beta(*shape, (draws, 13))
    return pp.cut_posterior({"phi": phi}, model=pp.bundled_path("hpv"), data=data, **options)


def semi_modular(draws=1000, **options):
    given = {"model": pp.bundled_path("hpv"), "data": pp.hpv_data(), "draws": draws}
    return pp.semi_modular_posterior(gamma=0.1, **given, **options)


def updated(draws=2000, **options):
    fit = exact_draws(OLD, draws, abs(options.get("seed", 0)))
    return pp.update_posterior(fit, model=model("conjugate"), new_data=NEW, **options)


def sharded(draws=2000, **options):
    shards = pp.split_data(joined(OLD, NEW), 2, size="N")
    return pp.fit_shards(shards, model=model("conjugate"), draws=draws, **options)


PAIRS = {
    adjusted: ["share[2]", "mu"],
    cut: ["eta[2]", "phi[3]"],
    semi_modular: ["eta[2]", "phi[3]"],
    updated: ["share[2]", "mu"],
    sharded: ["share[2]", "mu"],
}
each_family = pytest.mark.parametrize("family", PAIRS, ids=lambda family: family.__name__)


@cache
def of_two(family):
    return family(params=PAIRS[family], ci_level=0.5)


def draws_of(result):
    return result.draws["ij.quant"] if isinstance(result.draws, dict) else result.draws


@each_family
def test_params_are_the_rows_in_order_and_change_no_value(family):
    result, whole = of_two(family), family(ci_level=0.5)
    assert result.table.param.tolist() == PAIRS[family]
    columns = ["est", "se", "lo", "hi"]
    np.testing.assert_allclose(result.table[columns], whole.summary(PAIRS[family])[columns])
    assert not whole.table.param.str.startswith("log_lik").any()
    draws = draws_of(result)[PAIRS[family]]
    inside = (draws > result.table.lo.to_numpy()) & (draws < result.table.hi.to_numpy())
    np.testing.assert_allclose(inside.mean(), 0.5, atol=0.01)


@each_family
def test_cov_contrast_and_derive_agree(family):
    result, (a, b) = of_two(family), PAIRS[family]
    cov = result.cov()
    np.testing.assert_allclose(np.diag(cov), result.table.se**2)
    contrast = result.contrast({"c": {a: 1, b: -2}}).table.iloc[0]
    assert contrast.se**2 == pytest.approx([1, -2] @ cov.to_numpy() @ [1, -2])
    assert contrast.est == pytest.approx(result.table.est @ [1, -2])
    assert result.derive({"c": lambda d: d[a] - 2 * d[b]}).table.iloc[0].equals(contrast)
    with pytest.raises(pp.InputError, match="'c' uses 'nothing'"):
        result.contrast({"c": {"nothing": 1}})
    for wrong in [1, -1], {"c": [1, -1]}, {"c": {a: "1"}}:
        with pytest.raises(pp.InputError, match="Name each contrast"):
            result.contrast(wrong)


@each_family
def test_a_pickled_result_still_has_every_view(family, tmp_path):
    result, name = pickle.loads(pickle.dumps(of_two(family))), PAIRS[family][0]
    assert result.table.equals(of_two(family).table)
    assert name in repr(result)
    assert f">{name}</td>" in result._repr_html_()
    assert result.notes == tuple(str(each) for each in result.findings)
    assert result.monte_carlo_errors.param.tolist() == PAIRS[family]
    assert name in [label.get_text() for label in result.plot().get_yticklabels()]
    pyplot.close("all")
    assert name.partition("[")[0] in result.to_arviz().posterior
    result.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert name in page
    assert all(each.sha256 in page for each in result.hashes())


def test_both_monte_carlo_errors_of_a_posterior_are_those_of_repeated_runs():
    runs = [updated(1000, params=["mu", "rate"], seed=seed) for seed in range(40)]
    for column in "est", "se":
        spread = np.std([run.table[column] for run in runs], axis=0, ddof=1)
        stated = np.mean([run.monte_carlo_errors[f"mcse_{column}"] for run in runs], axis=0)
        assert (np.abs(np.log(spread / stated)) < 3.5 / np.sqrt(2 * 39)).all(), column


def test_the_released_names_of_the_errors_keep_their_meanings():
    ours, theirs = of_two(adjusted), of_two(updated)
    assert ours.table.mcse.tolist() == ours.monte_carlo_errors.mcse_se.tolist()
    assert "MC error is the Monte Carlo error of the SE" in " ".join(repr(ours).split())
    errors = theirs.diagnostics["mcse"][PAIRS[updated]]
    assert errors.tolist() == theirs.monte_carlo_errors.mcse_est.tolist()


@pytest.mark.parametrize("family", [adjusted, cut, updated], ids=lambda family: family.__name__)
def test_warnings_are_the_findings_and_point_at_the_callers_line(family):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = family(draws=100)
    assert {each.filename for each in caught} == {__file__}
    grave = [each for each in result.findings if each.severity == "warning"]
    assert [each.message.finding for each in caught] == grave


@each_family
def test_a_shared_option_is_checked_in_the_same_words(family):
    for option, cause in [
        ({"ci_level": 90}, "`ci_level` must lie strictly between 0 and 1"),
        ({"seed": -1}, "`seed` must be a whole number"),
        ({"params": 3}, "`params` must be a name or a list"),
        ({"params": []}, "`params` is empty"),
        ({"progress": "yes"}, "`progress` must be True or False"),
    ]:
        with pytest.raises(pp.InputError, match=cause):
            family(**option)
