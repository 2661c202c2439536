import numpy as np
import pytest
from matplotlib.figure import Figure
from modular.cut_cases import BIASED, HPV, Z, assert_mean, normal_phi, program, shape_data
from scipy import integrate, stats

import pseudopost_py as pp
from pseudopost_py.examples.hpv import run


def propagation(data, **options):
    post = pp.cut_posterior(normal_phi(500), model=program("shapes"), data=data)
    return post.propagation(**options)


def test_hpv_variance_split(hpv_propagation):
    table = hpv_propagation.variance
    for part, key in ("within", "E_var"), ("between", "var_E"):
        np.testing.assert_array_less(
            np.abs(table[part] - HPV["cut"][key]), Z * table[f"mcse_{part}"]
        )
        np.testing.assert_array_less(table[f"mcse_{part}"], 0.1 * table[part])


def test_noise_in_the_conditional_means_is_not_blamed_on_phi():
    table = propagation(shape_data(1), params="x", inner=8).variance.iloc[0]
    assert table["between"] < Z * table["mcse_between"] < 1 / 8


def test_conditional_moments():
    found = propagation(shape_data(2, a=2), params="eta", outer=100, inner=4000)
    moments, (mean, var, skew) = found.moments, stats.loggamma(2).stats("mvs")
    assert_mean(moments["mean"] - found.shared["phi"].to_numpy(), mean)
    assert_mean(moments["var"], var)
    assert_mean(moments["skew"], skew)
    assert_mean((moments["var"] - var) ** 2 - moments["mcse_var"] ** 2, 0)


def test_densities_and_ellipses_of_a_normal_conditional():
    found = propagation(shape_data(1, a=0.5, d=2), outer=20, inner=20000)
    for _, curve in found.density("eta[1]").groupby("quantile"):
        gap = np.abs(curve["density"] - stats.norm.pdf(curve["value"], curve["at"], 0.5))
        assert integrate.trapezoid(gap, curve["value"]) < 0.05
    outlines = found.ellipses("eta[1]", "eta[2]", level=0.8)
    radius = np.hypot(outlines["x"] - outlines["at"], outlines["y"] - outlines["at"])
    np.testing.assert_allclose(radius, 0.5 * np.sqrt(stats.chi2.ppf(0.8, 2)), rtol=0.04)
    np.testing.assert_allclose(found.covariance().mean(axis=0), np.eye(2) / 4, atol=0.003)


def test_bad_requests(hpv_cut, hpv_propagation):
    with pytest.raises(pp.InputError, match=r"like eta\[1\]"):
        hpv_propagation.density("eta")
    with pytest.raises(pp.InputError, match="Lower `outer` or `inner`"):
        hpv_cut.propagation(inner=10**6)


def test_plots_draw_on_the_axes_given(hpv_cut, hpv_propagation):
    data = BIASED["data"] | {"nu2": 1}
    path = pp.semi_modular_path(
        model=pp.bundled_path("biased_normal"), data=data, gammas=[0, 0.01, 1]
    )
    plots = [
        (pp.plot_conditional_moments, hpv_propagation, "eta[2]", "skew"),
        (pp.plot_variance_split, hpv_propagation),
        (pp.plot_conditional_density, hpv_propagation, "eta[2]"),
        (pp.plot_conditional_ellipses, hpv_propagation, "eta[1]", "eta[2]"),
        (pp.plot_posteriors, {"cut": hpv_cut}, "eta[1]"),
        (pp.plot_posteriors, {"cut": hpv_cut}, "eta[1]", "eta[2]"),
        (pp.plot_semi_modular_path, path),
        (pp.plot_semi_modular_path, path, "phi"),
    ]
    for plot, *arguments in plots:
        ax = Figure().subplots()
        assert plot(*arguments, ax=ax) is ax
        assert ax.has_data()
        assert ax.get_xlabel()
    means = [post.draws["phi"].mean() for post in path.posteriors.values()]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.column_stack([[0, 0.01, 1], means]))


def test_the_hpv_example():
    text = run()
    assert all(word in text for word in ("full", "semi-modular", "cut", "0.006284"))
