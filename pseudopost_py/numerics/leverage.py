"""Small-sample corrections of a sandwich variance, and its degrees of freedom.

Whiten so that the total curvature is I. Piece g, a cluster or a unit, has score s_g and curvature
H_g. The fit has moved toward the piece, so s_g is too small, by the factor I − H_g. For a quantity
with gradient a, let

    b_g = (I − H_g)^(−p) a,    c_g = H_g b_g,    Ω = diag(b_g·c_g) − [c_g·c_h].

If the model is right, Σ (b_g·s_g)² is a quadratic form with matrix Ω. Dividing by tr Ω / Σ aᵀH_g a
makes it unbiased, and Satterthwaite's degrees of freedom are (tr Ω)² / tr Ω². The power p = ½ is
CR2 (Bell & McCaffrey 2002), and p = 1 the jackknife (Hansen 2025).
"""

from typing import NamedTuple

import numpy as np

from pseudopost_py.numerics.arrays import VALUES_AT_ONCE, Floats
from pseudopost_py.numerics.maps import matrix_function

# Past this leverage one piece decides a direction alone. Its score there is nil but for noise,
# which 1 / (1 − leverage) would magnify, so the other pieces stand in for it.
DECIDES = 0.98
_NEARLY_ALL = 0.8  # One treated cluster among five or more has this share of the information.
_TINY = np.finfo(float).tiny


class PiecewiseVariance(NamedTuple):
    """For each of k quantities: the corrected variance and its degrees of freedom.

    `decided` is the share of its information that lies in directions which one piece decides, and
    `shares` (pieces, k) are the diagonal of Ω over its trace. `scaling` is what the variance was
    divided by.
    """

    variance: Floats
    df: Floats
    decided: Floats
    shares: Floats
    scaling: Floats


def _inflation(leverage: Floats, power: float) -> Floats:
    return np.where(leverage > DECIDES, 0, (1 - np.minimum(leverage, DECIDES)) ** -power)


def _satterthwaite(
    squares: Floats, diagonal: Floats, off: Floats, whole: Floats, decided: Floats, copies: Floats
) -> PiecewiseVariance:
    """`diagonal` is Ω's, `off` its other entries' sum of squares, and `whole` is Σ aᵀH_g a."""
    trace = (copies * diagonal).sum(axis=0) + _TINY
    df = trace**2 / ((copies * diagonal**2).sum(axis=0) + np.maximum(off, 0) + _TINY)
    has_residual = trace > 1e-9 * whole
    target = np.where(has_residual, whole, 0)
    variance = squares * target / trace
    whole = whole + _TINY
    return PiecewiseVariance(
        variance, np.maximum(df, 1), decided / whole, diagonal / trace, trace / whole
    )


