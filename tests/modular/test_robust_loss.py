"""The bundled random-effects model with an outlying group, against quadrature."""

import numpy as np
import pytest
from modular.cut_cases import assert_mean

import pseudopost_py as pp


def conditional_moments(data, phi):
    """E[mu], E[tau], E[mu²] and E[tau²] given φ, on a grid."""
    mu, tau = np.meshgrid(np.linspace(-4, 4, 161), np.arange(0.01, 6, 0.02))
    spread = np.sqrt(tau[..., None] ** 2 + phi**2 / data["size"])
    r = (data["ybar"] - mu[..., None]) / spread
    loss = 25 / 6 * (1 - np.maximum(1 - (r / 5) ** 2, 0) ** 3) if data["robust"] else r**2 / 2
    log_density = -data["nu2"] * (np.log(spread) + loss).sum(axis=-1) - (mu**2 + tau**2) / 2
    weights = np.exp(log_density - log_density.max())
    return [np.average(each, weights=weights) for each in (mu, tau, mu**2, tau**2)]


@pytest.mark.parametrize("robust", [0, 1])
def test_the_cut_with_an_outlying_group(robust):
    rng = np.random.default_rng(4)
    y = np.append(10, rng.normal(size=11))[:, None] + rng.normal(size=(12, 8))
    data = {"n": 12, "size": np.full(12, 8), "ybar": y.mean(axis=1), "squares": 8 * y.var(axis=1)}
    data |= {"prior_scale": 1, "robust": robust, "kappa": 5, "nu2": 0.9}
    values = np.sqrt(data["squares"] / rng.chisquare(7, (10, 12)))
    which = rng.integers(10, size=2000)
    post = pp.cut_posterior(
        {"phi": values[which]}, model=pp.bundled_path("random_effects"), data=data
    )
    exact = np.array([conditional_moments(data, phi) for phi in values])[which]
    eta = post.sample.values(["mu", "tau"])
    assert_mean(np.hstack([eta, eta**2]) - exact, 0)
