import numpy as np
import pytest

from pseudopost_py.numerics.sparsity import components, sparsity


def pattern_of(matrix, most=32):
    rows = []

    def changed(moved):
        rows.append(len(moved))
        return moved @ matrix.T.astype(int) > 0

    return sparsity(changed, matrix.shape[1], most), sum(rows)


@pytest.mark.parametrize("inputs", [1, 2, 37, 64, 1000])
def test_any_sparse_pattern_is_found_exactly(inputs):
    matrix = np.random.default_rng(inputs).uniform(size=(300, inputs)) < 2 / (inputs + 2)
    assert (pattern_of(matrix)[0].toarray() == matrix).all()


def test_the_evaluations_grow_with_the_log_of_the_inputs():
    slopes = np.kron(np.ones((3, 2)), np.eye(1024)) > 0
    found, evaluations = pattern_of(slopes)
    assert (found.toarray() == slopes).all()
    assert evaluations <= 1 + 2 * 2 * 11


def test_a_dense_pattern_is_given_up_early():
    found, evaluations = pattern_of(np.ones((5, 10_000), bool), most=8)
    assert found is None
    assert evaluations < 50


def test_components_are_numbered_by_their_first_node():
    assert components(6, np.array([4, 1]), np.array([0, 5])).tolist() == [0, 1, 2, 3, 0, 1]
