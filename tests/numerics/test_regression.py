"""Telling a constant's rounding from a small but real spread."""

import numpy as np

from pseudopost_py.numerics.regression import standardised, varies


def test_a_sum_to_one_is_constant_and_a_precise_time_stamp_is_not():
    rng = np.random.default_rng(0)
    total = np.cumsum(rng.dirichlet(np.ones(1000), 4000), axis=1)[:, -1]
    seconds = rng.normal(1.8e9, 1e-3, 4000)
    values = np.column_stack([total, seconds])
    assert np.ptp(total) > 0
    assert varies(np.ptp(values, axis=0), values[0]).tolist() == [False, True]
    # The stamps' mean is itself rounded, by up to a hundredth of their sd.
    np.testing.assert_allclose(standardised(values).std(axis=0, ddof=1), [0, 1], rtol=1e-4)
