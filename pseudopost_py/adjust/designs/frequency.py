"""Rows that stand for several identical units."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pseudopost_py.adjust.designs.ids import check_length, numbers
from pseudopost_py.adjust.designs.kernel import Dependence, Kernel, Pieces
from pseudopost_py.errors import InputError
from pseudopost_py.numerics.arrays import Bools


class Frequency(Dependence):
    """Row i stands for `counts[i]` identical, independent units, as in a table of frequencies.

    Its term must be their sum, as `counts[i] * normal_lpdf(y[i] | mu, sigma)` is. The result is
    that of the data written out in full. Sampling weights need `Survey` instead.

    Examples
    --------
    >>> import pseudopost_py as pp
    >>> pp.Frequency([40, 0, 60]).kernel(3).description
    'counts of 100 independent units'
    """

    def __init__(self, counts: ArrayLike) -> None:
        self.counts = numbers(counts, "counts")
        if (wrong := np.atleast_1d((self.counts < 0) | (self.counts % 1 != 0))).any():
            raise InputError(
                f"`counts` must be whole numbers, 0 or more, but row {wrong.argmax() + 1} has "
                f"{self.counts.flat[wrong.argmax()]:g}. For sampling weights, use `Survey`."
            )

    def kernel(self, units: int) -> Kernel:
        """A total x of f equal contributions enters the meat as f (x / f)(x / f)ᵀ."""
        check_length(self.counts, units, "counts")
        if self.counts.sum() < 2:
            raise InputError("`counts` add up to fewer than two units.")
        copies = np.maximum(self.counts, 1)
        weigh = partial(np.multiply, 1 / copies[:, None])
        description = f"counts of {self.counts.sum():.0f} independent {{unit}}s"
        return Kernel(weigh, description, "units", np.inf, [Pieces(None, 1.0, copies)], self.counts)

    def of_some_rows(self, kept: Bools) -> Kernel:
        check_length(self.counts, len(kept), "counts")
        return Frequency(self.counts[kept]).kernel(int(kept.sum()))
