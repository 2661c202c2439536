"""Measure each piece's curvature H_g, the negative Hessian of its share of the log-likelihood.

Matrices come from differences of the model's terms or, which needs no model and no smoothness,
from regressing each piece's draws on a quadratic. Where they would cost too much or be too noisy,
each piece gets one number from the draws.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.designs.kernel import Kernel, Pieces, Replicates
from pseudopost_py.adjust.estimate import Hessian
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.coordinates import have_two_modes
from pseudopost_py.numerics.derivatives import VALUES_STEP, second_differences
from pseudopost_py.numerics.maps import matrix_function, positive_part
from pseudopost_py.numerics.regression import standardised

Division = Pieces | Replicates


class Matrices(NamedTuple):
    """The (G, d, d) curvatures, and that of the whole fit.

    `resolution` is the leverage that Monte Carlo noise could hide.
    """

    pieces: Floats
    total: Floats
    resolution: float = 0.0


def matrices(
    evidence: Evidence, kernel: Kernel, division: Division, hessian: Hessian | None
) -> Matrices | None:
    """Return the curvatures at a bread's `hessian`, or else averaged over the posterior."""
    fit, straight = evidence.fit, None if hessian else evidence.straightened
    coordinates = straight or evidence.coordinates
    expected = _expected_shares(evidence, kernel, division)
    size = len(hessian.point) if hessian else coordinates.z.shape[1]
    single = isinstance(division, Pieces) and division.codes is None
    room = limits.MOST_CURVATURES_OF_UNITS if single else limits.MOST_CURVATURES
    if not 0 < len(expected) * size**2 <= room:
        return None
    if evidence.curvatures is not None:
        known = evidence.curvatures
        pieces = division.totals(known.reshape(len(known), -1)).reshape(-1, size, size)
        return Matrices(pieces, np.eye(size) if evidence.has_crossing_effects else _whole(known))
    if evidence.effects:
        return None
    if not hessian and fit.joint and _has_several_modes(evidence):
        return None  # No one quadratic fits several modes.
    coefficients = (size + 1) * (size + 2) // 2
    most = min(limits.MOST_COEFFICIENTS, len(fit.draws) / limits.DRAWS_PER_COEFFICIENT)
    if not hessian and coefficients <= most:
        found, noise = _by_regression(evidence, division, coordinates.z, coefficients)
        axes = coordinates.axes
    elif size <= limits.MOST_DIFFERENCED and fit.units and (hessian or fit.joint) and not straight:
        found, noise, axes = _by_differences(evidence, division, hessian), None, fit.frame.basis.T
    else:
        return None
    if not all(np.isfinite(each).all() for each in found):
        return None
    covariance = np.linalg.inv(hessian.curvature) if hessian else np.eye(size)
    information = _expected_information(*found, axes, covariance, len(expected))
    pieces, buckets = np.split(information, [len(expected)])
    resolution = 0.0
    if noise is not None:
        noise = noise[: len(expected)] * (1 + 4 * np.sqrt(2 / (coefficients - size - 1)))
        usual = expected[:, None, None] * np.eye(size)
        kept = _garrote(((pieces - usual) ** 2).sum(axis=(1, 2)), noise)[:, None, None]
        if isinstance(division, Pieces):
            rest = positive_part(np.eye(size) - (kept * pieces).sum(axis=0))
            usual = _among_the_unclear(expected[:, None, None], kept) * rest
        pieces, resolution = kept * pieces + (1 - kept) * usual, noise.max() ** 0.5
    if hessian:
        return Matrices(pieces, hessian.curvature)
    total = _whole(pieces if isinstance(division, Pieces) else buckets)
    if straight:
        # The units move z only through its regression on the straight coordinates y, z ≈ Lᵀ y.
        back = np.linalg.inv(straight.loadings(evidence.coordinates.z))
        pieces, total = back @ pieces @ back.T, back @ total @ back.T
    return Matrices(pieces, total, resolution)


def _has_several_modes(evidence: Evidence) -> bool:
    """The mean draw lies off a curved ridge too, so there it does not show a valley."""
    if straight := evidence.straightened:
        return bool(have_two_modes(straight.z @ straight.axes).any())
    return not evidence.fit.mean_is_typical


def _whole(parts: Floats) -> Floats:
    """Return the fit's curvature, which in white coordinates is I but for noise and the prior.

    Taking the parts' own sum cancels the noise, except along directions that the prior decides.
    """
    return matrix_function(parts.sum(axis=0), lambda v: np.maximum(v, 1 - limits.PRIOR_SHARE))


def _expected_shares(evidence: Evidence, kernel: Kernel, division: Division) -> Floats:
    """Return each piece's curvature, as a multiple of I, if all units were alike."""
    return division.totals(kernel.shares(evidence.fit.log_lik.units)[:, None])[:, 0]


def _garrote(squared_gap: Floats, noise: Floats) -> Floats:
    """Return the share of a gap to keep: none if noise explains it, and soon nearly all.

    This is Breiman's (1995) garrote with a higher power, which biases large gaps less.
    """
    kept: Floats = 1 - (noise / np.maximum(squared_gap, noise + np.finfo(float).tiny)) ** 2
    return kept


