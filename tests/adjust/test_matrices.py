"""H, J, V and Ω against closed forms, on a regression whose columns differ in scale."""

import pickle

import numpy as np
import pandas as pd
import pytest
from adjust.mixed_models import PAIRS, mixed_data, varying_slopes
from fits import NORMAL, POISSON, fitted, glm_data, heteroskedastic, model, ols
from numpy.testing import assert_allclose

import pseudopost_py as pp
from pseudopost_py.model import Model
from pseudopost_py.model.unconstrained import coordinate_names

X, Y = heteroskedastic(200)
X = X @ [[1, 2, 0], [0, 10, 0.1], [0, 0, 0.3]]
NAMES, MLE = ["beta[1]", "beta[2]", "beta[3]", "sigma[1]"], {"bread": "hessian_mle"}


@pytest.fixture(scope="module")
def case():
    return fitted("glm", glm_data(X, Y, NORMAL, extras=1), sig_figs=12)


def derivatives(point):
    """The scores and the negative Hessian of the normal likelihood, in β and log σ."""
    sigma = np.exp(point[-1])
    x, r = X / sigma, (Y - X @ point[:-1]) / sigma
    cross = 2 * (x.T @ r)[:, None]
    hessian = np.block([[x.T @ x, cross], [cross.T, 2 * r @ r]])
    return np.column_stack([x * r[:, None], r**2 - 1]), hessian


def assert_same(found, expected, tolerance=1e-4):
    sd = np.sqrt(np.diag(expected))
    assert_allclose(found / np.outer(sd, sd), expected / np.outer(sd, sd), atol=tolerance)


def unconstrained(draws):
    return np.column_stack([draws[NAMES[:3]], np.log(draws["sigma[1]"])])


@pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning")
def test_the_sandwich_at_the_mle_is_that_of_least_squares(case):
    result, best = case.post().adjust("beta[2]", estimator="sandwich", **MLE), ols(X, Y)
    point = np.r_[best.params, np.log(best.resid.std())]
    scores, hessian = derivatives(point)
    assert list(result.H.index) == list(result.V.columns) == NAMES
    assert (result.J.index.name, result.J.attrs["transformed"]) == ("unconstrained", ["sigma[1]"])
    assert_allclose(result.matrices().point, point, rtol=1e-5)
    assert_same(result.H, hessian)
    assert_same(result.J, scores.T @ scores)
    assert_same(result.V.iloc[:3, :3], best.cov_params())
    assert_same(pickle.loads(pickle.dumps(result)).V, result.V.to_numpy())


def test_the_hessian_at_the_mean_holds_the_priors(case):
    result = case.post().adjust(estimator="sandwich", bread="hessian_mean")
    mean = unconstrained(result.naive_draws).mean(axis=0)
    scores, hessian = derivatives(mean)
    ratio = np.exp(2 * mean[-1]) / 10**2
    hessian += np.diag([100**-2] * 3 + [4 * ratio / (1 + ratio) ** 2])  # normal and Cauchy priors
    influence = scores @ np.linalg.inv(hessian)
    assert result.table["method"][0] == "sandwich.mean.score.quant"
    assert_same(result.H, hessian, 1e-5)
    assert_allclose(result.table["se"][:3], np.linalg.norm(influence, axis=0)[:3], rtol=1e-4)


def test_clusters_enter_the_meat_and_their_correction_enters_v(case):
    ids = np.arange(len(Y)) % 8
    options = {"estimator": "sandwich", "dependence": pp.Cluster(ids), **MLE}
    plain, corrected = (case.post().adjust(correction=c, **options) for c in ("CR1", "auto"))
    totals = pd.DataFrame(derivatives(plain.matrices().point.to_numpy())[0]).groupby(ids).sum()
    assert_same(plain.J, 8 / 7 * totals.to_numpy().T @ totals.to_numpy())
    bread = np.linalg.inv(plain.H)
    assert_same(plain.V, bread @ plain.J.to_numpy() @ bread)
    assert_allclose(np.diag(corrected.V)[:3] ** 0.5, corrected.table["se"][:3], rtol=1e-3)


