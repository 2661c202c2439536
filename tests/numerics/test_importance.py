import numpy as np
import pytest

from pseudopost_py.numerics.importance import k_threshold, psis, systematic_resample, weights_ess

LOO_CASES = [
    "light",
    "heavy",
    "very_heavy",
    "n3600",
    "neginf_10pct",
    "neginf_97pct",
    "ties",
    "underflow",
]


@pytest.mark.parametrize("case", LOO_CASES)
def test_k_and_weights_equal_those_of_loo(reference_data, case):
    expected = np.loadtxt(reference_data / "psis" / f"{case}.loo")
    smoothed = psis(np.loadtxt(reference_data / "psis" / f"{case}.in"))
    np.testing.assert_allclose(smoothed.k, expected[0], atol=1e-8)
    np.testing.assert_allclose(smoothed.log_weights, expected[1:], atol=1e-8)


def test_rows_at_once_equal_arviz_row_by_row():
    from arviz_stats.base import array_stats

    ratios = np.random.default_rng(1).normal(size=(2, 3, 900)) * [[0.3], [1], [3]]
    smoothed = psis(ratios)
    for index in np.ndindex(2, 3):
        log_weights, k = array_stats.psislw(-ratios[index])
        assert smoothed.k[index] == pytest.approx(k, abs=0.02)
        np.testing.assert_allclose(smoothed.weights[index], np.exp(log_weights), rtol=0.05)


@pytest.mark.parametrize("k", [0.2, 0.5, 1.0])
def test_k_recovers_the_shape_of_pareto_ratios(k):
    estimates = psis(k * np.random.default_rng(2).exponential(size=(100, 10_000))).k
    shrunk = (300 * k + 5) / 310
    assert abs(estimates.mean() - shrunk) < 4 * estimates.std() / 10


def test_constant_ratios_are_exact():
    smoothed = psis(np.full(100, -1234.5))
    assert smoothed.k == 0
    np.testing.assert_allclose(smoothed.weights, 0.01)


def test_degenerate_rows_never_pass_and_spoil_no_other():
    good = np.random.default_rng(3).normal(size=1000) / 2
    rows = np.tile(good, (8, 1))
    rows[1, 5], rows[2, 5], rows[3], rows[4, 20:] = np.nan, np.inf, -np.inf, -np.inf
    rows[5] *= 5000
    rows[6] = np.arange(1000) == 7
    rows[7] = np.where(np.arange(1000) < 3, 0, -np.inf)
    smoothed = psis(rows)
    assert smoothed.k[0] == psis(good).k < 0.5
    assert (smoothed.k[1:] > k_threshold(1000)).all()
    np.testing.assert_allclose(smoothed.weights.sum(axis=1), 1)
    assert psis(good[:10]).k == np.inf


def test_threshold_and_effective_size():
    assert k_threshold(100) == pytest.approx(0.5)
    assert k_threshold(4000) == 0.7
    assert weights_ess(np.log([1.0, 1, 2]) + 900) == pytest.approx(16 / 6)


def test_systematic_resampling_is_unbiased_and_within_one_copy():
    weights = np.array([0.5, 0, 0.13, 0.37, 0])
    with np.errstate(divide="ignore"):
        rows = systematic_resample(np.log(np.tile(weights, (4000, 1))), 7, np.random.default_rng(4))
    copies = (rows[..., None] == np.arange(5)).sum(axis=1)
    assert (np.abs(copies - 7 * weights) < 1).all()
    np.testing.assert_allclose(copies.mean(axis=0), 7 * weights, atol=4 * 0.5 / np.sqrt(4000))
