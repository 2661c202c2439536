"""`new_data` that repeats `data` is refused, and fresh rows that merely look alike are not."""

import numpy as np
import pytest
from scipy.special import expit
from updating.cases import GLOBALS, model, regression_data, stan_fit

import pseudopost_py as pp
from pseudopost_py.model import Model
from pseudopost_py.updating.repeats import refuse_repeats

PTSD = np.asarray(pp.bundled_data("ptsd"))
SHUFFLED = np.random.default_rng(0).permutation(250)
CONTINUOUS = regression_data(300, 0)


def is_refused(name, old, new):
    with Model.open(model(name), new) as opened:
        try:
            refuse_repeats(opened.on(old, "`data`"), opened)
        except pp.InputError:
            return True
    return False


def rows(data, chosen):
    own = {key: data[key][chosen] for key in ("x", "X", "y", "group") if key in data}
    return data | own | {"N": len(own["y"])}


def logistic(X, y):
    return {"N": len(y), "K": X.shape[1], "X": X, "y": y, "prior_scale": 2.5, "use_priors": 1}


def test_a_cumulative_file_is_refused_with_the_way_out():
    old, options = pp.ising_data(PTSD[:240]), {"model": model("ising")}
    fit = stan_fit("ising", old, 400)
    with pytest.raises(pp.InputError, match=r"repeats rows of x .* pass it as `all_data`"):
        pp.update_posterior(fit, data=old, new_data=pp.ising_data(PTSD), **options)


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        (slice(240), slice(None), True),
        (slice(240), SHUFFLED, True),
        (slice(150), slice(130, None), True),
        (slice(None), slice(100, 130), True),
        (slice(125), slice(125, None), False),
        (SHUFFLED[:240], SHUFFLED[240:], False),
        (SHUFFLED[:125], SHUFFLED[125:], False),
    ],
)
def test_binary_items(old, new, refused):
    assert is_refused("ising", pp.ising_data(PTSD[old]), pp.ising_data(PTSD[new])) == refused


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (slice(10), slice(12)),
        (slice(200), slice(195, None)),
        (slice(100, None), slice(None)),
        (slice(200), np.random.default_rng(0).permutation(np.arange(160, 300))),
    ],
)
def test_continuous_rows(old, new):
    assert is_refused("regression", rows(CONTINUOUS, old), rows(CONTINUOUS, new))


def test_a_cumulative_file_that_was_sorted_corrected_or_rescaled():
    data = pp.simulate_groups(30, 20, tau=0)
    old, corrected = rows(data, slice(500)), data["y"].copy()
    corrected[[3, 250, 499]] ^= 1
    assert is_refused("logistic", old, rows(data, np.argsort(data["X"][:, 0])))
    assert is_refused("logistic", old, data | {"y": corrected})
    assert is_refused("regression", rows(CONTINUOUS, slice(200)), CONTINUOUS | {"x": np.ones(300)})


@pytest.mark.parametrize("seed", range(5))
def test_fresh_outcomes_on_a_design_that_is_used_again(seed):
    rng = np.random.default_rng(seed)
    unique, few = rng.normal(size=(400, 1)), np.repeat([[-1.0], [0], [1], [2]], 100, axis=0)
    for X, intercept, slope in (unique, 0, 4), (unique, -5, 0), (few, 0, 3), (unique, -50, 0):
        old, new = (rng.binomial(1, expit(intercept + slope * X[:, 0])) for _ in range(2))
        assert not is_refused("logistic", logistic(X, old), logistic(X, new))
    ones, sorted_old, sorted_new = np.ones((400, 1)), np.arange(400) // 250, np.arange(400) // 250
    assert not is_refused("logistic", logistic(ones, sorted_old), logistic(ones, sorted_new))
    rounded = regression_data(400, seed)
    rounded |= {"x": rounded["x"].round(), "y": rounded["y"].round(1)}
    assert not is_refused("regression", rows(rounded, slice(200)), rows(rounded, slice(200, None)))


@pytest.mark.parametrize("late", [np.arange(2400) < 150, np.arange(2400) % 15 < 7])
def test_old_groups_that_are_passed_as_new_are_pointed_out(late):
    """The first batch leaves most groups without rows; in the second the estimates agree."""
    data, name = pp.simulate_groups(160, 15, tau=1.5), "hierarchical_logistic"
    fit = stan_fit(name, rows(data, ~late), 1000)
    with pytest.warns(pp.PseudopostWarning) as caught:
        pp.update_posterior(fit, model=model(name), new_data=rows(data, late), shared=GLOBALS)
    assert any("look like the old ones" in str(each.message) for each in caught)
