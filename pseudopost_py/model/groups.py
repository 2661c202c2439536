"""Find the groups of a multilevel program: the sets of units that its random effects tie together.

Units, terms and the elements of some effects are the nodes of a graph. A term is joined to its
unit, and to the elements that move it. Given the other parameters, the graph's connected components
are independent. docs/multilevel.md states which effects are taken.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array, vstack

from pseudopost_py.errors import in_words
from pseudopost_py.model import thresholds as limits
from pseudopost_py.model.all_terms import NO_SITE, AllTerms
from pseudopost_py.model.effects import Effects
from pseudopost_py.model.model import Model
from pseudopost_py.model.pointwise import Pointwise
from pseudopost_py.numerics.arrays import Floats, Ints
from pseudopost_py.numerics.sparsity import components, incidence


@dataclass(frozen=True, eq=False)
class Groups:
    """Independent groups of units, numbered from 0.

    Attributes
    ----------
    of_unit
        Each unit's group.
    local, crossing
        The effects that lie within groups, and the others.
    places, of_place
        The unconstrained coordinates of the `local` effects, and the group of each. That is
        `count` for a level with no data.
    numbers, levels
        What users call each group: its level, from 1. Some of the `levels` may have no data.
    index
        The data variable whose levels the groups are, if there is one.
    """

    of_unit: Ints
    local: tuple[str, ...]
    crossing: tuple[str, ...]
    places: Ints
    of_place: Ints
    numbers: Ints
    levels: int
    index: str

    @property
    def count(self) -> int:
        return len(self.numbers)

    @property
    def are_units(self) -> bool:
        return self.count == len(self.of_unit)

    @property
    def name(self) -> str:
        """Name the groups in a message."""
        return (
            f"levels of {self.index}"
            if self.index
            else f"groups of {in_words(self.local or self.crossing)}"
        )


@dataclass(frozen=True, eq=False)
class Partition:
    """The component of each unit and each term, and of each element of each effect."""

    of_unit: Ints
    of_term: Ints
    of_element: dict[str, Ints]

    @property
    def count(self) -> int:
        return len(np.unique(self.of_unit))

    @property
    def of_elements(self) -> Ints:
        return np.concatenate([np.empty(0, np.intp), *self.of_element.values()])

    def regrouped(self, group_of_unit: Ints) -> Ints:
        """Return each component's group; for one with no unit, the number of groups."""
        count = np.r_[self.of_unit, self.of_term, self.of_elements].max() + 1
        group = np.full(count, group_of_unit.max() + 1)
        group[self.of_unit] = group_of_unit
        return group

    def all_levels(self, name: str) -> int:
        return len(np.unique(self.of_element[name]))

    def levels(self, name: str) -> int:
        """Count an effect's levels that have data; all, if it reaches them through another."""
        labels = np.unique(self.of_element[name])
        return int(np.isin(labels, self.of_unit).sum()) or len(labels)