def _among_the_unclear(expected: Floats, kept: Floats) -> Floats:
    """Share out, by size, the information that clearly measured pieces do not account for.

    Noise is no reason to take a control cluster for a treated one. The shares are capped at twice
    the expected, so that the one unclear piece does not inherit what the prior holds.
    """
    unclear = ((1 - kept) * expected).sum(axis=0)
    shares: Floats = expected / np.maximum(unclear, 1 / 2)
    return shares


def _with_buckets(division: Division, values: Floats) -> Floats:
    """Sum (rows, units) values by piece, and then by interleaved buckets of units."""
    count = limits.BUCKETS_FOR_DISPERSION
    buckets = values[:, :count].copy()
    whole = values.shape[1] // count * count
    if whole:
        buckets = values[:, :whole].reshape(len(values), -1, count).sum(axis=1)
        buckets[:, : values.shape[1] - whole] += values[:, whole:]
    return np.hstack([division.totals(values.T).T, buckets])


def _by_differences(
    evidence: Evidence, division: Division, hessian: Hessian | None
) -> tuple[Floats, Floats]:
    """Return scores and curvatures. Without a bread, long steps average over the posterior."""
    frame, units, factor = evidence.fit.frame, evidence.fit.units, evidence.scale.value
    assert units is not None

    def totals(z: Floats) -> Floats:
        return factor * _with_buckets(division, units.at(frame.unconstrained(z)))

    point, step = (hessian.point, VALUES_STEP) if hessian else (frame.origin, 1.0)
    slopes, second = second_differences(totals, point, step, units.rows_at_once)
    return slopes.T, -second.transpose(2, 0, 1)


def _by_regression(
    evidence: Evidence, division: Division, z: Floats, coefficients: int
) -> tuple[tuple[Floats, Floats], Floats]:
    """Return scores and curvatures, and the expected sum of squares of each curvature's noise."""
    log_lik = evidence.fit.log_lik
    size, every = z.shape[1], _stride(evidence, 3 * coefficients)
    z, (j, k) = z[::every], np.triu_indices(size)
    features = np.column_stack([np.ones(len(z)), z, z[:, j] * z[:, k] / (1 + (j == k))])
    mean = _with_buckets(division, log_lik.outline.mean[None])
    products, squares = np.zeros((coefficients, mean.shape[1])), np.zeros(mean.shape[1])
    for rows, block in log_lik.thinned(every):
        totals = evidence.scale.value * (_with_buckets(division, block) - mean)
        products += features[rows].T @ totals
        squares += np.einsum("sg,sg->g", totals, totals)
    gram = features.T @ features
    inverse = np.linalg.inv(gram + 1e-10 * np.diag(np.diag(gram)))  # Draws may repeat.
    fitted = inverse @ products
    curvatures = np.empty((len(squares), size, size))
    curvatures[:, j, k] = curvatures[:, k, j] = -fitted[size + 1 :].T
    left = np.maximum(squares - (fitted * products).sum(axis=0), 0) / (len(z) - coefficients)
    gain = np.diag(inverse)[size + 1 :] @ (2 - (j == k)) * _correlation_time(evidence, every)
    return (fitted[1 : size + 1].T, curvatures), left * gain


