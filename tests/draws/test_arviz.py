"""ArviZ objects as fits, and results as ArviZ objects."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from draws.forms import (
    LOG_LIK,
    MAPPED,
    MATRIX,
    NAMES,
    TABLE,
    adjusted,
    assert_clean,
)
from fits import ols, within_error
from numpy.testing import assert_allclose, assert_array_equal

import pseudopost_py as pp
from pseudopost_py.draws import as_draws

pytestmark = [
    pytest.mark.filterwarnings("error::pseudopost_py.PseudopostWarning"),
    pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing"),
]
COORDS = {"chain": [0, 1], "draw": range(200), "side": ["left", "right"], "dose": [5, 10, 20]}


def group(**variables):
    return xr.Dataset(
        {
            name: (["chain", "draw", *dims], values.reshape(2, 200, *values.shape[1:]))
            for name, (dims, values) in variables.items()
        },
        COORDS,
    )


GROUPS = {
    "posterior": group(B=(["side", "dose"], MATRIX)),
    "log_likelihood": group(y=(["unit"], LOG_LIK)),
    "sample_stats": group(lp=([], LOG_LIK.sum(axis=1))),
}


def tree(**changes):
    return xr.DataTree.from_dict(GROUPS | changes)


def exported(fit, params=None):
    return pp.to_arviz(pp.PseudoPosterior(fit).adjust(params, ij_method="proxy", correction="CR1"))


def test_groups_are_matched_by_label():
    names = [f"B[{side},{dose}]" for dose in COORDS["dose"] for side in COORDS["side"]]
    assert_clean(tree(), names=names)
    backwards = GROUPS["log_likelihood"].isel(draw=slice(None, None, -1), chain=[1, 0])
    assert_clean(
        tree(log_likelihood=backwards.transpose("unit", "draw", "chain", ...)), names=names
    )
    assert_clean(GROUPS["posterior"], log_lik=GROUPS["log_likelihood"], names=names)


def test_refusals():
    with pytest.raises(pp.InputError, match="posterior's chains and draws"):
        adjusted(tree(log_likelihood=GROUPS["log_likelihood"].isel(draw=slice(100))))
    with pytest.raises(pp.InputError, match="no `log_lik`; it has B, log_lik_y, log_lik_z"):
        adjusted(tree(log_likelihood=group(y=(["unit"], LOG_LIK), z=(["unit"], LOG_LIK))))
    with pytest.raises(pp.InputError, match="no `posterior` group"):
        adjusted(xr.DataTree.from_dict({"prior": GROUPS["posterior"]}))


def test_a_numpyro_fit_gives_whites_standard_errors():
    az, numpyro = pytest.importorskip("arviz"), pytest.importorskip("numpyro")
    from jax.random import PRNGKey
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS

    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(300), rng.uniform(-1, 1, 300)])
    y = X @ [1, 2] + rng.uniform(-1, 1, 300) * (0.1 + np.abs(X[:, 1]))

    def regression():
        beta = numpyro.sample("beta", dist.Normal(0, 100).expand([2]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(10))
        numpyro.sample("y", dist.Normal(X @ beta, sigma), obs=y)

    mcmc = MCMC(NUTS(regression), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(PRNGKey(0), extra_fields=["potential_energy", "energy"])
    terms = {"coords": {"term": ["intercept", "slope"]}, "dims": {"beta": ["term"]}}
    fit = az.from_numpyro(mcmc, log_likelihood=True, **terms)
    draws = as_draws(fit)
    assert np.corrcoef(draws.values("lp__")[:, 0], draws.values("log_lik").sum(axis=1))[0, 1] > 0.9
    result = pp.PseudoPosterior(fit).adjust()
    assert not result.warnings
    assert within_error(result.table[:2], ols(X, y).bse, slack=0.02)
    assert result.table["se"][1] > 1.1 * result.table["naive_se"][1]
    summary = az.summary(pp.to_arviz(result), kind="stats", round_to="none")
    assert list(summary.index) == ["beta[intercept]", "beta[slope]", "sigma"]
    assert_allclose(summary["sd"], result.table["se"], rtol=1e-3)


def test_an_export_keeps_chains_dimensions_and_coordinates():
    B = exported(tree()).posterior["B"]
    assert B.dims == ("chain", "draw", "side", "dose")
    assert B.shape == (2, 200, 2, 3)
    cell, original = B.sel(side="right", dose=10), MATRIX[:, 1, 1]
    assert_allclose(cell.mean(), original.mean())
    assert_allclose(cell, MAPPED[:, 3].reshape(2, 200))


def test_the_method_is_chosen_by_label():
    result = pp.PseudoPosterior(TABLE).adjust(estimator=["naive", "ij"])
    B = pp.to_arviz(result, "naive").posterior["B"]
    assert_allclose(B[0], MATRIX)
    assert list(B["B_dim_1"]) == [1, 2, 3]
    with pytest.raises(pp.InputError, match="Leave it out"):
        pp.to_arviz(TABLE, "naive")


def test_a_rectangle_of_elements_keeps_its_coordinates():
    export = exported(tree(), ["B[2,3]", "B[2,1]"])
    B = export.posterior["B"]
    assert (list(B["side"]), list(B["dose"])) == (["right"], [5, 20])
    assert_allclose(B.mean(["chain", "draw"])[0], MATRIX[:, 1, [0, 2]].mean(axis=0))
    assert as_draws(export).names == ("B[2,1]", "B[2,3]")


def test_scattered_elements_share_one_axis():
    export = exported(tree(), ["B[1,2]", "B[2,1]"])
    mean = export.posterior["B"].mean(["chain", "draw"]).to_series().to_dict()
    assert mean == pytest.approx(
        {"left,10": MATRIX[:, 0, 1].mean(), "right,5": MATRIX[:, 1, 0].mean()}
    )
    assert as_draws(export).names == ("B[1,2]", "B[2,1]")


def test_two_subsets_of_one_dimension_stay_apart():
    posterior = group(a=(["side"], MATRIX[:, :, 0]), b=(["side"], MATRIX[:, :, 1]))
    export = exported(tree(posterior=posterior), ["a[1]", "b[2]"]).posterior
    assert export["a"].shape == export["b"].shape == (2, 200, 1)
    assert list(export["b"]["b_side"]) == ["right"]


def test_chains_of_unequal_length_lose_no_draw():
    sample = replace(as_draws(TABLE[NAMES]), chain_lengths=(250, 150), origin="update")
    with pytest.warns(pp.PseudopostWarning, match="end in NaN"):
        export = pp.to_arviz(sample)
    B = export.posterior["B"].to_numpy()
    assert_array_equal(B[0], MATRIX[:250])
    assert_array_equal(B[1, :150], MATRIX[250:])
    assert np.isnan(B[1, 150:]).all()
    assert as_draws(export).chain_lengths == (250, 150)


def test_any_name_survives():
    names = ["t.1", "t.2[1]", "a[1].2[2]", "z[real]", "z[imag]", "r[St.Louis,x]", "a[1] - a[2]"]
    table = pd.DataFrame(LOG_LIK[:, :7], columns=names)
    assert as_draws(pp.to_arviz(table)).frame(names).equals(table)
    assert list(pp.to_arviz({"a/b": [1.0, 2.0]}).posterior.data_vars) == ["a∕b"]


def test_an_export_is_not_adjusted_twice():
    with pytest.raises(pp.InputError, match="adjusted already"):
        adjusted(exported(tree()), log_lik=LOG_LIK)


def test_without_arviz_a_datatree_and_without_xarray_advice(monkeypatch):
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    export = pp.to_arviz(TABLE)
    assert isinstance(export, xr.DataTree)
    assert_array_equal(export.sample_stats["lp"][0], TABLE["lp__"])
    assert_clean(export)
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(pp.PseudopostError, match="pip install xarray"):
        pp.to_arviz(TABLE)


def test_cuts_and_updates_keep_the_coordinates_of_their_input():
    import xarray as xr

    def labelled(values, name):
        labels = {"item": [f"item {at}" for at in range(values.shape[1])]}
        group = xr.Dataset({name: (("chain", "draw", "item"), values[None])}, labels)
        return group, labels["item"]

    hpv = pp.hpv_data()
    phi = np.random.default_rng(1).beta(1 + hpv["nhpv"], 1 + hpv["Npart"] - hpv["nhpv"], (300, 13))
    group, labels = labelled(phi, "phi")
    upstream = xr.DataTree.from_dict({"posterior": group})
    cut = pp.cut_posterior(upstream, model=pp.bundled_model("hpv"), data=hpv)
    assert list(pp.to_arviz(cut).posterior["phi"]["item"].values) == labels

    model, answers = pp.bundled_model("ising"), pp.bundled_data("ptsd")
    fit = model.sample(pp.ising_data(answers), chains=1, seed=1, show_progress=False)
    group, labels = labelled(fit.alpha, "alpha")
    old = xr.DataTree.from_dict(
        {"posterior": group.assign(beta=(("chain", "draw"), fit.beta[None]))}
    )
    updated = pp.update_posterior(old, model=model, new_data=pp.ising_data(answers[:5]))
    assert list(pp.to_arviz(updated).posterior["alpha"]["item"].values) == labels


def test_a_fit_without_a_log_likelihood_is_told_how_to_get_one():
    with pytest.raises(pp.InputError, match=r"no `log_likelihood` group.*compute_log_likelihood"):
        adjusted(xr.DataTree.from_dict({"posterior": GROUPS["posterior"]}))
