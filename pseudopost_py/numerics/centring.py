"""Partial non-centring (Papaspiliopoulos, Roberts & Sköld 2007), which straightens a funnel.

An effect a ~ normal(m, τ) is sampled as w = (a − m) / τᶜ. The power c is near 1 if the data say
little about a, and near 0 if they fix it. It is a change of variables, so any c is exact.
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import Bools, Floats, Ints


class NonCentring(NamedTuple):
    """The coordinates of the `effects` and of their `hyperparameters` h.

    Attributes
    ----------
    locations, powers
        (effects, hyperparameters) matrices: m = locations · h, and log τᶜ = powers · h.
    is_scale
        Which entries of `powers` belong to an effect's own log sd.
    """

    effects: Ints
    hyperparameters: Ints
    locations: Floats
    is_scale: Bools
    powers: Floats

    def forward(self, u: Floats) -> Floats:
        """Return (..., d) points with w in place of the effects."""
        h, w = u[..., self.hyperparameters], u.copy()
        w[..., self.effects] = (u[..., self.effects] - h @ self.locations.T) / self._scales(h)
        return w

    def back(self, w: Floats) -> Floats:
        h, u = w[..., self.hyperparameters], w.copy()
        u[..., self.effects] = w[..., self.effects] * self._scales(h) + h @ self.locations.T
        return u

    def _scales(self, h: Floats) -> Floats:
        scales: Floats = np.exp(h @ self.powers.T)
        return scales

    def fitted(self, u: Floats) -> NonCentring:
        """Choose each c as the slope of log |a − m| on log τ over (draws, d) points."""
        h, powers = u[:, self.hyperparameters], np.zeros_like(self.powers)
        distances = np.abs(u[:, self.effects] - h @ self.locations.T)
        logs = np.log(distances + np.finfo(float).tiny)
        patterns, which = np.unique(self.is_scale, axis=0, return_inverse=True)
        for number, scales in enumerate(patterns):
            own, design = which.ravel() == number, h[:, scales] - h[:, scales].mean(axis=0)
            powers[np.ix_(own, scales)] = np.linalg.lstsq(design, logs[:, own], rcond=None)[0].T
        return self._replace(powers=powers.clip(0, 1))
