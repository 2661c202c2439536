"""Normal groups with known variances, whose marginal likelihood of the mean is a quadratic."""

import numpy as np
import pytest

from pseudopost_py.numerics.marginal_scores import LocalDraws, marginal_quadratics


@pytest.mark.parametrize("effects", [1, 3, 9])
def test_control_variates_leave_the_exact_score_and_curvature(effects):
    rng, groups, draws = np.random.default_rng(0), 5, 400
    observed, precision = rng.normal(size=(2, groups * effects, 1)) ** [[[1]], [[2]]]
    mean = rng.normal(size=draws)
    # b ~ normal(mean, 1), and what is observed is normal(b, precision^-½).
    centre = (mean + precision * observed) / (1 + precision)
    b = centre + rng.normal(size=centre.shape) / np.sqrt(1 + precision)
    group = np.tile(np.arange(groups), effects)
    local = LocalDraws(b, (centre - b) * (1 + precision), group, 0 * group, mean[None])
    derivatives = (b - mean).reshape(effects, groups, 1, draws).sum(axis=0)
    found = marginal_quadratics(derivatives, mean[:, None], local)
    information = (precision / (1 + precision))[:, 0]
    assert found.curvatures.ravel() == pytest.approx(np.bincount(group, information), abs=1e-5)
    scores = np.bincount(group, information * observed[:, 0])
    assert found.scores.ravel() == pytest.approx(scores, abs=1e-5)
    assert np.abs(found.residuals).max() < 1e-4
