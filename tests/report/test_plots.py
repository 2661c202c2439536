import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.integrate import trapezoid

import pseudopost_py as pp


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_intervals_are_the_tables_beside_the_naive_ones(result, draws):
    ax = Figure().subplots()
    assert pp.plot_intervals(result, ["mu[3]", "mu[1]"], ax=ax) is ax
    naive, adjusted = (np.array(lines.get_segments())[..., 0] for lines in ax.collections)
    np.testing.assert_allclose(naive, np.quantile(draws["mu"][:, [2, 0]], [0.05, 0.95], axis=0).T)
    np.testing.assert_allclose(adjusted, result.table.loc[[2, 0], ["lo", "hi"]])
    assert ticks(ax) == ["mu[3]", "mu[1]"]


def test_se_ratios_from_a_bare_table(result):
    ratios = pp.plot_se_ratios(result.table).lines[0].get_xdata()
    np.testing.assert_allclose(ratios, result.table["se"] / result.table["naive_se"])


def test_densities_have_each_methods_spread(result):
    lines = pp.plot_densities(result, "mu[1]").lines
    for line, sd in zip(lines, result.table.loc[0, ["naive_se", "se"]], strict=True):
        x, y = line.get_data()
        assert trapezoid(y, x) == pytest.approx(1, abs=0.01)
        assert trapezoid(y * (x - 0.2) ** 2, x) ** 0.5 == pytest.approx(sd, rel=0.05)


def test_influence_names_the_outlier(result):
    (text,) = pp.plot_influence(
        result, "mu[1]", count=1, labels=[f"p{i}" for i in range(200)]
    ).texts
    assert (text.get_text(), text.xy[0]) == ("p16", 17)
    assert text.xy[1] == pytest.approx(20 / 200 / result.table["se"][0], rel=0.15)


def test_the_influences_on_one_scalar_are_its_column_of_all(result):
    plotted = pp.plot_influence(result, "mu[2]").collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(plotted * result.table["se"][1], result.influence()["mu[2]"])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_are_not_mathematics(awkward):
    name = awkward.table["param"][1]
    for ax in (
        pp.plot_intervals(awkward),
        pp.plot_densities(awkward, name),
        pp.plot_influence(awkward, name, labels=[name] * 200),
        pp.plot_se_ratios(awkward.table.assign(method=name)),
    ):
        ax.figure.canvas.draw()  # Mathtext would fail on the name.
    assert ticks(ax) == list(awkward.table["param"])


@pytest.mark.parametrize(
    ("plot", "said"),
    [
        (lambda r: pp.plot_densities(r, "mu"), "one scalar"),
        (lambda r: pp.plot_densities(r.table, "mu[1]"), "needs an adjustment's draws"),
        (lambda r: pp.plot_intervals(r, methods="ofs"), "Choose from: naive, ij.quant"),
        (lambda r: pp.plot_se_ratios(r, methods="naive"), "need an adjusted method"),
        (lambda r: pp.plot_influence(r, "mu[1]", labels="ab"), "200 units"),
    ],
)
def test_refusals(result, plot, said):
    with pytest.raises(pp.InputError, match=said):
        plot(result)
