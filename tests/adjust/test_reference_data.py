"""Real data sets, against R's sandwich and survey packages. No flag or warning may appear."""

import json

import numpy as np
import pandas as pd
import pytest
from fits import LOGISTIC, fitted, glm_data
from numpy.testing import assert_allclose

import pseudopost_py as pp

pytestmark = pytest.mark.filterwarnings("ignore:The Monte Carlo error")
MLE = {"estimator": "sandwich", "bread": "hessian_mle"}


def load(folder):
    return pd.read_csv(folder / "data.csv"), json.loads((folder / "reference.json").read_text())


def check(case, dependence, expected, ij_tolerance=0.03, **options):
    result = case.post().adjust(
        "beta", estimator=["sandwich", "ij"], bread="hessian_mle", dependence=dependence, **options
    )
    sandwich, ij = np.split(result.table["se"].to_numpy(), 2)
    assert result.ij_method == "gradient" and not result.warnings
    assert_allclose(sandwich, expected, rtol=1e-4)
    error = np.split(result.table["mcse"].to_numpy(), 2)[1]
    assert (np.abs(ij - expected) < ij_tolerance * np.array(expected) + 3 * error).all()
    assert (case.adjust("beta", with_model=False, dependence=dependence)["flag"] == "").all()


def test_wenchuan(reference_data):
    x, reference = load(reference_data / "wenchuan")
    common = fitted("ising", pp.ising_data(x))
    assert_allclose(common.adjust(**MLE)["se"], reference["common"]["se_cluster"], rtol=1e-4)
    cases = [fitted("ising_network", pp.ising_data(x), seed=seed) for seed in range(3)]
    assert_allclose(cases[0].adjust(**MLE)["se"], reference["pairwise"]["se_cluster"], rtol=1e-4)
    magnitude = pp.magnitude_adjust(model=cases[0].model, data=cases[0].data)
    assert magnitude == pytest.approx(reference["pairwise"]["magnitude"], rel=1e-5)
    tables = [case.adjust() for case in cases]
    assert all(note.startswith("Read as") for table in tables for note in table.attrs["notes"])
    gradient, reported = (np.array([table[key] for table in tables]) for key in ("se", "mcse"))
    proxy = np.array([case.adjust(ij_method="proxy")["se"] for case in cases])
    spread = np.sqrt(np.mean(gradient.var(axis=0, ddof=1) / gradient.mean(axis=0) ** 2))
    assert np.sqrt(np.mean((proxy / gradient.mean(axis=0) - 1) ** 2)) > 10 * spread
    assert 1 / 1.5 < np.sqrt(np.mean((reported / gradient) ** 2)) / spread < 1.5
    assert (cases[0].adjust(with_model=False)["flag"] == "").all()


def test_petersen(reference_data):
    panel, reference = load(reference_data / "petersen")
    case = fitted(
        "glm", glm_data(np.column_stack([np.ones(len(panel)), panel["x"]]), panel["y"]), draws=500
    )
    for key, ids in {"firm_g": ["firm"], "year_g": ["year"], "twoway_g": ["firm", "year"]}.items():
        clusters = pp.Cluster(*(panel[name] for name in ids))
        check(case, clusters, reference["se"][key], correction="CR1")


def survey_fit(rows, columns):
    X = np.column_stack([np.ones(len(rows)), *columns]).astype(float)
    data = {
        "n": len(X),
        "k": X.shape[1],
        "X": X,
        "y": rows["hi_chol"].astype(int),
        "weight": rows["weight"],
    }
    return fitted(
        "survey_logistic", data | {"prior_scale": 100, "use_priors": 1}, draws=500, metric="dense_e"
    )


def full_fit(rows):
    ages, races = ([rows[name] == level for level in (2, 3, 4)] for name in ("agecat", "race"))
    return survey_fit(rows, [*ages, rows["female"], *races])


