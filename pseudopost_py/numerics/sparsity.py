"""Which outputs of a function depend on which of its inputs, from few evaluations."""

from collections.abc import Callable

import numpy as np
lazy from scipy.sparse import csr_array, tril
lazy from scipy.sparse.csgraph import connected_components

from pseudopost_py.numerics.arrays import Bools, Ints


def incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    """Return the sparse matrix that counts each (row, column) pair."""
    return csr_array((np.ones(len(rows)), (rows, columns)), shape)


def sparsity(changed: Callable[[Bools], Bools], inputs: int, most: int) -> csr_array | None:
    """Return the (outputs, inputs) pattern, or None if an output depends on over `most` inputs.

    `changed` moves the inputs that each row of its argument marks, and says which outputs then
    differ. Blocks of inputs are halved until each is one input. Blocks that share no output are
    tested together, so n inputs, k to an output, take about 2 k log₂ n rows.
    """
    (moves,) = changed(np.ones((1, inputs), bool))
    output, block = np.flatnonzero(moves), np.zeros(moves.sum(), np.intp)
    for level in reversed(range((inputs - 1).bit_length())):
        halves = np.arange(inputs) >> level
        colour = _colours(incidence(output, block, (len(moves), int(halves[-1]) // 2 + 1)))
        tests = 2 * colour[halves // 2] + halves % 2
        differs = changed(tests == np.arange(2 * colour.max() + 2)[:, None])
        output, block = np.tile(output, 2), np.r_[2 * block, 2 * block + 1]
        kept = differs[2 * colour[block // 2] + block % 2, output] & (block <= halves[-1])
        output, block = output[kept], block[kept]
        if np.bincount(output, minlength=1).max() > most:
            return None
    return incidence(output, block, (len(moves), inputs))


def _colours(pattern: csr_array) -> Ints:
    """Colour the columns greedily, so that no two of one colour share a row."""
    earlier = tril(pattern.T @ pattern, -1, "csr")
    starts, neighbours = earlier.indptr.tolist(), earlier.indices.tolist()
    colour = [0] * pattern.shape[1]
    for column in np.flatnonzero(np.diff(starts)).tolist():
        taken = {colour[other] for other in neighbours[starts[column] : starts[column + 1]]}
        colour[column] = next(free for free in range(len(taken) + 1) if free not in taken)
    return np.array(colour)


def components(count: int, first: Ints, second: Ints) -> Ints:
    """Number the connected components of a graph with these edges, in order of their first node."""
    labels: Ints = connected_components(incidence(first, second, (count, count)), directed=False)[1]
    return labels.astype(np.intp)
