"""Stein's identities, which tell whether draws are of a given density.

Under any smooth density that vanishes at its edges, the gradient g of its log has E[g] = 0 and
E[g (u − ū)] = −1 in each coordinate. The first checks their place, the second their spread.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.mcmc import mcse_mean


class Stein(NamedTuple):
    """The 2d means that should vanish, those of g first, with their Monte Carlo errors."""

    mean: Floats
    error: Floats

    @classmethod
    def of(cls, slopes: Floats, u: Floats) -> Stein:
        """From (draws, d) gradients at the draws u, which are in the order of their chains."""
        terms = np.hstack([slopes, 1 + slopes * (u - u.mean(axis=0))])
        return cls(terms.mean(axis=0), mcse_mean(terms, [len(terms)]))

    def fails(self, errors: float, slack: Floats | float = 0.0) -> bool:
        """Is any mean further from zero than `slack` plus so many Monte Carlo `errors`?"""
        return bool((np.abs(self.mean) > slack + errors * self.error).any())
