"""Constraints on either side of the cut, and the errors for modules that do not fit together."""

import numpy as np
import pytest
from modular.cut_cases import assert_follows, assert_mean, normal_phi, program, shape_data
from scipy import stats

import pseudopost_py as pp

SHARED = ["phi", "p", "cuts", "share"]


@pytest.fixture(scope="module")
def upstream():
    rng = np.random.default_rng(0)
    rounded = np.vectorize(lambda value: float(f"{value:.6g}"))
    return {
        "phi": rng.normal(0, 20, 2000),
        "p": rounded(rng.dirichlet([1, 2, 3], 2000)),
        "cuts": np.sort(rng.normal(size=(2000, 2, 2)), axis=2),
        "share": rng.uniform(size=2000).round(2),  # Some lie on each bound.
        "last": rng.uniform(1, 2, 2000),
    }


def constrained(upstream, shared=SHARED):
    return pp.cut_posterior(
        upstream, model=program("constrained"), data={"width": 0.01}, shared=shared
    )


def test_constraints_on_both_sides_and_bounds_that_follow_phi(upstream):
    post = constrained(upstream)
    np.testing.assert_array_equal(post.draws["cuts[1,2]"], upstream["cuts"][:, 0, 1])
    assert_follows((post.draws["eta"] - upstream["phi"]) / 0.01, stats.beta(2, 5))
    assert_follows(post.draws["last"] - post.draws["first"], stats.expon())
    alpha = 1 + 10 * upstream["p"]
    assert_follows(
        stats.beta.cdf(post.draws["q[1]"], alpha[:, 0], 13 - alpha[:, 0]), stats.uniform()
    )
    assert_mean(post.sample.values("q") - alpha / 13, 0)


def test_bounded_parameters_when_phi_is_data(upstream):
    width = np.random.default_rng(1).uniform(0.01, 1, 2000)
    post = constrained(upstream | {"width": width}, [*SHARED, "width"])
    assert_follows((post.draws["eta"] - upstream["phi"]) / width, stats.beta(2, 5))
    assert list(post.tests(params=["first", "eta"])["flag"]) == ["null is on or past its bound", ""]


def test_bounds_on_phi_that_depend_on_eta(upstream):
    with pytest.raises(
        pp.InputError, match=r"bounds.*`last` depend on a parameter that is not shared"
    ):
        constrained(upstream, ["last"])


@pytest.mark.parametrize("name", ["share", "p", "cuts"])
def test_parameter_values_outside_their_bounds(upstream, name):
    values = upstream[name].copy()
    values[41] = -values[41] - 0.5
    with pytest.raises(pp.InputError, match=rf"`{name}` lie outside the bounds.*Draw 42"):
        constrained(upstream | {name: values})


@pytest.mark.parametrize(("row", "value"), [(0, 12), (41, 12), (41, 0.5)])
def test_data_values_outside_their_bounds_or_type(row, value):
    level = np.zeros(500)
    level[row] = value
    with pytest.raises(
        pp.InputError, match=r"(first upstream draw|draw 42) of (it|`phi`, `level`)"
    ):
        pp.cut_posterior(
            normal_phi(500) | {"level": level},
            model=program("shapes"),
            data=shape_data(1),
            shared=["phi", "level"],
        )


@pytest.mark.parametrize("name", ["hpv", "hpv_quasi"])
@pytest.mark.parametrize("columns", [slice(12), 0], ids=["shorter", "scalar"])
def test_another_shape(hpv_phi, name, columns):
    data = pp.hpv_data() | {"overdispersion": 0}
    with pytest.raises(pp.InputError, match=r"`phi`.*shape"):
        pp.cut_posterior(
            {"phi": hpv_phi["phi"][:, columns]}, model=pp.bundled_path(name), data=data
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["eta"]}, "`eta` is not in the upstream draws, which have phi"),
        ({"shared": ["theta"]}, "`theta` is not in the model, whose parameters are phi, eta"),
        ({"shared": ["log_lik"]}, "model computes"),
        ({"shared": ["phi[1]"]}, "whole variables"),
        ({"shared": []}, "must name"),
        ({"method": "gibbs"}, "auto, laplace, importance, mcmc"),
        ({"draws": 0}, "`draws`"),
        ({"seed": -1}, "`seed`"),
        ({"ci_level": 90}, "`ci_level`"),
        ({"executor": 4}, "`executor`"),
    ],
)
def test_bad_options(hpv, hpv_phi, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.cut_posterior(hpv_phi, **hpv, **options)


def test_a_missing_value_is_not_dropped(hpv, hpv_phi):
    phi = hpv_phi["phi"].copy()
    phi[9, 2] = np.nan
    with pytest.raises(pp.InputError, match=r"phi\[3\].*draw 10"):
        pp.cut_posterior({"phi": phi}, **hpv)


def test_sharing_every_parameter(hpv, hpv_cut):
    with pytest.raises(pp.InputError, match="nothing to infer"):
        pp.cut_posterior(hpv_cut, **hpv, shared=["phi", "eta"])
