import numpy as np
import pandas as pd
import pytest
from fits import fitted

import pseudopost_py as pp
from pseudopost_py.report.network import network_of


def edges(ax):
    """The pairs of items that each kind of edge joins."""
    *lines, nodes = ax.collections
    item = {tuple(place): at + 1 for at, place in enumerate(nodes.get_offsets().tolist())}
    return {
        kind.get_label(): [tuple(item[tuple(end)] for end in edge) for edge in kind.get_segments()]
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
