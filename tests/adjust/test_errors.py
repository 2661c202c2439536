"""A method that cannot be computed raises an error that names the cause."""

import numpy as np
import pytest
from fits import LOGISTIC, fitted, glm_data, heteroskedastic

import pseudopost_py as pp

MLE = {"estimator": "sandwich", "bread": "hessian_mle"}


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    mu = rng.normal(size=400) / 5
    return {"mu": mu, "log_lik": -0.5 * (rng.normal(size=24) - mu[:, None]) ** 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ll: None, "no `log_lik`; it has mu"),
        (lambda ll: ll.sum(axis=1), "scalar"),
        (lambda ll: ll.reshape(400, 8, 3), r"shape \(8, 3\).*Cluster"),
        (
            lambda ll: np.where(np.arange(ll.size).reshape(ll.shape) == 24 * 6 + 2, -np.inf, ll),
            "-inf for unit 3 in draw 7",
        ),
        (lambda ll: np.ones_like(ll), "same in every draw"),
    ],
)
def test_unusable_log_lik(arrays, change, message):
    changed = {"mu": arrays["mu"], "log_lik": change(arrays["log_lik"])}
    with pytest.raises(pp.InputError, match=message):
        pp.adjust_pseudo_posterior({name: v for name, v in changed.items() if v is not None})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": "nu"}, "Unknown name 'nu'. Choose from: mu, log_lik"),
        ({"params": []}, "nothing to report"),
        ({"estimator": "jack"}, "naive, ij, sandwich, ofs"),
        ({"estimator": []}, "empty"),
        ({"bread": "rye"}, "mcmc, hessian_mle, hessian_map"),
        ({"meat": ["score", "ham"]}, "score, score_avg"),
        ({"ci": "hdi"}, "quantile, wald"),
        ({"ij_method": "fast"}, "auto, gradient, debiased, proxy, score"),
        ({"ci_level": 95}, "between 0 and 1"),
        ({"score_draws": 0}, "positive"),
        ({"lik_scale": -1}, "positive"),
        ({"dependence": [1, 2]}, r"Cluster\(ids\)"),
        ({"estimator": "sandwich"}, "`model=` and `data=`"),
        ({"ij_method": "gradient"}, "`model=` and `data=`"),
        ({"ij_method": "score"}, "`model=` and `data=`"),
        ({"data": {}}, "without `model`"),
        ({"bounds": {"mu": (0, None)}}, "do not lie within"),
        ({"bounds": {"nu": (0, None)}}, "Unknown name"),
    ],
)
def test_bad_options(arrays, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.adjust_pseudo_posterior(arrays, **options)


def test_naive_needs_no_log_lik(arrays):
    table = pp.adjust_pseudo_posterior({"mu": arrays["mu"]}, estimator="naive")
    assert table["se"][0] == pytest.approx(arrays["mu"].std(ddof=1))


def test_non_finite_quantities_matter_only_if_asked_for(arrays):
    arrays["odd"] = np.where(np.arange(400) == 4, np.nan, 1.5)
    with pytest.warns(pp.PseudopostWarning, match="Left out, as not finite: odd"):
        assert list(pp.adjust_pseudo_posterior(arrays, estimator="naive")["param"]) == ["mu"]
    with pytest.raises(pp.InputError, match=r"odd is not finite.*draw 5"):
        pp.adjust_pseudo_posterior(arrays, "odd")


def test_missing_data(regression):
    with pytest.raises(pp.InputError, match="needs its data"):
        pp.adjust_pseudo_posterior(regression.fit, model=regression.model)
    incomplete = {key: value for key, value in regression.data.items() if key != "y"}
    with pytest.raises(pp.InputError, match="variable name=y"):
        regression.adjust(data=incomplete)


@pytest.mark.parametrize("program", ["glm", "plain"])
def test_separation_names_the_parameter(program):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(200), rng.normal(size=200), np.arange(200) < 15])
    y = np.where(X[:, 2] == 1, 1, rng.random(200) < 0.4)
    case = fitted(program, glm_data(X, y, LOGISTIC, prior_sd=[3, 3, 3]))
    with pytest.raises(pp.ComputationError, match=r"along beta\[3\]\. .*separated"):
        case.adjust(**MLE)
    with pytest.raises(pp.ComputationError, match=r"beta\[3\]"):
        pp.magnitude_adjust(model=case.model, data=case.data)


@pytest.mark.parametrize("program", ["glm", "plain"])
def test_a_singular_hessian_names_the_parameters(program):
    X, y = heteroskedastic()
    case = fitted(program, glm_data(X[:, [0, 1, 2, 2]], y, prior_sd=np.ones(4)), draws=300)
    with pytest.raises(
        pp.ComputationError, match=r"positive definite.*along beta\[[34]\], beta\[[34]\]\."
    ):
        case.adjust(**MLE)


def test_a_log_lik_with_holes_is_refused_under_any_name(regression):
    table = regression.fit.draws_pd().drop(columns="log_lik[7]")
    table.columns = table.columns.str.replace("log_lik", "ll")
    with pytest.raises(pp.InputError, match="399 columns of `ll`"):
        pp.adjust_pseudo_posterior(table, name_lli="ll")
