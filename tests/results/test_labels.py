"""Labels, ArviZ coordinates and patterns name the right quantities in every kind of result."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fits import PROGRAMS, fitted, model
from numpy.testing import assert_allclose

import pseudopost_py as pp
from pseudopost_py.model.labelled import labels_in
from pseudopost_py.stan.source import as_source

LABELS = {"b": ["age", "dose"], "sigma": "residual sd"}
ROWS = 60


def arrays():
    """Draws whose means reveal which quantity they are."""
    rng = np.random.default_rng(0)
    x, draws = rng.normal(size=(ROWS, 7)), rng.normal(size=(2000, 7)) / np.sqrt(ROWS)
    x -= x.mean(axis=0)
    log_lik = draws @ x.T - (draws**2).sum(axis=1, keepdims=True) / 2
    return {
        "b": draws[:, :2] + [1, 2],
        "sigma": draws[:, 2] + 3,
        "b_m": draws[:, 3:].reshape(-1, 2, 2) + np.array([[11, 12], [21, 22]]),
        "log_lik": log_lik,
    }


def means(table):
    return dict(zip(table["param"], table["est"].round().astype(int), strict=True))


def tree(**coords):
    """As PyMC saves a fit, with a deterministic `mu` for each row."""
    found = {name: value.reshape(2, 1000, *value.shape[1:]) for name, value in arrays().items()}
    both = ("chain", "draw")
    posterior = {
        "b": ((*both, "trt"), found["b"]),
        "sigma": (both, found["sigma"]),
        "b_m": ((*both, "site", "b_m_dim_1"), found["b_m"]),
        "mu": ((*both, "mu_dim_0"), found["b"][..., :1] * np.linspace(1, 2, ROWS)),
    }
    coords = {"trt": ["placebo", "progabide"], "site": ["Oslo", "Bergen"]} | coords
    return xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset(posterior, coords | {"b_m_dim_1": [0, 1]}),
            "log_likelihood": xr.Dataset({"y": ((*both, "y_dim_0"), found["log_lik"])}),
        }
    )


@pytest.fixture(scope="module")
def post():
    return pp.PseudoPosterior(arrays())


def test_labels_reach_every_view_of_an_adjustment(post):
    plain, result = post.adjust(["b", "sigma"]), post.adjust(["b", "sigma"], labels=LABELS)
    names = ["b[age]", "b[dose]", "residual sd"]
    assert means(result.table) == dict(zip(names, [1, 2, 3], strict=True))
    pd.testing.assert_frame_equal(*(r.table.drop(columns="param") for r in (plain, result)))
    views = result.cov(), result.draws["ij.quant"], result.naive_draws, result.influence()
    assert all(list(view.columns) == names for view in views)
    assert list(result.tests()["param"]) == list(result.design_effects()["param"]) == names
    assert result.to_arviz().posterior["b"].sel(b_dim_0="dose").mean() == pytest.approx(2, abs=0.1)
    assert means(pickle.loads(pickle.dumps(result)).table) == means(result.table)


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ("b[dose]", [2]),
        ("b[2]", [2]),
        (["residual sd", "b"], [3, 1, 2]),
        ("sigma", [3]),
        ("b[d*]", [2]),
        ("b[*]", [1, 2]),
        ("resid*", [3]),
        ("b_*", [11, 21, 12, 22]),
        ("b_m[2,*]", [21, 22]),
        ("?igma", [3]),
    ],
)
def test_params_take_labels_stan_names_and_patterns(post, params, expected):
    assert list(means(post.adjust(params, labels=LABELS).table).values()) == expected
    assert list(means(post.adjust(labels=LABELS).summary(params)).values()) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"b_m": [["a", "b"], ["c", "d"]]}, {"b_m[a]": 11, "b_m[b]": 12, "b_m[c]": 21}),
        ({"b_m": {"row": ["x", "y"], "col": [5, 6]}}, {"b_m[x,6]": 12, "b_m[y,5]": 21}),
        ({"b": "slope"}, {"slope[1]": 1, "slope[2]": 2}),
        ({"b[2]": "Dose [mg]", "b": pd.Index(["u", "v"])}, {"b[u]": 1, "Dose [mg]": 2}),
        ({"b[1]": "sigma", "sigma": "b[1]"}, {"sigma": 1, "b[1]": 3}),
    ],
)
def test_forms_of_labels(post, labels, expected):
    result = post.adjust(labels=labels)
    assert means(result.table).items() >= expected.items()
    assert means(result.summary(list(expected))) == expected


def test_contrasts_functions_and_bounds_take_labels(post):
    result = post.adjust(labels=LABELS, bounds={"residual sd": (2, None)})
    either = result.contrast({"a": {"b[dose]": 1, "b[1]": -1}, "b": {"sigma": 2}})
    assert means(either.table) == {"a": 1, "b": 6}
    assert means(result.derive({"x": lambda d: d["residual sd"] + d["b[age]"]}).table) == {"x": 4}
    with pytest.raises(pp.InputError, match="single quantities"):
        result.contrast({"a": {"b": 1}})
    with pytest.raises(pp.InputError, match="do not lie within"):
        post.adjust(labels=LABELS, bounds={"residual sd": (5, None)})


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"b": ["age"]}, "has 2 elements, but .* 1 elements"),
        ({"sigma": ["a", "b"]}, "has one value"),
        ({"b_m": list("abcd")}, "Label each axis"),
        ({"beta": ["a", "b"]}, "Unknown name 'beta'"),
        ({"b[3]": "x"}, "Unknown element"),
        ({"b*": "x"}, "not the name of one"),
        ({"b": ["a", "a"]}, r"two rows are called b\[a\]"),
        ({"b[1]": "sigma"}, "two rows are called sigma"),
        ({"b": {"a", "b"}}, "in the order"),
        ({"b": ["a", None]}, "the label None"),
        (["age", "dose"], "maps names to labels"),
    ],
)
def test_labels_that_do_not_fit_are_refused(post, labels, message):
    with pytest.raises(pp.InputError, match=message):
        post.adjust("sigma", labels=labels)


def test_a_pattern_that_fits_nothing_is_refused(post):
    with pytest.raises(pp.InputError, match=r"No name fits 'r_\*'"):
        post.adjust("r_*")


def test_arviz_coordinates_are_labels_and_rows_are_left_out():
    table = pp.adjust_pseudo_posterior(tree())
    assert means(table) == {"b[placebo]": 1, "b[progabide]": 2, "sigma": 3} | {
        f"b_m[{site},{k}]": 10 * row + k
        for k in (1, 2)
        for row, site in enumerate(["Oslo", "Bergen"], 1)
    }
    assert "leaves out mu" in " ".join(table.attrs["notes"])
    assert len(pp.adjust_pseudo_posterior(tree(), "mu")) == ROWS
    assert means(pp.adjust_pseudo_posterior(tree(), "b[2]")) == {"b[progabide]": 2}
    relabelled = pp.adjust_pseudo_posterior(tree(), "b", labels={"b": "effect"})
    assert means(relabelled) == {"effect[placebo]": 1, "effect[progabide]": 2}


def test_numbers_as_coordinates_are_never_taken_for_positions():
    result = pp.PseudoPosterior(tree(trt=[2, 5])).adjust()
    assert means(result.summary("b[2]")) == {"b[2]": 1}
    assert means(result.contrast({"x": {"b[2]": 1}}).table) == {"x": 1}
    with pytest.raises(pp.InputError, match=r"Choose from: b\[2\], b\[5\]"):
        result.contrast({"x": {"b[1]": 1}})


def test_labels_of_an_update_go_on_to_the_next():
    old, new, later = pp.split_data(pp.simulate_groups(30, 20, tau=0), [580, 10, 10], size="N")
    case, labels = fitted("logistic", old), {"beta": ["age", "dose", "sex"], "alpha": "intercept"}
    plain = pp.update_posterior(case.fit, model=case.model, new_data=new)
    first = pp.update_posterior(
        case.fit, model=case.model, new_data=new, labels=labels, params=["beta[dose]", "inter*"]
    )
    assert list(first.table["param"]) == list(first.cov()) == ["beta[dose]", "intercept"]
    assert_allclose(first.draws["beta[dose]"], plain.draws["beta[2]"])
    assert list(first.monte_carlo_errors["param"]) == ["beta[dose]", "intercept"]
    second = pp.update_posterior(first, model=case.model, new_data=later)
    assert list(second.table["param"]) == ["intercept", "beta[age]", "beta[dose]", "beta[sex]"]
    assert "by reweighting the draws" in str(second)
    given = {"model": case.model, "data": old, "labels": labels, "params": "b*"}
    for table in pp.power_sensitivity(case.fit, **given), pp.power_scale(case.fit, **given).table:
        assert list(table["param"]) == ["beta[age]", "beta[dose]", "beta[sex]"]
    shards = pp.split_data(old, 2, size="N")
    sharded = pp.fit_shards(shards, model=case.model, labels=labels, params="beta[age]")
    assert list(sharded.table["param"]) == ["beta[age]"]


def test_labels_of_a_cut_and_its_relatives(tmp_path):
    case = {"model": model("hpv"), "data": pp.hpv_data(), "suspect": "ncases", "draws": 1000}
    countries = list("ABCDEFGHIJKLM")
    case["labels"] = {"eta": ["intercept", "slope"], "phi": countries}
    cut = pp.cut_posterior(**case, params=["eta[slope]", "ph*"])
    assert list(cut.table["param"]) == ["eta[slope]", *(f"phi[{c}]" for c in countries)]
    assert cut.table["est"][0] == pytest.approx(13.7, abs=0.5)
    assert list(cut.conflict().table["param"]) == list(cut.table["param"][1:])
    split = cut.propagation("eta[slope]", outer=20, inner=20)
    assert list(split.table["param"]) == list(split.summary("eta[2]")["param"]) == ["eta[slope]"]
    cut.report(tmp_path / "cut.html")
    assert "phi[M]" in (tmp_path / "cut.html").read_text("utf-8")
    assert list(pp.module_conflict(**case, params="phi[B]").table["param"]) == ["phi[B]"]
    path = pp.semi_modular_path(**case, gammas=[0, 1], params="eta[slope]", name_lli=None)
    assert list(path.table["param"]) == ["eta[slope]"] * 2


def test_the_labels_of_data_are_for_people_and_for_bundled_programs_alone():
    data = pp.ising_data(pp.bundled_data("ptsd"))
    case = fitted("ising", data | {"use_priors": 1})
    result = case.post().adjust(["alpha[numbing]", "beta"])
    assert list(result.table["param"]) == ["alpha[5]", "beta"]
    assert result.table.attrs["labels"] == {"alpha[5]": "alpha[numbing]"}
    assert list(result.summary("alpha[numbing]")["param"]) == ["alpha[5]"]
    assert case.adjust("alpha[1]", labels=data.labels).index.tolist() == ["alpha[intrusion]"]
    shards = pp.split_data(data | {"use_priors": 1}, 2, size="n")
    sharded = pp.fit_shards(shards, model=case.model, params="alpha[5]")
    assert sharded.table.attrs["labels"] == {"alpha[5]": "alpha[numbing]"}
    assert labels_in(data, as_source(pp.bundled_path("ising"))) == data.labels
    assert labels_in(data, as_source(PROGRAMS / "glm.stan")) == {}


@pytest.mark.parametrize(
    ("coords", "params"),
    [({"trt": [0.5, 1.0]}, "b[2]"), ({"site": [2, 3]}, "b_m[1,1]"), ({"site": [2, 3]}, "b_m[1,*]")],
)
def test_a_position_is_refused_on_any_axis_of_numbers(coords, params):
    with pytest.raises(pp.InputError, match="Unknown element"):
        pp.adjust_pseudo_posterior(tree(**coords), params)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"b[2]": "two"}, {"two": 1, "b[3]": 2}),
        ({"b_m[Bergen,1]": "x"}, {"x": 21}),
        ({"b_m": {"b_m_dim_1": ["p", "q"], "site": ["O", "B"]}}, {"b_m[O,q]": 12}),
        ({"b_m": {"b_m_dim_1": ["p", "q"]}}, {"b_m[Bergen,p]": 21}),
    ],
)
def test_labels_go_by_the_coordinates_and_dimensions(labels, expected):
    table = pp.adjust_pseudo_posterior(tree(trt=[2, 3]), labels=labels)
    assert means(table).items() >= expected.items()


def test_names_that_are_not_stans():
    found = arrays()
    frame = pd.DataFrame(
        {"b[0]": found["b"][:, 0], "b[1]": found["b"][:, 1], "x ** 2": found["sigma"]}
    )
    post = pp.PseudoPosterior(frame, log_lik=found["log_lik"])
    table = post.adjust(labels={"b[0]": "first", "x ** 2": "square"}).table
    assert means(table) == {"first": 1, "b[1]": 2, "square": 3}
    with pytest.raises(pp.InputError, match="not numbered from 1"):
        post.adjust(labels={"b": ["x", "y"]})


def test_compare_refuses_observations_in_another_order():
    ids = np.arange(ROWS) + 100
    fits = [tree(), tree()]
    for fit, order in zip(fits, (ids, ids[::-1]), strict=True):
        fit["log_likelihood"] = fit["log_likelihood"].to_dataset().assign_coords(y_dim_0=order)
    with pytest.raises(pp.InputError, match="different coordinates"):
        pp.compare(dict(zip("ab", map(pp.PseudoPosterior, fits), strict=True)))


def test_a_position_that_is_also_a_coordinate_is_refused_beside_words():
    fit = tree(site=[2, 3])
    fit["posterior"] = fit["posterior"].to_dataset().assign_coords(b_m_dim_1=["p", "q"])
    with pytest.raises(pp.InputError, match="Unknown element"):
        pp.adjust_pseudo_posterior(fit, "b_m[2,1]")
