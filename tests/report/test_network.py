from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fits import fitted
from matplotlib.figure import Figure
from matplotlib.path import Path
from scipy import optimize

import pseudopost_py as pp
from pseudopost_py.report import layout
from pseudopost_py.report.network import network_of


def edges(ax):
    """The pairs of items that each kind of edge joins."""
    *lines, nodes = ax.collections
    item = {tuple(place): at + 1 for at, place in enumerate(nodes.get_offsets().tolist())}
    return {
        kind.get_label(): [
            (item[tuple(line[0])], item[tuple(line[-1])]) for line in kind.get_segments()
        ]
        for kind in lines
    }


def test_the_network_marks_edges_by_their_adjusted_intervals(result):
    assert edges(pp.plot_ising_network(result, "mu")) == {
        "Above zero (1)": [(1, 3)],
        "Below zero (1)": [(2, 3)],
        "Only the naive interval excludes zero (1)": [(1, 2)],
    }


def test_the_network_reads_pairs_matrices_and_a_common_coupling():
    def table(names, positive):
        est = np.array([name == positive for name in names], dtype=float)
        return pd.DataFrame({"param": names, "est": est, "se": 1, "lo": est - 0.5, "hi": est + 0.5})

    pairs = table([f"beta[{i}]" for i in range(1, 7)], "beta[3]")
    matrix = table([f"beta[{j},{k}]" for k in range(1, 5) for j in range(1, 5)], "beta[1,4]")
    for each in pairs, matrix:
        assert edges(pp.plot_ising_network(each))["Above zero (1)"] == [(1, 4)]
    common = pp.plot_ising_network(table(["beta"], "beta"), labels=list("abcd"))
    assert list(edges(common)) == ["Above zero (6)"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_are_not_mathematics(result, awkward):
    ax = pp.plot_ising_network(result, "mu", labels=[awkward.table["param"][1]] * 3)
    ax.figure.canvas.draw()  # Mathtext would fail on the name.
    assert len(ax.texts) == 3


@pytest.mark.parametrize(
    ("plot", "said"),
    [
        (lambda r: pp.plot_ising_network(r, "mu", labels=["a"]), "couples 3 items"),
        (lambda r: pp.plot_ising_network(r.table[:2], "mu"), "not a network's couplings"),
        (lambda r: pp.plot_ising_network(r, "mu", layout="spring"), "stress, circle"),
        (lambda r: pp.plot_ising_network(r.table, "mu", multiplicity="holm"), "needs a result"),
        (lambda r: pp.plot_ising_network(couplings(np.zeros(5050))), "limited to 100 items"),
    ],
)
def test_refusals(result, plot, said):
    with pytest.raises(pp.InputError, match=said):
        plot(result)


def test_a_network_is_known_by_its_labels_and_not_by_its_length(result):
    assert network_of(result) is None
    pairs = ["w[sad, low,anger]", "w[sad, low,numb]", "w[anger,numb]"]
    assert network_of(pd.DataFrame({"param": ["mu", *pairs[::-1]]})) == "w"
    assert network_of(pd.DataFrame({"param": pairs[:2]})) is None
    table = result.table.copy()
    table.attrs["labels"] = {"mu[1]": "mu[a,b]", "mu[2]": "mu[a,c]", "mu[3]": "mu[b,c]"}
    assert network_of(table) == "mu"


def test_a_network_is_known_by_its_program():
    data = pp.ising_data(pp.bundled_data("ptsd").to_numpy())
    post = fitted("ising_network", data, draws=300).post()
    assert network_of(post.adjust()) == "beta"
    assert network_of(post.adjust("alpha")) is None
    assert network_of(post.adjust(["beta[1]", "beta[5]"])) is None
    assert network_of(fitted("ising", data).post().adjust()) is None


def couplings(est, names=None):
    names = names or [f"beta[{at + 1}]" for at in range(len(est))]
    table = pd.DataFrame({"param": names, "est": np.asarray(est, float), "se": 0.1})
    return table.assign(lo=table["est"] - 0.2, hi=table["est"] + 0.2)


def named_edges(ax, kind):
    names = [text.get_text() for text in ax.texts]
    return {frozenset((names[j - 1], names[k - 1])) for j, k in edges(ax)[kind]}


@pytest.mark.parametrize(
    "items", [["sleep", "anger", "numb", "sad"], ["sad, low", "2", "1", "a[b]"]]
)
@pytest.mark.parametrize("spelling", ["param", "attrs", "matrix"])
def test_the_labels_say_which_items_an_edge_joins(items, spelling):
    pairs = (
        [(a, b) for a in items for b in items] if spelling == "matrix" else combinations(items, 2)
    )
    pairs, strong = list(pairs), frozenset((items[0], items[3]))
    names = [f"beta[{a},{b}]" for a, b in pairs]
    table = couplings(
        [set(pair) == strong for pair in pairs], None if spelling == "attrs" else names
    )
    if spelling == "attrs":
        table.attrs["labels"] = dict(zip(table["param"], names, strict=True))
    for shuffled in table, table.sample(frac=1, random_state=1):
        assert named_edges(pp.plot_ising_network(shuffled), "Above zero (1)") == {strong}


def test_a_flagged_edge_is_no_finding():
    table = couplings([30, 1, 0]).assign(flag=["decided mostly by the prior", "", np.nan])
    ax = pp.plot_ising_network(table)
    assert edges(ax) == {
        "Above zero (1)": [(1, 3)],
        "Flagged, so not judged (1)": [(1, 2)],
        "Includes zero (1)": [(2, 3)],
    }
    assert ax.collections[0].get_linewidth()[0] > ax.collections[1].get_linewidth()[0]


def random_network(items, density, seed=0):
    rng, count = np.random.default_rng(seed), items * (items - 1) // 2
    return couplings((rng.random(count) < density) * rng.uniform(0.3, 2, count))


@pytest.mark.parametrize(("items", "density"), [(2, 1), (6, 0), (6, 1), (17, 0.25), (30, 0.08)])
def test_nothing_in_the_picture_collides(items, density):
    labels = [f"symptom {at}" for at in range(items)]
    ax = pp.plot_ising_network(random_network(items, density), labels=labels)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    *lines, nodes = ax.collections
    radius = nodes.get_sizes()[0] ** 0.5 / 2 * ax.figure.dpi / 72
    centres = ax.transData.transform(nodes.get_offsets())
    for line in (line for kind in lines if kind.get_visible() for line in kind.get_segments()):
        path = Path(ax.transData.transform(line))
        touched = [path.intersects_path(Path.circle(c, radius), filled=False) for c in centres]
        assert sum(touched) == 2


def test_a_tree_is_drawn_without_crossings_and_the_same_each_time():
    parents = np.random.default_rng(0).integers(np.arange(1, 15))
    tree = np.column_stack([parents, np.arange(1, 15)])
    places = layout.stress_layout(15, tree, np.ones(14))
    assert layout.crossings(places, tree) == 0
    np.testing.assert_array_equal(places, layout.stress_layout(15, tree, np.ones(14)))
    # Each four corners of a convex polygon make one crossing.
    assert layout.crossings(layout.ring(7), np.array(list(combinations(range(7), 2)))) == 35


def test_an_edge_bends_around_a_node_in_its_way():
    places = np.array([[0.0, 0], [10, 0], [5, 0]])
    around, straight = layout.routes(places, np.array([[0, 1], [0, 2]]), room=1)
    assert len(straight) == 2 and np.linalg.norm(around - places[2], axis=1).min() >= 1
    np.testing.assert_array_equal(around[[0, -1]], places[:2])


def test_the_layout_s_gradients():
    pairs, paths = np.array(list(combinations(range(8), 2))[::2]), 2 - 2 * np.eye(8)
    start = np.random.default_rng(0).random(16)
    for loss in (
        lambda flat: layout._crowding(flat.reshape(8, 2), pairs),
        lambda flat: layout._stress(flat.reshape(8, 2), paths, paths / 3),
    ):
        expected = optimize.approx_fprime(start, lambda flat, loss=loss: loss(flat)[0])
        np.testing.assert_allclose(loss(start)[1].ravel(), expected, atol=1e-3)


def test_the_circle_keeps_the_items_in_order():
    ax = pp.plot_ising_network(random_network(8, 0.4), layout="circle", ax=Figure().subplots())
    x, y = np.array(ax.collections[-1].get_offsets()).T
    np.testing.assert_allclose(np.diff(np.unwrap(np.arctan2(y, x))), -np.pi / 4)
    assert all(each.get_visible() for each in ax.collections)


@pytest.fixture(scope="module")
def chain():
    """A fit of a chain of four named items."""
    x = pp.simulate_ising(600, np.full(4, -1.0), [1.5, 0, 0, 1.5, 0, -1.5], seed=3)
    answers = pd.DataFrame(x, columns=["sleep", "anger", "sad, low", "numb"])
    return fitted("ising_network", pp.ising_data(answers), draws=400).post()


@pytest.mark.parametrize("labels", [None, {"alpha": ["a", "b", "c", "d"]}, {"beta": "edge"}])
@pytest.mark.parametrize("multiplicity", ["none", "holm", "fdr", "simultaneous"])
def test_the_plot_shows_what_the_tests_reject_under_the_items_names(chain, labels, multiplicity):
    result = chain.adjust(labels=labels, ci_level=0.99)
    one, two, three, four = (labels or {}).get("alpha", ["sleep", "anger", "sad, low", "numb"])
    param = network_of(result)
    for ax in (
        pp.plot_ising_network(result, param, multiplicity=multiplicity),
        pp.plot_ising_network(result.tests(0, multiplicity, params=param)),
    ):
        assert named_edges(ax, "Above zero (2)") == {frozenset((one, two)), frozenset((two, three))}
        assert named_edges(ax, "Below zero (1)") == {frozenset((three, four))}
        assert "6 in all" in (rule := ax.get_legend().get_title().get_text()) and "1%" in rule


def test_an_edge_that_the_control_removes_is_dashed(chain):
    tests = chain.adjust("beta").tests()
    tests.loc[1, ["p_value", "reject"]] = 0.05, False
    assert (1, 3) in edges(pp.plot_ising_network(tests))["Significant only on its own (1)"]


def test_a_common_coupling_takes_its_items_from_the_thresholds():
    answers = pp.bundled_data("ptsd")
    result = fitted("ising", pp.ising_data(answers)).post().adjust()
    assert [text.get_text() for text in pp.plot_ising_network(result).texts] == list(answers)
    assert list(result.table["param"][[0, 5]]) == ["alpha[1]", "beta"]
