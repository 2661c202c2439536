import numpy as np
import pytest
from modular.cut_cases import BIASED, HPV

import pseudopost_py as pp


def biased(**options):
    data = BIASED["data"] | {"nu2": 0.3}
    return pp.learning_rate(model=pp.bundled_path("biased_normal"), data=data, **options)


@pytest.mark.parametrize("name", ["hpv", "hpv_quasi"])
def test_hpv_with_phi_as_a_parameter_or_as_data(name):
    data = pp.hpv_data() | {"overdispersion": 0}
    fixed = {"phi": data["nhpv"] / data["Npart"]}  # One of these is 0, on the bound.
    rate = pp.learning_rate(model=pp.bundled_path(name), data=data, fixed=fixed)
    assert rate == pytest.approx(HPV["learning_rate"]["nu"], rel=1e-4)


def test_module_two_ignores_the_prior_and_the_rate_in_the_data():
    assert biased(fixed={"phi": 0.2}) == pytest.approx(BIASED["learning_rate"], rel=1e-4)


def test_module_one_within_the_joint_program():
    assert biased(name_lli="log_lik_one") == pytest.approx(
        4 / np.var(BIASED["data"]["z"]), rel=1e-4
    )


def test_two_parameters_on_the_unconstrained_scale():
    """With φ → 0 the loss is that of a normal sample, in its mean and its log sd."""
    y = np.random.default_rng(0).gamma(3, 2, 40)
    data = {"n": 40, "size": np.full(40, 5), "ybar": y, "squares": np.ones(40), "prior_scale": 1}
    data |= {"robust": 0, "kappa": 5, "nu2": 1}
    r = (y - y.mean()) / y.std()
    scores, sigma = np.column_stack([r / y.std(), r**2 - 1]), np.diag([1 / y.var(), 2])
    exact = np.trace(sigma @ np.linalg.inv(scores.T @ scores / 40) @ sigma) / np.trace(sigma)
    rate = pp.learning_rate(
        model=pp.bundled_path("random_effects"), data=data, fixed={"phi": np.full(40, 1e-6)}
    )
    assert rate == pytest.approx(exact, rel=1e-4)


def test_errors(hpv):
    with pytest.raises(pp.ComputationError, match="fixed=") as caught:
        biased()
    assert "estimator" not in str(caught.value)
    with pytest.raises(pp.InputError, match="no `loss`"):
        biased(name_lli="loss", fixed={"phi": 0})
    with pytest.raises(pp.InputError, match="`theta` is not in the model"):
        biased(fixed={"theta": 0})
    with pytest.raises(pp.InputError, match=r"shape \(2,\).*shape \(13,\)"):
        pp.learning_rate(**hpv, fixed={"phi": [0.1, 0.2]})
    with pytest.raises(pp.ComputationError, match="fits its units exactly"):
        data = hpv["data"] | {"nhpv": hpv["data"]["nhpv"] + 1}
        pp.learning_rate(model=hpv["model"], data=data, name_lli="log_lik_one")
