"""`Groundwork`: the pieces that all adjustments of one fit share, by unit or by group."""

from collections.abc import Iterator
from functools import cached_property

from pseudopost_py.adjust.designs import Dependence
from pseudopost_py.adjust.estimators import Choices, Estimators
from pseudopost_py.adjust.evidence import FromProgram
from pseudopost_py.adjust.fit import Fit
from pseudopost_py.adjust.guesses import evidence_for
from pseudopost_py.adjust.jackknife import Jackknife
from pseudopost_py.adjust.multilevel.design import CutsGroups, group_kernel
from pseudopost_py.adjust.multilevel.evidence import FromGroups, GroupJackknife, GroupSandwich
from pseudopost_py.adjust.multilevel.fit import MarginalFit
from pseudopost_py.adjust.multilevel.marginal import Marginal
from pseudopost_py.adjust.sandwich import Sandwich
from pseudopost_py.model import Groupings, Groups, NoGroups, PointLike
from pseudopost_py.model.traced import NoUnits
from pseudopost_py.progress import stage


class Groundwork:
    """A program with random effects is adjusted by group, and any other fit by its units."""

    def __init__(
        self, fit: Fit, lik_scale: float | None, starts: dict[str, PointLike | None]
    ) -> None:
        self.fit, self.evidence, self._starts = fit, evidence_for(fit, lik_scale), starts
        self._by_unit = Jackknife(self.evidence), Sandwich(self.evidence, starts)
        self._by_group: dict[tuple[tuple[str, ...], int], tuple[Jackknife, Sandwich]] = {}

    def by_unit(self, choices: Choices) -> Estimators:
        return Estimators(*self._by_unit, choices)

    def estimators(self, choices: Choices) -> Estimators:
        """Integrate the random effects out. Where that fails, the evidence says why."""
        evidence = self.evidence
        if not isinstance(evidence, FromProgram):
            return self.by_unit(choices)
        evidence.scale  # noqa: B018  It refuses a model that was not fitted.
        try:
            if evidence.effects and (groups := self._groups(choices.dependence)):
                return Estimators(*self._integrated(groups), choices)
        except (NoGroups, NoUnits) as reason:
            evidence.not_integrated = reason.cause
        except CutsGroups:
            # A program cannot tell a known population from fixed effects, but such a design does.
            if self._as_fixed[0].evidence.effects:
                raise
            return Estimators(*self._as_fixed, choices)
        return self.by_unit(choices)

    @cached_property
    def _as_fixed(self) -> tuple[Jackknife, Sandwich]:
        evidence = FromProgram(self.fit, self.evidence.lik_scale, populations=False)
        return Jackknife(evidence), Sandwich(evidence, self._starts)

    @cached_property
    def _groupings(self) -> Groupings:
        fit, model = self.fit, self.fit.model
        is_conditional = fit.units and model.agreement.sites is not None
        units = fit.units if fit.units and is_conditional else model.derived
        return Groupings(model, units, self.evidence.effects)

    def _candidates(self) -> Iterator[Groups]:
        """Yield the groupings, unless a `log_lik` declares other units or there is no need."""
        fit, groupings = self.fit, self._groupings
        for groups in groupings:
            is_declared = groupings.units is fit.units or groups.count == fit.log_lik.units
            if not is_declared and not self.evidence.conditional_on:
                return
            if groups.crossing or (groups.of_place < groups.count).any():
                yield groups

    def _groups(self, dependence: Dependence | None) -> Groups | None:
        """Return the first grouping that the design does not cut through."""
        refusals = []
        with stage("Finding the groups"):
            for groups in self._candidates():
                try:
                    group_kernel(dependence, groups, self._groupings.units, self.fit.model)
                    return groups
                except CutsGroups as refusal:
                    refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return None

    def _integrated(self, groups: Groups) -> tuple[Jackknife, Sandwich]:
        if (key := (groups.local, groups.count)) not in self._by_group:
            fit = MarginalFit(self.fit, Marginal(self.fit, self._groupings, groups))
            if not fit.joint:
                raise NoGroups("the global parameters have a `unit_vector`, or are collinear")
            evidence = FromGroups(fit)
            self._by_group[key] = GroupJackknife(evidence), GroupSandwich(evidence, {})
        return self._by_group[key]