@pytest.mark.parametrize("method", ["ij", "sandwich", "ofs", "magnitude"])
def test_omega_is_the_map_of_the_unconstrained_draws(case, method):
    result = case.post().adjust(estimator=["naive", "ij", "sandwich", "ofs", "magnitude"], **MLE)
    matrices = result.matrices(method)
    before, after = unconstrained(result.naive_draws), result.draws[result.label(method)]
    omega = matrices.Omega.to_numpy()
    assert_allclose(pp.adjust_posterior_draws(before, omega), unconstrained(after), atol=1e-7)
    source = np.linalg.inv(matrices.H) if method == "ofs" else np.cov(before.T)
    assert_same(omega @ source @ omega.T, matrices.V.to_numpy(), 1e-8)


def test_a_method_says_which_matrices_it_lacks(case):
    result = case.post().adjust(estimator=["naive", "ij"], labels={"sigma": "noise"})
    assert list(result.V.index)[-1] == "noise[1]"
    for name in "H", "J", "magnitude":
        with pytest.raises(pp.InputError, match=f"The IJ has no `{name}`.*sandwich"):
            getattr(result, name)
    with pytest.raises(pp.InputError, match="adjusts nothing"):
        result.matrices("naive")


def test_too_few_draws_leave_a_sandwich_but_no_map(case):
    post = pp.PseudoPosterior(case.fit.draws_pd()[:15], model=case.model, data=case.data)
    result = post.adjust(estimator=["sandwich", "ij"], **MLE)
    assert_same(result.V.iloc[:3, :3], ols(X, Y).cov_params())
    for method, name in ("sandwich", "Omega"), ("ij", "V"):
        with pytest.raises(pp.ComputationError, match="under 5 draws for each"):
            getattr(result.matrices(method), name)


def test_without_a_model_they_are_those_of_the_saved_quantities(case):
    fit = {name: case.fit.stan_variable(name) for name in ("beta", "sigma", "total", "log_lik")}
    result = pp.pl_ij(fit, ["beta", "sigma"])
    assert result.V.index.name == "as saved"
    assert_allclose(result.V, result.cov())
    mapped = pp.adjust_posterior_draws(result.naive_draws, result.Omega)
    assert_allclose(mapped, result.draws["ij.quant"], atol=1e-7)
    with pytest.raises(pp.ComputationError, match="No one matrix"):
        pp.pl_ij(fit, "beta[1]").Omega  # noqa: B018


def test_v_warns_of_a_flagged_parameter_that_the_table_leaves_out():
    tight = fitted("glm", glm_data(X, Y, prior_sd=[100, 100, 0.01]))
    result = tight.post().adjust("sigma")
    with pytest.warns(pp.PseudopostWarning, match=r"too precise: .*beta\[3\]"):
        result.V  # noqa: B018


def test_a_multilevel_fit_has_them_for_its_global_parameters():
    grouped = fitted("mixed", mixed_data(*varying_slopes())).post()
    with pytest.warns(pp.PseudopostWarning, match=r"one factor.*0\.\d+ \(beta\[2\]\)"):
        result = grouped.adjust(["beta", "sigma", "tau"], estimator=["ij", "sandwich", "magnitude"])
    for method in "ij", "sandwich", "magnitude":
        V = result.matrices(method).V
        assert list(V.index) == [*NAMES[:3], "sigma", "tau"]
        assert_same(V.iloc[:3, :3], result.cov(method).to_numpy()[:3, :3], 0.01)


def test_coordinates_are_named_after_what_they_move():
    data = {"n": 2, "spheres": 2, "floor_at": 0, "sd": 1, "y": np.zeros((2, 30))}
    with Model.open(model("constrained"), data, 1, None, None) as opened:
        size = opened.program.size
        u = np.random.default_rng(0).normal(size=size)
        names, transformed = coordinate_names(opened.program, u, np.arange(size))
    assert len(set(names)) == size
    assert names[:5] == ["low", "between", "share (free 1)", "share (free 2)", "cuts[1]"]
    plain = [name for name in names if name not in transformed]
    assert plain == ["cuts[1]", "M[1,1]", "M[2,1]", "M[1,2]", "M[2,2]", "single[1]"]


