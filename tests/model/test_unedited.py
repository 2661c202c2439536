"""Every method on programs that have no `log_lik` and no switch."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from fits import fitted, ols, within_error
from model.forms import DATA, PROGRAMS
from numpy.testing import assert_allclose
from scipy import stats

import pseudopost_py as pp

MLE = {"estimator": "sandwich", "bread": "hessian_mle"}
PTSD = json.loads((PROGRAMS.parents[1] / "data" / "ptsd" / "reference.json").read_text())
QUIET = {"chains": 2, "seed": 1, "show_progress": False}


def stripped(name, folder):
    """A bundled program without its generated quantities and its two switches."""
    code = pp.bundled_path(name).read_text().partition("generated quantities")[0]
    code = code.replace("magnitude_adj * ", "").replace("if (use_priors) ", "")
    (file := folder / f"{name}.stan").write_text(
        re.sub(r".*(magnitude_adj|use_priors).*", "", code)
    )
    return file


@pytest.fixture(scope="module")
def ising(tmp_path_factory):
    data = pp.ising_data(pp.bundled_data("ptsd"))
    fit = fitted("ising", data).fit.draws_pd(["lp__", "alpha", "beta"])
    return fit, {"model": stripped("ising", tmp_path_factory.mktemp("ising")), "data": data}


def test_ptsd_from_the_model_block_alone(ising):
    fit, given = ising
    table = pp.adjust_pseudo_posterior(fit, **MLE, **given)
    assert_allclose(table["se"], PTSD["exact"]["sandwich_mle_se"], rtol=1e-5)
    assert "likelihood of x" in table.attrs["notes"][0] and "250 units" in table.attrs["notes"][0]
    assert pp.magnitude_adjust(**given) == pytest.approx(PTSD["exact"]["magnitude"], rel=1e-6)


def test_every_method_gives_what_it_gives_with_a_log_lik(ising):
    fit, given = ising
    options = {"estimator": ["ij", "sandwich", "ofs"], "meat": ["score", "score_avg"]}
    options |= {"bread": ["mcmc", "hessian_mle", "hessian_map"], "score_draws": 10}
    for more in {}, {"keep_prior": True}:
        found, expected = (
            pp.adjust_pseudo_posterior(fit, **options, **more, **given | changes)
            for changes in ({}, {"model": pp.bundled_model("ising")})
        )
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5)


def test_a_saved_log_lik_that_the_model_lacks_is_no_obstacle(ising):
    table = pp.adjust_pseudo_posterior(fitted("ising", ising[1]["data"]).fit, **MLE, **ising[1])
    assert_allclose(table["se"], PTSD["exact"]["sandwich_mle_se"], rtol=1e-5)


def test_the_refit_weights_the_likelihood_and_not_the_prior(ising):
    refit = pp.refit_magnitude_adjust(**ising[1], **QUIET)
    draws = refit.draws_pd(["lp__", "alpha", "beta"])
    prior = -0.5 * (draws.drop(columns="lp__") ** 2).sum(axis=1)
    data = ising[1]["data"] | {"magnitude_adj": PTSD["exact"]["magnitude"]}
    total = pp.pointwise_log_lik(refit, model=pp.bundled_model("ising"), data=data).sum(axis=1)
    assert np.polyfit(total, draws["lp__"] - prior, 1)[0] == pytest.approx(0.94084, abs=1e-4)


def test_r_s_conventions_may_be_left_out_of_the_data(ising):
    fit, given = ising
    data = {name: given["data"][name] for name in ("n", "p", "x")}
    table = pp.adjust_pseudo_posterior(fit, **MLE, model=pp.bundled_model("ising"), data=data)
    assert_allclose(table["se"], PTSD["exact"]["sandwich_mle_se"], rtol=1e-5)


def test_wenchuan_from_the_model_block_alone(reference_data, tmp_path):
    data = pp.ising_data(pd.read_csv(reference_data / "wenchuan" / "data.csv"))
    reference = json.loads((reference_data / "wenchuan" / "reference.json").read_text())
    for name, kind in ("ising", "common"), ("ising_network", "pairwise"):
        fit = fitted(name, data).fit.draws_pd(["lp__", "alpha", "beta"])
        table = pp.adjust_pseudo_posterior(fit, **MLE, model=stripped(name, tmp_path), data=data)
        assert_allclose(table["se"], reference[kind]["se_cluster"], rtol=1e-4)


def regression(form, n=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    data = DATA | {"form": form, "n": n, "x": x, "y": 1 + x + rng.normal(size=n) * (1 + np.abs(x))}
    data |= {"w": np.ones(n), "count": np.ones(n, int), "hit": np.ones(n, int)}
    data |= {"order": rng.permutation(n) + 1}
    given = {"model": pp.compile_model(PROGRAMS / "densities.stan"), "data": data}
    return given["model"].sample(data, **QUIET), given, np.column_stack([np.ones(n), x]), data["y"]


def test_clusters_follow_the_rows_of_the_data_and_not_of_a_sorted_copy():
    fit, given, X, y = regression(3)
    ids = np.arange(300) // 10
    expected = ols(X, y, cov_type="cluster", cov_kwds={"groups": ids, "use_correction": False}).bse
    options = {"dependence": pp.Cluster(ids, small_sample=False), **given}
    assert_allclose(
        pp.adjust_pseudo_posterior(fit, ["a", "b"], **MLE, **options).se, expected, rtol=1e-5
    )
    assert within_error(
        pp.adjust_pseudo_posterior(fit, ["a", "b"], **options), expected, slack=0.01
    )
    means = fit.a[:, None] + fit.b[:, None] * X[:, 1]
    assert_allclose(
        pp.pointwise_log_lik(fit, **given), stats.norm.logpdf(y, means, fit.sigma[:, None])
    )
    with pytest.raises(pp.InputError, match="do not match the fit"):
        pp.pointwise_log_lik(fit, **given | {"data": given["data"] | {"y": y[::-1]}})


def test_the_refit_splits_a_statement_that_holds_both_roles():
    _, given, X, y = regression(4)
    refit = pp.refit_magnitude_adjust(magnitude=0.5, **given, **QUIET, sig_figs=12)
    a, b, sigma = refit.a, refit.b, refit.sigma
    total = stats.norm.logpdf(y, np.outer(a, X[:, 0]) + np.outer(b, X[:, 1]), sigma[:, None]).sum(
        axis=1
    )
    rest = refit.lprior - (a**2 + b**2) / 2 + np.log(sigma)
    assert np.ptp(refit.draws_pd()["lp__"] - rest - 0.5 * total / 4) < 1e-6


def test_ids_may_include_the_rows_that_a_time_series_conditions_on():
    fit, given, _, y = regression(15)
    ids, X = np.r_[-1, np.arange(299) // 10], np.column_stack([np.ones(299), y[:-1]])
    expected = ols(
        X, y[1:], cov_type="cluster", cov_kwds={"groups": ids[1:], "use_correction": False}
    ).bse
    for each in ids, ids[1:]:
        table = pp.adjust_pseudo_posterior(
            fit, ["a", "b"], dependence=pp.Cluster(each), correction="CR1", **MLE, **given
        )
        assert_allclose(table.se, expected * np.sqrt(30 / 29), rtol=1e-5)


def test_the_learning_rate_of_one_module_by_its_outcome():
    hpv = pp.bundled_data("hpv")
    given = {"model": pp.bundled_model("hpv"), "data": {**hpv.to_dict("list"), "n": 13, "nu2": 1}}
    given["fixed"] = {"phi": hpv.nhpv / hpv.Npart}
    rate = pp.learning_rate(observed="ncases", name_lli=None, **given)
    assert rate == pytest.approx(pp.learning_rate(**given), rel=1e-6)


def test_one_modules_log_lik_gives_way_to_all_the_terms():
    rng = np.random.default_rng(0)
    data = {"n1": 40, "n2": 60, "z": rng.normal(size=40), "w": rng.normal(size=60), "nu2": 1}
    data |= {"sigma_z": 1, "sigma_w": 1, "sigma_phi": 100, "sigma_eta": 100}
    rows = fitted("biased_normal", data).adjust("phi", **MLE)
    assert rows.se["phi"] == pytest.approx(data["z"].std() / np.sqrt(40), rel=1e-5)
    assert "100 units" in rows.attrs["notes"][0] and "was not used" in rows.attrs["notes"][1]


@pytest.mark.parametrize(
    ("name", "key", "dependence"),
    [
        ("poisson", "hc0", lambda ids: None),
        ("poisson_threads", "patient_raw", lambda ids: pp.Cluster(ids.patient, small_sample=False)),
        ("weighted", "strata", lambda ids: pp.Survey(strata=ids.stype)),
    ],
)
def test_brms_against_r(reference_data, tmp_path, name, key, dependence):
    folder = reference_data / "brms" / name
    plain = reference_data / "brms" / name.removesuffix("_threads")  # It has the same density.
    given = {"model": folder / "model.stan", "data": folder / "data.json"}
    fit = pp.compile_model(plain / "model.stan").sample(
        str(plain / "data.json"), output_dir=tmp_path, **QUIET
    )
    design = dependence(pd.read_csv(folder / "ids.csv"))
    rows = pp.adjust_pseudo_posterior(tmp_path, dependence=design, **MLE, **given).set_index(
        "param"
    )
    expected = list(json.loads((plain / "reference.json").read_text())["se"][key].values())
    names = ["b_Intercept", *(f"b[{k}]" for k in range(1, len(expected)))]
    assert_allclose(rows.se[names], expected, rtol=1e-3)
    assert "lprior" not in rows.index
    renamed = fit.draws_pd().rename(columns=lambda column: column.replace("b[", "b_x").rstrip("]"))
    with pytest.raises(pp.InputError, match=r"brms's own names.*Stan CSV files"):
        pp.adjust_pseudo_posterior(renamed, **given)


def test_brms_s_censored_terms_come_in_row_order(reference_data):
    folder = reference_data / "brms" / "censored"
    data = json.loads((folder / "data.json").read_text())
    fit = pp.compile_model(folder / "model.stan").sample(data, **QUIET)
    mu = fit.b_Intercept[:, None] + fit.b @ np.array(data["X"])[:, 1:].T
    law = stats.lognorm(fit.sigma[:, None], scale=np.exp(mu))
    expected = np.where(np.array(data["cens"]) == 1, law.logsf(data["Y"]), law.logpdf(data["Y"]))
    found = pp.pointwise_log_lik(fit, model=folder / "model.stan", data=data)
    assert_allclose(found, expected, atol=1e-5)


def grouped(form, rows=slice(None), J=20, N=240):
    rng = np.random.default_rng(2)
    g, x = np.arange(N) % J, rng.uniform(0.5, 2, N)
    y = rng.normal(0.5, 1, J)[g] + x + rng.normal(size=N)
    return {"form": form, "N": len(g[rows]), "J": J, "g": g[rows] + 1, "x": x[rows], "y": y[rows]}


def hierarchy():
    return pp.compile_model(PROGRAMS / "hierarchy.stan")


def exact_moments(data):
    """Means and sds of mu, b and tau, by quadrature over tau with the effects integrated out."""
    tau, X = np.linspace(0.2, 3, 300), np.column_stack([np.ones(data["N"]), data["x"]])
    same = np.equal.outer(data["g"], data["g"])
    log_weights, means, variances = stats.lognorm.logpdf(tau, 0.3), [], []
    for k, each in enumerate(tau):
        root = np.linalg.cholesky(np.eye(data["N"]) + each**2 * same + X @ X.T)
        y, x = np.split(np.linalg.solve(root, np.column_stack([data["y"], X])), [1], axis=1)
        log_weights[k] -= 0.5 * (y**2).sum() + np.log(np.diag(root)).sum()
        means.append([*(x.T @ y).ravel(), each])
        variances.append([*(1 - np.diag(x.T @ x)), 0])
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(means, axis=0, weights=weights)
    return mean, np.sqrt(
        np.average(np.square(means) + variances, axis=0, weights=weights) - mean**2
    )


def assert_exact(result, data):
    (mean, sd), rows = exact_moments(data), result.table.set_index("param").loc[["mu", "b", "tau"]]
    errors = (
        result.diagnostics[key][rows.index]
        for key in ("mcse", "approximation_error")
        if key in result.diagnostics
    )
    error = np.sqrt(sum(each**2 for each in errors))
    assert (np.abs(rows.est - mean) < 4.5 * error).all() and (error < 0.15 * sd).all()
    assert_allclose(rows.se, sd, rtol=0.12)  # 4.5 errors of an sd from 700 effective draws


@pytest.mark.parametrize("form", [1, 2, 3])
def test_an_update_counts_the_density_of_the_effects_once(form):
    old, new = grouped(form, slice(220)), grouped(form, slice(220, None))
    fit = hierarchy().sample(old, iter_sampling=3000, **QUIET)
    with pytest.warns(pp.PseudopostWarning, match="same groups"):
        result = pp.update_posterior(fit, model=hierarchy(), data=old, new_data=new)
    assert_exact(result, grouped(form))
    assert "likelihood of y" in result.notes[-2]
    with pytest.raises(pp.InputError, match=r"density of the shared z, but involves .*tau"):
        pp.update_posterior(fit, model=hierarchy(), new_data=new | {"form": 3}, shared=["z", "b"])


@pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
@pytest.mark.parametrize("form", [1, 2, 3])
def test_new_groups_and_shards_count_it_in_each_batch(form):
    data, shared = grouped(form, J=60, N=300), ["mu", "b", "tau"]
    parts = pp.split_data(data, 2, size="N", by="g", group_size="J")
    fit = hierarchy().sample(parts[0], iter_sampling=2000, **QUIET)
    options = {"model": hierarchy(), "shared": shared}
    assert_exact(pp.update_posterior(fit, data=parts[0], new_data=parts[1], **options), data)
    assert_exact(pp.fit_shards(parts, **options), data)


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("form", [4, 5, 6, 7])
def test_standardising_is_refused_wherever_it_is_written(form, rows):
    draws = {"mu": np.zeros(200), "b": np.zeros(200), "tau": np.ones(200), "z": np.zeros((200, 20))}
    draws = {k: v + np.random.default_rng(0).uniform(0, 1, v.shape) for k, v in draws.items()}
    with pytest.raises(pp.InputError, match="centres, scales or decomposes `x`"):
        pp.update_posterior(draws, model=hierarchy(), new_data=grouped(form, slice(rows)))
    with pytest.raises(pp.InputError, match="centres, scales or decomposes `x`"):
        pp.fit_shards(
            [grouped(form, slice(rows))] * 2, model=hierarchy(), shared=["mu", "b", "tau"]
        )


@pytest.mark.parametrize("form", [1, 2, 3])
def test_random_effects_are_found_and_their_density_is_not_power_scaled(form):
    data = grouped(form)
    given, fit = {"model": hierarchy(), "data": data}, hierarchy().sample(data, **QUIET)
    table = pp.adjust_pseudo_posterior(fit, "mu", **given)
    assert "z were integrated out of 20 groups" in " ".join(table.attrs["notes"])
    prior = stats.norm.logpdf([fit.mu, fit.b]).sum(axis=0) + stats.lognorm.logpdf(fit.tau, 0.3)
    expected = np.cov(fit.mu, prior, ddof=0)[0, 1] / fit.mu.std()
    assert pp.power_sensitivity(fit, "mu", **given).prior_mean[0] == pytest.approx(
        expected, rel=1e-4
    )