def test_nhanes_design_and_replicates(reference_data):
    sample, reference = load(reference_data / "nhanes")
    rows = sample.dropna()
    case = full_fit(rows)
    check(case, pp.Survey(strata=rows["stratum"], psu=rows["psu"]), reference["se"]["design"])
    psus = rows[["stratum", "psu"]].drop_duplicates().to_numpy()
    sizes = np.array([np.sum(psus[:, 0] == stratum) for stratum in psus[:, 0]])
    same = rows[["stratum"]].to_numpy() == psus[:, 0]
    multipliers = np.where(same, (rows[["psu"]].to_numpy() != psus[:, 1]) * sizes / (sizes - 1), 1)
    replicates = pp.ReplicateWeights(multipliers, kind="JKn", rscales=(sizes - 1) / sizes)
    assert replicates.df == reference["design_df"]
    assert_allclose(
        case.adjust(dependence=replicates, **MLE)["se"], reference["se"]["jkn"], rtol=1e-3
    )


def test_nhanes_domain(reference_data):
    sample, reference = load(reference_data / "nhanes")
    domain = (sample["race"] == 3) & (sample["agecat"] == 4) & sample["hi_chol"].notna()
    case = survey_fit(sample[domain], [sample["female"][domain]])
    design = pp.Survey(strata=sample["stratum"], psu=sample["psu"], domain=domain)
    check(case, design, reference["domain"]["se"], ij_tolerance=0.06)


def test_nhanes_lonely_psu(reference_data):
    sample, reference = load(reference_data / "nhanes")
    rows = sample.dropna().query("not (stratum == 89 and psu == 2)")
    case = full_fit(rows)
    for rule, expected in reference["lonely_psu"]["se"].items():
        check(case, pp.Survey(strata=rows["stratum"], psu=rows["psu"], lonely_psu=rule), expected)


@pytest.mark.parametrize("correction", ["CR1", "CR2", "jackknife"])
def test_awards(reference_data, correction):
    pupils, reference = load(reference_data / "awards")
    X = np.column_stack([np.ones(len(pupils)), pupils[["treated", "lagscore"]]])
    case, expected = fitted("glm", glm_data(X, pupils["passed"], LOGISTIC)), reference[correction]
    for options, tolerance in (MLE, 1e-3), ({}, 0.02):
        rows = case.adjust(
            dependence=pp.Cluster(pupils["school"]), correction=correction, **options
        )
        assert_allclose(rows["se"], expected["se"], rtol=tolerance)
        assert_allclose(rows["df"], expected["df"], rtol=tolerance)


@pytest.mark.parametrize("mean_weight", [1, 40])
def test_api(reference_data, mean_weight):
    schools, reference = load(reference_data / "api")

    def fit(rows):
        X = np.column_stack([np.ones(len(rows)), rows[["ell", "meals", "mobility"]]])
        w = mean_weight * rows["pw"] / rows["pw"].mean()
        return fitted("glm", glm_data(X, rows["api00"], w=w, prior_sd=[1e5] * 4), metric="dense_e")

    case, district, high = fit(schools), schools["dnum"], schools["stype"] == "H"
    one_stage, domain = pp.Survey(psu=district), pp.Survey(psu=district, domain=high)
    check(case, one_stage, reference["one_stage"])
    two_stages = pp.Survey(psu=[district, schools["snum"]], fpc=[schools["fpc1"], schools["fpc2"]])
    check(case, two_stages, reference["two_stage_fpc"])
    check(
        case, pp.ReplicateWeights(~pd.get_dummies(district) * 40 / 39, kind="JK1"), reference["jk1"]
    )
    assert set(case.adjust(dependence=one_stage, correction="CR1")["df"]) == {reference["df"]}
    rows = fit(schools[high]).adjust("beta", dependence=domain, correction="CR1", **MLE)
    assert_allclose(rows["se"], reference["high_schools"]["se"], rtol=1e-4)
    assert set(rows["df"]) == {reference["high_schools"]["df"]}
