"""Unedited multilevel programs, against their closed-form marginal likelihoods."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from adjust.mixed_models import (
    AS_MEAN,
    BY_HAND,
    CENTRED,
    FACTOR,
    FIXED,
    GLOBALS,
    MULTIPLIER,
    NON_CENTRED,
    PAIRS,
    PAIRS_NON_CENTRED,
    SLOPE_ALONE,
    TIED,
    cr1,
    exact_influences,
    mixed_data,
    poisson_influences,
    varying_slopes,
)
from fits import Case, fitted, keeps_spread, within_error

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore::pseudopost_py.PseudopostWarning")
X, Y, GROUP = varying_slopes()
WEIGHTS = np.random.default_rng(1).uniform(0.3, 2, len(Y))
PSU, STRATUM = GROUP // 2, GROUP // 10
QUADRATIC = 0.02  # What a quadratic misses of the exact influences, with 40 groups.


@cache
def case(form=NON_CENTRED, weighted=False):
    weights = {"w": WEIGHTS} if weighted else {}
    return fitted("mixed", mixed_data(X, Y, GROUP, form, **weights), draws=2000)


def cr1_rows(of, params=GLOBALS, **options):
    rows = of.adjust(params, correction="CR1", **options)
    assert (rows["flag"] == "").all()
    return rows


def said(rows):
    return " ".join(rows.attrs["notes"])


@pytest.mark.parametrize("form", [CENTRED, NON_CENTRED, MULTIPLIER, BY_HAND])
def test_every_form_gives_the_exact_ses_where_the_naive_one_is_half(form):
    rows = cr1_rows(case(form))
    assert within_error(rows, cr1(exact_influences(case(form))), QUADRATIC)
    assert (rows["mcse"] < 0.03 * rows["se"]).all()
    assert rows.loc["beta[2]", "se"] > 2 * rows.loc["beta[2]", "naive_se"]
    assert "integrated out of 40 groups of 8 units, the levels of group" in said(rows)
    assert (rows["df"] == 39).all()


@pytest.mark.parametrize("form", [PAIRS, PAIRS_NON_CENTRED])
def test_correlated_slopes(form):
    rows = cr1_rows(case(form), [*GLOBALS, "tau_slope", "L[2,1]"])
    assert within_error(rows, cr1(exact_influences(case(form))), QUADRATIC)


@pytest.mark.parametrize("forms", [(CENTRED, AS_MEAN), (NON_CENTRED, NON_CENTRED)])
def test_nested_levels_are_clustered_on_the_outer_one(forms):
    X, y, group = varying_slopes(120, 4)
    school = group // 4
    y = y + 0.7 * np.random.default_rng(1).normal(size=30)[school]
    nested = fitted("mixed", mixed_data(X, y, group, forms[0], school, second_form=forms[1]), 2000)
    rows = cr1_rows(nested, [*GLOBALS, "tau_c"])
    assert within_error(rows, cr1(exact_influences(nested, school)), 2 * QUADRATIC)
    assert "30 groups of 16 units, the levels of second" in said(rows)
    with pytest.raises(pp.InputError, match="cuts through the 30 levels of second"):
        nested.adjust(dependence=pp.Cluster(group))


def test_missing_values_as_parameters_add_nothing():
    gaps = np.random.default_rng(0).choice(len(Y), 60, replace=False) + 1
    gappy = fitted("mixed", mixed_data(X, Y, GROUP, missing=60, gaps=gaps), 2000)
    assert within_error(cr1_rows(gappy), cr1(exact_influences(gappy)), QUADRATIC)


def test_levels_without_data_are_no_clusters():
    sparse = fitted("mixed", mixed_data(X, Y, 2 * GROUP + 1, J=85), 2000)
    rows = cr1_rows(sparse)
    assert within_error(rows, cr1(exact_influences(sparse)), QUADRATIC)
    assert (rows["df"] == 39).all()
    result = sparse.post().adjust("tau", dependence=pp.Cluster(np.arange(85) // 4))
    assert result.influence().index.tolist() == list(range(2, 81, 2))
    assert "20 clusters" in said(result.table)


def test_one_effect_for_each_unit_against_quadrature():
    rng, n = np.random.default_rng(0), 150
    X = np.column_stack([np.ones(n), rng.normal(size=n)])
    count = rng.poisson(np.exp(X @ [1, 0.4]) * rng.gamma(1.5, 1 / 1.5, n))
    counts = fitted("mixed", mixed_data(X, 0.0 * count, np.arange(n), count=count, counts=1), 2000)
    rows = cr1_rows(counts, ["beta", "tau"])
    assert within_error(rows, cr1(poisson_influences(counts)), QUADRATIC)
    assert "integrated out of each unit" in said(rows)


def test_effects_with_a_known_population_are_random_and_dummies_are_not():
    rows = cr1_rows(case(FIXED), ["beta", "sigma"])
    assert within_error(rows, cr1(exact_influences(case(FIXED)))[:4], QUADRATIC)
    across = case(FIXED).adjust("beta", dependence=pp.Cluster(np.arange(320) // 2))
    assert "random effect" not in said(across)
    dummies = fitted("mixed", mixed_data(X[:, 1:2] * [1, 0], Y, GROUP, FIXED, fixed_sd=10))
    rows = dummies.adjust(["beta[1]", "fixed"])
    assert "random effect" not in said(rows) + "".join(rows["flag"])
    assert "If units with the same group are dependent" in said(rows)


def test_a_known_population_counts_beside_a_grouping_with_more_levels():
    rng, (X, y, person) = np.random.default_rng(3), varying_slopes(20, 30, slope_sd=0)
    item = np.arange(600) % 30
    y = y + 0.5 * rng.normal(size=30)[item]
    rasch = fitted("mixed", mixed_data(X[:, :2], y, person, FIXED, item, second_form=CENTRED))
    rows = rasch.adjust("beta[1]")
    assert rows["flag"].item() == ""
    assert within_error(rows, np.sqrt(1 / 20 + 0.5**2 / 30), 0.1)


def test_a_weight_on_the_effects_density_is_part_of_the_marginal():
    weighted = fitted("mixed", mixed_data(X, Y, GROUP, weight_of_z=4), 2000)
    # That is the same model with twice the `tau`.
    expected = cr1(exact_influences(case())) * [1, 1, 1, 1, 2]
    assert within_error(cr1_rows(weighted), expected, QUADRATIC)


def test_rows_that_a_slope_does_not_reach_stay_in_their_group():
    sometimes = mixed_data(X, Y, GROUP, SLOPE_ALONE, slope=X[:, 1] * (X[:, 1] > 0))
    assert "40 groups of 8 units" in said(fitted("mixed", sometimes, 500).adjust("beta"))


def test_controls_with_no_level_are_independent():
    arm = np.where(GROUP < 35, GROUP + 1, 0)
    trial = fitted("mixed", mixed_data(X, Y, GROUP, SLOPE_ALONE, arm=arm), 500)
    assert "75 groups of 1 to 8 units" in said(trial.adjust("beta"))


def test_a_loading_that_switches_sign_flags_every_row():
    data = mixed_data(X * [0, 1, 1], Y - 1, GROUP, FACTOR)
    means = (Y - X @ [1, 0.5, -0.5]).reshape(40, 8).mean(axis=1)
    inits = [{"beta": [sign, 0.5, -0.5], "lone": sign * means} for sign in (1, -1)]
    with pytest.warns(pp.PseudopostWarning, match="beta has two modes"):
        assert keeps_spread(fitted("mixed", data, 500, inits=inits).adjust(["beta", "sigma"]))


def test_effects_that_sum_to_zero_keep_their_groups():
    rows = fitted("mixed", mixed_data(X[:, :2], Y, GROUP, TIED)).adjust("beta", correction="CR1")
    assert "fall into 40 groups of 8 units" in said(rows)
    assert within_error(rows[1:], cr1(exact_influences(case()))[1:2], 0.05)
    # The effects absorb each group's mean residual, which must not pass for precision.
    assert within_error(rows[:1], rows["naive_se"][:1], 0.1)


@cache
def crossed(items, second_form, heteroskedastic=False):
    rng, (X, y, person) = np.random.default_rng(2), varying_slopes(60, 12, slope_sd=0)
    item = np.arange(len(y)) % items
    X = np.column_stack([X, rng.normal(size=items)[item]])
    y = y + 0.5 * rng.normal(size=items)[item]
    y += heteroskedastic * rng.normal(size=60)[person] * X[:, 1]
    return fitted("mixed", mixed_data(X, y, person, NON_CENTRED, item, second_form=second_form))


@pytest.mark.parametrize("second_form", [CENTRED, NON_CENTRED])
def test_crossed_effects_keep_the_models_variance_and_the_rest_is_robust(second_form):
    rows = crossed(12, second_form, True).adjust([*GLOBALS, "tau_c"])
    assert "60 groups of 12 units" in said(rows) and "cut across those" in said(rows)
    # The items decide their covariate's slope and their own sd.
    of_items = rows.loc[["beta[4]", "tau_c[1]"]]
    assert within_error(of_items, of_items["naive_se"], 0.05)
    # A slope that varies with sd 1 among 60 people has at least this variance.
    assert rows.loc["beta[2]", "se"] == pytest.approx(60**-0.5, rel=0.25)
    assert rows.loc["beta[2]", "se"] > 2 * rows.loc["beta[2]", "naive_se"]


@pytest.mark.parametrize("is_crossed", [False, True])
def test_a_pickled_result_gives_the_same_contrast(is_crossed):
    result = (crossed(12, NON_CENTRED, True) if is_crossed else case()).post().adjust("beta")
    gap = {"gap": {"beta[1]": 1, "beta[2]": -1}}
    assert pickle.loads(pickle.dumps(result)).contrast(gap).table.equals(result.contrast(gap).table)


def test_either_crossed_grouping_may_be_named_but_not_both():
    both = crossed(12, NON_CENTRED, True)
    item, person = both.data["second"], both.data["group"]
    assert "12 groups of 60 units" in said(both.adjust("beta", dependence=pp.Cluster(item)))
    with pytest.raises(pp.InputError, match="cuts through"):
        both.adjust("beta", dependence=pp.Cluster(item, person))


@pytest.mark.parametrize("clustered", [False, True])
def test_five_groups_keep_the_models_variance(clustered):
    X, y, group = varying_slopes(5, 20, slope_sd=0)
    few = fitted("mixed", mixed_data(X[:, :2], y, group, CENTRED), adapt_delta=0.95)
    rows = few.adjust("beta", dependence=pp.Cluster(group) if clustered else None)
    assert "have too few levels" in said(rows)
    assert within_error(rows[:1], rows["naive_se"][:1], 0.02)


@pytest.mark.parametrize("form", [0, NON_CENTRED])
def test_a_spline_is_no_grouping(form):
    at = np.random.default_rng(0).uniform(size=len(Y))
    basis = np.cos(np.pi * at[:, None] * np.arange(1, 11))
    smooth = fitted("mixed", mixed_data(X, Y + np.sin(5 * at), GROUP, form, B=10, basis=basis))
    rows = smooth.adjust(["beta", "wiggle"])
    assert not rows["flag"].str.contains("random effect").any()
    assert ("The random effects z were" in said(rows)) == bool(form)
    assert "effects wiggle" not in said(rows)


def test_a_coarser_clustering_by_rows_or_by_groups():
    influences = exact_influences(case()).reshape(20, 2, -1).sum(axis=1)
    by_row, by_group = (cr1_rows(case(), dependence=pp.Cluster(ids)) for ids in (PSU, PSU[::8]))
    assert within_error(by_row, cr1(influences), QUADRATIC)
    assert by_group["se"].to_numpy() == pytest.approx(by_row["se"])
    same = cr1_rows(case(), dependence=pp.Cluster(GROUP.astype(str)))
    assert same["se"].to_numpy() == pytest.approx(cr1_rows(case())["se"])


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (pp.Cluster(np.r_[GROUP[:-1], 0]), "Units 313 and 320 .* but both in group 40"),
        (pp.HAC(), "one series"),
        (pp.Survey(psu=np.arange(320) // 4), "different PSUs"),
        (pp.Survey(strata=np.arange(320) % 2), "different PSUs"),
        (pp.Survey(psu=[GROUP, np.arange(320)], fpc=[80, 16]), "later stage"),
        (pp.ReplicateWeights((1 - np.eye(10))[np.arange(320) % 10] / 0.9, kind="JK1"), "vary"),
    ],
)
def test_a_design_that_cuts_through_groups_is_refused(design, message):
    with pytest.raises(pp.InputError, match=f"cuts through the 40 levels of group.*{message}"):
        case().adjust(dependence=design)


def test_a_weighted_survey():
    weighted = case(weighted=True)
    influences = exact_influences(weighted)
    assert within_error(cr1_rows(weighted, dependence=pp.Survey()), cr1(influences), QUADRATIC)
    totals = influences.reshape(4, 5, 2, -1).sum(axis=2)
    expected = np.sqrt((5 * totals.var(axis=1, ddof=1)).sum(axis=0))
    rows = cr1_rows(weighted, dependence=pp.Survey(STRATUM, PSU))
    assert within_error(rows, expected, QUADRATIC)
    assert (rows["df"] == 16).all()


def test_replicate_weights_give_the_jackknife_of_their_psus():
    weighted, jackknife = case(weighted=True), (1 - np.eye(20))[PSU] * 20 / 19
    design = pp.ReplicateWeights(WEIGHTS[:, None] * jackknife, WEIGHTS, kind="JK1")
    rows, clustered = (weighted.adjust(GLOBALS, dependence=d) for d in (design, pp.Cluster(PSU)))
    assert rows["se"].to_numpy() == pytest.approx(clustered["se"], rel=0.08)
    calibrated = jackknife * np.random.default_rng(0).normal(1, 0.02, jackknife.shape)
    near = weighted.adjust(GLOBALS, dependence=pp.ReplicateWeights(calibrated, kind="JK1"))
    assert near["se"].to_numpy() == pytest.approx(rows["se"], rel=0.03)
    assert "Each group's mean was used" in said(near)


def test_the_sandwich_takes_the_marginal_scores():
    rows = case().adjust(GLOBALS, estimator="sandwich", correction="CR1")
    assert within_error(rows, cr1(exact_influences(case())), 0.05)


def test_effects_keep_their_place_and_at_least_their_spread():
    result = case().post().adjust(["z", "spread_of_z"], estimator=["naive", "ij"])
    naive, adjusted = (
        rows.set_index("param") for _, rows in result.table.groupby("method", sort=False)
    )
    assert keeps_spread(adjusted)
    assert (adjusted["est"] == naive["est"]).all()
    assert (adjusted["lo"] <= naive["lo"] + 1e-9).all() and (
        adjusted["hi"] >= naive["hi"] - 1e-9
    ).all()


def test_a_function_of_the_global_parameters_is_recomputed():
    draws = case().post().adjust(["sigma", "tau", "icc"]).draws["ij.quant"]
    icc = draws["tau"] ** 2 / (draws["tau"] ** 2 + draws["sigma"] ** 2)
    assert draws["icc"].to_numpy() == pytest.approx(icc)


def test_the_default_table_has_the_effects_last_or_not_at_all():
    names = case().adjust().index
    assert list(names[-40:]) == [f"z[{j}]" for j in range(1, 41)]
    X, y, group = varying_slopes(150, 3)
    many = fitted("mixed", mixed_data(X, y, group), 500)
    rows = many.adjust()
    assert list(rows.index) == [
        "beta[1]",
        "beta[2]",
        "beta[3]",
        "sigma",
        "tau",
        "tied[1]",
        "L[1,1]",
    ]
    assert "Left out: the 150 random effects z" in said(rows)
    assert many.adjust(["tau", "z"]).loc["tau", "se"] == pytest.approx(rows.loc["tau", "se"])


def test_influence_is_by_group():
    result = case().post().adjust(GLOBALS)
    influence, exact = result.influence(), exact_influences(case())
    assert influence.index.name == "group" and list(influence.index) == list(range(1, 41))
    assert (np.abs(influence - exact).max() < 0.1 * np.abs(exact).max(axis=0)).all()
    top = result.most_influential(1).set_index("param")
    assert top.loc["beta[2]", "group"] == np.abs(exact[:, 1]).argmax() + 1
    assert pp.plot_influence(result, "tau").get_xlabel() == "Group"


def test_a_group_sd_at_zero_is_not_narrowed():
    noise = np.random.default_rng(5).normal(size=(40, 8))
    y = X @ [1, 1, 1] + (noise - noise.mean(axis=1, keepdims=True)).ravel()
    rows = fitted("mixed", mixed_data(X, y, GROUP)).adjust("tau")
    assert keeps_spread(rows) and rows["flag"].item() == "near its bound"
    # The program also uses `tau` as a multiplier, which Stan refuses at the bound itself.
    assert rows["lo"].item() > 0


def test_effects_at_a_wall_are_flagged_with_the_reason():
    data = mixed_data(X, 0.1 * Y, GROUP, CENTRED, floor_of_a=0)
    walled = fitted("mixed", data, 500, inits={"a": np.ones(40)})
    with pytest.warns(pp.PseudopostWarning, match="not be integrated out: .*edge of its support"):
        assert keeps_spread(walled.adjust(GLOBALS))


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    data = mixed_data(*varying_slopes(30, 4))
    runs = [fitted("mixed", data, 1000, 1, seed).adjust(GLOBALS) for seed in range(24)]
    se, mcse = (np.array([rows[column] for rows in runs]) for column in ("se", "mcse"))
    ratios = se.std(axis=0, ddof=1) / np.sqrt((mcse**2).mean(axis=0))
    # The sd of 24 is itself uncertain by 15%, so the mean of the five is judged.
    assert 1 / 1.5 < np.exp(np.log(ratios).mean()) < 1.5


def test_the_check_names_the_groups():
    checks = pp.check_pl_requirements(case().fit, model=case().model, data=case().data)
    row = checks.table.set_index("name").loc["random effects"]
    assert checks.ok and row["status"] == "ok" and "40 groups" in row["message"]


def reference_case(file, data):
    model = pp.compile_model(file)
    return Case(model.sample(str(data), seed=1, show_progress=False), model, data)


@pytest.mark.parametrize("form", ["centered", "noncentered"])
def test_radon(reference_data, form):
    folder = reference_data / "posteriordb"
    exact = json.loads((folder / "radon_reference.json").read_text())["se_cr1"]
    file = folder / "stan" / f"radon_variable_intercept_{form}.stan"
    rows = cr1_rows(reference_case(file, folder / "data" / "radon_mn.json"), list(exact))
    assert rows["se"].to_dict() == pytest.approx(exact, rel=0.05)


def test_brms_poisson(reference_data):
    folder = reference_data / "brms" / "poisson_glmm"
    exact = json.loads((folder / "reference.json").read_text())["se_cr1"]
    rows = cr1_rows(reference_case(folder / "model.stan", folder / "data.json"), list(exact))
    assert rows["se"].to_dict() == pytest.approx(exact, rel=0.05)


def test_brms_slopes(reference_data):
    folder = reference_data / "brms" / "slopes"
    lmer = json.loads((folder / "reference.json").read_text())["lmer_cr2"]
    slopes = reference_case(folder / "model.stan", folder / "data.json")
    for correction in "auto", "CR1", "CR2":
        rows = slopes.adjust(list(lmer), correction=correction)
        for column in "se", "df":
            expected = {name: each[column] for name, each in lmer.items()}
            assert rows[column].to_dict() == pytest.approx(expected, rel=0.15)