def test_an_array_of_vectors_is_named_in_the_order_that_stan_stores_it():
    with Model.open(model("mixed"), mixed_data(*varying_slopes(3), PAIRS), 1, None, None) as opened:
        program = opened.program
        u, places = np.arange(program.size) / 10, program.layout.unconstrained.variables["pair"]
        values = dict(zip(program.parameters, program.constrain(u[None])[0], strict=True))
        names = coordinate_names(program, u, places).names
    assert names[:3] == ["pair[1,1]", "pair[1,2]", "pair[2,1]"]
    assert [values[name] for name in names] == list(u[places])


def test_a_fit_is_mapped_to_a_target(case):
    target = pd.DataFrame([[4.0, 1], [1, 2]], *[["beta[3]", "total"]] * 2)
    for fit in case.fit, case.fit.csv_files:
        assert_allclose(pp.transform_to_target(fit, target).cov(), target)
    moved = pp.transform_to_target(case.fit.draws_pd(), target.to_numpy(), ["total", "beta[3]"])
    assert list(moved) == ["total", "beta[3]"]
    assert_allclose(moved.cov(), target.to_numpy())
    assert moved["total"].mean() == pytest.approx(case.fit.total.mean())
    with pytest.raises(pp.InputError, match="Say which quantities"):
        pp.transform_to_target(case.fit, np.eye(3))
    with pytest.raises(pp.InputError, match=r"unconstrained scale.*sigma\[1\]"):
        pp.transform_to_target(case.fit, case.post().adjust().V)


def test_the_magnitude_scales_unconstrained_draws_and_says_what_it_misses(case):
    given = {"model": case.model, "data": case.data}
    result = pp.pl_magnitude_adj(case.fit, ["beta", "sigma", "total", "odds"], **given)
    linear = pp.pl_magnitude_adj(case.fit, ["beta", "total"], **given)
    ratios = linear.table["se"] / case.post().adjust(["beta", "total"]).table["se"]
    lowest = linear.table["param"][ratios.idxmin()]
    said = f"every parameter. As a multiple of the IJ's, the SE is {ratios.min():.2f} ({lowest})"
    assert said in " ".join(linear.notes)
    scores, hessian = derivatives(result.matrices().point.to_numpy())
    magnitude = 4 / np.trace(np.linalg.solve(hessian, scores.T @ scores))
    assert result.magnitude == pytest.approx(magnitude, rel=1e-5)
    assert pp.magnitude_adjust(case.fit, **given) == pytest.approx(magnitude, rel=1e-5)
    before, draws = unconstrained(result.naive_draws), result.draws["magnitude.mle.score.quant"]
    mean = before.mean(axis=0)
    assert_allclose(unconstrained(draws) - mean, (before - mean) / magnitude**0.5, atol=1e-4)
    assert_allclose(draws["total"], draws[NAMES[:3]].sum(axis=1), atol=1e-7)
    assert_allclose(draws["odds[1]"], np.exp(draws["beta[3]"]), rtol=1e-6)
    assert f"{magnitude:.4g}" in " ".join(result.account.methods)


def test_the_magnitude_of_overdispersed_counts_is_nearly_one_over_their_dispersion():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(2000), rng.normal(size=2000)])
    y = 4 * rng.poisson(np.exp(x @ [1, 0.3]))
    case = fitted("glm", glm_data(x, y, POISSON, magnitude_adj=0.5), draws=500)
    result = pp.pl_magnitude_adj(case.fit, model=case.model, data=case.data)
    # The fit has half of the factor already. J is a mean of 2000 squares, good to about 4%.
    assert result.magnitude == pytest.approx(1 / 4 / 0.5, rel=0.12)
    assert [each.severity for each in result.findings if each.code == "one_factor"] == ["note"]