def _stride(evidence: Evidence, needed: int = 0) -> int:
    """Thin the draws of a large `log_lik`, since curvatures need far fewer than influences do."""
    log_lik = evidence.fit.log_lik
    wanted = max(needed, limits.FEWEST_FOR_CURVATURE, limits.CURVATURE_VALUES // log_lik.units)
    return max(1, log_lik.draws // wanted)


def _correlation_time(evidence: Evidence, every: int) -> float:
    return max(1.0, evidence.fit.log_lik.correlation_time / every)


def _expected_information(
    scores: Floats, curvatures: Floats, axes: Floats, covariance: Floats, pieces: int
) -> Floats:
    """Take out the part of a dispersion's cross-derivatives that is a multiple of the score.

    A dispersion, such as a normal's σ, multiplies the other parameters' scores. Their observed
    cross-derivative is then the score itself, with mean zero, and would pass for leverage. The
    buckets that follow the `pieces` show where that is so.
    """
    natural, metric = np.linalg.inv(axes), axes.T @ covariance @ axes
    scores, curvatures = scores @ natural.T, natural @ curvatures @ natural.T
    orthogonal = np.diag(metric) * np.diag(np.linalg.inv(metric)) < limits.ORTHOGONAL
    for k in np.flatnonzero(orthogonal):
        others = np.arange(len(axes)) != k
        s, h = scores[pieces:] * others, curvatures[pieces:, k] * others
        ss, sh, hh = (((a @ metric) * b).sum(axis=1) for a, b in ((s, s), (s, h), (h, h)))
        # Signs keep one outlying bucket from making the fit look good.
        agreeing, moving = np.sum(sh * sh.sum() > 0), max(np.sum(ss > 0), limits.FEWEST_BUCKETS)
        fits = sh.sum() ** 2 > limits.PROPORTIONAL * ss.sum() * hh.sum()
        if fits and agreeing >= limits.PROPORTIONAL * moving:
            curvatures[:, k] -= scores * others * sh.sum() / ss.sum()
            curvatures[:, :, k] = curvatures[:, k]
    expected: Floats = axes @ curvatures @ axes.T
    return expected


class Scalars:
    """One number for each piece, from r_g: its log-likelihood less the part that is linear in z.

    By Stein's identity, vᵀ H_g v = −Cov((v·z)², r_g) for any direction v.
    """

    def __init__(self, evidence: Evidence, kernel: Kernel, division: Division) -> None:
        self.evidence, self.division = evidence, division
        self._expected = _expected_shares(evidence, kernel, division)
        self._z, influence = evidence.coordinates.z, evidence.influence
        if straight := evidence.straightened:
            self._z = straight.z
            influence = evidence.scale.value * evidence.fit.log_lik.covariance(straight.z)
        self._scores, self._every = division.totals(influence), _stride(evidence)
        self._count = -(-evidence.fit.log_lik.draws // self._every)
        self._kept: list[tuple[slice, Floats]] = []
        self._latest: tuple[Floats, Floats] = np.empty(0), np.empty(0)

    @cached_property
    def _negligible(self) -> bool:
        """Var(r_g) is tr(H_g²) / 2, which for single units the first pass has already given."""
        if not isinstance(self.division, Pieces) or self.division.codes is not None:
            return False
        whole = (self.evidence.scale.value * self.evidence.fit.log_lik.outline.sd) ** 2
        return bool(2 * (whole - (self._scores**2).sum(axis=1)).max() < limits.NO_LEVERAGE**2)

    def _residuals(self) -> Iterator[tuple[slice, Floats]]:
        yield from self._kept or ((rows, residual) for rows, _, residual in self._parts())

    def _parts(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield rows of the thinned draws, with each piece's linear part and its residual."""
        log_lik, z = self.evidence.fit.log_lik, self._z[:: self._every]
        for rows, block in log_lik.thinned(self._every):
            totals = self.division.totals((block - log_lik.outline.mean).T).T
            linear = z[rows] @ self._scores.T
            yield rows, linear, self.evidence.scale.value * totals - linear

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Each piece's curvature along its own score, and the variance of such an estimate."""
        if self._negligible:
            return self._expected, np.zeros_like(self._expected)
        means = np.zeros((5, len(self._expected)))
        for rows, linear, residual in self._parts():
            if self._count * len(self._expected) <= 2 * limits.CURVATURE_VALUES:
                self._kept.append((rows, residual))
            linear *= linear
            means[:2] += linear.sum(axis=0), residual.sum(axis=0)
            pairs = (linear, linear), (linear, residual), (residual, residual)
            means[2:] += [np.einsum("sg,sg->g", *pair) for pair in pairs]
        square, residual, fourth, product, variance = means / self._count
        slope = (product - square * residual) / (fourth - square**2 + np.finfo(float).tiny)
        time = _correlation_time(self.evidence, self._every)
        return -2 * square * slope, 2 * time * np.maximum(variance - residual**2, 0) / self._count

    @property
    def _noise(self) -> Floats:
        """The square of what the largest of G normal errors stays below."""
        noise: Floats = 2 * (np.log(len(self._expected)) + 1) * self._moments[1]
        return noise

    @property
    def resolution(self) -> float:
        return float(self._noise.max() ** 0.5)

    @property
    def leverage(self) -> Floats:
        gap = self._moments[0] - self._expected
        return self._expected + gap * _garrote(gap**2, self._noise)

    def shares(self, x: Floats) -> Floats:
        """Return each piece's (G, k) share of the information on centred columns x."""
        expected = self._expected[:, None]
        if self._negligible:
            return np.broadcast_to(expected, (len(expected), x.shape[1]))
        if not np.array_equal(self._latest[0], x):  # Each method asks of the same quantities.
            self._latest = x, self._shares(x)
        return self._latest[1]

    def _shares(self, x: Floats) -> Floats:
        expected = self._expected[:, None]
        noise, q = self._noise[:, None], standardised(x[:: self._every])
        skewness = np.einsum("sk,sk,sk->k", q, q, q) / len(q)
        squares = standardised(q * (q - skewness))  # Free of x itself, in which r_g may be linear.
        shares: Floats = np.zeros((len(expected), x.shape[1]))
        for rows, residual in self._residuals():
            shares -= residual.T @ squares[rows]
        shares = np.maximum(shares * np.sqrt(2) / len(q), 0)
        kept = _garrote((shares - expected) ** 2, noise)
        rest = np.maximum(1 - (kept * shares).sum(axis=0), 0)
        shares = kept * shares + (1 - kept) * _among_the_unclear(expected, kept) * rest
        # What the pieces do not account for, the prior or noise, is spread evenly.
        shares += expected * np.maximum(1 - limits.PRIOR_SHARE - shares.sum(axis=0), 0)
        normalised: Floats = shares / shares.sum(axis=0)
        return normalised