class Curvatures:
    """The correction from each piece's (d, d) curvature, in coordinates where `total` is the fit's.

    `totals` are the pieces' (G, d) influences, `total`⁻¹ s_g. A piece with several `copies` is the
    sum of that many equal ones. `loadings` (d, k) are the quantities' gradients.
    """

    def __init__(self, pieces: Floats, total: Floats, copies: Floats | float = 1.0) -> None:
        self._copies = np.broadcast_to(copies, len(pieces))[:, None]
        self._root = matrix_function(total, np.sqrt)
        self._inverse_root = np.linalg.inv(self._root)
        white = self._inverse_root @ pieces @ self._inverse_root / self._copies[..., None]
        values, self._vectors = np.linalg.eigh(white)
        self._values = np.maximum(values, 0)

    def _summed(self, values: Floats) -> Floats:
        """Return the sum of the whitened pieces, with other eigenvalues."""
        scaled = self._vectors * (self._copies * values)[:, None]
        return np.tensordot(scaled, self._vectors, ((0, 2), (0, 2)))

    def _scores(self, totals: Floats, power: float) -> Floats:
        """Return (I − H_g)^(−p) s_g, whitened, over the root of its copies."""
        along = ((totals @ self._root)[:, None] @ self._vectors)[:, 0]
        along *= _inflation(self._values, power) / np.sqrt(self._copies)
        scores: Floats = (self._vectors @ along[..., None])[..., 0]
        return scores

    def variances(self, totals: Floats, loadings: Floats, power: float) -> PiecewiseVariance:
        step = max(1, VALUES_AT_ONCE // self._values.size)
        scores, white = self._scores(totals, power), self._inverse_root @ loadings
        parts = [
            self._variances(scores, white[:, at : at + step], power)
            for at in range(0, white.shape[1], step)
        ]
        return PiecewiseVariance(*(np.concatenate(f, axis=-1) for f in zip(*parts, strict=True)))

    def _variances(self, scores: Floats, a: Floats, power: float) -> PiecewiseVariance:
        values, copies, inflation = self._values, self._copies, _inflation(self._values, power)
        along = self._vectors.swapaxes(1, 2) @ a
        weights = [values, values * (values > DECIDES), values * inflation**2]
        weights.append(values * weights[2])
        own, decided, bc, cc = (np.stack(weights, axis=1) @ along**2).swapaxes(0, 1)
        c = self._vectors @ (along * (values * inflation * np.sqrt(copies))[..., None])
        c = np.ascontiguousarray(c.transpose(2, 0, 1))
        gram = c @ c.swapaxes(1, 2) if len(values) < len(a) else c.swapaxes(1, 2) @ c
        off = np.einsum("kij,kij->k", gram, gram) - (copies * cc**2).sum(axis=0)
        whole, decided = (copies * own).sum(axis=0), (copies * decided).sum(axis=0)
        squares = ((scores @ a) ** 2).sum(axis=0)
        return _satterthwaite(squares, bc - cc, off, whole, decided, copies)

    def covariance(self, totals: Floats, power: float) -> Floats:
        """Return the matrix that is unbiased for all quantities at once.

        tr Ω is aᵀ Q a for one matrix Q, so the scores are divided by its root.
        """
        values = self._values
        excess = self._summed(values * ((1 - values) * _inflation(values, power) ** 2 - 1))
        scaling = matrix_function(
            np.eye(len(excess)) + excess, lambda q: np.maximum(q, 1 - DECIDES) ** -0.5
        )
        influences = self._scores(totals, power) @ scaling @ self._inverse_root
        covariance: Floats = influences.T @ influences
        return covariance


def scalar_variances(
    totals: Floats, shares: Floats, leverage: Floats, copies: Floats | float, power: float
) -> PiecewiseVariance:
    """Return the correction with each H_g taken as one number, where matrices cannot be had.

    `totals` are the pieces' (G, k) influences and `shares` their aᵀH_g a, which sum to one.
    `leverage` is the Rayleigh quotient of H_g at s_g. The variance is exact if H_g has rank one, as
    a row of a GLM has, or is a multiple of I.
    """
    copies = np.broadcast_to(copies, len(totals))[:, None]
    own = shares / copies
    # A piece's leverage on a quantity is at least its share of the information on it.
    leverage = np.maximum(leverage[:, None] / copies, own)
    inflation = _inflation(leverage, power)
    squares = ((totals * inflation) ** 2 / copies).sum(axis=0)
    along = (own * inflation) ** 2  # Of each c_g only the part along a is known.
    off = (copies * along).sum(axis=0) ** 2 - (copies * along**2).sum(axis=0)
    decided = (shares * ((leverage > DECIDES) | (own > _NEARLY_ALL))).sum(axis=0)
    diagonal = own * (1 - leverage) * inflation**2
    return _satterthwaite(squares, diagonal, off, shares.sum(axis=0), decided, copies)


def scalar_covariance(
    totals: Floats, leverage: Floats, copies: Floats | float, power: float
) -> Floats:
    """Return the matrix to go with `scalar_variances`, up to its scaling."""
    weights = _inflation(leverage / copies, power) / np.sqrt(copies)
    influences = totals * weights[:, None]
    covariance: Floats = influences.T @ influences
    return covariance


def newton_steps(changes: Floats, total: Floats, first_order: Floats) -> Floats:
    """Return each replicate's (R, d) shift, from its `changes` to the curvature `total`.

    `first_order` are the shifts that the unchanged curvature would give.
    """
    root = matrix_function(total, np.sqrt)
    inverse_root = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse_root @ changes @ inverse_root)
    along = ((first_order @ root)[:, None] @ vectors)[:, 0] * _inflation(-values, 1)
    steps: Floats = (vectors @ along[..., None])[..., 0] @ inverse_root
    return steps


def scalar_steps(changes: Floats, first_order: Floats) -> Floats:
    """Return the same, with each change of curvature taken as one number."""
    return first_order * _inflation(-changes, 1)[:, None]
