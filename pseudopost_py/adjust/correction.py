"""What a design's plain variance xᵀ W x lacks in a small sample, and its degrees of freedom.

| Design | The `se` gains | The interval's `df` |
|---|---|---|
| units, clusters | the jackknife or CR2 of `numerics.leverage` | each quantity's own |
| survey | nothing, so that it is R's; the interval follows the jackknife where that is wider | |
| replicate weights | each replicate's refit, or else one Newton step toward it | the lesser |
| cosines | the series' persistence | the number of cosines |
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.curvature import Division, Matrices, Scalars, matrices
from pseudopost_py.adjust.designs.kernel import Kernel, Pieces, Replicates
from pseudopost_py.adjust.estimate import Estimate, Hessian
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.numerics import leverage
from pseudopost_py.numerics.arrays import Floats
from pseudopost_py.numerics.leverage import Curvatures, PiecewiseVariance
from pseudopost_py.numerics.long_run import persistent_cosines, persistent_covariance

_REPLICATES = -1  # in place of a way of clustering, which count from 0


class Gain(NamedTuple):
    """For each quantity: what its variance gains, and its degrees of freedom."""

    variance: Floats
    df: Floats


class Corrected(NamedTuple):
    """The gain for the `se`, and another that the interval follows if it is wider.

    `support` is the degrees of freedom that the pieces have for a quantity, and `decided` the share
    of its information that single pieces hold alone, whatever correction was asked for.
    """

    se: Gain
    interval: Gain
    support: Floats
    decided: Floats


class Leverages:
    """The curvatures of a design's pieces, each measured once."""

    def __init__(self, evidence: Evidence, design: Kernel) -> None:
        self.evidence, self.design = evidence, design
        self._matrices: dict[tuple[int, str], Matrices | None] = {}
        self._whitened: dict[tuple[int, str], Curvatures] = {}
        self._scalars: dict[int, Scalars] = {}

    def _division(self, way: int) -> Division:
        replicates = self.design.replicates
        return replicates if replicates and way == _REPLICATES else self.design.pieces[way]

    def matrices(self, way: int, hessian: Hessian | None) -> Matrices | None:
        if (key := (way, hessian.name if hessian else "")) not in self._matrices:
            self._matrices[key] = matrices(self.evidence, self.design, self._division(way), hessian)
        return self._matrices[key]

    def whitened(self, way: int, hessian: Hessian | None) -> Curvatures | None:
        key, found = (way, hessian.name if hessian else ""), self.matrices(way, hessian)
        if found and key not in self._whitened:
            copies = self.design.pieces[way].copies
            self._whitened[key] = Curvatures(found.pieces, found.total, copies)
        return self._whitened.get(key)

    def scalars(self, way: int) -> Scalars:
        if way not in self._scalars:
            self._scalars[way] = Scalars(self.evidence, self.design, self._division(way))
        return self._scalars[way]

    @cached_property
    def most_df(self) -> float:
        """The df of the clusters whose units vary at all, if those are the minority.

        Where all events are in two clusters, the model's curvature still spreads over them all.
        """
        squares, most = (self.evidence.influence**2).sum(axis=1), np.inf
        shares = np.column_stack([squares / (squares.sum() or 1), self.design.shares(len(squares))])
        for pieces in (each for each in self.design.pieces if each.codes is not None):
            own, expected = pieces.totals(shares).T
            active = int(np.sum(own > limits.SILENT * expected))
            # A lone outlier also dwarfs the other clusters, but leaves them their information.
            spread = shares[:, 0].max() < limits.ONE_UNIT / max(active, 1)
            if spread and 2 * active <= np.count_nonzero(expected):
                most = min(most, max(1.0, 1 / float(own @ own) - 1))
        return most

    @property
    def resolution(self) -> float:
        """The most leverage that Monte Carlo noise may have hidden in what was measured."""
        of_matrices = (each.resolution for each in self._matrices.values() if each)
        return max([0.0, *of_matrices, *(each.resolution for each in self._scalars.values())])