class Groupings:
    """The ways in which `effects` group the `units`, which are conditional on them."""

    def __init__(self, model: Model, units: Pointwise, effects: Sequence[str]) -> None:
        self.model, self.units, self.effects = model, units, effects
        self._reading, self._terms = Effects(model), AllTerms(model, units, effects)
        self._patterns: dict[str, csr_array | None] = {}

    def _pattern(self, name: str) -> csr_array | None:
        if name not in self._patterns:
            self._patterns[name] = self._terms.moved_by(name)
        return self._patterns[name]

    def _partition(self, names: Sequence[str]) -> Partition:
        patterns = [pattern.T for name in names if (pattern := self._pattern(name)) is not None]
        links = vstack([self._terms.unit_shares, *patterns])
        (others, terms), (node, term) = links.shape, links.nonzero()
        labels = components(others + terms, node, others + term)
        sizes = [self.units.size, *(pattern.shape[0] for pattern in patterns)]
        of_unit, *of_elements, of_term = np.split(labels, np.cumsum(sizes))
        return Partition(of_unit, of_term, dict(zip(names, of_elements, strict=True)))

    @cached_property
    def _levels(self) -> dict[str, int]:
        """The effects that may group the units, with the most levels first."""
        levels = {}
        for name in (name for name in self.effects if self._pattern(name) is not None):
            alone = self._partition([name])
            if alone.levels(name) >= limits.FEWEST_GROUPS or alone.count == self.units.size:
                levels[name] = alone.levels(name)
        return dict(sorted(levels.items(), key=lambda pair: -pair[1]))

    def _nested_with(self, chosen: list[str]) -> list[str]:
        """Add each effect that is nested in the groups so far, or that they are nested in."""
        count = self._partition(chosen).count
        for name in (name for name in self._levels if name not in chosen):
            joined = self._partition([*chosen, name]).count
            nested = joined >= limits.NEARLY_NESTED * min(count, self._levels[name])
            if joined == count or (nested and joined >= limits.FEWEST_GROUPS):
                chosen, count = [*chosen, name], joined
        # A parameter for each group, such as its own residual sd, goes with it whatever its prior.
        for name, size in self._reading.sizes.items():
            untried = name not in self.effects and size >= count >= limits.FEWEST_GROUPS
            sparse = untried and count < self.units.size and self._pattern(name) is not None
            if sparse and self._partition([*chosen, name]).count == count:
                chosen = [*chosen, name]
        return chosen

    def __iter__(self) -> Iterator[Groups]:
        """Yield the default groups, and then the others that a design may ask for.

        Those are the default's components, if its index has joined some, and the groups of each
        effect that is crossed with it.
        """
        yield (default := self._groups(self._nested_with([])))
        if default.local and default.count < self._partition(default.local).count:
            yield self._groups(default.local, by_index=False)
        for name in self._levels:
            if name not in default.local and self._partition([name]).count >= limits.FEWEST_GROUPS:
                yield self._groups(self._nested_with([name]))

    def _groups(self, chosen: Sequence[str], *, by_index: bool = True) -> Groups:
        names = self.model.program.layout.unconstrained
        local = tuple(name for name in names.variables if name in chosen)
        crossing = tuple(name for name in self.effects if name not in local)
        partition = self._partition(local)
        level, levels = self._levels_of_units(partition)
        # Effects that sum to zero are all tied together, but their index still names the groups.
        index = self._index(local or crossing, partition) if by_index else ""
        if index:
            level = np.ravel(self.model.program.data[index]).astype(np.intp)
            levels = max(int(level.max()), *map(partition.all_levels, local), 0)
        numbers, of_unit = np.unique(level, return_inverse=True)
        of_place = partition.regrouped(of_unit)[partition.of_elements]
        places = names.columns_of(local)
        return Groups(of_unit, local, crossing, places, of_place, numbers, levels, index)

    def _levels_of_units(self, partition: Partition) -> tuple[Ints, int]:
        """Number the components in the order of the outermost effect's elements, and count them."""
        if partition.count == self.units.size:
            return np.array(self.units.numbers), self.units.size
        outermost = min(
            partition.of_element.values(),
            key=lambda labels: (-len(np.intersect1d(labels, partition.of_unit)), len(labels)),
        )
        _, first, label = np.unique(np.r_[outermost, partition.of_unit], True, True)
        return 1 + np.argsort(np.argsort(first))[label[len(outermost) :]], len(first)

    def _index(self, effects: Sequence[str], partition: Partition) -> str:
        """Name the data, with a value for each unit, whose levels are the effects' groups.

        Such a level may hold more than one component: a random slope does not reach the rows whose
        covariate is zero.
        """
        label, found = partition.of_unit, {}
        _, first, inverse = np.unique(label, True, True)
        reached = first[np.isin(label[first], partition.of_elements)]
        most = max(map(partition.all_levels, partition.of_element), default=np.inf)
        for name in self._reading.indices(effects):
            values = np.ravel(self.model.program.data.get(name, ()))
            if len(values) != len(label) or (values[first][inverse] != values).any():
                continue
            sizes = np.unique(values, return_counts=True)[1]
            distinct = len(np.unique(values[reached])) == len(reached)
            # Controls may share a dummy level: one that no effect has, or one that is very large.
            real = values.min() >= 1 and values.max() <= most
            real &= sizes.max() <= limits.LOCAL_SHARE * len(label)
            if (
                distinct
                and (real or len(sizes) == len(first))
                and limits.FEWEST_GROUPS <= len(sizes) < len(label)
            ):
                found[name] = len(sizes)
        return max(found, key=found.__getitem__, default="")

    def summing(self, groups: Groups) -> Callable[[Floats], Floats]:
        """Return the function that gives each group's log density, its effects' included.

        One more sum follows, of the densities of the `crossing` effects and of levels with no data.
        """
        terms, rows, partition = self._terms, groups.count + 1, self._partition(groups.local)
        group = partition.regrouped(groups.of_unit)
        of_effects = np.isin(partition.of_term, partition.of_elements) | (terms.site == NO_SITE)
        of_effects |= self._reading.densities_of(groups.crossing)[terms.site]
        whole, left = np.flatnonzero(terms.is_prior & of_effects), terms.is_prior & ~of_effects
        shares = incidence(group[partition.of_term[whole]], whole, (rows, len(left)))
        units = np.arange(self.units.size)
        shares = shares + incidence(groups.of_unit, units, (rows, len(units))) @ terms.unit_shares
        for name, labels in partition.of_element.items():
            # A hand-written `-J * log(tau)` is one term, of which each effect has an equal part.
            for term in np.flatnonzero(left & self._reading.normalisers([name])[terms.site]):
                parts = incidence(group[labels], np.full(len(labels), term), shares.shape)
                shares = shares + parts * (1 / len(labels))
                left[term] = False
        return terms.summing(shares)
