"""Which quantities the adjustments cannot speak about, and why."""

import numpy as np

from pseudopost_py.adjust import thresholds as limits
from pseudopost_py.adjust.estimate import Variances
from pseudopost_py.adjust.evidence import Evidence
from pseudopost_py.adjust.quantities import Quantities
from pseudopost_py.errors import listing, option
from pseudopost_py.findings import Finding, warning
from pseudopost_py.numerics.arrays import Bools, Floats

CONDITIONAL = "log_lik is conditional on random effects: write a marginal one per group"
SUSPECT = "log_lik may not be what was fitted: check it, and pass model= or lik_scale="
RANDOM = "random or discrete generated quantity"
RANDOM_EFFECT = "random effect: informed by few units"
PRIOR = "decided mostly by the prior"
FEW_UNITS = "informed by few units"
UNDETERMINED = "not determined by log_lik: random, or decided by the prior"
NOT_POSITIVE = "variance estimate not positive"


class Guard:
    """The flags of some quantities. Each row's depends on that row and on the fit alone."""

    def __init__(self, evidence: Evidence, quantities: Quantities) -> None:
        self.evidence, self.quantities = evidence, quantities
        self.share, self.share_error = evidence.prior_share(quantities.values)
        self._grouped = evidence.may_be_effects(quantities.names)

    def flags(self, found: Variances, ratio: Floats) -> list[str]:
        """Return the first reason that applies to each; `ratio` is adjusted over naive variance."""
        evidence, quantities = self.evidence, self.quantities
        undetermined = self._undetermined(found, ratio)
        least_share = self.share - limits.CLEAR * self.share_error
        reasons: list[tuple[bool | Bools, str]] = [
            (quantities.constant, ""),
            (quantities.random, RANDOM),
            (bool(evidence.conditional_on), CONDITIONAL),
            (bool(evidence.scale.doubt), SUSPECT),
            (evidence.are_effects(quantities.names), RANDOM_EFFECT),
            ((self.share > limits.PRIOR_SHARE) & (least_share > limits.SOME_PRIOR_SHARE), PRIOR),
            (found.effective_units < limits.FEWEST_PIECES, FEW_UNITS),
            (undetermined & self._grouped, f"{RANDOM_EFFECT}, or not determined by log_lik"),
            (undetermined, UNDETERMINED),
            (found.variance <= 0, NOT_POSITIVE),
        ]
        flags = np.array(quantities.inherited or [""] * len(ratio), dtype=object)
        for applies, reason in reversed(reasons):
            flags[np.broadcast_to(applies, len(flags))] = reason
        return list(flags)

    def _undetermined(self, found: Variances, ratio: Floats) -> Bools:
        """An interval may shrink much only if `log_lik` accounts for the quantity's draws.

        This is only a backstop where the model has ruled out random numbers and the prior, or where
        random effects within `log_lik` blur its account of everything.
        """
        evidence = self.evidence
        ruled_out = evidence.fit.program is not None and self.share_error < limits.PRECISE_SHARE
        backstop = ruled_out or evidence.local
        needed = np.where(self._grouped, limits.EXPLAINED_OF_AN_EFFECT, limits.EXPLAINED)
        free = limits.FREE_SHRINKAGE_IF_RULED_OUT if backstop else limits.FREE_SHRINKAGE
        doubtful: Bools = (ratio < free) | self._grouped
        doubtful &= (found.explained < needed) & ~self.quantities.constant
        if doubtful.any():
            explained = evidence.sketch.r_squared(self.quantities.values[:, doubtful])
            doubtful[doubtful] = explained < needed[doubtful]
        return doubtful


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
        advice = (
            "Write a `log_lik` with one entry per group: its marginal log-likelihood, or the sum "
            "over its observations plus its random effect's log density in centred form."
        )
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