class Correction:
    """One estimate's correction. `keeps_se` says that R prints an `se`, which is to stand.

    `asked` is one of `methods.CORRECTIONS`, or None to leave the estimate as it is. `refits` are
    the coordinates' shifts under replicate weights, if they are known. `is_rough` becomes true once
    a stand-in for those, or for the curvatures, has been used where it matters.
    """

    def __init__(
        self,
        leverages: Leverages,
        kernel: Kernel,
        estimate: Estimate,
        asked: str | None,
        keeps_se: bool,
        refits: Floats | None = None,
    ) -> None:
        self.leverages, self.kernel = leverages, kernel
        self.estimate, self.refits = estimate, refits
        self.power = 0.5 if asked == "CR2" else 1.0
        by_default_none = (kernel.kind, asked) == ("uncorrected", "auto")
        self.is_wanted = asked not in ("CR1", None) and not by_default_none
        self.keeps_se = asked == "auto" and (keeps_se or kernel.kind == "survey")
        self.is_rough = False
        # Where every row is flagged there is nothing to correct, and curvatures would be noise.
        evidence = leverages.evidence
        self._is_void = asked is None or bool(evidence.conditional_on or evidence.scale.doubt)

    @property
    def follows_leverage(self) -> bool:
        """Whether each quantity's df comes from its pieces, and not from the design alone."""
        return self.is_wanted and self.kernel.kind not in ("lags", "cosines")

    @cached_property
    def _influence(self) -> Floats:
        return self.kernel.centred(self.estimate.influence)

    @property
    def _has_matrices(self) -> bool:
        """Matrices from the draws are in the coordinates, which a sandwich's frame may not be."""
        return bool(self.estimate.hessian) or self.estimate.in_coordinates

    def _curvatures(self, way: int) -> Curvatures | None:
        return self.leverages.whitened(way, self.estimate.hessian) if self._has_matrices else None

    def piecewise(
        self, x: Floats, influence: Floats, loadings: Floats | None
    ) -> list[PiecewiseVariance]:
        """Return the correction by each way's pieces; the arguments are those of `of`."""
        found = []
        for way, pieces in enumerate(self.kernel.pieces):
            if loadings is not None and (curvatures := self._curvatures(way)):
                totals = pieces.totals(self._influence)
                found.append(curvatures.variances(totals, loadings, self.power))
            else:
                scalars = self.leverages.scalars(way)
                if loadings is not None and pieces.codes is not None and self.is_wanted:
                    crowded = len(loadings) > limits.CROWDED * (pieces.codes.max() + 1)
                    exempt = self.kernel.kind == "cosines" or self.refits is not None
                    self.is_rough |= bool(crowded and not exempt)
                measured = pieces.totals(influence), scalars.shares(x), scalars.leverage
                found.append(leverage.scalar_variances(*measured, pieces.copies, self.power))
        return found

    def of(self, x: Floats, influence: Floats, loadings: Floats | None) -> Corrected:
        """Correct centred columns x, which have these (units, k) influences.

        `loadings` (d, k) say how they follow from the estimate's coordinates, if they do.
        """
        kernel, zeros = self.kernel, np.zeros(x.shape[1])
        nothing = Gain(zeros, zeros + kernel.df)
        if self._is_void:
            return Corrected(nothing, nothing, zeros + np.inf, zeros)
        influence = kernel.centred(influence)
        plain = np.einsum("ik,ik->k", influence, kernel.apply(influence))
        ways = self.piecewise(x, influence, loadings)
        support = np.min([way.df for way in ways], axis=0)
        if kernel.kind != "cosines":
            support = np.minimum(support, self.leverages.most_df)
        decided = np.max([way.decided for way in ways], axis=0)
        df = np.minimum(support, kernel.df) if self.is_wanted else nothing.df
        before = [_sum_of_squares(pieces, influence) for pieces in kernel.pieces]
        ratio = ways[0].variance / np.where(before[0] > 0, before[0], np.inf)
        se = interval = Gain(plain * (ratio - 1), df)
        if kernel.replicates:
            refitted = self._refitted(kernel.replicates, influence, loadings)
            se = interval = Gain(refitted - plain, df)
            changed = refitted > (1 + limits.ROUGH_STEP) ** 2 * plain
            self.is_rough |= self.refits is None and bool((changed & (plain > 0)).any())
        elif kernel.kind == "cosines":
            # Cosines miss what a short episode decides, since its scores cancel within it.
            brief = (support < limits.FAR_FEWER * kernel.df) & self.is_wanted
            persistent = (persistent_cosines(influence, int(kernel.df)) ** 2).sum(axis=0)
            persistent *= np.where(brief, np.maximum(ratio, 1), 1)
            se = interval = Gain(persistent - plain, np.where(brief, support, kernel.df))
        elif kernel.kind == "lags" or not self.is_wanted:
            se = interval = nothing
        elif self.keeps_se:
            se = nothing
        elif len(ways) > 1:
            # Inclusion and exclusion can fall below one way alone (MacKinnon, Nielsen & Webb 2024).
            each = np.array([way.variance for way in ways])
            se, interval = Gain((each - before).sum(axis=0), df), Gain(each.max(axis=0) - plain, df)
        return Corrected(se, interval, support, decided)

    def _refitted(
        self, replicates: Replicates, influence: Floats, loadings: Floats | None
    ) -> Floats:
        if loadings is not None:
            variance: Floats = replicates.factors @ (self._shifts @ loadings) ** 2
            return variance
        changes = self.leverages.scalars(_REPLICATES).leverage
        rough: Floats = (
            replicates.factors @ leverage.scalar_steps(changes, replicates.totals(influence)) ** 2
        )
        return rough

    @cached_property
    def _shifts(self) -> Floats:
        """How far each replicate moves the estimate's coordinates."""
        assert self.kernel.replicates is not None
        if self.refits is not None:
            return self.refits
        first_order = self.kernel.replicates.totals(self._influence)
        if self._has_matrices and (
            found := self.leverages.matrices(_REPLICATES, self.estimate.hessian)
        ):
            return leverage.newton_steps(found.pieces, found.total, first_order)
        return leverage.scalar_steps(self.leverages.scalars(_REPLICATES).leverage, first_order)

    def matrix(self) -> Floats | float:
        """Return what the covariance gains, which `of` gives to within a few percent."""
        kernel, influence = self.kernel, self._influence
        if self._is_void:
            return 0.0
        if kernel.replicates:
            shifts = self._shifts
            refitted: Floats = (shifts.T * kernel.replicates.factors) @ shifts - kernel.meat(
                influence
            )
            return refitted
        if kernel.kind == "cosines":
            return persistent_covariance(influence, int(kernel.df)) - kernel.meat(influence)
        if kernel.kind in ("lags", "survey") or self.keeps_se or not self.is_wanted:
            return 0.0
        gain = np.zeros_like(self.estimate.covariance)
        for way, pieces in enumerate(kernel.pieces):
            totals = pieces.totals(influence)
            if curvatures := self._curvatures(way):
                gain += curvatures.covariance(totals, self.power)
            else:
                measured = self.leverages.scalars(way).leverage
                gain += leverage.scalar_covariance(totals, measured, pieces.copies, self.power)
            gain -= pieces.factor * (totals.T / pieces.copies) @ totals
        return gain


def _sum_of_squares(pieces: Pieces, influence: Floats) -> Floats:
    squares: Floats = pieces.factor * (pieces.totals(influence).T ** 2 / pieces.copies).sum(axis=1)
    return squares
