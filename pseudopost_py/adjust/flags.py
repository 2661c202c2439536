"""Which quantities the adjustments cannot speak about, and why."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.estimators import Estimators, Spread
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.mapping import Unbounded
from pseudopost_py.adjust.methods import IJ
from pseudopost_py.errors import listing, option
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Bools, Floats

CONDITIONAL = "log_lik is conditional on random effects: pass model="
ENTANGLED = "log_lik is conditional on random effects that could not be integrated out"
NEAR_BOUND = "near its bound"
ROUGH = "marginal likelihood too rough"
SUSPECT = "log_lik may not be what was fitted: check it, and pass model= or lik_scale="
RANDOM = "random or discrete generated quantity"
RANDOM_EFFECT = "random effect: informed by few units"
PRIOR = "decided mostly by the prior"
FEW_UNITS = "informed by few units"
UNDETERMINED = "not determined by log_lik: random, or decided by the prior"
HEAVY_TAILED = "heavy tails: report the interval, not the mean or SE"
NOT_POSITIVE = "variance estimate not positive"


class Floor(NamedTuple):
    """The least factor on each posterior sd, 0 if there is none, and its degrees of freedom."""

    factor: Floats
    df: Floats


class Guard:
    """The flags of some quantities. Each row's depends on that row and on the fit alone.

    `found` is by the `default` IJ, whichever estimator runs. `covered` marks the quantities that
    follow from the coordinates, and `recomputed` says whether discrete ones can follow too. The
    `unreliable` ones have no usable estimate, not even to widen them.
    """

    def __init__(
        self, default: Estimators, scale: Unbounded, covered: Bools, found: Spread, recomputed: bool
    ) -> None:
        self.default, self.evidence, self.quantities = default, default.evidence, scale.quantities
        self.support, self._is_decided = found.support, found.decided > limits.DECIDED_SHARE
        evidence, quantities = self.evidence, self.quantities
        share, self._share_error = evidence.prior_share(quantities.values)
        self.unreliable = evidence.are_rough(scale.centred)
        self._grouped = evidence.may_be_effects(quantities.names)
        undetermined = self._undetermined(found, scale.variance, covered)
        least_share = share - limits.CLEAR * self._share_error
        reasons: list[tuple[bool | Bools, str]] = [
            (quantities.constant, ""),
            (quantities.random | (quantities.discrete & (not recomputed)), RANDOM),
            (bool(evidence.conditional_on), ENTANGLED if evidence.fit.program else CONDITIONAL),
            (bool(evidence.scale.doubt), SUSPECT),
            (evidence.are_effects(quantities.names), RANDOM_EFFECT),
            ((share > limits.PRIOR_SHARE) & (least_share > limits.SOME_PRIOR_SHARE), PRIOR),
            (evidence.is_marginal and _near_a_bound(scale), NEAR_BOUND),
            (self.unreliable, ROUGH),
            (undetermined & self._grouped, f"{RANDOM_EFFECT}, or not determined by log_lik"),
            (self._on_few_units(found, scale.variance), FEW_UNITS),
            (scale.heavy_tailed & ~covered, HEAVY_TAILED),
            (undetermined, UNDETERMINED),
            (found.plain <= limits.CANCELLED * found.unclustered, NOT_POSITIVE),
        ]
        self.flags = np.array(quantities.inherited or [""] * len(share), dtype=object)
        for applies, reason in reversed(reasons):
            self.flags[np.broadcast_to(applies, len(share))] = reason

    def _on_few_units(self, found: Spread, posterior: Floats) -> Bools:
        """One piece shows no variance at all, and two may well agree by chance.

        The t interval allows for that chance, but an SE far below the others' would still mislead.
        """
        few: Bools = found.support < limits.FEWEST_DF
        if few.any():
            least = limits.IMPLAUSIBLY_SMALL * self._largest_design_effect[0]
            few &= found.interval_variance < least**2 * posterior
        return few | self._is_decided

    def _undetermined(self, found: Spread, posterior: Floats, covered: Bools) -> Bools:
        """An interval may shrink much only if `log_lik` accounts for the quantity's draws.

        This is only a backstop where the model has ruled out random numbers and the prior, or where
        random effects within `log_lik` blur its account of everything.
        """
        evidence, ratio = self.evidence, found.plain / posterior
        ruled_out = evidence.fit.program is not None and self._share_error < limits.PRECISE_SHARE
        backstop = ruled_out or evidence.local
        needed = np.where(self._grouped, limits.EXPLAINED_OF_AN_EFFECT, limits.EXPLAINED)
        free = limits.FREE_SHRINKAGE_IF_RULED_OUT if backstop else limits.FREE_SHRINKAGE
        doubtful: Bools = ((ratio < free) & ~self._moved_by_units(found, posterior)) | self._grouped
        doubtful &= (found.explained < needed) & ~self.quantities.constant
        if doubtful.any():
            explained = evidence.sketch.r_squared(self.quantities.values[:, doubtful])
            doubtful[doubtful] = explained < needed[doubtful]
        # A quantity at a turning point, as a square is near zero, has no influence to first order.
        turning = ~covered & (found.explained < 1 - limits.EXPLAINED) & (ratio < free)
        return doubtful | turning

    def _moved_by_units(self, found: Spread, posterior: Floats) -> Bools:
        """Units move these as much as any parameter, so it is the design that shrinks them."""
        influence = self.evidence.influence
        usual = float(np.sum(influence**2)) / max(1, influence.shape[1])
        moved: Bools = found.unclustered > limits.FREE_SHRINKAGE * max(1, usual) * posterior
        return moved & (self.default.design.kind != "units")

    def floor(self, flags: NDArray[np.object_]) -> Floor:
        """Return the posterior sd for flagged rows, or a borrowed SE where theirs says nothing."""
        factor, df = (flags != "").astype(float), np.full(len(flags), np.inf)
        if (few := flags == FEW_UNITS).any():
            factor[few], df[few] = self._largest_design_effect
            # Pieces that merely agree may still vary more than the others, and have their own df.
            df = np.where(few & ~self._is_decided, np.minimum(df, self.support), df)
        if (wild := flags == HEAVY_TAILED).any():
            largest, df[wild] = self._largest_design_effect
            factor[wild] = max(1, largest)
        return Floor(factor, df)

    @cached_property
    def _largest_design_effect(self) -> tuple[float, float]:
        """The largest ratio of SE to posterior sd among sound parameters, and its df.

        Unlike the posterior sd, that allows for clustering and for the scale of any weights. A
        parameter that one piece only partly decides lends the ratio of its remainder.
        """
        z, axes = self.evidence.coordinates
        if not len(axes):
            return 1.0, np.inf
        found, x = self.default.of_axes(IJ), z @ axes
        ratio = np.sqrt(np.maximum(found.interval_variance, 0) / x.var(axis=0, ddof=1))
        sound = (found.support >= limits.FEWEST_DF) & (found.decided < 1 - limits.LEAST_REMAINDER)
        sound &= (ratio > 1) | (self.evidence.sketch.r_squared(x) > limits.EXPLAINED)
        sound &= self.evidence.prior_share(x)[0] < limits.PRIOR_SHARE
        if not sound.any():
            return 1.0, np.inf
        best = np.argmax(ratio * sound)
        # Without weights, a ratio a little below 1 is noise or the prior.
        is_noise = ratio[best] > limits.FREE_SHRINKAGE and self.default.design.kind != "survey"
        return max(float(ratio[best]), float(is_noise)), float(found.interval_df[best])


def _near_a_bound(scale: Unbounded) -> Bools:
    """A posterior that is piled against a bound, as a group sd's may be at 0, hardly moves.

    Its mean is then stable because it is biased, and a narrow interval would exclude the bound.
    """
    values = scale.quantities.values
    room = np.abs(values.mean(axis=0) - scale.bounds).min(axis=0)
    near: Bools = room < limits.NEAR_BOUND * values.std(axis=0)
    return near


def flag_finding(flag: str, names: Iterable[str]) -> Finding:
    """Say what was done with the quantities that have one flag."""
    which = f"({flag}): {listing(names, 6)}."
    if flag != FEW_UNITS:
        return warning("flagged", f"Kept at least their posterior spread {which}")
    advice = (
        "One or two units or clusters cannot show a variance, so they are taken to vary as the "
        "others do. Say so when you report these; the posterior interval is no safer."
    )
    return warning("flagged", f"Given at least the other parameters' design effect {which}", advice)


def evidence_findings(evidence: Evidence) -> list[Finding]:
    """Explain the flags that concern the whole fit."""
    name, found = evidence.fit.log_lik.name, []
    if effects := evidence.conditional_on:
        units = "The likelihood" if evidence.fit.is_derived else f"`{name}`"
        text = (
            f"{units} is conditional on the random effects {listing(effects)}, which makes "
            "adjusted SEs of global parameters far too small, so each row keeps at least its "
            "posterior spread."
        )
        advice = f"Pass {option('model')} and {option('data')}, and they are integrated out."
        if evidence.fit.program:
            advice = f"They could not be integrated out: {evidence.not_integrated.rstrip('.')}."
        found.append(warning("conditional_log_lik", text, advice))
    if doubt := evidence.scale.doubt:
        checked = f"{option('model')} and {option('data')} to have it checked, or "
        text = (
            f"`{name}` may not be what was fitted: {doubt}. Every row keeps at least its posterior "
            "spread."
        )
        advice = (
            "If it leaves out weights or terms, correct it. Otherwise pass "
            f"{'' if evidence.fit.program else checked}{option('lik_scale')} with the factor that "
            "multiplies it in the target."
        )
        found.append(warning("suspect_log_lik", text, advice))
    return found
